"""The Dynamixel driver and the vendor's SDK, against the emulated control table and bus timing."""

import math
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

import ontick
from examples.emulators import servo as emulated
from examples.emulators.cable import Cable
from examples.emulators.servo import RAD_PER_COUNT
from examples.emulators.servos import EmulatedServoBus, encode_packet
from ontick import BadInput, HardwareFault
from ontick.core.config.conversion import convert_settings
from ontick.robot_bridge.drivers.config import DynamixelConfig
from ontick.robot_bridge.drivers.dynamixel.driver import DynamixelDriver
from tests.robot_bridge.emulation import StaticBody, run_in_thread
from tests.support.harness import wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.realtime
TIMEOUT_S = 2.0
TUNING = {
    "velocity_i_gain": 1000,
    "velocity_p_gain": 50,
    "position_d_gain": 30,
    "position_i_gain": 20,
    "position_p_gain": 400,
    "feedforward_2nd_gain": 7,
    "feedforward_1st_gain": 8,
    "profile_acceleration": 10,
    "profile_velocity": 60,
    "goal_pwm": 300,
}


def to_rad(count):
    return (count - 2048) * RAD_PER_COUNT


class ServoFixture(ExitStack):
    """An emulated bus. `servo` and `registers` are those of its last servo."""

    def __init__(self, port):
        super().__init__()
        self._port = str(port)

    def start(self, position=2048, servo_count=1, baud=1_000_000, joint=None, **eeprom):
        """Power on with the shaft at `position`, which excludes the homing offset."""
        joints = {f"joint{index}": {"id": index} | (joint or {}) for index in range(1, servo_count + 1)}
        self.config = convert_settings({"port": self._port, "baud": baud, "joints": joints}, DynamixelConfig)
        self.body = StaticBody()
        self.cable = self.enter_context(Cable(self._port, baud, half_duplex=True))
        self.bus = EmulatedServoBus(self.config, self.body, self.cable)
        self.servo = self.bus.servos[servo_count]
        self.registers = self.servo.registers
        self.registers.update(eeprom)
        self.move_shaft(position)
        self.servo.cycle_power()
        self.enter_context(run_in_thread(self.bus, self.body, self.cable))

    def open_driver(self, period_s=0.5):
        driver = self.enter_context(closing(DynamixelDriver(self.config, "brake")))
        driver.pace(period_s, TIMEOUT_S)
        return driver

    def move_shaft(self, position):
        self.body[self.servo.joint] = to_rad(position)

    def get_shaft_target(self):
        self.servo.update(0)
        return round(self.body.targets[self.servo.joint] / RAD_PER_COUNT) + 2048

    def get_written_values(self, register):
        return [value for name, value in self.servo.writes if name == register]


@pytest.fixture
def servos(tmp_path):
    with ServoFixture(tmp_path / "port") as fixture:
        yield fixture


def arm_at_measured_position(driver):
    """Apply the first action of a ramp, and return the observation that follows it."""
    driver.apply(driver.read()[: 2 * len(driver.actions) : 2])
    return driver.read()


def test_emulator_encodes_the_manuals_example_packets():
    assert encode_packet(1, bytes([2, 0x84, 0, 4, 0])).hex() == "fffffd0001070002840004001d15"
    assert encode_packet(1, bytes([0x55, 0, 0xA6, 0, 0, 0])).hex() == "fffffd000108005500a60000008cc0"


@pytest.mark.parametrize(("start", "end"), [(4095, 4097), (0, -2)])
def test_powered_servo_past_the_end_of_its_turn_is_not_wrapped(servos, start, end):
    servos.start(start)
    driver = servos.open_driver()
    arm_at_measured_position(driver)
    servos.move_shaft(end)
    position_while_driving = driver.read()[0]
    driver.stop("hold")
    assert servos.get_shaft_target() == start
    assert position_while_driving == pytest.approx(to_rad(end))
    assert arm_at_measured_position(driver)[0] == pytest.approx(to_rad(end))
    assert set(servos.get_written_values("goal_position")) == {start}


@pytest.mark.parametrize(
    ("eeprom", "shaft_position", "expected_position"),
    [
        ({"homing_offset": 0}, 4096 + 100, 100),
        ({"homing_offset": 500}, -4096 + 100, 600),
        ({"homing_offset": -500}, 4096 + 4000, 3500),
        ({"homing_offset": 2000}, 4096 + 100, 100),
        ({"homing_offset": 2000, "mode": emulated.VELOCITY_MODE}, 4096 + 100, 100),
    ],
)
def test_arming_keeps_the_observation_and_the_shaft_in_position(
    servos, eeprom, shaft_position, expected_position
):
    servos.start(**eeprom)
    driver = servos.open_driver()
    servos.move_shaft(shaft_position)
    assert driver.read()[0] == pytest.approx(to_rad(expected_position))
    assert arm_at_measured_position(driver)[0] == pytest.approx(to_rad(expected_position))
    assert servos.get_shaft_target() == shaft_position


@pytest.mark.parametrize(
    ("eeprom", "shaft_position"),
    [
        ({"homing_offset": 500}, 3900),
        ({"homing_offset": -500}, 100),
        ({"min_position": 1000}, 500),
        ({"mode": emulated.EXTENDED_POSITION_MODE}, 3 * 4096),
    ],
)
def test_arming_outside_the_position_limits_is_a_fault_and_writes_nothing(servos, eeprom, shaft_position):
    servos.start(**eeprom)
    driver = servos.open_driver()
    servos.move_shaft(shaft_position)
    with pytest.raises(HardwareFault, match=r"joint1 is at .* outside"):
        arm_at_measured_position(driver)
    driver.stop("hold")
    assert servos.servo.writes == []
    servos.move_shaft(2000)
    arm_at_measured_position(driver)
    assert servos.get_shaft_target() == 2000


def test_stop_does_not_move_a_servo_that_holds_outside_its_limits(servos):
    servos.start(500, min_position=1000, startup=emulated.STARTUP_TORQUE_ON)
    servos.open_driver().stop("hold")
    assert servos.get_shaft_target() == 500


def test_shaft_that_crosses_the_end_of_its_turn_while_arming_is_a_fault(servos):
    servos.start(4095)
    driver = servos.open_driver()
    action = driver.read()[:1]
    servos.move_shaft(4096)
    with pytest.raises(HardwareFault, match="position changed from 4095 to 0"):
        driver.apply(action)
    driver.stop("hold")
    assert servos.get_shaft_target() == 4096


@pytest.mark.parametrize(
    "eeprom",
    [{}, {"startup": emulated.STARTUP_TORQUE_ON}, {"drive_mode": emulated.TORQUE_ON_BY_GOAL_UPDATE}],
    ids=["factory", "startup_torque_on", "torque_on_by_goal_update"],
)
def test_restart_is_a_fault_at_the_next_read(servos, eeprom):
    servos.start(servo_count=4, **eeprom)
    driver = servos.open_driver()
    arm_at_measured_position(driver)
    servos.servo.cycle_power()
    driver.apply(np.zeros(4))
    with pytest.raises(HardwareFault, match="joint4 has restarted"):
        driver.read()
    driver.stop("hold")
    arm_at_measured_position(driver)
    assert servos.registers["watchdog"] > 0


@pytest.mark.parametrize("mode", ["position", "velocity", "current"])
def test_opening_reading_and_rehearsing_write_nothing(servos, mode):
    servos.start(joint={"mode": mode}, mode=emulated.CURRENT_POSITION_MODE)
    driver = servos.open_driver()
    driver.rehearse()
    driver.read()
    driver.close()
    assert servos.servo.writes == []


@pytest.mark.parametrize("mode", emulated.MULTI_TURN_MODES)
def test_multi_turn_servo_keeps_its_mode_current_limit_and_turn_count(servos, mode):
    servos.start(joint={"low": -10, "high": 10}, mode=mode)
    servos.registers.update(TUNING, goal_current=150)
    servos.move_shaft(5000)
    driver = servos.open_driver()
    assert arm_at_measured_position(driver)[0] == pytest.approx(to_rad(5000))
    driver.apply(np.array([to_rad(-1000)]))
    driver.read()
    driver.stop("hold")
    assert servos.get_written_values("goal_position")[-2:] == [-1000, 5000]
    assert servos.registers.items() >= (TUNING | {"mode": mode, "goal_current": 150}).items()


def test_gripper_with_the_default_config_keeps_its_current_limit(servos):
    servos.start(mode=emulated.CURRENT_POSITION_MODE)
    servos.registers.update(goal_current=150)
    driver = servos.open_driver()
    arm_at_measured_position(driver)
    assert servos.registers["goal_current"] == 150
    assert driver.actions[0].low == pytest.approx(-math.pi)


@pytest.mark.parametrize("drive_mode", [0, emulated.TORQUE_ON_BY_GOAL_UPDATE])
@pytest.mark.parametrize(("mode", "register_value"), [("velocity", 1), ("current", 0)])
def test_mode_is_written_once_and_keeps_gains_profiles_and_pwm_limit(
    servos, mode, register_value, drive_mode
):
    servos.start(joint={"mode": mode}, drive_mode=drive_mode)
    servos.registers.update(TUNING)
    driver = servos.open_driver()
    for _ in range(2):
        driver.read()
        driver.apply(np.zeros(1))
        driver.stop("coast")
    assert servos.get_written_values("mode") == [register_value]
    assert servos.registers.items() >= TUNING.items()
    goal_writes = [write for write in servos.servo.writes if write[0].startswith(("goal", "torque"))]
    assert goal_writes[0] == (f"goal_{mode}", 0)


def test_servo_that_discards_goals_while_its_torque_is_off_can_be_armed(servos):
    servos.start(joint={"mode": "current"})
    servos.servo.accepts_goals_without_torque = False
    servos.registers.update(TUNING)
    driver = servos.open_driver()
    driver.apply(np.zeros(1))
    assert servos.registers.items() >= (TUNING | {"torque": 1, "goal_current": 0}).items()


@pytest.mark.parametrize("stop_mode", ["hold", "coast"])
def test_stop_restores_the_bus_watchdog(servos, stop_mode):
    servos.start()
    driver = servos.open_driver()
    arm_at_measured_position(driver)
    driver.stop(stop_mode)
    assert servos.registers["watchdog"] == 0


def test_repeated_stop_does_not_lower_a_loaded_joint(servos):
    servos.start(2000)
    driver = servos.open_driver()
    arm_at_measured_position(driver)
    driver.stop("hold")
    servos.move_shaft(1990)
    driver.stop("hold")
    assert servos.get_shaft_target() == 2000
    driver.close()
    servos.open_driver().stop("hold")
    assert servos.get_shaft_target() == 2000


@pytest.mark.parametrize(("watchdog", "velocity"), [(100, 0), (-1, 0), (0, 1)])
def test_first_stop_holds_a_servo_that_another_process_was_driving(servos, watchdog, velocity):
    servos.start(2000)
    driver = servos.open_driver()
    servos.registers.update(torque=1, goal_position=3000, watchdog=watchdog)
    servos.body["joint1_velocity"] = velocity
    driver.stop("hold")
    assert servos.get_shaft_target() == 2000


def test_bus_watchdog_allows_for_a_read_that_is_longer_than_the_period(servos):
    servos.start(servo_count=4, baud=57_600)
    driver = servos.open_driver(period_s=0.01)  # as the sign check does, at any baud rate
    driver.apply(np.zeros(4))
    read_s = (18 + 4 * 49) * 10 / 57_600
    assert servos.registers["watchdog"] * 0.02 >= TIMEOUT_S + read_s


@pytest.mark.parametrize(
    ("servo_count", "baud", "period_s"), [(10, 1_000_000, 0.02), (4, 57_600, 0.1), (1, 9600, 0.2)]
)
def test_reply_timeout_covers_the_transmission_time(servos, servo_count, baud, period_s):
    servos.start(servo_count=servo_count, baud=baud)
    driver = servos.open_driver(period_s)
    observations = []
    for _ in range(8):
        observations.append(driver.read())
        driver.apply(np.zeros(servo_count))
    driver.stop("hold")
    # A stalled machine may miss some ticks. A timeout that is too short misses all of them.
    assert sum(observation is not None for observation in observations) >= 4


def test_rehearsal_takes_the_transmission_time_of_the_goals(servos):
    servos.start(servo_count=10)
    driver = servos.open_driver()
    packet_count = servos.bus.packet_count
    start_s = time.monotonic()
    driver.rehearse()
    assert time.monotonic() - start_s >= (14 + 5 * 10) * 10 / 1_000_000
    assert servos.bus.packet_count == packet_count  # a read would add ten return delays


@pytest.mark.parametrize(("model", "amps_per_count"), [(1710, 0.001), (1310, 0.00269)])
def test_xm335_and_xw540_h260_have_their_current_units(servos, model, amps_per_count):
    servos.start(joint={"mode": "current"}, model=model, current_limit=900)
    assert servos.open_driver().actions[0].high == pytest.approx(900 * amps_per_count)


@pytest.mark.parametrize("model", [1190, 1200, 1210, 1220, 1230, 1240, 1710])
def test_torque_constant_is_rejected_for_models_that_measure_supply_current(servos, model):
    servos.start(joint={"mode": "current", "torque_per_a": 0.35}, model=model)
    with pytest.raises(BadInput, match="measures supply current"):
        servos.open_driver()


@pytest.mark.parametrize(("servo_count", "baud", "rate_hz"), [(10, 1_000_000, 25), (4, 57_600, 10)])
def test_armed_session_on_a_slow_bus_drives_and_stops(servos, harness, servo_count, baud, rate_hz):
    servos.start(2100, servo_count=servo_count, baud=baud)
    driver = servos.open_driver()
    gains = [[1.0] * servo_count]
    last_position = driver.observations[2 * servo_count - 2]
    policy = write_linear_policy(
        harness.directory / "policy.onnx", gains, (last_position,), tuple(driver.actions)
    )
    harness.serve(policy, "--rate-hz", rate_hz)
    harness.connect(driver, start="ramp", window={}, rate_hz=rate_hz)
    wait_for_robot_status()
    ontick.arm()
    wait_until(lambda: servos.bus.servos[1].registers["goal_position"] == 2100)
    ontick.stop()
    assert servos.bus.servos[1].registers["goal_position"] == 2048
    assert set(servos.get_written_values("goal_position")) == {2100}
    assert harness.errors == []
