"""Streaming views' operations against their definitions, their limits, and the fitting of levels."""

import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from clausewright import ClausewrightError, Composite, make_view
from clausewright.export import fingerprint, write_masks
from clausewright.files import FileFormat
from clausewright.inference import slice_planes, slice_views
from clausewright.model_file import MODEL_FORMAT
from clausewright.views import (
    Absolute,
    BlockSum,
    Clip,
    Compare,
    Fork,
    Minimum,
    Mix,
    Quantiles,
    Scale,
    Stencil,
    StreamingView,
    View,
    numba_backend,
)
from clausewright.views.graph import Graph
from clausewright.views.operations import rewrite, trace
from clausewright.views.view import best_levels
from support.declarations import harsh_images, naive_planes, random_view
from support.models import composite_of, plain_class_sums, random_specialist
from support.photographs import photo_crops

BIT = Compare((1,))
BLUR = Stencil((1,) * 63, (1,) * 63)


def random_shape(rng):
    return int(rng.integers(1, 10)), int(rng.choice([*range(1, 10), 70])), int(rng.integers(1, 5))


def library_planes(view, images):
    return view.bits(images.transpose(3, 1, 2, 0)).transpose(3, 0, 1, 2)


def nested(depth):
    return (BIT,) if depth == 0 else (Fork((nested(depth - 1),)),)


@settings(max_examples=80)
@given(st.integers(0, 2**32))
def test_any_view_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    view, images = random_view(rng, shape), harsh_images(rng, 2, shape)
    expected = naive_planes(view, images)
    assert view.output_shape(shape) == (*expected.shape[2:], expected.shape[1])
    assert_array_equal(view.planes(images), expected)
    assert_array_equal(library_planes(view, images), expected)
    assert msgspec.json.decode(msgspec.json.encode(view), type=View) == view


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 8, 13, 32, 33, 64, 100, 512]))
def test_views_sliced_together_are_those_sliced_alone(seed, count):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    first, images = random_view(rng, shape), harsh_images(rng, count, shape)
    views = [first, make_view("otsu"), random_view(rng, shape), first]
    for view, sliced in zip(views, slice_views(views, images), strict=True):
        planes = view.planes(images)
        assert_array_equal(sliced, slice_planes(planes))
        assert sliced.ctypes.data % 64 == 0 and sliced.flags.c_contiguous
        assert sliced.base.ctypes.data + sliced.base.size - (sliced.ctypes.data + sliced.size) >= 256
        if view.name == "random":
            assert_array_equal(planes, library_planes(view, images))


@pytest.mark.parametrize("numbers", [1, 30_000])
def test_maps_too_large_for_a_full_chunk_give_the_same_bits(numbers, monkeypatch):
    images = photo_crops(70, (9, 8, 3))
    view = make_view("edges").fitted(images)
    monkeypatch.setattr(numba_backend, "_SCRATCH_NUMBERS", numbers)
    assert_array_equal(slice_views([view], images)[0], slice_planes(library_planes(view, images)))


@pytest.mark.parametrize("weight", [128, 129, -128, -129, 8_421_504])
def test_values_and_levels_at_the_ends_of_16_and_32_bits(weight):
    levels = (255 * weight, 255 * weight + 1, -(2**31) + 1, -32769, 32768, 2**31 - 1)
    view = StreamingView("ends", (Mix(((weight,),)), Fork(((), (Absolute(),), (Scale(16),))), Compare(levels)))
    images = np.array([0, 1, 254, 255], np.uint8).reshape(1, 2, 2, 1)
    assert_array_equal(view.planes(images), naive_planes(view, images))
    assert_array_equal(library_planes(view, images), naive_planes(view, images))


def test_what_views_and_branches_have_in_common_is_one_step():
    graph, slope = Graph(1), Stencil((1,), (-1, 0, 1))
    trace((slope, Absolute(), BIT), graph)
    trace((Fork(((slope, Clip(0), BIT), (slope, Fork(((Absolute(),), ())), BIT))),), graph)
    assert len(graph.steps) == 3


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: (Mix(((1, 2), (3,))), BIT), r"the row \[3\]; use rows of one length"),
        (lambda: (Mix(((0,),)), BIT), "none of them all zero"),
        (lambda: (Mix(((1, 1, 1),)), Mix(((1, 1),)), BIT), "rows of 2 weights for 1 channels"),
        (lambda: (Mix(((1,),)), Minimum(((0, 1),)), BIT), "takes channel 1; use 0 to 0"),
        (lambda: (Minimum(((-1,),)), BIT), "takes channel -1"),
        (lambda: (Minimum(((),)), BIT), "has 0 channels"),
        (lambda: (Clip(), BIT), "give low, high or both"),
        (lambda: (Clip(3, 2), BIT), "swap them"),
        (lambda: (BlockSum(0), BIT), "size 0; use 1 to 64"),
        (lambda: (Scale(-1), BIT), "shift -1; use 0 to 31"),
        (lambda: (Quantiles((0.5, 0.5)),), "use rising numbers"),
        (lambda: (Quantiles((float("nan"),)),), "use rising numbers"),
        (lambda: (Fork(()),), "has 0 branches"),
        (lambda: (Fork(((BIT,), ())),), "joins bits with numbers"),
        (lambda: (Fork(((BIT,),)), BIT), "follows a comparison"),
        (lambda: (Fork(((), ())),), "then one comparison"),
        (lambda: (Fork(((), (BlockSum(2),))), BIT), "shrink the image 1 and 2 times"),
        (lambda: (Mix(((8_421_505,),)), BIT), "overflows 32 bits"),
        (lambda: (BLUR, BLUR, BIT), "overflows 32 bits"),
        (lambda: nested(9), "nested more than 8 deep"),
        (lambda: (*[Absolute()] * 1024, BIT), "1,025 operations"),
        (lambda: (*[Fork(((), ()))] * 40, BIT), "has 2048 channels"),
        (lambda: (*[Fork(((), ()))] * 10, BLUR, BIT), "more than 65,536 terms"),
        (lambda: (*[Fork(((), ()))] * 5, Compare((1,) * 256)), "has 8192 planes"),
    ],
)
def test_a_bad_declaration_is_refused_at_once(declare, message):
    with pytest.raises(ClausewrightError, match=message):
        StreamingView("bad", declare())


@pytest.mark.parametrize(
    ("operations", "shape", "message"),
    [
        ((Mix(((1, 2, 1),)), BIT), (4, 4, 1), "view 'odd': a mix has rows of 3 weights for 1 channels"),
        ((BlockSum(2), BlockSum(2), BIT), (3, 9, 1), "blocks of 4×4 do not fit an image of 3×9"),
        ((Compare((1,) * 65),), (512, 512, 1), "17,039,360 bits"),
        ((*[Absolute()] * 600, BIT), (512, 512, 1), "157,286,400 values"),
        ((*[BLUR, Scale(12)] * 140, BIT), (512, 512, 1), "products"),
    ],
)
def test_a_view_that_does_not_suit_the_images_is_refused_before_it_runs(operations, shape, message):
    with pytest.raises(ClausewrightError, match=message):
        StreamingView("odd", operations).planes(np.zeros((1, *shape), np.uint8))


def test_a_declaration_nested_past_the_stack_is_one_line(tmp_path):
    depth = 100_000
    view = '{"kind":"streaming","name":"","operations":' + '[{"op":"fork","branches":[' * depth + "[]" + "]}]" * depth
    MODEL_FORMAT.write(tmp_path / "model", msgspec.Raw('{"specialists":[{"view":' + view + "}}]}"), {})
    with pytest.raises(ClausewrightError, match="cannot read the model"):
        Composite.load(tmp_path / "model")
    operations = []
    for _ in range(depth):
        operations = [{"op": "fork", "branches": [operations]}]
    with pytest.raises(ClausewrightError, match="nested too deep"):
        make_view("deep", operations=operations)


@pytest.mark.parametrize(
    ("values", "shares", "levels"),
    [
        (range(100), (0.1, 0.5, 0.904), (10, 50, 90)),
        (range(100), (0.001, 0.002, 0.998, 0.999), (1, 2, 98, 99)),
        ([0] * 400 + [*range(1, 101)], (0.4, 0.6, 0.85), (1, 34, 76)),
        ([*range(100)] + [100] * 400, (0.25, 0.5), (50, 100)),
        ([0] * 800 + [*range(-100, 0), *range(1, 101)], (0.2, 0.4, 0.6, 0.8), (-50, 0, 1, 51)),
        ([0, 0, 255], (0.25, 0.5, 0.75), (128, 256, 257)),
        ([7], (0.25, 0.5), (8, 9)),
    ],
    ids=["no ties", "crowded", "mostly least", "mostly greatest", "mostly the middle", "two values", "one value"],
)
def test_levels_split_the_values_and_never_repeat(values, shares, levels):
    assert best_levels(np.array(values, np.int16), shares) == levels


def test_levels_are_fitted_to_all_of_a_comparisons_channels_and_all_through_the_images():
    images = np.zeros((200, 128, 128, 2), np.uint8)
    images[..., 0], images[..., 1] = np.arange(200)[:, None, None], 250
    view = StreamingView("halves", (Fork(((Quantiles((0.25,)),), (BIT,))),))
    [[fitted], [kept]] = view.fitted(images).operations[0].branches
    assert 97 <= fitted.levels[0] <= 103 and kept == BIT


def test_only_a_fitted_view_gives_planes():
    images = photo_crops(9, (8, 7, 3))
    for view in (make_view("edges"), make_view("own", operations=[{"op": "quantiles", "shares": [0.5]}])):
        fitted = view.fitted(images)
        assert view.output_shape((8, 7, 3)) == fitted.output_shape((8, 7, 3))
        assert fitted.fitted(images[:1]) is fitted
        for use in (view.planes, lambda images, view=view: slice_views([view], images)):
            with pytest.raises(ClausewrightError, match=r"still to fit; use view\.fitted"):
                use(images)
        with pytest.raises(ClausewrightError, match="still to fit"):
            random_specialist(np.random.default_rng(0), view, (8, 7, 3), (2, 2))
        with pytest.raises(ClausewrightError, match="no images"):
            view.fitted(images[:0])


@pytest.mark.parametrize("channels", [1, 3])
def test_edges_ignores_alpha_and_has_no_useless_plane(channels):
    images = photo_crops(40, (13, 12, 3))[..., :channels].copy()
    images[:30] = 0
    with_alpha = np.concatenate([images, harsh_images(np.random.default_rng(0), 40, (13, 12, 1))], 3)
    view = make_view("edges").fitted(images)
    planes = view.planes(images)
    assert_array_equal(planes[-2:], naive_planes(view, images[-2:]))
    assert_array_equal(make_view("edges").fitted(with_alpha).planes(with_alpha), planes)
    distinct = {plane.tobytes() for plane in planes.swapaxes(0, 1) if plane.any() and not plane.all()}
    assert len(distinct) == planes.shape[1]


def test_a_fitted_view_is_saved_exported_and_fingerprinted(tmp_path):
    shape, images = (8, 9, 3), photo_crops(40, (8, 9, 3))
    model, other = (
        composite_of(shape, random_specialist(np.random.default_rng(0), make_view("edges").fitted(part), shape, (2, 2)))
        for part in (images, images // 2)
    )
    model.save(tmp_path / "model")
    assert_array_equal(Composite.load(tmp_path / "model").class_sums(images), plain_class_sums(model, images))
    assert fingerprint(Composite.load(tmp_path / "model")) == fingerprint(model) != fingerprint(other)
    write_masks(model, tmp_path)
    [exported] = json.loads((tmp_path / "masks.json").read_text())["specialists"]
    assert (
        make_view("copy", operations=exported["view"]["operations"]).operations == model.specialists[0].view.operations
    )
    with pytest.raises(ClausewrightError, match="newer"):
        FileFormat("model", 1, dict).read_header(tmp_path / "model")


def test_rewriting_follows_each_path_through_forks_and_drops_a_branch_that_is_left_empty():
    both = Fork(((), (Absolute(),)))
    operations, paths = (both, Fork(((Scale(1), Compare((1,))), (Scale(2), Compare((2,)))))), {}

    def rule(operation, before):
        paths[operation] = before
        return () if operation == Compare((1,)) else (Scale(3),) if operation == Scale(2) else (operation,)

    assert rewrite(operations, rule) == (both, Fork(((Scale(3), Compare((2,))),)))
    assert paths[Absolute()] == () and paths[Compare((2,))] == (both, Scale(2))
    assert rewrite(operations, lambda operation, _: () if isinstance(operation, Compare) else (operation,)) == ()
