"""Opens the data set at a path, and reads its splits as they are stored."""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from ..arrays import Integers
from ..atomic import PathLike
from ..errors import ClausewrightError, naming, require
from .class_folders import FolderSplit, chosen_level
from .dataset import Split
from .digits import load_digits
from .files import File, composed
from .finding import Finder
from .labels import ClassNames, as_labels, check_class_names, find_classes, indices_by_name, indices_into, listed
from .named import NAMES, SOURCES, fetch, known_name
from .options import COLUMN_OPTIONS, Options
from .preparing import Preparer, image_names
from .roles import ROLES, Role
from .stored import Array, Content, StoredArray, StoredDataset, StoredSplit


@contextmanager
def open_dataset(path: PathLike, options: Options) -> Iterator[StoredDataset]:
    with naming(f"cannot read {path}"), ExitStack() as closing:
        name, finder = known_name(Path(path)), Finder(options, closing)
        if name == "digits":
            options.refuse(COLUMN_OPTIONS, "the data is no CSV file")
            digits = load_digits()
            yield StoredDataset({"train": _stored(digits.train), "test": _stored(digits.test)})
        elif name:
            stored = finder.open(fetch(name, options))
            yield replace(stored, class_names=SOURCES[name].class_names or stored.class_names)
        else:
            require(Path(path).exists(), f"there is no such file or folder, and it is none of {', '.join(NAMES)}")
            yield finder.open(Path(path))


def _stored(split: Split | None) -> StoredSplit:
    assert split
    return StoredSplit("digits", lambda: StoredArray.of(split.images), lambda: split.labels)


def read_splits(stored: StoredDataset, roles: Collection[Role], options: Options) -> dict[Role, Split]:
    names, labels = _labels(stored, roles)
    preparer, splits = Preparer(options), {}
    if (level := chosen_level(options)) and any(isinstance(split, FolderSplit) for split in stored.splits.values()):
        preparer.preparation = structs.replace(preparer.preparation, class_level=level)
    if "train" in stored.splits and "train" not in roles:
        preparer.unread_training = stored.splits["train"].content
    contents = {role: stored.splits[role].content() for role in sorted(roles, key=ROLES.index)}
    matches = _matches(contents, options)
    for role, content in contents.items():
        with ExitStack() as place:
            if not isinstance(content, list):  # a picture's path says enough
                place.enter_context(naming(stored.splits[role].name))
            images, table, counts = preparer.prepare(content, stored.splits[role].layout)
            own, sources, groups = labels[role], stored.splits[role].sources(), stored.splits[role].groups()
            if isinstance(content, list):
                assert counts is not None
                own, sources = own.repeat(counts), np.array(image_names(content, counts), object)
                groups = _groups(content, counts, groups, matches.get(role))
            preparation = preparer.preparation
            if options.independent:
                preparation = structs.replace(preparation, independent=True)
            splits[role] = Split(images, own, names, preparation, table, sources, groups)
    return splits


def _matches(contents: dict[Role, Content], options: Options) -> dict[Role, list[str]]:
    """What the group pattern finds in each file's name. The model's own pattern need not find anything."""
    given = options.group_pattern
    text = given if given is not None else options.like and options.like.preparation.group_pattern
    if not isinstance(text, str):
        return {}
    try:
        pattern = re.compile(composed(text))
    except (re.error, OverflowError, RecursionError) as error:
        raise ClausewrightError(f"--group-pattern {text!r} is no regular expression ({error}); correct it") from error

    def match(file: File) -> str:
        found = pattern.search(composed(file.name))
        return (found[min(pattern.groups, 1)] or "") if found else ""

    named = {role: content for role, content in contents.items() if isinstance(content, list)}
    matches = {role: list(map(match, files)) for role, files in named.items()}
    if not named:
        options.refuse(["group_pattern"], "the data has no file for each image")
    elif given is not None:
        require(
            any(map(any, matches.values())),
            f"--group-pattern {text!r} matches no file's name, such as {next(iter(named.values()))[0].name!r}; "
            "correct it, or leave it out",
        )
    return matches


def _groups(files: list[File], counts: Integers, stored: Array | None, matches: list[str] | None) -> Array | None:
    """For each image. Files are in one group if they share a folder or a match, or if others link them so."""
    names = [""] * len(files) if stored is None else stored.tolist()
    if matches:
        names = _linked(matches, names)
    names = [name or file.path * (count > 1) for name, file, count in zip(names, files, counts.tolist(), strict=True)]
    return np.array(names, object).repeat(counts) if any(names) else None


def _linked(first: list[str], second: list[str]) -> list[str]:
    """One name for all the names that occur together, by union-find. "" links nothing."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while parents.setdefault(name, name) != name:
            parents[name] = name = parents[parents[name]]
        return name

    for pair in filter(all, zip(first, second, strict=True)):
        kept, joined = sorted(map(root, pair))
        parents[joined] = kept
    return [root(one or other) for one, other in zip(first, second, strict=True)]


def _labels(stored: StoredDataset, roles: Collection[Role]) -> tuple[ClassNames, dict[Role, Integers]]:
    names, labels = stored.class_names, {}
    # Without a list of classes, every split's labels define it, even those of a split that is not wanted.
    for role in stored.splits if names is None else roles:
        values = stored.splits[role].labels()
        with naming(stored.splits[role].name):
            labels[role] = as_labels(values)
    if names is not None:
        check_class_names(names)
        return names, {role: indices_into(values, names) for role, values in labels.items()}
    names = find_classes(list(labels.values()))
    for role, values in labels.items():
        if values.dtype.kind == "U" and len(values) and "train" in labels:
            found = np.unique(values)
            require(
                role == "train" or np.isin(found, labels["train"]).any(),
                f"the {role} split's classes ({listed(found, 3)}) are none of the training split's; name them alike",
            )
    return names, {role: indices_by_name(values, names) for role, values in labels.items()}
