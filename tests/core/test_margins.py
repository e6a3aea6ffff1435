from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite, combine, evaluate
from clausewright.margins import CoveragePoint, coverage_curve, curve_of_sums, fit_margin
from clausewright.trainer import compress, simplify
from support.compression import digits_model
from support.training import small_digits

SUMS = np.array([[5, 5, 0], [0, 2, 1], [9, 1, 4], [-7, -2, -7], [0, 0, 20]])


def test_the_answer_is_unsure_below_the_margin():
    model = replace(digits_model(), margin=5)
    assert model.decide(SUMS).tolist() == [model.unsure, model.unsure, 0, 1, 2]
    assert replace(model, margin=0).decide(SUMS).tolist() == [0, 1, 0, 1, 2]
    assert replace(model, margin=1).decide(SUMS).tolist() == [model.unsure, 1, 0, 1, 2]


def test_the_curve_has_a_point_for_each_set_of_answers():
    assert curve_of_sums(SUMS, np.array([1, 0, 0, 0, 2])) == (
        CoveragePoint(0, 1.0, 0.4),
        CoveragePoint(1, 0.8, 0.5),
        CoveragePoint(3, 0.6, 2 / 3),
        CoveragePoint(13, 0.2, 1.0),
    )


def test_every_point_is_what_that_margin_gives():
    model, split = digits_model(), small_digits().test
    for point in coverage_curve(model, split)[::7]:
        scores = evaluate(replace(model, margin=point.margin), split)
        assert (scores.coverage, scores.sure_accuracy) == pytest.approx((point.coverage, point.accuracy))


def test_a_fitted_margin_is_the_best_for_its_goal(tmp_path):
    model, split = digits_model(), small_digits().test
    curve = coverage_curve(model, split)
    fit_margin(model, split, accuracy=0.98).save(tmp_path / "m")
    scores = evaluate(Composite.load(tmp_path / "m"), split, include_learned=True)
    assert scores.sure_accuracy >= 0.98 > scores.best_class_accuracy
    assert scores.coverage == max(point.coverage for point in curve if point.accuracy >= 0.98)
    wide = evaluate(fit_margin(model, split, coverage=0.5), split, include_learned=True)
    assert wide.coverage == min(point.coverage for point in curve if point.coverage >= 0.5)


@pytest.mark.parametrize(
    ("goal", "message"),
    [({}, "either"), ({"accuracy": 95}, "at most 1"), ({"coverage": 0}, "above 0"), ({"accuracy": 0.9}, "no margin")],
)
def test_a_goal_that_cannot_be_met(goal, message):
    wrong = replace(small_digits().test, labels=(small_digits().test.labels + 1) % digits_model().classes)
    with pytest.raises(ClausewrightError, match=message):
        fit_margin(digits_model(), wrong, **goal)


def test_a_margin_lasts_only_while_the_sums_do():
    model = replace(digits_model(), margin=4)
    smaller = compress(model, small_digits(), 20, rounds=1, refine=False, augment="none", tail=False, quiet=True).model
    assert (simplify(model).margin, combine(model, model).margin, smaller.margin) == (4, 0, 0)


def test_each_class_has_its_accuracy():
    model, test = digits_model(), small_digits().test
    split = test[test.labels != 1]
    right, scores = model.predict(split.images) == split.labels, evaluate(model, split)
    expected = [
        (split.class_names[k], (split.labels == k).sum(), right[split.labels == k].mean()) for k in set(split.labels)
    ]
    assert [(each.name, each.images, each.accuracy) for each in scores.per_class] == sorted(expected)
    assert scores.balanced_accuracy == pytest.approx(np.mean([accuracy for *_, accuracy in expected]))


def test_images_count_as_held_out_only_if_no_combined_model_learned_them():
    whole = replace(digits_model(), provenance=None)
    apart = replace(whole, held_out_from="a digest")
    assert (combine(apart, apart).held_out_from, combine(apart, whole).held_out_from) == ("a digest", None)
