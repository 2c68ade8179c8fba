"""One pole, and two, on a cart: PyBullet's InvertedPendulum and InvertedDoublePendulum."""

import math
from functools import partial

import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel
from ..environment.task import StepInput, Task
from ..physics.pybullet.batched_physics import BulletPhysics, BulletVisualization
from ..physics.pybullet.builtin_models import PERIOD_S, BuiltinModel, BuiltinState

_MAX_ANGLE_RAD = 0.2
_CART_CHANNELS = (Channel("position", "m"), Channel("velocity", "m/s"))


def _create_hinge_channels(name: str) -> tuple[Channel, ...]:
    return Channel(f"{name}_cos", "1"), Channel(f"{name}_sin", "1"), Channel(f"{name}_velocity", "rad/s")


def _observe_cart(state: BuiltinState) -> list[Array]:
    return [state.positions[:, 0], state.velocities[:, 0]]


def _observe_hinge(state: BuiltinState, joint_index: int) -> list[Array]:
    angle = state.positions[:, joint_index]
    return [np.cos(angle), np.sin(angle), state.velocities[:, joint_index]]


def _observe_single(state: BuiltinState) -> Array:
    return np.array([*_observe_cart(state), *_observe_hinge(state, 1)]).T


def _observe_double(state: BuiltinState) -> Array:
    return np.array(
        [*_observe_cart(state), state.torso[:, 0], *_observe_hinge(state, 1), *_observe_hinge(state, 2)]
    ).T


def _score_single(_: BuiltinState, state: BuiltinState, step: StepInput) -> tuple[Array, Array]:
    return np.ones(len(step.dt_s)), np.abs(state.positions[:, 1]) > _MAX_ANGLE_RAD


def _score_double(_: BuiltinState, state: BuiltinState, step: StepInput) -> tuple[Array, Array]:
    tip_position = state.torso[:, 0]
    tip_height = state.torso[:, 2] + 0.3
    return 10 - 0.01 * tip_position**2 - (tip_height - 2) ** 2, tip_height <= 1


def _create_task(
    model: BuiltinModel,
    observations: tuple[Channel, ...],
    extent_m: float,
    termination_ranges: dict[str, tuple[float, float]],
) -> Task:
    return Task(
        termination_ranges=termination_ranges,
        observations=observations,
        actions=(Channel("force", f"{model.peak_torques['slider']:g} N", -1, 1),),
        base_rate_hz=1 / PERIOD_S,
        episode_s=1000 * PERIOD_S,
        physics=partial(BulletPhysics, model),
        figure=BulletVisualization(model, extent_m, 0.3 * extent_m),
    )


SINGLE = _create_task(
    BuiltinModel(
        file_name="inverted_pendulum.xml",
        joints=("slider", "hinge"),
        peak_torques={"slider": 100},
        start_ranges={"hinge": (-0.1, 0.1)},
        compute_observations=_observe_single,
        compute_rewards=_score_single,
        max_substep_s=PERIOD_S,
    ),
    (*_CART_CHANNELS, *_create_hinge_channels("pole")),
    extent_m=1.6,
    termination_ranges={"pole_sin": (-math.sin(_MAX_ANGLE_RAD), math.sin(_MAX_ANGLE_RAD))},
)

DOUBLE = _create_task(
    BuiltinModel(
        file_name="inverted_double_pendulum.xml",
        joints=("slider", "hinge", "hinge2"),
        peak_torques={"slider": 200},
        start_ranges={"hinge": (-0.1, 0.1), "hinge2": (-0.1, 0.1)},
        torso="pole2",
        compute_observations=_observe_double,
        compute_rewards=_score_double,
        max_substep_s=PERIOD_S,
    ),
    (
        *_CART_CHANNELS,
        Channel("upper_position", "m"),
        *_create_hinge_channels("lower"),
        *_create_hinge_channels("upper"),
    ),
    extent_m=1.9,
    termination_ranges={},  # the tip's height is not observed
)
