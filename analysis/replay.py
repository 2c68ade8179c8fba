"""Runs a recording's inputs through a policy again, and finds where the actions differ."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from ..core.arrays import ALL_ROWS, Array
from ..core.errors import BadInput, error_context
from ..core.pipeline.action_history import MAX_SPAN_S
from ..core.pipeline.feedback import ActionFeedback
from ..core.pipeline.injection import Injection
from ..core.pipeline.limits import Limit
from ..core.pipeline.pipeline import Pipeline
from ..core.policy.channels import get_bounds, get_names, match_channels
from ..core.policy.contract import Contract
from ..core.policy.onnx_policy import ACTION_TOLERANCE, Actor, Policy
from ..core.recording.reader import Recording
from ..core.recording.schema import Event, Setup, Signal, Tick, get_signal_values

_MAX_LISTED_DIFFERENCES = 20


class Difference(msgspec.Struct, frozen=True):
    """An action that differs from the recorded one. `time_s` counts from the start of the recording."""

    time_s: float
    robot: str
    episode: int
    tick: int
    channel: str
    recorded: float | None
    replayed: float


class Replay(msgspec.Struct):
    """The result of a replay. Errors are fractions of an action's range. Blended ticks are not compared."""

    ticks: int = 0
    differing_ticks: int = 0
    max_error: float = 0.0
    blended_ticks: int = 0
    gaps: int = 0
    """How often the controller dropped records. A policy with a history or a state may differ after that."""
    complete: bool = False
    first_differences: list[Difference] = []


def replay_recording(
    recording: Recording, policy: Policy | None, tolerance: float = ACTION_TOLERANCE
) -> Replay:
    """Compare each recorded action with that of `policy`, or of the policy that was running then.

    Raises BadInput if the recording has no tick to compare.
    """
    result = Replay()
    sessions: dict[str, _SessionReplay] = {}
    current_policy = policy
    start_ns = None
    for time_ns, robot, content in recording:
        start_ns = start_ns or time_ns
        if isinstance(content, Event):
            if content.event == "policy":
                current_policy = policy or load_recorded_policy(recording, content)
                _validate_channels(recording.setup, current_policy.contract)
            elif content.event == "dropped":
                result.gaps += 1
            elif content.event == "joined" and current_policy:
                sessions[content.session] = _SessionReplay(recording.setup, current_policy, content.limits)
            elif content.event == "left":
                sessions.pop(content.session, None)
            continue
        if current_policy is None:
            raise BadInput(f"{recording.path} does not name its policy; give it with --policy")
        if content.session not in sessions:
            sessions[content.session] = _SessionReplay(recording.setup, current_policy, {})
        actions = sessions[content.session].replay_tick(current_policy, content)
        if actions is None:
            continue
        if content.blended:
            result.blended_ticks += 1
            continue
        time_s = (time_ns - start_ns) / 1e9
        error, difference = _compare_actions(current_policy.contract, actions, content, time_s, robot)
        result.ticks += 1
        result.max_error = max(result.max_error, error)
        if error > tolerance:
            result.differing_ticks += 1
            if len(result.first_differences) < _MAX_LISTED_DIFFERENCES:
                result.first_differences.append(difference)
    result.complete = recording.complete
    if not result.ticks:
        reason = "every action in it is a blend" if result.blended_ticks else "it is empty of actions"
        raise BadInput(f"{recording.path} has no ticks to compare: {reason}")
    return result


class _SessionReplay:
    """The controller's state for one session, rebuilt from the recorded ticks."""

    def __init__(self, setup: Setup, policy: Policy, robot_limits: Mapping[str, Limit]) -> None:
        # The recorded actions lie within the recorded bounds, which another policy's may not contain.
        recorded_channels = {channel.name: channel for channel in setup.interface.actions}
        actions = tuple(recorded_channels[name] for name in get_names(policy.contract.actions))
        interface = msgspec.structs.replace(policy.contract, actions=actions)
        self._pipeline = Pipeline(
            interface, setup.rate_hz, 1, Injection(), {}, draw_commands=False, history_s=MAX_SPAN_S
        )
        self._pipeline.set_robot_limits(0, robot_limits)
        self._feedback = ActionFeedback(self._pipeline.history, 0)
        self._actor: Actor | None = None
        self._episode = -1

    def replay_tick(self, policy: Policy, tick: Tick) -> Array | None:
        """Return the actions of `policy` for `tick`, or None if the robot was not driven."""
        contract = policy.contract
        pipeline = self._pipeline
        action_names = get_names(contract.actions)
        if tick.applied_sequence is not None:
            applied_action = _to_array(tick.applied_action, action_names)
            self._feedback.confirm_action(tick.applied_sequence, applied_action.tobytes())
        if tick.tick is None:
            return None
        if tick.episode != self._episode or tick.tick == 0:
            self._episode = tick.episode
            self._actor = None
            self._feedback.reset()
            pipeline.history.reset(0)
        if self._actor is None or self._actor.policy is not policy:
            self._actor = Actor(policy, 1)
        ticks = np.array([tick.tick])
        pipeline.setpoints = _to_array(tick.command, get_names(contract.commands))
        observations = _to_array(tick.noisy_observation, get_names(contract.observations))
        inputs = pipeline.begin_tick(ALL_ROWS, ticks, observations, contract)
        actions: Array = self._actor(ALL_ROWS, inputs)[0]
        sent_action = _to_array(tick.sent_action, action_names)
        pipeline.finish_tick(ALL_ROWS, ticks, sent_action)
        self._feedback.add_sent_action(tick.sequence, tick.tick, sent_action.tobytes())
        return actions


def _compare_actions(
    contract: Contract, actions: Array, tick: Tick, time_s: float, robot: str
) -> tuple[float, Difference]:
    """Return the largest error among the channels, and that channel's values."""
    recorded = _to_array(tick.policy_action, get_names(contract.actions))[0]
    low, high = get_bounds(contract.actions)
    errors = np.nan_to_num(np.abs(actions - recorded) / (high - low), nan=1.0)
    errors[~np.isfinite(actions) & np.isnan(recorded)] = 0
    index = int(errors.argmax())
    difference = Difference(
        time_s=time_s,
        robot=robot,
        episode=tick.episode,
        tick=tick.tick or 0,
        channel=contract.actions[index].name,
        recorded=float(recorded[index]),
        replayed=float(actions[index]),
    )
    return float(errors[index]), difference


def _to_array(signal: Signal | None, names: list[str]) -> Array:
    return get_signal_values(signal, names)[None]


def load_recorded_policy(recording: Recording, event: Event) -> Policy:
    """Return the policy of a `policy` event, from the recording or from its unchanged file."""
    if event.digest in recording.policies:
        with error_context(recording.path):
            return Policy(recording.policies[event.digest], event.detail)
    if Path(event.detail).is_file() and (policy := Policy.load(event.detail)).digest == event.digest:
        return policy
    raise BadInput(f"{recording.path} does not hold its policy, {event.detail}; give it with --policy")


def _validate_channels(setup: Setup, contract: Contract) -> None:
    recorded = setup.interface
    match_channels(
        "the recording",
        (recorded.observations + recorded.commands, recorded.actions),
        (contract.observations + contract.commands, contract.actions),
    )
