"""No command replaces its input, leaves half an output, or mixes its files with another run's."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clausewright import Composite, load_dataset, make_view
from clausewright.atomic import atomic_file, atomic_files
from clausewright.export import write_masks
from clausewright.export.c import write_arduino, write_c
from support.commands import run
from support.models import composite_of, random_images, random_specialist
from support.tools import need_tools

SHAPE = (4, 4, 1)
RECIPE = 'clauses_per_class = 2\nT = 2\ns = 3\nepochs = 1\n[[specialist]]\nview = "threshold"\nwindow = 4\n'


def model_of(seed, specialists=1):
    rng, view = np.random.default_rng(seed), make_view("threshold")
    parts = (
        random_specialist(rng, view, SHAPE, None, clauses=4, name=f"s{n}", sum_range=9) for n in range(specialists)
    )
    return composite_of(SHAPE, *parts)


def tree(folder="."):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = random_images(np.random.default_rng(0), 30, SHAPE)
    np.savez("data.npz", images=images, labels=np.arange(30) % 3)
    np.savez("masks.npz", include=np.eye(4, 8), weights=np.eye(2, 4))
    Path("r.toml").write_text(RECIPE)
    model_of(0).save("m")


def refused(command, message):
    before = tree()
    assert message in run(*command.split(), "-q", status=1).stderr
    assert tree() == before


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("train data.npz --recipe r.toml", "r.toml"),
        ("train data.npz", "data.npz"),
        ("tune data.npz --recipe r.toml", "r.toml"),
        ("compress m data.npz", "m"),
        ("margin m data.npz --value 1", "m"),
        ("camera m 8x8:grey", "m"),
        ("combine m", "m"),
        ("import masks.npz", "masks.npz"),
    ],
)
def test_an_input_is_known_under_any_name(command, source):
    Path("soft").symlink_to(source)
    Path("hard").hardlink_to(source)
    Path("here").symlink_to(".")
    for output in (source, "soft", "hard", f"here/{source}", f"new/../{source}", Path(source).absolute()):
        refused(f"{command} -o {output}", "is an input")
    refused(f"{command.replace(f' {source}', ' soft')} -o {source}", "is an input")


@pytest.mark.parametrize(
    ("command", "source", "place"),
    [
        ("train data.npz --recipe {} -o out/o", "r.toml", "o.curves.csv"),
        ("tune data.npz --recipe {} -o out/o.toml", "r.toml", "o.study.db"),
        ("compress {} data.npz -o out/o.safetensors", "m", "o.sizes.png"),
        ("margin {} data.npz --value 1 -o out/o", "m", "o.coverage.csv"),
        ("explain {} -o out/o.html", "m", "o.html"),
        ("export {} --to c -o out", "m", "model.c"),
        ("export {} --to masks -o out", "m", "masks.npz"),
        ("export {} --to masks -o out", "m", "include_7.hex"),
        ("export {} -o out", "m", "clausewright_model.bin"),
        ("build {} --board cortex-m4 -o out", "m", "report.json"),
        ("fit data.npz --recipe {} --board cortex-m4 -o out", "r.toml", "model.safetensors"),
    ],
)
def test_no_side_file_replaces_an_input(command, source, place):
    need_tools(*["cc"] * command.startswith("fit"))
    Path("out").mkdir()
    refused(command.format(shutil.copy(source, f"out/{place}")), "is an input")


def test_a_file_of_the_data_or_a_device_is_no_output():
    Path("set").mkdir()
    shutil.copy("data.npz", "set/train.npz")
    Path("listed.png").touch()
    os.mkfifo("pipe")
    refused("train set -o set/train.npz", "is an input")
    refused("train list.csv -o listed.png", "is a picture")
    refused("combine m -o pipe", "is a device or a pipe")


@pytest.mark.parametrize(
    "command",
    [
        "combine m -o new/o",
        "export m --to arduino -o new/o",
        "export m --to masks -o .",
        "explain m -o new/o.html",
        "margin m data.npz --value 1 -o o",
    ],
)
def test_a_full_disk_leaves_things_as_they_were(command):
    run(*command.split(), "-q")  # so that every cache is filled
    shutil.rmtree("new", ignore_errors=True)
    model_of(1).save("m")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000 if "margin" in command else 200, limits[1]))
    try:
        refused(command, "File too large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("write", [write_masks, write_arduino])
def test_a_fault_between_two_files_brings_all_the_old_ones_back(write, fault, monkeypatch):
    write(model_of(0, specialists=2), "out")
    before, replace, moves = tree(), Path.replace, 0

    def failing(source, target):
        nonlocal left
        left -= 1
        if not left:
            raise fault
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    while True:
        left = moves = moves + 1
        try:
            write(model_of(1), "out")
            break
        except type(fault):
            assert tree() == before
    left = -1
    write(model_of(1), "fresh")
    assert moves > 6 and tree("out") == tree("fresh")


@pytest.mark.parametrize("write", [write_masks, write_c])
def test_two_exports_to_one_folder_do_not_mix(write, monkeypatch):
    write(model_of(1), "alone")
    replace, halfway, overtaken = Path.replace, threading.Event(), threading.Event()

    def dawdling(source, target):
        replace(source, target)
        if not halfway.is_set():
            halfway.set()
            overtaken.wait(0.5)

    monkeypatch.setattr(Path, "replace", dawdling)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(write, model_of(0), "out")
        halfway.wait()
        write(model_of(1), "out")
        overtaken.set()
        first.result()
    assert tree("out") == tree("alone")


def test_a_run_spares_the_unfinished_files_of_another():
    with atomic_file("first") as unfinished:
        unfinished.write_text("whole")
        model_of(0).save("second")
    assert Path("first").read_text() == "whole"


STOPPED = """
import os, sys
from clausewright.cli import main
os.fsync = lambda _: os.kill(os.getpid(), int(sys.argv[1]))
main("export m --to masks -o out".split())
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_no_result_and_the_next_run_clears_up(number):
    with atomic_files("out") as staging:
        (staging / "masks.json").write_text("old")
    done = subprocess.run([sys.executable, "-c", STOPPED, str(int(number))], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == ((130, "Error: interrupted\n") if number == signal.SIGTERM else (-9, ""))
    assert {path.name: path.read_text() for path in Path("out").glob("[!.]*")} == {"masks.json": "old"}
    assert any(Path("out").glob(".*")) == (number == signal.SIGKILL)
    Composite.load("m").save("out/other")
    assert sorted(map(str, tree("out"))) == ["masks.json", "other"]


def test_a_model_that_is_saved_among_its_pictures_does_not_change_the_data():
    for number, image in enumerate(random_images(np.random.default_rng(0), 12, SHAPE)):
        Path("set", str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(f"set/{number % 2}/{number}.png")
    run("train", "set", "--recipe", "r.toml", "-o", "set/0/o.safetensors", "--keep-checkpoints", "-q")
    dataset = load_dataset("set").train
    assert (len(dataset), dataset.class_names) == (12, ("0", "1"))


def test_kept_checkpoints_hold_no_lock_file():
    run("train", "data.npz", "--recipe", "r.toml", "-o", "o", "--keep-checkpoints", "-q")
    assert [path.suffix for path in Path("o.checkpoints").iterdir()] == [".safetensors"]
    assert not any(Path().glob(".*"))
