"""Libraries keep their caches in the home folder. Where that cannot be written, they get a temporary one."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


def writable_cache(usual: str | Path) -> Path:
    """`usual` if it can be written. If not, a folder that lasts as long as this process."""
    return Path(usual) if _is_writable(Path(usual)) else _temporary_folder()


def cache_variable(name: str, usual: str | Path) -> dict[str, str]:
    """What to add to the environment of a library whose cache is in the variable `name`, or else is `usual`."""
    return {} if _is_writable(Path(os.environ.get(name) or usual)) else {name: str(_temporary_folder())}


def _is_writable(folder: Path) -> bool:
    """Or can be made."""
    try:
        folder = folder.expanduser()
        existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    except (RuntimeError, OSError, StopIteration):  # no home, one that may not be entered, or no such drive
        return False
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


@cache
def _temporary_folder() -> Path:
    # Caches hold machine code, so a fixed name, which another user could take first, would not be safe.
    folder = tempfile.mkdtemp(prefix="clausewright-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
