import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clausewright import Clauses, Geometry
from clausewright.trainer.cpu import learner
from clausewright.trainer.cpu.learner import CpuLearner
from clausewright.trainer.cpu.matching import Tile
from clausewright.trainer.machine import Machine, MemoryLayout, frozen_clauses
from support.learning import CASES, assert_matches_oracle, rule, set_states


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


@pytest.mark.parametrize("worn", [False, True])
@pytest.mark.parametrize("s", [1.2, 40.0])
def test_clauses_that_go_long_without_firing_get_all_their_deferred_feedback(s, worn):
    settings = rule(4, T=1000, s=s, budget=2, boosted=False)
    assert assert_matches_oracle(partial(CpuLearner, threads=1), Geometry(6, 6, 9, 6, 6), settings, 2, 500, worn=worn)


@pytest.mark.parametrize("worn", [False, True])
def test_literals_with_their_own_copies_in_the_tile_equal_the_oracle(worn):
    geometry = Geometry(20, 59, 2, 2, 3)
    assert len(Tile(MemoryLayout(geometry), 24).copies) == geometry.pixel_features
    assert assert_matches_oracle(partial(CpuLearner, threads=1), geometry, rule(24), 2, 12, worn=worn)


def record_turns(monkeypatch, spins):
    """Makes teams of even the smallest classes. Gives (members, steps offered, steps taken) for each member's turn."""
    turns, walk = [], learner.train_steps

    def recorded(share, barriers, members, *rest):
        turns.append((members, len(barriers), taken := walk(share, barriers, members, *rest)))
        return taken

    monkeypatch.setattr(learner, "_BARRIER_CLAUSES", 0)
    monkeypatch.setattr(learner, "SPINS_A_MILLISECOND", spins)
    monkeypatch.setattr(learner, "train_steps", recorded)
    return turns


@pytest.mark.parametrize(("threads", "members"), [(4, 2), (6, 3)])
def test_threads_that_share_a_class_equal_the_oracle(threads, members, monkeypatch):
    turns = record_turns(monkeypatch, spins=1 << 40)
    assert assert_matches_oracle(partial(CpuLearner, threads=threads), Geometry(8, 8, 2, 3, 3), rule(70, T=20), 2, 10)
    assert set(turns) == {(members, 10, 10)}


def test_threads_that_keep_giving_up_leave_the_class_to_one(monkeypatch):
    turns = record_turns(monkeypatch, spins=0)
    assert assert_matches_oracle(partial(CpuLearner, threads=8), Geometry(8, 8, 2, 3, 3), rule(10), 2, 60)
    assert any(taken < offered for _, offered, taken in turns)
    assert {members for members, _, _ in turns} == {1, 4}


@pytest.mark.parametrize(
    ("threads", "classes", "clauses", "members"),
    [(2, 2, 2000, 1), (3, 2, 2000, 3), (16, 100, 2000, 1), (16, 10, 100, 1), (16, 10, 2000, 2), (16, 2, 2000, 8)],
)
def test_a_class_is_shared_only_where_that_pays(threads, classes, clauses, members):
    assert learner.team_size(threads, classes, clauses) == members


@pytest.mark.parametrize("case", ["non-square", "flat", "one row", "one-pixel window"])
def test_freezing_equals_reading_the_include_masks(case):
    geometry = CASES[case][0]
    machine = Machine(geometry, rule(20), 2, seed=0)
    include = np.random.default_rng(0).random((40, geometry.literals)) < np.linspace(0, 1, 40)[:, None] ** 3
    set_states(machine, 128 * include)
    frozen, expected = frozen_clauses(machine.layout, machine.automata), Clauses.from_include(geometry, include)
    for name in ("starts", "literals", "boxes"):
        np.testing.assert_array_equal(getattr(frozen, name), getattr(expected, name), strict=True)


TRAIN = """
from numba.core import event

from clausewright import load_digits
from clausewright.trainer import train

specialists = [{"view": "edges", "window": 2}, {"view": "otsu", "window": "whole", "augment": {"warp": 0.1}}]
recipe = {"clauses_per_class": 10, "T": 15, "s": 3, "epochs": 1, "specialist": specialists}
with event.install_recorder("numba:compile") as compiled:
    train(load_digits().train[:100], recipe | {"compress": {"clauses": 20, "rounds": 1}}, device="cpu", quiet=True)
print(sorted({each.data["dispatcher"].py_func.__name__ for _, each in compiled.buffer}))
"""


def test_a_second_process_that_trains_compiles_nothing():
    exec(TRAIN, {})
    assert subprocess.run([sys.executable, "-c", TRAIN], capture_output=True, text=True, check=True).stdout == "[]\n"
