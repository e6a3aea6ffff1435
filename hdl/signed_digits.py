"""Multiplication by a constant, as shifts and additions."""

from collections.abc import Iterator


def signed_powers(number: int, *, add_three: bool = False) -> Iterator[int]:
    """The fewest signed powers of two that add up to `number`, from the lowest: its non-adjacent form.

    With `add_three`, a leading 3 is 1 + 2 and not 4 − 1, which spares a subtraction.
    """
    while number:
        lowest = number & -number
        power = -lowest if number & 2 * lowest and not (add_three and number == 3 * lowest) else lowest
        yield power
        number -= power
