"""Files that earlier releases saved still open, whole. Never rewrite a fixture: add a folder for a new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from clausewright import Composite, Split
from clausewright.trainer import job, train, tune
from clausewright.trainer.randomness import draws

RECIPE = {
    "clauses_per_class": 4,
    "T": 6,
    "s": 3,
    "epochs": 2,
    "specialist": [
        {"view": {"name": "adaptive-mean", "block": 3}, "window": [2, 3]},
        {"view": "otsu", "window": "whole"},
    ],
}
SEARCH = {"trials": 2, "epochs": 1}


def made_up_split():
    images = (draws(60 * 6 * 5, "fixture") >> 24).reshape(60, 6, 5)
    return Split.from_arrays(images, images[:, 0, 0] // 86, ["low", "middle", "high"])


@pytest.fixture(params=["version-1"])
def released(request, tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[1] / "fixtures" / request.param, tmp_path / "copy"))


def test_a_model_gives_its_class_sums(released):
    model = Composite.load(released / "model.safetensors")
    assert model.class_names == ("low", "middle", "high")
    np.testing.assert_array_equal(model.class_sums(made_up_split().images), np.loadtxt(released / "class-sums.txt"))


def test_checkpoints_resume_to_the_same_model(released, capsys):
    """They are from the first of the model's two epochs, so this also pins the rule and its random numbers."""
    resumed = train(made_up_split(), RECIPE, output=released / "model.safetensors").model
    assert "Resuming: 2 of 4 epochs are done." in capsys.readouterr().err
    np.testing.assert_array_equal(resumed.class_sums(made_up_split().images), np.loadtxt(released / "class-sums.txt"))


def test_a_study_needs_no_trial_again(released, monkeypatch):
    monkeypatch.setattr(job.Job, "run", None)
    tuning = tune(made_up_split(), RECIPE, output=released / "tuned.toml", **SEARCH)
    assert [specialist.trials for specialist in tuning.specialists] == [2, 2]
