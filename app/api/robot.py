"""The robot's side: `connect`, `robot`, `scan_robot`, `dry_run` and `check_signs`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ontick.api.config_file import load_config
from ontick.core.files import PathLike
from ontick.robot_bridge import sign_check
from ontick.robot_bridge.client import RobotClient
from ontick.robot_bridge.config import RobotConfig
from ontick.robot_bridge.drivers.scan_result import ScanResult
from ontick.robot_bridge.dry_run import DryRunSnapshot
from ontick.robot_bridge.dry_run import dry_run as run_dry_run
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from ontick.robot_bridge.interface import Robot
from ontick.robot_bridge.scan import scan_devices
from ontick.robot_bridge.session import run_session
from ontick.robot_bridge.sign_check import Ask, SignCheckResult


def connect(
    robot: Robot, *, config: PathLike | None = None, until: threading.Event | None = None, **settings: Any
) -> None:
    """Run a robot inside its guard, as a client of a controller. It reconnects if the controller is lost.

    - `robot`: an object that implements `Robot`.
    - `config`: a YAML file of settings.
    - `until`: an event that ends the call when it is set. SIGINT and SIGTERM also end it.
    - `settings`: keys of `RobotConfig`. They override those in `config`.

    In any thread, a signal that would end or suspend the process stops the robot first. An exception in the
    robot's own code stops the robot, and is raised again. Raises `BadInput` for an invalid setting, or if the
    controller rejects the robot.
    """
    robot_config = load_config(config, settings, RobotConfig)
    RobotClient(robot, robot_config, until or threading.Event()).run(run_session)


def robot(config: PathLike, *, until: threading.Event | None = None, **settings: Any) -> None:
    """Open the driver that a config file names, and run it as `connect` does.

    - `config`: a YAML file that names a built-in driver or your own class.
    - `until`: an event that ends the call when it is set. SIGINT and SIGTERM also end it.
    - `settings`: keys of `HardwareConfig`. They override those in `config`.

    Raises as `connect` does, and `OntickError` if the hardware cannot be opened.
    """
    with _open_robot(config, settings) as (driver, hardware_config):
        RobotClient(driver, hardware_config, until or threading.Event()).run(run_session)


def scan_robot(config: PathLike, **settings: Any) -> ScanResult:
    """List the servos on a config's bus, or the topics on its network. It writes to no device.

    - `config`: a YAML file, as for `robot`, with `dynamixel`, `feetech`, `ros2` or `unitree`.
    - `settings`: keys of `HardwareConfig`. They override those in `config`.

    Returns the `servos` that reply, each with its `id`, `model` and `joint`, the config's `missing_joints`,
    and a line for each of the `topics`. Raises `BadInput` for an invalid config, or a port that is in use.
    """
    return scan_devices(load_config(config, settings, HardwareConfig), Path(config).absolute().parent)


def dry_run(
    config: PathLike,
    *,
    show: Callable[[DryRunSnapshot], None],
    until: threading.Event | None = None,
    **settings: Any,
) -> None:
    """Connect a robot to a controller without driving any motor.

    - `config`: a YAML file, as for `robot`.
    - `show`: called at 5 Hz with a snapshot of the observations (`readings`), the policy's `actions`, and any
      condition that would stop the robot (`trouble`).
    - `until`: an event that ends the call when it is set. SIGINT and SIGTERM also end it.
    - `settings`: keys of `HardwareConfig`. They override those in `config`.

    Raises as `robot` does.
    """
    with _open_robot(config, settings) as (driver, hardware_config):
        run_dry_run(driver, hardware_config, until or threading.Event(), show)


def check_signs(config: PathLike, *, ask: Ask, **settings: Any) -> list[SignCheckResult]:
    """Move each motor a little, to find reversed motors and sensors. It needs no controller.

    - `config`: a YAML file, as for `robot`.
    - `ask`: returns the operator's answer to a yes-or-no question, before and after each move.
    - `settings`: keys of `HardwareConfig`. They override those in `config`.

    Returns each `motor` with its `verdict` and its measured displacement (`moved`). Raises `BadInput` for an
    invalid config, `HardwareFault` if a read fails or is out of limits, and `OntickError` if interrupted.
    """
    with _open_robot(config, settings) as (driver, hardware_config):
        return sign_check.check_signs(driver, hardware_config, ask, threading.Event())


@contextmanager
def _open_robot(path: PathLike, overrides: dict[str, Any]) -> Iterator[tuple[Robot, HardwareConfig]]:
    config = load_config(path, overrides, HardwareConfig)
    with open_robot(config, Path(path).absolute().parent) as driver:
        yield driver, config
