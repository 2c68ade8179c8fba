"""The page for a recording: each robot's signals, timing and faults."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ...core.arrays import Array
from ...core.errors import BadInput
from ...core.policy.channels import Channel
from ...core.realtime.clock import to_ns
from ...core.realtime.rate_monitor import RateMonitor
from ...core.recording.reader import Recording
from ...core.recording.schema import Event, Setup, Tick
from ...sim_bridge.environment.task import Task
from ...sim_bridge.tasks import registry
from ..evaluation_record import decimate_signal
from ..recorded_measures import RangeCoverage, RecordedMeasures
from ..replay import load_recorded_policy
from .page import Page
from .plots import BLUE, ORANGE, create_subplots, format_unit, set_axes_labels

_MAX_ROBOTS_DRAWN = 8
_MAX_PANELS = 48
_MAX_EVENTS_LISTED = 200
_COLORS = {"observation": BLUE, "command": ORANGE, "sent_action": ORANGE, "applied_action": "black"}


class _Panel(NamedTuple):
    """One plot: a channel in each of the `Tick` fields `fields`."""

    title: str
    channel: Channel
    fields: tuple[str, ...]


class _RobotTrace:
    """One robot's ticks, as compact columns."""

    def __init__(self, setup: Setup, robot_panels: list[_Panel], measures: RecordedMeasures) -> None:
        self.measures = measures
        self._setup = setup
        self.panels = robot_panels
        self.values = {
            (field, panel.channel.name): array("f") for panel in robot_panels for field in panel.fields
        }
        self.times_s = array("d")
        self.latencies_s = array("f")
        self.read_durations_s = array("f")
        self.intervals_s = array("f")
        self.fault_times_s: list[float] = []
        self.missed_tick_count = 0
        self._previous_ticks: dict[str, Tick] = {}
        self._rate_monitors: dict[str, RateMonitor] = {}

    def add_tick(self, time_s: float, tick: Tick) -> None:
        """Append `tick`, which was recorded at `time_s`."""
        self.measures.add_tick(time_s, tick)
        self.times_s.append(time_s)
        for (field, name), column in self.values.items():
            value = (getattr(tick, field) or {}).get(name)
            column.append(math.nan if value is None else value)
        if tick.tick and tick.latency_s > 0:
            self.latencies_s.append(tick.latency_s)
        if tick.read_s is not None:
            self.read_durations_s.append(tick.read_s)
        previous_tick = self._previous_ticks.get(tick.session)
        self._previous_ticks[tick.session] = tick
        period_count = 1
        if previous_tick:
            self.intervals_s.append(tick.robot_time_s - previous_tick.robot_time_s)
            period_count = tick.sequence - previous_tick.sequence
        if self._setup.clock == "robot":
            monitor = self._rate_monitors.setdefault(tick.session, RateMonitor(self._setup.rate_hz))
            period_count = monitor.count_periods(period_count, to_ns(tick.robot_time_s), to_ns(time_s))
        self.missed_tick_count += period_count - 1

    def get_period_errors_s(self) -> Array:
        """Return each interval minus the period. Lockstep has no period."""
        if self._setup.clock == "lockstep":
            return np.zeros(0)
        errors_s: Array = np.array(self.intervals_s, float) - 1 / self._setup.rate_hz
        return errors_s


def build_recording_page(recording: Recording, task: Task | None) -> Page:
    """Return the report of `recording`. Without `task`, it uses the policy's own if that is built in."""
    setup = recording.setup
    traces, events = _read_traces(recording, task)
    faults = [(time_s, event) for time_s, event in events if event.event == "faulted"]

    page = Page(f"Recording {recording.path.name}")
    truncation = "" if recording.complete else " It is truncated."
    page.add_text(f"At {setup.rate_hz:.4g} Hz, on the {setup.clock} clock.{truncation}")
    timing_columns = ["median latency (µs)", "p99", "read p99 (µs)", "period error p99 (µs)"]
    page.add_table(
        ["robot", "ticks", "missed", *timing_columns, "faults"],
        [_summarize_robot(name, trace) for name, trace in traces.items()],
    )
    if faults:
        page.add_heading("Faults")
        fault_counts = Counter((event.robot, event.detail) for _, event in faults)
        page.add_table(["robot", "fault", "times"], [(*key, count) for key, count in fault_counts.items()])
    if len(traces) > _MAX_ROBOTS_DRAWN or any(len(trace.panels) == _MAX_PANELS for trace in traces.values()):
        page.add_text(f"Only the first {_MAX_ROBOTS_DRAWN} robots and {_MAX_PANELS} channels are drawn.")
    for robot_number, (name, trace) in enumerate(list(traces.items())[:_MAX_ROBOTS_DRAWN], 1):
        page.add_heading(name)
        page.add_measures(trace.measures.compute_measures())
        if trace.measures.tick_count:
            _add_coverage(page, trace.measures.compute_coverage())
        _draw_signals(page, robot_number, trace)
        _draw_timing(page, robot_number, trace)
    is_truncated = len(events) > _MAX_EVENTS_LISTED
    page.add_heading(f"The first {_MAX_EVENTS_LISTED} of {len(events)} events" if is_truncated else "Events")
    page.add_table(
        ["time (s)", "robot", "event", "detail"],
        [
            (f"{time_s:.3f}", event.robot, event.event, event.detail)
            for time_s, event in events[:_MAX_EVENTS_LISTED]
        ],
    )
    return page


def _read_traces(
    recording: Recording, task: Task | None
) -> tuple[dict[str, _RobotTrace], list[tuple[float, Event]]]:
    setup = recording.setup
    traces: dict[str, _RobotTrace] = {}
    events: list[tuple[float, Event]] = []
    robot_observations: dict[str, tuple[Channel, ...]] = {}
    contract = None
    start_ns = None
    for time_ns, robot, content in recording:
        start_ns = start_ns or time_ns
        time_s = (time_ns - start_ns) / 1e9
        if isinstance(content, Event):
            events.append((time_s, content))
            if content.event == "policy" and not traces:
                with suppress(BadInput):  # the policy is neither in the recording nor at its path
                    contract = load_recorded_policy(recording, content).contract
            if content.event == "faulted" and robot in traces:
                traces[robot].fault_times_s.append(time_s)
                traces[robot].measures.add_fault(time_s, content.detail)
            if content.observations:
                robot_observations[robot] = content.observations
            continue
        if robot not in traces:
            if not task and contract and contract.task and registry.find_builtin_name(contract.task):
                task = registry.load_task(contract.task)
            observations = robot_observations.get(robot, setup.interface.observations)
            robot_panels = _create_panels(setup, observations) if len(traces) < _MAX_ROBOTS_DRAWN else []
            traces[robot] = _RobotTrace(
                setup, robot_panels, RecordedMeasures(setup, observations, task, contract)
            )
        traces[robot].add_tick(time_s, content)
    return traces, events


def _create_panels(setup: Setup, observations: Sequence[Channel]) -> list[_Panel]:
    interface = setup.interface
    robot_panels = [
        _Panel("action", channel, ("sent_action", "applied_action")) for channel in interface.actions
    ]
    robot_panels += [_Panel("command", channel, ("command",)) for channel in interface.commands]
    robot_panels += [_Panel("observation", channel, ("observation",)) for channel in observations]
    return robot_panels[:_MAX_PANELS]


def _summarize_robot(name: str, trace: _RobotTrace) -> tuple[str | int | None, ...]:
    return (
        name,
        len(trace.times_s),
        trace.missed_tick_count,
        _compute_percentile_us(np.array(trace.latencies_s), 50),
        _compute_percentile_us(np.array(trace.latencies_s), 99),
        _compute_percentile_us(np.array(trace.read_durations_s), 99),
        _compute_percentile_us(np.abs(trace.get_period_errors_s()), 99),
        len(trace.fault_times_s),
    )


def _compute_percentile_us(durations_s: Array, percent: float) -> int | None:
    return round(1e6 * float(np.percentile(durations_s, percent))) if len(durations_s) else None


def _add_coverage(page: Page, coverage: list[RangeCoverage]) -> None:
    if not coverage:
        page.add_text(
            "The observations are not compared with training: the policy file has no training ranges."
        )
        return
    rows = [
        (channel.name, channel.unit, training_range, recorded_range, f"{fraction_outside:.1%}")
        for channel, training_range, recorded_range, fraction_outside in coverage
        if fraction_outside
    ]
    if rows:
        page.add_text("These observations left the range that the policy saw in training:")
        page.add_table(["observation", "unit", "in training", "recorded", "ticks outside"], rows)
    else:
        page.add_text("Every observation stayed within the range that the policy saw in training.")


def _draw_signals(page: Page, robot_number: int, trace: _RobotTrace) -> None:
    times_s = np.array(trace.times_s)
    figure, all_axes = create_subplots(len(trace.panels), row_height_in=2.2)
    for axes, (title, channel, fields) in zip(all_axes, trace.panels, strict=True):
        for field in fields:
            _draw_signal(axes, times_s, np.array(trace.values[field, channel.name]), _COLORS[field])
        for time_s in trace.fault_times_s[:_MAX_EVENTS_LISTED]:
            axes.axvline(time_s, color="red", linewidth=0.8)
        set_axes_labels(axes, f"{title}: {channel.name}", "time (s)", format_unit(channel.unit))
    page.add_text("Actions are orange as sent, and black as the robot applied them. Faults are red lines.")
    page.add_figure(f"signals-{robot_number}", figure, "The robot's signals over time")


def _draw_timing(page: Page, robot_number: int, trace: _RobotTrace) -> None:
    timings = {
        "Latency": np.array(trace.latencies_s),
        "Read duration": np.array(trace.read_durations_s),
        "Interval minus the period": trace.get_period_errors_s(),
    }
    timings = {title: durations_s for title, durations_s in timings.items() if len(durations_s)}
    if not timings:
        return
    figure, all_axes = create_subplots(len(timings), row_height_in=2.6)
    for axes, (title, durations_s) in zip(all_axes, timings.items(), strict=True):
        axes.hist(1e6 * durations_s.astype(float), bins=60, color=BLUE, log=True)
        set_axes_labels(axes, title, "µs", "ticks")
    page.add_figure(f"timing-{robot_number}", figure, "Histograms of latency, read duration and jitter")


def _draw_signal(axes: Axes, times_s: Array, values: Array, color: str) -> None:
    axes.plot(decimate_signal(times_s), decimate_signal(values), color=color, linewidth=0.8)
    axes.set_xlim(times_s[0], times_s[-1] + 0.01 * (np.ptp(times_s) or 1))
