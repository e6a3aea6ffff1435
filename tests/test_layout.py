"""The source has no import cycles, and no two of its public classes share a name."""

import ast
import tomllib
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]


class Source(NamedTuple):
    package: str
    """What its relative imports start from."""
    tree: ast.Module


@pytest.fixture(scope="module")
def sources():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    found = {}
    for top, folder in folders.items():
        for path in (ROOT / folder).rglob("*.py"):
            package = ".".join([top, *path.parent.relative_to(ROOT / folder).parts])
            name = package if path.stem == "__init__" else f"{package}.{path.stem}"
            found[name] = Source(package, ast.parse(path.read_bytes()))
    assert {"clausewright", "clausewright.hdl.engine.core"} <= found.keys()
    return found


def imports(node):
    """The import statements that can run, including those inside functions."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    typing_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if typing_only else ast.iter_child_nodes(node):
        yield from imports(child)


def imported_modules(source, modules):
    """The package's lazy exports are imported by name, with no statement, and so do not count."""
    for node in imports(source.tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        else:
            base = resolve_name("." * node.level + (node.module or ""), source.package)
            yield from (name if (name := f"{base}.{alias.name}") in modules else base for alias in node.names)


def cycle(sources):
    """The modules of one cycle, each of which imports the next, or an empty list."""
    graph = {name: sorted(set(imported_modules(each, sources)) - {name}) for name, each in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def shared_class_names(sources):
    owners = defaultdict(list)
    for name, source in sources.items():
        for node in source.tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                owners[node.name].append(name)
    return {name: modules for name, modules in owners.items() if len(modules) > 1}


def test_no_import_cycles(sources):
    assert cycle(sources) == []


def test_no_two_public_classes_share_a_name(sources):
    assert shared_class_names(sources) == {}


def two_modules(first, second):
    return {"p.a": Source("p", ast.parse(first)), "p.b": Source("p", ast.parse(second))}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("import p.a", True),
        ("from . import a", True),
        ("def f():\n  from .a import A", True),
        ("if TYPE_CHECKING:\n  from .a import A", False),
    ],
)
def test_which_imports_close_a_cycle(text, counts):
    assert bool(cycle(two_modules("from p.b import B", text))) == counts


def test_only_public_names_clash():
    text = "class A: ...\nclass _B: ..."
    assert shared_class_names(two_modules(text, text)) == {"A": ["p.a", "p.b"]}
