"""Splits in memory."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from clausewright import ClausewrightError, Dataset, Split
from clausewright.datasets import load_digits
from support.photographs import photo_crops

PETS = ("dog", "cat", "fish")


def split_of(labels, class_names=None):
    """Each image is two pixels that spell its position."""
    images = np.arange(len(labels), dtype=">u2").view(np.uint8).reshape(-1, 1, 2)
    return Split.from_arrays(images, labels, class_names)


def positions(split):
    return (split.images.reshape(-1, 2) @ [256, 1]).tolist()


@pytest.mark.parametrize(
    ("labels", "given_names", "indices", "names"),
    [
        ([1, 0, 1], None, [1, 0, 1], ("0", "1")),
        ([[1], [0], [1]], None, [1, 0, 1], ("0", "1")),
        ([10, -1, 2], None, [2, 0, 1], ("-1", "2", "10")),
        ([7.0, 3.0, 7.0], None, [1, 0, 1], ("3", "7")),
        ([True, False, True], None, [1, 0, 1], ("0", "1")),
        (["猫", "dog", "猫"], None, [1, 0, 1], ("dog", "猫")),
        (["猫".encode(), b"dog"], None, [1, 0], ("dog", "猫")),
        (np.array(["b", "a"], object), None, [1, 0], ("a", "b")),
        ([2, 0], PETS, [2, 0], PETS),
        (np.eye(3)[[2, 0, 1]], PETS, [2, 0, 1], PETS),
        (["c10", "c2"], None, [1, 0], ("c2", "c10")),
        (["-1", "10", "-2", "9"], None, [1, 3, 0, 2], ("-2", "-1", "9", "10")),
        (["e\u0301", "é", "a"], None, [1, 1, 0], ("a", "é")),
        (["cat", "dog"], PETS, [1, 0], PETS),
    ],
)
def test_labels_as_people_have_them(labels, given_names, indices, names):
    split = split_of(labels, given_names)
    assert (split.labels.tolist(), split.labels.dtype, split.class_names) == (indices, np.int64, names)


@pytest.mark.parametrize(
    ("labels", "names", "message"),
    [
        ([], None, "no images"),
        ([[0, 1], [1, 1]], None, "row 1 of the labels is not one-hot"),
        ([[0.1, 0.9]], None, "not one-hot"),
        (np.array(["a", np.nan], object), None, "NaN"),
        ([0.5, 1], None, "label 0.5 is not a whole number"),
        ([np.nan, 1], None, "label nan is not"),
        (np.array([2**63], np.uint64), None, "at most 63 bits"),
        (["a", None], None, "whole numbers or strings"),
        ([1, 3], PETS, "label 3 is not an index"),
        (["cat", "owl"], PETS, "do not include 'owl'"),
        ([0, 1], ["a", "a"], "two classes are called 'a'"),
    ],
)
def test_bad_labels_are_named(labels, names, message):
    with pytest.raises(ClausewrightError, match=message):
        split_of(labels, names)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.array([0, 3])}, "label 3 is not an index"),
        ({"labels": np.array([0, -1])}, "label -1 is not an index"),
        ({"labels": np.array([0])}, "2 images and 1 labels"),
        ({"labels": np.array(["dog", "cat"])}, "use Split.from_arrays"),
        ({"images": np.full((2, 4, 4), 1.5)}, "whole numbers from 0 to 255"),
        ({"images": np.zeros((2, 3, 8, 8))}, "channels last"),
        ({"class_names": (0, 1)}, "must be strings"),
    ],
)
def test_a_split_built_directly_is_checked(change, message):
    with pytest.raises(ClausewrightError, match=message):
        Split(**{"images": np.zeros((2, 4, 4), np.uint8), "labels": [0, 1], "class_names": PETS} | change)


def test_a_data_sets_splits_must_agree():
    with pytest.raises(ClausewrightError, match="different classes"):
        Dataset(split_of([0, 1]), split_of([0, 2]))
    with pytest.raises(ClausewrightError, match="needs a training split or a test split"):
        Dataset(None, None)


@pytest.mark.parametrize(
    ("labels", "names", "model_classes", "expected"),
    [
        (["cat", "fish", "dog"], None, PETS, [1, 2, 0]),
        (["cat"], ("owl", "cat"), PETS, [1]),
        ([2, 0, 1], None, PETS, [2, 0, 1]),
        ([2, 2], None, PETS, [2, 2]),
        ([2, 0], PETS, ("0", "1", "2"), [2, 0]),
        ([7, 3], None, ("3", "5", "7"), [2, 0]),
        ([1, 2], None, ("1", "2", "many"), [0, 1]),
    ],
)
def test_classes_are_matched_by_name_or_plain_index(labels, names, model_classes, expected):
    split = split_of(labels, names).with_classes(model_classes)
    assert (split.labels.tolist(), split.class_names) == (expected, model_classes)


@pytest.mark.parametrize(
    ("labels", "model_classes", "lacking"),
    [
        (["cat", "owl", "yak"], PETS, "'owl', 'yak'"),
        ([1, 2, 3], PETS, "'1', '2', '3'"),
        ([0, 1], ("3", "7"), "'0', '1'"),
        ([0, 1], ("-1", "-2"), "'0', '1'"),
        ([3, 7], ("0", "1"), "'3', '7'"),
        (["cat", "dog"], ("0", "1", "2"), "'cat', 'dog'"),
    ],
)
def test_a_class_that_the_model_lacks_is_named(labels, model_classes, lacking):
    with pytest.raises(ClausewrightError, match=f"do not include {lacking}"):
        split_of(labels).with_classes(model_classes)


@given(st.lists(st.integers(0, 60), max_size=5), st.floats(0.01, 0.99), st.integers(0, 2**70))
def test_holding_out_divides_every_class_in_proportion(sizes, fraction, seed):
    sizes = [2, *sizes]
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    kept, held = split_of(labels, range(len(sizes))).hold_out(fraction, seed)
    assert sorted(positions(kept) + positions(held)) == list(range(len(labels)))
    for part in (kept, held):
        assert_array_equal(part.labels, labels[sorted(positions(part))])
    for size, count in zip(sizes, np.bincount(held.labels, minlength=len(sizes)), strict=True):
        assert 0 < count < size if size > 1 else count == 0
        assert abs(count - size * fraction) < 1


def test_the_seed_decides_what_is_held_out():
    split = split_of([0, 1] * 50)
    first, again, other = (positions(split.hold_out(0.2, seed)[1]) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("labels", "fraction", "seed", "message"),
    [
        ([0, 0], 1, 0, "between 0 and 1"),
        ([0, 0], np.nan, 0, "between 0 and 1"),
        ([0, 0], 0.5, -1, "negative"),
        ([0, 1], 0.5, 0, "no class has two images"),
    ],
)
def test_an_impossible_hold_out_is_refused(labels, fraction, seed, message):
    with pytest.raises(ClausewrightError, match=message):
        split_of(labels).hold_out(fraction, seed)


def test_the_digits_are_scaled_and_always_split_the_same_way():
    digits = load_digits()
    assert (digits.train.images.shape, digits.test.images.shape) == ((1438, 8, 8, 1), (359, 8, 8, 1))
    assert digits.train.class_names == tuple("0123456789")
    assert (digits.train.images.min(), digits.train.images.max()) == (0, 255)
    assert zlib.crc32(digits.test.images.tobytes()) == 756745535  # so that figures measured on it stay true


@pytest.mark.parametrize("shape", [(12, 9, 3), (12, 9, 1)])
@pytest.mark.parametrize(
    "changed",
    [
        lambda x: x / 255,
        lambda x: (x / 255).astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">i8"),
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.reshape(len(x), -1),
        lambda x: x.transpose(0, 3, 1, 2).reshape(len(x), -1) / np.float32(255),
    ],
)
def test_arrays_as_people_have_them(changed, shape):
    images = photo_crops(6, shape)
    given = changed(images)
    assert_array_equal(Split.from_arrays(given, range(6), shape=shape if given.ndim == 2 else None).images, images)


def test_true_and_a_float_of_one_are_white_but_a_whole_number_is_itself():
    bits = np.eye(4)[None]
    brightest = [Split.from_arrays(bits.astype(kind), [0]).images.max() for kind in (bool, float, int, np.uint8)]
    assert brightest == [255, 255, 1, 1]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.linspace(-1, 1, 16).reshape(1, 4, 4), "from -1 to 1.*normalised"),
        (np.linspace(0, 2.5, 16).reshape(1, 4, 4), "scale and round"),
        (np.full((1, 4, 4), 4095, np.uint16), "16 bits"),
        (np.full((1, 4, 4), np.nan), "NaN"),
        (np.zeros((1, 3, 32, 3)), "first or last"),
        (np.zeros((1, 784)), r"shape \(1, 784\)"),
        ([np.zeros((4, 4)), np.zeros((5, 5))], "different sizes"),
    ],
)
def test_an_array_in_doubt_is_refused(images, message):
    with pytest.raises(ClausewrightError, match=message):
        Split.from_arrays(images, [0])


def test_a_shape_settles_where_the_channels_are():
    images = photo_crops(1, (3, 32, 3))
    assert_array_equal(Split.from_arrays(images, [0], shape=(3, 32, 3)).images, images)
    assert_array_equal(Split.from_arrays(images, [0], shape=(32, 3, 3)).images, images.transpose(0, 2, 3, 1))


def test_a_test_split_is_held_out_only_where_there_is_none():
    whole = split_of([0, 1] * 25)
    dataset = Dataset(whole, None, whole[:2]).with_test()
    assert (len(dataset.train), len(dataset.validation), dataset.held_out_from) == (40, 2, whole.digest())
    assert positions(dataset.test) == positions(whole.hold_out(0.2)[1])
    assert dataset.with_test() is dataset
    assert len(Dataset(split_of([0, 1] * 5000), None).with_test().test) == 1000
    assert Dataset(whole[:2], None).with_test().test is None
    assert len({whole.digest(), whole[::-1].digest(), split_of([1, 0] * 25).digest()}) == 3


def test_a_part_inherits_only_what_the_whole_had_computed():
    def chain():  # the first and the last are related only through the middle two
        images = np.arange(3, dtype=np.uint8).repeat(81).reshape(3, 9, 9)[[0, 1, 1, 2]]
        return Split.from_arrays(images, [0] * 4, groups=list("aabb"))

    ends = np.array([0, 3])
    assert chain()[ends].related.tolist() == [0, 1]
    assert chain().with_related()[ends].related.tolist() == [0, 0]
    assert chain().with_related()[ends].changed(groups=None).related.tolist() == [0, 0]
