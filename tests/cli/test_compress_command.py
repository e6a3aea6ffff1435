"""`compress`, and the options of `train` that reach it."""

import re

import numpy as np
import pytest

from clausewright import Composite, evaluate
from clausewright.hdl.choice import choose, room
from clausewright.hdl.cost import UP5K
from clausewright.trainer import compress, load_recipe
from support.commands import assert_one_line_fault, run, run_json
from support.compression import assert_within, digits_model
from support.training import model_bytes, save_npz, small_digits, small_recipe


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    digits_model().save(folder / "m.safetensors")
    tables = {"compress": {"rounds": 1, "refine": False}, "specialist": [{"view": "edges", "window": 4}]}
    load_recipe(small_recipe(augment={"mirror": "auto"}, **tables)).save(folder / "r.toml")
    return folder / "m.safetensors", save_npz(small_digits(), folder / "d.npz"), folder / "r.toml"


def test_compress_gives_what_python_gives(files, tmp_path):
    settings = {"clauses": 90, "bits": 3, "literals": 5, "rounds": 1, "seed": 2, "augment": "none"}
    options = [f"--{name}={value}" for name, value in settings.items()]
    report = run_json("compress", *files[:2], "-o", tmp_path / "m", *options, "--no-refine", "--mirror")
    expected = compress(digits_model(), small_digits(), **settings, refine=False, mirror=True).model
    assert (tmp_path / "m").read_bytes() == model_bytes(expected, tmp_path)
    assert report["accuracy"] == evaluate(expected, small_digits().test).accuracy and report["augmentation"]["mirror"]
    assert (report["clauses"], report["accuracy"]) in [
        (row["clauses"], row["test_accuracy"]) for row in report["sizes"]
    ]
    assert report["curves"] == [str(tmp_path / "m.sizes.csv"), str(tmp_path / "m.sizes.png")]


def test_compress_with_no_test_split_prints_its_curve_and_its_choice(files, tmp_path):
    np.savez(tmp_path / "d.npz", images=small_digits().train.images, labels=small_digits().train.labels)
    result = run("compress", files[0], tmp_path / "d.npz", "-o", tmp_path / "m", "--rounds=1", "--no-refine", "-q")
    assert result.stdout.startswith("Clauses  Literals  Training  Test\n") and not result.stderr
    assert "no test split" in result.stdout and "mirroring" in result.stdout


@pytest.mark.parametrize(("core", "rate"), [("wired", None), ("engine", 20_000)])
def test_a_model_for_a_board_fills_it_and_fits_it(core, rate, files, tmp_path):
    """The engine can have no host view, and its rate is what limits it."""
    options = ["--board=icebreaker", f"--core={core}", *[f"--min-rate={rate}"] * bool(rate), "--clauses=1500"]
    report = run_json("compress", *files[:2], "-o", tmp_path / "m", *options, "--rounds=4", "--augment=none")
    model = Composite.load(tmp_path / "m")
    choice = choose(model, "icebreaker", core=core, min_rate=rate)
    assert (report["core"], report["cost"]["luts"]) == (core, choice.cost.luts)
    assert report["images_per_second"] == choice.images_per_second and model.clause_count < 1500
    assert choice.images_per_second < 1.3 * rate if rate else choice.cost.luts > 0.8 * room(UP5K).luts
    kept = {share["name"] for share in report["selection"] if share["planes"]}
    assert {each.name for each in model.specialists} <= kept and not (rate and "otsu" in kept)


def test_compress_for_a_board_prints_what_it_left_out(files, tmp_path):
    options = ["--board=upduino", "--core=engine", "--clauses=20", "--rounds=1", "--no-refine", "--augment=none"]
    printed = run("compress", *files[:2], "-o", tmp_path / "m", *options).stdout
    assert re.search(r"otsu +left out: there is no room for it", printed) and "engine core" in printed


def test_exact_changes_no_class_sum(files, tmp_path):
    printed = run("compress", *files[:2], "-o", tmp_path / "m", "--exact").stdout
    simpler, images = Composite.load(tmp_path / "m"), small_digits().test.images
    np.testing.assert_array_equal(simpler.class_sums(images), digits_model().class_sums(images))
    assert f"Removed {300 - simpler.clause_count} of 300 clauses." in printed and simpler.clause_count < 300


@pytest.mark.parametrize(
    ("flags", "choice", "tried"),
    [([], "mirroring.", True), (["--mirror"], ": mirroring.", False), (["--no-mirror"], ": no mirroring.", False)],
)
def test_train_compresses_to_its_clauses_and_prints_whether_it_mirrors(flags, choice, tried, files, tmp_path):
    result = run("train", files[1], "-o", tmp_path / "m", "--recipe", files[2], "--clauses", 70, *flags)
    assert choice in result.stdout and result.stderr.count("validation images") == tried
    assert_within(Composite.load(tmp_path / "m"), 70, literals=64, bits=8)
    assert "m.sizes.png" in result.stdout and (tmp_path / "m.sizes.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compress MODEL DATA -o MODEL", "is an input"),
        ("compress MODEL DATA -o DATA", "is an input"),
        ("compress MODEL DATA -o MODEL --exact", "is an input"),
        ("compress MODEL DATA -o .", "is a folder"),
        ("compress MODEL DATA -o . --exact", "is a folder"),
        ("compress DATA DATA -o m", "cannot read the model"),
        ("compress MODEL DATA -o m --bits 9", "bits is 9; use 2 to 8"),
        ("compress MODEL DATA -o m --clauses -1", "clauses is -1"),
        ("compress MODEL DATA -o m --exact --clauses 5", "--clauses has no effect"),
        ("compress MODEL DATA -o m --exact --no-refine", "--no-refine has no effect"),
        ("compress MODEL DATA -o m --exact --min-rate 5", "--min-rate has no effect"),
        ("compress MODEL DATA -o m --core wired", "name one with --board"),
        ("compress MODEL DATA -o m --min-rate 0", "name one with --board"),
        ("compress MODEL DATA -o m --board breadboard", "there is no board 'breadboard'"),
        ("compress MODEL DATA -o m --board upduino --min-rate nan", "--min-rate is nan"),
        ("compress MODEL DATA -o m --board upduino --min-rate 1e9 --augment none", "upduino at 1,000,000,000 images"),
        ("train DATA -o m --clauses 0 --recipe RECIPE", "clauses is 0"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing(arguments, message, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_one_line_fault(arguments, message, files, tmp_path)
