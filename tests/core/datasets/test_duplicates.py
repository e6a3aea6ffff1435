"""Related images are found, and never lie on both sides of a split."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from clausewright import ClausewrightError, Dataset, Preparation, Split, load_dataset
from clausewright.datasets import make_noisy_xor
from clausewright.evaluation import confidence_interval
from support.data_files import encoded, write, write_csv
from support.public_data import cifar10_sheet, mnist_test_images
from support.recordings import clips


def same_pairs(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, 6, 6), dtype=np.uint8)


def logged(tmp_path, table, labels, **options):
    rows = [[*row, f"c{label}"] for row, label in zip(np.asarray(table).tolist(), labels, strict=True)]
    header = [*"abc"[: len(rows[0]) - 1], "label"]
    return load_dataset(write_csv(tmp_path / "log.csv", [header, *rows]), **options)


def test_the_frames_of_a_clip_are_one_group():
    split, clip = clips(12, 20)
    assert same_pairs(split.related, clip)
    kept, held = replace(split, sources=clip).hold_out(0.3)
    assert len(held) == 80 and not set(kept.sources) & set(held.sources)


def test_different_scenes_stay_apart():
    assert len(set(clips(300, 1)[0].related)) == 300


def test_public_sets_have_few_repeats():
    digits = Split.from_arrays(mnist_test_images(), np.arange(10_000) % 10)
    assert len(set(digits.related)) > 9_980 and len(set(cifar10_sheet(5).related)) > 9_850


def test_copies_are_one_group_even_under_two_labels():
    images = noise(20)
    split = Split.from_arrays(np.concatenate([images, images]), np.arange(40) // 3 % 2)
    assert_array_equal(split.related, np.arange(40) % 20)


def test_independent_pictures_are_joined_only_by_name_or_as_copies():
    split, _ = clips(2, 5)
    alone = replace(split, preparation=Preparation(independent=True), groups=["a", "a", *[""] * 8])
    assert_array_equal(alone.related, [0, 0, *range(2, 10)])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=60), st.floats(0.05, 0.95))
def test_no_group_is_divided_and_no_class_is_lost(members, fraction):
    labels, groups = np.array(members).T
    split = Split.from_arrays(noise(len(labels)), labels, groups=groups)
    try:
        kept, held = split.hold_out(fraction)
    except ClausewrightError:
        assert any(len(set(labels[groups == group])) > 1 for group in groups) or len(set(groups)) == len(set(labels))
        return
    assert len(held) and len(kept) + len(held) == len(split)
    assert not set(kept.groups) & set(held.groups) and set(kept.labels) == set(split.labels)


def test_a_large_group_is_learned_and_a_small_one_held_out():
    groups = np.tile(np.repeat([0, 1, 2], [80, 10, 10]), 2) + np.repeat([0, 3], 100)
    split = Split.from_arrays(noise(200), np.repeat([0, 1], 100), groups=groups)
    assert {len(split.hold_out(0.2, seed)[1]) for seed in range(8)} == {40}


def test_a_class_of_one_recording_gives_no_test_split(tmp_path):
    files = {f"{'cat/clip1' if i < 10 else f'dog/clip{i % 2}'}/{i}.png": encoded(x) for i, x in enumerate(noise(20))}
    dataset = load_dataset(write(tmp_path, files)).with_test()
    assert dataset.test is None and len(dataset.train) == 20
    with pytest.raises(ClausewrightError, match="class 'cat' are all one recording or group; add another recording"):
        dataset.with_validation()


def test_test_pictures_that_repeat_training_ones_are_found():
    split, clip = clips(8, 10)
    shared = (clip == 0) & (np.arange(80) < 40)
    in_test = (clip >= 6) | shared
    assert_array_equal(split[in_test].repeats(split[~in_test]), shared[in_test])


def test_recordings_of_the_same_name_in_two_splits_differ(tmp_path):
    names = [f"{role}/{kind}/clip1/{i}.png" for role in ("train", "test") for kind in "ab" for i in range(2)]
    dataset = load_dataset(write(tmp_path, dict(zip(names, map(encoded, noise(8)), strict=True))))
    assert not dataset.test.repeats(dataset.train).any()


@pytest.mark.parametrize(("run", "block"), [(100, 10), (20, 20)])
def test_rows_in_runs_are_held_out_in_blocks(tmp_path, run, block):
    table = np.random.default_rng(0).normal(size=(300, 3))
    assert_array_equal(
        logged(tmp_path, table, np.arange(300) // run % 3).train.related, np.arange(300) // block * block
    )


def test_a_drifting_log_is_held_out_in_blocks_and_shuffled_rows_are_not(tmp_path):
    rng = np.random.default_rng(0)
    table, labels = rng.normal(size=(400, 3)).cumsum(0), rng.integers(2, size=400)
    assert len(set(logged(tmp_path, table, labels).train.related)) == 20
    assert len(set(logged(tmp_path, table, labels, independent=True).train.related)) == 400
    assert len(set(logged(tmp_path, rng.permutation(table), labels).train.related)) == 400


def test_rows_that_repeat_by_chance_are_no_copies(tmp_path):
    table = np.random.default_rng(0).integers(2, size=(200, 2))
    dataset = logged(tmp_path, table, table[:, 0] ^ table[:, 1]).with_test()
    assert len(dataset.test) == 40 and dataset.provenance.unseen(dataset.test).all()
    xor = make_noisy_xor()
    assert xor.provenance.unseen(xor.test).mean() > 0.99


def test_parts_keep_their_groups():
    split, clip = clips(6, 10)
    dataset = Dataset(replace(split, sources=clip), None).with_test().with_validation()
    assert sum(len(set(part.sources)) for part in (dataset.train, dataset.validation, dataset.test)) == 6


def test_the_interval_of_independent_images_is_wilsons():
    # Newcombe's worked example, 81 of 263.
    assert confidence_interval(np.arange(263) < 81, np.arange(263)) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize(("groups", "spread"), [(4, 0.05), (8, 1), (30, 0.05), (30, 1000)])
def test_the_interval_covers_the_truth_however_alike_a_group_is(groups, spread):
    rng, truth, members = np.random.default_rng(0), 0.8, np.arange(groups * 20) // 20
    chances = rng.beta(spread * truth, spread * (1 - truth), (400, groups))
    intervals = np.array([confidence_interval(rng.random(len(members)) < own[members], members) for own in chances])
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.93
    assert np.diff(intervals).mean() < 1.8 / groups**0.5
