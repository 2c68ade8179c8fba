"""A task file that is quick to learn."""

from tests.support.robot_models import format_lever, write_task

SERVO = {"drive": "position", "stiffness": 100, "damping": 5, "max_torque": 30, "targets": [-1.5, 1.5]}


def write_tracking_task(directory, weight=-1, **entries):
    """Write a task in which a servo follows a commanded angle."""
    entries = {
        "joints": {"hinge": SERVO},
        "commands": {"goal": {"unit": "rad", "low": -1, "high": 1, "hold_s": 1}},
        "alive": 0,
        "reward": [{"of": "hinge", "target": "goal", "shape": "absolute", "weight": weight}],
        "episode_s": 2,
    } | entries
    return write_task(directory, format_lever(), **entries)
