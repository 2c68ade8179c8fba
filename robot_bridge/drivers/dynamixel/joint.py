"""One servo as a joint: its units, its limits, and how it counts turns."""

from ....core.errors import BadInput, HardwareFault
from ....core.policy.channels import Channel
from ..config import Servo, validate_action_bounds
from . import control_table as table
from .control_table import COUNTS_PER_TURN, MULTI_TURN_MODES, OperatingMode, ServoSettings, ServoState


class ServoJoint:
    """Converts between SI units and counts. Zero radians is count 2048, the middle of the first turn."""

    def __init__(self, name: str, config: Servo, settings: ServoSettings) -> None:
        _validate_model(config, settings)
        self.name = name
        self.id = config.id
        self.goal_register = table.GOALS[config.mode]
        self.controls_position = config.mode == "position"
        self.active_mode = settings.mode
        """The Operating Mode that the servo has now."""
        self.required_mode: int = OperatingMode[config.mode.upper()]
        """The Operating Mode that it needs to be driven. Any mode that takes a position is kept."""
        if self.controls_position and settings.mode in MULTI_TURN_MODES:
            self.required_mode = settings.mode
        self._homing_offset = settings.homing_offset
        self._rad_per_count = config.gain * table.RAD_PER_COUNT
        self._rad_per_s_per_count = config.gain * table.RAD_PER_S_PER_COUNT
        self._position_offset = config.offset - self._rad_per_count * COUNTS_PER_TURN / 2
        self._action_offset = self._position_offset if self.controls_position else 0.0
        self._action_gain, unit, default_limits = self._get_action_scale(config, settings)
        self._goal_limits = default_limits
        if self.required_mode in MULTI_TURN_MODES:
            self._goal_limits = -table.MAX_MULTI_TURN_POSITION, table.MAX_MULTI_TURN_POSITION
        self.action = Channel(name, unit, *config.get_bounds(*self._convert_limits(default_limits)))
        self.observations = Channel(name, "rad"), Channel(f"{name}_velocity", "rad/s")
        validate_action_bounds(self.action, self._convert_limits(self._goal_limits), abs(self._action_gain))

    def predict_armed_position(self, position: int) -> int:
        """Return what a servo that reports `position` with its torque off will report once it is armed.

        With its torque off a servo counts turns. It discards them when single-turn position control
        begins, and when it leaves a multi-turn mode.
        """
        shaft_position = position - self._get_homing_offset(self.active_mode)
        leaves_multi_turn = self.active_mode in MULTI_TURN_MODES and self.active_mode != self.required_mode
        if self.required_mode == OperatingMode.POSITION or leaves_multi_turn:
            shaft_position %= COUNTS_PER_TURN
        return shaft_position + self._get_homing_offset(self.required_mode)

    def compute_observation(self, state: ServoState) -> tuple[float, float]:
        """Return the position in rad and the velocity in rad/s."""
        return self._convert_position(state.position), self._rad_per_s_per_count * state.velocity

    def compute_goal(self, action: float) -> int:
        """Return the value of `goal_register` for `action`."""
        return self._clip_goal(round((action - self._action_offset) / self._action_gain))

    def compute_hold_goal(self, state: ServoState) -> int | None:
        """Return the valid goal nearest to the position, or None if the present goal is no further."""
        goal = self._clip_goal(state.position)
        is_nearer = abs(goal - state.position) < abs(state.goal_position - state.position)
        return goal if is_nearer else None

    def check_can_arm(self, state: ServoState, torque_on: bool) -> None:
        """Raise `HardwareFault` if the servo cannot be driven from where it is."""
        if torque_on and self.active_mode != self.required_mode:
            raise HardwareFault(f"{self.name} has its torque on in operating mode {self.active_mode}")
        if not self.controls_position:
            return
        position = state.position if torque_on else self.predict_armed_position(state.position)
        angle = self._convert_position(position)
        if self.required_mode in MULTI_TURN_MODES:
            # Beyond half a turn, the turn count is probably wrong, and the servo would unwind it.
            low = self.action.low
            high = self.action.high
            tolerance = abs(self._rad_per_count) * COUNTS_PER_TURN / 2
            is_valid = low - tolerance <= angle <= high + tolerance
        else:
            # A load may deflect a servo that holds a valid goal to just outside its limits.
            low, high = self._convert_limits(self._goal_limits)
            target = state.goal_position if torque_on else position
            is_valid = self._clip_goal(target) == target
        if not is_valid:
            raise HardwareFault(
                f"{self.name} is at {angle:.4g} rad, outside its limits of {low:.4g} to {high:.4g}"
            )

    def _get_action_scale(self, config: Servo, settings: ServoSettings) -> tuple[float, str, tuple[int, int]]:
        """Return the action's value for one count, its unit, and the servo's limits in counts."""
        if config.mode == "position":
            return self._rad_per_count, "rad", (settings.min_position, settings.max_position)
        if config.mode == "velocity":
            return self._rad_per_s_per_count, "rad/s", (-settings.velocity_limit, settings.velocity_limit)
        amps_per_count = table.AMPS_PER_COUNT[settings.model]
        limits = -settings.current_limit, settings.current_limit
        if config.torque_per_a is None:
            return amps_per_count * config.sign, "A", limits
        # A gear that multiplies the angle divides the torque.
        return amps_per_count * config.torque_per_a / config.gain, "N m", limits

    def _get_homing_offset(self, mode: int) -> int:
        if mode == OperatingMode.POSITION and abs(self._homing_offset) > table.MAX_SINGLE_TURN_HOMING_OFFSET:
            return 0
        return self._homing_offset

    def _convert_position(self, position: int) -> float:
        return self._rad_per_count * position + self._position_offset

    def _convert_limits(self, limits: tuple[int, int]) -> list[float]:
        return sorted(self._action_gain * count + self._action_offset for count in limits)

    def _clip_goal(self, goal: int) -> int:
        """A servo rejects a goal outside its limits, and would keep the previous one."""
        low, high = self._goal_limits
        return min(max(goal, low), high)


def _validate_model(config: Servo, settings: ServoSettings) -> None:
    model = settings.model
    if model not in table.AMPS_PER_COUNT:
        raise BadInput(f"model {model} is not a supported X series servo")
    if settings.firmware < table.MIN_FIRMWARE_WITH_WATCHDOG:
        raise BadInput(
            f"firmware {settings.firmware} has no bus watchdog; "
            f"update it to {table.MIN_FIRMWARE_WITH_WATCHDOG} or later"
        )
    if config.mode == "current" and not table.AMPS_PER_COUNT[model]:
        raise BadInput(f"model {model} has no current mode")
    if config.mode == "current" and config.torque_per_a and model in table.SUPPLY_CURRENT_MODELS:
        raise BadInput(
            f"model {model} measures supply current, which is not proportional to torque; "
            "remove torque_per_a, and give the action in A"
        )
