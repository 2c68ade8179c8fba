"""PyBullet's four walkers, which head for a target 1 km along x."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.arrays import Array, clip_array
from ...core.policy.channels import Channel
from ..environment.task import StepInput, Task
from ..physics.pybullet import MAX_WORLD_COUNT, WORLD_BYTES
from ..physics.pybullet.batched_physics import BulletPhysics, BulletVisualization
from ..physics.pybullet.builtin_models import PERIOD_S, BuiltinModel, BuiltinState

TARGET_M = 1000.0
_JOINT_SPEED_SCALE = 0.1
_SPEED_SCALE = 0.3


@dataclass(frozen=True, kw_only=True)
class Walker:
    """The constants of one walker, which match those of `pybullet-envs-gymnasium`."""

    file_name: str
    peak_torques: Mapping[str, float]
    feet: tuple[str, ...]
    part_count: int
    """How many parts the centre is the mean of. The reference counts the floor, at the origin, as one."""
    height_m: float
    min_height_m: float
    max_pitch: float = math.inf
    alive_reward: float = 1.0
    effort_weight: float = 1.0
    extent_m: float = 2.4

    def create_task(self) -> Task:
        """Return the task."""
        model = BuiltinModel(
            file_name=self.file_name,
            joints=tuple(self.peak_torques),
            peak_torques=self.peak_torques,
            start_ranges=dict.fromkeys(self.peak_torques, (-0.1, 0.1)),
            torso="torso",
            has_ground=True,
            feet=self.feet,
            compute_observations=self._compute_observations,
            compute_rewards=self._compute_rewards,
            max_substep_s=PERIOD_S / 4,
        )
        return Task(
            observations=self._create_channels(),
            actions=tuple(Channel(name, f"{peak:g} N m", -1, 1) for name, peak in self.peak_torques.items()),
            base_rate_hz=1 / PERIOD_S,
            episode_s=1000 * PERIOD_S,
            terminal_reward=-1 - self.alive_reward,
            termination_ranges={
                "height_change": (self.min_height_m - self.height_m, math.inf),
                "pitch": (-self.max_pitch, self.max_pitch),
            },
            max_batch=MAX_WORLD_COUNT,
            bytes_per_env=WORLD_BYTES,
            physics=partial(BulletPhysics, model),
            figure=BulletVisualization(model, self.extent_m, 0.3 * self.extent_m),
        )

    def _create_channels(self) -> tuple[Channel, ...]:
        joints = [
            (Channel(f"{name}_travel", "1"), Channel(f"{name}_velocity", "10 rad/s"))
            for name in self.peak_torques
        ]
        return (
            Channel("height_change", "m"),
            Channel("target_sin", "1"),
            Channel("target_cos", "1"),
            *(Channel(f"velocity_{axis}", "m/0.3s") for axis in ("forward", "left", "up")),
            Channel("roll", "rad"),
            Channel("pitch", "rad"),
            *(channel for pair in joints for channel in pair),
            *(Channel(f"{foot}_contact", "1") for foot in self.feet),
        )

    def _compute_target_offset(self, state: BuiltinState) -> tuple[Array, Array]:
        centre = state.link_position_sum_xy / self.part_count
        return TARGET_M - centre[:, 0], -centre[:, 1]

    def _compute_observations(self, state: BuiltinState) -> Array:
        _, _, z, roll, pitch, yaw, *_ = state.torso.T
        vx, vy, vz = _SPEED_SCALE * state.torso[:, 6:].T
        x, y = self._compute_target_offset(state)
        bearing = np.arctan2(y, x) - yaw
        cos_yaw = np.cos(yaw)
        sin_yaw = np.sin(yaw)
        velocity = cos_yaw * vx + sin_yaw * vy, cos_yaw * vy - sin_yaw * vx, vz
        joints_end = 8 + 2 * len(self.peak_torques)
        observations = np.empty((len(z), joints_end + len(self.feet)))
        observations.T[:8] = z - self.height_m, np.sin(bearing), np.cos(bearing), *velocity, roll, pitch
        observations[:, 8:joints_end:2] = _normalize_positions(state)
        observations[:, 9:joints_end:2] = _JOINT_SPEED_SCALE * state.velocities
        observations[:, joints_end:] = state.foot_contacts
        return clip_array(observations, -5, 5)

    def _compute_rewards(
        self, previous_state: BuiltinState, state: BuiltinState, step: StepInput
    ) -> tuple[Array, Array]:
        actions = step.actions
        previous_distance_m = np.hypot(*self._compute_target_offset(previous_state))
        progress_m = previous_distance_m - np.hypot(*self._compute_target_offset(state))
        power = np.abs(actions * state.velocities) * (2 * _JOINT_SPEED_SCALE) + 0.1 * actions * actions
        is_at_limit = np.abs(_normalize_positions(state)) > 0.99
        costs = power * (self.effort_weight / len(self.peak_torques)) + 0.1 * is_at_limit
        is_upright = (state.torso[:, 2] > self.min_height_m) & (np.abs(state.torso[:, 4]) < self.max_pitch)
        return self.alive_reward + progress_m / np.maximum(step.dt_s, 1e-9) - costs.sum(axis=1), ~is_upright


def _normalize_positions(state: BuiltinState) -> Array:
    """Each joint's position, from -1 at one limit to 1 at the other."""
    low, high = state.position_limits
    travel: Array = (state.positions - low) * (2 / (high - low)) - 1
    return travel


def _create_limb_torques(side: str, peaks: Mapping[str, float]) -> dict[str, float]:
    return {f"{side}_{joint}": 0.41 * peak for joint, peak in peaks.items()}


_LEG = {"hip_x": 100, "hip_z": 100, "hip_y": 300, "knee": 200}
_ARM = {"shoulder1": 75, "shoulder2": 75, "elbow": 75}

HOPPER = Walker(
    file_name="hopper.xml",
    peak_torques={"thigh_joint": 75, "leg_joint": 75, "foot_joint": 75},
    feet=("foot",),
    part_count=11,
    height_m=1.25,
    min_height_m=0.8,
    max_pitch=1,
).create_task()

WALKER2D = Walker(
    file_name="walker2d.xml",
    peak_torques={
        f"{joint}{side}_joint": peak
        for side in ("", "_left")
        for joint, peak in (("thigh", 40), ("leg", 40), ("foot", 12))
    },
    feet=("foot", "foot_left"),
    part_count=17,
    height_m=1.25,
    min_height_m=0.8,
    max_pitch=1,
).create_task()

ANT = Walker(
    file_name="ant.xml",
    peak_torques={f"{joint}_{leg}": 250 for leg in (1, 2, 3, 4) for joint in ("hip", "ankle")},
    feet=("front_left_foot", "front_right_foot", "left_back_foot", "right_back_foot"),
    part_count=22,
    height_m=0.75,
    min_height_m=0.26,
).create_task()

HUMANOID = Walker(
    file_name="humanoid_symmetric.xml",
    peak_torques=_create_limb_torques("abdomen", {"z": 100, "y": 100, "x": 100})
    | _create_limb_torques("right", _LEG)
    | _create_limb_torques("left", _LEG)
    | _create_limb_torques("right", _ARM)
    | _create_limb_torques("left", _ARM),
    feet=("right_foot", "left_foot"),
    part_count=31,
    height_m=0.8,
    min_height_m=0.78,
    alive_reward=2,
    effort_weight=4.25,
).create_task()
