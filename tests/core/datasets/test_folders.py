"""Which folders are classes, splits and recordings, and which pictures form a group."""

from dataclasses import replace

import numpy as np
import pytest

from clausewright import Composite, combine, load_dataset, load_split
from support.data_files import assert_refused, csv_bytes, encoded, model_for, npy_bytes, write

DOT = encoded(np.eye(4, dtype=np.uint8))


def folders(path, names):
    return write(path, {f"{name}/1.png": DOT for name in names})


def found(dataset):
    """For each folder: its split, its class and its group."""
    return {
        source.rpartition("/")[0]: (role, split.class_names[split.labels[index]], groups[index])
        for role in ("train", "validation", "test")
        if (split := getattr(dataset, role))
        for groups in [[""] * len(split) if split.groups is None else split.groups]
        for index, source in enumerate(split.sources)
    }


# Each folder has its class in brackets. After it come its group, and its split if that is not the training split.
LAYOUTS = [
    "day1/[cat]:day1 day1/[dog]:day1 day2/[cat]:day2 day2/[dog]:day2",
    "day1/[cat]:day1 day1/[dog]:day1 day2/[cat]:day2 day3/[fox]:day3",
    "day1/[cat]:day1 day2/[cat]:day2",
    "2024-05-01/[0]:2024-05-01 2024-05-01/[1]:2024-05-01 2024-05-02/[1]:2024-05-02",
    "day1/[cat]/clip1:day1 day1/[dog]/clip1:day1 day2/[cat]/clip1:day2",
    "site1/day1/[a]:site1/day1 site1/day2/[a]:site1/day2 site2/day1/[b]:site2/day1",
    "train/day1/[a]:train/day1 train/day2/[a]:train/day2 train/day2/[b]:train/day2 test/day3/[b]::test",
    "day1/train/[a]:day1 day1/test/[a]:day1:test day2/train/[a]:day2 day2/train/[b]:day2",
    "day1/[a]/train:day1 day1/[a]/test:day1:test day2/[a]:day2 day2/[b]:day2",
    "day1/[train]:day1 day1/[car]:day1 day2/[train]:day2 day2/[car]:day2",
    "day1/[valid]:day1 day1/[invalid]:day1 day2/[valid]:day2",
    "test1/[a]:test1 test1/[b]:test1 test2/[a]:test2",
    "[cat] [dog] more/[cat]:more more/[dog]:more",
    "[cat] [dog] test/[cat]::test test/[dog]::test",
    "[d0] [d0]/test::test [d1] [d1]/Val::validation",
    "[cat]/clip1:cat/clip1 [cat]/test/clip2:cat/test/clip2:test [dog]/clip1:dog/clip1",
    "[cat]/test1:cat/test1 [cat]/test2:cat/test2 [dog]/test1:dog/test1",
    "[test_positive] [test_negative]",
    "[test_positive]/clip1:test_positive/clip1 [test_negative]/clip1:test_negative/clip1",
    "[train] [dev_board]",
    "[train]/clip1:train/clip1 [dev_board]/clip1:dev_board/clip1 [car]/clip1:car/clip1",
    "[valid] [invalid]",
    "train/[valid] train/[invalid] valid/[valid]::validation",
    "train/[test_positive] train/[test_negative] test/[test_negative]::test",
    "[cat] [cat]/clip1:cat/clip1 [cat]/clip2/left:cat/clip2 [dog]/clip1:dog/clip1",
    "[cat]/day1:day1 [dog]/day1:day1 [dog]/day2:day2",
    "[cat]/tom:cat/tom [cat]/felix:cat/felix [dog]/rex:dog/rex",
    "[cat]/images [dog]/images",
    "[cat]/resized [dog]/resized",
    "[cat]/cat [dog]/images/clip1:dog/images/clip1 [dog]/images/clip2:dog/images/clip2",
    "[day1] [day2]",
    "[1]/2:1/2 [2]/1:2/1",
    "train/[a] train/[b] test/[a]/x:test/a/x:test test/[a]/y:test/a/y:test",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_classes_splits_and_groups(tmp_path, layout):
    expected = {}
    for entry in layout.split():
        path, group, role = [*entry.split(":"), "", ""][:3]
        name = path[path.index("[") + 1 : path.index("]")]
        expected[path.replace("[", "").replace("]", "")] = role or "train", name, group
    assert found(load_dataset(folders(tmp_path / "data.zip", expected))) == expected


@pytest.mark.parametrize(
    ("names", "outer", "inner"),
    [
        ("cat/1 cat/2 dog/1 dog/2", ("cat", "dog"), ("1", "2")),
        ("hall/cat hall/dog yard/cat", ("hall", "yard"), ("cat", "dog")),
        ("day1/cat day2/dog", ("day1", "day2"), ("cat", "dog")),
        ("0/0 0/1 1/0 1/1", ("0", "1"), ("0", "1")),
    ],
)
def test_two_readings_are_named_and_the_model_keeps_the_one_chosen(tmp_path, names, outer, inner):
    folders(tmp_path, names.split())
    assert_refused(tmp_path, f"{outer[1]}'.*--label-column 1.*{inner[1]}'.*--label-column 2")
    assert_refused(tmp_path, "no level 3", label_column="3")
    for level, classes in (("1", outer), ("2", inner)):
        dataset = load_dataset(tmp_path, label_column=level)
        assert dataset.train.class_names == classes
        assert found(load_dataset(tmp_path, like=model_for(dataset))) == found(dataset)


def test_a_pattern_and_folders_link_pictures_and_the_model_keeps_the_pattern(tmp_path):
    names = ["a/clip1/t1_0", "a/clip1/t2_0", "a/clip1/x", "a/t3_0", "a/y", "b/clip1/t2_1", "b/clip1/z", "b/t3_1"]
    data = write(tmp_path / "data", {f"{name}.png": DOT for name in names})
    dataset = load_dataset(data, group_pattern=r"(t\d)_\d")
    assert dataset.train.groups.tolist() == ["a/clip1"] * 3 + ["t3", "", "a/clip1", "a/clip1", "t3"]
    model_for(dataset).save(tmp_path / "model")
    model = Composite.load(tmp_path / "model")
    assert load_dataset(data, like=model).train.groups.tolist() == dataset.train.groups.tolist()
    assert load_split(folders(tmp_path / "other", "ab"), like=model).groups is None
    scaled = replace(model, specialists=(replace(model.specialists[0], sum_range=10),))
    assert len(combine(scaled, replace(scaled, preparation=load_dataset(data).train.preparation)).specialists) == 2


def test_a_pattern_groups_listed_pictures_and_must_find_something(tmp_path):
    rows = [("file", "label"), ("p7_a.png", "x"), ("p7_b.png", "y"), ("p8_a.png", "y")]
    data = write(tmp_path / "data", {name: DOT for name, _ in rows[1:]} | {"all.csv": csv_bytes(rows)})
    assert load_dataset(data, group_pattern=r"p\d").train.groups.tolist() == ["p7", "p7", "p8"]
    assert_refused(data, "no regular expression", group_pattern="(")
    assert_refused(data, "matches no file's name, such as 'p7_a.png'", group_pattern="q")
    arrays = {"x.npy": npy_bytes(np.zeros((2, 4, 4), np.uint8)), "y.npy": npy_bytes([0, 1])}
    assert_refused(write(tmp_path / "data.npz", arrays), "--group-pattern does not apply", group_pattern="p")


def test_the_frames_of_a_raw_file_are_one_group(tmp_path):
    files = {"a/1.grey": bytes(128), "a/2.grey": bytes(64), "b/clip1/1.grey": bytes(128)}
    split = load_dataset(write(tmp_path, files), camera="8x8:grey", size=(4, 4)).train
    assert split.sources.tolist() == [
        "a/1.grey[0]",
        "a/1.grey[1]",
        "a/2.grey",
        "b/clip1/1.grey[0]",
        "b/clip1/1.grey[1]",
    ]
    assert split.groups.tolist() == ["a/1.grey", "a/1.grey", "", "b/clip1", "b/clip1"]
