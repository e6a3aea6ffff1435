"""From real pictures to verified Verilog."""

import numpy as np

from clausewright import Split
from clausewright.hdl import host_views
from clausewright.sim import verify
from clausewright.trainer import load_recipe, train
from clausewright.trainer.recipe import Recipe
from clausewright.views.builtin import FITTED_VIEWS
from support.hardware import need
from support.photographs import photo_crops


def test_a_composite_of_all_seven_booleanizers_has_no_mismatch():
    images = photo_crops(120, (32, 32, 3))
    split = Split.from_arrays(images, np.argsort(np.argsort(images.mean((1, 2, 3)))) % 3)
    paper = load_recipe("paper").adjusted(epochs=3, clauses_per_class=6).specialists
    one_a_view = {specialist.make_view().name: specialist.changed(T=10) for specialist in paper}
    model = train(split, Recipe(tuple(one_a_view.values()))).model
    assert len(model.specialists) == 7
    assert [view.name for view in host_views(model)] == ["canny", "otsu", "hog", "adaptive-thermometer"]
    result = verify(model, images[:8], simulator=need("icarus"))
    assert result.passed and result.verilog_simulated and result.clauses_toggled > 30
    for sums in model.batch_sums(images[:8], threads=1):
        assert np.ptp(sums, axis=1).any(1).all(), "each specialist's sums must vary, or its gates go untested"


def test_a_compressed_model_of_the_fitted_views_and_their_twins_has_no_mismatch():
    images = photo_crops(200, (5, 7, 3))
    split = Split.from_arrays(images, np.arange(200) % 4)
    recipe = {"clauses_per_class": 10, "T": 5, "s": 3, "epochs": 2, "augment": {"mirror": True}}
    recipe["specialist"] = [{"view": name, "window": 2} for name in FITTED_VIEWS]
    recipe["compress"] = {"clauses": 240, "literals": 4, "rounds": 1, "twins": True}
    model = train(split, recipe).model
    assert len(model.specialists) == 2 * len(FITTED_VIEWS) and not host_views(model)
    result = verify(model, images[:8], simulator=need("icarus"))
    assert result.passed and result.verilog_simulated
    for sums in model.batch_sums(images[:8], threads=1):
        assert np.ptp(sums, axis=1).any(1).all(), "each specialist's sums must vary, or its gates go untested"
