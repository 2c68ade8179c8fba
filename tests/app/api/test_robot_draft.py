"""`ontick init TASK --driver DRIVER`."""

import pytest

import ontick
from examples.emulators.cable import Cable
from examples.emulators.servos import EmulatedServoBus
from examples.emulators.sts_bus import EmulatedStsBus
from ontick import BadInput
from ontick.api.config_file import load_config
from ontick.core.policy.channels import match_channels
from ontick.robot_bridge.drivers.unitree.config import MOTOR_NAMES
from ontick.robot_bridge.factory import HardwareConfig, open_robot
from ontick.sim_bridge.tasks.registry import load_task
from tests.robot_bridge.emulation import StaticBody, run_in_thread
from tests.support.harness import REPOSITORY_ROOT, run_cli_json

ARM_TASK = REPOSITORY_ROOT / "examples/arm/task.yaml"
FURUTA_TASK = REPOSITORY_ROOT / "examples/furuta/task.yaml"


def draft_config(directory, task, driver, **overrides):
    draft = ontick.init(task, out=directory / "robot.yaml", driver=driver)
    return load_config(draft.config, overrides, HardwareConfig)


def write_renamed_arm(directory, shoulder_name, elbow_name):
    """Write the example arm with other joint names, and return its task file."""
    model = ARM_TASK.with_name("arm.urdf").read_text()
    (directory / "arm.urdf").write_text(
        model.replace('"shoulder"', f'"{shoulder_name}"').replace('"elbow"', f'"{elbow_name}"')
    )
    task = (
        ARM_TASK.read_text().replace("shoulder:", f'"{shoulder_name}":').replace("elbow:", f'"{elbow_name}":')
    )
    (directory / "task.yaml").write_text(task)
    return directory / "task.yaml"


@pytest.mark.realtime
@pytest.mark.parametrize("driver", ["dynamixel", "feetech"])
def test_drafted_servo_config_opens_with_the_tasks_channels(tmp_path, driver):
    port = tmp_path / "port"
    config = draft_config(tmp_path, ARM_TASK, driver, **{driver: {"port": port}})
    task = load_task(str(ARM_TASK))
    body = StaticBody()
    with Cable(port, 1_000_000, half_duplex=True) as cable:
        if config.feetech:
            bus = EmulatedStsBus(config.feetech, tmp_path, body, cable)
        else:
            bus = EmulatedServoBus(config.dynamixel, body, cable)
        with run_in_thread(bus, body, cable), open_robot(config, tmp_path) as robot:
            match_channels("robot", (robot.observations, robot.actions), (task.observations, task.actions))
    assert tuple(robot.actions) == task.actions
    assert config.stop == "hold"


def test_board_draft_reads_an_angle_for_its_cosine_and_sine(tmp_path):
    draft = run_cli_json("init", FURUTA_TASK, "--driver", "serial", "--out", tmp_path / "robot.yaml")
    config = load_config(draft["config"], {}, HardwareConfig)
    assert "pole_cos" in draft["observations"]
    assert list(config.serial.readings) == ["arm", "arm_velocity", "pole", "pole_velocity"]
    assert config.stop == "brake"


def test_unitree_draft_has_the_tasks_gains_and_damps(tmp_path):
    thigh, calf = MOTOR_NAMES["go2"][1:3]
    config = draft_config(tmp_path, write_renamed_arm(tmp_path, thigh, calf), "unitree")
    assert (config.unitree.robot, config.stop) == ("go2", "damp")
    assert (config.unitree.joints[calf].stiffness, config.unitree.joints[calf].damping) == (8, 0.8)


@pytest.mark.parametrize("driver", ["feetech", "ros2"])
def test_joint_names_that_look_like_yaml_stay_names(tmp_path, driver):
    config = draft_config(tmp_path, write_renamed_arm(tmp_path, "null", "a: #b"), driver)
    assert list(getattr(config, driver).joints) == ["null", "a: #b"]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (FURUTA_TASK, {"driver": "feetech"}, "cannot take the action 'arm' in '1'"),
        ("pendulum", {"driver": "dynamixel"}, "cannot provide"),
        (ARM_TASK, {"driver": "fetech"}, "did you mean 'feetech'"),
        (ARM_TASK, {"driver": "serial", "base": "free"}, "cannot be combined"),
        (ARM_TASK, {}, "give a driver"),
        (ARM_TASK.with_name("arm.urdf"), {"driver": "serial"}, "needs a task, not a model"),
    ],
)
def test_draft_that_cannot_work_is_rejected_and_writes_nothing(tmp_path, task, options, message):
    with pytest.raises(BadInput, match=message):
        ontick.init(task, out=tmp_path / "robot.yaml", **options)
    assert not list(tmp_path.iterdir())


def test_existing_config_is_not_replaced(tmp_path):
    (tmp_path / "robot.yaml").write_text("name: mine\n")
    with pytest.raises(BadInput, match="already exists"):
        ontick.init(ARM_TASK, out=tmp_path / "robot.yaml", driver="feetech")
    assert (tmp_path / "robot.yaml").read_text() == "name: mine\n"
