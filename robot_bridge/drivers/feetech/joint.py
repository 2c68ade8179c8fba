"""One STS servo as a joint: its units, its limits, and the goals that it may be sent."""

from ....core.errors import BadInput, HardwareFault
from ....core.policy.channels import Channel
from ..config import validate_action_bounds
from . import control_table as table
from .calibration import JointSpec, MotorCalibration
from .control_table import COUNTS_PER_TURN, Phase, ServoSettings, ServoState

_LIMIT_TOLERANCE = 32
"""In counts. A calibrated limit is a mechanical stop, and backlash lets a joint rest slightly beyond it."""
_WRAP_MARGIN = 2 * _LIMIT_TOLERANCE
"""In counts. A servo that crosses from count 4095 to 0 may return by a full turn, so goals avoid it."""
_MIN_GOAL_DISTANCE_LIMIT = 256
"""In counts: the braking distance from full speed, below which a servo's own profile would slow it."""
_MIN_WRAPPED_ERROR = COUNTS_PER_TURN * 7 // 8


class FeetechJoint:
    """Converts between SI units and counts. Zero is the middle of the calibrated range, or count 2048."""

    def __init__(self, spec: JointSpec, settings: ServoSettings) -> None:
        _validate_settings(settings)
        self.name = spec.name
        self.id = spec.id
        self._settings = settings
        gain = spec.config.gain
        zero_position = COUNTS_PER_TURN / 2
        if spec.calibration:
            _validate_calibration(spec.calibration, settings)
            zero_position = (settings.min_position + settings.max_position) / 2
            gain *= -1 if spec.calibration.drive_mode else 1
        self._rad_per_count = gain * table.RAD_PER_COUNT
        self._position_offset = spec.config.offset - self._rad_per_count * zero_position
        self._velocity_unit = 1 if settings.phase & Phase.FINE_VELOCITY_UNIT else table.COARSE_VELOCITY_UNIT
        self._saturation_error = table.SATURATION_GAIN_PRODUCT // max(settings.position_gain, 1)
        self._goal_limits = _get_goal_limits(settings)
        self._limits = sorted(map(self._convert_position, self._goal_limits))
        self.action = Channel(self.name, "rad", *spec.config.get_bounds(*self._limits))
        self.observations = Channel(self.name, "rad"), Channel(f"{self.name}_velocity", "rad/s")
        validate_action_bounds(self.action, self._limits, abs(self._rad_per_count))

    @property
    def max_goal_velocity(self) -> int:
        """The value of Goal Velocity for full speed."""
        return table.MAX_COUNTS_PER_S // self._velocity_unit

    def unwrap_position(self, state: ServoState) -> ServoState:
        """Undo the jump of a turn in the position of a servo that overshoots a goal near count 0 or 4095."""
        error = state.goal_position - state.position
        is_single_turn = not self._settings.phase & Phase.MULTI_TURN_FEEDBACK
        if state.is_powered and is_single_turn and _MIN_WRAPPED_ERROR < abs(error) < COUNTS_PER_TURN:
            return state._replace(
                position=state.position + (COUNTS_PER_TURN if error > 0 else -COUNTS_PER_TURN)
            )
        return state

    def compute_observation(self, state: ServoState) -> tuple[float, float]:
        """Return the position in rad and the velocity in rad/s."""
        velocity = self._rad_per_count * self._velocity_unit * state.velocity
        return self._convert_position(state.position), velocity

    def compute_goal(self, action: float, position: int, previous_goal: int, period_s: float) -> int:
        """Return the Goal Position for `action`, at most as far from `position` as full output requires.

        A servo has no watchdog, so this distance bounds its travel after the last goal. The limit never
        moves the goal away from `action`, so a load or a wrong `position` cannot drag the goal along.
        """
        tick_travel = round(table.MAX_COUNTS_PER_S * period_s)
        max_distance = max(self._saturation_error, _MIN_GOAL_DISTANCE_LIMIT) + tick_travel
        max_distance = min(max_distance, COUNTS_PER_TURN // 2)
        low = min(position - max_distance, previous_goal)
        high = max(position + max_distance, previous_goal)
        goal = round((action - self._position_offset) / self._rad_per_count)
        return self.clip_goal(min(max(goal, low), high))

    def clip_goal(self, goal: int) -> int:
        """Return the nearest goal within the servo's limits. It never needs the sign bit."""
        low, high = self._goal_limits
        return min(max(goal, low), high)

    def is_holding_goal(self, state: ServoState) -> bool:
        """Return whether a continuous load, of up to half the stall torque, explains the position error."""
        return abs(state.goal_position - state.position) <= self._saturation_error // 2

    def is_velocity_limit_zero(self, state: ServoState) -> bool:
        """Return whether the servo's Goal Velocity prevents any motion."""
        return state.goal_velocity == 0 and not self._settings.phase & Phase.ZERO_VELOCITY_IS_MAXIMUM

    def check_can_arm(self, settings: ServoSettings, state: ServoState) -> None:
        """Raise `HardwareFault` unless a goal at the present position would leave the servo where it is."""
        # A power cycle reverts whatever was written to the EEPROM area while it was locked.
        for field, expected, actual in zip(settings._fields, self._settings, settings, strict=True):
            if actual != expected:
                raise HardwareFault(
                    f"{self.name}'s {field} has changed from {expected} to {actual}; restart ontick robot"
                )
        if abs(self.clip_goal(state.position) - state.position) > _LIMIT_TOLERANCE:
            low, high = self._limits
            raise HardwareFault(
                f"{self.name} is at {self._convert_position(state.position):.4g} rad, "
                f"outside its limits of {low:.4g} to {high:.4g}; "
                "move it inside them or, if it has counted a turn, cycle its power"
            )

    def _convert_position(self, position: int) -> float:
        return self._rad_per_count * position + self._position_offset


def _get_goal_limits(settings: ServoSettings) -> tuple[int, int]:
    low = max(settings.min_position, _WRAP_MARGIN)
    high = min(settings.max_position, COUNTS_PER_TURN - _WRAP_MARGIN)
    return low, high


def _validate_settings(settings: ServoSettings) -> None:
    if settings.model not in table.MODEL_NAMES:
        raise BadInput(f"model {settings.model} is not a supported STS series servo")
    if settings.mode != table.POSITION_MODE:
        raise BadInput(
            f"Operating Mode must be {table.POSITION_MODE} (position), got {settings.mode}: "
            "an STS servo has no watchdog, so it would keep turning if this process failed"
        )
    low, high = _get_goal_limits(settings)
    if low >= high or settings.max_position >= COUNTS_PER_TURN:
        raise BadInput(
            f"the position limits must be a range within one turn, 0 to {COUNTS_PER_TURN - 1}, "
            f"got {settings.min_position} to {settings.max_position}"
        )
    if settings.angular_resolution != 1:
        raise BadInput(f"Angular Resolution must be 1, got {settings.angular_resolution}")


def _validate_calibration(calibration: MotorCalibration, settings: ServoSettings) -> None:
    for field, expected, actual in (
        ("homing_offset", calibration.homing_offset, settings.homing_offset),
        ("range_min", calibration.range_min, settings.min_position),
        ("range_max", calibration.range_max, settings.max_position),
    ):
        if actual != expected:
            raise BadInput(
                f"{field} is {expected} in the calibration file, but {actual} in servo {calibration.id}; "
                "check that the file and the port belong to the same robot, or run lerobot-calibrate"
            )
