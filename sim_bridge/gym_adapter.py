"""A task as a Gymnasium environment, single or vectorized, so that other libraries can train on it."""

import os
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from ..core.arrays import Array
from ..core.config.conversion import convert_settings, project_fields
from ..core.config.types import Rate, describe_field
from ..core.errors import BadInput
from ..core.files import PathLike
from ..core.pipeline.injection import Injection
from ..core.policy.channels import get_bounds
from ..core.policy.levels import convert_levels_to_actions
from .environment.options import (
    DynamicsNoise,
    EngineSetting,
    GroundFriction,
    HeldCommands,
    JointFrictionScale,
    MassScale,
    MotorScale,
    PushForce,
    TaskOptions,
)
from .environment.rollout import Rollout, create_interface
from .rendering.renderer import Renderer, get_visualization
from .tasks import registry


class GymConfig(Injection, frozen=True, kw_only=True):
    """The keyword arguments of `gymnasium.make`."""

    rate_hz: Annotated[Rate | None, describe_field("control rate; default: the task's base rate")] = None
    dynamics_noise: DynamicsNoise = 0.0
    engine: EngineSetting = None
    command: HeldCommands = {}  # noqa: RUF012 (msgspec copies it)
    mass_scale: MassScale = None
    motor_scale: MotorScale = None
    joint_friction_scale: JointFrictionScale = None
    ground_friction: GroundFriction = None
    push_force_n: PushForce = None


class TaskVectorEnv(gymnasium.vector.VectorEnv[Array, Array, Array]):
    """`num_envs` episodes in one batch. An episode that ends is reset by the next `step`.

    An observation is the task's channels, its commands and, under delay, the action history.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self, num_envs: int = 1, task: PathLike | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        if task is None:
            raise BadInput("ontick/Task-v0 needs task=FILE")
        config = convert_settings(settings, GymConfig)
        self._task = registry.load_task(os.fspath(task), project_fields(config, TaskOptions))
        rate_hz = config.rate_hz or self._task.base_rate_hz
        interface = create_interface(self._task, config)
        self._rollout = Rollout(self._task, interface, rate_hz, num_envs, config)
        self._renderer: Renderer | None = None
        self._low, self._high = get_bounds(self._task.actions)
        origins = [self._task.action_origins.get(action.name, 0) for action in self._task.actions]
        self._origins = np.array(origins, np.float32)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": rate_hz}
        self.single_observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (interface.width,), np.float32)
        self.single_action_space = self._create_action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start every episode. With `seed`, environment i gets the seed `seed + i`."""
        super().reset(seed=seed)
        for env_index in range(self.num_envs):
            self._rollout.reset(env_index, self._draw_seed() if seed is None else seed + env_index)
        return self._rollout.get_inputs(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Advance by one period. An environment that was done ignores its action, and is reset."""
        environment = self._rollout.environment
        was_done = environment.done
        rewards = self._rollout.step(self._to_task_actions(actions))
        for env_index in np.flatnonzero(was_done).tolist():
            self._rollout.reset(env_index, self._draw_seed())
        terminated = environment.terminated.copy()
        return self._rollout.get_inputs(), rewards, terminated, environment.done & ~terminated, {}

    def render(self) -> Any:
        """Return an RGB frame of each environment, if `render_mode` is set."""
        if self.render_mode is None:
            return None
        self._renderer = self._renderer or Renderer(get_visualization(self._task))
        physics = self._rollout.environment.physics
        return tuple(self._renderer.render_frame(physics.get_pose(index)) for index in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Release the simulator and the renderer."""
        self._rollout.close()
        if self._renderer:
            self._renderer.close()

    def _create_action_space(self) -> gymnasium.Space[Any]:
        levels = self._task.levels
        if not levels:
            return gymnasium.spaces.Box(self._low - self._origins, self._high - self._origins)
        if len(self._low) == 1:
            return gymnasium.spaces.Discrete(levels)
        return gymnasium.spaces.MultiDiscrete([levels] * len(self._low))

    def _to_task_actions(self, actions: Array) -> Array:
        actions = np.asarray(actions, np.float32).reshape(self.num_envs, len(self._low))
        if self._task.levels:
            level_values: Array = convert_levels_to_actions(actions, self._task.levels, self._low, self._high)
            return level_values
        return actions + self._origins

    def _draw_seed(self) -> int:
        return int(self.np_random.integers(2**63))


class TaskEnv(gymnasium.Env[Array, Any]):
    """A `TaskVectorEnv` of one environment, behind Gymnasium's single-environment interface."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, task: PathLike | None = None, render_mode: str | None = None, **settings: Any) -> None:
        self._vector_env = TaskVectorEnv(1, task, render_mode, **settings)
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": self._vector_env.metadata["render_fps"]}
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode."""
        super().reset(seed=seed)
        self._vector_env.np_random = self.np_random
        observations, _ = self._vector_env.reset(seed=seed)
        return observations[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Advance by one period."""
        observations, rewards, terminated, truncated, _ = self._vector_env.step(action)
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        """Return an RGB frame, if `render_mode` is set."""
        frames = self._vector_env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        """Release the simulator and the renderer."""
        self._vector_env.close()
