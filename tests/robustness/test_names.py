"""Users' names stay text, from class folders and a table's header to every output."""

import csv
import json
import os
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from PIL import Image

from clausewright import Composite
from support.c_tools import output_of
from support.commands import run, run_json
from support.explanations import page_data

CLASSES = sorted(['a"b', "<script>", "=1+1", "猫", "`x` |y", "back\\", "two\nlines", "$x^$ %s {{y}}"])
WITH_SLASHES = ["*/", "??/", "</script>"]  # no folder can be so named
SPECIALISTS = ["=1+1", "*/ </script> $\\frac$ `|", '猫"\\']
PRINTS_NAMES = """
#include <stdio.h>
#include "model.h"
int main(void) { for (int k = 0; k < MODEL_CLASSES; k++) printf("%s%c", model_class_names[k], 0); return 0; }
"""


def write_folders(place):
    rng = np.random.default_rng(0)
    for number, name in enumerate(CLASSES):
        (place / name).mkdir(parents=True)
        for index in range(5):
            pixels = rng.integers(100, size=(3, 3), dtype=np.uint8)
            pixels.flat[number] = 255
            Image.fromarray(pixels).save(place / name / f'it\'s "{index}" 猫.png')
    return place, CLASSES


def write_table(place):
    names, path = sorted([*WITH_SLASHES, "=1+1", "猫"]), place.with_suffix(".csv")
    rows = [[*np.eye(5)[row % 5] * 1.5, names[row % 5]] for row in range(30)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*WITH_SLASHES, 'a"b\\', "猫 `|", "label"], *rows])
    return path, names


@pytest.fixture(scope="module", params=[write_folders, write_table])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names") / 'it\'s a "folder" 猫 $(x)'
    folder.mkdir()
    data, names = request.param(folder / "my data")
    specialists = [{"name": name, "view": "thermometer", "window": "whole"} for name in SPECIALISTS]
    recipe = {"clauses_per_class": 2, "T": 2, "s": 3, "epochs": 2, "specialist": specialists}
    (folder / "r.toml").write_text(tomli_w.dumps(recipe), encoding="utf-8")
    run("train", data, "-o", folder / "<b>猫", "--recipe", folder / "r.toml", "-q")
    assert sorted(Composite.load(folder / "<b>猫").class_names) == names
    return folder / "<b>猫", data, list(Composite.load(folder / "<b>猫").class_names)


def test_in_c(trained):
    model, _, names = trained
    run("export", model, "--to", "c", "-o", folder := model.with_name("c"))
    (folder / "main.c").write_text(PRINTS_NAMES)
    output_of(folder, "cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "main.c", "model.c")
    assert output_of(folder, "./a.out").decode().split("\0")[:-1] == names


def test_in_verilog_and_its_data_sheet(trained):
    model, data, names = trained
    run("export", model, "-o", folder := model.with_name("verilog"), "--data", data, "--images", 2, "-q")
    output_of(folder, "iverilog", "-o", "bench", *(path.name for path in folder.glob("*.v")))
    assert b"PASS" in output_of(folder, "vvp", "bench")
    [sheet] = (path.read_text("utf-8") for path in folder.glob("*.md"))
    spans = sheet.replace("```", "").split("`")
    assert set(names) <= {json.loads(span) for span in spans[1::2] if span.startswith('"')}
    assert not any("script" in text for text in spans[::2])


def test_in_html(trained):
    model, data, names = trained
    run("explain", model, data, "-o", page := model.with_name("page.html"), "-q")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page.read_text("utf-8"))
    assert tags.count("script") == 2 and "b" not in tags
    shown = json.dumps(page_data(page))
    assert all(json.dumps(name) in shown for name in [*names, *SPECIALISTS])


def test_in_csv_and_masks(trained):
    model, _, names = trained
    with Path(f"{model}.curves.csv").open(newline="", encoding="utf-8") as file:
        assert {row["specialist"] for row in csv.DictReader(file)} == {"'=1+1", *SPECIALISTS[1:]}
    run("export", model, "--to", "masks", "-o", folder := model.with_name("masks"))
    assert run_json("import", folder / "masks.npz", "-o", folder / "back")["class_names"] == names


@pytest.mark.parametrize("trained", [write_folders], indirect=True)
def test_on_a_terminal(trained):
    model, data, _ = trained
    pictures = sorted(data.glob("*/*0*"))
    assert [line.count("\t") for line in run("predict", model, *pictures, "-q").stdout.splitlines()] == [1] * 8
    assert "two\\nlines" in run("evaluate", model, data, "-q").stdout
    info = shlex.join([sys.executable, "-m", "clausewright.cli", "info", str(model)])
    for encoding, cat in (("cp1252", b"\\u732b"), ("ascii", b"=1+1")):
        done = subprocess.run(info, shell=True, capture_output=True, env=os.environ | {"PYTHONIOENCODING": encoding})
        assert (done.returncode, done.stderr) == (0, b"") and cat in done.stdout
    assert not subprocess.run(f"{info} | true", shell=True, capture_output=True).stderr
