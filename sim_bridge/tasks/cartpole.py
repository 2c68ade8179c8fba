"""Gymnasium's CartPole-v1 (Barto, Sutton and Anderson, 1983)."""

import math

import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel
from ..environment.task import Task
from ..physics.equations import Equations
from ..rendering.planar_figure import BLUE, GREY, ORANGE, PlanarFigure, Rod, compute_rod_end

GRAVITY = 9.8
POLE_KG = 0.1
TOTAL_KG = 1.1
HALF_POLE_M = 0.5
MAX_POSITION_M = 2.4
MAX_ANGLE_RAD = math.radians(12)


def _step(state: Array, action: Array, dt_s: Array, _: Array) -> tuple[Array, Array, Array]:
    _, velocity, angle, angular_velocity = state
    cos = np.cos(angle)
    sin = np.sin(angle)
    centrifugal_force = POLE_KG * HALF_POLE_M * angular_velocity * angular_velocity * sin
    specific_force = (action[0] + centrifugal_force) / TOTAL_KG
    effective_length_m = HALF_POLE_M * (4 / 3 - POLE_KG / TOTAL_KG * cos * cos)
    angular_acceleration = (GRAVITY * sin - cos * specific_force) / effective_length_m
    acceleration = specific_force - POLE_KG * HALF_POLE_M / TOTAL_KG * angular_acceleration * cos
    state = state + dt_s * np.array([velocity, acceleration, angular_velocity, angular_acceleration])
    terminated = (np.abs(state[0]) > MAX_POSITION_M) | (np.abs(state[2]) > MAX_ANGLE_RAD)
    return state, np.ones(len(dt_s)), terminated


def _compute_rods(state: Array) -> list[Rod]:
    position = state[0]
    return [
        Rod((-MAX_POSITION_M, 0), (MAX_POSITION_M, 0), 0.015, GREY),
        Rod((position - 0.15, 0), (position + 0.15, 0), 0.1, BLUE),
        Rod((position, 0), compute_rod_end((position, 0), 2 * HALF_POLE_M, state[2]), 0.04, ORANGE),
    ]


TASK = Task(
    observations=(
        Channel("position", "m"),
        Channel("velocity", "m/s"),
        Channel("angle", "rad"),
        Channel("angular_velocity", "rad/s"),
    ),
    actions=(Channel("force", "N", -10, 10),),
    levels=2,
    base_rate_hz=50,
    episode_s=10,
    termination_ranges={
        "position": (-MAX_POSITION_M, MAX_POSITION_M),
        "angle": (-MAX_ANGLE_RAD, MAX_ANGLE_RAD),
    },
    physics=Equations(start=lambda rng: rng.uniform(-0.05, 0.05, 4), step=_step),
    figure=PlanarFigure(_compute_rods, extent_m=3.4, center=(0, 0.4)),
)
