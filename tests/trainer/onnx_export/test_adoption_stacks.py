"""Policies of unitree_rl_lab, mjlab and MuJoCo Playground, against loops that build their inputs by hand."""

import numpy as np
import pytest
import yaml

import ontick
from ontick import BadInput
from ontick.core.arrays import ALL_ROWS
from ontick.core.policy.channels import get_names
from ontick.core.policy.onnx_policy import Actor, Policy
from tests.support.harness import run_cli_json
from tests.support.onnx_models import adopt_with_spec, write_linear_onnx

TICK_COUNT = 40
ROBOT = """<mujoco><worldbody><body name="trunk" pos="0 0 1"><freejoint/><geom type="box" size="0.3 0.3 0.1"/>
  <body><joint name="a" range="-90 90"/><geom size="0.1"/></body>
  <body><joint name="b" range="-90 90"/><geom size="0.1"/></body>
  <body><joint name="c" range="-90 90"/><geom size="0.1"/></body></body></worldbody>
  <actuator>{}</actuator></mujoco>"""
DEPLOY = """
joint_ids_map: [1, 2, 0]
step_dt: 0.02
stiffness: [10, 20, 30]
damping: [0.1, 0.2, 0.3]
default_joint_pos: [0.1, 0.2, 0.3]
commands:
  base_velocity: {ranges: {lin_vel_x: [-0.5, 1], lin_vel_y: [-0.3, 0.3], ang_vel_z: [-1, 1], heading: null}}
actions:
  JointPositionAction:
    {clip: [[-.inf, .inf], [0, 0.25], [-9, 9]], joint_names: [.*],
     scale: [0.2, 0.3, 0.4], offset: [0.1, 0.2, 0.3]}
observations:
  base_ang_vel: {params: {}, clip: [-0.5, 1], scale: [0.2, 0.2, 0.2], history_length: 2}
  velocity_commands: {params: {command_name: base_velocity}, clip: null, scale: [1, 1, 1], history_length: 1}
  joint_pos_rel: {params: {}, clip: null, scale: [1, 1, 1], history_length: 2}
  joint_vel_rel: {params: {}, clip: null, scale: [0.05, 0.05, 0.05], history_length: 1}
  last_action: {params: {}, clip: null, scale: [1, 1, 1], history_length: 1}
  gait_phase: {params: {period: 0.6}, clip: null, scale: [1, 1], history_length: 1}
"""
MJLAB_METADATA = {
    "joint_names": "a,b,c",
    "joint_stiffness": "10.000,30.000",
    "joint_damping": "0.100,0.300",
    "default_joint_pos": "0.100,0.200,0.300",
    "command_names": "twist",
    "observation_names": "base_lin_vel,projected_gravity,joint_pos,actions,command",
    "observation_terms_scale": "2.000,1.000,1.000;2.000;3.000,1.000,1.000",
    "observation_terms_history_length": "0.000,0.000,0.000,0.000,0.000",
    "observation_terms_clip": "-0.500;0.500,-inf;inf,-inf;inf,-inf;inf,-inf;inf",
    "action_scale": "0.25",
}


def write_robot(directory, motor_joints):
    motors = "".join(f'<motor joint="{name}" ctrlrange="-50 50"/>' for name in motor_joints)
    (directory / "robot.xml").write_text(ROBOT.format(motors))
    return directory / "robot.xml"


def draw_weights(input_dim, output_dim):
    return np.random.default_rng(0).normal(0, 0.2, (input_dim, output_dim))


def run_policy(path):
    """Yield each tick's random observations and commands by name, and the policy's actions."""
    actor = Actor(Policy.load(path), 1)
    contract = actor.contract
    names = get_names(contract.observations + contract.commands)
    rng = np.random.default_rng(1)
    for tick in range(TICK_COUNT):
        values = rng.uniform(-1, 1, len(names))
        values[len(contract.observations) :] *= tick % 7 > 1
        phases = [tick / contract.rate_hz / clock.period_s % 1 for clock in contract.clocks]
        actions = actor(ALL_ROWS, np.array([[*values, *phases]], np.float32))[0]
        yield dict(zip(names, values, strict=True)), actions


def select_values(values, names):
    return np.array([values[name] for name in names.split()])


def test_unitree_deploy_file_gives_the_policy_and_its_task(tmp_path):
    weights = draw_weights(23, 3)
    (tmp_path / "deploy.yaml").write_text(DEPLOY)
    model = write_linear_onnx(tmp_path / "model.onnx", weights)
    outputs = ["--task-out", tmp_path / "task.yaml", "--out", tmp_path / "policy.onnx"]
    contract = run_cli_json(
        "adopt", model, tmp_path / "deploy.yaml", "--model", write_robot(tmp_path, "cab"), *outputs
    )
    assert [action["name"] for action in contract["actions"]] == ["a", "b", "c"]
    assert next((command["name"], command["high"]) for command in contract["commands"]) == ("vx", 1)
    task = yaml.safe_load((tmp_path / "task.yaml").read_text())
    assert {name: joint["stiffness"] for name, joint in task["joints"].items()} == {"c": 10, "a": 20, "b": 30}
    default_pose = np.array([0.1, 0.2, 0.3])
    output = np.zeros(3)
    previous_frame = None
    for tick, (values, actions) in enumerate(run_policy(tmp_path / "policy.onnx")):
        frame = (
            0.2 * select_values(values, "gyro_x gyro_y gyro_z").clip(-0.5, 1),
            select_values(values, "a b c") - default_pose,
        )
        previous_gyro, previous_positions = previous_frame or frame
        angle = 2 * np.pi * tick * 0.02 / 0.6
        velocities = 0.05 * select_values(values, "a_velocity b_velocity c_velocity")
        inputs = [
            previous_gyro,
            frame[0],
            select_values(values, "vx vy wz"),
            previous_positions,
            frame[1],
            velocities,
            output,
        ]
        output = np.concatenate([*inputs, [np.sin(angle), np.cos(angle)]]) @ weights
        expected = np.clip(default_pose + output * [0.2, 0.3, 0.4], [-9, 0, -9], [9, 0.25, 9])
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        previous_frame = frame
    assert ontick.eval(tmp_path / "policy.onnx", task=tmp_path / "task.yaml", episodes=1).failures == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gait_phase", "motion_anchor_ori_b", "unknown observation term 'motion_anchor_ori_b'"),
        ("JointPositionAction", "JointEffortAction", "unknown action term 'JointEffortAction'"),
        ("[10, 20, 30]", "[10, 20, 30, 40]", "stiffness has 4 values, but robot.xml has 3 motors"),
        ("[1, 2, 0]", "[1, 2, 2]", "joint_ids_map: expected distinct indices"),
        ("history_length: 2", "history_length: 3", "add up to 29 numbers, but the model takes 23"),
    ],
)
def test_deploy_file_that_does_not_fit_is_rejected_and_nothing_is_written(tmp_path, old, new, message):
    (tmp_path / "deploy.yaml").write_text(DEPLOY.replace(old, new))
    model = write_linear_onnx(tmp_path / "model.onnx", draw_weights(23, 3))
    outputs = {"task_out": tmp_path / "task.yaml", "out": tmp_path / "policy.onnx"}
    with pytest.raises(BadInput, match=message):
        ontick.adopt(model, tmp_path / "deploy.yaml", robot_model=write_robot(tmp_path, "cab"), **outputs)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["deploy.yaml", "model.onnx", "robot.xml"]


def test_mjlab_metadata_gives_the_policy_and_its_task_with_a_passive_joint(tmp_path):
    weights = draw_weights(14, 2)
    model = write_linear_onnx(tmp_path / "model.onnx", weights, MJLAB_METADATA)
    paths = {
        "robot_model": write_robot(tmp_path, "ca"),
        "task_out": tmp_path / "task.yaml",
        "out": tmp_path / "policy.onnx",
    }
    with pytest.raises(BadInput, match="has no rate; give --rate-hz"):
        ontick.adopt(model, **paths)
    assert get_names(ontick.adopt(model, rate_hz=50, **paths).actions) == ["a", "c"]
    output = np.zeros(2)
    for values, actions in run_policy(tmp_path / "policy.onnx"):
        velocity = 2 * select_values(values, "base_velocity_x base_velocity_y base_velocity_z").clip(
            -0.5, 0.5
        )
        positions = (select_values(values, "a b c") - [0.1, 0.2, 0.3]) * [1, 2, 3]
        gravity = select_values(values, "gravity_x gravity_y gravity_z")
        output = (
            np.concatenate([velocity, gravity, positions, output, select_values(values, "vx vy wz")])
            @ weights
        )
        np.testing.assert_allclose(actions, [0.1, 0.3] + 0.25 * output, atol=1e-5)
    assert ontick.eval(tmp_path / "policy.onnx", task=tmp_path / "task.yaml", episodes=1).failures == 0


def test_unknown_mjlab_term_is_named(tmp_path):
    metadata = MJLAB_METADATA | {"observation_names": "joint_pos,height_scan"}
    model = write_linear_onnx(tmp_path / "model.onnx", draw_weights(14, 2), metadata)
    with pytest.raises(BadInput, match="unknown observation term 'height_scan'"):
        ontick.adopt(model, rate_hz=50, robot_model=write_robot(tmp_path, "ca"), out=tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    "clock_keys", ["", ", fast_period_s: 0.5, fast_command: 1.2"], ids=["fixed", "speeds up"]
)
def test_playground_phase_tracking_error_and_incremental_actions(tmp_path, clock_keys):
    spec = f"""
    rate_hz: 50
    newest: first
    fill: zeros
    default_pose: {{a: 0.3}}
    inputs:
      - {{source: command, names: [vx, wz], unit: "1", low: -1, high: 1}}
      - {{source: clock, period_s: 0.8, phases: [0, 0.5], order: [cos, sin], rest_phase: 0.5{clock_keys}}}
      - {{source: tracking_error, stack: 2}}
      - {{source: previous_action, lag: 1}}
    actions: {{names: [a], unit: rad, low: -0.5, high: 0.5, scale: 0.2, incremental: true}}
    """
    weights = draw_weights(9, 1)
    policy = adopt_with_spec(write_linear_onnx(tmp_path / "model.onnx", weights), spec)
    angles = np.array([0, np.pi])
    target = 0.3
    previous_error = 0
    outputs = [0, 0]
    for values, actions in run_policy(policy):
        command = select_values(values, "vx wz")
        norm = np.linalg.norm(command)
        observed_angles = angles if norm >= 0.01 else np.full(2, np.pi)
        error = values["a"] - target
        inputs = [
            *command,
            *np.cos(observed_angles),
            *np.sin(observed_angles),
            error,
            previous_error,
            outputs[-2],
        ]
        outputs.append((inputs @ weights)[0])
        target = np.clip(target + 0.2 * outputs[-1], -0.5, 0.5)
        assert actions[0] == pytest.approx(target, abs=1e-4)
        previous_error = error
        angles = angles + 2 * np.pi * 0.02 * (1.25 + 0.75 * min(norm / 1.2, 1) * bool(clock_keys))
