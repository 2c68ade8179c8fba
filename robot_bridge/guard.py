"""The robot's guard: the one state machine that decides whether the motors are driven.

    DISARMED --arm--> WAITING --safe observation in window--> STARTING --ramp or pose--> RUNNING
    FAULTED  --arm--^

A stop, or a window that never comes, leads to DISARMED, and a fault to FAULTED. Only an arm leads
out of either. The guard takes the time as an argument, and touches neither robot nor socket.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from ..core.arrays import Array, is_finite_float32
from ..core.realtime.clock import NEVER_NS, get_default_timeout_ns, to_ns, to_period_ns
from ..core.transport.handshake import Welcome
from ..core.transport.protocol import MOVING_STATES, STOPPED_STATES, Fault, GuardState
from .action_shaper import ActionShaper
from .config import RobotConfig
from .monitors import FrozenObservationMonitor, MissedTickMonitor
from .safety_limits import SafetyLimits


@dataclass(frozen=True)
class GuardTimeouts:
    """The guard's time limits in one session."""

    period_ns: int
    delay_ns: int
    max_age_ns: int
    timeout_ns: int
    min_action_fraction: float
    """The fraction of ticks that must have an action."""

    @classmethod
    def from_session(cls, welcome: Welcome, config: RobotConfig) -> GuardTimeouts:
        """Derive the limits from the session's parameters and the robot's config."""
        session_period_ns = to_period_ns(welcome.rate_hz)
        delay_ns = to_ns(welcome.delay_s)
        timeout_ns = (
            to_ns(config.timeout_s) if config.timeout_s else get_default_timeout_ns(session_period_ns)
        )
        return cls(
            period_ns=session_period_ns,
            delay_ns=delay_ns,
            max_age_ns=delay_ns + max(2 * session_period_ns, to_ns(0.02)),
            timeout_ns=timeout_ns + to_ns(welcome.delay_jitter_s),
            min_action_fraction=(1 - config.max_missed) * (1 - welcome.packet_loss),
        )


class _PendingObservation(msgspec.Struct, frozen=True, gc=False):
    sequence: int
    read_start_ns: int


class Guard:
    """One session's guard. `episode` counts the policy's restarts; an action must name it.

    Every change of state calls `on_transition(previous, current)` before the method that caused it returns.
    """

    def __init__(
        self,
        limits: SafetyLimits,
        timeouts: GuardTimeouts,
        on_transition: Callable[[GuardState, GuardState], None],
    ) -> None:
        self._limits = limits
        self._timeouts = timeouts
        self._on_transition = on_transition
        self.state = GuardState.DISARMED
        self.fault = Fault.NONE
        self.fault_detail = ""
        self.episode = 0
        self.deadline_ns = NEVER_NS
        """When `check_watchdog` next has an effect."""
        self.round_trip_ns = 0
        """For the last accepted action, the time since the read of its observation began."""
        self.dropped_action_count = 0
        self.last_message_ns = 0
        """When the controller's last message arrived. The session sets it."""
        self._last_read_start_ns = 0
        # The observations that an action may name or, while stopped, an arm.
        self._pending_observations: deque[_PendingObservation] = deque()
        self._max_arm_age_ns = max(to_ns(1), 3 * timeouts.period_ns)
        self._observation: Array = np.zeros(0, np.float32)
        self._hardware_error = ""
        # Each start replaces these three.
        self._shaper: ActionShaper
        self._frozen_monitor: FrozenObservationMonitor
        self._missed_tick_monitor: MissedTickMonitor

    def arm(self, now_ns: int, sequence: int | None = None) -> str:
        """Arm, or return the reason for not doing so. An admin's arm names an observation by `sequence`."""
        if self.state not in STOPPED_STATES:
            return ""
        if sequence is not None and (rejection := self._validate_arm(now_ns, sequence)):
            return rejection
        self._reset_pending(now_ns + to_ns(self._limits.config.window_wait_s))
        self._set_state(GuardState.WAITING)
        return ""

    def stop(self, fault: Fault = Fault.NONE, detail: str = "") -> None:
        """Disarm or, given a `fault` while armed, latch it."""
        self._reset_pending(NEVER_NS)
        if self.state in STOPPED_STATES:
            return
        if fault:
            self.fault = fault
            self.fault_detail = detail
        self._set_state(GuardState.FAULTED if fault else GuardState.DISARMED)

    def record_observation(
        self, read_start_ns: int, now_ns: int, sequence: int, observation: Array, hardware_error: str = ""
    ) -> None:
        """Validate the observation that is about to be sent as `sequence`, or the error in its place."""
        self._observation = observation
        self._hardware_error = hardware_error
        if self.state not in STOPPED_STATES:
            self._validate_observation(read_start_ns, now_ns, observation)
        self._last_read_start_ns = read_start_ns
        max_age_ns = self._timeouts.max_age_ns if self.state in MOVING_STATES else self._max_arm_age_ns
        pending = self._pending_observations
        while pending and now_ns - pending[0].read_start_ns > max_age_ns:
            pending.popleft()
        pending.append(_PendingObservation(sequence, read_start_ns))

    def accept_action(self, now_ns: int, episode: int, sequence: int, action: Array) -> Array | None:
        """Return what to apply for a float32 `action`, or None if it is expired, repeated or a fault."""
        self.check_watchdog(now_ns)
        if self.state not in MOVING_STATES or episode != self.episode:
            return None
        observation = self._pop_pending_observation(sequence)
        if observation is None or now_ns - observation.read_start_ns > self._timeouts.max_age_ns:
            self.dropped_action_count += 1
            return None
        if not is_finite_float32(action.tobytes()):
            self.stop(Fault.ACTION_NOT_FINITE)
            return None
        if detail := self._missed_tick_monitor.record_action(now_ns):
            self.stop(Fault.TOO_MANY_MISSED_TICKS, detail)
            return None
        self.round_trip_ns = now_ns - observation.read_start_ns
        self.deadline_ns = now_ns + self._timeouts.timeout_ns
        was_posing = self._shaper.is_posing
        shaped_action = self._shaper.shape_action(now_ns, action)
        if was_posing and not self._shaper.is_posing:
            self._start_episode(now_ns)
        if self.state is GuardState.STARTING and not self._shaper.is_starting:
            self._set_state(GuardState.RUNNING)
        return shaped_action

    def check_watchdog(self, now_ns: int) -> None:
        """Stop if `deadline_ns` has passed."""
        if now_ns < self.deadline_ns:
            return
        recent_ns = now_ns - self._timeouts.timeout_ns // 2
        if self.state is GuardState.WAITING:
            self.stop()
        elif self.last_message_ns <= recent_ns:
            self.stop(Fault.PEER_LOST)
        elif self._last_read_start_ns < recent_ns:
            self.stop(Fault.OBSERVATION_LATE)
        else:
            self.stop(Fault.ACTION_LATE)

    def _validate_arm(self, now_ns: int, sequence: int) -> str:
        if not any(
            pending.sequence == sequence and now_ns - pending.read_start_ns <= self._max_arm_age_ns
            for pending in self._pending_observations
        ):
            return "the arm has expired"
        if self._hardware_error:
            return f"{Fault.HARDWARE_ERROR.label} ({self._hardware_error})"
        fault, detail = self._limits.check_observation(self._observation)
        if fault and not self._limits.is_outside_window(self._observation):
            return f"{fault.label} ({detail})"
        return ""

    def _validate_observation(self, read_start_ns: int, now_ns: int, observation: Array) -> None:
        if self._hardware_error:
            self.stop(Fault.HARDWARE_ERROR, self._hardware_error)
            return
        if now_ns - read_start_ns > self._timeouts.timeout_ns:
            self.stop(Fault.OBSERVATION_LATE, f"the read took {(now_ns - read_start_ns) / 1e9:.3f} s")
            return
        fault, detail = self._limits.check_observation(observation)
        may_keep_waiting = self.state is GuardState.WAITING and fault is not Fault.OBSERVATION_NOT_FINITE
        if may_keep_waiting and self._limits.is_outside_window(observation):
            return
        if fault:
            self.stop(fault, detail)
        elif self.state is GuardState.WAITING:
            self._start(now_ns, observation)
        elif self._shaper.last_action is None:
            self._shaper.set_start_observation(observation)
        elif detail := self._frozen_monitor.record_observation(now_ns, observation, self._shaper.last_action):
            self.stop(Fault.OBSERVATION_FROZEN, detail)

    def _start(self, now_ns: int, observation: Array) -> None:
        self._shaper = ActionShaper(self._limits, self._timeouts.period_ns, observation, now_ns)
        self._frozen_monitor = FrozenObservationMonitor(self._limits)
        self._start_episode(now_ns)
        self._set_state(GuardState.STARTING if self._shaper.is_starting else GuardState.RUNNING)

    def _start_episode(self, now_ns: int) -> None:
        timeouts = self._timeouts
        self.episode += 1
        self._missed_tick_monitor = MissedTickMonitor(timeouts.period_ns, timeouts.min_action_fraction)
        self._reset_pending(now_ns + timeouts.delay_ns + timeouts.timeout_ns)

    def _reset_pending(self, deadline_ns: int) -> None:
        """Invalidate every arm and action that is in flight, and set the watchdog."""
        self._pending_observations.clear()
        self.deadline_ns = deadline_ns

    def _set_state(self, state: GuardState) -> None:
        previous_state = self.state
        if state is not previous_state:
            self.state = state
            self._on_transition(previous_state, state)

    def _pop_pending_observation(self, sequence: int) -> _PendingObservation | None:
        """Remove observation `sequence` and all older ones, so that none can be answered again."""
        pending = self._pending_observations
        if not pending or sequence > pending[-1].sequence:
            return None
        while pending[0].sequence < sequence:
            pending.popleft()
        return pending.popleft() if pending[0].sequence == sequence else None
