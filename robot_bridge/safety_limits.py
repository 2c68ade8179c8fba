"""A robot's config, validated against its channels and converted to arrays."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import WIRE_DTYPE, Array, clip_array, is_finite_float32
from ..core.errors import BadInput, OntickError, error_context, validate_range
from ..core.pipeline.injection import to_range
from ..core.pipeline.limits import Limiter
from ..core.policy.channels import NeutralAction, get_bounds, get_indices, get_names
from ..core.policy.units import get_small_displacement
from ..core.transport.handshake import Hello, Welcome
from ..core.transport.protocol import Fault
from .config import RobotConfig

_LARGE_ACTION_FRACTION = 0.5
"""Of the largest effort or velocity that the limits allow."""
_LARGE_ERROR_FRACTION = 0.1
"""Of the range that the limits allow."""


class SafetyLimits:
    """What the guard compares observations, actions and session parameters with."""

    def __init__(self, hello: Hello, config: RobotConfig) -> None:
        self.hello = hello
        self.config = config
        self.limiter = Limiter(hello.actions, config.limits, 1)
        self.neutral_action = NeutralAction(hello.observations, hello.actions)
        self._window_low, self._window_high = self._build_ranges("window", config.window)
        config_low, config_high = self._build_ranges("safe_range", config.safe_range)
        channel_low, channel_high = get_bounds(hello.observations)
        safe_lows = np.maximum(config_low, channel_low).tolist()
        safe_highs = np.minimum(config_high, channel_high).tolist()
        self._safe_ranges = [
            (index, low, high)
            for index, (low, high) in enumerate(zip(safe_lows, safe_highs, strict=True))
            if (low, high) != (-math.inf, math.inf)
        ]
        low = self.limiter.low
        high = self.limiter.high
        self._large_value = _LARGE_ACTION_FRACTION * np.maximum(np.abs(low), np.abs(high))
        # A healthy joint sags under load, however narrow its range is.
        min_large_error = [get_small_displacement(action.unit, 0.0) for action in hello.actions]
        self._large_error = np.maximum(_LARGE_ERROR_FRACTION * (high - low), min_large_error)
        self.pose = self._build_pose()
        if config.start != "engage":
            self.validate_neutral_action(f"start: {config.start}")
        elif not (config.window or hello.simulated):
            raise BadInput("start: engage moves at once, so it needs a window to start in")

    def validate_neutral_action(self, operation: str) -> None:
        """Raise BadInput if `operation` cannot know which action leaves the robot as it is."""
        for action in self.hello.actions:
            if action.name in self.neutral_action.unknown:
                raise BadInput(
                    f"{operation} begins where the robot is, so the action {action.name!r} needs a reading "
                    f"of the same name and unit: {action.unit!r} is not a known unit of effort or velocity"
                )

    def get_start_action(self, observation: Array) -> Array:
        """Return the action at which a start begins. Only a position may lie outside the limits."""
        action = self.neutral_action(observation)
        clipped_action = clip_array(action, np.minimum(self.limiter.low, 0), np.maximum(self.limiter.high, 0))
        return np.where(self.neutral_action.is_position, action, clipped_action)

    def to_observation_array(self, values: ArrayLike) -> Array:
        """Convert the result of a robot's `read` to the wire's float32."""
        observation = np.array(values, WIRE_DTYPE)
        channel_count = len(self.hello.observations)
        if observation.shape != (channel_count,):
            raise OntickError(
                f"read() returned the shape {observation.shape}, but there are {channel_count} channels"
            )
        return observation

    def check_observation(self, observation: Array) -> tuple[Fault, str]:
        """Return the fault in a float32 `observation`, or `Fault.NONE`, and a description of the channel."""
        if not is_finite_float32(observation.tobytes()):
            index = int(np.argmin(np.isfinite(observation)))
            return Fault.OBSERVATION_NOT_FINITE, self._describe_value(observation, index)
        if self._safe_ranges:
            values = observation.tolist()
            for index, low, high in self._safe_ranges:
                if not low <= values[index] <= high:
                    return Fault.OBSERVATION_OUT_OF_RANGE, self._describe_value(observation, index)
        return Fault.NONE, ""

    def is_outside_window(self, observation: Array) -> bool:
        """Return whether any value is outside the range in which the robot may start."""
        return bool(((observation < self._window_low) | (observation > self._window_high)).any())

    def find_large_action(self, observation: Array, action: Array) -> str | None:
        """Return the name of an action that is large enough to change `observation`, if there is one."""
        neutral_action = self.neutral_action
        is_large_value = np.abs(action) > self._large_value
        is_large_error = np.abs(action - neutral_action(observation)) > self._large_error
        has_error = neutral_action.is_position | (neutral_action.is_measured & ~neutral_action.is_effort)
        indices = np.flatnonzero(np.where(has_error, is_large_error, is_large_value))
        return self.hello.actions[indices[0]].name if len(indices) else None

    def validate_session(self, welcome: Welcome) -> None:
        """Raise BadInput for a session that a physical robot's config does not allow."""
        if self.hello.simulated:
            return
        subject = f"robot {self.hello.name!r}"
        if welcome.clock == "lockstep":
            raise BadInput(f"{subject} is physical, and cannot run in lockstep")
        low, high = to_range(self.config.rate_hz or welcome.policy_rate_hz)
        if not low * (1 - 1e-6) <= welcome.rate_hz <= high * (1 + 1e-6):
            allowed = f"{low:g} Hz" if low == high else f"{low:g} to {high:g} Hz"
            raise BadInput(f"{subject} allows {allowed} (its rate_hz), not {welcome.rate_hz:g} Hz")
        delay_s = welcome.delay_s + welcome.observation_delay_s
        if delay_s > self.config.max_delay_s + 1e-9:
            allowed = f"{self.config.max_delay_s:g} s of injected delay (its max_delay_s)"
            raise BadInput(f"{subject} allows {allowed}, not {delay_s:g} s")

    def _describe_value(self, observation: Array, index: int) -> str:
        return f"{self.hello.observations[index].name} is {observation[index]:g}"

    def _build_ranges(self, key: str, ranges_by_name: Mapping[str, tuple[float, ...]]) -> Array:
        ranges = np.tile(np.array([[-math.inf], [math.inf]]), len(self.hello.observations))
        with error_context(key):
            indices = get_indices(self.hello.observations, list(ranges_by_name))
            for index, (name, (low, high)) in zip(indices, ranges_by_name.items(), strict=True):
                validate_range(name, low, high)
                ranges[:, index] = low, high
        return ranges

    def _build_pose(self) -> Array:
        names = get_names(self.hello.actions)
        pose = np.array([self.config.pose.get(name, math.nan) for name in names], np.float32)
        with error_context("pose"):
            get_indices(self.hello.actions, list(self.config.pose))
            invalid_indices = np.flatnonzero(self.limiter.clip_actions(pose) != pose)
            if self.config.start == "pose" and len(invalid_indices):
                index = invalid_indices[0]
                raise BadInput(
                    f"{names[index]!r} needs a value within its bounds, "
                    f"[{self.limiter.low[index]:g}, {self.limiter.high[index]:g}], "
                    f"got {self.config.pose.get(names[index], 'none')}"
                )
        return pose
