"""Checks that a real or emulated GPU's augmentation, refit, refinement and class sums equal the CPU's."""

from dataclasses import replace
from functools import partial

import numpy as np

from clausewright import Geometry, Split
from clausewright.trainer import train
from clausewright.trainer.augmentation import Augmentation, mirrored
from clausewright.trainer.compression.refinement import _score, draw_sample, grow, refine
from clausewright.trainer.compression.refit import ONE, refit, sums_of
from clausewright.trainer.compression.state import (
    NO_LITERAL,
    Bank,
    CompressionState,
    all_variances,
    all_weights,
    clause_count,
)
from clausewright.trainer.devices import Worker, on_device
from clausewright.trainer.machine import Machine
from clausewright.views import BlockSum, Compare, Scale, Stencil, StreamingView, make_view
from support.compression import random_bank
from support.learning import rule
from support.models import composite_of, plain_class_sums, random_specialist
from support.training import model_bytes, small_digits, small_recipe

CPU = Worker(2)
MOVED, WARPED = Augmentation(mirror=True, shift=2, light=0.5), Augmentation(mirror=True, shift=30, light=1, warp=0.5)
WIDE = StreamingView("wide", (Stencil((900,) * 15, (1, -70, 3)), BlockSum(2), Scale(3), Compare((-(7**8), -(5**10)))))

# name: image shape, view, augmentation, images
LOOKS = {
    "grey": ((8, 8, 1), "thermometer", MOVED, 32),
    "colour": ((16, 16, 3), "colour", MOVED, 35),
    "non-square": ((7, 13, 3), "lines", MOVED, 9),
    "warp": ((17, 20, 4), "texture", WARPED, 50),
    "32 bits, and taps past both borders": ((5, 9, 2), WIDE, WARPED, 20),
    "one pixel": ((1, 1, 1), "thermometer", WARPED, 3),
    "host view": ((9, 6, 3), "otsu", WARPED, 150),
}
# name: image shape, view, window
WINDOWS = {
    "more patches than lanes": ((7, 10, 1), "threshold", (2, 3)),
    "more features than a warp holds": ((5, 6, 3), "thermometer", (4, 5)),
    "one patch": ((3, 2, 1), "thermometer", (3, 2)),
    "one column, of a host view": ((9, 2, 3), "otsu", (1, 2)),
}
# clauses in each bank, classes
BANKS = [((131, 0, 7, 30), 17), ((0, 1, 0, 0), 2), ((0, 0, 0, 0), 3)]


def random_images(count, shape):
    return np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)


def fitted_view(view, images):
    view = (make_view(view) if isinstance(view, str) else view).fitted(images)
    height, width, planes = view.output_shape(images.shape[1:])
    return view, Geometry(height, width, planes, min(height, 2), min(width, 3))


def random_banks(images, counts, classes):
    rng, banks = np.random.default_rng(1), []
    for name, count in zip(("edges", "threshold", "otsu", "colour"), counts, strict=True):
        view, geometry = fitted_view(name, images)
        literals = rng.integers(2 * geometry.pixel_features, size=(count, 5), dtype=np.int32)
        literals[np.arange(5) >= rng.integers(1, 6, size=(count, 1))] = NO_LITERAL
        ends = [rng.integers(side + 1, size=(count, 2)) for side in (geometry.patch_rows, geometry.patch_columns)]
        boxes = np.concatenate(np.sort(ends), axis=1).astype(np.int16)
        boxes[:1] = 0, 1, 0, 1
        weights = rng.normal(0, 0.1, (count, classes)).astype(np.float32)
        banks.append(Bank(name, view, geometry, {}, literals, boxes, weights, np.ones(count, np.float32)))
    return banks


def varied_task(counts, classes, length):
    images = random_images(50, (6, 9, 3))
    return images, random_banks(images, counts, classes), WARPED.draw(np.arange(length) % 50, images.shape[1:])


def strings(worker, shape, name, augmentation, count):
    images = random_images(count, shape)
    view, geometry = fitted_view(name, images)
    learners = [each.learner(Machine(geometry, rule(), 2, 0)) for each in (CPU, worker)]
    for epoch in range(2):
        own = augmentation.draw(np.arange(count), shape, epoch)
        for learner in learners:
            learner.set_images(view, images, np.concatenate([own, mirrored(own, shape[1])]))
        expected = learners[0]._images
        with worker.backend(images).current():
            np.testing.assert_array_equal(learners[1]._images.get(), expected)
        assert (expected != expected[0]).any()


def outputs_and_products(worker, counts, classes):
    images, banks, transforms = varied_task(counts, classes, 1024)
    rng = np.random.default_rng(2)
    weights, values = (
        rng.integers(-(2**31), 2**31, (rows, classes), dtype=np.int32) for rows in (clause_count(banks), 512)
    )

    def results(backend):
        with backend.current():
            return [
                backend.get(array)
                for fired in backend.outputs(banks, transforms)
                for array in (
                    fired,
                    backend.class_sums(fired, backend.put(weights)),
                    backend.clause_sums(fired, backend.put(values)),
                )
            ]

    expected = results(CPU.backend(images))
    assert len(expected) == 6 and expected[0].any() == any(counts)
    for got, wanted in zip(results(worker.backend(images)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    larger = images.repeat(2, 1).repeat(2, 2)
    for got, wanted in zip(results(worker.backend(larger, 2)), results(CPU.backend(larger, 2)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def refit_epoch(worker, learning_rates=(1.0, 0.3), scale=1, **options):
    images, banks, transforms = varied_task((40, 0, 7, 10), 5, 2048)
    start = CompressionState(
        [replace(bank, weights=scale * bank.weights) for bank in banks], np.arange(5) * 1000 - 2000
    )

    def results(backend):
        state, misses = refit(start, backend, transforms, np.arange(len(images)) % 5, learning_rates, **options)
        sums = sums_of(state.banks, all_weights(state.banks) * ONE, backend, transforms[:600])
        return all_weights(state.banks), all_variances(state.banks), state.centre, np.array(state.error), misses, sums

    for got, wanted in zip(results(worker.backend(images)), results(CPU.backend(images)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def literal_costs(worker, shape, name, window):
    rng, images = np.random.default_rng(3), random_images(50, shape)
    view = fitted_view(name, images)[0]
    bank = random_bank(rng, Geometry(*view.output_shape(shape), *window), 5, 3, lengths=(0, 3), view=view)
    transforms, whole = WARPED.draw(np.arange(1024) % 50, shape), replace(bank, literals=np.maximum(bank.literals, 0))
    rows = rng.dirichlet([0.3] * 3, 1024), np.eye(3)[rng.integers(3, size=1024)], rng.choice([0, 1, 1, 300], 1024)
    predictions = np.column_stack(rows).reshape(-1, 16, 7).transpose(0, 2, 1).astype(np.float32)

    def results(backend):
        with backend.current():
            scorer = backend.scorer([bank], transforms)
            return _score(bank, scorer.outputs(0, whole), scorer, 0, backend.put(predictions), 1.0, "seed")

    expected = results(CPU.backend(images))
    assert all(part.any() for part in expected)
    for got, wanted in zip(results(worker.backend(images)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def refinement(worker, counts=(12, 0, 3, 5), classes=7, length=1024):
    """The predictions show a difference in the last bit of any change that was taken."""
    images, banks, transforms = varied_task(counts, classes, length)
    split, misses = Split.from_arrays(images, np.arange(50) % classes), np.linspace(0, 1, length, dtype=np.float32)
    state = CompressionState([replace(bank, weights=5 * bank.weights) for bank in banks], np.zeros(classes, np.int64))

    def results(backend):
        sample, fired = draw_sample(state, split, transforms, misses, backend, "seed")
        refined = refine(state.banks, fired, sample, True, "seed")
        assert any((new.literals != old.literals).any() for new, old in zip(refined, banks, strict=True))
        rows = [array for bank in grow(refined, sample, 4, "seed") for array in bank.rows().values()]
        with backend.current():
            return *rows, *map(backend.get, (sample.predictions, *fired))

    for got, wanted in zip(results(worker.backend(images)), results(CPU.backend(images)), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def class_sums(worker, count):
    """Both kinds of weights, with sums past 32 bits, on a shared streaming view and a host view."""
    rng, shape = np.random.default_rng(4), (6, 9, 3)
    images = random_images(50, shape)
    edges, otsu = (fitted_view(name, images)[0] for name in ("edges", "otsu"))
    specialists = (
        random_specialist(rng, edges, shape, (2, 3), clauses=140, top=2**31 - 1, multiplier=5),
        random_specialist(rng, edges, shape, (1, 1), clauses=30, top=2**31 - 1, shared=True, name="shared"),
        random_specialist(rng, otsu, shape, None),
    )
    model, chosen = composite_of(shape, *specialists, bias=(1, -2, 3)), rng.integers(50, size=count)
    on_gpu = on_device(model, "cuda")
    assert hasattr(on_gpu, "gpu") and not hasattr(on_device(on_gpu, "cpu"), "gpu")
    expected = plain_class_sums(model, images)[chosen]
    np.testing.assert_array_equal(on_gpu.class_sums(images[chosen], threads=1), expected, strict=True)


CHECKS = {
    **{f"class sums: {count}": partial(class_sums, count=count) for count in (0, 1, 200, 1100)},
    **{f"strings: {name}": lambda worker, case=case: strings(worker, *case) for name, case in LOOKS.items()},
    **{f"products: {counts}": partial(outputs_and_products, counts=counts, classes=n) for counts, n in BANKS},
    "refit": refit_epoch,
    "refit: sparse, with fixed clauses": partial(refit_epoch, sparsity=0.05, fixed=np.arange(57) % 3 == 0),
    "refit: denormal steps": partial(refit_epoch, learning_rates=(1e-39, 1e-39), scale=0),
    **{f"costs: {name}": lambda worker, case=case: literal_costs(worker, *case) for name, case in WINDOWS.items()},
    "refinement": refinement,
}


def assert_compressed_models_agree(folder):
    augment = {"mirror": True, "shift": 1, "light": 0.2, "warp": 0.1}
    recipe = small_recipe(2, augment=augment, compress={"clauses": 40, "literals": 4, "rounds": 1, "augment": augment})
    recipe["specialist"] = [{"view": {"name": "adaptive-mean", "block": 3}, "window": 6, "clauses_per_class": 4}]
    on_gpu, on_cpu = (train(small_digits().train[:40], recipe, device=d, quiet=True) for d in ("cuda", "cpu"))
    assert on_gpu.device == "cuda" and on_gpu.sizes
    assert model_bytes(on_gpu.model, folder) == model_bytes(on_cpu.model, folder)
