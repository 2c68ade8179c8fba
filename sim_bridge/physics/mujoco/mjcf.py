"""An MJCF file, which MuJoCo reads and simulates as it is written."""

from pathlib import Path

import mujoco

from ....core.errors import BadInput
from ..actuators import ModelActuator
from ..backend import SimulationConfig
from ..xml_reader import read_xml
from .ground import find_colliding_geoms, find_ground_geoms
from .mjcf_info import describe_model, get_actuated_joint
from .spec_builder import PREFIX, Data, Model, Spec, add_ground, add_joint_equality, compile_spec

_DISABLED_ACTUATOR_GROUP = 30


class MjcfModel:
    """The file's spec without its visual elements, and the description of the compiled model."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._spec = read_spec(path)
        files = (*_list_included_files(path), *_list_asset_files(self._spec, path))
        # Visual meshes take most of the time to compile, and only a rangefinder can sense them.
        has_rangefinder = any(
            sensor.type == mujoco.mjtSensor.mjSENS_RANGEFINDER for sensor in self._spec.sensors
        )
        weighs_all_geoms = (
            self._spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
        )
        if not (has_rangefinder or weighs_all_geoms):
            self._spec.compiler.discardvisual = True
        self._model = compile_spec(self._spec)
        self.info = describe_model(self._model, files)

    def create_spec(self, config: SimulationConfig) -> Spec:
        """Return a copy of the spec with the base, locked joints and replaced actuators of `config`."""
        if config.self_collision:
            raise BadInput("self_collision is for URDF; an MJCF model says itself which geoms collide")
        spec = self._spec.copy()
        for keyframe in spec.keys:
            spec.delete(keyframe)
        if not config.measures_sensors:  # they would be computed at every substep
            for element in (*spec.sensors, *spec.cameras, *spec.lights):
                spec.delete(element)
        self._configure_base(spec, config)
        self._disable_replaced_actuators(spec, config)
        self._lock_unlisted_joints(spec, config)
        return spec

    def copy_keyframe(self, keyframe: str, model: Model, data: Data) -> None:
        """Write a keyframe into `data` of `model`, which was compiled from `create_spec`."""
        source = mujoco.MjData(self._model)
        mujoco.mj_resetDataKeyframe(self._model, source, self._model.key(keyframe).id)
        for joint_id in range(model.njnt):
            name = model.joint(joint_id).name
            if not name.startswith(PREFIX):
                data.joint(name).qpos = source.joint(name).qpos
                data.joint(name).qvel = source.joint(name).qvel
        data.ctrl[: self._model.nu] = source.ctrl
        data.act = source.act
        data.mocap_pos = source.mocap_pos
        data.mocap_quat = source.mocap_quat

    def _configure_base(self, spec: Spec, config: SimulationConfig) -> None:
        if config.base == "fixed" and self.info.has_free_base:
            spec.delete(spec.body(self.info.root_link).joints[0])
        if config.base != "free":
            return
        if not self.info.has_free_base:
            raise BadInput(f"base is free, but {self.path.name} fixes {self.info.root_link!r} to the world")
        colliding_ids = find_colliding_geoms(self._model)
        body_ids = self._model.geom_bodyid[colliding_ids]
        if self._model.body(self.info.root_link).id not in self._model.body_rootid[body_ids]:
            raise BadInput(f"base is free, but {self.path.name} has no collision shape to stand on")
        if not len(find_ground_geoms(self._model)):
            add_ground(spec)

    def _disable_replaced_actuators(self, spec: Spec, config: SimulationConfig) -> None:
        """A task file's own drive takes the place of the model's actuators on that joint."""
        driven_joints = {drive.joint for drive in config.drives if not isinstance(drive, ModelActuator)}
        for joint_name in driven_joints:
            spec.joint(joint_name).actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        for actuator in spec.actuators:
            joint_id = get_actuated_joint(self._model, self._model.actuator(actuator.name).id)
            if joint_id is not None and self._model.joint(joint_id).name in driven_joints:
                actuator.group = _DISABLED_ACTUATOR_GROUP
                spec.option.disableactuator |= 1 << _DISABLED_ACTUATOR_GROUP
                for sensor in spec.sensors:
                    if sensor.type == mujoco.mjtSensor.mjSENS_ACTUATORFRC and sensor.objname == actuator.name:
                        sensor.type = mujoco.mjtSensor.mjSENS_JOINTACTFRC
                        sensor.objtype = mujoco.mjtObj.mjOBJ_JOINT
                        sensor.objname = actuator.target

    def _lock_unlisted_joints(self, spec: Spec, config: SimulationConfig) -> None:
        """Lock the robot's joints that the task does not use. Other trees are the scene, and move freely."""
        model = self._model
        actuators = [
            self.info.actuators[drive.name] for drive in config.drives if isinstance(drive, ModelActuator)
        ]
        used_joints = {*config.joints, *(actuator.joint for actuator in actuators if actuator.joint)}
        robot_roots = {self.info.joints[name].root for name in used_joints}
        equality_bits = int(mujoco.mjtDisableBit.mjDSBL_EQUALITY) | int(
            mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
        )
        for name, joint in self.info.joints.items():
            if name in used_joints or joint.is_coupled or joint.root not in robot_roots:
                continue
            if model.opt.disableflags & equality_bits:
                raise BadInput(
                    f"joints: {name!r} cannot be locked, as the model disables equalities; list it"
                )
            position = (
                self.info.keyframes[config.keyframe][name] if config.keyframe else joint.initial_position
            )
            add_joint_equality(spec, name, position - model.joint(name).qpos0[0])


def read_spec(path: Path) -> Spec:
    """Parse an MJCF file. An unnamed element is named by its kind and index, such as `joint_3`."""
    # MuJoCo selects its reader by the extension, so a file such as robot.mjcf is given under another name.
    xml_name = str(path.with_suffix(".xml"))
    try:
        spec = mujoco.MjSpec.from_file(xml_name, include={xml_name: path.read_bytes().lstrip()})
    except ValueError as error:
        raise BadInput(" ".join(str(error).split())) from None
    spec.compiler.fusestatic = False  # every body can be named in a task file
    elements_by_kind = {
        "body": spec.bodies,
        "joint": spec.joints,
        "actuator": spec.actuators,
        "sensor": spec.sensors,
        "key": spec.keys,
    }
    for kind, elements in elements_by_kind.items():
        names = {element.name for element in elements}
        for index, element in enumerate(elements):
            if not element.name:
                name = f"{kind}_{index}"
                element.name = f"unnamed_{name}" if name in names else name
    return spec


def _list_included_files(path: Path) -> list[Path]:
    """Return `path` and the files that it includes, which MuJoCo has already read without error."""
    files = [path]
    for file in files:
        for element in read_xml(file).iter():
            if element.tag in ("include", "model") and "file" in element.attrib:
                candidates = [directory / element.attrib["file"] for directory in (path.parent, file.parent)]
                files += [
                    other for other in dict.fromkeys(candidates) if other.is_file() and other not in files
                ]
    return files


def _list_asset_files(spec: Spec, path: Path) -> list[Path]:
    files = [path.parent / spec.meshdir / asset.file for asset in (*spec.meshes, *spec.hfields) if asset.file]
    return [file for file in files if file.is_file()]
