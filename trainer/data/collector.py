"""Collects experience from a batch of simulated environments."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...core.errors import OntickError
from ...core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ..learning.learner import Learner
from ..plan import TrainingPlan
from .boltzmann import BoltzmannSampler
from .experience import Episode, Experience, ExplorationLevel
from .exploration import Explorer
from .simulators import create_simulator
from .transition_builder import TransitionBuilder


class SimulationCollector:
    """An `ExperienceSource` that follows the learner's current policy, with exploration."""

    def __init__(
        self, plan: TrainingPlan, learner: Learner, rng: np.random.Generator, episodes_started: int = 0
    ) -> None:
        config = plan.config
        self.episodes_started = episodes_started
        self._plan = plan
        self._learner = learner
        self._simulator = create_simulator(plan, config.envs)
        self._explorer = Explorer(plan, learner.network.head.level_count, learner.count_greedy_actions(), rng)
        self._boltzmann_sampler = BoltzmannSampler(plan, rng) if config.boltzmann_std else None
        self._transition_builder = TransitionBuilder(plan, config.envs)
        self._episode_returns = np.zeros(config.envs)
        self._previous_actions = np.full((config.envs, plan.layout.action_dim), np.nan, np.float32)
        self._inputs = np.zeros((config.envs, plan.layout.input_dim), np.float32)
        self._start_episodes(list(range(config.envs)))

    def collect_step(
        self, exploration: ExplorationLevel, on_wait: Callable[[], None] | None = None
    ) -> Experience:
        """Advance every environment by one decision step, and restart those whose episodes end."""
        plan = self._plan
        tick_count = plan.schedule.ticks_per_step
        self._explorer.begin_step(exploration.epsilon)
        if self._boltzmann_sampler:
            self._boltzmann_sampler.begin_step(exploration.boltzmann_std)
        inputs = self._inputs
        rewards = np.zeros(len(inputs))
        network_actions = []
        tick_actions = []
        for tick in range(tick_count):
            network_actions.append(self._select_actions(inputs))
            tick_actions.append(plan.action_mapping.apply(network_actions[-1], inputs))
            self._simulator.send_actions(tick_actions[-1])
            if on_wait and tick == tick_count - 1:
                on_wait()
            step = self._simulator.receive_step()
            rewards += step.rewards
            inputs = step.inputs
        if not np.isfinite(inputs.sum() + rewards.sum()):
            raise OntickError(f"task {plan.config.task!r} gave an observation or a reward that is not finite")
        transitions = self._transition_builder.add_step(
            inputs=self._inputs,
            network_actions=network_actions[0],
            action_changes=tick_actions[0] - self._previous_actions,
            # A stop truncates the episode. Its target bootstraps, so the charge for the rest stays out.
            rewards=rewards - step.stop_rewards,
            next_inputs=inputs,
            done=step.done,
            terminated=step.terminated,
        )
        self._episode_returns += rewards
        self._inputs = inputs
        self._previous_actions = tick_actions[-1]
        done_indices = step.done.nonzero()[0].tolist()
        episodes = [
            Episode(float(self._episode_returns[index]), int(step.time_ns[index]) / 1e9)
            for index in done_indices
        ]
        if done_indices:
            self._start_episodes(done_indices)
        return Experience(transitions, episodes, len(inputs), len(inputs) * tick_count)

    def close(self) -> None:
        """Release the simulator."""
        self._simulator.close()

    def _select_actions(self, inputs: Array) -> Array:
        learner = self._learner
        if self._boltzmann_sampler:
            coefficients = learner.run_network(learner.network.compute_spline_coefficients, inputs)
            policy_actions = self._boltzmann_sampler.sample_actions(coefficients)[:, None]
        else:
            policy_actions = learner.compute_greedy_actions(inputs)
        return self._explorer.perturb_actions(policy_actions)

    def _start_episodes(self, env_indices: list[int]) -> None:
        seeds = {}
        for env_index in env_indices:
            seeds[env_index] = derive_episode_seed(
                self._plan.config.seed, SeedNamespace.TRAINING, self.episodes_started
            )
            self._explorer.reset(env_index)
            self.episodes_started += 1
        self._episode_returns[env_indices] = 0
        self._previous_actions[env_indices] = np.nan
        self._inputs[env_indices] = self._simulator.reset(seeds)
