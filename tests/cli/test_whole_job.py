"""From real pictures to verified Verilog."""

import numpy as np

from clausewright import Split
from clausewright.hdl import host_views
from clausewright.sim import verify
from clausewright.trainer import load_recipe, train
from clausewright.trainer.recipe import Recipe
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
