"""The result of an identification."""

from typing import Literal

import msgspec

from ..results import Interval

type Status = Literal["identified", "relative", "undetermined"]


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """One parameter's fitted `value`, the task file's `nominal` one, and an approximate 95% `interval`.

    With the `status` `relative`, the data gives only its ratio to the parameter `relative_to`. The interval
    holds at that one's fitted value. An `undetermined` one stays as near to nominal as the data allows.
    """

    value: float
    nominal: float
    unit: str
    interval: Interval
    status: Status
    relative_to: str | None = None


class Identification(msgspec.Struct, frozen=True, kw_only=True):
    """The files that `identify` wrote, and what it found. `parameters` are named as in a task file.

    The errors are RMS prediction errors on held-out segments, as fractions of the motion within a segment.
    `inseparable` lists the groups of parameters that the data cannot tell apart, and `differences` describes
    where the robot differs from the task file.
    """

    task: str
    report: str
    parameters: dict[str, Estimate]
    nominal_error: float
    fitted_error: float
    inseparable: list[list[str]]
    differences: list[str]
    notes: list[str]
    fitted_s: float
    held_out_s: float
