"""Runs a bench on this machine."""

import os
import shlex
import shutil
from pathlib import Path

from clausewright.errors import naming, require
from clausewright.parallel import Progress

from .bench import PROGRAM, STRICT, Answers, Bench

_USUAL_COMPILER = "gcc" if os.name == "nt" else "cc"
_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def host_compiler() -> list[str]:
    """`CC` may hold options too."""
    with naming("CC"):
        program, *options = shlex.split(os.environ.get("CC", "").replace(os.sep, "/")) or [_USUAL_COMPILER]
    found = shutil.which(program)
    require(found, f"there is no C compiler called {program!r}; install one, such as gcc, or name it in CC")
    return [str(Path(found or "").absolute()), *options]


def run_on_host(bench: Bench, count: int, sanitize: bool, progress: Progress) -> Answers:
    main = bench.write("bench.c", f"{PROGRAM}.c", machine=None)
    bench.run(*host_compiler(), *STRICT, *_SANITIZERS * sanitize, main, bench.source, "-o", PROGRAM)
    # Nothing is allocated, and the search for leaks fails in some containers.
    environment = {"ASAN_OPTIONS": "detect_leaks=0", **os.environ}
    bench.run(str(bench.folder / PROGRAM), name="the C", environment=environment, on_heartbeat=progress)
    return bench.read_answers(count, "=")
