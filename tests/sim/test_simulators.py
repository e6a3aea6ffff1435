"""How a simulator is chosen, and that `verify` fails on one that misbehaves and leaves no process or file behind."""

import os
import shutil
import tempfile

import psutil
import pytest

from clausewright import ClausewrightError
from clausewright.hdl import write_verilog
from clausewright.sim import SIMULATORS, verify
from clausewright.sim.simulators import VERILOG_SIMULATORS, Workload, choose_simulator
from support.hardware import need, small_case

MODEL, IMAGES = small_case()


@pytest.mark.parametrize(
    ("work", "best", "without_verilator"),
    [
        (Workload(4600, 28 * 784), "icarus", "icarus"),
        (Workload(4600, 1008 * 784), "verilator", "cxxrtl"),
        (Workload(19_000, 108 * 1024), "verilator", "icarus"),
        (Workload(4400, 9 * 179_024), "verilator", "cxxrtl"),
    ],
    ids=["a short run", "a long run", "a large wired core", "an engine"],
)
def test_auto_takes_the_first_simulator_that_repays_its_build(work, best, without_verilator, monkeypatch):
    def chosen(*working):
        for name, simulator in VERILOG_SIMULATORS.items():
            monkeypatch.setattr(simulator, "obstacle", lambda name=name: None if name in working else "not here")
        return choose_simulator("auto", work).name

    assert chosen("verilator", "cxxrtl", "icarus") == best
    assert chosen("cxxrtl", "icarus") == without_verilator
    assert chosen("verilator", "cxxrtl") == "verilator"
    assert all(chosen(name) == name for name in set(SIMULATORS) - {"auto", "amaranth"})


def test_auto_passes_over_a_verilator_that_is_too_old(tmp_path, monkeypatch):
    need("icarus")
    (tmp_path / "verilator").write_text("#!/bin/sh\necho 'Verilator 5.006 2023-01-22 rev (Debian 5.006-3)'\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert shutil.which("verilator") == str(tmp_path / "verilator")
    assert choose_simulator("auto").name == need("cxxrtl")
    with pytest.raises(ClausewrightError, match=r"needs Verilator 5\.036 or later, not 5\.006"):
        choose_simulator("verilator")


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    need("icarus")
    return write_verilog(MODEL, tmp_path_factory.mktemp("design"))[0].parent


@pytest.fixture
def fake_vvp(tmp_path, monkeypatch):
    """Puts a script in the simulator's place. It starts a child, which must be gone when the test ends."""
    scratch, pids = tmp_path / "scratch", tmp_path / "pids"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("REAL_VVP", shutil.which("vvp") or "")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def install(body):
        (tmp_path / "vvp").write_text(f"#!/bin/sh\nsleep 100 &\necho $$ $! > '{pids}'\n{body}\n")
        (tmp_path / "vvp").chmod(0o755)

    yield install
    assert not list(scratch.iterdir())
    for pid in map(int, pids.read_text().split()):
        assert has_ended(pid)


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        psutil.wait_procs([process], timeout=0.2)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo out of memory; exit 3", "vvp failed with status 3: out of memory"),
        ("kill -SEGV $$", "vvp was killed by signal 11"),
        ("exit 0", "icarus ended without giving results: it printed nothing"),
        ("wait", "vvp made no progress for 1 s"),
        ("while :; do echo still here; sleep 0.01; done", "vvp made no progress for 1 s"),
        ("exec >&- 2>&-; kill $!; sleep 100", "vvp made no progress for 1 s"),
    ],
    ids=["fails", "crashes", "does nothing", "hangs", "chatters", "hangs with its output closed"],
)
def test_a_broken_simulator(body, message, design, fake_vvp, monkeypatch):
    fake_vvp(body)
    monkeypatch.setattr("clausewright.sim.simulators.SILENCE_SECONDS", 1)
    with pytest.raises(ClausewrightError, match=message):
        verify(MODEL, IMAGES, simulator="icarus", design=design)


def test_a_timeout_stops_a_simulator_that_keeps_reporting(design, fake_vvp):
    fake_vvp("while :; do echo clausewright-heartbeat 0; sleep 0.01; done")
    with pytest.raises(ClausewrightError, match="vvp had not finished after 3 s"):
        verify(MODEL, IMAGES, simulator="icarus", design=design, timeout=3)


def test_a_timeout_stops_amaranths_simulator():
    with pytest.raises(ClausewrightError, match=r"Amaranth's simulator had not finished after 0\.001 s"):
        verify(MODEL, IMAGES, simulator="amaranth", timeout=0.001)


def test_ctrl_c_stops_the_real_simulator(design, fake_vvp):
    def interrupt(done):
        raise KeyboardInterrupt

    fake_vvp('exec "$REAL_VVP" "$@"')
    with pytest.raises(KeyboardInterrupt):
        verify(MODEL, IMAGES.repeat(10_000, 0), simulator="icarus", design=design, progress=interrupt)
