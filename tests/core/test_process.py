"""The watchdog stops what it starts, and reports how a program failed."""

import sys
from types import SimpleNamespace

import psutil
import pytest

from clausewright import ClausewrightError, process


def python(*lines):
    return [sys.executable, "-c", "\n".join(lines)]


@pytest.mark.parametrize("platform", dict.fromkeys([sys.platform, "win32"]))
def test_a_program_is_stopped_with_its_children(platform, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "sys", SimpleNamespace(platform=platform))
    family = []

    def interrupt(line):
        family.extend(psutil.Process(int(pid)) for pid in line.split())
        raise KeyboardInterrupt

    script = python(
        "import os, subprocess",
        f"child = subprocess.Popen({python('import time; time.sleep(100)')})",
        "print(os.getpid(), child.pid, flush=True)",
        "child.wait()",
    )
    with pytest.raises(KeyboardInterrupt):
        process.Watchdog(None).run(script, tmp_path, 60, on_line=interrupt)
    _, alive = psutil.wait_procs(family, 5)
    assert len(family) == 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_a_programs_last_words_are_kept(tmp_path):
    script = python("for n in range(5000): print(n)", "print('error: the last', end='')", "raise SystemExit(3)")
    with pytest.raises(ClausewrightError, match=r"failed with status 3: error: the last$"):
        process.Watchdog(None).run(script, tmp_path, 60)
