"""Ravi's point mass (2017, section 4-2): push 1 kg from a wall to a goal 5 m away."""

import numpy as np

from ...core.arrays import Array
from ...core.policy.channels import Channel
from ..environment.task import Task
from ..physics.equations import Equations
from ..rendering.planar_figure import BLUE, GREY, ORANGE, PlanarFigure, Rod

GOAL_M = 5.0


def _step(state: Array, action: Array, dt_s: Array, _: Array) -> tuple[Array, Array, Array]:
    velocity = state[1] + action[0] * dt_s
    position = np.maximum(state[0] + velocity * dt_s, 0)
    velocity[(position == 0) & (velocity < 0)] = 0
    return np.array([position, velocity]), 0.001 * position, position >= GOAL_M


def _compute_rods(state: Array) -> list[Rod]:
    return [
        Rod((0, 0), (GOAL_M, 0), 0.02, GREY),
        Rod((GOAL_M, 0), (GOAL_M, 0.6), 0.02, ORANGE),
        Rod((state[0], 0.15), (state[0], 0.151), 0.15, BLUE),
    ]


TASK = Task(
    observations=(Channel("position", "m"), Channel("velocity", "m/s")),
    actions=(Channel("force", "N", -1, 1),),
    levels=2,
    base_rate_hz=50,
    episode_s=10,
    # Without a terminal reward, waiting just short of the goal would maximize the return.
    terminal_reward=50,
    ends_at_goal=True,
    physics=Equations(start=lambda _: np.zeros(2), step=_step),
    figure=PlanarFigure(_compute_rods, extent_m=4, center=(GOAL_M / 2, 0.3)),
)
