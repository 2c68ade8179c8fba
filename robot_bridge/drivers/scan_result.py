"""The result of a scan for servos or topics."""

import msgspec


class FoundServo(msgspec.Struct, frozen=True):
    """A servo that replied, with its model number, and the config's joint that has its ID, if any."""

    id: int
    model: int
    joint: str | None


class ScanResult(msgspec.Struct, frozen=True, kw_only=True):
    """`missing_joints` are those whose servos did not reply. Each of `topics` is a line of text."""

    servos: list[FoundServo] = []
    missing_joints: list[str] = []
    topics: list[str] = []
