"""Writes the C files, alone or as an Arduino library."""

import re
from pathlib import Path
from typing import Any

from clausewright import Composite
from clausewright.atomic import PathLike, atomic_files
from clausewright.errors import require
from clausewright.export.names import check_name

from ..fingerprint import fingerprint
from .plan import Plan
from .text import render

DEFAULT_NAME = "model"

# A header of such a name would hide the system's.
_TAKEN = re.compile(
    r"std(int|def|io|lib|arg|bool)|arduino|assert|ctype|errno|features|inttypes|limits|math|string|time"
)


def write_c(model: Composite, folder: PathLike, name: str = DEFAULT_NAME) -> list[Path]:
    """Writes `name`.c and `name`.h. Every public identifier starts with `name`."""
    return write_files(c_files(model, name), folder)


def write_arduino(model: Composite, folder: PathLike, name: str = DEFAULT_NAME) -> list[Path]:
    """Makes `folder` an Arduino library, with an example sketch."""
    values = template_values(model, name)
    files = {f"src/{file}": text for file, text in sources(values).items()}
    files["library.properties"] = render("library.properties", **values)
    files["examples/Classify/Classify.ino"] = render("sketch.ino", **values)
    return write_files(files, folder)


def c_files(model: Composite, name: str = DEFAULT_NAME) -> dict[str, str]:
    """The text of each file, by its name."""
    return sources(template_values(model, name))


def template_values(model: Composite, name: str) -> dict[str, Any]:
    check_name(name)
    require(not _TAKEN.fullmatch(name.lower()), f"{name}.h would hide a standard header; use another name")
    return {"plan": Plan.of(model), "model": model, "name": name, "NAME": name.upper(), "id": fingerprint(model)}


def write_files(files: dict[str, str], folder: PathLike) -> list[Path]:
    """None appears until all are whole."""
    with atomic_files(folder) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(text.encode())
    return [Path(folder, name) for name in files]


def sources(values: dict[str, Any]) -> dict[str, str]:
    return {f"{values['name']}.{kind}": render(f"model.{kind}", **values) for kind in "ch"}
