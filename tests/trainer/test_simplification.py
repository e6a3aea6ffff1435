"""`simplify` changes no class sum, and removes each kind of needless clause and literal."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from clausewright import Geometry, make_view
from clausewright.trainer import simplify
from clausewright.trainer.compression.state import Bank
from clausewright.views import Clip, Compare, Fork, StreamingView
from support.compression import bank_of, literal
from support.declarations import harsh_images, random_view
from support.models import composite_of, random_images, random_specialist

SHAPE = (4, 5, 1)
# Planes 0 to 2 are a thermometer out of order, 3 repeats 0, 4 is always set and 5 never.
VIEW = StreamingView("levels", (Fork(((Compare((128, 64, 192, 128)),), (Clip(10, 20), Compare((10, 21))))),))
GEOMETRY = Geometry(4, 5, 6, 2, 2)
MIDDLE, LOW, HIGH, MIDDLE_AGAIN, ALWAYS, NEVER = (literal(GEOMETRY, 0, 0, plane) for plane in range(6))
OTHER, NOT = literal(GEOMETRY, 1, 1), 1


def specialist_of(clauses, weights=None, **options):
    weights = [[1, -2, 3]] * len(clauses) if weights is None else weights
    return bank_of(GEOMETRY, clauses, weights, view=VIEW, **options).frozen()


def simplified(*specialists):
    """The model, and each clause's literals."""
    model, images = composite_of(SHAPE, *specialists), random_images(np.random.default_rng(0), 200, SHAPE)
    simpler = simplify(model)
    assert_array_equal(simpler.class_sums(images), model.class_sums(images))
    banks = [Bank.of(each, 3)[each.clauses.live] for each in simpler.specialists]
    return simpler, [sorted(row[row >= 0].tolist()) for bank in banks for row in bank.literals]


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_class_sums_stay_the_same_and_a_second_pass_finds_nothing(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 6)), int(rng.integers(1, 6)), int(rng.choice([1, 3])))
    images = harsh_images(rng, 200, shape)
    views = [
        make_view("thermometer", levels=[200, 50, 128, 50]),
        make_view(str(rng.choice(["edges", "contrast"]))).fitted(images[:3]),
        random_view(rng, shape),
        make_view("otsu"),
    ]
    specialists = []
    for index, choice in enumerate(rng.integers(len(views), size=5)):
        window = np.minimum(views[choice].output_shape(shape)[:2], rng.integers(1, 3)).tolist()
        options = {"clauses": 40, "shared": rng.random() < 0.5, "multiplier": int(rng.choice([1, 67]))}
        specialists.append(random_specialist(rng, views[choice], shape, window, name=str(index), **options))
    model = composite_of(shape, *specialists, bias=(4, -5, 0))
    simpler = simplify(model)
    assert_array_equal(simpler.class_sums(images), model.class_sums(images))
    assert simplify(simpler).clause_count == simpler.clause_count < model.clause_count


@pytest.mark.parametrize(
    ("clause", "left"),
    [
        ([LOW, HIGH, MIDDLE], [HIGH]),
        ([HIGH + NOT, LOW + NOT, MIDDLE + NOT], [LOW + NOT]),
        ([LOW, MIDDLE, HIGH + NOT], [MIDDLE, HIGH + NOT]),
        ([OTHER, OTHER], [OTHER]),
        ([ALWAYS, OTHER, NEVER + NOT], [OTHER]),
        ([LOW + NOT, OTHER], [LOW + NOT, OTHER]),
    ],
)
def test_implied_literals_go_and_others_stay(clause, left):
    assert simplified(specialist_of([clause]))[1] == [left]


def test_two_planes_that_are_the_same_comparison_are_one_literal():
    assert simplified(specialist_of([[MIDDLE, MIDDLE_AGAIN]]))[1] in ([[MIDDLE]], [[MIDDLE_AGAIN]])


@pytest.mark.parametrize(
    "dead", [[LOW, LOW + NOT], [HIGH, OTHER, LOW + NOT], [MIDDLE, MIDDLE_AGAIN + NOT], [NEVER], [LOW, ALWAYS + NOT]]
)
def test_a_clause_that_cannot_hold_goes(dead):
    assert simplified(specialist_of([dead, [OTHER]]))[1] == [[OTHER]]


def test_clauses_with_no_room_or_no_say_go():
    boxes, weights = [(1, 1, 0, 4), (0, 3, 3, 2), *[(0, 3, 0, 4)] * 4], np.array([[1, 1, 0, 5, -5, 1]] * 3).T
    specialist = specialist_of([[LOW], [LOW], [LOW], [HIGH], [HIGH], [OTHER]], weights, boxes=boxes)
    assert simplified(specialist)[1] == [[OTHER]]


def test_duplicates_add_up_across_specialists_with_their_multipliers():
    first = specialist_of([[LOW, OTHER], [OTHER, LOW]])
    second = replace(first, name="classic", weights=np.array([1, 2]), owners=np.array([0, 2]), multiplier=10)
    simpler, clauses = simplified(first, second)
    assert clauses == [[LOW, OTHER]] and simpler.specialists[0].weights.tolist() == [[12, -4, 26]]


@pytest.mark.parametrize(("box", "count"), [((0, 2, 0, 3), 1), ((1, 3, 1, 4), 2), ((0, 2, 0, 4), 2)])
def test_a_clause_moved_in_its_window_is_a_duplicate_only_if_its_box_moves_back(box, count):
    assert len(simplified(specialist_of([[MIDDLE], [OTHER]], boxes=[(1, 3, 1, 4), box]))[1]) == count


def test_clauses_that_always_fire_become_the_bias():
    simpler, clauses = simplified(specialist_of([[ALWAYS], []], boxes=[(0, 3, 0, 4), (1, 2, 0, 4)]))
    assert clauses == [] and simpler.bias == (2, -4, 6)


def test_a_model_of_dead_clauses_is_still_a_model(tmp_path):
    simpler, clauses = simplified(specialist_of([[NEVER], [LOW, LOW + NOT]]))
    simpler.save(tmp_path / "m")
    assert clauses == [] and simplify(simpler.load(tmp_path / "m")).sum_bounds == (0, 0)
