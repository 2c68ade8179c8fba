"""An MJCF model's visible geoms as triangle meshes."""

from pathlib import Path

import mujoco
import numpy as np

from ....core.arrays import Array
from ....core.errors import error_context
from ..model import VisualMesh
from ..rotations import Transform
from ..urdf.meshes import create_primitive_mesh
from .mjcf import read_spec
from .spec_builder import Model, compile_spec, quaternion_to_matrix

_LAST_VISIBLE_GROUP = 2
"""MuJoCo's viewer shows groups 0 to 2. Collision geoms are conventionally in group 3."""
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


def load_mjcf_meshes(path: Path) -> list[VisualMesh]:
    """Return the geoms that MuJoCo's viewer would show, except planes, in their flat colours."""
    with error_context(path):
        model = compile_spec(read_spec(path))
    meshes = []
    for geom_id in np.flatnonzero(model.geom_group <= _LAST_VISIBLE_GROUP).tolist():
        rgba = tuple(model.geom_rgba[geom_id].tolist())
        if model.geom_matid[geom_id] >= 0 and rgba == _DEFAULT_RGBA:
            rgba = tuple(model.mat_rgba[model.geom_matid[geom_id]].tolist())
        geometry = _get_geometry(model, geom_id)
        if geometry is None or rgba[3] == 0:
            continue
        vertices, faces = geometry
        origin = Transform(model.geom_pos[geom_id], quaternion_to_matrix(model.geom_quat[geom_id]))
        body_id = model.geom_bodyid[geom_id]
        link = model.body(body_id).name if body_id else None
        meshes.append(VisualMesh(link, origin.transform_points(vertices), faces, rgba))
    return meshes


def _get_geometry(model: Model, geom_id: int) -> tuple[Array, Array] | None:
    size = model.geom_size[geom_id]
    match kind := mujoco.mjtGeom(int(model.geom_type[geom_id])).name.removeprefix("mjGEOM_").lower():
        case "mesh" | "sdf":
            mesh = model.mesh(model.geom_dataid[geom_id])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            return vertices, model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].copy()
        case "hfield":
            return _triangulate_height_field(model, model.geom_dataid[geom_id])
        case "box":
            return create_primitive_mesh(kind, 2 * size)
        case "sphere" | "cylinder" | "capsule":
            return create_primitive_mesh(kind, (size[0], 2 * size[1]))
        case "ellipsoid":
            vertices, faces = create_primitive_mesh("sphere", (1,))
            return vertices * size, faces
    return None


def _triangulate_height_field(model: Model, hfield_id: int) -> tuple[Array, Array]:
    field = model.hfield(hfield_id)
    row_count, column_count = field.data.shape
    half_x, half_y, height, _ = field.size
    x, y = np.meshgrid(np.linspace(-half_x, half_x, column_count), np.linspace(-half_y, half_y, row_count))
    vertices = np.column_stack([x.ravel(), y.ravel(), height * field.data.ravel()])
    corners = np.arange(len(vertices)).reshape(row_count, column_count)[:-1, :-1].reshape(-1, 1, 1)
    triangle_offsets = np.array([[0, 1, column_count + 1], [0, column_count + 1, column_count]])
    return vertices, (corners + triangle_offsets).reshape(-1, 3)
