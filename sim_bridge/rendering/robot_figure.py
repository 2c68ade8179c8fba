"""Draws a task file's robot from its links' poses, whichever engine simulates it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ..environment.task import Physics
from ..physics.model import ModelInfo, VisualMesh
from .renderer import FRAME_HEIGHT

_MIN_EXTENT_M = 0.3
_MAX_FACES_PER_SHAPE = 2000
"""PyBullet limits the vertices of one shape, to 8,192 on macOS."""


@dataclass(frozen=True)
class RobotFigure:
    """Implements `Visualization`. Meshes are loaded on first use, since most runs draw nothing."""

    info: ModelInfo
    load_meshes: Callable[[], list[VisualMesh]]
    create_physics: Callable[[int], Physics]
    has_free_base: bool
    floor_height_m: float | None

    @property
    def extent_m(self) -> float:
        """The height of the scene that the camera must show."""
        return self._framing[0]

    def create_scene(self, client_id: int) -> Callable[[Array], Array]:
        """Add the meshes to a PyBullet client. The result sets a pose, and returns the camera's target."""
        from ..physics.pybullet.client import load_checkered_floor, pybullet

        if self.floor_height_m is not None:
            load_checkered_floor(client_id, self.floor_height_m)
        link_indices = {name: index for index, name in enumerate(self.info.links)}
        moving_bodies = []
        for mesh in self._meshes:
            triangles = _simplify_mesh(mesh, cell_size_m=self.extent_m / FRAME_HEIGHT)
            for start in range(0, len(triangles), _MAX_FACES_PER_SHAPE):
                body_id = _create_body(triangles[start : start + _MAX_FACES_PER_SHAPE], mesh.rgba, client_id)
                if mesh.link is not None:
                    moving_bodies.append((body_id, link_indices[mesh.link]))

        def set_pose(pose: Array) -> Array:
            link_poses = pose.reshape(-1, 7)
            for body_id, link_index in moving_bodies:
                position, quaternion = np.split(link_poses[link_index], [3])
                pybullet.resetBasePositionAndOrientation(body_id, position, quaternion, client_id)
            target = self._framing[1].copy()
            if self.has_free_base:
                root_position = link_poses[link_indices[self.info.root_link], :3]
                target[:2] = root_position[:2]
                target[2] = max(target[2], root_position[2] - self.extent_m / 4)
            return target

        return set_pose

    @cached_property
    def _meshes(self) -> list[VisualMesh]:
        return self.load_meshes()

    @cached_property
    def _framing(self) -> tuple[float, Array]:
        """The extent and the camera's target, from the robot at the start of an episode."""
        with closing(self.create_physics(1)) as physics:
            physics.reset(0, np.random.default_rng(0))
            link_poses = physics.get_pose(0).reshape(-1, 7)
        positions = {}
        radii = {}
        for (name, link), link_pose in zip(self.info.links.items(), link_poses, strict=True):
            if link.root == self.info.root_link:
                positions[name] = link_pose[:3]
                radii[name] = 0.0
        for mesh in self._meshes:
            if mesh.link in radii:
                radii[mesh.link] = max(radii[mesh.link], float(np.linalg.norm(mesh.vertices, axis=1).max()))
        origins = np.array(list(positions.values()))
        margins = np.array(list(radii.values()))[:, None]
        if self.has_free_base:
            low = np.maximum((origins - margins).min(axis=0), [-np.inf, -np.inf, self.floor_height_m or 0.0])
            high = (origins + margins).max(axis=0)
            return max(1.3 * float((high - low).max()), _MIN_EXTENT_M), (low + high) / 2
        # A fixed robot can sweep a sphere about its base.
        sweep_radius_m = float((np.linalg.norm(origins - origins[0], axis=1, keepdims=True) + margins).max())
        return max(1.8 * sweep_radius_m, _MIN_EXTENT_M), origins[0] + [0, 0, 0.3 * sweep_radius_m]


def _simplify_mesh(mesh: VisualMesh, cell_size_m: float) -> Array:
    """Return [n, 3, 3] triangles, after merging the vertices in each cell of a grid."""
    cells = np.floor(mesh.vertices / cell_size_m).astype(np.int64)
    cells -= cells.min(axis=0)
    cell_ids = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
    _, representatives, cluster_ids = np.unique(cell_ids, return_index=True, return_inverse=True)
    faces = cluster_ids[mesh.faces]
    is_degenerate = (faces == np.roll(faces, 1, axis=1)).any(axis=1)
    triangles: Array = mesh.vertices[representatives][np.unique(faces[~is_degenerate], axis=0)]
    return triangles


def _create_body(triangles: Array, rgba: Sequence[float], client_id: int) -> int:
    from ..physics.pybullet.client import pybullet

    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    shape_id = pybullet.createVisualShape(
        pybullet.GEOM_MESH,
        vertices=triangles.reshape(-1, 3).tolist(),
        indices=list(range(3 * len(triangles))),
        normals=normals.repeat(3, axis=0).tolist(),
        rgbaColor=rgba,
        physicsClientId=client_id,
    )
    return int(pybullet.createMultiBody(0, -1, shape_id, physicsClientId=client_id))
