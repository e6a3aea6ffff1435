"""Which columns of a table are learned from, and how a model finds them in later files."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import Composite, combine, load_dataset, load_split
from clausewright.datasets import read_inputs
from support.data_files import Notes, assert_refused, csv_bytes, encoded, model_for, npy_bytes, write

ROWS = 300
ROW = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=(2, ROWS)).round(3)
WORDS = np.array(["idle", "walk", "run"])[ROW // 100]
PLAIN = {"a": NOISE[0], "b": NOISE[1]}

COUNTERS = {
    "row numbers": lambda rng: ROW + 1,
    "jitter": lambda rng: ROW * 20 + rng.integers(-4, 5, ROWS),
    "slow loop": lambda rng: rng.integers(18, 26, ROWS).cumsum(),
    "gaps": lambda rng: ROW * 20 + rng.integers(0, 3, ROWS) + ROW // 100 * 73_001,
    "dropped samples": lambda rng: 20 * rng.geometric(0.65, ROWS).cumsum(),
    "restarts": lambda rng: ROW % 25 * 20,
    "wraps": lambda rng: (ROW * 1000 + 777) % 65_536,
    "seconds": lambda rng: (ROW / 60).round(3),
    "unix times of events": lambda rng: 1.7e9 + rng.exponential(90, ROWS).cumsum().round(),
    "coarse": lambda rng: 40 + (ROW + 7) // 50,
    "coarse, with a broken rate": lambda rng: (ROW / 2.5).astype(int),
    "dates": lambda rng: 2024_03_01 + ROW // 100,
    "falling": lambda rng: 9000 - ROW * 20 + rng.integers(0, 2, ROWS),
    "shuffled": lambda rng: rng.permutation(ROWS),
    "shuffled part": lambda rng: rng.permutation(400)[:ROWS],
    "shuffled millis": lambda rng: rng.permutation(ROW * 20 + rng.integers(0, 3, ROWS)),
}
READINGS = {
    "warming": lambda rng: (20 + ROW * 0.02 + rng.normal(0, 0.05, ROWS)).round(2),
    "warming smoothly": lambda rng: (60 - 40 * np.exp(-ROW / 400)).round(4),
    "warming in coarse steps": lambda rng: (60 - 40 * np.exp(-ROW / 150)).round(),
    "discharging": lambda rng: (4.2 - rng.exponential(0.003, ROWS).cumsum()).round(3),
    "rising unevenly": lambda rng: rng.uniform(0, 0.1, ROWS).cumsum().round(3),
    "sorted": lambda rng: np.sort(rng.normal(size=ROWS)).round(4),
    "sorted, uniform": lambda rng: np.sort(rng.uniform(size=ROWS)),
    "sorted, whole": lambda rng: np.sort(rng.integers(18, 70, ROWS)),
    "sorted, sparse": lambda rng: np.sort(rng.integers(0, 400, ROWS)),
    "sorted within each class": lambda rng: np.sort(rng.normal(size=(3, 100))).ravel(),
    "a switch": lambda rng: ROW // 150,
    "a wave": lambda rng: np.sin(ROW / 9).round(3),
    "a triangle": lambda rng: abs(ROW % 60 - 30),
    "constant": lambda rng: ROW * 0,
}


def table(folder, columns, name="log.csv", *, header=True):
    rows = list(zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True))
    return write(folder, {name: csv_bytes([list(columns)] * header + rows)}) / name


def features(file, **options):
    return load_dataset(file, **options).train.preparation.capture.names


def with_column(folder, values, name="q"):
    return table(folder, {name: values, **PLAIN, "label": WORDS})


def words_of(split):
    return np.array(split.class_names)[split.labels]


def model_of(file, **options):
    return model_for(load_dataset(file, **options))


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_counter_is_left_out_unless_it_is_kept(tmp_path, kind):
    for seed in range(3):
        file = with_column(tmp_path, COUNTERS[kind](np.random.default_rng(seed)))
        assert features(file, console=(notes := Notes())) == ("a", "b")
    assert "Leaving out column 'q', which only counts rows or tells the time; --keep-column q keeps it." in notes
    assert features(file, keep_columns=["q"]) == ("q", "a", "b")


@pytest.mark.parametrize("kind", READINGS)
def test_a_reading_that_rises_is_kept(tmp_path, kind):
    for seed in range(3):
        assert features(with_column(tmp_path, READINGS[kind](np.random.default_rng(seed)))) == ("q", "a", "b")


def test_a_name_settles_only_what_the_values_leave_open(tmp_path):
    uneven = np.random.default_rng(0).exponential(90, ROWS).cumsum().round()
    assert features(with_column(tmp_path, 100 - ROW // 10, "Battery (%)"))[0] == "Battery (%)"
    for counter in (ROW, ROW * 20, ROW * 20 + ROW % 3 // 2):
        assert features(with_column(tmp_path, counter, "temp"))[0] == "a"
    assert features(with_column(tmp_path, 20 + ROW / 8, "temp"))[0] == "temp"
    assert features(with_column(tmp_path, 10 + ROW // 170, "Hour"))[0] == "a"
    assert features(with_column(tmp_path, uneven % 24, "Hour"))[0] == "Hour"
    assert features(with_column(tmp_path, uneven, "time_ms"))[0] == "a"
    assert features(with_column(tmp_path, NOISE[0] + 9, "time_ms"))[0] == "time_ms"


@pytest.mark.parametrize(
    "cell",
    [
        lambda row: f"2026-03-01T10:{row // 60:02}:{row % 60:02}Z",
        lambda row: f"10:{row // 60:02}:{row % 60:02}.5",
        lambda row: f"{1 + row // 100}/3/2026",
        lambda row: "ok",
        lambda row: "",
        lambda row: "door open" * (row % 50 == 0),
        lambda row: f"row{row}",
        lambda row: ["seems fine", "a bit loose"][row % 2],
    ],
)
@pytest.mark.parametrize("header", [True, False])
def test_times_and_remarks_are_left_out(tmp_path, cell, header):
    file = table(tmp_path, {"q": list(map(cell, range(ROWS))), **PLAIN, "label": WORDS}, header=header)
    split = load_dataset(file).train
    assert_array_equal(split.table, NOISE.T)
    assert_array_equal(words_of(split), WORDS)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*NOISE[0, :-1], "ERR"], "line 301 has 'ERR'"),
        ([""] * 200 + [*NOISE[0, :100]], "line 2 has ''"),
        ([f"{value} V" for value in NOISE[0]], "line 2 has '0.126 V'"),
        (["red", "green"] * 150, "line 2 has 'red'"),
    ],
)
def test_a_reading_with_faults_is_no_remark(tmp_path, cells, message):
    assert_refused(with_column(tmp_path, cells), message)


def test_oddly_written_readings_are_not_the_labels(tmp_path):
    odd = [f"({abs(value)})" for value in NOISE[0]]
    assert_refused(table(tmp_path, {"a": NOISE[1], "q": odd, "state": ROW % 2}), "line 2 has")
    assert load_split(table(tmp_path, {**PLAIN, "supply": ["5V", "12V"] * 150})).class_names == ("5V", "12V")


def test_only_a_column_that_would_be_left_out_can_be_kept(tmp_path):
    file = with_column(tmp_path, NOISE[0] + 9, "time")
    assert (features(file), features(file, keep_columns=["time"])) == (("a", "b"), ("time", "a", "b"))
    assert_refused(file, "does not apply to column 'a'", keep_columns=["a"])
    assert_refused(file, "does not apply to column 'label'", keep_columns=["label"])
    assert_refused(file, "lacks the column 'c'", keep_columns=["c"])
    assert_refused(file, "two options name column 'time'", keep_columns=["time"], ignore_columns=["time"])


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("train/log.csv", "test/log.csv")])
@pytest.mark.parametrize("header", [True, False])
def test_the_training_file_decides_for_the_others(tmp_path, names, header):
    table(tmp_path, {"q": ROW, "a": NOISE[0], "label": WORDS}, names[0], header=header)
    table(tmp_path, {"q": NOISE[0], "a": ROW, "label": np.char.upper(WORDS)}, names[1], header=header)
    dataset = load_dataset(tmp_path)
    assert_array_equal(dataset.test.table[:, 0], ROW)
    assert_array_equal(words_of(dataset.test), WORDS)


def test_no_pixel_is_a_counter(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(64, 200))
    pixels[0] = ROW[:200]
    columns = {f"pixel{index}": values for index, values in enumerate(pixels)} | {"label": WORDS[:200]}
    for file in (
        table(tmp_path, columns, "bare.csv", header=False),
        table(tmp_path, {"n": ROW[:200]} | columns, "numbered.csv"),
    ):
        assert_array_equal(load_split(file).images.reshape(200, 64), pixels.T)
        assert_array_equal(load_split(file, like=model_of(file)).images.reshape(200, 64), pixels.T)


def test_a_counter_in_an_array(tmp_path):
    rows = np.column_stack([ROW * 20, *NOISE])
    file = write(tmp_path / "log.npz", {"x.npy": npy_bytes(rows), "y.npy": npy_bytes(WORDS)})
    model = model_of(file)
    assert_array_equal(load_split(file, like=model).table, NOISE.T)
    write(tmp_path, {"all.npy": npy_bytes(rows), "some.npy": npy_bytes(NOISE.T)})
    for name in ("all.npy", "some.npy"):
        assert_array_equal(read_inputs([tmp_path / name], model)[0], model.device_input(NOISE.T))
    assert_array_equal(load_dataset(file, keep_columns=["1"]).train.table, rows)
    assert_refused(file, "does not apply to column 2", keep_columns=["2"])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("kind", ["readings", "pixels", "paths"])
def test_a_model_remembers_its_columns(tmp_path, kind, header):
    fault, other = ROW % 2, ROW // 2 % 2
    write(tmp_path, {"1.png": encoded(np.zeros((2, 2), np.uint8))})
    pixels = np.random.default_rng(0).integers(256, size=(64, ROWS))
    values = {
        "readings": PLAIN,
        "pixels": {f"pixel{index}": column for index, column in enumerate(pixels)},
        "paths": {"file": ["1.png"] * ROWS},
    }[kind]
    columns = {"label": other, **values, "fault": fault}
    file = table(tmp_path, columns, header=header)
    given = {"label_column": "fault" if header else str(len(columns)), "ignore_columns": ["label" if header else "1"]}
    dataset = load_dataset(file, **given)
    model_for(dataset).save(tmp_path / "model")
    model = Composite.load(tmp_path / "model")
    for later in (file, table(tmp_path, {**values, "fault": fault}, "less.csv", header=header)):
        split = load_split(later, like=model)
        assert_array_equal(split.labels, fault)
        assert_array_equal(split.images, dataset.train.images)
    unlabelled = table(tmp_path, {"label": other, **values}, "unlabelled.csv", header=header)
    assert_refused(unlabelled, "which had the labels in training", like=model)
    for later in (file, unlabelled, table(tmp_path, values, "bare.csv", header=header)):
        assert_array_equal(read_inputs([later], model)[0], read_inputs([file], model)[0])


def test_a_folder_of_pictures_is_read_by_the_remembered_column(tmp_path):
    write(tmp_path, {"images/1.png": encoded(np.zeros((2, 2), np.uint8))})
    table(tmp_path, {"file": ["1.png"] * 4, "maker": list("ppqq"), "state": list("xyxy")})
    assert words_of(load_split(tmp_path, like=model_of(tmp_path, label_column="state"))).tolist() == list("xyxy")


def test_without_a_header_an_ignored_column_is_not_taken_for_the_labels(tmp_path):
    file = table(tmp_path, {**PLAIN, "label": ROW // 2 % 2, "fault": ROW % 2}, header=False)
    model = model_of(file, label_column="4", ignore_columns=["3"])
    assert_refused(table(tmp_path, {**PLAIN, "label": ROW // 2 % 2}, header=False), "could be the labels", like=model)


def test_holding_out_keeps_the_columns_and_combine_overlooks_them(tmp_path):
    dataset = load_dataset(with_column(tmp_path, ROW))
    layout = dataset.with_test().train.preparation.layout
    assert layout.describe() == "labels from column 'label'; without column 'q'"
    models = model_for(dataset), model_of(table(tmp_path, {**PLAIN, "label": WORDS}))
    ranged = [replace(m, bias=(0, 0, 0), specialists=(replace(m.specialists[0], sum_range=9),)) for m in models]
    assert len(combine(*ranged).specialists) == 2


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("session", np.array(list("abcdef"))[ROW // 50], {}),
        ("subjectID", ROW // 50, {}),
        ("rig", ROW // 50 * 7 % 5, {"group_column": "rig"}),
    ],
)
def test_a_column_of_groups_is_no_feature(tmp_path, name, values, options):
    file = with_column(tmp_path, values, name)
    dataset = load_dataset(file, **options)
    for split in (dataset.train, load_split(file, like=model_for(dataset))):
        assert (split.groups.tolist(), split.preparation.capture.names) == (values.astype(str).tolist(), ("a", "b"))
    assert load_dataset(file, ignore_columns=[name]).train.groups is None


def test_subjects_are_the_groups_rather_than_their_sessions(tmp_path):
    split = load_split(table(tmp_path, {"session": ROW // 10, "subject": ROW % 4, **PLAIN, "state": WORDS}))
    assert (set(split.groups), split.preparation.capture.names) == (set("0123"), ("a", "b"))
    assert_array_equal(words_of(load_split(table(tmp_path, {**PLAIN, "subject": WORDS}))), WORDS)


def test_each_row_knows_its_line(tmp_path):
    write(tmp_path, {"log.csv": b"Trial 3\na,set,label\n1,train,x\n\n2,test,y\n3,train,y\n"})
    assert load_dataset(tmp_path).train.sources.tolist() == ["log.csv:3", "log.csv:6"]


def test_a_lone_file_trains_whatever_its_name(tmp_path):
    for name in ("dev_board.csv", "sensor_test.csv", "test_rig_log.csv"):
        assert len(load_dataset(table(tmp_path, {**PLAIN, "label": WORDS}, name)).train) == ROWS
    table(tmp_path, {**PLAIN, "label": WORDS}, "mnist_train.csv")
    for name in ("test.csv", "mnist_test.csv"):
        assert load_dataset(table(tmp_path, {**PLAIN, "label": WORDS}, name)).train is None


def test_a_stray_spelling_is_the_same_class(tmp_path):
    def labelled(words):
        return table(tmp_path, {"a": NOISE[0, : len(words)], "label": words})

    words = ["Empty", "empty ", "empty", "empty", "A", "a", "a", "a", "Co", "CO", "CO"]
    dataset = load_dataset(labelled(words), console=(notes := Notes()))
    assert dataset.train.class_names == ("A", "CO", "Co", "a", "empty")
    assert "Taking the label 'Empty' for 'empty', in 1 of the rows." in notes
    later = labelled(["EMPTY", "Empty", "A"])
    assert words_of(load_split(later, like=model_for(dataset))).tolist() == ["empty", "empty", "A"]
    assert load_split(labelled(["Empty", "a"])).with_classes(("a", "empty")).labels.tolist() == [1, 0]
    assert_refused(labelled(["Polish", "polish"] * 2), "could be one class or two")
    assert load_split(labelled(["idle", "idle", "idle.", "\uff49dle", "i", "i."])).class_names == ("i", "i.", "idle")


def test_a_row_above_the_header_is_passed_over(tmp_path):
    write(tmp_path, {"log.csv": b"Sensors,Sensors,Result\na,b,label\n1,5,x\n2,3,y\n"})
    split = load_split(tmp_path)
    assert (split.preparation.capture.names, split.table.tolist()) == (("a", "b"), [[1, 5], [2, 3]])


def test_python_may_give_one_name_or_a_number(tmp_path):
    assert features(with_column(tmp_path, NOISE[0], "temp"), ignore_columns="temp", label_column=4) == ("a", "b")
