"""Admin commands and their replies: MessagePack, in an ADMIN message."""

import msgspec

from ...core.pipeline.exploration_config import ExplorationConfig
from ...core.realtime.clock import ClockName
from ...core.transport.protocol import MalformedMessage, Message

LOST_STATE = "lost"
"""The state of a robot whose session ended while it may have been moving."""
SWAP_TIMEOUT_S = 110.0


class StatusRequest(msgspec.Struct, frozen=True, tag="status"):
    """Requests a `Snapshot`."""


class Arm(msgspec.Struct, frozen=True, tag="arm"):
    """Names the session and the episode that the admin saw, so it cannot apply to a later one."""

    session: int
    episode: int


class Stop(msgspec.Struct, frozen=True, tag="stop"):
    """`dismissed_sessions` are the ids of lost robots that the admin has found to be at rest."""

    robot: str | None
    dismissed_sessions: tuple[int, ...] = ()


class Swap(msgspec.Struct, frozen=True, tag="swap"):
    """Requests a change to the policy file at `path`, on the controller's machine."""

    path: str
    learner_id: int | None = None
    """Set by a live learner, whose lease must be in force."""


class SetPoints(msgspec.Struct, frozen=True, tag="command"):
    """Set-points by command name, for the robots that `robot` names, or for all if it is None."""

    robot: str | None
    values: dict[str, float]


class Learn(msgspec.Struct, frozen=True, tag="learn"):
    """Takes or renews a live learner's lease on the only robot, and requests that robot's new records."""

    learner_id: int
    exploration: ExplorationConfig
    setpoints: dict[str, float]
    restart: bool = False
    """Whether the records begin anew, with the controller's setup and the robot's channels."""


type Request = StatusRequest | Arm | Stop | Swap | SetPoints | Learn


def decode_request(message: Message) -> Request:
    """Return the request in an ADMIN message, or raise MalformedMessage."""
    try:
        request: Request = msgspec.msgpack.decode(message.payload, type=Request)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise MalformedMessage(str(error)) from None
    return request


class RobotSnapshot(msgspec.Struct, frozen=True):
    """The timings are raw float32 nanoseconds: the admin computes the percentiles, not the loop."""

    name: str
    session: int
    episode: int
    simulated: bool
    state: str
    last_fault: str | None
    ticks: int
    missed_ticks: int
    silent_s: float
    intervals_ns: bytes
    latencies_ns: bytes
    read_durations_ns: bytes
    limits: bytes
    """MessagePack: the limits of each action channel, in the robot's order."""
    applied_action: bytes
    limited_actions: int | None


class ControllerSummary(msgspec.Struct, frozen=True):
    """The controller's policy file, rate and clock, and its counts since it started."""

    policy: str
    rate_hz: float
    clock: ClockName
    ticks: int
    missed_ticks: int
    dropped_records: int


class Snapshot(ControllerSummary, frozen=True):
    """The raw data from which the admin computes a `Status`."""

    robots: list[RobotSnapshot]
    working_directory: str = ""
    """The directory to which `policy` is relative."""


class Reply(msgspec.Struct, frozen=True):
    """The answer to any request. `error` is empty on success, and `bad_input` selects its exception."""

    error: str = ""
    bad_input: bool = False
    robots: tuple[str, ...] = ()
    """The names of the robots to which the command was applied."""
    snapshot: Snapshot | None = None
    entries: bytes = b""
    """For `Learn`: a MessagePack array of the recorder's entries."""
