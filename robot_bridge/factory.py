"""A robot's config file: its guard's settings, and the driver or the user's class that is the robot."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import msgspec

from ..core.config.conversion import convert_settings
from ..core.config.types import Settings, describe_field
from ..core.config.user_modules import resolve_callable
from ..core.errors import BadInput, error_context, require_extra
from .config import RobotConfig
from .drivers.config import BoardConfig, DynamixelConfig, FeetechConfig
from .drivers.ros2.config import Ros2Config
from .drivers.unitree.config import UnitreeConfig
from .interface import Robot

_DRIVER_KEYS = ("dynamixel", "feetech", "ros2", "unitree", "serial", "driver")


class HardwareConfig(RobotConfig, frozen=True, kw_only=True):
    """The keys of the config file of `ontick robot`."""

    dynamixel: Annotated[DynamixelConfig | None, describe_field("servos: {port, baud, joints}")] = None
    feetech: Annotated[FeetechConfig | None, describe_field("STS servos: {port, baud, joints}")] = None
    ros2: Annotated[Ros2Config | None, describe_field("ROS 2 topics: {joints, imu, commands}")] = None
    unitree: Annotated[UnitreeConfig | None, describe_field("a Go2 or a G1: {robot, joints}")] = None
    serial: Annotated[
        BoardConfig | None, describe_field("a microcontroller: {port, baud, readings, actions}")
    ] = None
    driver: Annotated[str | None, describe_field("your own robot, as module:Class")] = None
    options: Annotated[dict[str, Any], describe_field("arguments for that class")] = msgspec.field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        driver_keys = [key for key in _DRIVER_KEYS if getattr(self, key) is not None]
        if len(driver_keys) != 1:
            raise BadInput(
                f"needs exactly one of {', '.join(_DRIVER_KEYS)}, got {', '.join(driver_keys) or 'none'}"
            )
        if self.options and not self.driver:
            raise BadInput(f"options are for a driver of your own, but the config has {driver_keys[0]}")


@contextmanager
def open_robot(config: HardwareConfig, config_directory: Path) -> Iterator[Robot]:
    """Create the robot that `config` describes. If it has a `close`, that is called at the end."""
    robot = _create_robot(config, config_directory)
    try:
        yield robot
    finally:
        if close := getattr(robot, "close", None):
            close()


def _create_robot(config: HardwareConfig, config_directory: Path) -> Robot:
    if config.dynamixel:
        with require_extra("hardware"):
            from .drivers.dynamixel.driver import DynamixelDriver
        return DynamixelDriver(config.dynamixel, config.stop)
    if config.feetech:
        with require_extra("feetech"):
            from .drivers.feetech.driver import FeetechDriver
        return FeetechDriver(config.feetech, config.stop, config_directory)
    if config.ros2:
        with require_extra("ros2"):
            from .drivers.ros2.driver import Ros2Driver
        return Ros2Driver(config.ros2, config.stop)
    if config.unitree:
        with require_extra("unitree"):
            from .drivers.unitree.driver import UnitreeDriver
        return UnitreeDriver(config.unitree, config.stop)
    if config.serial:
        with require_extra("hardware"):
            from .drivers.board.driver import BoardDriver
        return BoardDriver(config.serial, config.stop)
    with error_context("driver"):
        constructor, _ = resolve_callable(config.driver or "", config_directory)
    with error_context("options"):
        arguments = _convert_options(constructor, config.options)
    robot: Robot = constructor(**arguments)
    return robot


def _convert_options(constructor: Callable[..., Robot], options: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each option to the type of `constructor`'s parameter of that name."""
    function = inspect.unwrap(constructor.__init__ if inspect.isclass(constructor) else constructor)
    namespace = getattr(function, "__globals__", {})
    fields: list[Any] = []
    signature = inspect.signature(constructor, annotation_format=Format.FORWARDREF)
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        option_type = _get_option_type(parameter, namespace) if name in options else Any
        is_required = parameter.default is parameter.empty
        fields.append((name, option_type) if is_required else (name, option_type, None))
    converted = convert_settings(
        options, msgspec.defstruct("Options", fields, bases=(Settings,), kw_only=True)
    )
    return {name: getattr(converted, name) for name in options}


def _get_option_type(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
    """Return the annotation if it exists at run time, or else the type of a numeric default, or Any."""
    if parameter.annotation is not parameter.empty:
        # One parameter at a time, since another's type may be imported only under TYPE_CHECKING.
        with suppress(NameError):
            annotated = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
            return get_type_hints(annotated, namespace)[parameter.name]
    return type(parameter.default) if isinstance(parameter.default, int | float) else Any
