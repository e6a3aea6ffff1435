"""Runs a kernel beside the oracle."""

import numpy as np

from clausewright import Geometry
from clausewright.inference import slice_planes
from clausewright.parallel import no_progress
from clausewright.trainer import learning_rule
from clausewright.trainer.cpu.learner import pack_sliced
from clausewright.trainer.machine import Machine
from clausewright.trainer.recipe import Rule


def rule(clauses=6, T=8, s=3.0, **rest):
    return Rule(clauses_per_class=clauses, T=T, s=s, **rest)


# name: geometry, rule, classes, images
CASES = {
    "thermometer": (Geometry(32, 32, 24, 5, 5), rule(8, 12, 5.0), 3, 16),
    "non-square": (Geometry(12, 20, 3, 3, 4), rule(10, budget=8, drop=0.25), 3, 24),
    "flat": (Geometry(5, 7, 9, 5, 7), rule(weighted=False, s=10.0), 2, 24),
    "one pixel": (Geometry(1, 1, 1, 1, 1), rule(2, T=1), 2, 24),
    "one-pixel window": (Geometry(9, 4, 2, 1, 1), rule(boosted=False, s=1.0), 4, 24),
    "one row": (Geometry(1, 150, 1, 1, 40), rule(boosted=False, budget=3), 2, 24),
    "many planes": (Geometry(4, 5, 70, 2, 3), rule(budget=0, s=20.0), 2, 24),
    "128×128": (Geometry(128, 128, 2, 3, 7), rule(4), 2, 6),
    "1,000 classes": (Geometry(4, 4, 1, 2, 2), rule(2), 1000, 200),
    "many clauses": (Geometry(4, 4, 2, 3, 2), rule(300, T=60), 2, 8),
}


def noisy_patterns(geometry, classes, count, seed=0):
    rng = np.random.default_rng(seed)
    shape = (geometry.planes, geometry.height, geometry.width)
    labels = rng.integers(classes, size=count)
    return (rng.random((classes, *shape)) < 0.5)[labels] ^ (rng.random((count, *shape)) < 0.03), labels


def packed(machine, planes):
    images = np.zeros((len(planes), 2, machine.layout.string_words), np.uint32)
    pack_sliced(slice_planes(planes), images)
    return images


def states_of(machine):
    bits = machine.layout.unpack_literals(machine.automata)
    return np.einsum("cbl,b->cl", bits, 1 << np.arange(8))


def set_states(machine, states):
    for automata, row in zip(machine.automata, states, strict=True):
        automata[:] = [machine.layout.pack_literals(row >> bit & 1 == 1) for bit in range(8)]


def assert_matches_oracle(make_learner, geometry, rule, classes, count, *, epochs=2, worn=False, seed=1):
    """`worn` starts with short clauses and with automata at both ends of their range, as after long training."""
    planes, labels = noisy_patterns(geometry, classes, count, seed)
    machine = Machine(geometry, rule, classes, seed)
    if worn:
        rng, shape = np.random.default_rng(seed), (machine.clause_count, geometry.literals)
        included = rng.random(shape) < min(0.3, 3 / geometry.literals)
        set_states(
            machine,
            np.where(included, rng.choice([128, 129, 255], shape), rng.choice([0, 1, 99, 126], shape)),
        )
    states, weights = states_of(machine), machine.weights.copy()
    start = states.copy()
    learner = make_learner(machine, packed(machine, planes))
    for number in range(epochs):
        epoch = machine.draw_epoch(number, labels)
        learning_rule.learn_epoch(geometry, rule, states, weights, planes, epoch, machine.coins)
        learner.learn(epoch, no_progress)
        np.testing.assert_array_equal(states_of(machine), states)
        np.testing.assert_array_equal(machine.weights, weights)
    return (states != start).any()
