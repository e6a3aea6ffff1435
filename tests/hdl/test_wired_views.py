# amaranth: UnusedElaboratable=no
"""The wired core's views and delay lines, each beside a plain model of it."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clausewright import Clauses, ClausewrightError, Geometry, Specialist, make_view
from clausewright.hdl import WiredCore, circuit
from clausewright.hdl.circuit import NodeKind
from clausewright.hdl.wired.plan import WiredPlan
from clausewright.hdl.wired.views import widths
from clausewright.views import BlockSum, Compare, Fork, Scale, Stencil, StreamingView
from support.declarations import harsh_images, random_view
from support.models import composite_of, random_images
from support.photographs import photo_crops
from support.wired import drive

BIT = Compare((9,))


def probe(view, shape, name="probe", most=400):
    """A specialist with a clause for each bit of the view, or for an even spread of them, and telling weights."""
    height, width, planes = view.output_shape(shape)
    rng = np.random.default_rng(0)
    y, x, plane = np.unravel_index(rng.permutation(height * width * planes)[:most], (height, width, planes))
    boxes = np.stack([y, y + 1, x, x + 1], axis=1)
    clauses = Clauses(Geometry(height, width, planes, 1, 1), np.arange(len(y) + 1), 2 * plane, boxes)
    return Specialist(name, view, clauses, rng.integers(1, 2**20, (len(y), 2)))


def probing(shape, *views):
    return composite_of(shape, *(probe(view, shape, str(k)) for k, view in enumerate(views)), classes=2)


def assert_gates_give_the_planes(view, images, width):
    model = probing(images.shape[1:], view)
    assert drive(WiredCore(model, width), images).sums == model.class_sums(images).tolist()


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_any_view_gives_its_planes_at_any_width(seed):
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(1, 10)), int(rng.choice([1, 2, 4, 5, 6, 8, 12])), int(rng.choice([1, 3]))
    view = random_view(rng, shape)
    assert_gates_give_the_planes(view, harsh_images(rng, 3, shape), int(rng.choice(widths(probing(shape, view)))))


@pytest.mark.parametrize("name", ["threshold", "thermometer", "adaptive-mean", "adaptive-gaussian"])
@pytest.mark.parametrize("width", [1, 2])
def test_the_plain_built_in_views_give_their_planes(name, width):
    images = random_images(np.random.default_rng(0), 2, (13, 12, 2))
    images[1] = 112 + images[1] % 6  # close to the local mean and to a level, where rounding shows
    assert_gates_give_the_planes(make_view(name), images, width)


@pytest.mark.parametrize(
    ("name", "width"), [("edges", 4), ("lines", 2), ("texture", 1), ("colour", 2), ("gradients", 4), ("contrast", 1)]
)
def test_the_fitted_built_in_views_give_their_planes(name, width):
    images = photo_crops(8, (17, 16, 3))
    assert_gates_give_the_planes(make_view(name).fitted(images), images[:1], width)


def delays_of(*views, shape=(20, 50, 1)):
    [front] = WiredPlan(probing(shape, *(StreamingView(str(k), each) for k, each in enumerate(views))), 1).fronts
    return front.delays


def byte_lines(*views):
    """How many rows of raw pixels are kept."""
    delays = delays_of(*views)
    return (
        sum(each.stop - each.start for each in delays.segments if delays.nodes[each.node].kind == NodeKind.INPUT) // 48
    )


def adders(*views, **options):
    return Counter(node.kind for node in delays_of(*views, **options).nodes.values())[NodeKind.SUM]


def test_zero_taps_cost_no_line_buffer_and_views_share_theirs():
    above, around = Stencil((0, 0, 1, -1, 0, 0, 0), (1, 2, 1)), Stencil((1, 5, -1), (1,))
    assert byte_lines((above, BIT)) == byte_lines((Fork(((above, BIT), (above, Scale(1), BIT))),)) == 1
    assert byte_lines((around, BIT)) == byte_lines((above, BIT), (around, BIT)) == 2


def test_views_share_their_common_stages():
    blur = Stencil((1, 2, 1), (1, 2, 1))
    assert adders((blur, BIT)) == adders((blur, BIT), (blur, Scale(1), Compare((3, 70)))) == 4


def test_a_block_sum_takes_an_adder_for_each_doubling():
    assert adders((BlockSum(8), BIT), shape=(16, 16, 1)) == 6


def test_a_plane_that_no_clause_uses_is_not_built():
    shape, view = (4, 4, 1), StreamingView("two", (Fork(((BIT,), (Stencil((1, 2, 1), (1,)), BIT))),))
    clauses = Clauses(Geometry(4, 4, 2, 1, 1), np.arange(2), np.array([0]), np.array([[0, 4, 0, 4]]))
    [front] = WiredPlan(composite_of(shape, Specialist("one", view, clauses, np.array([[1, 2, 3]]))), 1).fronts
    assert NodeKind.SUM not in {node.kind for node in front.delays.nodes.values()}


def test_views_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(circuit, "MAX_NODES", 50)
    with pytest.raises(ClausewrightError, match="more than 50 operations a clock"):
        WiredCore(probing((13, 12, 3), make_view("adaptive-gaussian")))
