"""Loads a model file, and selects the engine that simulates it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ...core.errors import BadInput, error_context
from ..environment.options import Engine
from .backend import PhysicsBackend, SimulationConfig
from .model import VisualMesh
from .mujoco.backend import MujocoBackend
from .mujoco.compiler import RobotModel, compile_model
from .mujoco.mjcf import MjcfModel
from .mujoco.visuals import load_mjcf_meshes
from .urdf.meshes import load_visual_meshes
from .urdf.parser import parse_urdf
from .urdf.paths import resolve_path
from .urdf.robot import UrdfRobot
from .xml_reader import read_xml


def load_referenced_model(reference: str, directory: Path, packages: Mapping[str, Path]) -> RobotModel:
    """Read the URDF or MJCF file that `reference` names from `directory`. `packages` locates `package://`."""
    path = resolve_path(reference, directory, packages)
    with error_context(path):
        root = read_xml(path)
        if root.tag == "mujoco":
            return MjcfModel(path)
        if root.tag == "robot":
            return parse_urdf(root, path, packages)
        raise BadInput(f"expected URDF or MJCF, but its root element is <{root.tag}>")


def create_backend_factory(
    model: RobotModel, config: SimulationConfig, engine: Engine
) -> Callable[[int], PhysicsBackend]:
    """Return a function from a batch size to a backend."""
    if engine == "mujoco":
        return partial(MujocoBackend, compile_model(model, config))
    if not isinstance(model, UrdfRobot):
        raise BadInput(f"engine: pybullet simulates only URDF, and {model.path.name} is MJCF")
    from .pybullet.backend import PybulletBackend
    from .pybullet.urdf_writer import prepare_urdf

    # Only the mass matrix comes from MuJoCo, to bound the step.
    max_step_s = compile_model(model, config, explicit_damping=True).model.opt.timestep
    return partial(PybulletBackend, prepare_urdf(model, config), max_step_s)


def load_meshes(model: RobotModel) -> list[VisualMesh]:
    """Return the meshes to draw."""
    return load_visual_meshes(model) if isinstance(model, UrdfRobot) else load_mjcf_meshes(model.path)
