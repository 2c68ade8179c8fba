"""Gymnasium's Pendulum-v1: a 1 kg, 1 m rod whose motor is too weak to lift it in one swing."""

import numpy as np

from ...core.arrays import Array, clip_array
from ...core.policy.channels import Channel
from ..environment.task import Task
from ..physics.equations import Equations
from ..rendering.planar_figure import BLUE, GREY, PlanarFigure, Rod, compute_rod_end

GRAVITY = 10.0
MAX_SPEED = 8.0
MAX_TORQUE = 2.0


def _compute_cost[T: (Array, float)](angle: T, velocity: T, torque: T) -> T:
    cost: T = angle * angle + 0.1 * velocity * velocity + 0.001 * torque * torque
    return cost


def _step(state: Array, action: Array, dt_s: Array, _: Array) -> tuple[Array, Array, Array]:
    angle, velocity = state
    torque = action[0]
    wrapped_angle = (angle + np.pi) % (2 * np.pi) - np.pi
    reward = -_compute_cost(wrapped_angle, velocity, torque)
    velocity = velocity + (1.5 * GRAVITY * np.sin(angle) + 3 * torque) * dt_s
    velocity = clip_array(velocity, -MAX_SPEED, MAX_SPEED)
    return np.array([angle + velocity * dt_s, velocity]), reward, np.zeros(len(dt_s), bool)


def _compute_observations(state: Array) -> Array:
    angle, velocity = state
    return np.array([np.cos(angle), np.sin(angle), velocity])


def _compute_rods(state: Array) -> list[Rod]:
    return [
        Rod((0, 0), compute_rod_end((0, 0), 1, -state[0]), 0.06, BLUE),
        Rod((0, 0), (0, 0.01), 0.09, GREY),
    ]


TASK = Task(
    observations=(Channel("angle_cos", "1"), Channel("angle_sin", "1"), Channel("angular_velocity", "rad/s")),
    actions=(Channel("torque", "N m", -MAX_TORQUE, MAX_TORQUE),),
    base_rate_hz=20,
    episode_s=10,
    stopped_reward=-_compute_cost(np.pi, MAX_SPEED, MAX_TORQUE),
    physics=Equations(
        start=lambda rng: rng.uniform([-np.pi, -1], [np.pi, 1]),
        step=_step,
        observe=_compute_observations,
    ),
    figure=PlanarFigure(_compute_rods, extent_m=2.5),
)
