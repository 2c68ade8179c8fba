"""The commented robot config that `init` drafts for a task and a driver."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import load_yaml, parse_yaml
from ontick.core.policy.channels import POSITION_UNITS, Channel
from ontick.robot_bridge.drivers import draft
from ontick.robot_bridge.drivers.ros2 import draft as ros2_draft
from ontick.robot_bridge.drivers.unitree import draft as unitree_draft
from ontick.robot_bridge.factory import HardwareConfig
from ontick.sim_bridge.environment.task import Task
from ontick.sim_bridge.physics.actuators import AffineDrive
from ontick.sim_bridge.tasks import registry


class DriverTemplate(NamedTuple):
    """A driver's section: the function that drafts it, and a comment for each key that has one."""

    draft_settings: Callable[[Sequence[Channel], Sequence[Channel]], dict[str, Any]]
    comments: Mapping[str, str]


_HEADER = """\
# Drafted by `ontick init`. The names, units and bounds are the task's. The rest are defaults, to be checked
# against the robot with `ontick robot THIS_FILE` and, in this order, {flags}.
"""
_GUARD_COMMENTS = {
    "name": "The robot's name in admin commands and recordings.",
    "start": "Once armed: ramp blends from the present state into the policy. See also pose and engage.",
    "stop": "On a stop or a fault: hold, brake, damp, or coast, which switches the torque off.",
}
_PORT_COMMENT = "A name under /dev/serial/by-id stays the same when the adapter is plugged in again."
_SERVO_COMMENT = (
    "The ids only count up in the task's order: correct them from --scan.\n"
    "angle = sign * the servo's angle + offset. low and high bound the action."
)
_NETWORK_COMMENT = "DDS has no authentication, and uses only this interface. lo reaches only this computer."
TEMPLATES = {
    "dynamixel": DriverTemplate(
        draft.draft_dynamixel_settings,
        {
            "port": _PORT_COMMENT,
            "baud": "A new servo uses 57600.",
            "joints": f"{_SERVO_COMMENT} The servo's zero is count 2048.\n"
            "An action in N m needs torque_per_a, the servo's torque constant in N m/A.",
        },
    ),
    "feetech": DriverTemplate(
        draft.draft_feetech_settings,
        {
            "port": _PORT_COMMENT,
            "calibration": "LeRobot's file, from ~/.cache/huggingface/lerobot/calibration/robots/.\n"
            "With it, a servo's zero is the middle of its calibrated range. Without it, zero is count 2048.",
            "joints": f"{_SERVO_COMMENT}\n"
            "With a calibration file, offset is the middle of the joint's range in the model.",
        },
    ),
    "serial": DriverTemplate(
        draft.draft_board_settings,
        {
            "port": _PORT_COMMENT,
            "readings": "In the firmware's order. value = sign * scale * the board's value + offset.\n"
            "Add low and high to stop the robot outside that range.",
            "actions": "In the firmware's order, calibrated in the same way.",
        },
    ),
    "ros2": DriverTemplate(
        ros2_draft.draft_settings,
        {
            "interface": _NETWORK_COMMENT,
            "domain": "ROS_DOMAIN_ID",
            "joints": "By their names in the JointState messages.",
            "imu": "A sensor_msgs/Imu topic, in the frame of the task's IMU.",
            "commands": "By topic. An array's actions must be in the order of its controller's joints.",
        },
    ),
    "unitree": DriverTemplate(
        unitree_draft.draft_settings,
        {
            "interface": _NETWORK_COMMENT,
            "domain": "The robot uses 0, and Unitree's simulator 1.",
            "joints": "stiffness and damping must be those of the policy's training. Replace any null.",
        },
    ),
}


def draft_robot_config(task: Task, task_name: str, driver: str) -> str:
    """Return the config's text, or raise BadInput if `driver` lacks one of the task's channels."""
    template = TEMPLATES[driver]
    settings = template.draft_settings(task.observations, task.actions)
    stop = "hold" if all(action.unit in POSITION_UNITS for action in task.actions) else "brake"
    if driver == "unitree":
        stop = "damp"
        for name, drive in _load_position_drives(task_name).items():
            settings["joints"][name] |= {"stiffness": drive.stiffness, "damping": drive.damping}
    flags = "--dry-run and --check" if driver == "serial" else "--scan, --dry-run and --check"
    guard_text = _format_section({"name": "robot", "start": "ramp", "stop": stop}, _GUARD_COMMENTS)
    driver_text = textwrap.indent(_format_section(settings, template.comments), "  ")
    text = f"{_HEADER.format(flags=flags)}\n{guard_text}\n{driver}:\n{driver_text}"
    convert_settings(parse_yaml(text), HardwareConfig)
    return text


def _load_position_drives(task_name: str) -> dict[str, AffineDrive]:
    from ontick.sim_bridge.task_file.builder import TaskBuilder
    from ontick.sim_bridge.task_file.schema import TaskFile

    path = registry.find_task_file(task_name)
    if path is None:
        return {}
    definition = TaskBuilder(convert_settings(load_yaml(path), TaskFile), path.resolve()).build_definition()
    return {drive.joint: drive for drive in definition.config.drives if isinstance(drive, AffineDrive)}


def _format_section(settings: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """Return `settings` as YAML, with each innermost mapping on one line."""
    entries = []
    for key, value in settings.items():
        entries += [f"# {line}\n" for line in comments.get(key, "").splitlines()]
        flow_style = None if isinstance(value, dict) else False
        entries.append(
            yaml.safe_dump(
                {key: value},
                default_flow_style=flow_style,
                sort_keys=False,
                allow_unicode=True,
                width=math.inf,
            )
        )
    return "".join(entries)
