"""Writes a policy file from an external model and its spec."""

import msgspec
import numpy as np
import onnx

from ....core.arrays import Array
from ....core.errors import BadInput, make_unknown_name_error
from ....core.files import PathLike
from ....core.pipeline.action_history import HistorySpec
from ....core.policy.contract import Contract
from ....core.policy.onnx_runtime import open_session
from ....sim_bridge.environment.rollout import create_interface
from ....sim_bridge.environment.task import Task
from ....sim_bridge.tasks import registry
from ..policy_file import PerturbFn, write_policy_file
from .external_model import ExternalModel
from .spec import AdoptSpec
from .task_defaults import apply_task_defaults
from .wrapper import Wrapper

_SAMPLE_CANDIDATE_COUNT = 64


def adopt_model(model: ExternalModel, spec: AdoptSpec, task: Task | None, output_path: PathLike) -> Contract:
    """Wrap `model` as `spec` describes it. `task` is the one that `spec.task` names, if any."""
    history = HistorySpec()
    if task:
        history = create_interface(task, spec.trained_with).history
        spec = apply_task_defaults(spec, task, history, [port.name for port in model.observation_ports])
    _validate_complete(spec)
    if not any(term.source == "action_history" for term in spec.inputs):
        history = HistorySpec()
    wrapper = Wrapper(spec, model, history, task.levels if task else None)
    contract = Contract(
        **msgspec.structs.asdict(wrapper.interface),
        rate_hz=spec.rate_hz or 0,
        counts_ticks=bool(wrapper.interface.state_size),
        task=spec.task and registry.get_task_label(spec.task),
        learner="adopted",
        trained_with=spec.trained_with,
    )
    return _write_with_samples(wrapper.build_model(), contract, output_path)


def _validate_complete(spec: AdoptSpec) -> None:
    for key, value in (
        ("rate_hz", spec.rate_hz),
        ("inputs", spec.inputs),
        ("actions.names", spec.actions.names),
    ):
        if not value:
            raise BadInput(f"the spec needs {key}, or a task")
    joint_names = [*spec.actions.names, *(channel.name for channel in spec.list_observations())]
    for name in spec.default_pose.keys() - set(joint_names):
        raise make_unknown_name_error("joint in default_pose", name, joint_names)


def _write_with_samples(model: onnx.ModelProto, contract: Contract, output_path: PathLike) -> Contract:
    inputs = (
        np.random.default_rng(0)
        .uniform(-0.5, 0.5, (_SAMPLE_CANDIDATE_COUNT, contract.width))
        .astype(np.float32)
    )
    port_ends = np.cumsum(list(contract.input_widths.values()))

    def compute_actions(perturb: PerturbFn) -> Array:
        port_inputs = np.split(perturb(inputs), port_ends[:-1], axis=1)
        return np.asarray(
            session.run(["action"], dict(zip(contract.input_widths, port_inputs, strict=True)))[0]
        )

    try:
        session = open_session(model.SerializeToString())
        compute_actions(np.asarray)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BadInput(f"the wrapped model does not run: {' '.join(str(error).split())}") from None
    return write_policy_file(model, contract, inputs, compute_actions, output_path)
