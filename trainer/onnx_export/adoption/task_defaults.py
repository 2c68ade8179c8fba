"""Fills in from a task what a spec leaves out."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ....core.pipeline.action_history import HistorySpec
from ....core.policy.channels import Channel, get_indices, get_names, match_channels
from ....sim_bridge.environment.task import Task
from .spec import ActionSpec, AdoptSpec, InputTerm


def apply_task_defaults(
    spec: AdoptSpec, task: Task, history: HistorySpec, port_names: Sequence[str]
) -> AdoptSpec:
    """Return the completed spec. Its default inputs and actions are those of the task in Gymnasium."""
    inputs = spec.inputs or _create_default_inputs(task, history, port_names)
    spec = replace(
        spec,
        rate_hz=spec.rate_hz or task.base_rate_hz,
        actions=_complete_actions(spec, task),
        inputs=tuple(_complete_term(term, task) for term in inputs),
    )
    match_channels(
        "the task",
        (task.observations, task.actions),
        (spec.list_observations(), spec.actions.create_channels()),
    )
    return spec


def _create_default_inputs(task: Task, history: HistorySpec, port_names: Sequence[str]) -> list[InputTerm]:
    names = get_names(task.observations)
    # The inputs of a policy for a Dict space are named by its keys, in any order.
    names_by_port = {
        port: [name for name in names if re.fullmatch(rf"{re.escape(port)}(_\d+)?", name)]
        for port in port_names
    }
    ordered_names = [name for port_channels in names_by_port.values() for name in port_channels]
    terms = [
        InputTerm(
            source="robot", names=tuple(ordered_names if sorted(ordered_names) == sorted(names) else names)
        )
    ]
    if task.commands:
        terms.append(InputTerm(source="command", names=tuple(get_names(task.commands))))
    if history.count:
        terms.append(InputTerm(source="action_history"))
    return terms


def _complete_term(term: InputTerm, task: Task) -> InputTerm:
    if term.source == "robot" and not term.unit:
        return replace(
            term, unit=tuple(channel.unit for channel in _select_channels(task.observations, term.names))
        )
    if term.source == "command" and set(term.names) <= set(get_names(task.commands)):
        commands = _select_channels(task.commands, term.names)
        if term.low is None and term.high is None and not term.default:
            term = replace(term, default=tuple(command.default for command in commands))
        return _complete_channels(term, commands)
    return term


def _complete_actions(spec: AdoptSpec, task: Task) -> ActionSpec:
    actions = spec.actions
    if not actions.names:
        actions = replace(actions, names=tuple(get_names(task.actions)), levels=actions.levels or task.levels)
    if actions.offset is None and not spec.default_pose:
        actions = replace(actions, offset=tuple(task.action_origins.get(name, 0.0) for name in actions.names))
    return _complete_channels(actions, _select_channels(task.actions, actions.names))


def _complete_channels[G: (InputTerm, ActionSpec)](group: G, channels: Sequence[Channel]) -> G:
    return replace(
        group,
        unit=group.unit or tuple(channel.unit for channel in channels),
        low=tuple(channel.low for channel in channels) if group.low is None else group.low,
        high=tuple(channel.high for channel in channels) if group.high is None else group.high,
    )


def _select_channels[C: Channel](channels: Sequence[C], names: Sequence[str]) -> list[C]:
    return [channels[index] for index in get_indices(channels, names)]
