"""The settings of `margin`."""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from ...core.config.types import Count, Pair, Positive, Rate, Seed, describe_field
from ...core.errors import BadInput, validate_range
from ...core.pipeline.injection import MAX_DELAY_S, Delay
from ...sim_bridge.environment.options import TaskOptions
from ..evaluation import TaskSetting
from .results import Point

_EPISODE_LIMIT_SCALE = 200
_EPISODE_LIMIT_RANGE = 2_000, 100_000
_MAX_REQUIRED_RANGES = 5


class Criteria(NamedTuple):
    """What a policy must achieve under a condition."""

    min_score_fraction: float
    max_failure_rate: float

    @property
    def episode_limit(self) -> int:
        """The episode count at which a test ends undecided. A tighter tolerance needs more episodes."""
        tolerance = min(1 - self.min_score_fraction, self.max_failure_rate)
        min_limit, max_limit = _EPISODE_LIMIT_RANGE
        return round(min(max(_EPISODE_LIMIT_SCALE / tolerance, min_limit), max_limit))

    def accepts_estimate(self, point: Point) -> bool:
        """Return whether the point estimates meet the criteria."""
        return point.share >= self.min_score_fraction and point.failed_share <= self.max_failure_rate


class MarginConfig(TaskOptions, frozen=True, kw_only=True):
    """The settings of `ontick margin`."""

    task: TaskSetting = None
    axes: Annotated[
        str | tuple[str, ...] | None,
        describe_field("the axes to search, such as delay_s,mass_scale; default: all that the task has"),
    ] = None
    share: Annotated[
        float, Meta(gt=0, lt=1), describe_field("fraction of its score that the policy must keep")
    ] = 0.9
    max_failure_rate: Annotated[
        float, Meta(gt=0, le=1), describe_field("largest fraction of episodes that may end in failure")
    ] = 0.1
    episodes: Annotated[
        int, Meta(ge=2, le=10_000), describe_field("start states for each value near a threshold")
    ] = 48
    seed: Seed = 0
    robot: Annotated[
        str | None, describe_field("a robot's config file, whose limits and safe_range then apply")
    ] = None
    latency_s: Annotated[
        Delay | None,
        describe_field("delay on the other axes; default: as measured, or 1/10 period for rate and noise"),
    ] = None
    search_delay_s: Annotated[
        Annotated[float, Meta(gt=0, le=MAX_DELAY_S)] | None,
        describe_field("longest delay to try; default: 1/5 episode"),
    ] = None
    search_rate_hz: Annotated[
        Rate | None, describe_field("lowest rate to try; default: 5 ticks an episode")
    ] = None
    search_noise_std: Annotated[
        Positive | None,
        describe_field("most noise or bias to try; default: 3 x the largest standard deviation"),
    ] = None
    maps: Annotated[bool, describe_field("also map rate x delay and noise x delay")] = True
    live: Annotated[
        bool, describe_field("confirm delay, rate and noise through the controller, in real time")
    ] = False
    live_episodes: Annotated[int, Meta(ge=2), describe_field("episodes for each live check")] = 8
    require: Annotated[
        dict[str, float | Pair[float] | None],
        Meta(
            description="fail unless it passes under all of these at once, such as delay_s=0.02 or "
            "mass_scale=[0.8,1.2]",
            extra={"repeatable": True},
        ),
    ] = msgspec.field(default_factory=dict)
    recording: Annotated[str | None, describe_field("test the policy under the timing in this recording")] = (
        None
    )
    workers: Annotated[
        Count | None,
        describe_field("processes that simulate; default: one for each core, or 1 for a task in Python"),
    ] = None
    cluster: Annotated[str | None, describe_field("the address of a Dask scheduler to simulate on")] = None

    def __post_init__(self) -> None:
        ranges = {name: values for name, values in self.required_values.items() if len(values) == 2}
        for name, (low, high) in ranges.items():
            validate_range(f"require: {name}", low, high)
        if len(ranges) > _MAX_REQUIRED_RANGES:
            raise BadInput(f"require: at most {_MAX_REQUIRED_RANGES} values may be ranges, got {len(ranges)}")
        if self.axes is not None and not self.axis_patterns:
            raise BadInput("axes: expected at least one name")

    @property
    def criteria(self) -> Criteria:
        """What the policy must achieve."""
        return Criteria(self.share, self.max_failure_rate)

    @property
    def axis_patterns(self) -> list[str]:
        """The names or patterns in `axes`."""
        patterns = self.axes.split(",") if isinstance(self.axes, str) else self.axes or ()
        return [pattern.strip() for pattern in patterns if pattern.strip()]

    @property
    def required_values(self) -> dict[str, tuple[float, ...]]:
        """The one or two values of each required axis."""
        return {
            name: value if isinstance(value, tuple) else (value,)
            for name, value in self.require.items()
            if value is not None
        }
