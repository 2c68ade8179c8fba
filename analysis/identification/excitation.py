"""Chirps and steps for each action of a task, and a simulation that checks that they are safe."""

import dataclasses
import math
from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy.signal import chirp
from scipy.signal.windows import tukey

from ...core.arrays import Array
from ...core.pipeline.injection import Injection
from ...core.policy.channels import Channel, NeutralAction, get_names
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.environment.task import SignalSource
from ...sim_bridge.physics.actuators import AffineDrive, VelocityDrive
from ..evaluator import Evaluator, Scenario, derive_scoring_seeds
from .task_model import TaskModel

PERIOD_S = 30.0
SAMPLE_RATE_HZ = 200
_CHIRP_FRACTION = 0.6
_MIN_FREQUENCY_HZ = 0.3
_MAX_FREQUENCY_HZ = 8.0
_MIN_TICKS_PER_CYCLE = 6
_CORNER_FREQUENCY_HZ = 1.0
"""Above this, a position target's amplitude falls, so that its peak speed stays constant."""
_STEP_DURATIONS_S = (0.15, 0.7)
_FADE_IN_S = 1.0
_CENTERING_RAD_PER_S = 5.0
_DEFAULT_RANGE_FRACTION = 0.3
"""The part of its range that a position target uses, if the task's `start` gives it none."""
_LIMIT_MARGIN_FRACTION = 0.01
_MAX_TILT_RAD = 1.0
_TRIAL_COUNT = 8
_TRIAL_INJECTION = Injection(delay_s=(0.0, 0.02))


class Excitation(NamedTuple):
    """action = `table` at the clock's phase + observations @ `feedback_gains`, within the action's bounds."""

    table: Array
    """[PERIOD_S * SAMPLE_RATE_HZ, actions]"""
    feedback_gains: Array
    """[observations, actions]"""


def design_excitation(model: TaskModel, amplitude: float, rate_hz: float, *, is_added: bool) -> Excitation:
    """Return signals that span the fraction `amplitude` of each action's safe range.

    With `is_added` they are offsets to a policy's actions. Otherwise they are centered on the default pose.
    """
    task = model.task
    is_position = NeutralAction(task.observations, task.actions).is_position
    max_frequency_hz = min(_MAX_FREQUENCY_HZ, rate_hz / _MIN_TICKS_PER_CYCLE)
    gains = np.zeros((len(task.observations), len(task.actions)))
    columns = []
    for index, action in enumerate(task.actions):
        waveform = _create_waveform(index, len(task.actions), max_frequency_hz, is_position[index])
        low, high = _get_safe_range(model, action) if is_position[index] else (action.low, action.high)
        center = (low + high) / 2 if is_position[index] else float(np.clip(0, low, high))
        if not (is_added or is_position[index]):
            gains[:, index], offset = _compute_centering(model, index)
            center += offset
        columns.append(amplitude * (high - low) / 2 * waveform + (0 if is_added else center))
    return Excitation(np.column_stack(columns), gains)


def find_violation(model: TaskModel, policy: Policy) -> str | None:
    """Simulate one period from the task's starts, with its randomization. Return what went wrong, if any."""
    task = dataclasses.replace(model.task, episode_s=PERIOD_S)
    task = dataclasses.replace(
        task, held_commands={command.name: command.default for command in task.commands}
    )
    scenario = Scenario(task, policy.contract.rate_hz, _TRIAL_INJECTION)
    with closing(Evaluator(scenario, policy.contract, _TRIAL_COUNT)) as evaluator:
        monitor = _RangeMonitor(model, evaluator)
        evaluator.observers.append(monitor)
        actor = Actor(policy, evaluator.batch_size)
        _, failed = evaluator.run_episodes(actor, derive_scoring_seeds(0, _TRIAL_COUNT))
    return monitor.violation or ("an episode fails" if failed.any() else None)


class _RangeMonitor:
    """Keeps the first signal that leaves its range, once the robot has had time to leave its start."""

    def __init__(self, model: TaskModel, evaluator: Evaluator) -> None:
        self.violation: str | None = None
        self._environment = evaluator.environment
        self._ranges = dict(model.task.termination_ranges)
        for name in (name for name, joint in model.joints.items() if joint.drive):
            default_position = model.start.default_pose[name]
            if limits := model.source.info.joints[name].position_limits:
                margin = _LIMIT_MARGIN_FRACTION * (limits[1] - limits[0])
                self._ranges.setdefault(name, (limits[0] + margin, limits[1] - margin))
            elif not model.has_free_base:  # it may have a cable
                self._ranges.setdefault(name, (default_position - math.tau, default_position + math.tau))
        if model.has_free_base and not self._ranges.keys() & {"pitch", "base_pitch"}:
            self._ranges |= dict.fromkeys(("base_roll", "base_pitch"), (-_MAX_TILT_RAD, _MAX_TILT_RAD))

    def observe_tick(self, rewards: Array, was_running: Array) -> None:
        environment = self._environment
        assert isinstance(environment.physics, SignalSource)
        signals = environment.physics.get_signals()
        is_checked = was_running & (environment.failed | (environment.time_ns > _FADE_IN_S * 1e9))
        for name, (low, high) in self._ranges.items():
            values = signals[name][is_checked]
            if self.violation is None and ((values < low) | (values > high)).any():
                self.violation = f"{name} leaves [{low:.3g}, {high:.3g}]"
        if self.violation:
            environment.stop(~environment.done)

    def finish_batch(self, episodes: range) -> None:
        pass


def _create_waveform(index: int, action_count: int, max_frequency_hz: float, is_position: bool) -> Array:
    """Return a chirp and random steps within [-1, 1]. Each action is at another part of the sequence."""
    rng = np.random.default_rng(index)
    sample_count = round(PERIOD_S * SAMPLE_RATE_HZ)
    times_s = np.arange(round(_CHIRP_FRACTION * sample_count)) / SAMPLE_RATE_HZ
    sweep = chirp(times_s, _MIN_FREQUENCY_HZ, times_s[-1], max_frequency_hz, "logarithmic", phi=-90)
    sweep *= tukey(len(sweep), 0.05)
    step_lengths = (rng.uniform(*_STEP_DURATIONS_S, sample_count) * SAMPLE_RATE_HZ).astype(int)
    steps = np.repeat(rng.uniform(-1, 1, sample_count), step_lengths)[: sample_count - len(sweep)]
    if is_position:
        frequencies_hz = np.geomspace(_MIN_FREQUENCY_HZ, max_frequency_hz, len(sweep))
        sweep /= np.maximum(frequencies_hz / _CORNER_FREQUENCY_HZ, 1)
        steps /= 2  # so that no jump exceeds the amplitude
    waveform = np.roll(np.concatenate([sweep, steps]), index * sample_count // action_count)
    faded_waveform: Array = waveform * tukey(sample_count, 2 * _FADE_IN_S / PERIOD_S)
    return faded_waveform


def _get_safe_range(model: TaskModel, action: Channel) -> tuple[float, float]:
    """Return a position target's range: that of `start`, or else a part of its own about the default pose."""
    stay_low, stay_high = model.task.termination_ranges.get(action.name, (-math.inf, math.inf))
    min_target = max(action.low, stay_low)
    max_target = min(action.high, stay_high)
    half_width = _DEFAULT_RANGE_FRACTION * (max_target - min_target) / 2
    center = model.start.default_pose.get(action.name, (min_target + max_target) / 2)
    if action.name in model.joints:
        start_low, start_high = model.start.ranges[:, list(model.joints).index(action.name)].tolist()
        if start_low < start_high:
            center = (start_low + start_high) / 2
            half_width = min(start_high - start_low, max_target - min_target) / 2
    center = min(max(center, min_target + half_width), max_target - half_width)
    return center - half_width, center + half_width


def _compute_centering(model: TaskModel, action_index: int) -> tuple[Array, float]:
    """Return the gains and the offset of a weak PD loop that keeps an observed joint near its default."""
    names = get_names(model.task.observations)
    gains = np.zeros(len(names))
    drive = model.compiled.config.drives[action_index]
    if not isinstance(drive, AffineDrive | VelocityDrive) or drive.joint not in names:
        return gains, 0.0
    position_gain = _CENTERING_RAD_PER_S
    if isinstance(drive, AffineDrive):
        inertia = model.compute_joint_inertias()[drive.joint]
        position_gain = inertia * _CENTERING_RAD_PER_S**2 / drive.gain
        if (velocity_name := f"{drive.joint}_velocity") in names:
            damping = max(inertia * _CENTERING_RAD_PER_S - drive.damping, 0)
            gains[names.index(velocity_name)] = -damping / drive.gain
    gains[names.index(drive.joint)] = -position_gain
    return gains, position_gain * model.start.default_pose[drive.joint]
