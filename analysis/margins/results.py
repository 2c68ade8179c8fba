"""What `margin` stores, and `report` reads."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from ..results import Interval, StoredResult

MARGIN_FILE = "margin.json"
SUGGESTION_FILE = "training-ranges.yaml"

type Verdict = Literal["pass", "fail", "not shown"]


class Point(msgspec.Struct, frozen=True):
    """The estimates at `value` on one axis.

    `share` is the score fraction: 0 at a random policy's return, and 1 at the policy's nominal return.
    """

    value: float
    mean_return: float
    share: float
    interval: Interval
    failed_share: float
    episodes: int = 0
    """0 if the file does not record it, in which case it is that of `Margins`."""


class Sweep(msgspec.Struct, frozen=True):
    """`points` go from the nominal value outwards, and `edge` is the last before the first that fails."""

    edge: float
    interval: Interval
    found: bool
    """If not, nothing failed, and `edge` is only where the search ended."""
    recovers: bool
    """Whether some point beyond the edge passes again."""
    points: list[Point]
    fails_at_start: bool = False
    """Whether the nominal value fails, as under the loop's latency or the robot's limits."""
    safety_factor: float | None = None
    """The threshold's distance from the nominal value, in typical deviations of a real robot."""
    unit: str = ""
    """That of the channels that the axis affects, if they share one."""

    @property
    def rank(self) -> tuple[bool, float]:
        """A key that sorts the weakest sweep first."""
        return not self.found, self.safety_factor or 0.0

    @property
    def first_failure(self) -> Point:
        """The point beyond `edge`. It exists if `found` is true."""
        edge_index = [point.value for point in self.points].index(self.edge)
        return self.points[0 if self.fails_at_start else edge_index + 1]

    @property
    def note(self) -> str:
        """What qualifies `edge`, for display."""
        if self.fails_at_start:
            return "it fails at the nominal value"
        if not self.found:
            return "no threshold in the range searched"
        return "it passes again further out" if self.recovers else ""


class Map(msgspec.Struct, frozen=True):
    """`shares` has a row for each of `values` on `axis`, and a column for each delay."""

    axis: str
    values: list[float]
    delays_s: list[float]
    shares: list[list[float]]
    episodes: int


class Evidence(msgspec.Struct, frozen=True):
    """The result of a sequential test. Each end of a pair of bounds is a one-sided 95% bound."""

    verdict: Verdict
    episodes: int
    share: float
    share_bounds: Interval
    failure_rate: float
    failure_rate_bounds: Interval


class RequirementResult(msgspec.Struct, frozen=True):
    """`evidence` is from `tested_value`: the required value, or a less severe one that did not pass."""

    axis: str
    value: float
    tested_value: float
    evidence: Evidence
    combined_with: dict[str, float] = {}
    """The values on other axes that applied at the same time."""

    @property
    def label(self) -> str:
        """The requirement, as `--require` takes it."""
        values = {self.axis: self.value} | self.combined_with
        return " and ".join(f"{axis}={value:g}" for axis, value in values.items())


class LiveCheck(msgspec.Struct, frozen=True):
    """Episodes through the controller in real time, and in process at the same read and apply times."""

    axis: str
    value: float
    delay_s: float
    expected: Point
    live: Point
    agrees: bool
    delay_p99_s: float | None = None
    stops: int = 0
    """How many live episodes the robot's guard stopped."""


class Latency(msgspec.Struct, frozen=True):
    """One recorded robot's measured rate and time from observation to action, against the margins."""

    robot: str
    rate_hz: float
    p50_s: float
    p99_s: float
    max_s: float
    share_beyond_margin: float
    within_margins: bool
    reason: str = ""
    """Why the robot is not within the margins."""
    evidence: Evidence | None = None
    """The test under the recorded timing, which runs only for a robot inside the edges."""


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """The SHA-256 digests and the settings that a result was computed from."""

    policy_digest: str
    file_digests: dict[str, str]
    code_digest: str
    engine: str | None
    """None if the task's own engine was used."""
    command: dict[str, float]
    dynamics_noise: float
    seed: int
    dynamics: dict[str, float] = {}
    """The quantities that were fixed, such as `mass_scale`."""
    robot: dict[str, Any] | None = None
    """The robot's `limits` and `safe_range`."""


class Margins(StoredResult, frozen=True, kw_only=True):
    """The result of `margin`. A policy that is no better than random has no thresholds."""

    policy: str
    task: str
    rate_hz: float
    episodes: int
    required_share: float
    clean_return: float
    random_return: float
    better_than_random: bool
    max_delay_s: float | None = None
    min_rate_hz: float | None = None
    max_noise_std: float | None = None
    max_noise_in_spreads: dict[str, float] = msgspec.field(default_factory=dict)
    ranges: dict[str, Interval] = msgspec.field(default_factory=dict)
    """The lowest and the highest value that pass on each axis."""
    sweeps: dict[str, Sweep] = msgspec.field(default_factory=dict)
    """By axis, or by AXIS:low and AXIS:high for one that is searched in both directions."""
    maps: list[Map] = msgspec.field(default_factory=list)
    live: list[LiveCheck] = msgspec.field(default_factory=list)
    latencies: list[Latency] = msgspec.field(default_factory=list)
    unmet: list[str] = msgspec.field(default_factory=list)
    requirements: list[RequirementResult] = msgspec.field(default_factory=list)
    max_failure_rate: float = 1.0
    clean_failure_rate: float = 0.0
    latency_s: float = 0.0
    """The delay under which the rate and noise edges were found."""
    known_latency_s: float = 0.0
    """The given or measured delay, under which the other edges were found."""
    suggested_training: str = ""
    """YAML with the training ranges that would widen the weakest margins."""
    provenance: Provenance | None = None

    def find_nearest_failure(self) -> tuple[str, Point] | None:
        """Return the axis and the first failing point of the weakest sweep, if any has a threshold."""
        for key, sweep in rank_sweeps(self.sweeps):
            if sweep.found:
                return get_axis_name(key), sweep.first_failure
        return None

    @property
    def latency_summary(self) -> str:
        """The delay under which the thresholds hold, for display."""
        if self.known_latency_s == self.latency_s:
            return f"The thresholds hold with a latency of {1000 * self.latency_s:.3g} ms."
        return (
            f"The rate and noise thresholds hold with a latency of {1000 * self.latency_s:.3g} ms, "
            f"and the others with {1000 * self.known_latency_s:.3g} ms."
        )

    @property
    def suggestion_summary(self) -> str:
        """What `suggested_training` is for, and where it goes."""
        purpose = "cover the requirements" if self.unmet else "widen the weakest margins"
        if self.suggested_training.startswith(("randomise:", "pushes:", "training:")):
            return f"To {purpose}, replace these sections of the task file, and train again:"
        return f"To {purpose}, put these keys in the training config, and train again:"

    @property
    def thresholds_bound_failure_rate(self) -> bool:
        """False if no limit is set, or if the nominal condition exceeds it and leaves no edge to find."""
        return self.clean_failure_rate <= self.max_failure_rate < 1

    @property
    def criteria_summary(self) -> str:
        """What the policy achieves up to each edge, for display."""
        summary = f"Up to each threshold it keeps {self.required_share:.0%} of the difference"
        limit = f"{100 * self.max_failure_rate:g}%"
        if self.thresholds_bound_failure_rate:
            return f"{summary}, and at most {limit} of episodes fail."
        if self.clean_failure_rate > self.max_failure_rate:
            return (
                f"{summary}. But {self.clean_failure_rate:.0%} of episodes FAIL with no delay or noise, "
                f"above the limit of {limit}."
            )
        return f"{summary}."


def format_sweep_key(axis_name: str, direction: float) -> str:
    """Return the key in `Margins.sweeps` for one of an axis's two directions."""
    return f"{axis_name}:{'low' if direction < 0 else 'high'}"


def get_axis_name(sweep_key: str) -> str:
    """Return the axis of a key in `Margins.sweeps`."""
    return sweep_key.removesuffix(":low").removesuffix(":high")


def rank_sweeps(sweeps: Mapping[str, Sweep]) -> list[tuple[str, Sweep]]:
    """Return the items of `sweeps`, from the weakest."""
    return sorted(sweeps.items(), key=lambda item: item[1].rank)
