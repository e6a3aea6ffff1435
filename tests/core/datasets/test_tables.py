"""CSV files, and tables of readings."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clausewright import Readings, load_dataset, load_split
from clausewright.capture.quantiles import fit_readings
from clausewright.datasets import load_inputs, read_inputs
from support.data_files import assert_refused, csv_bytes, encoded, model_for, npy_bytes, write

TEXT = "x,y,z,état\n1.5,-2,30,assis\n2.25,4,10,debout\n0.5,6,20,assis\n3,8,40,debout\n"
ROWS = [[1.5, -2, 30], [2.25, 4, 10], [0.5, 6, 20], [3, 8, 40]]


def sheet(folder, content, name="data.csv"):
    return write(folder, {name: content.encode() if isinstance(content, str) else content}) / name


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("cp1252"),
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Trial 3\nsaved today,,,\n\n" + TEXT.replace("\n", ",\n\n"),
        TEXT.replace(",", " , "),
        "".join(f"{index - 1 if index else ''},{line}\n" for index, line in enumerate(TEXT.splitlines())),
        "".join(f"{f'12:0{index}' if index else 'Time'},{line}\n" for index, line in enumerate(TEXT.splitlines())),
    ],
    ids=range(9),
)
def test_a_table_as_spreadsheets_save_it(tmp_path, content):
    split = load_split(sheet(tmp_path, content))
    assert (split.table.tolist(), split.preparation.capture.names) == (ROWS, ("x", "y", "z"))
    assert (split.class_names, split.labels.tolist()) == (("assis", "debout"), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("2.25", ""), "line 3 has '' in column 'x'"),
        (TEXT.replace("2.25", "nan"), "line 3 has 'nan'"),
        (TEXT.replace(",debout", ",", 1), "line 3 has nothing in column 'état'"),
        (TEXT.replace(",10,", ","), "line 3 has 3 cells"),
        (TEXT.replace(",", ";").replace("2.25", "2,250"), "'2,250'"),
        (TEXT.replace(",", ";").replace("2.25", "2,25"), "line 2 has '1.5'"),
        (TEXT.replace("x,y", "x,x"), "two columns are called 'x'"),
        (TEXT.replace("debout", '"debout', 1), "is damaged"),
        ("0,5,1\n1,6,0\n0,7,1\n1,8,0\n", "not clear which column"),
        ("?,5,a\n1,6,b\n0,7,a\n1,8,b\n", "line 1 has '\\?'"),
        ("x,label\n1,0.5\n2,0.7\n", "'0.5' is no class"),
        ("x,target,species\n1,0,a\n2,1,b\n", "could each be the labels"),
        ("x,label\n", "no rows"),
        ("x,label\n1,0\n2,NA\n", "'NA' is no class"),
        ("x,label\n1,a\n2,nan\n", "'nan' is no class"),
        (TEXT.encode("cp1252") + b"\x81", "save it as 'CSV UTF-8'"),
    ],
)
def test_a_fault_in_a_table_is_named(tmp_path, content, message):
    assert_refused(sheet(tmp_path, content), message)


def test_columns_can_be_chosen_and_a_model_finds_them_again(tmp_path):
    file = sheet(tmp_path, "a,kind,who,b\n1,3.0,Al,5\n2,7E+00,Bo,6\n")
    dataset = load_dataset(file, label_column="2", ignore_columns=["Who"])
    assert (dataset.train.class_names, dataset.train.table.tolist()) == (("3", "7"), [[1, 5], [2, 6]])
    assert_array_equal(load_split(sheet(tmp_path, "b,who,kind,a\n6,Bo,7,2\n"), like=model_for(dataset)).table, [[2, 6]])


def test_levels_are_fitted_on_training_rows_only(tmp_path):
    table, labels = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    file = sheet(tmp_path, csv_bytes([["a", "b", "c", "label"], *np.column_stack([table, labels]).tolist()]))
    whole = load_dataset(file)
    dataset = whole.with_test()
    held = np.isin(whole.train.sources, dataset.test.sources)
    readings = fit_readings(table[~held], names="abc")
    assert (
        dataset.train.preparation.capture
        == dataset.test.preparation.capture
        == readings
        != whole.train.preparation.capture
    )
    model = model_for(dataset)
    for split in (dataset.test, load_split(file, like=model)):
        assert_array_equal(split.images, readings.images(table[held]))
    assert_array_equal(load_inputs(file, model, 5), readings.as_input(table[held][:5]))
    arrays = {"data.npy": table, "target.npy": labels, "feature_names.npy": list("abc")}
    same = load_dataset(write(tmp_path / "t.npz", {name: npy_bytes(a) for name, a in arrays.items()})).with_test()
    assert (same.held_out_from, same.train.preparation) == (dataset.held_out_from, dataset.train.preparation)


def test_columns_are_matched_by_name(tmp_path):
    write(
        tmp_path,
        {"train.csv": TEXT.encode(), "val.csv": "état,Z,y,x\nassis,3,2,1\n".encode(), "test.csv": b"x,y,z\n1,2,3\n"},
    )
    dataset = load_dataset(tmp_path)
    assert (dataset.validation.table.tolist(), dataset.test) == ([[1, 2, 3]], None)
    model = model_for(dataset)
    write(tmp_path, {"row.npy": npy_bytes([1, 2, 3]), "bare.csv": b"1,2,3\n"})
    inputs, names = read_inputs([tmp_path / name for name in ("val.csv", "test.csv", "row.npy", "bare.csv")], model)
    assert_array_equal(inputs, model.device_input([[1, 2, 3]] * 4))
    assert names[0].endswith("val.csv[0]")
    assert_refused(sheet(tmp_path, "x,y,w\n1,2,3\n"), "lacks the column 'z'", lambda path: read_inputs([path], model))


def test_rows_of_bytes_that_make_a_square_are_pixels_unless_told(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 64))
    file = sheet(tmp_path, csv_bytes(np.column_stack([np.arange(6) % 2, pixels])))
    assert_array_equal(load_split(file).images, pixels.reshape(6, 8, 8, 1))
    assert_array_equal(load_dataset(file, size=(4, 16)).train.images, pixels.reshape(6, 4, 16, 1))
    assert isinstance(load_dataset(file, table=True).train.preparation.capture, Readings)
    assert_array_equal(read_inputs([file], model_for(load_dataset(file)))[0], pixels.reshape(6, 8, 8, 1))


def test_a_header_from_savetxt(tmp_path):
    np.savetxt(tmp_path / "a.csv", [[3, 0.5, 2], [7, 1.5, 4]], delimiter=",", header="label,400,410")
    split = load_split(tmp_path / "a.csv")
    assert (split.class_names, split.preparation.capture.names) == (("3", "7"), ("400", "410"))


def test_numbered_pixels_go_by_their_numbers(tmp_path):
    assert load_split(sheet(tmp_path, "px3,px0,class,px1,px2\n3,0,a,1,2\n")).images.ravel().tolist() == [0, 1, 2, 3]


def test_listed_pictures_are_found_or_named(tmp_path):
    write(
        tmp_path,
        {
            f"images/{name}.png": encoded(np.full((2, 2), value, np.uint8))
            for value, name in enumerate(["a/1", "b/1", "b/2"])
        },
    )
    rows = [
        ("images\\b\\1.png", "x"),
        ("a/1.png", "y"),
        ("C:\\old\\images\\b\\2.png", "x"),
        (tmp_path / "images/a/1.png", "y"),
    ]
    assert load_split(sheet(tmp_path, csv_bytes(rows))).images[:, 0, 0, 0].tolist() == [1, 0, 2, 0]
    assert_refused(sheet(tmp_path, "1.png,x\n"), "'1.png' could be")
    assert_refused(sheet(tmp_path, "a/2.png,x\n"), "no picture 'a/2.png'")
    assert_refused(sheet(tmp_path, b"a/1.png,\x81\n").parent, "data.csv: it is not text")
