"""Lets a package export names whose modules are imported on first use."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from importlib.util import find_spec


def lazy_getattr(package: str, exports: Mapping[str, Collection[str]]) -> Callable[[str], object]:
    """Returns a `__getattr__` that gives the names in `exports`, which lists them by module, and any submodule.

    Hide it from type checkers, as they would then accept any misspelt name.
    """

    def find(name: str) -> object:
        for module, names in exports.items():
            if name in names:
                return getattr(import_module(module, package), name)
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
