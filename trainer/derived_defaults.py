"""Training settings for a task file, derived from its size, its kind and a sample of its rewards.

Nothing here depends on a timing, so one seed gives one result.
"""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.pipeline.injection import Injection
from ..core.policy.channels import get_bounds
from ..sim_bridge.environment.rollout import Rollout, create_interface
from ..sim_bridge.environment.task import Task
from ..sim_bridge.task_file.yaml_writer import round_significant

DEFAULT_LEARNER = "naf-spline"

_SAMPLE_ENV_COUNT = 16
_SAMPLE_STEP_COUNT = 50
_TARGET_VALUE_SCALE = 3.0
"""The scaled value of receiving the random policy's RMS reward for ever."""
_MIN_LARGE_ACTION_DIM = 6

_COMMON_SETTINGS = {
    "learner": DEFAULT_LEARNER,
    "eta": 0.85,
    "optimiser": "muon",
    "learning_rate": 5e-3,
    "anneal": 0.95,
    "deploy_target": True,
    "epsilon": 0.0,
    "max_stalled_evaluations": 5,
}


class _Recipe(NamedTuple):
    """Steps are base periods, summed over all environments."""

    env_count: int
    step_count: int
    steps_per_update: int
    batch_size: int
    buffer_steps: int
    layer_width: int
    discount_s: float
    tau: float
    boltzmann_std: tuple[float, float]
    relative_rate_penalty: float
    """`action_rate_penalty`, as a fraction of the scaled RMS reward."""


_POSITIONING = _Recipe(
    env_count=64,
    step_count=400_000,
    steps_per_update=16,
    batch_size=256,
    buffer_steps=400_000,
    layer_width=128,
    discount_s=0.2,
    tau=0.1,
    boltzmann_std=(0.35, 0.15),
    relative_rate_penalty=0.2,
)
_SMALL_DYNAMIC = _POSITIONING._replace(
    steps_per_update=24, layer_width=64, discount_s=1.0, relative_rate_penalty=0.7
)
_LARGE_DYNAMIC = _SMALL_DYNAMIC._replace(
    env_count=256,
    step_count=1_800_000,
    steps_per_update=48,
    batch_size=512,
    buffer_steps=150_000,
    layer_width=128,
    discount_s=0.3,
    boltzmann_std=(0.35, 0.1),
    tau=0.2,
)


def derive_training_defaults(task: Task) -> dict[str, Any]:
    """Return the `TrainConfig` keys with which `DEFAULT_LEARNER` trains on `task`."""
    if task.action_increments:
        recipe = _POSITIONING
    else:
        recipe = _SMALL_DYNAMIC if len(task.actions) < _MIN_LARGE_ACTION_DIM else _LARGE_DYNAMIC
    period_s = 1 / task.base_rate_hz
    env_count = min(recipe.env_count, task.max_batch)
    discount_s = max(recipe.discount_s, 4 * period_s)
    discount_steps = discount_s / period_s
    rewards = _sample_random_rewards(task)
    rms_reward = float(np.sqrt(np.mean(rewards**2))) or 1.0
    scaled_rms_reward = _TARGET_VALUE_SCALE / discount_steps
    settings = {
        "train_s": recipe.step_count * period_s,
        "warmup_s": 4 * recipe.batch_size * period_s,
        "memory_s": recipe.buffer_steps * period_s,
        "updates_per_s": task.base_rate_hz / recipe.steps_per_update,
        "discount_s": discount_s,
        "horizon_s": period_s,  # longer returns include the exploration's noise, and cost precision
        "reward_scale": scaled_rms_reward / rms_reward,
        # A termination must not be worth more than continuing at a negative reward.
        "end_penalty": max(0.0, -float(rewards.mean())) * discount_steps,
        "action_rate_penalty": recipe.relative_rate_penalty * scaled_rms_reward,
        "tau": recipe.tau,
        "boltzmann_std": recipe.boltzmann_std[0],
        "final_boltzmann_std": recipe.boltzmann_std[1],
    }
    # Rounding keeps the saved config readable, and the same on a processor that rounds differently.
    rounded_settings = {key: round_significant(value, 3) for key, value in settings.items()}
    sizes = {
        "envs": env_count,
        "eval_episodes": min(env_count, 64),
        "batch_size": recipe.batch_size,
        "hidden": [recipe.layer_width] * 2,
        "max_increment": dict(task.action_increments) or None,
    }
    return _COMMON_SETTINGS | rounded_settings | sizes


def derive_live_defaults(task: Task, *, is_fine_tuning: bool) -> dict[str, Any]:
    """Return the keys that differ on a robot, where experience is scarce and there is time for updates."""
    period_s = 1 / task.base_rate_hz
    settings = {
        "train_s": 720.0,
        "warmup_s": 5.0,
        "evaluations": 4,
        "eval_episodes": 3,
        "updates_per_s": 20.0,
        "batch_size": 128,
        "learning_rate": 3e-3,
        "anneal": 0.8,
        # Without random starts, a large gap keeps the first policy from being unlearned. Longer returns, over
        # noise that is correlated for as long, show an action's effect instead.
        "eta": 0.2,
        "horizon_s": round_significant(3 * period_s),
        "ou_time_s": round_significant(3 * period_s),
        "ou_std": 0.4,
        "final_ou_std": 0.1,
        "boltzmann_std": 0.0,
    }
    if is_fine_tuning:
        settings |= {"train_s": 210.0, "warmup_s": 10.0, "evaluations": 2}
        settings |= {"learning_rate": 1e-3, "ou_std": 0.2, "final_ou_std": 0.05}
    return settings


def _sample_random_rewards(task: Task) -> Array:
    """Return the rewards of the first steps of a uniformly random policy."""
    env_count = min(_SAMPLE_ENV_COUNT, task.max_batch)
    low, high = get_bounds(task.actions)
    rng = np.random.default_rng(0)
    rewards = []
    injection = Injection()
    with closing(
        Rollout(task, create_interface(task, injection), task.base_rate_hz, env_count, injection)
    ) as rollout:
        environment = rollout.environment
        for env_index in range(env_count):
            rollout.reset(env_index, seed=env_index)
        for _ in range(_SAMPLE_STEP_COUNT):
            was_running = ~environment.done
            rollout.get_inputs()
            step_rewards = rollout.step(rng.uniform(low, high, (env_count, len(low))).astype(np.float32))
            rewards.append((step_rewards - task.terminal_reward * environment.terminated)[was_running])
    return np.concatenate(rewards)
