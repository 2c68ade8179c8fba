"""A task: physics, channels, reward and termination."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from msgspec.structs import replace

from ...core.arrays import Array
from ...core.pipeline.commands import CommandSchedule
from ...core.policy.channels import Channel, Command, validate_channels
from ...core.policy.contract import Phase


class StepInput(NamedTuple):
    """The inputs of one physics step. The first axis of each array is the environment."""

    actions: Array
    previous_actions: Array
    """The actions that were in force until `actions` arrived."""
    setpoints: Array
    dt_s: Array
    """Each environment's step duration: at most the base period, and possibly zero."""


class Physics(Protocol):
    """A batch of one mechanism. It is independent of rates, delays and time limits."""

    state_dim: int
    """The number of values that `perturb_state` takes for each environment."""
    truncated: Array
    """Environments that the physics ended at its own time limit, which is not a termination."""
    reached_goal: Array
    """Environments whose termination is a success."""

    def reset(self, env_index: int, rng: np.random.Generator) -> Array | None:
        """Start an episode. Return the action to apply until the first one arrives, or None for zero."""

    def advance(self, step: StepInput) -> tuple[Array, Array]:
        """Return the rewards, as if the step had lasted a base period, and which episodes ended."""

    def get_observations(self) -> Array:
        """Return the [batch, observations] values."""

    def perturb_state(self, noise: Array) -> None:
        """Add [batch, state_dim] process noise to the state."""

    def get_pose(self, env_index: int) -> Array:
        """Return the flat float64 array from which the task's `Visualization` draws an environment."""

    def close(self) -> None:
        """Release the simulator."""


@runtime_checkable
class SignalSource(Protocol):
    """Physics that computes named signals besides its observations."""

    reward_terms: Mapping[str, Array]
    """The parts of the last step's rewards, by label."""

    def get_signals(self) -> Mapping[str, Array]:
        """Return every signal's [batch] values after the last step."""


class TrackedSignal(NamedTuple):
    """A signal or an observation that should equal `scale` times a command."""

    name: str
    unit: str
    scale: float = 1.0


class Visualization(Protocol):
    """How a task is drawn."""

    @property
    def extent_m(self) -> float:
        """The height of the scene that the camera must show."""

    def create_scene(self, client_id: int) -> Callable[[Array], Array]:
        """Add shapes to a PyBullet client. The result sets a pose, and returns the camera's target."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """Rewards are per base period, whatever the rate; `terminal_reward` is paid once."""

    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    base_rate_hz: float
    episode_s: float
    physics: Callable[[int], Physics]
    """Creates a batch of the given size."""
    commands: tuple[Command, ...] = ()
    zero_command_fraction: float = 0.0
    """The probability that a draw sets every command to zero."""
    held_commands: Mapping[str, float] = field(default_factory=dict)
    """Commands that keep one value in place of being drawn."""
    policy_clocks: tuple[Phase, ...] = ()
    """Clocks that a policy for this task computes itself, and takes as inputs."""
    action_increments: Mapping[str, float] = field(default_factory=dict)
    """For a fixed robot whose joints all have position drives: the error at which each drive saturates."""
    action_origins: Mapping[str, float] = field(default_factory=dict)
    """The default pose of each action that other libraries see as an offset from it."""
    levels: int | None = None
    """The number of evenly spaced values of an action, in a task with a discrete action space."""
    terminal_reward: float = 0.0
    ends_at_goal: bool = False
    """Whether every termination is a success."""
    stopped_reward: float = 0.0
    """Charged for the rest of an episode that is stopped, so that stopping never raises the return."""
    fixed_step: bool = False
    """Whether the physics advances only by whole base periods."""
    physics_hz: float | None = None
    """The minimum rate of the physics, if that is above the base rate."""
    max_batch: int = 1024
    bytes_per_env: int = 0
    """The memory that each environment of a batch takes, if that is significant."""
    dynamics_noise: float = 0.0
    """Standard deviation of the process noise on each state variable over a base period."""
    termination_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The ranges of signals or observations outside which the physics terminates. They explain a failure."""
    tracked_signals: Mapping[str, TrackedSignal] = field(default_factory=dict)
    """What follows each command. Results give its distance from the command."""
    signal_units: Mapping[str, str] = field(default_factory=dict)
    """For a task file: the unit of each signal."""
    reward_terms: Mapping[str, Callable[[Mapping[str, Array]], Array | None]] = field(default_factory=dict)
    """For a task file: each term as a function of signals, which gives None if one is missing."""
    nominal_dynamics: Mapping[str, float] = field(default_factory=dict)
    """For a task file: the quantities that an evaluation can fix, such as `mass_scale`, and their values."""
    moving_mass_kg: float = 0.0
    """For a task file: the mass of the links that can move."""
    figure: Visualization | None = None
    files: tuple[Path, ...] = ()
    """The user's files that define the task. A study's result is stale once one of them has changed."""

    def __post_init__(self) -> None:
        validate_channels(self.observations + self.commands, self.actions)

    @cached_property
    def channel_signals(self) -> tuple[Channel, ...]:
        """The signals that every task has: its observations, its commands, and each action as NAME_action."""
        actions = (replace(action, name=f"{action.name}_action") for action in self.actions)
        return (*self.observations, *self.commands, *actions)

    @property
    def command_schedule(self) -> CommandSchedule:
        """The set-points that episodes of this task are run with."""
        return CommandSchedule(
            ranges=self.commands, zero_fraction=self.zero_command_fraction, held=dict(self.held_commands)
        )
