"""From a checkpoint to a policy file."""

import dataclasses
from typing import NoReturn

import msgspec
import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array
from ...core.config.conversion import project_fields
from ...core.errors import BadInput
from ...core.files import PathLike
from ...core.pipeline.injection import Injection
from ...core.policy.contract import Contract
from ...core.policy.levels import convert_actions_to_levels
from ...sim_bridge.environment.task import Task
from ...sim_bridge.tasks import registry
from ..action_mapping import ActionMapping
from ..config import TrainConfig
from ..networks.normalizer import Normalizer
from ..networks.q_network import QNetwork, convert_scaling_to_tensors
from ..plan import TrainingPlan
from ..storage.checkpoint import Checkpoint
from .policy_file import PerturbFn, write_policy_file
from .tracing import EXAMPLE_BATCH_SIZE, trace_to_onnx

_RANGE_STD_COUNT = 3


def create_export_plan(config: TrainConfig, checkpoint: Checkpoint) -> TrainingPlan:
    """Return a run's plan. If its task file or its model has moved, the channels come from the checkpoint."""
    try:
        return TrainingPlan.from_config(config)
    except BadInput:
        if not registry.is_task_file(config.task):
            raise
    interface = checkpoint.get_interface()

    def reject_simulation(batch_size: int) -> NoReturn:
        raise BadInput(f"{config.task} cannot be loaded")

    # The export reads only the channels, and the rate, which the saved config gives.
    task = Task(
        observations=interface.observations,
        actions=interface.actions,
        commands=interface.commands,
        policy_clocks=interface.clocks,
        base_rate_hz=config.rate_hz or 1,
        episode_s=1,
        physics=reject_simulation,
    )
    return dataclasses.replace(TrainingPlan.from_config(config, task), interface=interface)


def export_checkpoint(plan: TrainingPlan, checkpoint: Checkpoint, path: PathLike) -> Contract:
    """Write the checkpoint's deployed weights as a policy file, with normalization and scaling folded in."""
    interface = plan.interface
    network = QNetwork(plan)
    checkpoint.validate_compatibility(interface, network.initial_weights.numpy())
    weights = checkpoint.arrays[plan.deployed_weights_name]
    sample_inputs = checkpoint.arrays["sample_inputs"]
    normalizer = Normalizer(checkpoint.arrays["normaliser"])
    scaling = convert_scaling_to_tensors(normalizer.compute_scaling())
    mapping = ActionMapping._make(
        None if array is None else torch.tensor(array) for array in plan.action_mapping
    )

    def compute_outputs(weights: Array, inputs: Tensor) -> dict[str, Tensor]:
        actions = network.compute_greedy_actions(torch.tensor(weights), scaling, inputs)[:, 0]
        outputs = {"action": mapping.apply(actions, inputs).maximum(mapping.low).minimum(mapping.high)}
        if level_count := network.head.level_count:
            outputs["choice"] = convert_actions_to_levels(actions, level_count).long().squeeze(1)
        return outputs

    def run_policy(**ports: Tensor) -> dict[str, Tensor]:
        return compute_outputs(weights, torch.cat(list(ports.values()), dim=1))

    def compute_reference_actions(perturb: PerturbFn) -> Array:
        return compute_outputs(perturb(weights), torch.tensor(perturb(sample_inputs)))["action"].numpy()

    input_mean, input_std = normalizer.compute_mean_and_std()
    input_low = np.minimum(input_mean - _RANGE_STD_COUNT * input_std, sample_inputs.min(axis=0))
    input_high = np.maximum(input_mean + _RANGE_STD_COUNT * input_std, sample_inputs.max(axis=0))
    input_ranges = tuple(zip(input_low.tolist(), input_high.tolist(), strict=True))
    contract = Contract(
        **msgspec.structs.asdict(interface),
        rate_hz=plan.rate_hz,
        task=registry.get_task_label(plan.config.task),
        learner=plan.learner_name,
        trained_with=project_fields(plan.config, Injection),
        spread=tuple(input_std[: len(interface.observations)].tolist()),
        training_ranges=input_ranges[: len(interface.observations)],
    )
    example_ports = {
        name: torch.zeros(EXAMPLE_BATCH_SIZE, width) for name, width in interface.input_widths.items()
    }
    model = trace_to_onnx(run_policy, example_ports, batched_names={*example_ports, "action", "choice"})
    return write_policy_file(model, contract, sample_inputs, compute_reference_actions, path)
