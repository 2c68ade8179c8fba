"""Moves each motor a little, to find a reversed sign before a policy does."""

import math
import threading
import time
from collections.abc import Callable
from typing import Literal

import msgspec

from ..core.arrays import ALL_ROWS, Array
from ..core.errors import HardwareFault, OntickError
from ..core.policy.channels import get_names
from ..core.policy.units import get_small_displacement
from ..core.realtime.process import realtime_context
from ..core.realtime.signal_relay import SignalSubscription
from .client import build_hello
from .config import RobotConfig
from .interface import Robot
from .safety_limits import SafetyLimits

type Ask = Callable[[str], bool]

_PERIOD_S = 0.01
_TIMEOUT_S = 0.1
_TEST_DURATION_S = 0.5
_EFFORT_FRACTION = 0.3
_RANGE_FRACTION = 0.05


class SignCheckResult(msgspec.Struct, frozen=True):
    """`moved` is by the motor's own sensor, in the commanded direction, and None if it has none."""

    motor: str
    verdict: Literal["right", "skipped", "did not move", "motor reversed", "sensor reversed", "both reversed"]
    moved: float | None = None


def check_signs(robot: Robot, config: RobotConfig, ask: Ask, stop: threading.Event) -> list[SignCheckResult]:
    """Test each motor. It and its sensor may agree and both be wrong, so the user is asked what they saw."""
    limits = SafetyLimits(build_hello(robot, config), config)
    limits.validate_neutral_action("the sign check")
    if pace := getattr(robot, "pace", None):
        pace(_PERIOD_S, _TIMEOUT_S)
    robot.stop(config.stop)
    results = []
    for index, motor in enumerate(get_names(robot.actions)):
        if not ask(f"Is all clear for {motor} to move a little?"):
            results.append(SignCheckResult(motor, "skipped"))
            continue
        with realtime_context(stop, stops_on_suspend=True) as signals:
            try:
                direction, displacement = _move_motor(robot, limits, index, signals)
            finally:
                robot.stop(config.stop)
        results.append(_get_result(motor, direction, displacement, ask))
    return results


def _get_result(motor: str, direction: int, displacement: float | None, ask: Ask) -> SignCheckResult:
    if displacement == 0:
        return SignCheckResult(motor, "did not move", displacement)
    direction_name = "positive" if direction > 0 else "negative"
    is_motor_right = ask(f"Did {motor} move the way that your model calls {direction_name}?")
    if displacement is None or (displacement > 0) == is_motor_right:
        return SignCheckResult(motor, "right" if is_motor_right else "motor reversed", displacement)
    return SignCheckResult(motor, "sensor reversed" if is_motor_right else "both reversed", displacement)


def _move_motor(
    robot: Robot, limits: SafetyLimits, index: int, signals: SignalSubscription
) -> tuple[int, float | None]:
    """Ramp action `index` until its joint has moved. Return the direction, and the displacement along it."""
    first_observation = _read_observation(robot, limits)
    start_action = limits.get_start_action(first_observation)
    low = limits.limiter.low[index]
    high = limits.limiter.high[index]
    upper_margin = high - start_action[index]
    lower_margin = start_action[index] - low
    direction = 1 if upper_margin >= min(lower_margin, 0.25 * (high - low)) else -1
    amplitude = _EFFORT_FRACTION * max(high if direction > 0 else -low, 0)
    if limits.neutral_action.is_position[index]:
        max_amplitude = get_small_displacement(robot.actions[index].unit, math.inf)
        amplitude = min(max_amplitude, _RANGE_FRACTION * (high - low))
    sensor_index, target_displacement = _find_sensor(robot, robot.actions[index].name)
    limits.limiter.reset(0, start_action)
    start_s = time.monotonic()
    displacement = 0.0
    while abs(displacement) < target_displacement:
        progress = (time.monotonic() - start_s) / _TEST_DURATION_S
        if progress >= 1:
            break
        action = start_action.copy()
        action[index] += direction * amplitude * min(1.5 * progress, 1)
        robot.apply(limits.limiter.limit_slew_rate(ALL_ROWS, action[None], _PERIOD_S)[0])
        time.sleep(_PERIOD_S)
        if signals.stop.is_set() or signals.suspend_requested:
            raise OntickError("interrupted")
        observation = _read_observation(robot, limits)
        if sensor_index is not None:
            displacement = direction * float(observation[sensor_index] - first_observation[sensor_index])
    if sensor_index is None:
        return direction, None
    return direction, displacement if abs(displacement) >= 0.05 * target_displacement else 0.0


def _find_sensor(robot: Robot, motor: str) -> tuple[int | None, float]:
    """Return the index of the motor's own observation, and the change in it that ends the test."""
    names = get_names(robot.observations)
    for name in (motor, f"{motor}_velocity"):
        if name in names:
            index = names.index(name)
            unit = robot.observations[index].unit.removesuffix("/s")
            return index, get_small_displacement(unit, 0.1)
    return None, math.inf


def _read_observation(robot: Robot, limits: SafetyLimits) -> Array:
    deadline_s = time.monotonic() + _TIMEOUT_S
    while (values := robot.read()) is None:
        if time.monotonic() > deadline_s:
            raise HardwareFault("the robot gives no fresh readings")
    observation = limits.to_observation_array(values)
    fault, detail = limits.check_observation(observation)
    if fault:
        raise HardwareFault(f"{fault.label} ({detail})")
    return observation
