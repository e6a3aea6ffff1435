"""The watchdog, which runs an outside program so that it can neither hang us nor outlive us."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

import psutil

from .errors import ClausewrightError, require

HEARTBEAT = b"clausewright-heartbeat "
"""Starts a line by which a simulation shows that it is alive. The number of finished images follows."""

_POLL_SECONDS = 0.2
_CLOSING_SECONDS = 5.0
_KEPT_LINES = 200


class Watchdog:
    """Allows `timeout` seconds from now in all. Without one, each program must keep showing progress."""

    def __init__(self, timeout: float | None) -> None:
        require(timeout is None or timeout > 0, f"timeout is {timeout}; give more than 0 seconds, or none")
        self._timeout, self._started = timeout, time.monotonic()

    def check(self, name: str) -> None:
        if self._timeout is not None and time.monotonic() - self._started > self._timeout:
            raise ClausewrightError(
                f"{name} had not finished after {self._timeout:g} s and was stopped; "
                "give a longer timeout or fewer images"
            )

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        patience: float,
        environment: Mapping[str, str] | None = None,
        on_heartbeat: Callable[[int], object] = lambda images: None,
        *,
        on_line: Callable[[str], object] = lambda line: None,
        name: str | None = None,
    ) -> list[str]:
        """Runs `command` to a successful end and gives its last lines.

        `patience` is the seconds that may pass without a heartbeat.
        """
        name, log = name or Path(command[0]).name, deque[str](maxlen=_KEPT_LINES)
        # A compiler that is killed leaves its temporary files: keep them where they are removed.
        variables = {**(os.environ if environment is None else environment), "TMPDIR": ".", "TMP": "."}
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise ClausewrightError(f"cannot start {name}: {error.strerror}; reinstall it") from error
        try:
            alive = time.monotonic()
            for line in _lines(process):
                if line.startswith(HEARTBEAT):
                    on_heartbeat(int(line.removeprefix(HEARTBEAT)))
                    alive = time.monotonic()
                elif line.strip():
                    log.append(line.decode(errors="replace").strip())
                    on_line(log[-1])
                self.check(name)
                if self._timeout is None and time.monotonic() - alive > patience:
                    raise ClausewrightError(
                        f"{name} made no progress for {patience:.0f} s and was stopped; "
                        "if it is only slow, give a timeout"
                    )
        finally:
            _kill_all(process)
            process.wait()
        if status := process.returncode:
            ending = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            raise ClausewrightError(f"{name} {ending}: {likely_cause(list(log))}")
        return list(log)


def likely_cause(log: Sequence[str]) -> str:
    """The line of a program's output that best says what went wrong."""
    errors = [line for line in log if "error" in line.lower()]
    return (errors[0] if errors else log[-1] if log else "it printed nothing")[:300]


def _kill_all(process: "subprocess.Popen[bytes]") -> None:
    """Kills the process, with all that it has started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:  # Windows has no groups to kill, so a child is found only through a living parent
        children = []
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, _CLOSING_SECONDS)  # until they have gone, their folder cannot be deleted


def _lines(process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    """Its output until it ends, with an empty line now and then while it is silent."""
    lines = SimpleQueue[bytes]()

    def read() -> None:
        assert process.stdout is not None
        with process.stdout as pipe:
            for line in pipe:
                lines.put(line)
        process.wait()
        lines.put(b"")  # ends the wait below at once

    # Windows cannot wait on a pipe for a limited time, so a thread waits on it.
    reader = Thread(target=read, daemon=True)
    reader.start()
    while process.poll() is None:
        try:
            yield lines.get(timeout=_POLL_SECONDS)
        except Empty:
            yield b""
    _kill_all(process)  # a child that it left behind would hold the pipe open
    reader.join(_CLOSING_SECONDS)
    for _ in range(lines.qsize()):
        yield lines.get()
