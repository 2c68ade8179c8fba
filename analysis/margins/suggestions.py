"""The training ranges that would widen a policy's weakest margins, as YAML."""

import math
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from ...core.config.yaml_loader import load_yaml
from ...core.pipeline.injection import Injection
from ...core.policy.channels import get_names
from ...core.policy.contract import Contract
from ...sim_bridge.task_file.dynamics import RANDOMIZATION_KEYS, limit_push_interval
from ...sim_bridge.task_file.schema import MIN_PUSH_INTERVAL_S, PushesConfig
from ...sim_bridge.task_file.yaml_writer import format_entry, round_significant
from ...sim_bridge.tasks import registry
from .axes import SENSOR_AXES, Axis, group_sensors
from .condition_evaluator import ConditionEvaluator
from .results import Sweep, get_axis_name, rank_sweeps

_WEAKEST_COUNT = 3
_THRESHOLD_EXTENSION = 0.5
_MAX_EXTENSION = 1.0
"""A range exceeds a threshold by that fraction of its distance, and by at most one typical deviation."""
_REQUIREMENT_FACTOR = 1.25
"""A range reaches this many times as far from the nominal value as a required value."""
_MAX_PACKET_LOSS = 0.5


def suggest_training_ranges(
    evaluator: ConditionEvaluator,
    axes: Mapping[str, Axis],
    sweeps: Mapping[str, Sweep],
    required_values: Mapping[str, tuple[float, ...]],
) -> str:
    """Cover `required_values` or, without any, go beyond the weakest thresholds. Existing ranges only grow.

    For a task file, the result has the whole sections that change. Otherwise it has training keys.
    """
    # Training has no range of rates: a policy for another rate is trained at that rate.
    severities = [
        (name, _REQUIREMENT_FACTOR * axes[name].compute_severity(value))
        for name, values in required_values.items()
        for value in values
        if name != "rate_hz"
    ]
    if not required_values:
        severities = _list_weakest_severities(axes, sweeps)
    task_name = evaluator.scenarios.task_name
    task_data = load_yaml(task_path) if (task_path := registry.find_task_file(task_name)) else {}
    contract = evaluator.policy.contract
    sections = {
        name: _parse_numbers(task_data.get(name) or {}) for name in ("randomise", "pushes", "training")
    }
    sections["training"] = _add_trained_conditions(sections["training"], contract)
    changed_sections = set()
    for name, severity in severities:
        value = round_significant(axes[name].compute_value(severity), 3)
        if name in RANDOMIZATION_KEYS:
            _widen_randomization(sections["randomise"], RANDOMIZATION_KEYS[name], axes[name].nominal, value)
            changed_sections.add("randomise")
        elif name == "push_force_n":
            pushes = sections["pushes"]
            every_s = pushes.get("every_s", PushesConfig(force_n=value).every_s)
            pushes["force_n"] = max(pushes.get("force_n", 0), value)
            pushes["every_s"] = max(
                limit_push_interval(every_s, evaluator.task.episode_s), MIN_PUSH_INTERVAL_S
            )
            changed_sections.add("pushes")
        elif name == "delay_s" and evaluator.task.fixed_step:  # it takes only one delay, of whole steps
            sections["training"][name] = round_significant(axes[name].round_conservatively(value), 6)
            changed_sections.add("training")
        else:
            _widen_training(sections["training"], name, value, contract)
            changed_sections.add("training")
    if "rate_hz" in required_values:
        sections["training"]["rate_hz"] = min(required_values["rate_hz"])
        changed_sections.add("training")
    if not registry.is_task_file(task_name) and changed_sections == {"training"}:
        return _format_entries(sections["training"])
    return "".join(
        f"{name}:\n{textwrap.indent(_format_entries(entries), '  ')}"
        for name, entries in sections.items()
        if name in changed_sections
    )


def _list_weakest_severities(
    axes: Mapping[str, Axis], sweeps: Mapping[str, Sweep]
) -> list[tuple[str, float]]:
    severities = []
    for key, sweep in rank_sweeps(sweeps):
        name = get_axis_name(key)
        if sweep.found and not sweep.fails_at_start and name != "rate_hz":
            severity = axes[name].compute_severity(sweep.first_failure.value)
            extension = min(_THRESHOLD_EXTENSION * abs(severity), _MAX_EXTENSION)
            severities.append((name, severity + math.copysign(extension, severity)))
    return severities[:_WEAKEST_COUNT]


def _add_trained_conditions(section: dict[str, Any], contract: Contract) -> dict[str, Any]:
    """Return `section`, widened to the noise and the delays that the policy was trained with."""
    trained_with = msgspec.json.decode(msgspec.json.encode(contract.trained_with))
    names = get_names(contract.observations)
    merged = dict(section)
    for key, value in trained_with.items():
        if value == getattr(Injection(), key) or value == section.get(key):
            continue
        if key not in section or key == "quantum":
            merged[key] = value
        elif isinstance(value, dict) or isinstance(section[key], dict):
            merged[key] = {
                name: _widen_range(_get_channel_value(section[key], name), _get_channel_value(value, name))
                for name in names
            }
        elif key in ("delay_s", *SENSOR_AXES):
            merged[key] = _widen_range(section[key], value)
        else:
            merged[key] = max(section[key], value)
    return merged


def _get_channel_value(setting: Any, name: str) -> Any:
    return setting.get(name, 0) if isinstance(setting, dict) else setting


def _widen_randomization(section: dict[str, Any], key: str, nominal: float, value: float) -> None:
    existing = section.get(key)
    if isinstance(existing, dict):  # the mass of single links; a later pattern overrides an earlier one
        links = {"*": nominal} | existing
        section[key] = {link: _widen_range(link_range, value) for link, link_range in links.items()}
    else:
        section[key] = _widen_range(nominal if existing is None else existing, max(value, 0))


def _widen_training(section: dict[str, Any], axis_name: str, value: float, contract: Contract) -> None:
    key, _, group = axis_name.partition(".")
    existing = section.get(key, 0)
    if key == "slew_per_s":
        limits = section.get("limits", {})
        section["limits"] = limits | {
            name: limits.get(name, {}) | {key: min(value, limits.get(name, {}).get(key) or value)}
            for name in get_names(contract.actions)
        }
    elif key in SENSOR_AXES and (group or isinstance(existing, dict)):
        names = get_names(contract.observations)
        channels = (
            dict(existing)
            if isinstance(existing, dict)
            else dict.fromkeys(names if existing else (), existing)
        )
        for name in group_sensors(contract.observations).get_channels(group) if group else names:
            channels[name] = _widen_range(channels.get(name, 0), value)
        section[key] = channels
    elif key in ("delay_s", *SENSOR_AXES):
        section[key] = _widen_range(existing, value)
    else:
        section[key] = max(existing, min(value, _MAX_PACKET_LOSS) if key == "packet_loss" else value)


def _widen_range(*ranges: Any) -> list[float]:
    """Return the smallest range that holds all `ranges`, each of which is a number or a pair."""
    values = [value for item in ranges for value in (item if isinstance(item, list) else [item])]
    return [min(values), max(values)]


def _parse_numbers(data: Any) -> Any:
    """Return YAML data, whose scalars are text, with numbers in place of the text that is one."""
    if isinstance(data, dict):
        return {key: _parse_numbers(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_parse_numbers, data))
    for number_type in (int, float):
        with suppress(TypeError, ValueError):
            return number_type(data)
    return data


def _format_entries(entries: Mapping[str, Any]) -> str:
    return "".join(format_entry(key, value) for key, value in entries.items())
