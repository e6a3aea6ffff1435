"""A kind of capture that a back end lacks is refused by name, and is never taken for readings."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Preparation, Readings, write_c, write_explanation, write_verilog
from clausewright.datasets import read_inputs
from support.captures import model_taking

READINGS = Readings("int16", ((0,), (1,), (2,), (3,)))


@dataclass(frozen=True)
class Microphone:
    """It has every attribute of `Readings`, so only its kind can tell a back end that it is something else."""

    def __getattr__(self, name):
        return getattr(READINGS, name)


@pytest.mark.parametrize(
    "use",
    [write_c, write_verilog, write_explanation, lambda model, path: read_inputs([], model)],
    ids=["C", "Verilog", "page", "data"],
)
def test_a_back_end_refuses_a_capture_that_it_lacks(tmp_path, use):
    model = model_taking(np.random.default_rng(0), READINGS)
    model = replace(model, preparation=Preparation(capture=Microphone()))
    assert model.preparation.readings is None and model.predict([[0, 1, 2, 3]]).shape == (1,)
    with pytest.raises(ClausewrightError, match="does not support a capture of the kind Microphone"):
        use(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()
