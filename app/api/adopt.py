"""`adopt`: a policy file from another library's ONNX model."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ontick.api.adopted_robot import format_robot_config, validate_motor_order
from ontick.core.config.conversion import convert_settings
from ontick.core.config.types import Rate, Settings
from ontick.core.config.yaml_loader import load_yaml
from ontick.core.errors import BadInput, error_context, require_extra
from ontick.core.files import PathLike, validate_new_path, write_new_file
from ontick.core.policy.contract import Contract
from ontick.sim_bridge.tasks import registry

with require_extra("adopt"):
    from ontick.trainer.onnx_export.adoption import locomotion, mjlab_metadata, unitree_deploy
    from ontick.trainer.onnx_export.adoption.adopt import adopt_model
    from ontick.trainer.onnx_export.adoption.external_model import ExternalModel, load_onnx_model
    from ontick.trainer.onnx_export.adoption.spec import AdoptSpec

if TYPE_CHECKING:
    from onnx import ModelProto


class _Options(Settings, frozen=True, kw_only=True):
    rate_hz: Rate | None = None


def adopt(
    model: PathLike,
    spec: PathLike | None = None,
    *,
    out: PathLike,
    robot_model: PathLike | None = None,
    task_out: PathLike | None = None,
    robot_out: PathLike | None = None,
    rate_hz: float | None = None,
) -> Contract:
    """Convert another library's ONNX model into a policy file, and return its contract.

    - `model`: the ONNX file.
    - `spec`: a YAML file with the keys of `AdoptSpec`, or unitree_rl_lab's `deploy.yaml`. A model from mjlab
      needs none.
    - `out`: the new policy file.
    - `robot_model`: the robot's URDF or MJCF file. Only for `deploy.yaml` and mjlab, which require it.
    - `task_out`: a new file for the matching task. It needs `robot_model`.
    - `robot_out`: a new file for the matching robot config. `robot_model` must be a Unitree Go2 or G1.
    - `rate_hz`: the policy's rate in training. Required if its description has none, as with mjlab.

    Raises `BadInput` if an output file exists, or if the model and its description do not match.
    """
    validate_new_path(out)
    rate_hz = convert_settings({"rate_hz": rate_hz}, _Options).rate_hz
    with error_context(model):
        onnx_model = load_onnx_model(model)
    spec_data = None if spec is None else load_yaml(spec)
    if spec is not None and spec_data is not None and not unitree_deploy.is_unitree_deploy(spec_data):
        if robot_model or task_out:
            raise BadInput(f"{spec} has no gains to write a task file from; draft one with 'ontick init'")
        if robot_out:
            raise BadInput(f"{spec} has no gains to write a robot config from; draft one with 'ontick init'")
        return _adopt_with_spec(onnx_model, model, spec_data, Path(spec), rate_hz, out)
    metadata = {entry.key: entry.value for entry in onnx_model.metadata_props}
    if spec_data is None and not mjlab_metadata.is_mjlab_export(metadata):
        raise BadInput(f"{model} has no metadata from mjlab, so it needs a spec")
    if spec_data is None and rate_hz is None:
        raise BadInput(
            f"{model}: mjlab's metadata has no rate; give --rate-hz, the policy's rate in training"
        )
    if robot_model is None:
        raise BadInput(
            f"{spec or model} does not describe the robot; give its URDF or MJCF file with --model"
        )
    with require_extra("sim"):
        from ontick.sim_bridge.physics.engines import load_referenced_model
        from ontick.sim_bridge.task_file.builder import load_task_file
    model_info = load_referenced_model(os.fspath(robot_model), Path(), {}).info
    with error_context(spec or model):
        if spec_data is None:
            policy = mjlab_metadata.read_mjlab_metadata(metadata, model_info, rate_hz or 0)
        else:
            policy = unitree_deploy.read_unitree_deploy(spec_data, model_info)
            _validate_same_rate(rate_hz, policy.spec.rate_hz)
    with error_context(model):
        external_model = ExternalModel(onnx_model, None, {})
    with ExitStack() as stack:
        if task_out is None:
            task_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "task.yaml")
        else:
            registry.validate_new_task_path(task_out)
            task_path = stack.enter_context(write_new_file(task_out))
        task_path.write_text(
            locomotion.format_task_file(policy, model_info, os.fspath(robot_model), task_path), "utf-8"
        )
        task = load_task_file(task_path, label=task_out or robot_model)
        named_spec = msgspec.structs.replace(policy.spec, task=task_out and os.fspath(task_out))
        policy_path = stack.enter_context(write_new_file(out))
        with error_context(spec or model):
            limited_spec = locomotion.limit_actions_to_task(named_spec, task)
            contract = adopt_model(external_model, limited_spec, task, policy_path)
        if robot_out:
            with error_context(robot_out):
                robot_config = format_robot_config(contract, policy.driven_joints, policy.default_pose)
                if spec_data is not None:
                    validate_motor_order(list(policy.driven_joints))
            stack.enter_context(write_new_file(robot_out)).write_text(robot_config, "utf-8")
        return contract


def _adopt_with_spec(
    onnx_model: ModelProto,
    model_path: PathLike,
    spec_data: dict[str, Any],
    spec_path: Path,
    rate_hz: float | None,
    out: PathLike,
) -> Contract:
    with error_context(spec_path):
        spec = convert_settings(spec_data, AdoptSpec)
        _validate_same_rate(rate_hz, spec.rate_hz)
        spec = msgspec.structs.replace(spec, rate_hz=spec.rate_hz or rate_hz)
        task = None
        if spec.task is not None:
            sibling_path = spec_path.parent / spec.task
            is_sibling_file = registry.is_task_file(spec.task) and sibling_path.is_file()
            task = registry.load_task(str(sibling_path) if is_sibling_file else spec.task)
    with error_context(model_path):
        external_model = ExternalModel(onnx_model, spec.output, spec.state)
    with write_new_file(out) as policy_path, error_context(spec_path):
        return adopt_model(external_model, spec, task, policy_path)


def _validate_same_rate(rate_hz: float | None, described_rate_hz: float | None) -> None:
    if rate_hz and described_rate_hz and abs(rate_hz / described_rate_hz - 1) > 1e-6:
        raise BadInput(f"its rate is {described_rate_hz:g} Hz, but rate_hz is {rate_hz:g}")
