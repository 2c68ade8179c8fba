"""What `study` stores, and `report` reads."""

from typing import Annotated, Literal, get_args

import msgspec

from ...core.config.types import Fraction, Settings, describe_field
from ..learning_curves import CurveMetrics
from ..results import StoredResult

STUDY_FILE = "study.json"

type Measure = Literal[
    "mean_return",
    "best_100_mean",
    "rise_episodes",
    "settling_episodes",
    "action_gap",
    "final_score",
    "update_s",
    "wall_s",
]
type Selection = dict[str, str | tuple[str, ...]]
"""The runs of a study that have, on each of these axes, this label or one of these."""


class Outcome(StoredResult, frozen=True, kw_only=True):
    """One run of a study. `curve` is its evaluations, as (simulated seconds, mean return)."""

    error: str = ""
    metrics: CurveMetrics = msgspec.field(default_factory=CurveMetrics)
    action_gap: float | None = None
    final_score: float | None = None
    update_s: float | None = None
    wall_s: float | None = None
    curve: list[tuple[float, float]] = msgspec.field(default_factory=list)

    def get_measures(self) -> dict[str, float | None]:
        """To nine digits. A return's rounding error depends on the rate, and must not break a tie."""
        values = msgspec.structs.asdict(self) | msgspec.structs.asdict(self.metrics)
        return {
            name: float(f"{values[name]:.9g}") if isinstance(values[name], float) else values[name]
            for name in get_args(Measure.__value__)
        }


class StudyRun(msgspec.Struct, frozen=True):
    """One cell of a study: its label on each axis, its job's digest, and its outcome."""

    labels: dict[str, str]
    key: str
    rate_hz: float
    outcome: Outcome


class Claim(Settings, frozen=True, kw_only=True):
    """A hypothesis that the report tests: the runs in `more` have a higher `measure` than those in `less`."""

    says: Annotated[str, describe_field("the claim in words")]
    more: Annotated[Selection, describe_field("{axis: labels}: the runs that should be higher")]
    less: Annotated[Selection, describe_field("{axis: labels}: the runs that should be lower")]
    measure: Annotated[
        Measure, describe_field("the column of results.csv; runs without a value are left out")
    ] = "final_score"
    where: Annotated[Selection, describe_field("{axis: labels}: the runs that are considered")] = (
        msgspec.field(default_factory=dict)
    )
    for_each: Annotated[
        str | tuple[str, ...], describe_field("axes whose labels each get their own verdict")
    ] = ()
    slack: Annotated[
        Fraction, describe_field("lowers each value in less by this fraction of its magnitude")
    ] = 0.0


class Study(StoredResult, frozen=True, kw_only=True):
    """A finished study, as stored in `STUDY_FILE`."""

    runs: list[StudyRun]
    claims: tuple[Claim, ...] = ()
