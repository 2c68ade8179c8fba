"""A task behind the `Robot` interface."""

import threading
from typing import Annotated

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.config.types import Count, Seed, describe_field
from ...core.policy.channels import Name
from ...core.realtime.clock import now_ns
from ...core.transport.keys import ConnectionConfig
from ...robot_bridge.interface import StopMode
from ..environment.monitor import EpisodeMonitor
from ..environment.options import (
    DynamicsNoise,
    EngineSetting,
    GroundFriction,
    HeldCommands,
    JointFrictionScale,
    MassScale,
    MotorScale,
    PushForce,
)
from ..environment.task import Task
from ..environment.vector_env import VectorEnv
from ..rendering.video import PoseCallback
from .statistics import EpisodeResult

type Render = Annotated[bool, describe_field("show the robot in a window")]
type Video = Annotated[str | None, describe_field("write a video of the robot to this new .gif or .mp4 file")]


class SimConfig(ConnectionConfig, frozen=True, kw_only=True):
    """The settings of `ontick sim`."""

    name: Annotated[Name | None, describe_field("the robot's name in admin commands and recordings")] = None
    episodes: Annotated[Count | None, describe_field("how many to run; by default, until interrupted")] = None
    seed: Seed = 0
    dynamics_noise: DynamicsNoise = 0.0
    engine: EngineSetting = None
    command: HeldCommands = msgspec.field(default_factory=dict)
    mass_scale: MassScale = None
    motor_scale: MotorScale = None
    joint_friction_scale: JointFrictionScale = None
    ground_friction: GroundFriction = None
    push_force_n: PushForce = None
    render: Render = False
    video: Video = None


class SimulatedRobot:
    """Follows the wall clock. When it falls behind, it catches up under the action that was in force.

    `run_simulator` runs it with the settings in `config`, until `finished` is set.
    """

    simulated = True

    def __init__(
        self, task: Task, config: SimConfig, finished: threading.Event, capture_pose: PoseCallback
    ) -> None:
        self.observations = task.observations
        self.actions = task.actions
        self.command_schedule = task.command_schedule
        self.task = task
        self.config = config
        self.finished = finished
        self._capture_pose = capture_pose
        # Built before any session, so that loading the model costs no tick.
        self.environment = VectorEnv(task, task.base_rate_hz, batch_size=1)
        self.environment.reset(0, 0)
        self.monitor = EpisodeMonitor(self.environment)
        self.in_episode = False
        self.is_real_time = False
        self._episode_return = 0.0
        self._start_ns = 0

    def start_episode(self, seed: int) -> Array:
        """Reset the task with `seed`, and return its first observation."""
        self.environment.reset(0, seed)
        self.in_episode = True
        self._episode_return = 0.0
        self._start_ns = now_ns()
        return self._get_observation()

    def read(self) -> Array:
        """Return the observation at the present time."""
        self._advance_to_wall_clock()
        return self._get_observation()

    def apply(self, action: Array) -> None:
        """Put `action` in force from the present time."""
        self._advance_to_wall_clock()
        self.environment.apply(action)
        self._capture_pose(self.environment)

    def step(self, action: Array, delay_ns: int, jitter_ns: int) -> None:
        """Simulate one period of lockstep."""
        self._episode_return += self.environment.step(action[None], np.array([delay_ns]), jitter_ns)[0]
        self._capture_pose(self.environment)

    def stop(self, how: StopMode) -> None:
        """Pause the simulation until the next `start_episode`."""
        self.in_episode = False

    def finish_episode(self, stop_cause: str) -> EpisodeResult:
        """Return the result of the stopped episode, which failed by `stop_cause` if it had time left."""
        environment = self.environment
        stop_reward = environment.stop(np.ones(1, bool))[0]
        self.monitor.finish_episode(0, stop_cause)
        return EpisodeResult(
            episode_return=float(self._episode_return + stop_reward),
            failed=bool(environment.failed[0]),
            stopped=bool(environment.stopped[0]),
            simulated_ns=int(environment.time_ns[0]),
            wall_ns=now_ns() - self._start_ns,
        )

    def _get_observation(self) -> Array:
        observation: Array = self.environment.get_observations()[0]
        return observation

    def _advance_to_wall_clock(self) -> None:
        if self.in_episode and self.is_real_time:
            lag_ns = now_ns() - self._start_ns - int(self.environment.time_ns[0])
            duration_ns = self.environment.round_to_physics_steps(lag_ns)
            self._episode_return += self.environment.advance(duration_ns)[0]
