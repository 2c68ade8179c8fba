"""The interface of a backend that runs the gradient update."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ...core.arrays import Array
from ..networks.q_network import NetworkFunction, QNetwork
from ..plan import TrainingPlan, WeightsName
from .update import Batch, LearnerState, UpdateParams


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Limit torch to one thread. It only builds graphs here, and its pool would spin on the other cores."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


class Learner(ABC):
    """Fill `batch` and `params` in place, call `update`, and read `td_errors`."""

    def __init__(self, plan: TrainingPlan, network: QNetwork) -> None:
        batch_size = plan.config.batch_size
        self.network = network
        self.batch: Batch[Array] = Batch(
            transitions=np.zeros((batch_size, plan.layout.width), np.float32),
            importance_weights=np.ones(batch_size, np.float32),
        )
        self.params: UpdateParams[Array] = UpdateParams(
            learning_rate=np.zeros(1, np.float32),
            tau=np.zeros(1, np.float32),
            input_mean=np.zeros(network.input_dim, np.float32),
            input_gain=np.ones(network.input_dim, np.float32),
        )
        self.td_errors = np.zeros(batch_size, np.float32)

    @abstractmethod
    def get_state(self) -> LearnerState[Array]:
        """Return the state. Its arrays are valid until the next update."""

    @abstractmethod
    def set_state(self, state: LearnerState[Array]) -> None:
        """Replace the state with a copy of `state`."""

    @abstractmethod
    def update(self) -> None:
        """Take one gradient step on `batch`."""

    @abstractmethod
    def run_network(self, function: NetworkFunction, inputs: Array) -> Array:
        """Return the result of a method of `network` for `inputs`. It is valid until the next call."""

    @abstractmethod
    def snapshot_network(
        self, function: NetworkFunction, row_count: int, weights_name: WeightsName
    ) -> Callable[[Array], Array]:
        """Return `run_network` for `row_count` rows, on a copy of the weights and the input scaling."""

    def compute_greedy_actions(self, inputs: Array) -> Array:
        """Return [row_count, greedy_action_count, action_dim] in [-1, 1], valid until the next call."""
        return self.run_network(self.network.compute_greedy_actions, inputs)

    def count_greedy_actions(self) -> int:
        """Return the number of actions that tie for the maximum in every state."""
        return int(self.compute_greedy_actions(np.zeros((1, self.network.input_dim), np.float32)).shape[1])
