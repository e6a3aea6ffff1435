"""`label`, and what becomes of its labels. Mean colours stand in for a pretrained model's embeddings."""

import csv
import importlib.util
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clausewright import ClausewrightError, Composite, Dataset, evaluate, fit_margin, label, load_dataset
from clausewright.datasets import teacher
from support.commands import run, run_json

COLOURS = {"01": (200, 60, 60), "=green": (60, 200, 60), "Blue": (60, 60, 200)}
RECIPE = """
augment = "none"
[compress]
rounds = 1
[[specialist]]
view = "thermometer"
window = 2
clauses_per_class = 10
T = 10
s = 3
epochs = 2
"""


def draw(path, name, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(-50, 50, (16, 16, 3))
    Image.fromarray((noise + COLOURS[name]).astype(np.uint8)).save(path)


def truth(path):
    return list(COLOURS)[int(Path(path).stem) % 3]


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """45 labelled pictures, and 60 others in folders whose names mislead. A file's number gives its class."""
    monkeypatch.chdir(tmp_path)
    for number in range(105):
        name = truth(str(number))
        folder = f"data/{name}" if number < 45 else ("more", "more/Blue", "more/e\u0301/test")[number // 3 % 3]
        draw(Path(folder, f"{number}.png"), name, number)
    Path("recipe.toml").write_text(RECIPE)


@pytest.fixture
def shown(pictures, monkeypatch):
    """Every image that the teacher is shown."""
    images = []

    def embed(batch):
        images.extend(image.tobytes() for image in batch)
        return batch.mean((1, 2)) - 100

    monkeypatch.setattr(teacher, "load_teacher", lambda *_: embed)
    return images


def labelled(**options):
    return label("data", "more", "labels.csv", quiet=True, **options)


def edit(change, **dialect):
    """`change` takes the rows, and may return others."""
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rows = change(rows) or rows
    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def labels_of(split):
    return {
        int(Path(source).stem): split.class_names[own] for source, own in zip(split.sources, split.labels, strict=True)
    }


def test_it_labels_a_nested_folder_least_sure_first(shown):
    shutil.copytree("data", "more/copy of the data")
    Image.blend(Image.open("more/45.png"), Image.open("more/46.png").rotate(90), 0.4).save("more/45.png")
    made = labelled()
    guessed = made.rows[:60]
    assert all(row.labelled_by == "model" and row.label == truth(row.path) for row in guessed)
    assert (sureness := [float(row.confidence) for row in guessed]) == sorted(sureness)
    assert guessed[0].path == "./more/45.png" and sureness[0] < sureness[1]
    assert made.counts() == {"learned": 36, "held_out": 9, "model_labelled": 60, "repeats": 0, "corrected": 0}
    assert made.agreement == 1 and not made.doubtful and made.predict(["data/Blue/2.png"]) == ["Blue"]
    assert ",=green" not in Path("labels.csv").read_text("utf-8")
    train = load_dataset("data", labels="labels.csv").train
    assert labels_of(train) == {number: truth(str(number)) for number in range(105)}
    assert train.model_labelled.sum() == 60 and len(set(train.sources)) == 105


def test_the_teacher_never_sees_what_is_held_out_nor_its_repeats(shown):
    usual = load_dataset("data").with_test(3).with_validation()
    held = [Path("data", source) for source in (*usual.test.sources, *usual.validation.sources)]
    for number, path in enumerate(held):
        Image.open(path).save(f"more/{1000 + number}.bmp")
    assert labelled(seed=3, validation=True).counts()["repeats"] == len(held)
    side = (teacher._SIDE, teacher._SIDE)
    seen = {
        path for path in Path("data").glob("*/*") if Image.open(path).resize(side, Image.BILINEAR).tobytes() in shown
    }
    assert seen == set(Path("data").glob("*/*")) - set(held)

    edit(lambda rows: [row | {"label": row["label"] or "Blue"} for row in rows])
    data = load_dataset("data", labels="labels.csv").with_test(seed=7).with_validation()
    assert labels_of(data.test) == labels_of(usual.test) and labels_of(data.validation) == labels_of(usual.validation)
    assert len(data.train) == 105 - len(held) and max(labels_of(data.train)) == 104


def test_a_given_test_split_is_kept_and_its_repeats_are_dropped(shown):
    Path("data").rename("train"), Path("data").mkdir(), Path("train").rename("data/train")
    draw(Path("data/test/Blue/200.png"), "Blue", 200)
    assert labelled().counts()["learned"] == 45
    shutil.copy("more/47.png", "data/test/Blue/47.png")
    data = load_dataset("data", labels="labels.csv").with_test()
    assert set(labels_of(data.test)) == {47, 200} and set(labels_of(data.train)) == set(range(105)) - {47}
    with pytest.raises(ClausewrightError, match="run `label` with --validation"):
        data.with_validation()


def test_a_wrong_given_label_is_pointed_out_and_can_be_corrected(shown):
    learned = next(row.path for row in labelled().rows if row.split == "train" and row.label == "01")
    draw(Path("data", learned), "Blue", 500)
    made = labelled()
    assert [(row.path, row.note) for row in made.doubtful] == [(learned, "looks like Blue")]
    assert made.rows[0] == made.doubtful[0] and made.embedded == 1
    edit(lambda rows: rows[0].update(label="Blue"))
    assert not labelled().doubtful
    assert labels_of(load_dataset("data", labels="labels.csv").train)[int(Path(learned).stem)] == "Blue"


def test_running_again_keeps_corrections_and_embeds_only_what_is_new(shown, monkeypatch):
    first, load = labelled(), teacher.load_teacher
    monkeypatch.setattr(teacher, "load_teacher", None)
    assert labelled().rows == first.rows

    def correct(rows):
        rows = {Path(row["path"]).stem: row | {"remark": ""} for row in rows}
        rows["45"] |= {"label": " blue ", "remark": "dusk; dim"}
        rows["46"] |= {"label": ""}
        rows["47"] |= {"label": "1"}
        return [row for number, row in sorted(rows.items()) if number != "48"]

    edit(correct, delimiter=";")
    wanted = {number: truth(str(number)) for number in range(105) if number not in (46, 48)} | {45: "Blue", 47: "01"}
    assert labels_of(load_dataset("data", labels="labels.csv").train) == wanted
    monkeypatch.setattr(teacher, "load_teacher", load)
    Path("more/45.png").rename("more/Blue/45.png")
    draw(Path("more/105.png"), "01", 105)
    for embedded in (1, 0):
        made = labelled()
        assert (made.embedded, made.counts()["corrected"]) == (embedded, 4)
        assert labels_of(load_dataset("data", labels="labels.csv").train) == wanted | {105: "01"}
        assert "dusk; dim" in Path("labels.csv").read_text("utf-8")


def test_the_datas_own_label_counts_once_a_picture_has_moved_there(shown):
    labelled()
    edit(lambda rows: [row for row in rows if row["path"] != "./more/45.png"])
    Path("more/45.png").rename("data/01/45.png")
    assert labelled().counts()["corrected"] == 0
    assert labels_of(load_dataset("data", labels="labels.csv").train)[45] == "01"


def test_embeddings_of_two_models_are_never_mixed(shown, monkeypatch):
    labelled()
    draw(Path("more/105.png"), "01", 105)
    monkeypatch.setattr(teacher, "load_teacher", lambda *_: lambda batch: 100 - batch.mean((1, 2)))
    assert labelled().embedded == labelled(teacher="another").embedded == 36 + 61


def test_an_interruption_loses_no_embedding_and_an_edit_meanwhile_is_kept(shown, monkeypatch):
    embed = teacher.load_teacher()

    def interrupted(batch):
        if len(shown) > 32:
            raise KeyboardInterrupt
        return embed(batch)

    def editing(batch):
        Path("labels.csv").write_text("mine")
        return embed(batch)

    monkeypatch.setattr(teacher, "load_teacher", lambda *_: interrupted)
    with pytest.raises(KeyboardInterrupt):
        labelled()
    monkeypatch.setattr(teacher, "load_teacher", lambda *_: editing)
    with pytest.raises(ClausewrightError, match="was edited while"):
        labelled()
    assert Path("labels.csv").read_text() == "mine" and len(shown) == 96 + 2  # and a probe for each run


def test_model_labels_are_learned_but_never_scored(shown):
    run("label", "data", "more", "-o", "labels.csv")
    report = run_json("train", "data", "--labels", "labels.csv", "--recipe", "recipe.toml", "-o", "m.safetensors")
    model, whole = Composite.load("m.safetensors"), load_dataset("data", labels="labels.csv").train
    assert report["images"] == 9 and len(model.provenance.learned) == 96
    assert evaluate(model, whole, include_learned=True).images == 45
    assert not whole.hold_out(0.5)[1].model_labelled.any()
    again = load_dataset("data", like=model, labels="labels.csv")
    assert (len(again.train), len(again.test)) == (96, 9)
    guessed, blank = whole[whole.model_labelled], Composite(model.image_shape, model.class_names, model.specialists)
    for refused in (lambda: evaluate(blank, guessed), lambda: fit_margin(blank, guessed, coverage=0.5)):
        with pytest.raises(ClausewrightError, match=r"teacher labelled all|no images"):
            refused()
    with pytest.raises(ClausewrightError, match="test split has model-labelled"):
        Dataset(whole, guessed)
    assert "this file as --labels" in run("evaluate", "m.safetensors", "labels.csv", status=1).stderr


def test_fit_labels_the_folder_and_keeps_corrections(shown):
    words = "fit data --unlabelled more --board cortex-m4 -o out --recipe recipe.toml --images 2 --size 8"
    assert run_json(*words.split())["images"] == 9
    table, count = Path("out/labels.csv"), len(shown)
    table.write_text(table.read_text("utf-8").replace("45.png,01", "45.png,"), "utf-8")
    assert run_json(*words.split())["passed"] and len(shown) == count
    assert "45.png,,user" in table.read_text("utf-8")
    assert len(Composite.load("out/model.safetensors").provenance.learned) == 95


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("label data none -o new.csv", "none is no folder"),
        ("label data data -o new.csv", "is in the data already"),
        ("label data more -o data/new.csv", "is in the data, where"),
        ("label data more -o mine.csv", "Or give --overwrite"),
        ("label digits more -o new.csv", "a picture file for each image"),
        ("label data more -o typo.csv", "has the label 'Bleu', which is none"),
        ("train data --labels mine.csv -o m.safetensors", "it lacks the columns"),
        ("train data --labels data/moved.csv -o m.safetensors", "this file as --labels"),
        ("train data --labels more/moved.csv -o m.safetensors", "names pictures that are not there"),
        ("fit data --board cortex-m4 -o out --teacher x", "no effect without --unlabelled"),
        ("fit data --board cortex-m4 -o out --unlabelled more --labels labels.csv", "either that or --labels"),
        ("fit data --board cortex-m4 -o more/out --unlabelled more", "is inside more"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(shown, words, message):
    labelled()
    Path("mine.csv").write_text("path,label\na.png,cat\n")
    Path("typo.csv").write_bytes(Path("labels.csv").read_bytes().replace(b"47.png,Blue", b"47.png,Bleu"))
    for word in words.split():
        if "moved" in word:
            shutil.copy("labels.csv", word)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in run(*words.split(), status=1).stderr
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_missing_extra_is_named(pictures, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "'clausewright[teacher]'" in run("label", "data", "more", "-o", "labels.csv", status=1).stderr


@pytest.mark.skipif(
    not (importlib.util.find_spec("transformers") or os.environ.get("CLAUSEWRIGHT_TEST_TEACHER")),
    reason="needs the teacher extra",
)
def test_real_models_load_from_a_folder_and_run_no_code(pictures):
    import torch
    import transformers

    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    configs = {
        "dino": transformers.Dinov2Config(**small, patch_size=14),
        "vit": transformers.ViTConfig(**small, intermediate_size=16, patch_size=16),
        "resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1]),
    }
    torch.manual_seed(0)
    for name, config in configs.items():
        (model := transformers.AutoModel.from_config(config)).save_pretrained(name)
        Path(name, "preprocessor_config.json").write_text(
            '{"image_mean": [0.5, 0.4, 0.4], "image_std": [0.2, 0.2, 0.2]}'
        )
        made = labelled(teacher=name, threads=1)
        assert made.embedded == 96 and all(row.label == truth(row.path) for row in made.rows)

    Path("resnet/model.safetensors").unlink()
    torch.save(model.state_dict(), "resnet/pytorch_model.bin")
    Path("vit/own.py").write_text("open('ran', 'w')")
    Path("vit/config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    configs["dino"].num_hidden_layers = 2
    configs["dino"].save_pretrained("dino")
    for name, message in {"resnet": "safetensors", "vit": "custom code", "dino": "lacks weights"}.items():
        with pytest.raises(ClausewrightError, match=message):
            teacher.load_teacher(name, "cpu", 1)
    assert not Path("ran").exists()
