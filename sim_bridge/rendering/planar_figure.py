"""A planar mechanism, drawn as rods."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array

BLUE = (0.2, 0.45, 0.75, 1)
ORANGE = (0.95, 0.55, 0.15, 1)
GREY = (0.6, 0.6, 0.6, 1)


class Rod(NamedTuple):
    """From `start` to `end`, each (right, up) in metres. A rod keeps its length."""

    start: tuple[float, float]
    end: tuple[float, float]
    radius_m: float
    rgba: tuple[float, float, float, float]


def compute_rod_end(start: tuple[float, float], length_m: float, angle: float) -> tuple[float, float]:
    """Return the end of a rod that is tilted clockwise from straight up by `angle`, in rad."""
    return start[0] + length_m * math.sin(angle), start[1] + length_m * math.cos(angle)


@dataclass(frozen=True)
class PlanarFigure:
    """Implements `Visualization`. The camera shows `extent_m` of height about `center`, (right, up) in m."""

    compute_rods: Callable[[Array], Sequence[Rod]]
    extent_m: float
    center: tuple[float, float] = (0, 0)

    def create_scene(self, client_id: int) -> Callable[[Array], Array]:
        """Return a function that draws a state in a PyBullet client, and returns the camera's target."""
        from ..physics.pybullet.client import pybullet

        body_ids: list[int] = []

        def set_pose(state: Array) -> Array:
            for index, (start, end, radius_m, rgba) in enumerate(self.compute_rods(state)):
                if index == len(body_ids):
                    length_m = math.dist(start, end)
                    shape_id = pybullet.createVisualShape(
                        pybullet.GEOM_CAPSULE,
                        radius_m,
                        length=length_m,
                        rgbaColor=rgba,
                        physicsClientId=client_id,
                    )
                    body_ids.append(pybullet.createMultiBody(0, -1, shape_id, physicsClientId=client_id))
                right, up = np.add(start, end) / 2
                quaternion = pybullet.getQuaternionFromEuler([0, math.atan2(*np.subtract(end, start)), 0])
                pybullet.resetBasePositionAndOrientation(
                    body_ids[index], [right, 0, up], quaternion, client_id
                )
            return np.array([self.center[0], 0, self.center[1]])

        return set_pose
