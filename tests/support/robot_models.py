"""Small models whose motion can be worked out by hand, and helpers that make and run tasks of them."""

from contextlib import closing

import numpy as np
import yaml

from ontick.sim_bridge.environment.vector_env import VectorEnv
from ontick.sim_bridge.tasks import registry

GRAVITY = 9.81
TORQUE_DRIVE = {"drive": "torque", "max_torque": 5}
LEVER_INERTIA = 0.1 + 2 * 0.5**2
UNIT_INERTIAL = '<inertial pos="0 0 0" mass="1" diaginertia="0.1 0.1 0.1"/>'
ARM_TEMPLATE = """<body name="upper" pos="0 0 1" {body}><joint name="hinge" axis="0 1 0" {joint}/>
  <geom name="upper" type="capsule" size="0.04" fromto="0 0 0 0.4 0 0"/><site name="elbow" pos="0.4 0 0.1"/>
  {extra}
  <body name="lower" pos="0.4 0 0"><joint name="second" axis="0 1 0" {second_joint}/>
    <geom name="hand" size="0.05" pos="0.3 0 0"/><site name="hand" pos="0.3 0 0"/></body></body>"""
SERVO_ACTUATOR = '<actuator><position name="servo" joint="hinge" kp="40" kv="4" ctrlrange="-2 2"/></actuator>'
BOX_TEMPLATE = """<body name="box" pos="0 0 2" {}><freejoint/><geom type="box" size="0.1 0.3 0.1"/>
  <body><joint name="hinge"/>{}</body></body>"""
FLOOR_GEOM = '<geom name="floor" type="plane" size="0 0 1" pos="0 0 0.8"/>'


def format_link(name, mass=1, inertia=0.1, center="0 0 0", content=""):
    moments = f'ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"'
    origin = f'<origin xyz="{center}" rpy="0.3 0.2 0.1"/>'
    inertial = f'<inertial>{origin}<mass value="{mass}"/><inertia {moments}/></inertial>'
    return f'<link name="{name}">{inertial if mass else ""}{content}</link>'


def format_joint(name, parent, child, kind="continuous", axis="0 0 1", xyz="0 0 0", rpy="0 0 0", content=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    frame = f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}{frame}{content}</joint>'


def format_collision(geometry, xyz="0 0 0"):
    return f'<collision><origin xyz="{xyz}"/><geometry>{geometry}</geometry></collision>'


def format_urdf(*elements):
    return f'<robot name="robot">{"".join(elements)}</robot>'


def format_lever(axis="0 0 1", joint_content="", tip_yaw=0, extra=""):
    """A 2 kg rod of 1 m on the joint `hinge`, with the massless frame `tip` at its end."""
    return format_urdf(
        format_link("post", mass=0),
        format_joint("hinge", "post", "rod", axis=axis, content=joint_content),
        format_link("rod", mass=2, center="0.5 0 0"),
        format_joint("mount", "rod", "tip", "fixed", xyz="1 0 0", rpy=f"0 0 {tip_yaw}"),
        format_link("tip", mass=0),
        extra,
    )


def format_puck(geometry='<box size="2 2 1"/>'):
    """A 2 kg `body`, 3 m above its massless root, with a flywheel on the joint `hinge`."""
    return format_urdf(
        format_link("footprint", mass=0),
        format_joint("up", "footprint", "body", "fixed", xyz="0 0 3"),
        format_link("body", mass=2, inertia=9, content=format_collision(geometry)),
        format_joint("hinge", "body", "flywheel"),
        format_link("flywheel", mass=1e-3, inertia=2),
    )


def format_arm(sections="", world="", body="", joint="", second_joint="", extra=""):
    """A two-link MJCF arm on the joints `hinge` and `second`, with each argument inserted as XML."""
    arm = ARM_TEMPLATE.format(body=body, joint=joint, second_joint=second_joint, extra=extra)
    return f"<mujoco>{sections}<worldbody>{world}{arm}</worldbody></mujoco>"


def format_box(world="", attributes="", sections=""):
    """A free MJCF box at a height of 2 m, with a flywheel on the joint `hinge`."""
    box = BOX_TEMPLATE.format(attributes, UNIT_INERTIAL)
    return f"<mujoco>{sections}<worldbody>{world}{box}</worldbody></mujoco>"


def write_task(directory, model_text, model="robot.urdf", **keys):
    """Write a model and a task file, by default with a torque drive on `hinge`. Return the task's path."""
    (directory / model).parent.mkdir(parents=True, exist_ok=True)
    (directory / model).write_text(model_text)
    entries = {"model": model, "joints": {"hinge": TORQUE_DRIVE}, "alive": 1} | keys
    (directory / "task.yaml").write_text(yaml.safe_dump(entries, sort_keys=False))
    return str(directory / "task.yaml")


def run_task(path, action, duration_s, rate_hz=50, seed=0, delay_s=0.0):
    """Hold `action`. Return the last value of each signal, with `reward`, `terminated` and `observations`."""
    task = registry.load_task(str(path), all_signals=True)
    reward = 0.0
    with closing(VectorEnv(task, rate_hz, 1)) as environment:
        environment.reset(0, seed)
        for _ in range(round(duration_s * rate_hz)):
            (reward,) = environment.step(
                np.array(action, float).reshape(1, -1), np.array([round(delay_s * 1e9)])
            )
        names = [channel.name for channel in task.observations]
        return {name: float(values[0]) for name, values in environment.physics.get_signals().items()} | {
            "reward": reward * rate_hz / task.base_rate_hz,
            "terminated": bool(environment.terminated[0]),
            "observations": dict(zip(names, environment.get_observations()[0].tolist(), strict=True)),
        }


def write_slider_task(directory, joint_content="", **entries):
    """Write a linear plant: a 1 kg mass that a force moves along x, on the joint `slide`."""
    limit = '<limit lower="-100" upper="100" effort="1000" velocity="1e6"/>'
    model = format_urdf(
        format_link("rail", mass=0),
        format_joint("slide", "rail", "cart", "prismatic", axis="1 0 0", content=limit + joint_content),
        format_link("cart"),
    )
    defaults = {"joints": {"slide": {"drive": "torque"}}, "alive": 1, "episode_s": 10}
    return write_task(directory, model, **defaults | entries)
