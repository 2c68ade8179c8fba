"""Task files through the commands: init, train, eval and run."""

import csv

import imageio.v3 as imageio
import numpy as np
import pytest

import ontick
from ontick import BadInput, Channel, Command
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from ontick.sim_bridge.tasks import registry
from tests.support.harness import REPOSITORY_ROOT, run_cli, run_cli_json
from tests.support.policies import write_linear_policy
from tests.support.robot_models import (
    FLOOR_GEOM,
    SERVO_ACTUATOR,
    TORQUE_DRIVE,
    format_arm,
    format_box,
    format_lever,
    run_task,
    write_task,
)
from tests.support.training import SHORT_TRAINING_CONFIG

COMMANDS = {"speed": {"unit": "rad/s", "low": 1, "high": 2, "default": 1, "hold_s": 0.1}}


@pytest.fixture
def tracking_policy(tmp_path):
    """torque = speed - hinge_velocity. Its own range of `speed` is wider than the tasks'."""
    return write_linear_policy(
        tmp_path / "policy.onnx",
        gains=[[-1], [1]],
        observations=(Channel("hinge_velocity", "rad/s"),),
        actions=(Channel("hinge", "N m", -5, 5),),
        commands=(Command("speed", "rad/s", -9, 9),),
    )


def read_trajectory(policy, path, **settings):
    ontick.eval(policy, trajectory=path, **settings)
    return np.genfromtxt(path, delimiter=",", names=True)


def test_trajectory_has_every_signal_of_every_tick_and_adds_up_to_the_returns(tracking_policy, tmp_path):
    task = write_task(
        tmp_path, format_lever(), commands=COMMANDS, episode_s=1, links=["tip"], reward=[{"of": "tip_y"}]
    )
    scores = run_cli_json(
        "eval", tracking_policy, "--task", task, "--episodes", 3, "--trajectory", tmp_path / "out.csv"
    )
    table = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    assert table.dtype.names[:3] == ("episode", "time_s", "reward")
    assert {"hinge", "hinge_torque", "hinge_action", "speed", "tip_contact"} <= set(table.dtype.names)
    np.testing.assert_allclose(table["time_s"], np.tile(np.arange(1, 51) / 50, 3))
    np.testing.assert_allclose(np.bincount(table["episode"].astype(int), table["reward"]), scores["returns"])
    np.testing.assert_allclose(table["hinge_torque"], table["hinge_action"])
    assert ontick.eval(tracking_policy, task=task, episodes=3).returns == scores["returns"]
    with pytest.raises(BadInput, match="already exists"):
        ontick.eval(tracking_policy, task=task, trajectory=tmp_path / "out.csv")


def test_trajectory_of_a_built_in_task_has_its_observations_and_actions(delayed_run, tmp_path):
    table = read_trajectory(delayed_run / "policy.onnx", tmp_path / "out.csv", episodes=1)
    assert table.dtype.names[3:] == ("angle_cos", "angle_sin", "angular_velocity", "torque_action")
    assert len(table) == 200


def test_trajectory_header_is_not_a_formula(tracking_policy, tmp_path):
    task = write_task(tmp_path, format_lever().replace('"tip"', '"=tip"'), links=["=tip"], episode_s=0.1)
    ontick.eval(tracking_policy, task=task, episodes=1, trajectory=tmp_path / "out.csv")
    assert "'=tip_x" in next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))


def test_commands_are_drawn_from_the_tasks_range_with_its_fraction_of_zeros(tracking_policy, tmp_path):
    commands = {"speed": COMMANDS["speed"] | {"low": 0, "default": 0}}
    task = write_task(tmp_path, format_lever(), commands=commands, zero_command_fraction=0.25, episode_s=2)
    speeds = read_trajectory(tracking_policy, tmp_path / "out.csv", task=task, episodes=40)["speed"]
    assert 0 <= speeds.min() < 1.9 < speeds.max() <= 2
    assert np.mean(speeds == 0) == pytest.approx(0.25, abs=0.06)
    assert len(np.unique(speeds[:100])) > 10


@pytest.mark.parametrize("flags", [[], ["--command", "speed=1.5"]], ids=["drawn", "held"])
def test_controller_gives_the_setpoints_that_eval_gives(tracking_policy, tmp_path, flags):
    reward = [{"of": "speed"}]
    task = write_task(tmp_path, format_lever(), commands=COMMANDS, episode_s=1, alive=0, reward=reward)
    arguments = [tracking_policy, "--task", task, "--episodes", 2, "--delay-s", 0.013, *flags]
    returns = run_cli_json("eval", *arguments)["returns"]
    assert run_cli_json("run", *arguments, "--clock", "lockstep")["returns"] == returns
    assert (returns == pytest.approx([75, 75])) == bool(flags)


def test_simulator_holds_a_command_at_a_controller_that_draws_none(tracking_policy, tmp_path, harness):
    task = write_task(tmp_path, format_lever(), commands=COMMANDS, episode_s=0.2)
    controller = harness.serve(tracking_policy, "--clock", "lockstep", "--record", tmp_path / "run.mcap")
    ontick.sim(task, episodes=1, command={"speed": 1.25})
    controller.terminate()
    controller.wait()
    ticks = [
        record.content for record in Recording(tmp_path / "run.mcap") if isinstance(record.content, Tick)
    ]
    assert {tick.command["speed"] for tick in ticks if tick.command} == {1.25}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": {"sped": 1}}, "unknown command 'sped' .did you mean 'speed'"),
        ({"command": {"speed": 10}}, r"speed=10 is outside its bounds, \[-9, 9\]"),
        ({"task": "pendulum", "engine": "mujoco"}, "applies only to a task file"),
    ],
)
def test_invalid_option_is_named_in_the_error(tracking_policy, tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        ontick.eval(
            tracking_policy, **{"task": write_task(tmp_path, format_lever(), commands=COMMANDS)} | settings
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"joints": {"hnge": TORQUE_DRIVE}}, "joints: unknown movable joint 'hnge' .did you mean 'hinge'"),
        ({"joints": {"*_calf": TORQUE_DRIVE}}, r"the pattern '\*_calf' matches no movable joint"),
        ({"joints": {"hinge": None}}, "none has a drive"),
        ({"imu": {"link": "tipp"}}, "imu: unknown link 'tipp' .did you mean 'tip'"),
        ({"observe": ["hinge_torqe"]}, "observe: unknown signal .* 'hinge_torque'"),
        ({"reward": [{"of": "hinge_velocty"}]}, "reward: unknown signal .* 'hinge_velocity'"),
        ({"joints": {"hinge": {"drive": "torque"}}}, "hinge: a torque drive needs max_torque"),
        ({"joints": {"hinge": TORQUE_DRIVE | {"stiffness": 1}}}, "stiffness does not apply to drive: torque"),
        (
            {"joints": {"hinge": {"drive": "duty", "stall_torque": 1e6, "no_load_speed": 2}}},
            "'hinge' is too light",
        ),
        ({"start": {"hinge": [1, 0]}}, r"start: hinge: low must be <= high, got \[1, 0\]"),
        ({"stay_within": {"hinge": [1, 2]}}, "every episode ends at once"),
        ({"commands": COMMANDS, "zero_command_fraction": 0.1}, "needs 0 in each command's range"),
        ({"reward": "math:sqrtt"}, "did you mean 'sqrt'"),
        ({"reward": "builtins:len"}, "one number a robot"),
        ({"base": "free"}, "no collision shape"),
    ],
)
def test_invalid_key_is_named_in_the_error(tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        registry.load_task(write_task(tmp_path, format_lever(), **keys))


@pytest.mark.parametrize(("name", "engine"), [("kuka", "mujoco"), ("r2d2", "mujoco"), ("r2d2", "pybullet")])
def test_example_trains_and_runs_in_lockstep_as_in_eval(tmp_path, name, engine):
    path = str(REPOSITORY_ROOT / f"examples/{name}.yaml")
    policy = ontick.train(path, out=tmp_path / "run", **SHORT_TRAINING_CONFIG).policy
    conditions = {"task": path, "engine": engine, "episodes": 2, "delay_s": 0.03, "noise_std": 0.01}
    assert (
        ontick.run(policy, clock="lockstep", **conditions).returns
        == ontick.eval(policy, **conditions).returns
    )
    assert ontick.inspect(policy).task == f"{name}.yaml"
    with pytest.raises(BadInput, match="needs --task"):
        ontick.eval(policy)


def test_config_finds_its_task_beside_it_and_an_edited_task_does_not_export(tmp_path):
    write_task(tmp_path, format_lever(), training=SHORT_TRAINING_CONFIG | {"seed": 5})
    (tmp_path / "train.yaml").write_text("task: task.yaml\nlearner: dal")
    ontick.train(tmp_path / "train.yaml", out=tmp_path / "run")
    assert "seed: 5" in (tmp_path / "run/config.yaml").read_text()
    write_task(tmp_path, format_lever(), joints={"hinge": TORQUE_DRIVE | {"max_torque": 50}})
    with pytest.raises(BadInput, match="channels or bounds have changed"):
        ontick.export(tmp_path / "run", out=tmp_path / "edited.onnx")


def test_video_of_an_mjcf_model_shows_it_move_without_a_display(tracking_policy, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    task = write_task(tmp_path, format_arm(), "robot.xml", episode_s=0.4)
    ontick.run(tracking_policy, task=task, clock="lockstep", video=tmp_path / "arm.gif")
    frames = imageio.imread(tmp_path / "arm.gif", index=None)
    assert (frames[0] != frames[-1]).any(axis=2).mean() > 0.005


@pytest.mark.parametrize(
    ("model", "text", "expected_action_count", "is_free"),
    [
        ("package://pybullet_data/a1/a1.urdf", None, 12, True),
        ("package://pybullet_data/franka_panda/panda.urdf", None, 8, False),
        ("lever.urdf", format_lever().replace("hinge", "no: #1 [a]"), 1, False),
        (
            "arm.xml",
            format_arm(SERVO_ACTUATOR + '<actuator><motor site="hand" gear="0 0 1 0 0 0"/></actuator>'),
            2,
            False,
        ),
        ("box.xml", format_box(FLOOR_GEOM), 1, True),
    ],
    ids=["a1", "panda", "odd names", "actuators", "no actuators"],
)
def test_init_drafts_a_task_that_runs_as_it_is(
    tmp_path, monkeypatch, model, text, expected_action_count, is_free
):
    monkeypatch.chdir(tmp_path)
    if text:
        (tmp_path / model).write_text(text)
    (tmp_path / "tasks").mkdir()
    draft = ontick.init(model, out="tasks/task.yaml")
    assert len(draft.actions) == expected_action_count
    signals = run_task(draft.task, np.zeros(expected_action_count), 0.5)
    assert ("base_z" in signals) == is_free
    assert np.isfinite(list(signals["observations"].values())).all()


def test_init_never_overwrites_and_leaves_nothing_after_an_error(tmp_path):
    (tmp_path / "robot.urdf").write_text(format_lever())
    assert run_cli_json("init", tmp_path / "robot.urdf", "--out", tmp_path / "task.yaml")["actions"] == [
        "hinge"
    ]
    assert (
        "already exists" in run_cli("init", tmp_path / "robot.urdf", "--out", tmp_path / "task.yaml").stderr
    )
    with pytest.raises(BadInput, match="no collision shape"):
        ontick.init(tmp_path / "robot.urdf", out=tmp_path / "free.yaml", base="free")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["robot.urdf", "task.yaml"]
