"""A simulator's sessions: each arming is an episode, in real time or in lockstep."""

import os
from contextlib import closing
from functools import partial

import numpy as np

from ...core.arrays import Array
from ...core.config.conversion import convert_settings
from ...core.pipeline.injection import LOST_DELAY_NS, MAX_DELAY_S, Injection
from ...core.realtime.clock import PeriodicTimer, now_ns, to_ns
from ...core.transport import protocol
from ...core.transport.handshake import Welcome
from ...core.transport.keys import ConnectionConfig
from ...core.transport.protocol import MOVING_STATES, GuardState, Message
from ...robot_bridge.client import RobotClient
from ...robot_bridge.config import RobotConfig
from ...robot_bridge.connection import Connection
from ...robot_bridge.guard import GuardTimeouts
from ...robot_bridge.session import ClientSession
from ..environment.vector_env import validate_timing
from .episodes import EpisodeRunner
from .simulated_robot import SimulatedRobot
from .statistics import SimReport

_LOCKSTEP_TIMEOUT_NS = to_ns(5)
_LOCKSTEP_TIMEOUTS = GuardTimeouts(
    period_ns=_LOCKSTEP_TIMEOUT_NS,
    delay_ns=0,
    max_age_ns=_LOCKSTEP_TIMEOUT_NS,
    timeout_ns=_LOCKSTEP_TIMEOUT_NS,
    min_action_fraction=0,
)
_IDLE_RATE_HZ = 200


def run_simulator(robot: SimulatedRobot) -> SimReport:
    """Serve one controller after another, until the episodes are done or a signal arrives."""
    config = robot.config
    connection_options = {key: getattr(config, key) for key in ConnectionConfig.__struct_fields__}
    name = config.name or f"sim-{os.getpid()}"
    robot_config = convert_settings(connection_options | {"name": name, "start": "engage"}, RobotConfig)
    episodes = EpisodeRunner(robot)
    with closing(robot.environment):
        RobotClient(robot, robot_config, robot.finished).run(partial(_run_session, episodes))
    return episodes.statistics.create_report(robot.monitor.compute_measures())


def _run_session(
    episodes: EpisodeRunner, client: RobotClient, connection: Connection, welcome: Welcome
) -> None:
    robot = episodes.robot
    delay_s = (welcome.delay_s - welcome.delay_jitter_s, welcome.delay_s)
    validate_timing(robot.task, welcome.rate_hz, Injection(delay_s=delay_s))
    robot.is_real_time = welcome.clock != "lockstep"
    robot.environment.set_rate(welcome.rate_hz)
    if robot.is_real_time:
        timeouts = GuardTimeouts.from_session(welcome, client.config)
        session = ClientSession(client, connection, welcome, timeouts, RealTimeHandler(episodes, welcome))
    else:
        handler = LockstepHandler(episodes, welcome)
        session = ClientSession(client, connection, welcome, _LOCKSTEP_TIMEOUTS, handler)
        session.timer = handler.idle_timer
    session.run()
    episodes.statistics.dropped_actions += session.guard.dropped_action_count


class RealTimeHandler:
    """The `TickHandler` of a simulator that follows the wall clock."""

    def __init__(self, episodes: EpisodeRunner, welcome: Welcome) -> None:
        self._episodes = episodes
        self._setpoint_indices = _get_setpoint_indices(episodes.robot, welcome)

    def read_observation(self, session: ClientSession) -> Array:
        """Return the observation at the present time."""
        return self._episodes.read_observation(session.guard)

    def handle_action(self, session: ClientSession, message: Message) -> None:
        """Apply an action that the guard accepts, with its set-points, and record its latency and delay."""
        if message.flags & protocol.VOID_FLAG:
            return
        action = session.validate_action(message)
        if action is None:
            return
        _copy_setpoints(self._episodes.robot, message, self._setpoint_indices)
        if session.apply_action(message, action):
            self._episodes.record_action()
            self._episodes.statistics.latencies.add(session.latency_ns)
            self._episodes.statistics.delays.add(session.guard.round_trip_ns)

    def handle_transition(
        self, session: ClientSession, previous_state: GuardState, state: GuardState
    ) -> None:
        """Score the episode if the robot has stopped."""
        self._episodes.handle_transition(session.guard, previous_state, state)


class LockstepHandler:
    """The `TickHandler` of lockstep: each action is a step, with a simulated delay."""

    def __init__(self, episodes: EpisodeRunner, welcome: Welcome) -> None:
        self._episodes = episodes
        self._setpoint_indices = _get_setpoint_indices(episodes.robot, welcome)
        self._jitter_ns = to_ns(welcome.delay_jitter_s)
        self.idle_timer = PeriodicTimer(_IDLE_RATE_HZ, now_ns())
        """Triggers the observations of a stopped robot, which keep its session open."""

    def read_observation(self, session: ClientSession) -> Array:
        """Return the observation after the last step."""
        return self._episodes.read_observation(session.guard)

    def handle_action(self, session: ClientSession, message: Message) -> None:
        """Simulate one period, and send its observation."""
        action = session.validate_action(message)
        if action is None:
            return
        robot = self._episodes.robot
        _copy_setpoints(robot, message, self._setpoint_indices)
        if not 0 <= message.delay_ns <= to_ns(MAX_DELAY_S):
            return
        statistics = self._episodes.statistics
        session.latency_ns = session.guard.round_trip_ns
        statistics.latencies.add(session.latency_ns)
        is_lost = message.flags & protocol.VOID_FLAG
        if not is_lost:
            statistics.delays.add(message.delay_ns)
            session.record_applied_action(message, action)
        robot.step(action, LOST_DELAY_NS if is_lost else message.delay_ns, self._jitter_ns)
        self._episodes.record_action()
        session.send_observation(session.sequence + 1)

    def handle_transition(
        self, session: ClientSession, previous_state: GuardState, state: GuardState
    ) -> None:
        """Score the episode if the robot has stopped, and run `idle_timer` only while it is stopped."""
        self._episodes.handle_transition(session.guard, previous_state, state)
        session.timer = None if state in MOVING_STATES else self.idle_timer


def _get_setpoint_indices(robot: SimulatedRobot, welcome: Welcome) -> list[int]:
    """Return the index of each of the task's commands in an ACTION's values, which start with the action."""
    return [len(robot.actions) + welcome.commands.index(command.name) for command in robot.task.commands]


def _copy_setpoints(robot: SimulatedRobot, message: Message, indices: list[int]) -> None:
    if indices:
        robot.environment.setpoints[0] = np.frombuffer(message.payload, "<f4")[indices]
