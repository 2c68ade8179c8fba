"""Sends admin commands to a running controller."""

import itertools
from array import array
from pathlib import Path

import msgspec

from ...core.config.conversion import project_fields
from ...core.errors import BadInput, OntickError, make_unknown_name_error
from ...core.files import PathLike
from ...core.realtime.clock import now_ns, to_ns
from ...core.transport import protocol
from ...core.transport.endpoint import Endpoint
from ...core.transport.keys import ConnectionConfig
from ...core.transport.poller import Poller
from ...core.transport.protocol import MessageType
from ...core.transport.sockets import connect_to_controller
from .messages import (
    LOST_STATE,
    SWAP_TIMEOUT_S,
    Arm,
    ControllerSummary,
    Reply,
    Request,
    RobotSnapshot,
    SetPoints,
    Snapshot,
    StatusRequest,
    Stop,
    Swap,
)

_REPLY_TIMEOUT_S = 1.5
_ACK_TIMEOUT_S = 3.0
_VALID_FOR_S = 0.5
_MAX_REPLY_BYTES = 128 << 20


class RobotStatus(msgspec.Struct, frozen=True):
    """The timings are the robot's own measurements over its last 1,024 ticks.

    The read durations, `applied_action` and `limited_actions` are None for a robot without feedback.
    """

    name: str
    session: str
    simulated: bool
    state: str
    last_fault: str | None
    rate_hz: float | None
    jitter_p99_s: float | None
    latency_p50_s: float | None
    latency_p99_s: float | None
    ticks: int
    missed_ticks: int
    silent_s: float
    read_p50_s: float | None
    read_p99_s: float | None
    limits: dict[str, dict[str, float | None]]
    """The `low`, `high` and `slew_per_s` that the robot enforces on each action channel."""
    applied_action: dict[str, float] | None
    limited_actions: int | None
    """The number of actions that the robot changed before applying them, by a limit or a ramp."""


class Status(ControllerSummary, frozen=True):
    """The controller's policy and timing, and every connected or lost robot."""

    robots: list[RobotStatus]


class AdminClient:
    """Sends one command at a time. Without a key it uses the controller's owner-only socket."""

    def __init__(self, config: ConnectionConfig) -> None:
        self._endpoint = Endpoint.parse(config.endpoint)
        address = self._endpoint if config.key else self._endpoint.find_admin_endpoint()
        self._transport = connect_to_controller(config, address, _MAX_REPLY_BYTES)
        self._poller = Poller(self._transport)
        self._sequence = itertools.count(1)
        self._clock_offset_ns: int | None = None
        """The controller's clock minus this process's, or slightly less."""

    def get_status(self) -> Status:
        """Return the status of the controller and its robots."""
        snapshot = self._get_snapshot()
        robots = [_summarize_robot(robot, snapshot.rate_hz) for robot in snapshot.robots]
        return msgspec.structs.replace(project_fields(snapshot, Status), robots=robots)

    def get_policy_path(self) -> Path:
        """Return the absolute path of the running policy's file, on the controller's machine."""
        snapshot = self._get_snapshot()
        return Path(snapshot.working_directory, snapshot.policy)

    def arm_robot(self, robot: str | None = None) -> str:
        """Arm the one robot that `robot` names, or the only one. Return its name once it acknowledges."""
        robots = self._get_snapshot().robots
        matches = _find_robots(robots, robot)
        if len(matches) > 1:
            choices = ", ".join(f"{match.name} (session {match.session:016x})" for match in matches[:20])
            raise BadInput(f"an arm is for one robot; give the name or the session of one of: {choices}")
        if matches[0].state == LOST_STATE:
            raise OntickError(f"robot {matches[0].name!r} is lost, and must rejoin before it can be armed")
        return self.send_request(Arm(matches[0].session, matches[0].episode), _ACK_TIMEOUT_S).robots[0]

    def dismiss_robot(self, robot: str | None) -> tuple[list[str], list[str]]:
        """Remove the lost robots that `robot` names, and stop the connected ones. Return both lists."""
        if robot is None:
            raise BadInput("dismiss needs the name or the session of the robot that is at rest")
        matches = _find_robots(self._get_snapshot().robots, robot)
        lost = [match for match in matches if match.state == LOST_STATE]
        reply = self.send_request(Stop(robot, tuple(match.session for match in lost)), _ACK_TIMEOUT_S)
        return [match.name for match in lost], list(reply.robots)

    def stop_robots(self, robot: str | None = None) -> list[str]:
        """Stop the robots that `robot` names, or all. Return their names once each has acknowledged."""
        return list(self.send_request(Stop(robot), _ACK_TIMEOUT_S).robots)

    def swap_policy(self, policy: PathLike) -> None:
        """Change to the policy file at this path on the controller's machine."""
        self.send_request(Swap(str(Path(policy).absolute())), SWAP_TIMEOUT_S + 10)

    def send_setpoints(self, values: dict[str, float], robot: str | None = None) -> list[str]:
        """Send the set-points `values` to the robots that `robot` names, or all. Return their names."""
        return list(self.send_request(SetPoints(robot, values)).robots)

    def send_request(self, request: Request, timeout_s: float = _REPLY_TIMEOUT_S) -> Reply:
        """Return the controller's reply. Raise its error, or OntickError after `timeout_s`."""
        if self._clock_offset_ns is None and not isinstance(request, StatusRequest | Stop):
            self._get_snapshot()
        sequence = next(self._sequence)
        start_ns = now_ns()
        expiry_ns = start_ns + (self._clock_offset_ns or 0) + to_ns(_VALID_FOR_S)
        consequence = "; NO robot has acknowledged the stop" if isinstance(request, Stop) else ""
        timeout_error = OntickError(f"no answer from a controller at {self._endpoint}{consequence}")
        payload = msgspec.msgpack.encode(request)
        frame = protocol.encode_message(MessageType.ADMIN, 0, payload, sequence=sequence, time_ns=expiry_ns)
        if not self._transport.send(frame, _REPLY_TIMEOUT_S):
            raise timeout_error
        deadline_ns = start_ns + to_ns(timeout_s)
        while self._poller.wait(deadline_ns) or now_ns() < deadline_ns:
            if (reply_frame := self._transport.receive()) is None:
                continue
            message = protocol.decode_message(reply_frame, _MAX_REPLY_BYTES)
            if message.kind == MessageType.ADMIN and message.sequence == sequence:
                self._clock_offset_ns = message.time_ns - now_ns()
                reply = msgspec.msgpack.decode(message.payload, type=Reply)
                if reply.error:
                    raise (BadInput if reply.bad_input else OntickError)(reply.error)
                return reply
        raise timeout_error

    def close(self) -> None:
        """Close the connection."""
        self._transport.close()

    def _get_snapshot(self) -> Snapshot:
        snapshot = self.send_request(StatusRequest()).snapshot
        assert snapshot is not None
        return snapshot


def _find_robots(robots: list[RobotSnapshot], name: str | None) -> list[RobotSnapshot]:
    if not robots:
        raise OntickError("no robot is connected")
    if matches := [robot for robot in robots if name in (None, robot.name, f"{robot.session:016x}")]:
        return matches
    raise make_unknown_name_error("robot", name, (robot.name for robot in robots))


def _get_percentile_s(sorted_ns: list[float], percent: float) -> float | None:
    return sorted_ns[int(percent / 100 * len(sorted_ns))] / 1e9 if sorted_ns else None


def _summarize_robot(robot: RobotSnapshot, rate_hz: float) -> RobotStatus:
    """Uses no NumPy, whose import would take longer than all the rest of `ontick status`."""
    intervals_ns = array("f", robot.intervals_ns)
    period_errors_ns = sorted([abs(interval - 1e9 / rate_hz) for interval in intervals_ns])
    latencies_ns = sorted([latency for latency in array("f", robot.latencies_ns) if latency > 0])
    read_durations_ns = sorted(array("f", robot.read_durations_ns))
    limits = msgspec.msgpack.decode(robot.limits)
    applied_values = array("f", robot.applied_action)
    return RobotStatus(
        name=robot.name,
        session=f"{robot.session:016x}",
        simulated=robot.simulated,
        state=robot.state,
        last_fault=robot.last_fault,
        rate_hz=1e9 * len(intervals_ns) / sum(intervals_ns) if sum(intervals_ns) > 0 else None,
        jitter_p99_s=_get_percentile_s(period_errors_ns, 99),
        latency_p50_s=_get_percentile_s(latencies_ns, 50),
        latency_p99_s=_get_percentile_s(latencies_ns, 99),
        ticks=robot.ticks,
        missed_ticks=robot.missed_ticks,
        silent_s=robot.silent_s,
        read_p50_s=_get_percentile_s(read_durations_ns, 50),
        read_p99_s=_get_percentile_s(read_durations_ns, 99),
        limits=limits,
        applied_action=dict(zip(limits, applied_values, strict=True)) if applied_values else None,
        limited_actions=robot.limited_actions,
    )
