"""Lists the servos or the topics that a config's driver can find. Nothing is written to any device."""

from pathlib import Path

from ..core.errors import BadInput, require_extra
from .drivers.config import DynamixelConfig, FeetechConfig
from .drivers.scan_result import ScanResult
from .factory import HardwareConfig


def scan_devices(config: HardwareConfig, config_directory: Path) -> ScanResult:
    """Scan without creating the driver, which would reject a config that does not match the robot."""
    if config.dynamixel:
        return _scan_dynamixel_bus(config.dynamixel)
    if config.feetech:
        return _scan_feetech_bus(config.feetech, config_directory)
    if config.ros2:
        with require_extra("ros2"):
            from .drivers.ros2 import scan as ros2_scan
        return ScanResult(topics=ros2_scan.scan_topics(config.ros2))
    if config.unitree:
        with require_extra("unitree"):
            from .drivers.unitree import scan as unitree_scan
        return ScanResult(topics=unitree_scan.scan_topics(config.unitree))
    raise BadInput("a scan needs dynamixel, feetech, ros2 or unitree; --dry-run shows any robot's readings")


def _scan_dynamixel_bus(config: DynamixelConfig) -> ScanResult:
    with require_extra("hardware"):
        from .drivers.dynamixel.bus import DynamixelBus
        from .drivers.dynamixel.control_table import MODEL_NUMBER
        from .drivers.servo_scan import scan_bus
    joints_by_id = {servo.id: name for name, servo in config.joints.items()}
    return scan_bus(config, DynamixelBus, MODEL_NUMBER, joints_by_id)


def _scan_feetech_bus(config: FeetechConfig, config_directory: Path) -> ScanResult:
    with require_extra("feetech"):
        from .drivers.feetech.bus import FeetechBus
        from .drivers.feetech.calibration import resolve_joints
        from .drivers.feetech.control_table import MODEL_NUMBER
        from .drivers.servo_scan import scan_bus
    joints_by_id = {joint.id: joint.name for joint in resolve_joints(config, config_directory)}
    return scan_bus(config, FeetechBus, MODEL_NUMBER, joints_by_id)
