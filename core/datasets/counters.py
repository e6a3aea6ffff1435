"""Tells a column that only counts rows or tells the time from a reading.

Rising is not enough: a reading may rise too, and a table may be sorted by one. A counter moves in even steps.
"""

import re

import numpy as np

from .sheets import name_words
from .stored import Array

_LEAST_ROWS = 10  # fewer may be evenly spaced by chance
_MOST_RESTARTS, _MOST_STRAYS, _MOST_REPEATS = 1 / 7, 0.02, 0.05  # as shares of the rows
_UNIX_TIMES = 1.2e9, 2.2e9  # seconds, from 2008 to 2039
_DATES = 1970_01_01, 2099_12_31
_CLOCK_NAME = re.compile(
    r"\b(millis|micros|timestamp|uptime|epoch|ticks?|elapsed|clock)\b"
    r"|^(t|ts|time|ms|sec|secs|seconds|seq|sequence|counter|frame|sample|idx)( (s|sec|ms|us|ns|no|number|index|id))?$"
    r"|^(year|month|week|day|weekday|hour|minute|second)$"
)
_READING_NAME = re.compile(
    r"\b(temp(erature)?|[vi]?batt?(ery)?|volt(age|s)?|m?v|charge|soc|current|humidity|pressure|level|weight|mass|age"
    r"|distance|position|angle|altitude|depth|speed|rpm|freq(uency)?|hz|wavelength|dose|energy|celsius)\b"
)


def is_counter(values: Array, name: str = "") -> bool:
    """`name` only settles what the values leave open, as for a temperature that climbs as evenly as a clock."""
    if len(values) < _LEAST_ROWS or values.dtype.kind == "b":
        return False
    values, words = values.astype(np.float64), name_words(name)
    steps = np.diff(values)
    if not steps.any() or not np.isfinite(values).all():
        return False
    if (steps == 1).all():
        return True
    is_clock = bool(_CLOCK_NAME.search(words))
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        steps = -steps
    is_whole = np.array_equal(values, values.round())
    if _READING_NAME.search(words) and not is_clock:  # no sensor gains the same whole number in every row
        return is_whole and bool(steps.all()) and _only_advance(steps) and _are_ticks(steps)
    if _are_unix_times(values) or (is_whole and _are_dates(values)):
        return True
    if _only_advance(steps) and (is_clock or _are_ticks(steps)):
        return True
    # The rows may have been shuffled since they were numbered.
    return len(np.unique(top := values[:1000])) == len(top) and _are_even(np.diff(np.sort(values)))


def _are_unix_times(values: Array) -> bool:
    low, high = values.min(), values.max()
    return any(_UNIX_TIMES[0] * unit <= low and high <= _UNIX_TIMES[1] * unit for unit in (1, 1e3, 1e6, 1e9))


def _are_dates(values: Array) -> bool:
    """Such as 20240131."""
    if not _DATES[0] <= values.min() <= values.max() <= _DATES[1]:
        return False
    months, days = values // 100 % 100, values % 100
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _only_advance(steps: Array) -> bool:
    """But for restarts, which go back by many steps at once, and for a few rows that are out of order."""
    back = -steps[steps < 0]
    strays = np.count_nonzero(back < 4 * np.median(steps[steps > 0]))
    return bool(len(back) <= _MOST_RESTARTS * len(steps) and strays <= _MOST_STRAYS * len(steps))


def _are_ticks(steps: Array) -> bool:
    moves = np.flatnonzero(steps)
    forward = steps[steps > 0]
    if len(moves) >= (1 - _MOST_REPEATS) * len(steps):
        return _are_even(forward)
    # A coarse clock stamps about as many rows at each tick. The counts of a sorted reading's values vary by chance.
    tick, rows = np.median(forward), np.diff(moves)
    if len(rows) < (3 if tick == 1 else 20) or np.mean(np.abs(forward - tick) <= 0.1 * tick) < 0.85:
        return False
    usual = np.median(rows)
    deviations = np.sort(np.abs(rows - usual))[: len(rows) - len(rows) // 10]
    return bool(np.mean(deviations**2) <= (0.25 if len(rows) >= 20 else 0.05) * usual)


def _are_even(steps: Array) -> bool:
    """Whether they are one size throughout, apart from jitter, gaps and dropped samples."""
    if not len(steps) or np.mean(steps == 0) > _MOST_REPEATS:
        return False
    enough = max(0.7, 1 - len(steps) / 100)
    least, usual = np.quantile(steps, [0.2, 0.5], method="lower")
    if not least:
        return False
    periods = steps / least
    if len(steps) >= 30 and np.mean((np.abs(periods - periods.round()) <= 0.1) & (periods < 4.5)) >= 0.9:
        ordinary = np.abs(periods - 1) <= 0.1  # the others skip dropped samples
    else:
        ordinary = np.abs(steps - usual) <= 0.5 * usual
        if ordinary.mean() < enough:
            return False
    # A clock keeps its rate, while warming and discharging slow down.
    third = len(steps) // 3
    first, last = steps[:third][ordinary[:third]], steps[-third:][ordinary[-third:]]
    if not len(first) or not len(last):
        return False
    jitter = np.abs(np.diff(steps[ordinary])).mean() / np.sqrt(min(len(first), len(last)))
    return bool(abs(first.mean() - last.mean()) <= 0.02 * usual + 4 * jitter)
