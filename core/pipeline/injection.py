"""Injected sensor noise, delay and packet loss."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ..arrays import Array, Rows
from ..config.types import Pair, Settings, describe_field
from ..errors import BadInput, error_context, validate_range
from ..policy.channels import Channel, get_indices
from ..realtime.clock import to_ns, to_period_ns
from .ring_buffer import RingBuffer
from .seeding import BufferedRandomStream, RandomStream, create_rng

MAX_DELAY_S = 10
LOST_DELAY_NS = -1
"""The delay of an action that never arrives."""

type Delay = Annotated[float, Meta(ge=0, le=MAX_DELAY_S)]
type Magnitude = Annotated[float, Meta(ge=0, le=1e9)]
type Offset = Annotated[float, Meta(ge=-1e9, le=1e9)]
type Magnitudes = Magnitude | Pair[Magnitude]
type Offsets = Offset | Pair[Offset]


class EpisodeOverride(NamedTuple):
    """One episode's own delay and noise, so that a batch can hold many conditions."""

    delay_s: float
    noise_std: float


class Injection(Settings, frozen=True, kw_only=True):
    """A `[low, high]` pair is drawn again for each episode. A mapping sets channels by name."""

    delay_s: Annotated[Delay | Pair[Delay], describe_field("delay of each action, or [low, high]")] = 0.0
    noise_std: Annotated[
        Magnitudes | dict[str, Magnitudes],
        describe_field(
            "Gaussian sensor noise in each channel's unit: a number, [low, high], or {channel: either}"
        ),
    ] = 0.0
    delay_jitter_s: Annotated[Delay, describe_field("each action is delayed by up to this much more")] = 0.0
    observation_delay_s: Annotated[
        Delay, describe_field("age of the observations, rounded up to whole periods")
    ] = 0.0
    packet_loss: Annotated[
        float, Meta(ge=0, lt=1), describe_field("fraction of actions that never arrive")
    ] = 0.0
    bias: Annotated[Offsets | dict[str, Offsets], describe_field("sensor offset, given like noise_std")] = 0.0
    quantum: Annotated[
        Magnitude | dict[str, Magnitude], describe_field("quantization step of the observations")
    ] = 0.0

    def __post_init__(self) -> None:
        for key in ("delay_s", "noise_std", "bias"):
            setting = getattr(self, key)
            for value in setting.values() if isinstance(setting, dict) else [setting]:
                validate_range(key, *to_range(value))
        if self.max_total_delay_s > MAX_DELAY_S:
            raise BadInput(
                f"delay_s, delay_jitter_s and observation_delay_s add up to {self.max_total_delay_s:g} s, "
                f"more than the limit of {MAX_DELAY_S} s"
            )

    @property
    def max_action_delay_s(self) -> float:
        """The longest delay of an action, jitter included."""
        return to_range(self.delay_s)[1] + self.delay_jitter_s

    @property
    def max_total_delay_s(self) -> float:
        """The most that is added between an observation and its action's arrival."""
        return self.max_action_delay_s + self.observation_delay_s


def to_range(value: float | Pair[float]) -> tuple[float, float]:
    """Return the low and the high of a setting that is a number or a pair."""
    return (value[0], value[1]) if isinstance(value, tuple) else (value, value)


class Injector:
    """Applies an `Injection` to a batch. An effect that is disabled takes no time."""

    def __init__(
        self, injection: Injection, channels: Sequence[Channel], rate_hz: float, batch_size: int
    ) -> None:
        channel_count = len(channels)
        noise_ranges = _get_channel_ranges(injection, "noise_std", channels)
        bias_ranges = _get_channel_ranges(injection, "bias", channels)
        # The lows and the highs of one delay, then each channel's noise, then each channel's bias.
        self._episode_ranges = np.column_stack([to_range(injection.delay_s), noise_ranges, bias_ranges])
        self._varies_by_episode = bool(np.ptp(self._episode_ranges, axis=0).any())

        self._noise_std = np.zeros((batch_size, channel_count))
        self._noise_stream = None
        if noise_ranges.any():
            normal = np.random.Generator.standard_normal
            self._noise_stream = BufferedRandomStream(batch_size, channel_count, RandomStream.NOISE, normal)
        self._bias = np.zeros((batch_size, channel_count)) if bias_ranges.any() else None
        quantization_steps, _ = _get_channel_ranges(injection, "quantum", channels)
        self._quantization_steps = quantization_steps if quantization_steps.any() else None
        self._lag_ticks = math.ceil(injection.observation_delay_s * rate_hz - 1e-9)
        self._past_observations = None
        if self._lag_ticks:
            self._past_observations = RingBuffer(batch_size, self._lag_ticks + 1, channel_count)
        self.corrupts_observations = bool(
            self._lag_ticks or noise_ranges.any() or bias_ranges.any() or quantization_steps.any()
        )
        """If false, `corrupt_observations` changes nothing."""

        self._period_ns = to_period_ns(rate_hz)
        self._jitter_ns = to_ns(injection.delay_jitter_s)
        self._loss_probability = injection.packet_loss
        self._delay_ns = np.zeros(batch_size, np.int64)
        self._last_due_ns = np.zeros(batch_size, np.int64)
        self._network_stream = None
        if injection.delay_jitter_s or injection.packet_loss:
            uniform = np.random.Generator.random
            self._network_stream = BufferedRandomStream(batch_size, 2, RandomStream.NETWORK, uniform)

    def reset(self, row: int, seed: int, override: EpisodeOverride | None = None) -> None:
        """Draw the delay, the noise level and the bias of a new episode in `row`."""
        values = self._episode_ranges[0]
        if self._varies_by_episode:
            values = create_rng(seed, RandomStream.CONDITIONS).uniform(*self._episode_ranges)
        delay_s = values[0]
        noise_std, bias = values[1:].reshape(2, -1)
        if override:
            delay_s, noise_std = override
        self._delay_ns[row] = to_ns(delay_s)
        self._last_due_ns[row] = 0
        self._noise_std[row] = noise_std
        if self._bias is not None:
            self._bias[row] = bias
        if self._past_observations:
            self._past_observations.reset(row)
        for stream in filter(None, (self._noise_stream, self._network_stream)):
            stream.reset(row, seed)

    def corrupt_observations(self, rows: Rows, ticks: Array, observations: Array) -> Array:
        """Return `observations` as float32, after delay, bias, noise and quantization, in that order."""
        if self._past_observations:
            self._past_observations.write(rows, ticks, observations)
            observations = self._past_observations.read(rows, ticks[:, None] - self._lag_ticks)[:, 0]
        if self._bias is not None:
            observations = observations + self._bias[rows]
        if self._noise_stream:
            observations = observations + self._noise_std[rows] * self._noise_stream.sample(rows)
        if self._quantization_steps is not None:
            is_quantized = self._quantization_steps > 0
            steps = np.where(is_quantized, self._quantization_steps, 1)
            observations = np.where(is_quantized, np.round(observations / steps) * steps, observations)
        return observations.astype(np.float32, copy=False)

    def sample_delays_ns(self, rows: Rows, ticks: Array) -> Array:
        """Return each row's action delay, or `LOST_DELAY_NS`. No action overtakes an earlier one."""
        if not self._network_stream:
            return self._delay_ns[rows]
        jitter_draws, loss_draws = self._network_stream.sample(rows).T
        now_ns = ticks * self._period_ns
        due_ns = now_ns + self._delay_ns[rows] + (jitter_draws * self._jitter_ns).astype(np.int64)
        due_ns = np.maximum(due_ns, self._last_due_ns[rows])
        self._last_due_ns[rows] = due_ns
        delays_ns: Array = np.where(loss_draws < self._loss_probability, LOST_DELAY_NS, due_ns - now_ns)
        return delays_ns


def _get_channel_ranges(injection: Injection, key: str, channels: Sequence[Channel]) -> Array:
    """Return the [2, channel_count] lows and highs of a setting that may be given for each channel."""
    setting = getattr(injection, key)
    if not isinstance(setting, dict):
        return np.tile(to_range(setting), (len(channels), 1)).T
    ranges = np.zeros((len(channels), 2))
    with error_context(key):
        for index, value in zip(get_indices(channels, list(setting)), setting.values(), strict=True):
            ranges[index] = to_range(value)
    return ranges.T
