from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clausewright import Geometry
from clausewright.trainer.cpu import learner
from clausewright.trainer.cpu.learner import CpuLearner
from support.learning import CASES, assert_matches_oracle, rule


@pytest.mark.parametrize("worn", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_kernel_equals_the_oracle(case, worn):
    assert assert_matches_oracle(partial(CpuLearner, threads=2), *CASES[case], epochs=4, worn=worn)


@given(st.integers(0, 2**32))
def test_random_shapes_and_rules_equal_the_oracle(seed):
    rng = np.random.default_rng(seed)
    height, width, planes = rng.integers(1, [40, 70, 6]).tolist()
    geometry = Geometry(height, width, planes, *rng.integers(1, np.minimum([height, width], 12) + 1).tolist())
    weighted, boosted, worn = (rng.random(3) < 0.5).tolist()
    settings = rule(
        T=int(rng.integers(1, 20)),
        s=rng.uniform(1, 12),
        weighted=weighted,
        boosted=boosted,
        budget=int(rng.integers(20)),
        drop=rng.choice([0, 0.3]),
    )
    assert assert_matches_oracle(partial(CpuLearner, threads=1), geometry, settings, 3, 12, worn=worn, seed=seed)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_threads_and_turns_do_not_change_the_result(threads, monkeypatch):
    monkeypatch.setattr(learner, "_TURN_WORK", 1000)
    assert assert_matches_oracle(partial(CpuLearner, threads=threads), Geometry(8, 8, 2, 3, 3), rule(), 5, 60)
