"""A model knows what it learned, whatever becomes of the files, and no score is taken on that."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite, Dataset, combine, evaluate, load_dataset, load_split
from clausewright.datasets.splits import ungrouped_test
from clausewright.margins import fit_margin
from clausewright.trainer import Target, TsetlinClassifier, compress, train, tune
from clausewright.trainer.compression import refit
from support.commands import run, run_json
from support.data_files import encoded, write, write_csv
from support.recordings import clips
from support.training import small_digits

RECIPE = {"clauses_per_class": 10, "T": 8, "s": 3, "epochs": 3, "specialist": [{"view": "thermometer", "window": 5}]}
QUICK = {"rounds": 1, "refine": False, "tail": False, "quiet": True}
QUICKLY = "--clauses", 30, "--rounds", 1, "--no-refine", "--augment", "none"


def as_files(split, prefix=""):
    return {
        f"{prefix}d{y}/{i}.png": encoded(x[..., 0])
        for i, (x, y) in enumerate(zip(split.images, split.labels, strict=True))
    }


def contents(split):
    return {image.tobytes() for image in split.images}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write(folder / "data", as_files(small_digits().train))
    report = run_json("train", folder / "data", "-o", folder / "m.safetensors", "--recipe", "demo", "--epochs", 3)
    return folder, report


@pytest.fixture
def trained(original, tmp_path):
    """The model, its data and the report of its training, in a folder that may be changed."""
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    return tmp_path / "m.safetensors", tmp_path / "data", original[1]


def test_renaming_and_removing_files_changes_no_score(trained):
    model, data, report = trained
    learned = load_dataset(data, like=Composite.load(model)).train.sources
    for source in learned[:7]:
        (data / source).unlink()
    for number, file in enumerate(sorted(data.glob("*/*"))):
        file.rename(file.with_name(f"{1000 - number}.png"))
    again = run_json("evaluate", model, data)
    assert report["measured_on"] == "held-out images" and report["accuracy_interval"][0] < report["accuracy"]
    assert all(again[key] == report[key] for key in ("accuracy", "accuracy_interval", "images", "measured_on"))


def test_renaming_a_file_changes_no_compression(trained, tmp_path):
    model, data, _ = trained
    run("compress", model, data, "-o", tmp_path / "before", *QUICKLY)
    for file in data.glob("*/1*"):
        file.rename(file.with_name(f"z{file.name}"))
    run("compress", model, data, "-o", tmp_path / "after", *QUICKLY)
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_compress_never_learns_what_was_held_out(trained, tmp_path):
    path, data, report = trained
    model = Composite.load(path)
    held = load_split(data, like=model)
    shutil.copy(data / held.sources[0], (data / held.sources[0]).with_name("a copy.png"))
    write(data, {f"{name}.new.png": content for name, content in as_files(small_digits().test[:20]).items()})
    run("compress", path, data, "-o", tmp_path / "c.safetensors", *QUICKLY)
    in_python = compress(model, load_dataset(data), 30, augment="none", **QUICK).model
    for smaller in (Composite.load(tmp_path / "c.safetensors"), in_python):
        assert contents(load_split(data, like=smaller)) == contents(held)
        assert (len(smaller.provenance.learned), len(smaller.provenance.test)) == (320 - len(held), report["images"])


def test_what_was_learned_is_scored_only_on_request(trained, tmp_path):
    path, data, _ = trained
    model = Composite.load(path)
    learned = write(tmp_path / "learned", as_files(load_dataset(data, like=model).train))
    assert "has learned or was tuned on all" in run("evaluate", path, learned, status=1).stderr
    assert "learned all" in run("margin", path, learned, "-o", tmp_path / "x", "--coverage", 0.9, status=1).stderr
    assert run_json("evaluate", path, data, "--include-learned")["images"] == 300
    whole = evaluate(model, load_dataset(data).train)
    assert (whole.images + whole.left_out, whole.images) == (300, len(model.provenance.test))


def test_a_camera_does_not_make_learned_pictures_new(trained, tmp_path):
    path, data, report = trained
    run("camera", path, "32x32:rgb565be", "-o", tmp_path / "c.safetensors")
    assert run_json("evaluate", tmp_path / "c.safetensors", data)["images"] == report["images"]


def test_a_margin_is_not_reported_on_the_images_that_chose_it(trained, tmp_path):
    path, data, report = trained
    careful = tmp_path / "c.safetensors"
    halved = run_json("margin", path, data, "-o", careful, "--coverage", 0.8)
    assert len(Composite.load(careful).provenance.validation) + halved["images"] == report["images"]
    assert run_json("evaluate", careful, data)["images"] == halved["images"] < report["images"]
    assert halved["goal_met"] == (halved["coverage"] >= 0.8)
    new = small_digits().test
    with pytest.raises(ClausewrightError, match="tuned on all 100"):
        evaluate(fit_margin(Composite.load(path), new, coverage=0.5), new)


def test_unsure_is_never_right_and_a_missed_goal_is_said(trained, tmp_path):
    path, _, _ = trained
    model, new = Composite.load(path), small_digits().test
    scores = evaluate(replace(model, margin=10**6), new)
    assert (scores.accuracy, scores.coverage) == (0, 0) and scores.best_class_accuracy == evaluate(model, new).accuracy
    assert scores.baseline_accuracy == np.bincount(new.labels).max() / 100
    right = model.predict(new.images) == new.labels
    easy, hard = new[np.flatnonzero(right)[:30]], new[np.append(np.flatnonzero(right)[30:40], np.flatnonzero(~right))]
    data = write(tmp_path / "new", as_files(easy, "val/") | as_files(hard, "test/"))
    said = run("margin", path, data, "-o", tmp_path / "c.safetensors", "--accuracy", 0.99).stdout
    assert "The goal of 99.0% accuracy when sure was missed" in said


def test_mistakes_are_listed_as_text(trained, tmp_path):
    path, _, _ = trained
    model, new = Composite.load(path), small_digits().test
    data = write(tmp_path / "new", as_files(new))
    run("evaluate", path, data, "--mistakes", tmp_path / "wrong.csv")
    answers = model.predict(new.images)
    expected = {(f"d{y}/{i}.png", f"d{y}", f"d{answers[i]}") for i, y in enumerate(new.labels) if answers[i] != y}
    header, *rows = csv.reader((tmp_path / "wrong.csv").read_text("utf-8-sig").splitlines())
    assert header == ["source", "label", "answer"] and set(map(tuple, rows)) == expected != set()
    evaluate(model, replace(new, sources=["=1+1"] * 100)).write_mistakes(tmp_path / "wrong.csv")
    assert "\n'=1+1," in (tmp_path / "wrong.csv").read_text("utf-8-sig")


def test_repeats_in_a_given_test_split_are_counted_and_left_out(tmp_path):
    digits, model = small_digits(), tmp_path / "m.safetensors"
    data = write(tmp_path / "d", as_files(digits.train, "train/") | as_files(digits.train[:40], "test/"))
    options = "-o", model, "--recipe", "demo", "--epochs", 1
    assert "no accuracy to report: all 40 test images repeat" in run("train", data, *options).stdout
    write(data, {f"{name}.png": content for name, content in as_files(digits.test, "test/").items()})
    for report in (run_json("evaluate", model, data), run_json("train", data, *options)):
        assert (report["images"], report["left_out"]) == (100, 40)


def test_a_frame_that_joins_the_test_split_later_is_left_out(tmp_path):
    split, clip = clips(6, 6)
    late = np.arange(36) == np.argmax(clip == 0)
    files = as_files(split[(clip < 4) & ~late], "train/") | as_files(split[clip >= 4], "test/")
    model = train(load_dataset(write(tmp_path, files)), RECIPE, quiet=True).model
    write(tmp_path, {"test/d0/late.png": encoded(split.images[late][0, ..., 0])})
    assert len(load_split(tmp_path, like=model)) == 12


def test_one_recording_a_class_trains_and_asks_for_another(tmp_path):
    data, model = write(tmp_path / "d", as_files(clips(2, 15)[0])), tmp_path / "m.safetensors"
    options = "-o", model, "--recipe", "demo", "--epochs", 1
    said = run("train", data, *options).stdout
    assert "no accuracy to report" in said and "add another recording" in said
    assert len(Composite.load(model).provenance.learned) == 30
    assert run_json("train", data, *options, "--independent")["images"] == 6


@pytest.fixture
def validated(monkeypatch):
    """The splits on which augmentation and views get chosen."""
    splits, start = [], refit.Validation.__init__
    monkeypatch.setattr(refit.Validation, "__init__", lambda self, *a: splits.append(a[0]) or start(self, *a))
    return splits


def choose_on(data):
    views = [{"view": "thermometer", "window": 5}, {"view": "otsu", "window": 5}]
    model = train(data, RECIPE | {"augment": "auto", "specialist": views}, quiet=True).model
    return compress(model, data, 12, target=Target("one", lambda m: len(m.specialists) == 1), augment="none", **QUICK)


def test_inner_splits_keep_clips_whole(validated):
    split, clip = clips(12, 8)
    choose_on(replace(split, sources=clip))
    assert len(validated) == 2
    assert all(len(part) == 8 * len(set(part.sources)) for part in validated)


def test_a_given_validation_split_is_used(validated, tmp_path):
    digits = small_digits()
    data = Dataset(digits.train, None, digits.test)
    model = choose_on(data).model
    assert len(validated) == 2 and all(contents(part) == contents(digits.test) for part in validated)
    assert evaluate(model, digits.test).measured_on == "validation images"
    assert tune(data, RECIPE, output=tmp_path / "r.toml", trials=1, epochs=1, quiet=True).validation_images == 100
    with pytest.raises(ClausewrightError, match="--validation does not apply"):
        tune(data, RECIPE, output=tmp_path / "r.toml", validation=0.2)


def test_a_team_has_learned_what_any_member_has():
    whole = small_digits().train
    first, second = (train(Dataset(whole, None).with_test(seed), RECIPE, quiet=True).model for seed in (0, 1))
    unseen = contents(first.unseen(whole)) & contents(second.unseen(whole))
    assert contents(combine(first, second).unseen(whole)) == unseen != set()


def test_a_model_of_version_3_still_finds_its_test_split(tmp_path):
    data = write(tmp_path, as_files(small_digits().train))
    whole = load_dataset(data).train
    held = ungrouped_test(whole)
    old = replace(train(whole[~held], RECIPE, quiet=True).model, provenance=None, held_out_from=whole.digest())
    smaller = compress(old, load_dataset(data), 20, augment="none", **QUICK).model
    assert contents(load_split(data, like=old)) == contents(smaller.unseen(whole)) == contents(whole[held])
    # On other data, it cannot tell, and claims nothing.
    other = compress(old, whole[1:], 20, augment="none", **QUICK).model
    assert other.held_out_from is None and not other.provenance.is_complete and len(other.unseen(whole)) == 1


def test_compress_keeps_the_priors(tmp_path):
    rng, faults = np.random.default_rng(0), np.arange(900) % 15 == 0
    rows = np.column_stack([1.2 * faults + rng.normal(size=900), rng.normal(size=900), faults]).round(3).tolist()
    data, model = write_csv(tmp_path / "u.csv", [["a", "b", "label"], *rows]), tmp_path / "m.safetensors"
    run("train", data, "-o", model, "--priors", "data", "--epochs", 2)
    kept, equal = (
        run_json("compress", model, data, "-o", tmp_path / f"{len(more)}", *QUICKLY, *more)
        for more in ([], ["--priors", "equal"])
    )
    assert kept["accuracy"] > 0.9 > equal["accuracy"]
    assert [run_json("info", tmp_path / name)["priors"] for name in "02"] == ["data", "equal"]


def test_python_and_the_command_know_a_table_alike(tmp_path):
    table, labels = np.random.default_rng(0).normal(size=(80, 3)).round(4), np.arange(80) % 2
    model = TsetlinClassifier(4, epochs=1).fit(table[:40], labels[:40]).partial_fit(table[40:60], labels[40:60]).model_
    data = write_csv(tmp_path / "t.csv", [[*"abc", "label"], *np.column_stack([table, labels]).tolist()])
    np.testing.assert_allclose(load_split(data, like=model).table, table[60:], rtol=1e-6)
