"""Hosts that lack something: a writable home, cocotb, process groups, or a GPU that CUDA can compile for."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from clausewright import ClausewrightError
from clausewright.files import cache_variable, writable_cache
from clausewright.hdl import tools
from clausewright.trainer.devices import find_gpus, local_worker

ROOT = Path(__file__).parents[2]


def python(*lines):
    return [sys.executable, "-c", "\n".join(lines)]


@pytest.fixture
def no_home(tmp_path, monkeypatch):
    """A file, as not even root can write in that."""
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "YOWASP_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)


def test_only_a_cache_that_cannot_be_written_is_moved(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert writable_cache(tmp_path / "a" / "b") == tmp_path / "a" / "b" and not (tmp_path / "a").exists()
    spare = writable_cache(tmp_path / "file" / "b")
    assert spare.is_dir() and cache_variable("A_CACHE", tmp_path / "file") == {"A_CACHE": str(spare)}
    monkeypatch.setenv("A_CACHE", str(tmp_path))
    assert cache_variable("A_CACHE", tmp_path / "file") == {}


def test_a_cpu_run_needs_no_home_and_leaves_no_cache(no_home, tmp_path):
    (tmp_path / "temporary").mkdir()
    script = python(
        "from clausewright.hdl import write_verilog",
        "from support.hardware import small_case",
        "from clausewright.trainer.devices import local_worker",
        "local_worker('auto', 1)",
        f"assert write_verilog(small_case()[0], {str(tmp_path / 'design')!r})[0].is_file()",
    )
    subprocess.run(script, cwd=ROOT / "tests", env=os.environ | {"TMPDIR": str(tmp_path / "temporary")}, check=True)
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.skipif(os.name == "nt", reason="HOME does not move the cache on Windows")
def test_yowasp_is_given_a_cache(no_home, tmp_path, monkeypatch):
    script = python("import os", "print(os.environ['YOWASP_CACHE_DIR'])")
    monkeypatch.setattr(tools, "tool_command", lambda tool, packaged: script)
    assert Path(*tools.run_tool("yosys", [], tmp_path)).is_dir()


def test_verify_without_cocotb():
    script = python(
        "import sys",
        "sys.modules['cocotb'] = sys.modules['cocotb_tools'] = None",
        "from clausewright.sim import verify",
        "from clausewright.sim.simulators import Icarus",
        "from support.hardware import small_case",
        "assert verify(*small_case(), simulator='amaranth').passed",
        "print(Icarus().obstacle())",
    )
    assert b"it needs " + (b"Linux" if os.name == "nt" else b"cocotb") in subprocess.check_output(
        script, cwd=ROOT / "tests"
    )


def test_a_gpu_that_is_too_old_for_cuda_is_passed_over(monkeypatch):
    cupy = pytest.importorskip("cupy")  # its real NVRTC 13 says which cards it takes
    cards = [{"name": b"GTX 1080", "major": 6, "minor": 1}, {"name": b"V100", "major": 7, "minor": 0}]
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", cards.__len__)
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", cards.__getitem__)
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: SimpleNamespace(mem_info=(1, 2)))
    assert local_worker("auto", 1).device == "cpu"
    with pytest.raises(ClausewrightError, match=r"too new for the GTX 1080 \(the cuda12 extra"):
        local_worker("cuda", 1)
    cards.append({"name": b"T4", "major": 7, "minor": 5})
    assert [gpu.index for gpu in find_gpus()[0]] == [2]
