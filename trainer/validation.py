"""Scores a policy during training, on episodes that are the same at every evaluation."""

from collections.abc import Iterator

import numpy as np

from ..analysis.evaluator import PolicyFn
from ..core.arrays import Array
from ..core.errors import OntickError
from ..core.pipeline.seeding import SeedNamespace, derive_episode_seed
from .data.simulators import create_simulator
from .plan import TrainingPlan


class Validator:
    """Runs `eval_episodes` episodes side by side, on workers of its own, while the training goes on."""

    def __init__(self, plan: TrainingPlan) -> None:
        config = plan.config
        episode_indices = range(config.eval_episodes)
        self._seeds = [
            derive_episode_seed(config.seed, SeedNamespace.VALIDATION, index) for index in episode_indices
        ]
        self.batch_size = min(config.eval_episodes, plan.task.max_batch)
        self._simulator = create_simulator(plan, self.batch_size)
        self._inputs = np.zeros((self.batch_size, plan.layout.input_dim), np.float32)
        self._returns: list[Array] = []
        self._ticks: Iterator[bool] = iter(())

    def start_evaluation(self, compute_actions: PolicyFn) -> None:
        """Begin to evaluate the policy `compute_actions`, whose actions are in their units."""
        self._returns = []
        self._ticks = self._generate_ticks(compute_actions)

    def advance_tick(self) -> bool:
        """Collect a tick and start the next, without waiting for it. Return False if none was left."""
        return next(self._ticks, False)

    def finish_evaluation(self) -> float:
        """Run the remaining ticks, and return the mean return."""
        while self.advance_tick():
            pass
        mean_return = float(np.concatenate(self._returns).mean())
        if not np.isfinite(mean_return + self._inputs.sum()):
            raise OntickError("an action, an observation or a reward was not finite in an evaluation")
        return mean_return

    def close(self) -> None:
        """Release the simulator."""
        self._simulator.close()

    def _generate_ticks(self, compute_actions: PolicyFn) -> Iterator[bool]:
        for start in range(0, len(self._seeds), self.batch_size):
            seeds = self._seeds[start : start + self.batch_size]
            self._inputs[: len(seeds)] = self._simulator.reset(dict(enumerate(seeds)))
            returns = np.zeros(self.batch_size)
            is_running = True
            while is_running:
                self._simulator.send_actions(compute_actions(self._inputs))
                yield True
                step = self._simulator.receive_step()
                returns += step.rewards
                self._inputs = step.inputs
                is_running = not step.done.all()
            self._returns.append(returns[: len(seeds)])
