import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clausewright import ClausewrightError
from clausewright.capture.quantiles import fit_readings


def column(values, dtype=None):
    return np.array(values, dtype)[:, None]


def counts(readings, values):
    return readings.images(column(values)).ravel().tolist()


def test_levels_cut_equal_shares_halfway_between_values():
    readings = fit_readings(column(10 * np.arange(100)), 3, ["speed"])
    assert (readings.level_values(0).tolist(), readings.names) == ([245, 495, 745], ("speed",))
    assert counts(fit_readings(column([0.5, 1.5])), [-9.0, 0.99, 1.0, np.inf]) == [0, 0, 1, 1]


def test_booleans_constants_and_ties():
    table = np.column_stack([np.arange(100) == 7, np.full(100, 5), np.maximum(np.arange(100), 90)])
    flag, constant, tied = fit_readings(table, 4, format="int16").levels
    assert (flag, constant, len(tied)) == ((1,), (), 4)
    assert fit_readings(table[:, :1].astype(bool)).level_values(0).tolist() == [0.5]


@pytest.mark.parametrize("values", [[0, 1], [-32768, 32767], [0, 32768], [0, 2**31]])
def test_the_values_have_no_say_in_the_format(values):
    fitted = {fit_readings(column(values, dtype)) for dtype in (np.int64, np.float32, np.float64)}
    assert [each.format for each in fitted] == ["float32"]


@given(st.lists(st.integers(-32768, 32767) | st.integers(-3, 3), min_size=1))
def test_another_format_counts_the_same_levels(values):
    fitted, tried = fit_readings(column(values), 5), [-32768, -0.0, 0, 32767, *values, *range(-4, 5)]
    whole = fitted.with_format("int16")
    assert whole == fit_readings(column(values), 5, format="int16")
    for other in whole, fitted.with_format("int32"), whole.with_format("float32"), fitted.with_format("float32"):
        assert counts(other, tried) == counts(fitted, tried)


@pytest.mark.parametrize("values", [[0.1, 0.2, 0.3], [0, 100_000]])
def test_a_format_that_cannot_hold_the_levels_is_refused(values):
    with pytest.raises(ClausewrightError, match="int16 cannot tell apart the levels of feature 'heat'"):
        fit_readings(column(values), names=["heat"]).with_format("int16")


@pytest.mark.parametrize("values", [[-0.5, 0.5], [-0.0, 0.0, 0.5], [-1e-45, 0.0, 1e-45], [-np.inf, np.inf]])
def test_both_zeros_are_alike(values):
    assert len(set(counts(fit_readings(column(values)), [-0.0, 0.0]))) == 1


@given(st.lists(st.floats(allow_nan=False, width=32) | st.integers(-3, 3), min_size=1), st.integers(1, 9))
def test_every_level_splits_the_rows_in_its_own_way(values, levels):
    readings = fit_readings(column(values), levels)
    assert set(counts(readings, values)) == set(range(min(levels + 1, len(set(values)))))
    assert readings == fit_readings(column(values[::-1]), levels)


def test_harmless_rounding_is_no_error():
    assert len(fit_readings(column([0.1 + 0.2, 0.3, 1])).levels[0]) == 1
    assert len(fit_readings(column(1 + np.arange(1000) * 1e-8), 8).levels[0]) == 8


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[1.0], [np.nan]], {"names": ["heat"]}, "'heat' of row 1 is NaN"),
        (column(1.7e9 + np.arange(20) / 4), {}, "feature 0: float32 would merge its 20 values.*into 1; subtract"),
        (column(2**60 + np.arange(3)), {}, "merge its 3 values"),
        (column([1e300, 2e300]), {}, "merge its 2 values"),
        (column([40_000, 50_000]), {"format": "int16"}, "int16 would merge its 2 values"),
        ([["red"]], {}, "give numbers"),
        ([1, 2], {}, "shaped"),
        (np.zeros((0, 3)), {}, "shaped"),
        ([[1]], {"levels": 0}, "levels is 0"),
        ([[1]], {"names": ["a", "b"]}, "2 names for 1"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ClausewrightError, match=message):
        fit_readings(table, **options)
