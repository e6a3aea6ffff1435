"""A tabular model's pixels, in the names and units of its readings."""

from typing import Any

from clausewright import Readings

from .conditions import Condition
from .examples import Example


def feature_name(readings: Readings, feature: int) -> str:
    if feature >= readings.features:
        return "Padding"
    return readings.names[feature] if readings.names else f"Feature {feature}"


def feature_condition(readings: Readings, feature: int, count: int, wanted: bool) -> Condition:
    """That the reading reaches `count` of its levels, or if not `wanted` that it does not."""
    name, levels = feature_name(readings, feature), _levels(readings, feature)
    if 1 <= count <= len(levels):
        return Condition(f"{name} {'≥' if wanted else '<'} {levels[count - 1]}", wanted)
    return Condition(f"{name}: {'any' if wanted == (count < 1) else 'no'} value will do", wanted)


def feature_value(readings: Readings, feature: int, example: Example) -> str:
    """The reading, or if only its count is known the levels between which it lies."""
    if example.row is not None and feature < readings.features:
        return _number(example.row[feature])
    levels, count = _levels(readings, feature), int(example.image.flat[feature])
    if not levels:
        return "any"
    if count >= len(levels):
        return f"≥ {levels[-1]}"
    return f"{levels[count - 1]} to {levels[count]}" if count else f"< {levels[0]}"


def _levels(readings: Readings, feature: int) -> list[str]:
    return list(map(_number, readings.level_values(feature))) if feature < readings.features else []


def _number(value: Any) -> str:
    """Seven digits are all that a 32-bit float is sure of."""
    return f"{float(value):.{10 if float(value).is_integer() else 7}g}"
