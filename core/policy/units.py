"""What a channel's unit says about the quantity, in any common spelling."""

import re

_LENGTH_AND_ANGLE_SPELLINGS = {
    "rad": ("rad", "radian"),
    "deg": ("deg", "degree", "°"),
    "rev": ("rev", "revolution", "turn", "rotation"),
    "m": ("meter", "metre"),
    "cm": ("cm", "centimeter", "centimetre"),
    "mm": ("mm", "millimeter", "millimetre"),
    "count": ("count", "tick"),
}
_CANONICAL_UNITS = {
    spelling + suffix: unit
    for unit, spellings in _LENGTH_AND_ANGLE_SPELLINGS.items()
    for spelling in spellings
    for suffix in ("", "s")
}
_SMALL_DISPLACEMENTS = {"rad": 0.1, "deg": 6.0, "rev": 0.016, "m": 0.01, "cm": 1.0, "mm": 10.0}
_SEPARATORS = re.compile(r"[\s_*.·⋅-]+")
# Symbols are case-sensitive: "Nm" is a torque and "nm" a length.
_EFFORT_SYMBOLS = re.compile(r"[mk]?(N(m|cm|mm)?|A|V|W|Pa)")
_EFFORT_WORDS = re.compile(
    r"(milli|kilo)?(newton(meter|metre)?|amp|ampere|volt|watt|pascal)s?|kgf(cm|m)?|kgcm|lbf(ft|in)?|ozin"
    r"|pwm|duty(cycle)?"
)
_VELOCITY_WORDS = re.compile(r".+(/|per)(s|sec|second|min|minute|h|hour)(\^?2|²)?|rpm|rps|dps|mph")


def normalize_unit(unit: str) -> str:
    """Return one spelling for all spellings of a position unit: "Degrees" gives "deg"."""
    return _CANONICAL_UNITS.get(unit.strip().lower(), unit)


def get_small_displacement(unit: str, default: float) -> float:
    """Return about 0.1 rad or 1 cm in `unit`, or `default` if it is no known angle or length."""
    return _SMALL_DISPLACEMENTS.get(normalize_unit(unit), default)


def is_effort_unit(unit: str) -> bool:
    """Return whether `unit` is known to be a force, torque, current, voltage, pressure or duty cycle."""
    compact_unit = _SEPARATORS.sub("", unit)
    return bool(_EFFORT_SYMBOLS.fullmatch(compact_unit) or _EFFORT_WORDS.fullmatch(compact_unit.lower()))


def is_velocity_unit(unit: str) -> bool:
    """Return whether `unit` is known to be a velocity, or another rate of change."""
    return bool(_VELOCITY_WORDS.fullmatch(_SEPARATORS.sub("", unit).lower()))


def format_rate_unit(unit: str) -> str:
    """Return the unit of a change of `unit` per second."""
    return f"{unit}/s" if unit.isalnum() else f"({unit})/s"
