"""Fits a new network to a policy file whose weights it cannot take over, such as an adopted one."""

from contextlib import closing

import numpy as np

from ...core.arrays import ALL_ROWS, Array
from ...core.pipeline.injection import Injection
from ...core.pipeline.pipeline import Pipeline
from ...core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ...core.policy.channels import get_indices, get_names
from ...core.policy.levels import convert_actions_to_levels, convert_levels_to_actions
from ...core.policy.onnx_policy import Actor, Policy
from ...sim_bridge.environment.rollout import Rollout, match_task
from ..agent import Agent
from ..learning.learner import Learner
from ..plan import TrainingPlan

_STATE_COUNT = 20_000
_MAX_ENV_COUNT = 64
_ACTION_NOISE_STD = 0.2
"""In half ranges. The noise leads the teacher into the states from which it must recover."""
_ACTIONS_PER_STATE = 4
_UPDATE_COUNT = 3000
_UPDATES_PER_CALL = 100


def imitate_policy(
    plan: TrainingPlan, learner: Learner, teacher: Policy, rng: np.random.Generator
) -> dict[str, Array]:
    """Make the learner's greedy actions those of `teacher` in simulation. Return its checkpoint arrays.

    The reward of a one-step episode is minus the squared distance from the teacher's action. Its Q-function
    peaks at that action, so the ordinary update does the fit, for any head.
    """
    inputs, teacher_actions = _collect_demonstrations(plan, teacher, rng)
    inputs = np.repeat(inputs, _ACTIONS_PER_STATE, axis=0)
    teacher_actions = np.repeat(teacher_actions, _ACTIONS_PER_STATE, axis=0)
    actions = rng.uniform(-1, 1, teacher_actions.shape)
    if level_count := learner.network.head.level_count:
        actions = convert_levels_to_actions(convert_actions_to_levels(actions, level_count), level_count)
    rows = np.zeros((len(inputs), plan.layout.width), np.float32)
    transitions = plan.layout.split_columns(rows)
    transitions.inputs[:] = transitions.next_inputs[:] = inputs
    transitions.actions[:] = actions
    transitions.rewards[:, 0] = -0.5 * np.square(actions - teacher_actions).mean(axis=1)
    agent = Agent(plan, learner, rng, pinned_transitions=rows)
    for first_update in range(0, _UPDATE_COUNT, _UPDATES_PER_CALL):
        update_numbers = range(first_update + 1, first_update + _UPDATES_PER_CALL + 1)
        agent.run_updates(update_numbers, first_update / _UPDATE_COUNT)
    return agent.get_checkpoint_arrays()


def _collect_demonstrations(
    plan: TrainingPlan, teacher: Policy, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the new network's inputs along the teacher's episodes, and the teacher's actions in [-1, 1]."""
    config = plan.config
    mapping = plan.action_mapping
    env_count = min(_MAX_ENV_COUNT, plan.task.max_batch)
    adapter = _TeacherAdapter(plan, teacher, env_count)
    tick_count = plan.schedule.ticks_per_step * _STATE_COUNT // env_count
    all_inputs = []
    all_actions = []
    episode_count = 0
    with closing(
        Rollout(plan.task, plan.interface, plan.rate_hz, env_count, config, config.limits)
    ) as rollout:
        for tick in range(tick_count):
            for env_index in np.flatnonzero(rollout.environment.done).tolist():
                rollout.reset(
                    env_index, derive_episode_seed(config.seed, SeedNamespace.TRAINING, episode_count)
                )
                adapter.reset(env_index)
                episode_count += 1
            inputs = rollout.get_inputs()
            network_actions = mapping.compute_network_actions(adapter.compute_actions(inputs), inputs)
            if tick % plan.schedule.ticks_per_step == 0:
                all_inputs.append(inputs.copy())
                all_actions.append(network_actions)
                noise = _ACTION_NOISE_STD * rng.standard_normal(network_actions.shape, np.float32)
            actions = mapping.apply((network_actions + noise).clip(-1, 1), inputs)
            adapter.record_actions(actions)
            rollout.step(actions)
    return np.concatenate(all_inputs), np.concatenate(all_actions)


class _TeacherAdapter:
    """Runs a policy, with its own channel order, history and state, on the inputs of the plan's policy."""

    def __init__(self, plan: TrainingPlan, teacher: Policy, env_count: int) -> None:
        self._contract = contract = teacher.contract
        interface = plan.interface
        self._observation_indices, self._action_indices = match_task(
            plan.task, contract, plan.rate_hz, plan.config
        )
        self._command_indices = get_indices(contract.commands, get_names(interface.commands))
        self._command_columns = len(interface.observations) + np.arange(len(interface.commands))
        self._pipeline = Pipeline(contract, plan.rate_hz, env_count, Injection(), {}, draw_commands=False)
        self._actor = Actor(teacher, env_count)
        self._ticks = np.zeros(env_count, np.int64)

    def reset(self, env_index: int) -> None:
        self._pipeline.history.reset(env_index)
        self._actor.reset(env_index)
        self._ticks[env_index] = 0

    def compute_actions(self, inputs: Array) -> Array:
        self._pipeline.setpoints[:, self._command_indices] = inputs[:, self._command_columns]
        observations = inputs[:, self._observation_indices]
        teacher_inputs = self._pipeline.begin_tick(ALL_ROWS, self._ticks, observations, self._contract)
        return self._actor(ALL_ROWS, teacher_inputs)[:, self._action_indices]

    def record_actions(self, actions: Array) -> None:
        self._pipeline.finish_tick(ALL_ROWS, self._ticks, actions[:, np.argsort(self._action_indices)])
        self._ticks += 1
