"""Gymnasium's Acrobot-v1, with the equations of Sutton and Barto's book.

Each link is 1 m and 1 kg, with its center of mass halfway along and an inertia of 1 kg m^2.
"""

import numpy as np

from ...core.arrays import Array, clip_array
from ...core.policy.channels import Channel
from ..environment.task import Task
from ..physics.equations import Equations
from ..rendering.planar_figure import BLUE, GREY, ORANGE, PlanarFigure, Rod, compute_rod_end

GRAVITY = 9.8
MAX_SPEEDS = np.array([[4 * np.pi], [9 * np.pi]])


def _compute_derivatives(state: Array, torque: Array) -> Array:
    """Return the [4, batch] derivative of `state`, from M(q) q'' = b(q, q') for the two joints."""
    shoulder, elbow, shoulder_velocity, elbow_velocity = state
    elbow_cos = np.cos(elbow)
    coupling = 0.5 * np.sin(elbow)
    shoulder_inertia = 3.5 + elbow_cos
    cross_inertia = 1.25 + 0.5 * elbow_cos
    elbow_inertia = 1.25
    elbow_gravity_torque = 0.5 * GRAVITY * np.sin(shoulder + elbow)
    shoulder_torque = (
        coupling * elbow_velocity * (elbow_velocity + 2 * shoulder_velocity)
        - 1.5 * GRAVITY * np.sin(shoulder)
        - elbow_gravity_torque
    )
    elbow_torque = torque - coupling * shoulder_velocity**2 - elbow_gravity_torque
    determinant = shoulder_inertia * elbow_inertia - cross_inertia * cross_inertia
    shoulder_acceleration = (elbow_inertia * shoulder_torque - cross_inertia * elbow_torque) / determinant
    elbow_acceleration = (shoulder_inertia * elbow_torque - cross_inertia * shoulder_torque) / determinant
    return np.array([shoulder_velocity, elbow_velocity, shoulder_acceleration, elbow_acceleration])


def _step(state: Array, action: Array, dt_s: Array, _: Array) -> tuple[Array, Array, Array]:
    """Take one step of the classical Runge-Kutta method."""
    k1 = _compute_derivatives(state, action[0])
    k2 = _compute_derivatives(state + dt_s / 2 * k1, action[0])
    k3 = _compute_derivatives(state + dt_s / 2 * k2, action[0])
    k4 = _compute_derivatives(state + dt_s * k3, action[0])
    state = state + dt_s / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    state[2:] = clip_array(state[2:], -MAX_SPEEDS, MAX_SPEEDS)
    tip_height_m = -np.cos(state[0]) - np.cos(state[0] + state[1])
    return state, np.full(len(dt_s), -1.0), tip_height_m > 1


def _compute_observations(state: Array) -> Array:
    cos = np.cos(state[:2])
    sin = np.sin(state[:2])
    return np.array([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])


def _compute_rods(state: Array) -> list[Rod]:
    elbow = compute_rod_end((0, 0), 1, np.pi - state[0])
    return [
        Rod((-2, 1), (2, 1), 0.015, GREY),
        Rod((0, 0), elbow, 0.07, BLUE),
        Rod(elbow, compute_rod_end(elbow, 1, np.pi - state[0] - state[1]), 0.07, ORANGE),
    ]


TASK = Task(
    observations=(
        *(Channel(f"{joint}_{part}", "1") for joint in ("shoulder", "elbow") for part in ("cos", "sin")),
        Channel("shoulder_velocity", "rad/s"),
        Channel("elbow_velocity", "rad/s"),
    ),
    actions=(Channel("torque", "N m", -1, 1),),
    levels=3,
    base_rate_hz=5,
    episode_s=100,
    terminal_reward=1,
    ends_at_goal=True,
    stopped_reward=-1,
    physics=Equations(lambda rng: rng.uniform(-0.1, 0.1, 4).astype(np.float32), _step, _compute_observations),
    figure=PlanarFigure(_compute_rods, extent_m=4.6),
)
