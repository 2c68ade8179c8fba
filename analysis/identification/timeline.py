"""Reads recordings into one timeline of sensor values, and of actions at the times they were applied."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput, error_context, make_unknown_name_error
from ...core.policy.channels import Channel, get_names
from ...core.policy.units import normalize_unit
from ...core.recording.reader import Recording
from ...core.recording.schema import Event, Setup, Signal, Tick
from .sensors import Sensor, extract_values, list_sensors, validate_sensors
from .task_model import TaskModel

_MAX_GAP_PERIODS = 3
_MIN_GAP_S = 0.1
_MAX_READ_EXCESS_S = 0.002
"""A read that takes this much longer than the median was interrupted, so its sample's time is unknown."""
_RUN_SPACING_S = 1.0


class Timeline(NamedTuple):
    """Runs, one after another. A run is a stretch in which the robot was driven, with no record missing."""

    sensors: list[Sensor]
    times_s: Array
    values: Array
    """[samples, sensors], NaN where a value is missing."""
    action_times_s: Array
    actions: Array
    """[applications, actions]"""
    run_spans_s: list[tuple[float, float]]
    """From each run's first action to its last sample."""
    latencies_s: Array
    """From the start of each read to its action, without any delay that the controller injected."""
    notes: list[str]


class _Run(NamedTuple):
    times_s: Array
    channels: dict[str, Array]
    action_times_s: Array
    actions: Array
    latencies_s: Array


def read_timeline(paths: Sequence[Path], model: TaskModel, robot: str | None) -> Timeline:
    """Return the runs of `robot`, or of the only robot that was driven, in all the recordings."""
    runs: list[_Run] = []
    notes: list[str] = []
    sensors = list_sensors(model)
    for path in paths:
        reader = _RobotReader(Recording(path), robot)
        with error_context(path):
            reader.validate_channels(model, sensors)
            file_runs = list(reader.iterate_runs(get_names(model.task.actions)))
            if not file_runs:
                raise BadInput("no action reached the robot; record it while it is armed")
            sensors = [sensor for sensor in sensors if _has_values(model, sensor, file_runs)]
            validate_sensors(model, sensors)
        runs += file_runs
        notes += [f"{path.name} {note}" for note in reader.list_notes()]
    return _concatenate_runs(model, sensors, runs, notes)


def _has_values(model: TaskModel, sensor: Sensor, runs: Sequence[_Run]) -> bool:
    columns = [extract_values(model, sensor, run.channels) for run in runs]
    return any(values is not None and np.isfinite(values).any() for values in columns)


def _concatenate_runs(
    model: TaskModel, sensors: list[Sensor], runs: Sequence[_Run], notes: list[str]
) -> Timeline:
    shifted_runs = []
    tables = []
    start_s = 0.0
    for run in runs:
        shift_s = start_s - run.times_s[0]
        shifted_runs.append(
            run._replace(times_s=run.times_s + shift_s, action_times_s=run.action_times_s + shift_s)
        )
        start_s = max(run.times_s[-1], run.action_times_s[-1]) + shift_s + _RUN_SPACING_S
        columns = [extract_values(model, sensor, run.channels) for sensor in sensors]
        tables.append(
            np.column_stack([run.times_s * math.nan if values is None else values for values in columns])
        )
    return Timeline(
        sensors=sensors,
        times_s=np.concatenate([run.times_s for run in shifted_runs]),
        values=np.concatenate(tables),
        action_times_s=np.concatenate([run.action_times_s for run in shifted_runs]),
        actions=np.concatenate([run.actions for run in runs]),
        run_spans_s=[(run.action_times_s[0], run.times_s[-1]) for run in shifted_runs],
        latencies_s=np.concatenate([run.latencies_s for run in runs]),
        notes=notes,
    )


class _RobotReader:
    """One robot's ticks in one recording, by episode."""

    def __init__(self, recording: Recording, robot: str | None) -> None:
        self._setup: Setup = recording.setup
        self._gap_count = 0
        self._has_feedback = True
        episodes: dict[str, dict[tuple[str, int], list[Tick]]] = defaultdict(lambda: defaultdict(list))
        self._joined_events: dict[str, Event] = {}
        starting_sessions = set()
        for _, name, content in recording:
            if isinstance(content, Tick):
                # Without feedback, the actions of the guard's start ramp are unknown.
                if content.read_s is not None or content.session not in starting_sessions:
                    episodes[name][content.session, content.episode].append(content)
            elif content.event == "joined":
                self._joined_events[content.session] = content
            elif content.event == "starting":
                starting_sessions.add(content.session)
            elif content.event == "running":
                starting_sessions.discard(content.session)
        driven_episodes = {name: _trim_episodes(list(ticks.values())) for name, ticks in episodes.items()}
        driven_robots = [name for name, ticks in driven_episodes.items() if ticks]
        with error_context(recording.path):
            if robot is not None and robot not in episodes:
                raise make_unknown_name_error("robot", robot, episodes)
            if robot is None and len(driven_robots) > 1:
                raise BadInput(
                    f"it has several robots; choose one with --robot: {', '.join(driven_robots[:50])}"
                )
        self._episodes = driven_episodes.get(robot or "".join(driven_robots), [])

    def validate_channels(self, model: TaskModel, sensors: Sequence[Sensor]) -> None:
        """Raise BadInput unless the actions are the task's, and the channels have the task's units."""
        interface = self._setup.interface
        recorded_names = get_names(interface.actions)
        task_names = get_names(model.task.actions)
        if set(recorded_names) != set(task_names):
            raise BadInput(
                f"it has the actions {', '.join(recorded_names)}, but the task has {', '.join(task_names)}"
            )
        observations = list(interface.observations)
        for ticks in self._episodes:
            observations += self._get_joined_event(ticks[0]).observations
        _validate_units(interface.actions, {action.name: action.unit for action in model.task.actions})
        _validate_units(observations, {sensor.name: sensor.unit for sensor in sensors})

    def iterate_runs(self, action_names: list[str]) -> Iterator[_Run]:
        """Yield the runs that have an action, split wherever records are missing."""
        for episode_ticks in self._episodes:
            ticks_by_sequence = {tick.sequence: tick for tick in episode_ticks}
            for ticks in self._split_at_gaps(episode_ticks):
                rows = np.array(list(self._iterate_applications(ticks, ticks_by_sequence, action_names)))
                if len(rows) and np.isfinite(rows).all():
                    times_s = np.array([self._get_time_s(tick) for tick in ticks])
                    action_times_s = np.maximum.accumulate(rows[:, 0])
                    yield _Run(times_s, _collect_channels(ticks), action_times_s, rows[:, 2:], rows[:, 1])

    def list_notes(self) -> list[str]:
        """Return what the user should know about the data, once the runs have been read."""
        notes = []
        if self._gap_count:
            notes.append(f"has {self._gap_count} gaps, which no segment spans")
        if not self._has_feedback:
            notes.append(
                "has no applied actions, so the sent ones are used; they ignore a robot's slew limits"
            )
        return notes

    def _get_joined_event(self, tick: Tick) -> Event:
        return self._joined_events.get(tick.session, Event("joined"))

    def _get_time_s(self, tick: Tick) -> float:
        return tick.sequence / self._setup.rate_hz if self._setup.clock == "lockstep" else tick.robot_time_s

    def _split_at_gaps(self, ticks: list[Tick]) -> Iterator[list[Tick]]:
        max_interval_s = max(_MAX_GAP_PERIODS / self._setup.rate_hz, _MIN_GAP_S)
        sequences = {tick.sequence for tick in ticks}
        start = 0
        for index in range(1, len(ticks)):
            tick = ticks[index]
            interval_s = self._get_time_s(tick) - self._get_time_s(ticks[index - 1])
            misses_record = tick.applied_action is not None and tick.applied_sequence not in sequences
            if misses_record or not 0 < interval_s <= max_interval_s:
                self._gap_count += 1
                yield ticks[start:index]
                start = index
        yield ticks[start:]

    def _iterate_applications(
        self, ticks: list[Tick], ticks_by_sequence: dict[int, Tick], action_names: list[str]
    ) -> Iterator[list[float]]:
        """Yield each action's time, latency and values. A later tick reports the latency."""
        last_sequence = None
        for previous_tick, tick in itertools.pairwise(ticks):
            action = tick.applied_action
            if tick.read_s is None:
                self._has_feedback = False
                source_tick = None if previous_tick.lost else previous_tick
                action = self._clip_to_limits(previous_tick)
            else:
                source_tick = ticks_by_sequence.get(tick.applied_sequence)  # type: ignore[arg-type]
            if source_tick and action and source_tick.sequence != last_sequence:
                last_sequence = source_tick.sequence
                latency_s = 0.0 if self._setup.clock == "lockstep" else tick.latency_s
                time_s = self._get_time_s(source_tick) + latency_s + (source_tick.delay_s or 0.0)
                yield [time_s, latency_s, *_get_values(action, action_names)]

    def _clip_to_limits(self, tick: Tick) -> Signal:
        action = dict(tick.sent_action or {})
        for name, limit in self._get_joined_event(tick).limits.items():
            if (value := action.get(name)) is not None:
                action[name] = float(np.clip(value, limit.low, limit.high))
        return action


def _trim_episodes(episodes: list[list[Tick]]) -> list[list[Tick]]:
    """Return each episode from its first answered tick to its last, if it has one."""
    trimmed_episodes = []
    for ticks in episodes:
        if indices := [index for index, tick in enumerate(ticks) if tick.sent_action is not None]:
            trimmed_episodes.append(ticks[indices[0] : indices[-1] + 1])
    return trimmed_episodes


def _validate_units(channels: Sequence[Channel], task_units: dict[str, str]) -> None:
    for channel in channels:
        task_unit = task_units.get(channel.name, channel.unit)
        if normalize_unit(channel.unit) != normalize_unit(task_unit):
            raise BadInput(f"it has {channel.name!r} in {channel.unit}, but the task has it in {task_unit}")


def _collect_channels(ticks: list[Tick]) -> dict[str, Array]:
    names = list(ticks[0].observation)
    values = np.array([_get_values(tick.observation, names) for tick in ticks])
    read_durations_s = np.array([tick.read_s or 0.0 for tick in ticks])
    values[read_durations_s > np.median(read_durations_s) + _MAX_READ_EXCESS_S] = math.nan
    return dict(zip(names, values.T, strict=True))


def _get_values(signal: Signal, names: list[str]) -> list[float]:
    return [math.nan if value is None else value for value in map(signal.get, names)]
