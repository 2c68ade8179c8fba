"""Gymnasium's MountainCar-v0 (Moore, 1990). It has no time step, so one step is taken to be 0.1 s."""

from itertools import pairwise

import numpy as np

from ...core.arrays import Array, clip_array
from ...core.policy.channels import Channel
from ..environment.task import Task
from ..physics.equations import Equations
from ..rendering.planar_figure import BLUE, GREY, ORANGE, PlanarFigure, Rod

STEP_S = 0.1
MIN_POSITION_M = -1.2
GOAL_M = 0.5
MAX_POSITION_M = 0.6
MAX_SPEED = 0.07


def _step(state: Array, action: Array, dt_s: Array, _: Array) -> tuple[Array, Array, Array]:
    step_fraction = dt_s / STEP_S
    velocity = state[1] + (0.001 * action[0] - 0.0025 * np.cos(3 * state[0])) * step_fraction
    velocity = clip_array(velocity, -MAX_SPEED, MAX_SPEED)
    position = clip_array(state[0] + velocity * step_fraction, MIN_POSITION_M, MAX_POSITION_M)
    velocity[(position == MIN_POSITION_M) & (velocity < 0)] = 0
    terminated = (position >= GOAL_M) & (velocity >= 0)
    return np.array([position, velocity]), np.full(len(dt_s), -1.0), terminated


def _compute_road_point(position: float, height_m: float = 0) -> tuple[float, float]:
    return position, 0.45 * np.sin(3 * position) + height_m


def _compute_rods(state: Array) -> list[Rod]:
    road_points = map(_compute_road_point, np.linspace(MIN_POSITION_M, MAX_POSITION_M, 25))
    road = [Rod(start, end, 0.01, GREY) for start, end in pairwise(road_points)]
    car = Rod(_compute_road_point(state[0], 0.06), _compute_road_point(state[0], 0.061), 0.05, BLUE)
    flag = Rod(_compute_road_point(GOAL_M), _compute_road_point(GOAL_M, 0.2), 0.01, ORANGE)
    return [*road, flag, car]


TASK = Task(
    observations=(Channel("position", "m"), Channel("velocity", "m/0.1s")),
    actions=(Channel("throttle", "1", -1, 1),),
    levels=3,
    base_rate_hz=1 / STEP_S,
    episode_s=20,
    ends_at_goal=True,
    stopped_reward=-1,
    physics=Equations(start=lambda rng: np.array([rng.uniform(-0.6, -0.4), 0]), step=_step),
    figure=PlanarFigure(_compute_rods, extent_m=1.5, center=(-0.3, 0.1)),
)
