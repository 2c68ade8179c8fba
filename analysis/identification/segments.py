"""Short stretches of a timeline. A long rollout of an unstable robot diverges whatever its parameters."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import BadInput
from .timeline import Timeline

MAX_DELAY_S = 0.15
MIN_SEGMENT_COUNT = 12
WARM_UP_FRACTION = 0.25
"""A prediction estimates its initial state from this first part of a segment, and is scored on the rest."""
_MIN_DURATION_S = 0.4
_MIN_SAMPLE_COUNT = 10
_MIN_MOTION = 0.005
"""In rad, rad/s, m or m/s. A signal that varies less than this is at rest, whatever its noise."""
_MIN_SIGNAL_TO_NOISE = 2.5
_MIN_RELATIVE_MOTION = 0.1


class Segments(NamedTuple):
    """Segments of equal duration, padded with NaN to an equal number of samples."""

    timeline: Timeline
    duration_s: float
    start_times_s: Array
    sample_times_s: Array
    """[segments, samples], from each segment's start."""
    values: Array
    """[segments, samples, sensors]"""
    scales: Array
    """For each sensor, the typical variation within a segment of the most active sensor of its unit."""

    @property
    def segment_count(self) -> int:
        """The number of segments."""
        return len(self.start_times_s)

    @property
    def is_warm_up(self) -> Array:
        """[segments, samples, 1]: whether a sample is in its segment's warm-up."""
        return self.sample_times_s[..., None] <= WARM_UP_FRACTION * self.duration_s

    def select(self, indices: Array) -> Segments:
        """Return the segments at `indices`."""
        return self._replace(
            start_times_s=self.start_times_s[indices],
            sample_times_s=self.sample_times_s[indices],
            values=self.values[indices],
        )

    def subsample(self, max_count: int) -> Segments:
        """Return at most `max_count` segments, spread evenly."""
        count = min(max_count, self.segment_count)
        return self.select(np.arange(count) * self.segment_count // count)

    def compute_error(self, predictions: Array) -> float:
        """Return the mean of the segments' RMS errors after the warm-up, as a fraction of `scales`."""
        errors = np.where(self.is_warm_up, np.nan, predictions - self.values) / self.scales
        return float(np.sqrt(np.nanmean(errors**2, axis=(1, 2))).mean())


def cut_segments(timeline: Timeline) -> Segments:
    """Return the segments in which the robot moves. Raise BadInput if there are too few."""
    period_s = float(np.median(np.diff(timeline.times_s)))
    duration_s = max(_MIN_DURATION_S, _MIN_SAMPLE_COUNT * period_s)
    spans = _find_spans(timeline, duration_s, duration_s / period_s / 2)
    if len(spans) < MIN_SEGMENT_COUNT:
        driven_s = sum(end_s - start_s for start_s, end_s in timeline.run_spans_s)
        raise BadInput(
            f"too little data without gaps: {driven_s:.1f} s of driving in {len(timeline.run_spans_s)} runs "
            f"give {len(spans)} segments of {duration_s:.2g} s, and at least {MIN_SEGMENT_COUNT} are needed"
        )
    sample_count = max(end - start for start, end in spans)
    sample_times_s = np.zeros((len(spans), sample_count))
    values = np.full((len(spans), sample_count, len(timeline.sensors)), np.nan)
    for index, (start, end) in enumerate(spans):
        sample_times_s[index, : end - start] = timeline.times_s[start:end] - timeline.times_s[start]
        values[index, : end - start] = timeline.values[start:end]
    variations = np.nanstd(values, axis=1)
    _validate_motion(values, variations, duration_s)
    if not np.ptp(timeline.actions, axis=0).any():
        raise BadInput("too little motion: the actions never change, so they show neither motors nor delay")
    units = np.array([sensor.unit for sensor in timeline.sensors])
    sensor_scales = np.sqrt(np.mean(variations**2, axis=0))
    scales = np.array([max(sensor_scales[units == unit].max(), _MIN_MOTION) for unit in units])
    start_times_s = timeline.times_s[[start for start, _ in spans]]
    segments = Segments(timeline, duration_s, start_times_s, sample_times_s, values, scales)
    motions = (variations / scales).max(axis=1)
    min_motion = _MIN_RELATIVE_MOTION * np.sort(motions)[-MIN_SEGMENT_COUNT]
    return segments.select(np.flatnonzero(motions >= min_motion))


def _find_spans(timeline: Timeline, duration_s: float, min_sample_count: float) -> list[tuple[int, int]]:
    """Return each segment's range of samples. It starts with two complete ones, and after known actions."""
    times_s = timeline.times_s
    is_complete = np.isfinite(timeline.values).all(axis=1)
    spans = []
    for start_s, end_s in timeline.run_spans_s:
        start = int(np.searchsorted(times_s, start_s + MAX_DELAY_S))
        while start < len(times_s) and times_s[start] + duration_s <= end_s:
            end = int(np.searchsorted(times_s, times_s[start] + duration_s - 1e-6))
            if is_complete[start : start + 2].all() and is_complete[start:end].sum() >= min_sample_count:
                spans.append((start, end))
                start = end
            else:
                start += 1
    return spans


def _validate_motion(values: Array, variations: Array, duration_s: float) -> None:
    """The second differences of white noise have six times its variance."""
    differences = np.diff(values, n=2, axis=1)
    difference_counts = np.maximum(np.isfinite(differences).sum(axis=1), 1)
    noise_stds = np.sqrt(np.nansum(differences**2, axis=1) / difference_counts / 6)
    is_moving = variations > np.maximum(_MIN_SIGNAL_TO_NOISE * noise_stds, _MIN_MOTION)
    if (moving_count := int(is_moving.any(axis=1).sum())) < MIN_SEGMENT_COUNT:
        raise BadInput(
            f"too little motion: it exceeds the sensors' noise for {moving_count * duration_s:.1f} s, and at "
            f"least {MIN_SEGMENT_COUNT * duration_s:.1f} s are needed; record a policy from 'ontick excite'"
        )
