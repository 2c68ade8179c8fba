"""A live learner's lease on a robot. Exploration lasts only as long as the learner renews it."""

import numpy as np

from ...core.errors import BadInput, OntickError
from ...core.logger import logger
from ...core.pipeline.exploration_config import ExplorationConfig
from ...core.realtime.clock import NEVER_NS, to_ns
from ..policy_runner import PolicyRunner
from ..recorder.recorder import Recorder
from ..robot_session import RobotSession
from ..session_manager import SessionManager
from .messages import Learn

LEASE_TIMEOUT_S = 1.0


class LearnerLease:
    """Lets one learner explore with one robot, receive its records and swap its policy. It never arms."""

    def __init__(self, sessions: SessionManager, policy_runner: PolicyRunner, recorder: Recorder) -> None:
        self._sessions = sessions
        self._policy_runner = policy_runner
        self._pipeline = policy_runner.pipeline
        self._recorder = recorder
        self._rng = np.random.default_rng()
        self._learner_id: int | None = None
        self._session: RobotSession | None = None
        self._expiry_ns = NEVER_NS
        sessions.close_callbacks.append(self._handle_closed_session)

    def renew_lease(self, request: Learn, now_ns: int) -> bytes:
        """Apply `request`, and return the recorder's entries since the learner's previous one."""
        self.expire_if_due(now_ns)
        if self._learner_id not in (None, request.learner_id):
            raise BadInput("another learner is training on this controller")
        session = self._session or self._find_robot()
        self._validate_exploration(request.exploration)
        if request.setpoints and not self._policy_runner.draws_commands:
            self._policy_runner.set_commands([session.row], request.setpoints, now_ns)
        is_new = self._learner_id is None
        if is_new:
            logger.info("%s: a learner has begun to train on it", session.name)
            self._learner_id = request.learner_id
            self._session = session
        if is_new or request.restart:
            self._recorder.subscribe(session, now_ns)
        self._pipeline.start_exploration(session.row, request.exploration, self._rng)
        self._expiry_ns = now_ns + to_ns(LEASE_TIMEOUT_S)
        return self._recorder.pop_subscriber_entries()

    def validate_swap(self, learner_id: int | None) -> None:
        """Raise OntickError unless `learner_id` holds the lease, or is None while nobody does."""
        if learner_id == self._learner_id:
            return
        if learner_id is None:
            raise OntickError("a learner is training on this controller; end it before a swap")
        raise OntickError("the learner's lease has expired")

    def expire_if_due(self, now_ns: int) -> None:
        """End the lease if it was not renewed or another robot has joined. Remove a finished explorer."""
        if now_ns >= self._expiry_ns or (self._session and len(self._sessions.connected) > 1):
            self._end_lease()
        if self._pipeline.explorer and self._pipeline.explorer.is_finished:
            self._pipeline.explorer = None

    def _find_robot(self) -> RobotSession:
        sessions = list(self._sessions.connected.values())
        if not sessions:
            raise OntickError("no robot is connected")
        if len(sessions) > 1:
            raise OntickError(f"live learning needs a controller with one robot, but it has {len(sessions)}")
        (session,) = sessions
        if not (session.hello.allow_learning or session.hello.simulated):
            raise BadInput(f"robot {session.name!r} does not allow learning; its config needs allow_learning")
        return session

    def _validate_exploration(self, config: ExplorationConfig) -> None:
        actions = self._policy_runner.contract.actions
        if not len(config.std) == len(config.slew_per_s) == len(actions):
            raise BadInput(
                f"the task has {len(config.std)} actions, but the running policy has {len(actions)}"
            )

    def _end_lease(self) -> None:
        if self._session:
            logger.info("%s: learning has ended", self._session.name)
        self._learner_id = None
        self._expiry_ns = NEVER_NS
        self._session = None
        self._recorder.unsubscribe()
        if self._pipeline.explorer:
            self._pipeline.explorer.end_exploration()

    def _handle_closed_session(self, session: RobotSession, now_ns: int) -> None:
        if session is self._session:
            self._end_lease()
        if self._pipeline.explorer and self._pipeline.explorer.row == session.row:
            self._pipeline.explorer = None  # the row's next robot may not allow learning
