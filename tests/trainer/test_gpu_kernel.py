"""The CUDA kernel without a GPU: compiled by NVRTC, and run on the CPU against the oracle."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clausewright import Geometry
from clausewright.trainer import train
from clausewright.trainer.gpu import program
from clausewright.trainer.machine import Machine, MemoryLayout
from support.learning import CASES, assert_matches_oracle, rule
from support.training import model_bytes, small_digits, small_recipe

if sys.platform != "linux":
    pytest.skip("CuPy and the emulator need Linux", allow_module_level=True)

from cupy_backends.cuda.libs import nvrtc

from clausewright.trainer.gpu import learner
from clausewright.trainer.gpu.launch import BitKernel
from support.cuda.emulation import emulate, kernel_names

make_learner = partial(learner.GpuLearner, threads=1, gpu=1)

GEOMETRIES = {name: CASES[name][0] for name in ("thermometer", "128×128", "one pixel")}
GEOMETRIES["spilled tile"] = Geometry(64, 64, 20, 5, 5)
SOURCES = {name: program.source(MemoryLayout(each), 64) for name, each in GEOMETRIES.items()}
SOURCES["bits"] = program.bits_source()


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_equals_the_oracle(case, monkeypatch):
    emulate(monkeypatch, multiprocessors=2)
    assert assert_matches_oracle(make_learner, *CASES[case])
    assert assert_matches_oracle(make_learner, *CASES[case], worn=True)


@pytest.mark.parametrize(
    ("multiprocessors", "cooperative", "blocks"),
    [(7, True, 6), (132, True, 10), (132, False, 2), (1, True, 1)],
)
def test_the_device_does_not_change_the_result(multiprocessors, cooperative, blocks, monkeypatch):
    launches = emulate(monkeypatch, multiprocessors, cooperative)
    assert assert_matches_oracle(make_learner, CASES["many clauses"][0], rule(70, T=20, drop=0.1), 2, 20)
    assert {(launch.blocks, launch.cooperative) for launch in launches} == {(blocks, blocks > 2)}


def test_learners_share_a_gpu_for_as_long_as_they_live(monkeypatch):
    launches = emulate(monkeypatch, multiprocessors=8)
    case = CASES["many clauses"][0], rule(140, T=20), 2, 10
    others = [make_learner(Machine(*case[:3], seed=0), np.empty((0, 2, 1), np.uint32))]

    def ending_the_other(machine, images):
        own = make_learner(machine, images)
        return SimpleNamespace(learn=lambda epoch, _: own.learn(epoch, lambda done: others.clear()))

    assert assert_matches_oracle(ending_the_other, *case)
    assert launches[0].blocks == 4 and {launch.blocks for launch in launches[1:]} == {8}


def test_a_new_thread_can_use_the_gpu(monkeypatch):
    """The driver knows no context in it, until the runtime has been called."""
    emulate(monkeypatch)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(RuntimeError, match="INVALID_CONTEXT"):
            pool.submit(BitKernel, "match").result()
        assert pool.submit(assert_matches_oracle, make_learner, *CASES["one pixel"]).result()


def test_a_block_with_more_clauses_than_threads(monkeypatch):
    emulate(monkeypatch, multiprocessors=2)
    assert assert_matches_oracle(make_learner, CASES["many clauses"][0], rule(2100, T=300), 2, 3, worn=True)


@settings(max_examples=300)
@given(st.integers(2, 65536), st.integers(1, 100_000), st.integers(1, 400), st.booleans())
def test_blocks_that_wait_for_each_other_are_resident_together(classes, pairs, resident, cooperative):
    launch = learner.plan_launch(classes, 2 * pairs, resident, cooperative)
    assert 1 <= launch.blocks <= resident
    assert launch.team_size == 1 or (cooperative and launch.teams == classes and launch.team_size <= 2 * pairs)


@pytest.mark.parametrize("architecture", ["75", "86", "90", "120"])
@pytest.mark.parametrize("name", SOURCES)
def test_nvrtc_compiles_it(name, architecture):
    compilation = nvrtc.createProgram(SOURCES[name], "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(compilation, ["-std=c++17", f"-arch=sm_{architecture}"])
    finally:
        assert not nvrtc.getProgramLog(compilation)
    binary = nvrtc.getCUBIN(compilation)
    assert binary.startswith(b"\x7fELF") and kernel_names(SOURCES[name])
    assert all(kernel.encode() in binary for kernel in kernel_names(SOURCES[name]))


def test_training_on_the_gpu_gives_the_cpus_model(monkeypatch, tmp_path):
    launches = emulate(monkeypatch, multiprocessors=3)
    on_gpu, on_cpu = (train(small_digits().train[:40], small_recipe(2), device=device) for device in ("auto", "cpu"))
    assert launches and model_bytes(on_gpu.model, tmp_path) == model_bytes(on_cpu.model, tmp_path)
