"""Formats a task file that has the fitted values, and randomization ranges from their uncertainty."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.config.yaml_loader import load_yaml
from ...core.policy.channels import get_names
from ...sim_bridge.task_file.patterns import expand_keys
from ...sim_bridge.task_file.yaml_writer import format_entry, format_model_path, round_significant
from .fit import Fit
from .parameters import NEGLIGIBLE_FRACTION
from .task_model import TaskModel

_SPREAD_RANGES = {"mass": (0.05, 0.3), "motors": (0.05, 0.3), "joint_friction": (0.2, 1.0)}
"""The least and the most by which each factor under `randomise` varies. A robot drifts with wear and heat."""
_MOTOR_KEYS = ("stall_torque", "stiffness", "strength", "max_torque")
"""A motor's strength is the first of these that its drive has."""
_MIN_DELAY_SPREAD_S = 0.002
_COMMENTS = {
    "masses": "Only ratios of masses and torques are measured. The report lists the undetermined values.",
    "randomise": "These ranges follow from the uncertainty of the fit.",
    "training": "delay_s is the measured time from a sensor's sample to the effect of its action.",
}


def format_fitted_task(model: TaskModel, fit: Fit, path: Path) -> str:
    """Return the text of a task file at `path`: that of `model`, with the result of `fit`."""
    data = _restore_types(load_yaml(model.path))
    _relocate_paths(data, model, path)
    joints = expand_keys(data.get("joints", {}), model.source.info.joints, "movable joint")
    data["joints"] = {name: dict(entries or {}) for name, entries in joints.items()}
    data["masses"] = dict(model.compiled.config.overrides.masses_kg)
    data["sensor_bias"] = dict(model.sensor_biases)
    biased_signals = {*model.joints, *get_names(model.task.observations)}
    for parameter, value in zip(fit.parameters.parameters, fit.values.tolist(), strict=True):
        value = round_significant(value)
        if parameter.path[0] == "joints":
            data["joints"][parameter.target][parameter.key] = value
        elif parameter.key == "masses" or (
            parameter.key == "sensor_bias" and parameter.target in biased_signals
        ):
            data[parameter.key][parameter.target] = value
    data["sensor_bias"] = {name: bias for name, bias in data["sensor_bias"].items() if bias}
    half_widths = fit.posterior.get_independent_half_widths()
    data["randomise"] = data.pop("randomise", {}) | _compute_ranges(fit, half_widths)
    training = data.pop("training", {})
    for key in ("delay_jitter_s", "observation_delay_s"):  # the measured range includes them
        training.pop(key, None)
    data["training"] = training | {"delay_s": _compute_delay_range(fit, half_widths["delay_s"])}
    entries = [format_entry(key, value, _COMMENTS.get(key, "")) for key, value in data.items()]
    return "# Written by ontick identify.\n" + "".join(entries)


def _restore_types(value: Any) -> Any:
    """The loader gives every scalar as text. A number that prints as that text again needs no quotes."""
    if isinstance(value, dict):
        return {key: _restore_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_types(item) for item in value]
    for number_type in (int, float):
        try:
            if str(number := number_type(value)) == value and np.isfinite(float(number)):
                return number
        except TypeError, ValueError, OverflowError:
            continue
    return {"true": True, "false": False}.get(value, value)


def _relocate_paths(data: dict[str, Any], model: TaskModel, path: Path) -> None:
    directory = model.path.parent

    def relocate_path(reference: str) -> str:
        return format_model_path(os.fspath(directory / Path(reference).expanduser()), path)

    task_file = model.task_file
    if not task_file.model.startswith("package://pybullet_data/"):
        data["model"] = relocate_path(os.fspath(model.source.path))
    if task_file.packages:
        data["packages"] = {name: relocate_path(reference) for name, reference in task_file.packages.items()}
    for key in ("reward", "terminate"):
        if isinstance(reference := getattr(task_file, key), str):
            module, _, function = reference.rpartition(":")
            if (directory / (file_name := f"{module.removesuffix('.py')}.py")).is_file():
                data[key] = f"{relocate_path(file_name)}:{function}"


def _compute_ranges(fit: Fit, half_widths: Mapping[str, float]) -> dict[str, dict[str, list[float]]]:
    ranges: dict[str, dict[str, list[float]]] = {key: {} for key in _SPREAD_RANGES}
    range_keys = {"masses": "mass", "friction": "joint_friction"} | dict.fromkeys(_MOTOR_KEYS, "motors")
    for parameter_key, range_key in range_keys.items():
        for index in fit.parameters.find_indices(parameter_key):
            parameter = fit.parameters.parameters[index]
            value = max(fit.values[index], NEGLIGIBLE_FRACTION * parameter.scale)
            spread = float(np.clip(half_widths[parameter.name] / value, *_SPREAD_RANGES[range_key]))
            ranges[range_key].setdefault(parameter.target, [round(1 - spread, 2), round(1 + spread, 2)])
    return {key: entries for key, entries in ranges.items() if entries}


def _compute_delay_range(fit: Fit, half_width_s: float) -> list[float]:
    """Return the fitted delay's interval, widened by the spread of the recorded latency."""
    delay_s = fit.parameters.select_values(fit.values, "delay_s")[""]
    low_s, median_s, high_s = np.quantile(fit.fitted_segments.timeline.latencies_s, [0.1, 0.5, 0.9]).tolist()
    spread_s = max(half_width_s, _MIN_DELAY_SPREAD_S)
    min_delay_s = max(delay_s - spread_s - (median_s - low_s), 0)
    return [round(min_delay_s, 4), round(delay_s + spread_s + high_s - median_s, 4)]
