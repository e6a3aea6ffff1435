"""Keeps what a command reads from being replaced by what it writes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path

from .errors import require

_inputs: list[Path] = []  # not a context variable, since a command's threads write too


@contextmanager
def protecting(inputs: Iterable[Path]) -> Iterator[None]:
    """In the body, `check_replaceable` refuses these files, and so every writer does."""
    before = len(_inputs)
    _inputs.extend(filter(Path.is_file, inputs))
    try:
        yield
    finally:
        del _inputs[before:]


def check_replaceable(*outputs: Path) -> None:
    """Refuses an input under any of its names, and anything but a plain file."""
    for output in outputs:
        real = Path(realpath(output))  # "new/../model" leads somewhere only once "new" is made
        if real.exists():
            require(not real.is_dir(), f"{output} is a folder; name a file to write")
            require(real.is_file(), f"{output} is a device or a pipe; name a file to write")
            require(not any(map(real.samefile, _inputs)), f"{output} is an input; choose another output")
