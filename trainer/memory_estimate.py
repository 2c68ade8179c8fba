"""Estimates a run's memory from its plan."""

import itertools

from ..core.errors import BadInput
from ..core.memory_limit import validate_memory
from ..core.policy.onnx_policy import MAX_POLICY_MIB
from .plan import TrainingPlan

_FLOAT_BYTES = 4
_WEIGHT_COPIES = 32
"""The peak of tracing and running the update, in multiples of the weights' size."""
_ACTIVATION_COPIES = 16


def validate_training_memory(plan: TrainingPlan) -> None:
    """Raise BadInput if the environments, the network and the replay buffer cannot all fit."""
    config = plan.config
    layer_widths = [plan.layout.input_dim]
    if plan.learner_spec.features in ("mlp", "residual"):
        layer_widths += [*config.hidden, 2 * (config.stream or 0)]
    weight_bytes = _FLOAT_BYTES * sum(first * second for first, second in itertools.pairwise(layer_widths))
    hidden_setting = f"hidden={list(config.hidden)}"
    if weight_bytes > MAX_POLICY_MIB << 20:
        raise BadInput(
            f"{hidden_setting}: the network is past the limit of {MAX_POLICY_MIB} MiB for a policy file"
        )
    activation_bytes = _FLOAT_BYTES * config.batch_size * sum(layer_widths)
    env_count = config.envs + min(config.eval_episodes, plan.task.max_batch)
    replay_setting = (
        f"per_tick.memory={config.per_tick.memory}" if config.per_tick else f"memory_s={config.memory_s:g}"
    )
    validate_memory(
        {
            f"envs={config.envs}": env_count * plan.task.bytes_per_env,
            hidden_setting: _WEIGHT_COPIES * weight_bytes,
            f"batch_size={config.batch_size}": _ACTIVATION_COPIES * activation_bytes,
            replay_setting: _FLOAT_BYTES * plan.buffer_capacity * plan.layout.width,
        }
    )
