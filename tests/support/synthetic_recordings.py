"""Recordings of the emulators' PyBullet body, made in simulated time."""

import numpy as np
from msgspec.structs import replace

from examples.emulators.body import EmulatedRobot
from ontick.core.arrays import ALL_ROWS
from ontick.core.config.conversion import project_fields
from ontick.core.pipeline.injection import Injection
from ontick.core.pipeline.pipeline import Pipeline
from ontick.core.policy.channels import get_names
from ontick.core.policy.contract import Interface
from ontick.core.policy.onnx_policy import Policy
from ontick.core.recording.schema import Setup, Tick
from ontick.core.recording.writer import RecordingWriter

LATENCY_S = 0.002
_EXACT_BODY = {"randomise": {"mass": 1, "motors": 1, "joint_friction": 1}, "physics_step_s": 0.002}


def simulate_ticks(task_path, policy_path, duration_s, rate_hz, start, hidden=None, **body_options):
    """Return the setup and the ticks of a run, in which each action arrives `LATENCY_S` after its read."""
    policy = Policy.load(policy_path)
    interface = project_fields(policy.contract, Interface)
    body = EmulatedRobot(task_path, start, [], hidden=_EXACT_BODY | (hidden or {}), **body_options)
    pipeline = Pipeline(interface, rate_hz, 1, Injection(), {}, draw_commands=False)
    ticks = []
    action = None
    for index in range(round(duration_s * rate_hz)):
        body.advance_to(index / rate_hz)
        observation = {name: body[name] for name in get_names(interface.observations)}
        values = np.array([list(observation.values())], np.float32)
        inputs = pipeline.begin_tick(ALL_ROWS, np.array([index]), values, interface)
        applied_action = action
        action = dict(zip(get_names(interface.actions), policy(inputs)[0][0].tolist(), strict=True))
        body.advance_to(index / rate_hz + LATENCY_S)
        for joint, value in action.items():
            body.drive_joint(joint, value)
        tick = Tick(
            session="1",
            episode=1,
            sequence=index,
            robot_time_s=100 + index / rate_hz,
            latency_s=LATENCY_S,
            read_s=0.001,
            applied_sequence=index - 1 if applied_action else None,
            applied_action=applied_action,
            observation=observation,
            sent_action=action,
            tick=index,
        )
        ticks.append(tick)
    return Setup(interface, rate_hz, "robot", Injection()), ticks


def write_recording(path, setup, ticks, robots=("robot",)):
    """Write `ticks` once for each of `robots`, and return `path`."""
    with path.open("wb") as file:
        writer = RecordingWriter(file, setup)
        for tick in ticks:
            for robot in robots:
                writer.write_tick(round(tick.robot_time_s * 1e9), robot, tick)
        writer.write_footer()
    return path


def map_observations(ticks, function):
    """Return `ticks` with `function(observation)` as their observations."""
    return [replace(tick, observation=function(tick.observation)) for tick in ticks]
