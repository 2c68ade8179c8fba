"""The Feetech driver and the vendor's SDK, against the emulated control table and bus timing."""

import json
import math
import os
import threading
import time
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import scservo_sdk as sdk

from examples.emulators import sts_servo as emulated
from examples.emulators.cable import Cable
from examples.emulators.sts_bus import EmulatedStsBus
from examples.emulators.sts_servo import RAD_PER_COUNT
from ontick import BadInput, HardwareFault, OntickError
from ontick.core.config.conversion import convert_settings
from ontick.robot_bridge.drivers.config import FeetechConfig
from ontick.robot_bridge.drivers.feetech.driver import FeetechDriver
from tests.robot_bridge.emulation import StaticBody, run_in_thread
from tests.robot_bridge.feetech_trials import run_failure_trial
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime
PERIOD_S = 0.2
TIMEOUT_S = 2.0
MAX_GOAL_DISTANCE = 256 + 680
CALIBRATION = {"id": 3, "drive_mode": 0, "homing_offset": -1470, "range_min": 800, "range_max": 3000}


def to_rad(count):
    return (count - 2048) * RAD_PER_COUNT


class ServoFixture(ExitStack):
    """An emulated bus. `servo` and `registers` are those of its first servo, whose joint is "first"."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.port = str(directory / "port")

    def start(self, position=2048, joint=None, calibration=None, baud=1_000_000, **registers):
        settings = {"port": self.port, "baud": baud}
        settings["joints"] = {"first": joint or {"id": 1}, "second": {"id": 2}}
        if calibration:
            motors = {"first": calibration, "other": CALIBRATION | {"id": 2}}
            (self.directory / "arm.json").write_text(json.dumps(motors))
            settings |= {"calibration": "arm.json", "joints": {"first": joint or {}, "second": {"id": 2}}}
        self.config = convert_settings(settings, FeetechConfig)
        self.body = StaticBody()
        self.cable = self.enter_context(Cable(self.port, baud, half_duplex=True))
        self.bus = EmulatedStsBus(self.config, self.directory, self.body, self.cable)
        self.servo = next(iter(self.bus.servos.values()))
        self.registers = self.servo.registers
        self.registers.update(registers)
        self.move_shaft(position)
        self.enter_context(run_in_thread(self.bus, self.body, self.cable))

    def open_driver(self):
        driver = self.enter_context(closing(FeetechDriver(self.config, "hold", self.directory)))
        driver.pace(PERIOD_S, TIMEOUT_S)
        return driver

    def open_sdk(self):
        port = sdk.PortHandler(self.port)
        port.openPort()
        port.setPacketTimeout = lambda _: port.setPacketTimeoutMillis(1000 * TIMEOUT_S)
        self.callback(port.closePort)
        return sdk.sms_sts(port)

    def move_shaft(self, position):
        self.body["first"] = to_rad(position)

    def get_written_goals(self):
        return [value for name, value in self.servo.writes if name == "Goal_Position"]


@pytest.fixture
def servos(tmp_path):
    with ServoFixture(tmp_path) as fixture:
        yield fixture


def read_observation(driver):
    """A loaded machine may miss a tick."""
    (observation,) = wait_until(lambda: None if (values := driver.read()) is None else [values])
    return observation


def apply_target(driver, angle=None):
    """Send `angle`, by default the measured one, and return the next observation."""
    observation = read_observation(driver)
    driver.apply(np.array([observation[0] if angle is None else angle, observation[2]]))
    return read_observation(driver)


def test_vendors_sdk_reads_and_drives_the_emulator(servos):
    servos.start(-100, Phase=0x1C)
    servos.body["first_velocity"] = -350 * RAD_PER_COUNT
    vendor = servos.open_sdk()
    assert vendor.ping(1) == (777, sdk.COMM_SUCCESS, 0)
    assert vendor.ReadPosSpeed(1) == (-100, -350, sdk.COMM_SUCCESS, 0)
    assert vendor.read2ByteTxRx(1, sdk.SMS_STS_MAX_ANGLE_LIMIT_L)[0] == 4095
    vendor.WritePosEx(1, 3000, 500, 20)
    assert [servos.registers[name] for name in ("Goal_Position", "Goal_Velocity", "Acceleration")] == [
        3000,
        500,
        20,
    ]
    vendor.SyncWritePosEx(1, 1000, 0, 0)
    vendor.groupSyncWrite.txPacket()
    wait_until(lambda: servos.body.targets["first"] == pytest.approx(to_rad(1000)))
    group = sdk.GroupSyncRead(vendor, sdk.SMS_STS_PRESENT_POSITION_L, 2)
    group.addParam(1)
    group.addParam(2)
    assert group.txRxPacket() == sdk.COMM_SUCCESS
    assert group.getData(2, sdk.SMS_STS_PRESENT_POSITION_L, 2) == 2048
    vendor.unLockEprom(1)
    vendor.write2ByteTxRx(1, sdk.SMS_STS_OFS_L, vendor.scs_toscs(-300, 11))
    vendor.LockEprom(1)
    vendor.WheelMode(1)
    vendor.WriteSpec(1, -200, 0)
    assert [servos.registers[name] for name in ("Operating_Mode", "Goal_Velocity")] == [1, -200]
    assert servos.servo.eeprom == {"ID": 1, "Homing_Offset": -300}
    servos.bus.set_error(0x20)
    assert "Overload" in vendor.getRxPacketError(vendor.ping(1)[2])


@pytest.mark.parametrize(("phase", "position"), [(0x0C, 1000), (0x08, 3000), (0x1C, -500)])
def test_observations_are_in_si_units_and_reading_writes_nothing(servos, phase, position):
    servos.start(position, Phase=phase)
    servos.body["first_velocity"] = -1500 * RAD_PER_COUNT
    driver = servos.open_driver()
    driver.rehearse()
    driver.stop("hold")
    assert read_observation(driver)[:2] == pytest.approx([to_rad(position), -1500 * RAD_PER_COUNT])
    assert servos.bus.get_state()["write_count"] == 0


def test_goal_is_the_present_position_before_the_torque_is_enabled(servos):
    servos.start(3000)
    apply_target(servos.open_driver(), to_rad(3010))
    assert servos.servo.writes[0] == ("Goal_Position", 3000)
    assert servos.servo.writes[-2:] == [("Torque_Enable", 1), ("Goal_Position", 3010)]


@pytest.mark.parametrize(("phase", "goal_velocity"), [(0x04, 3400), (0x00, 68)])
def test_goal_velocity_that_prevents_motion_is_raised_after_the_stale_goal_is_replaced(
    servos, phase, goal_velocity
):
    servos.start(3000, Phase=phase, Torque_Enable=1)
    apply_target(servos.open_driver())
    assert list(dict(servos.servo.writes).items())[:2] == [
        ("Goal_Position", 3000),
        ("Goal_Velocity", goal_velocity),
    ]


@pytest.mark.parametrize(("drive_mode", "direction"), [(0, 1), (1, -1)])
def test_zero_is_the_middle_of_the_calibrated_range(servos, drive_mode, direction):
    servos.start(calibration=CALIBRATION | {"drive_mode": drive_mode})
    driver = servos.open_driver()
    assert driver.actions[0].high == pytest.approx(1100 * RAD_PER_COUNT)
    assert apply_target(driver, 100 * RAD_PER_COUNT)[0] == 0
    assert servos.registers["Present_Position"] == 1900
    assert servos.registers["Goal_Position"] == 1900 + 100 * direction


@pytest.mark.parametrize(
    ("registers", "message"),
    [
        ({"Homing_Offset": 1470}, "homing_offset is -1470 in the calibration file, but 1470 in servo 3"),
        ({"Max_Position_Limit": 3001}, "range_max is 3000 in the calibration file, but 3001"),
        ({"Operating_Mode": 1}, "has no watchdog"),
        ({"Operating_Mode": 3}, "Operating Mode must be 0"),
        ({"Min_Position_Limit": 0, "Max_Position_Limit": 0}, "within one turn"),
        ({"Angular_Resolution": 2}, "Angular Resolution must be 1"),
        ({"Model_Number": 0x2309}, "not a supported STS"),
    ],
)
def test_servo_that_cannot_be_driven_safely_is_rejected(servos, registers, message):
    servos.start(calibration=CALIBRATION, **registers)
    with pytest.raises(BadInput, match=message):
        servos.open_driver()
    assert not servos.servo.writes


@pytest.mark.parametrize(
    ("position", "registers"),
    [
        (900, {"Min_Position_Limit": 1000}),
        (2048 + 4096, {"Phase": 0x1C}),
        (-2000, {"Phase": 0x1C}),
        (4095, {}),
    ],
)
def test_arming_outside_the_limits_or_at_the_wrap_writes_nothing(servos, position, registers):
    servos.start(position, **registers)
    driver = servos.open_driver()
    with pytest.raises(HardwareFault, match="outside its limits"):
        apply_target(driver)
    driver.stop("hold")
    assert servos.bus.get_state()["write_count"] == 0


def test_joint_that_rests_on_its_calibrated_stop_can_be_armed(servos):
    servos.start(990, Min_Position_Limit=1000)
    apply_target(servos.open_driver())
    assert set(servos.get_written_goals()) == {1000}


def test_arming_is_refused_after_a_wrap_or_a_change_of_settings(servos):
    servos.start(4000)
    driver = servos.open_driver()
    action = read_observation(driver)[[0, 2]]
    servos.move_shaft(4200)
    with pytest.raises(HardwareFault, match="changed from 4000 to 104"):
        driver.apply(action)
    servos.registers["Operating_Mode"] = 1
    with pytest.raises(HardwareFault, match="mode has changed from 0 to 1"):
        apply_target(driver)
    assert not servos.servo.writes


def test_overshoot_past_the_end_of_the_turn_is_not_wrapped(servos):
    servos.start(4000)
    driver = servos.open_driver()
    apply_target(driver, math.pi)
    servos.move_shaft(4100)
    assert apply_target(driver, math.pi)[0] == pytest.approx(to_rad(4100))
    driver.stop("hold")
    assert set(servos.get_written_goals()) == {4000, 4032}


def test_distant_target_is_approached_with_bounded_goals(servos):
    servos.start(1000)
    driver = servos.open_driver()
    for position in (1000, 1000, 1500, 3000):
        servos.move_shaft(position)
        apply_target(driver, to_rad(3500))
        assert servos.registers["Goal_Position"] == min(position + MAX_GOAL_DISTANCE, 3500)


def test_hold_stops_at_the_measured_position_and_does_not_lower_a_loaded_joint_again(servos):
    servos.start()
    driver = servos.open_driver()
    apply_target(driver, to_rad(2500))
    servos.move_shaft(2200)
    driver.stop("hold")
    servos.move_shaft(2170)
    driver.stop("hold")
    driver.close()
    servos.open_driver().stop("brake")
    assert (servos.registers["Goal_Position"], servos.registers["Torque_Enable"]) == (2200, 1)


def test_first_stop_releases_a_joint_that_an_earlier_process_left_pushing(servos):
    servos.start(Torque_Enable=1, Goal_Position=2400, Status=emulated.OVERLOAD)
    driver = servos.open_driver()
    driver.stop("hold")
    assert servos.registers["Goal_Position"] == 2048
    assert read_observation(driver)[0] == 0


def test_coast_directly_after_a_goal_leaves_the_torque_off(servos):
    servos.start(Return_Delay_Time=0)
    driver = servos.open_driver()
    for _ in range(3):
        apply_target(driver)
        time.sleep(2 * emulated.CONTROL_CYCLE_S)
        driver.apply(np.zeros(2))
        driver.stop("coast")
        time.sleep(4 * emulated.CONTROL_CYCLE_S)
        assert not servos.bus.get_state()["driving"]


def test_restart_and_errors_are_faults_and_the_stop_does_not_power_the_servo(servos):
    servos.start()
    driver = servos.open_driver()
    apply_target(driver)
    servos.bus.cycle_power()
    with pytest.raises(HardwareFault, match="first has restarted"):
        read_observation(driver)
    servos.servo.writes.clear()
    driver.stop("hold")
    assert not servos.servo.writes
    servos.bus.set_error(0b100100)
    with pytest.raises(HardwareFault, match="first reports: overheating, overload"):
        read_observation(driver)
    with pytest.raises(HardwareFault, match="first reports"):
        driver.apply(np.zeros(2))
    assert not servos.servo.writes


def test_corrupt_and_missing_replies_are_retried_and_a_read_takes_its_wire_time(servos):
    servos.start(1234, baud=115_200)
    driver = servos.open_driver()
    for faults in (["corrupt"], ["missing"], ["intact", "corrupt"], []):
        servos.cable.faults.extend(faults)
        start_s = time.monotonic()
        assert read_observation(driver)[0] == pytest.approx(to_rad(1234))
        assert time.monotonic() - start_s >= (10 + 2 * 26) * 10 / 115_200 + 2 * 0.0005
        assert not servos.cable.faults


def test_continuous_noise_does_not_block_a_read(servos):
    servos.start()
    driver = servos.open_driver()
    servos.bus.servos = {}
    start_s = time.monotonic()
    stop_event = threading.Event()

    def write_noise():
        while time.monotonic() < start_s + 2 * TIMEOUT_S and not stop_event.wait(0.001):
            with suppress(BlockingIOError):
                os.write(servos.cable.descriptor, bytes(65536))

    thread = threading.Thread(target=write_noise)
    thread.start()
    servos.callback(thread.join)
    servos.callback(stop_event.set)
    with suppress(HardwareFault):
        assert driver.read() is None
    assert time.monotonic() - start_s < TIMEOUT_S


def test_coast_reaches_the_other_servos_when_one_is_lost(servos):
    servos.start()
    driver = servos.open_driver()
    apply_target(driver)
    time.sleep(4 * emulated.CONTROL_CYCLE_S)
    servos.bus.servos = {1: servos.servo}
    driver.pace(0.03, 0.2)
    with pytest.raises(OntickError, match="may still hold their last goals: no valid reply from servo"):
        driver.stop("coast")
    wait_until(lambda: not servos.registers["Torque_Enable"])


@pytest.mark.parametrize("failure", ["robot killed", "cable cut"])
def test_failure_during_a_swing_ends_in_the_documented_safe_state(harness, failure):
    assert run_failure_trial(harness, failure).violations == []
