import csv
import threading
import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite, Dataset, Split, combine, evaluate, load_digits
from clausewright.trainer import executors, job, load_recipe, memory, train
from clausewright.trainer.devices import Gpu, Worker
from support.public_data import cifar10_sheet
from support.training import model_bytes, small_digits, small_recipe


def test_the_default_recipe_learns_digits():
    digits = load_digits()
    assert evaluate(train(digits).model, digits.test).accuracy >= 0.95


def test_only_a_sized_recipe_fits_its_windows_to_small_images():
    split = small_digits().train
    small = Split(split.images[:, 2:5, 1:7], split.labels, split.class_names)
    recipe = small_recipe(specialist=[{"view": "thermometer", "window": 4}, {"view": "edges", "window": 7}])
    model = train(small, recipe | {"sized_for": 300}).model
    assert [specialist.settings["window"] for specialist in model.specialists] == [[3, 4], [3, 6]]
    with pytest.raises(ClausewrightError, match="window 4×4 is larger than the 3×6 view"):
        train(small, recipe)


def test_the_thermometer_recipe_reaches_half_of_cifar10_in_one_epoch():
    sheets = [cifar10_sheet(index) for index in range(5)]
    images, labels = np.concatenate([s.images for s in sheets]), np.concatenate([s.labels for s in sheets])
    model = train(Split(images, labels, sheets[0].class_names), "thermometer", epochs=1).model
    assert evaluate(model, cifar10_sheet(5)).accuracy >= 0.5


def test_only_the_seed_changes_the_model(tmp_path):
    def trained(data=None, **options):
        return model_bytes(train(data or small_digits(), small_recipe(), **options).model, tmp_path)

    expected = trained(threads=1)
    assert trained(threads=3) == trained(threads=32) == trained(curve_images=5) == expected
    alone = replace(train(small_digits().train, small_recipe()).model, provenance=small_digits().provenance)
    assert model_bytes(alone, tmp_path) == expected, "the test split must have no say"
    assert trained(seed=1) != expected


def test_specialists_trained_apart_combine_to_the_same_composite(tmp_path):
    recipe = small_recipe()
    whole = train(small_digits(), recipe).model
    parts = [train(small_digits(), recipe | {"specialist": [table]}).model for table in recipe["specialist"]]
    assert model_bytes(combine(*parts), tmp_path) == model_bytes(whole, tmp_path)
    fewer = combine(whole, without=["thermometer", "mirrored"])
    assert model_bytes(fewer, tmp_path) == model_bytes(parts[1], tmp_path)


def test_mirror_trains_on_the_images_and_their_mirror_images():
    split, recipe = small_digits().train, small_recipe(specialist=[{"view": "threshold", "window": 5}])
    both = Split(np.concatenate([split.images, split.images[:, :, ::-1]]), np.tile(split.labels, 2), split.class_names)
    mirrored, doubled = train(split, recipe | {"mirror": True}).model, train(both, recipe).model
    np.testing.assert_array_equal(mirrored.class_sums(split.images), doubled.class_sums(split.images))


def test_the_sum_range_comes_from_training_images():
    model = train(small_digits(), small_recipe()).model
    for specialist in model.specialists:
        others = [other.name for other in model.specialists if other is not specialist]
        assert specialist.sum_range == np.ptp(combine(model, without=others).class_sums(small_digits().train.images))


def test_large_non_square_images_and_a_thousand_classes():
    rng, recipe = np.random.default_rng(0), {"clauses_per_class": 4, "T": 4, "s": 10, "epochs": 3}
    labels = np.arange(40) % 2
    large = np.zeros((40, 128, 160), np.uint8)
    for image, label, y, x in zip(large, labels, rng.integers(120, size=40), rng.integers(150, size=40), strict=True):
        image[y : y + 1 + 3 * label, x : x + 4 - 3 * label] = 255
    split = Split.from_arrays(large, labels)
    bars = recipe | {
        "specialist": [{"view": "threshold", "window": [3, 2], "clauses_per_class": 40, "epochs": 30, "s": 2}]
    }
    assert evaluate(train(split, bars).model, split, include_learned=True).accuracy > 0.8

    split = Split.from_arrays(np.tile(rng.integers(256, size=(1000, 6, 6)), (5, 1, 1)), np.tile(np.arange(1000), 5))
    flat = recipe | {"specialist": [{"view": "threshold", "window": "whole", "epochs": 50, "T": 50}]}
    assert evaluate(train(split, flat).model, split, include_learned=True).accuracy > 0.95


def test_curves_are_written_beside_the_model(tmp_path):
    recipe = small_recipe(specialist=[{"name": '=1+1,"$\\x$" 猫', "view": "threshold", "window": 5}])
    training = train(small_digits(), recipe, output=tmp_path / "new" / "m.safetensors")
    assert sorted(file.name for file in (tmp_path / "new").glob("[!.]*")) == [
        "m.curves.csv",
        "m.curves.png",
        "m.safetensors",
    ]
    rows = list(csv.DictReader((tmp_path / "new" / "m.curves.csv").read_text("utf-8").splitlines()))
    assert [(row["specialist"], row["epoch"]) for row in rows] == [('\'=1+1,"$\\x$" 猫', str(n)) for n in range(1, 5)]
    saved = Composite.load(tmp_path / "new" / "m.safetensors")
    assert float(rows[-1]["test_accuracy"]) == evaluate(saved, small_digits().test).accuracy
    assert (
        float(rows[-1]["train_accuracy"])
        == evaluate(training.model, small_digits().train, include_learned=True).accuracy
    )
    assert (tmp_path / "new" / "m.curves.png").read_bytes().startswith(b"\x89PNG")


def test_without_a_gpu_cuda_is_an_error_and_auto_says_why(monkeypatch, capsys):
    monkeypatch.setattr(executors, "find_gpus", lambda: ([], "CUDA finds no GPU"))
    with pytest.raises(ClausewrightError, match="device cuda needs an NVIDIA GPU, but CUDA finds no GPU"):
        train(small_digits(), small_recipe(), device="cuda")
    assert train(small_digits(), small_recipe(), threads=2).device == "cpu"
    assert "Training on cpu (2 threads), as CUDA finds no GPU." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 12}, "specialist 'last': window 12×12 is larger than the 8×8 view; use 8×8 or less"),
        ({"clauses_per_class": 10**8}, "more than the limit"),
        ({"view": {"name": "adaptive-mean", "offset": 255}}, "the same bits for every training image"),
    ],
)
def test_a_specialist_that_cannot_work_stops_the_run_before_any_training(change, message, monkeypatch):
    monkeypatch.setattr(job.Job, "run", None)
    recipe = small_recipe()
    recipe["specialist"].append({"name": "last", "view": "threshold", "window": 3} | change)
    with pytest.raises(ClausewrightError, match=message):
        train(small_digits(), recipe)


def test_data_that_cannot_be_learned_is_refused():
    split = small_digits().train
    with pytest.raises(ClausewrightError, match="at least two classes"):
        train(split[split.labels == 3])
    with pytest.raises(ClausewrightError, match="only a test split"):
        train(Dataset(None, split))


def watch_overlap(monkeypatch, together):
    """Runs each job on the CPU, whatever it was given. Gives the workers that were busy as each job began."""
    run, busy, seen, met = job.Job.run, [], [], threading.Event()

    def watched(self, data, resume, worker, progress):
        busy.append(worker)
        seen.append(list(busy))
        if len(busy) >= together:
            met.set()
        assert met.wait(30)
        try:
            yield from run(self, data, resume, Worker(1), progress)
        finally:
            busy.remove(worker)

    monkeypatch.setattr(job.Job, "run", watched)
    return seen


def test_jobs_fill_the_cores(monkeypatch):
    seen = watch_overlap(monkeypatch, together=3)
    train(small_digits(), small_recipe(), threads=30, device="cpu")
    assert max(seen, key=len) == [Worker(10)] * 3


@pytest.mark.parametrize(("free", "busiest"), [(10**9, [0, 2]), (10**11, [0, 0, 2])])
def test_jobs_spread_over_the_gpus_that_they_fit_and_share_only_a_large_one(free, busiest, monkeypatch):
    monkeypatch.setattr(executors, "find_gpus", lambda: ([Gpu(0, "a", free), Gpu(1, "b", 10), Gpu(2, "c", free)], ""))
    seen = watch_overlap(monkeypatch, together=len(busiest))
    assert train(small_digits(), small_recipe()).device == "cuda"
    assert all(Counter(worker.gpu for worker in busy) <= Counter(busiest) for busy in seen)


def test_a_lone_job_has_every_core_if_there_is_memory_for_that(monkeypatch):
    recipe = small_recipe(epochs=1)
    del recipe["specialist"][1:]
    needed = memory.footprint(job.Job.plan(load_recipe(recipe).specialists[0], small_digits().train, 0), 16).host
    seen = watch_overlap(monkeypatch, together=1)
    for free in (needed, needed - 1):
        monkeypatch.setattr(executors, "available_memory", lambda free=free: free)
        train(small_digits(), recipe, threads=16, device="cpu")
    assert [worker.threads for (worker,) in seen] == [16, 10]


def test_jobs_that_do_not_fit_together_queue_and_one_that_never_fits_is_refused(monkeypatch):
    planned = job.Job.plan(load_recipe(small_recipe()).specialists[0], small_digits().train, 0)
    needed = memory.footprint(planned, 10).host
    monkeypatch.setattr(executors, "available_memory", lambda: int(1.5 * needed))
    seen = watch_overlap(monkeypatch, together=1)
    train(small_digits(), small_recipe(epochs=30), threads=30, device="cpu")
    assert list(map(len, seen)) == [1, 1, 1]
    monkeypatch.setattr(executors, "available_memory", lambda: needed // 2)
    with pytest.raises(ClausewrightError, match=r"'thermometer' needs about 0.5 GB, and this host has 0.3 GB free"):
        train(small_digits(), small_recipe(), threads=30, device="cpu")


def test_the_memory_estimate_bounds_the_real_peak():
    rng = np.random.default_rng(0)
    split = Split.from_arrays(rng.integers(256, size=(1500, 32, 32, 3), dtype=np.uint8), np.arange(1500) % 10)
    recipe = load_recipe("thermometer").adjusted(epochs=1, clauses_per_class=6000)
    train(split[:20], "thermometer", epochs=1, clauses_per_class=2, threads=1)  # so that compiling is not counted
    tracemalloc.start()
    train(split, recipe, threads=1, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= memory.footprint(job.Job.plan(recipe.specialists[0], split, 0), 1).host <= 2 * peak
