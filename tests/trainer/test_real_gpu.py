"""The CUDA kernels on a real GPU, where there is one."""

import pytest

from clausewright import Geometry
from clausewright.trainer import train
from clausewright.trainer.devices import Worker, find_gpus
from clausewright.trainer.gpu import program
from support.cuda.agreement import CHECKS, assert_compressed_models_agree, refinement
from support.learning import CASES, assert_matches_oracle, rule
from support.training import model_bytes, small_digits, small_recipe

gpus, why_not = find_gpus()
pytestmark = pytest.mark.skipif(not gpus, reason=why_not)

TEAMS = {
    "large teams": (Geometry(8, 8, 3, 3, 3), rule(9000, T=2000), 2, 6),
    "1,000 classes in turn": (Geometry(4, 4, 1, 2, 2), rule(100, T=20), 1000, 100),
}


@pytest.mark.parametrize("worn", [False, True])
@pytest.mark.parametrize("case", CASES | TEAMS)
def test_the_kernel_equals_the_oracle(case, worn):
    assert assert_matches_oracle(Worker(1, gpu=0).learner, *(CASES | TEAMS)[case], worn=worn)


def test_the_device_does_not_change_the_model(tmp_path):
    on_gpu, on_cpu = (train(small_digits(), small_recipe(), clauses_per_class=400, device=d) for d in ("cuda", "cpu"))
    assert on_gpu.device == "cuda" and model_bytes(on_gpu.model, tmp_path) == model_bytes(on_cpu.model, tmp_path)


@pytest.mark.parametrize("small_chunks", [False, True])
@pytest.mark.parametrize("check", CHECKS)
def test_augmentation_and_compression_equal_the_cpus(check, small_chunks, monkeypatch):
    if small_chunks:
        monkeypatch.setattr(program, "MOST_BYTES", 1_000_000)
    CHECKS[check](Worker(2, gpu=gpus[-1].index))


@pytest.mark.parametrize("classes", [2, 23])
def test_refinement_on_the_largest_sample_equals_the_cpus(classes):
    refinement(Worker(2, gpu=0), (700, 0, 30, 200), classes, 40_960)


def test_an_augmented_and_compressed_model_is_the_cpus(tmp_path):
    assert_compressed_models_agree(tmp_path)
