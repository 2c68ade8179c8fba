"""Adds the sensors from which `RobotState.frames` and `contact_forces` are read."""

import mujoco

from ..backend import SimulationConfig
from ..model import ModelInfo
from .spec_builder import PREFIX, Spec, get_body_name

_FRAME_SENSOR_TYPES = (
    mujoco.mjtSensor.mjSENS_FRAMEPOS,
    mujoco.mjtSensor.mjSENS_FRAMEXAXIS,
    mujoco.mjtSensor.mjSENS_FRAMEYAXIS,
    mujoco.mjtSensor.mjSENS_FRAMEZAXIS,
    mujoco.mjtSensor.mjSENS_FRAMELINVEL,
    mujoco.mjtSensor.mjSENS_FRAMEANGVEL,
)
_NET_FORCE_REDUCTION = 3
_NET_FORCE_PARAMETERS = (1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), _NET_FORCE_REDUCTION, 1)


def add_state_sensors(spec: Spec, info: ModelInfo, config: SimulationConfig) -> None:
    """Append FRAME_DIM columns of `sensordata` for each frame, and then 6 for each frame's contacts.

    A contact sensor cannot exclude the robot, so it takes two: all contacts, and those with the robot.
    """
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    for frame in config.frames:
        is_link = frame in info.links
        for sensor_type in _FRAME_SENSOR_TYPES:
            spec.add_sensor(
                name=f"{PREFIX}{sensor_type.name}/{frame}",
                type=sensor_type,
                objtype=mujoco.mjtObj.mjOBJ_XBODY if is_link else mujoco.mjtObj.mjOBJ_SITE,
                objname=get_body_name(frame) if is_link else frame,
            )
    if not config.measures_contacts:
        return
    for frame in config.frames:
        link = frame if frame in info.links else spec.site(frame).parent.name
        root = info.links[link].root if link in info.links else info.root_link
        body = get_body_name(link) if link in info.links else link
        for other in ({}, {"reftype": mujoco.mjtObj.mjOBJ_XBODY, "refname": get_body_name(root)}):
            spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=mujoco.mjtObj.mjOBJ_BODY,
                objname=body,
                intprm=_NET_FORCE_PARAMETERS,
                **other,
            )
