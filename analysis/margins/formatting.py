"""Axes and their values as text, for the terminal and the report."""

from .results import Sweep, get_axis_name

_AXIS_DESCRIPTIONS = {
    "delay_s": ("delay", "ms"),
    "rate_hz": ("rate", "Hz"),
    "delay_jitter_s": ("delay jitter", "ms"),
    "observation_delay_s": ("observation delay", "ms"),
    "packet_loss": ("packet loss", "%"),
    "noise_std": ("noise", "channel units"),
    "bias": ("bias", "channel units"),
    "slew_per_s": ("slew limit", "action units/s"),
    "mass_scale": ("mass", "x nominal"),
    "motor_scale": ("motor strength", "x nominal"),
    "joint_friction_scale": ("joint friction", "x nominal"),
    "ground_friction": ("ground friction", ""),
    "push_force_n": ("push force", "N"),
}
_DISPLAY_SCALES = {"ms": 1000, "%": 100}


class AxisFormat:
    """How the sweep or the axis `key` is displayed. `unit` is that of its channels, if it has one."""

    def __init__(self, key: str, unit: str = "") -> None:
        axis_name = get_axis_name(key)
        base_name, _, group = axis_name.partition(".")
        quantity, default_unit = _AXIS_DESCRIPTIONS[base_name]
        self.quantity = f"{quantity} on {group}" if group else quantity
        direction = key.removeprefix(axis_name).removeprefix(":")
        self.label = f"{self.quantity}, {direction}" if direction else self.quantity
        self.unit = "" if unit == "1" else unit or default_unit
        self.scale = _DISPLAY_SCALES.get(default_unit, 1)

    @property
    def plot_label(self) -> str:
        """The quantity and its unit."""
        return f"{self.quantity} ({self.unit})" if self.unit else self.quantity

    def format_number(self, value: float) -> str:
        """Return `value` in the display unit, without that unit."""
        scaled_value = self.scale * value
        return f"{scaled_value:,.0f}" if abs(scaled_value) >= 1000 else f"{scaled_value:.3g}"

    def format_value(self, value: float) -> str:
        """Return `value` with its unit."""
        return f"{self.format_number(value)} {self.unit}".rstrip()

    def format_range(self, low: float, high: float) -> str:
        """Return a range with its unit."""
        return f"{self.format_number(low)} to {self.format_value(high)}"

    def format_threshold(self, sweep: Sweep) -> str:
        """Return a sweep's threshold, or what qualifies it."""
        if sweep.fails_at_start:
            return "no margin"
        return self.format_value(sweep.edge) if sweep.found else f"passes to {self.format_value(sweep.edge)}"
