"""What the controller knows about one robot."""

from array import array

import msgspec
import numpy as np

from ..core.arrays import WIRE_DTYPE
from ..core.pipeline.commands import CommandSchedule
from ..core.pipeline.feedback import ActionFeedback
from ..core.pipeline.limits import Limit, Limiter
from ..core.policy.channels import get_names, match_channels
from ..core.policy.contract import Contract
from ..core.realtime.rate_monitor import RateMonitor
from ..core.transport.handshake import Hello
from ..core.transport.keys import KeyIdentity
from ..core.transport.protocol import FEEDBACK, STOPPED_STATES, Fault, GuardState, Message

TIMING_WINDOW_TICKS = 1024
"""The number of ticks that a robot's timing statistics cover."""


class RobotSession:
    """One robot's connection. `row` is its index in the pipeline's batch."""

    def __init__(
        self,
        session_id: int,
        address: bytes,
        identity: KeyIdentity | None,
        hello: Hello,
        contract: Contract,
        now_ns: int,
    ) -> None:
        """Raise BadInput unless the robot that `hello` describes can run a policy with `contract`."""
        self.session_id = session_id
        self.address = address
        self.identity = identity
        self.hello = hello
        self.name = hello.name
        observation_indices, action_indices = match_channels(
            f"robot {hello.name!r}",
            (hello.observations, hello.actions),
            (contract.observations, contract.actions),
        )
        self.command_schedule = hello.command_schedule or CommandSchedule()
        self.command_schedule.validate_for_policy(contract.commands)
        # None where the robot's order is the policy's, which saves a copy on every tick.
        same_observations = np.array_equal(observation_indices, range(len(observation_indices)))
        same_actions = np.array_equal(action_indices, range(len(action_indices)))
        self.observation_indices = None if same_observations else observation_indices
        self.action_indices = None if same_actions else action_indices
        self.action_names = get_names(hello.actions)
        self.limits = _resolve_limits(hello)
        self.encoded_limits = msgspec.msgpack.encode(self.limits)
        self.observation_bytes = 4 * len(hello.observations)
        self._policy_observation_bytes = 4 * len(observation_indices)
        feedback_bytes = FEEDBACK.size + 4 * len(hello.actions) if hello.feedback else 0
        self.payload_bytes = self.observation_bytes + feedback_bytes
        self.feedback: ActionFeedback | None = None
        self.rate_monitor: RateMonitor | None = None
        self.row = -1

        self.state = GuardState.DISARMED
        self.fault = Fault.NONE
        self.halted = False
        """Whether it was sent a stop. It then gets no action, whatever it reports, until it is armed."""
        self.pending_arm_token: int | None = None
        """The token of an ARM that the robot has not acknowledged."""
        self.has_sent_bye = False
        self.joined_ns = self.last_message_ns = now_ns
        self.sequence = -1
        self.episode = -1
        self.driven_episode = -1
        self.first_sequence = 0
        self.last_action_due_ns = 0

        self.timestamp_ns = 0
        self.latency_ns = 0
        self.tick_count = 0
        self.missed_tick_count = 0
        self.limited_action_count = 0
        self.applied_action = b""
        self.intervals_ns = array("f", bytes(4 * TIMING_WINDOW_TICKS))
        self.latencies_ns = array("f", bytes(4 * TIMING_WINDOW_TICKS))
        self.read_durations_ns = array("f", bytes(4 * TIMING_WINDOW_TICKS))

    @property
    def may_be_moving(self) -> bool:
        """Whether the robot is armed, or may have become so since its last message."""
        return self.state not in STOPPED_STATES or self.pending_arm_token is not None

    def matches_name(self, name: str | None) -> bool:
        """Return whether `name` is None, the robot's name, or the session's id in hexadecimal."""
        return name in (None, self.name, f"{self.session_id:016x}")

    def select_policy_channels(self, payload: bytes) -> bytes:
        """Return the float32 values in an observation's `payload` that the policy takes, in its order."""
        if self.observation_indices is None:
            return payload[: self._policy_observation_bytes]
        return np.frombuffer(payload, WIRE_DTYPE).take(self.observation_indices).tobytes()

    def record_observation(self, message: Message, now_ns: int) -> int:
        """Update the statistics and the action history. Return the periods since the last observation."""
        index = self.tick_count % TIMING_WINDOW_TICKS
        if self.feedback:
            read_ns, applied_sequence = FEEDBACK.unpack_from(message.payload, self.observation_bytes)
            self.read_durations_ns[index] = read_ns
            if applied_sequence >= 0:
                self.applied_action = message.payload[self.observation_bytes + FEEDBACK.size :]
                if self.feedback.confirm_action(applied_sequence, self.applied_action):
                    self.limited_action_count += 1
        period_count = message.sequence - self.sequence
        if self.rate_monitor:
            period_count = self.rate_monitor.count_periods(period_count, message.time_ns, now_ns)
        if self.sequence >= 0:
            self.missed_tick_count += period_count - 1
            self.intervals_ns[index] = message.time_ns - self.timestamp_ns
            self.latencies_ns[index] = message.delay_ns
            self.tick_count += 1
        self.sequence = message.sequence
        self.episode = message.episode
        self.timestamp_ns = message.time_ns
        self.latency_ns = message.delay_ns
        return period_count


def _resolve_limits(hello: Hello) -> dict[str, Limit]:
    """Return the range and the slew limit that the robot enforces on each action channel."""
    Limiter(hello.actions, hello.limits, 1)  # validates the limits against the channels
    limits = {}
    for channel in hello.actions:
        limit = hello.limits.get(channel.name, Limit())
        limits[channel.name] = Limit(
            low=channel.low if limit.low is None else limit.low,
            high=channel.high if limit.high is None else limit.high,
            slew_per_s=limit.slew_per_s,
        )
    return limits
