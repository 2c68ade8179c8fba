"""Takes over the weights of an earlier run, whose action history may have had another length."""

import numpy as np

from ...core.arrays import Array
from ...core.policy.contract import Interface
from ..learning.update import LearnerState
from ..networks.q_network import QNetwork
from ..plan import TrainingPlan
from ..storage.run_directory import RunDirectory
from .source import NETWORK_KEYS

_VECTOR_NAMES = [name for name in LearnerState._fields if name != "steps"]


def load_initial_arrays(plan: TrainingPlan, network: QNetwork, run: RunDirectory) -> dict[str, Array] | None:
    """Return the arrays of the best checkpoint of `run` for `network`, or None if they do not fit it.

    New history windows get weights of zero, so they do not change the policy.
    """
    config = run.load_config()
    checkpoint = run.load_checkpoint("best")
    interface = checkpoint.get_interface()
    if any(getattr(config, key) != getattr(plan.config, key) for key in NETWORK_KEYS):
        return None
    if _list_channels(interface) != _list_channels(plan.interface):
        return None
    arrays = dict(checkpoint.arrays)
    arrays["weights"] = arrays["target"] = arrays["target" if config.deploy_target else "weights"]
    added_count = plan.interface.width - interface.width
    first_layer = network.unflatten_weights(network.initial_weights).get("hidden0.weight")
    if added_count and first_layer is not None:
        # The first layer leads the flat vector, and the history's rows end it.
        new_size = first_layer.numel()
        old_size = new_size - added_count * first_layer.shape[1]
        for name in _VECTOR_NAMES:
            layer, rest = np.split(arrays[name], [old_size])
            arrays[name] = np.concatenate([_resize_last_axis(layer, new_size), rest])
        arrays["normaliser"] = _resize_last_axis(arrays["normaliser"], plan.interface.width)
    elif added_count:
        return None
    return arrays if arrays["weights"].shape == network.initial_weights.shape else None


def _list_channels(interface: Interface) -> list[object]:
    groups = interface.observations, interface.commands, interface.actions
    return [interface.clocks, *([(channel.name, channel.unit) for channel in group] for group in groups)]


def _resize_last_axis(values: Array, size: int) -> Array:
    resized = np.zeros((*values.shape[:-1], size), values.dtype)
    kept_count = min(size, values.shape[-1])
    resized[..., :kept_count] = values[..., :kept_count]
    return resized
