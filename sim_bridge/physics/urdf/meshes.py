"""A URDF's shapes as triangle meshes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import BadInput
from ....core.logger import logger
from ..model import VisualMesh
from ..rotations import Transform
from .robot import Shape, UrdfRobot

_DEFAULT_RGBA = (0.7, 0.7, 0.7, 1.0)
_MIN_THICKNESS_M = 1e-4


def load_convex_hull(shape: Shape) -> tuple[Array, Array]:
    """Return the vertices and the unoriented faces of a scaled mesh's convex hull, which has a volume."""
    assert shape.mesh_path
    return _compute_convex_hull(shape.mesh_path, shape.mesh_path.stat().st_mtime_ns, shape.size)


def load_visual_meshes(robot: UrdfRobot) -> list[VisualMesh]:
    """Return each link's visuals, or its collision shapes if it has no visual."""
    meshes = []
    for link_name, link in robot.links.items():
        for shape in link.visuals or link.collisions:
            try:
                meshes += list(_convert_shape(link_name, shape))
            except BadInput as error:
                logger.warning("link %r is not drawn: %s", link_name, error)
    return meshes


def create_primitive_mesh(kind: str, size: Sequence[float]) -> tuple[Array, Array]:
    """Return the vertices and faces of a centred primitive, with `size` as in `Shape`."""
    from trimesh import creation

    match kind:
        case "box":
            mesh = creation.box(size)
        case "sphere":
            mesh = creation.icosphere(2, size[0])
        case "cylinder":
            mesh = creation.cylinder(size[0], size[1])
        case _:
            mesh = creation.capsule(size[1], size[0], count=[16, 16])
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)


def _convert_shape(link_name: str, shape: Shape) -> Iterator[VisualMesh]:
    if shape.mesh_path is None:
        if min(shape.size) > 0:
            vertices, faces = create_primitive_mesh(shape.kind, shape.size)
            yield VisualMesh(
                link_name, shape.origin.transform_points(vertices), faces, shape.rgba or _DEFAULT_RGBA
            )
        return
    is_mirrored = np.prod(shape.size) < 0
    for part in _load_mesh_parts(shape.mesh_path):
        vertices = shape.origin.transform_points(part.vertices * shape.size)
        faces = part.faces[:, ::-1] if is_mirrored else part.faces
        yield VisualMesh(link_name, vertices, faces, part.rgba or shape.rgba or _DEFAULT_RGBA)


@lru_cache(maxsize=256)
def _compute_convex_hull(path: Path, modified_ns: int, scale: tuple[float, ...]) -> tuple[Array, Array]:
    """`modified_ns` is only part of the cache's key."""
    from scipy.spatial import ConvexHull

    points = np.concatenate([part.vertices for part in _load_mesh_parts(path)]) * scale
    _, principal_axes = np.linalg.eigh(np.cov(points.T))
    for axis in principal_axes.T:
        if np.ptp(points @ axis) < _MIN_THICKNESS_M:
            points = np.concatenate([points, points + _MIN_THICKNESS_M * axis])
    hull = ConvexHull(points)
    return points[hull.vertices], np.searchsorted(hull.vertices, hull.simplices)


def _load_mesh_parts(path: Path) -> list[VisualMesh]:
    """Return the file's parts in metres, with any colours. As in ROS, a DAE's up axis is ignored."""
    import trimesh

    parts = []
    try:
        scene: Any = trimesh.load_scene(path, process=False)
        for node in scene.graph.nodes_geometry:
            matrix, geometry_name = scene.graph[node]
            mesh = scene.geometry[geometry_name]
            if not isinstance(mesh, trimesh.Trimesh) or not len(mesh.faces):
                continue
            metres_per_unit = trimesh.units.unit_conversion(mesh.units, "meters") if mesh.units else 1
            vertices = metres_per_unit * Transform(matrix[:3, 3], matrix[:3, :3]).transform_points(
                np.asarray(mesh.vertices)
            )
            material = getattr(mesh.visual, "material", None)
            rgba = () if material is None else (*material.main_color[:3] / 255, 1.0)
            parts.append(VisualMesh(None, vertices, np.asarray(mesh.faces), rgba))
    except Exception as error:  # each format's reader raises its own errors
        raise BadInput(f"{path} cannot be read as a mesh: {error}") from None
    if not parts:
        raise BadInput(f"{path} has no triangles; it may be truncated, or a Git LFS pointer")
    if not all(np.isfinite(part.vertices).all() for part in parts):
        raise BadInput(f"{path} has a vertex that is not finite")
    return parts
