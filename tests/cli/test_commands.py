import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from clausewright import Composite, evaluate
from clausewright.trainer import built_in_recipes, load_recipe, train
from support.commands import assert_one_line_fault, run, run_json
from support.hardware import need
from support.training import model_bytes, save_npz, small_digits, small_recipe


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    load_recipe(small_recipe()).save(folder / "r.toml")
    train(small_digits(), small_recipe()).model.save(folder / "m.safetensors")
    return folder / "m.safetensors", save_npz(small_digits(), folder / "d.npz"), folder / "r.toml"


@pytest.mark.parametrize("simulator", ["icarus", "amaranth"])
def test_demo_with_and_without_a_simulator(simulator, tmp_path):
    if simulator == "icarus":
        need("icarus")
    path = os.environ["PATH"] if simulator == "icarus" else str(tmp_path)
    (tmp_path / "c++").touch(0o755)  # a compiler alone does not send the demo through Yosys's slow first start
    command = [Path(sys.executable).with_name("clausewright"), "demo", "-o", "out", "--json"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, check=True)
    report = json.loads(done.stdout)
    assert report["accuracy"] >= 0.95 and report["passed"] and report["mismatches"] == 0
    assert (report["simulator"], report["verilog_simulated"]) == (simulator, simulator == "icarus")
    assert {"digits.safetensors", "masks", "verilog"} <= {file.name for file in (tmp_path / "out").iterdir()}


def test_priors_replace_the_recipes(files, tmp_path):
    _, data, recipe = files
    run("train", data, "-o", tmp_path / "m", "--recipe", recipe, "--epochs=1", "--priors=data")
    assert {each.settings["priors"] for each in Composite.load(tmp_path / "m").specialists} == {"data"}
    run("tune", data, "-o", tmp_path / "r.toml", "--recipe", recipe, "--epochs=1", "--trials=1", "--priors=data")
    assert {each.priors for each in load_recipe(tmp_path / "r.toml").specialists} == {"data"}


def test_train_gives_what_python_gives(files, tmp_path):
    _, data, recipe = files
    options = "--epochs", 2, "--clauses-per-class", 4, "--seed", 5, "--device", "cpu"
    result = run("train", data, "-o", tmp_path / "m", "--recipe", recipe, *options, "--json")
    report, expected = (
        json.loads(result.stdout),
        train(small_digits(), recipe, epochs=2, clauses_per_class=4, seed=5),
    )
    assert (tmp_path / "m").read_bytes() == model_bytes(expected.model, tmp_path)
    assert report["accuracy"] == evaluate(expected.model, small_digits().test).accuracy
    assert (report["images"], report["clauses"], report["device"]) == (100, 120, "cpu")
    assert report["train_images_per_second"] > 0 and "Training on cpu" in result.stderr


def test_train_without_a_test_split_holds_one_out_or_claims_no_accuracy(files, tmp_path):
    np.savez(tmp_path / "d.npz", images=small_digits().train.images, labels=small_digits().train.labels)
    arguments = "train", tmp_path / "d.npz", "-o", tmp_path / "m", "--recipe", files[2], "--quiet"
    result = run(*arguments)
    assert "on 59 held-out images" in result.stdout and not result.stderr
    assert "no test split" in run(*arguments, "--no-hold-out").stdout


def test_evaluate_and_info(files):
    model, data, _ = files
    expected = evaluate(Composite.load(model), small_digits().test)
    assert run_json("evaluate", model, data)["specialists"][1]["worth"] == expected.specialists[1].worth
    assert f"Accuracy {expected.accuracy:.2%} on 100 held-out images" in run("evaluate", model, data).stdout
    report = run_json("info", model)
    assert report["clauses"] == 300 and [s["window"] for s in report["specialists"]] == [
        [4, 5],
        [8, 8],
        [6, 6],
    ]
    assert "otsu (host)" in run("info", model).stdout


def test_predict(files, tmp_path):
    images = small_digits().test.images[:4]
    cv2.imwrite(str(tmp_path / "one.png"), images[0])
    np.save(tmp_path / "rest.npy", images[1:])
    sums = Composite.load(files[0]).class_sums(images)
    report = run_json("predict", files[0], tmp_path / "one.png", tmp_path / "rest.npy")
    assert [prediction["class_sums"] for prediction in report["predictions"]] == sums.tolist()
    assert run("predict", files[0], tmp_path / "one.png").stdout == f"{tmp_path / 'one.png'}\t{sums[0].argmax()}\n"


def test_combine(files, tmp_path):
    run("combine", files[0], files[0], "--without", "otsu", "--without", "mirrored-2", "-o", tmp_path / "m")
    names = [specialist.name for specialist in Composite.load(tmp_path / "m").specialists]
    assert names == ["thermometer", "mirrored", "thermometer-2", "otsu-2"]


def test_tune_writes_a_recipe_that_train_takes(files, tmp_path):
    options = "--trials", 3, "--epochs", 1, "--clauses-per-class", 4
    assert "Best settings" in run("tune", files[1], "-o", tmp_path / "r.toml", *options).stdout
    assert run_json("tune", files[1], "-o", tmp_path / "r.toml", *options)["specialists"][0]["trials"] == 3
    assert run_json("train", files[1], "-o", tmp_path / "m", "--recipe", tmp_path / "r.toml")["clauses"] == 40


def test_export_says_which_views_the_host_feeds(files, tmp_path):
    assert "feed it their bits: otsu" in run("export", files[0], "--to", "verilog", "-o", tmp_path / "v").stdout
    written = run_json("export", files[0], "--to", "masks", "-o", tmp_path / "masks")["files"]
    assert sorted(written) == sorted(map(str, (tmp_path / "masks").glob("[!.]*")))


def test_verify_passes_its_own_export_and_fails_another(files, tmp_path):
    need("icarus")
    path, data, _ = files
    run("export", path, "-o", tmp_path / "v")
    report = run_json("verify", path, data, "--images", 12, "--design", tmp_path / "v")
    assert (report["passed"], report["images"], report["mismatches"]) == (True, 12, 0)
    model = Composite.load(path)
    changed = replace(model.specialists[0], weights=model.specialists[0].weights + 1)
    replace(model, specialists=(changed, *model.specialists[1:])).save(tmp_path / "m")
    assert (
        "FAILED: 12 mismatches"
        in run("verify", tmp_path / "m", data, "--images", 12, "--design", tmp_path / "v", status=1).stdout
    )


def test_verify_says_when_the_verilog_was_not_simulated(files):
    assert (
        "Verilog itself was not simulated" in run("verify", *files[:2], "--images", 3, "--simulator", "amaranth").stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verify MODEL DATA --images 0", "no images would prove nothing"),
        ("verify MODEL DATA --images -1", "no images would prove nothing"),
        ("evaluate DATA DATA", "cannot read the model"),
        ("evaluate MODEL absent", "no such file or folder"),
        ("evaluate MODEL DATA --threads 0", "threads is 0"),
        ("predict MODEL RECIPE", "r.toml"),
        ("train DATA -o DATA", "is an input"),
        ("train DATA -o RECIPE --recipe RECIPE", "is an input"),
        ("train DATA -o .", "is a folder"),
        ("train DATA -o MODEL/m", "m.safetensors"),
        ("train DATA -o m --epochs 0", "epochs is 0"),
        ("train DATA -o m --recipe mnist", "window 10×10 is larger than the 8×8 view"),
        ("train DATA -o m --ray nowhere", "HOST:PORT"),
        ("combine MODEL -o MODEL", "is an input"),
        ("export MODEL -o DATA", "d.npz"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing(arguments, message, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_one_line_fault(arguments, message, files, tmp_path)


def test_cuda_without_a_gpu_is_an_error(files, tmp_path):
    command = [
        sys.executable,
        "-m",
        "clausewright.cli",
        "train",
        files[1],
        "-o",
        tmp_path / "m",
        "--device",
        "cuda",
    ]
    done = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("Error: device cuda needs an NVIDIA GPU")


def test_help_names_every_recipe():
    assert all(
        name in run("train", "--help").stdout.replace("-\n", "-").replace(" ", "") for name in built_in_recipes()
    )


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("cli", "numba cupy amaranth cocotb optuna sklearn cv2 matplotlib ray"),
        ("trainer", "cupy amaranth optuna ray"),
    ],
)
def test_a_part_imports_only_its_own_libraries(module, absent):
    program = f"import sys, clausewright.{module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not set(absent.split()) & set(imported.split())
