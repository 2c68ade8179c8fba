"""The pipeline's stage for learning on a robot: bounded, slew-limited noise, and rests."""

import math

import msgspec
import numpy as np

from ..arrays import Array, Rows, clip_array
from ..policy.channels import NeutralAction
from .exploration_config import ExplorationConfig

MAX_STD_COUNT = 2
"""The noise is clipped to this many standard deviations."""
REST_BLEND_S = 0.5
"""The duration of the blend between the policy's action and the neutral one."""


class ActionExplorer:
    """Adds Ornstein-Uhlenbeck noise to the actions in one `row` of a batch.

    Every change, including one of `config`, is limited on each tick, so none makes the action jump.
    """

    def __init__(
        self,
        config: ExplorationConfig,
        row: int,
        batch_size: int,
        neutral_action: NeutralAction,
        rate_hz: float,
        rng: np.random.Generator,
    ) -> None:
        self.config = config
        self.row = row
        self._row_indices = np.arange(batch_size)
        self._neutral_action = neutral_action
        self._period_s = 1 / rate_hz
        self._rng = rng
        self._unit_noise = np.zeros(len(config.std))
        self._offsets = np.zeros(len(config.std))
        self._rest_weight = 0.0
        self._rest_action = np.zeros(len(config.std))
        self._has_ended = False

    @property
    def is_finished(self) -> bool:
        """Whether `end_exploration` was called, and the actions have returned to the policy's."""
        return self._has_ended and not (self._rest_weight or self._offsets.any())

    def end_exploration(self) -> None:
        """Let the noise and any rest fade out."""
        zeros = (0.0,) * len(self.config.std)
        self.config = msgspec.structs.replace(self.config, std=zeros, is_resting=False)
        self._has_ended = True

    def set_config(self, config: ExplorationConfig) -> None:
        """Continue with `config`, also after `end_exploration`."""
        self.config = config
        self._has_ended = False

    def reset(self, observation: Array) -> None:
        """Start an episode, whose first observation is `observation`."""
        self._offsets[:] = 0
        self._rest_weight = float(self.config.is_resting)
        self._rest_action = self._neutral_action(observation)

    def record_observations(self, rows: Rows, observations: Array) -> None:
        """Take a tick's observations. A rest holds the position at which it began."""
        if self.config.is_resting and not self._rest_weight:
            for index in self._find_indices(rows):
                self._rest_action = self._neutral_action(observations[index])

    def perturb_actions(self, rows: Rows, actions: Array) -> Array:
        """Return a copy of the [rows, action_dim] `actions`, in which this explorer's row is perturbed."""
        actions = actions.copy()
        for index in self._find_indices(rows):
            self._advance_tick()
            if self._rest_weight:
                # An action without a known neutral value stays the policy's.
                actions[index] += self._rest_weight * np.nan_to_num(self._rest_action - actions[index])
            actions[index] += self._offsets
        return actions

    def _find_indices(self, rows: Rows) -> Array:
        return np.flatnonzero(self._row_indices[rows] == self.row)

    def _advance_tick(self) -> None:
        config = self.config
        correlation = math.exp(-self._period_s / config.time_s)
        innovations = math.sqrt(1 - correlation**2) * self._rng.standard_normal(len(self._unit_noise))
        self._unit_noise = correlation * self._unit_noise + innovations
        targets = clip_array(self._unit_noise, -MAX_STD_COUNT, MAX_STD_COUNT) * config.std
        max_change = self._period_s * np.array(config.slew_per_s)
        self._offsets = clip_array(targets, self._offsets - max_change, self._offsets + max_change)
        weight_change = self._period_s / REST_BLEND_S * (1 if config.is_resting else -1)
        self._rest_weight = min(max(self._rest_weight + weight_change, 0.0), 1.0)
