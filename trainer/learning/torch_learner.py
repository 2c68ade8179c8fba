"""The update in eager torch, for a GPU. It is faster than the ONNX learner only with large networks."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...core.arrays import Array
from ..networks.q_network import NetworkFunction, QNetwork, convert_scaling_to_tensors
from ..plan import TrainingPlan, WeightsName
from .learner import Learner
from .update import Batch, LearnerState, UpdateParams, compute_update, create_initial_state


class TorchLearner(Learner):
    """Keeps the state on `device`, and copies each batch there."""

    def __init__(self, plan: TrainingPlan, device: str) -> None:
        super().__init__(plan, QNetwork(plan, device))
        self._plan = plan
        self._device = torch.device(device)
        with self._device:
            self._state = create_initial_state(self.network.initial_weights.to(device))

    def get_state(self) -> LearnerState[Array]:
        """Return the state in host memory."""
        return LearnerState(*(tensor.cpu().numpy() for tensor in self._state))

    def set_state(self, state: LearnerState[Array]) -> None:
        """Copy `state` to the device."""
        self._state = LearnerState(*map(self._copy_to_device, state))

    def update(self) -> None:
        """Take one gradient step on the device."""
        batch = Batch(*map(self._copy_to_device, self.batch))
        params = UpdateParams(*map(self._copy_to_device, self.params))
        with self._device:
            self._state, td_errors = compute_update(self._plan, self.network, self._state, batch, params)
        self.td_errors[:] = td_errors.cpu().numpy()

    def run_network(self, function: NetworkFunction, inputs: Array) -> Array:
        """Run the network on the device."""
        return self.snapshot_network(function, len(inputs), "weights")(inputs)

    def snapshot_network(
        self, function: NetworkFunction, row_count: int, weights_name: WeightsName
    ) -> Callable[[Array], Array]:
        """Keep the present tensors, which an update replaces and does not modify."""
        weights = getattr(self._state, weights_name)
        with self._device:
            scaling = convert_scaling_to_tensors(self.params.scaling)

        def run_function(inputs: Array) -> Array:
            with self._device:
                result = function(weights, scaling, self._copy_to_device(inputs))
            return result.cpu().numpy()

        return run_function

    def _copy_to_device(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)
