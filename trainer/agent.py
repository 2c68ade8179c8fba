"""An off-policy agent: a learner, with the replay buffer and the input statistics that feed it."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array
from ..core.errors import Diverged
from .data.replay_buffer import ReplayBuffer
from .learning.learner import Learner
from .learning.update import LearnerState
from .networks.normalizer import Normalizer
from .plan import TrainingPlan

_SAMPLE_INPUT_COUNT = 256
_SYNTHETIC_INPUT_COUNT = 64
_DIVERGENCE_FACTOR = 100


class Agent:
    """Stores transitions and learns from them, wherever they come from."""

    def __init__(
        self, plan: TrainingPlan, learner: Learner, rng: np.random.Generator, pinned_transitions: Array
    ) -> None:
        """`pinned_transitions` stay in the replay buffer for the whole run. There may be none."""
        self.learner = learner
        self.replay_buffer = ReplayBuffer(
            plan.buffer_capacity, plan.layout.width, plan.config.priority, rng, len(pinned_transitions)
        )
        self._plan = plan
        self._normalizer = Normalizer.create_empty(plan.layout.input_dim)
        self._max_abs_reward = 0.0
        self.store_transitions(pinned_transitions)

    def store_transitions(self, rows: Array, *, update_normalizer: bool = True) -> None:
        """Add rows in the plan's layout to the replay buffer."""
        if not len(rows):
            return
        transitions = self._plan.layout.split_columns(rows)
        self.replay_buffer.add(rows)
        self._max_abs_reward = max(self._max_abs_reward, np.abs(transitions.rewards).max())
        if update_normalizer:
            self._normalizer.add(transitions.inputs)
            self._update_input_scaling()

    def run_updates(self, update_numbers: range, progress_fraction: float) -> None:
        """Take the gradient steps with these numbers, which count from 1. Raise Diverged if they diverge."""
        config = self._plan.config
        learner = self.learner
        learner.params.learning_rate[0] = config.learning_rate * (1 - config.anneal * progress_fraction)
        for update_number in update_numbers:
            learner.params.tau[0] = 0 if update_number % config.target_every else config.tau
            self.replay_buffer.sample(*learner.batch, progress_fraction)
            learner.update()
            self.replay_buffer.update_priorities(learner.td_errors)
        self._check_divergence(update_numbers[-1])

    def compute_mean_td_error(self) -> float:
        """Return the mean absolute TD error of the last batch."""
        return float(np.abs(self.learner.td_errors).mean(dtype=np.float64))

    def snapshot_policy(self, row_count: int) -> Callable[[Array], Array]:
        """Return the policy that would be exported now. It gives [row_count, action_dim] actions in units."""
        learner = self.learner
        compute_greedy_actions = learner.snapshot_network(
            learner.network.compute_greedy_actions, row_count, self._plan.deployed_weights_name
        )
        return lambda inputs: self._plan.action_mapping.apply(compute_greedy_actions(inputs)[:, 0], inputs)

    def get_checkpoint_arrays(self) -> dict[str, Array]:
        """Return a copy of what a checkpoint stores of this agent, except the replay buffer."""
        inputs = self._plan.layout.split_columns(self.replay_buffer.get_contents()).inputs
        stride = max(1, len(inputs) // _SAMPLE_INPUT_COUNT)
        sample_inputs = inputs[::stride]
        if self._plan.config.live:
            # An export needs inputs that are not near a tie, and the robot may not have moved yet.
            mean, std = self._normalizer.compute_mean_and_std()
            draws = np.random.default_rng(0).uniform(-1, 1, (_SYNTHETIC_INPUT_COUNT, len(mean)))
            sample_inputs = np.concatenate([sample_inputs, mean + std * draws], dtype=np.float32)
        arrays = self.learner.get_state()._asdict()
        arrays |= {"normaliser": self._normalizer.sums, "sample_inputs": sample_inputs}
        return {name: array.copy() for name, array in arrays.items()}

    def restore_checkpoint_arrays(self, arrays: dict[str, Array]) -> None:
        """Restore the weights, the optimizer and the input statistics."""
        self.learner.set_state(LearnerState(*(arrays[name] for name in LearnerState._fields)))
        self._normalizer = Normalizer(arrays["normaliser"])
        self._update_input_scaling()

    def _update_input_scaling(self) -> None:
        scaling = self._normalizer.compute_scaling()
        self.learner.params.input_mean[:] = scaling.mean
        self.learner.params.input_gain[:] = scaling.gain

    def _check_divergence(self, update_number: int) -> None:
        schedule = self._plan.schedule
        # No true value exceeds that of receiving the largest reward for ever.
        max_value = max(1.0, self._max_abs_reward / (1 - schedule.discount**schedule.return_steps))
        td_error = self.compute_mean_td_error()
        if not td_error < _DIVERGENCE_FACTOR * max_value:
            raise Diverged(
                f"training diverged at update {update_number} (mean TD error {td_error:.3g}); "
                f"try a lower learning_rate than {self._plan.config.learning_rate:g}"
            )
