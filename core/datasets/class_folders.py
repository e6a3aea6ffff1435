"""A folder of pictures for each class, among folders for splits and recordings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ..errors import ClausewrightError, require
from .files import File, Folder, natural_order
from .labels import check_class_count, listed
from .options import Options
from .roles import Role, is_plain_role, role_of, splits_among
from .stored import StoredDataset, StoredSplit
from .suffixes import IMAGE_SUFFIXES


def _numbered(words: str) -> str:
    """`day1`, `Day 2 (rain)`, `lab_day_b`."""
    return rf"(.*[\W_])?({words})([\W_]*\d.*|[\W_]+[a-z])"


_DATE = r"(.*\D)?((19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]?\d[-_.][0-3]?\d[-_.](19|20)\d\d)(\D.*|\d{4,6})?"
_WEEKDAY = "(mon|tues|wednes|thurs|fri|satur|sun)day"
# One session or subject gives pictures of several classes, but each class numbers its own clips.
_SESSION = re.compile(f"(?i){_numbered('day|week|session|sess|batch|lot|shift|site|camera|cam')}|{_DATE}|{_WEEKDAY}")
_SUBJECT = re.compile(f"(?i){_numbered('subject|subj|person|user|participant|patient|writer')}")
_CLIP = re.compile(f"(?i){_numbered('clip|take|video|vid|run|trial|recording|rec|capture|sequence|seq|burst|test')}")
_WRAPPER = re.compile("(?i)(image|img|picture|pic|photo|frame|file|jpe?g|png)s?|data")


def is_image(file: File) -> bool:
    return file.suffix in IMAGE_SUFFIXES


def has_images(folder: Folder) -> bool:
    """At any depth."""
    return any(map(is_image, folder.walk()))


def has_loose_images(folder: Folder) -> bool:
    return any(map(is_image, folder.files.values()))


def may_hold_classes(folder: Folder) -> bool:
    """As against holding the pictures of one class."""
    return len(folder.folders) >= 2 or not has_loose_images(folder)


def is_recording(name: str) -> bool:
    """Whether the name says when pictures were taken, and not what they show. A subject may well be a class."""
    return bool(_SESSION.fullmatch(name) or _CLIP.fullmatch(name))


class FolderSplit(StoredSplit):
    """A split whose labels are the names of folders."""


class _Step(NamedTuple):
    """A folder on the way down to some pictures."""

    folder: Folder
    is_only: bool
    """Whether it has all the pictures of the folder above."""
    role: Role | None
    """The split that it stands for, unless it turns out to be a class."""
    is_level: bool
    """Whether it could be a class."""


_Path = tuple[_Step, ...]


def open_class_folders(top: Folder, options: Options, known: Collection[str] = ()) -> StoredDataset:
    """`known` are the classes of the model or of another split, which show the folders that are classes here."""
    paths = list(_paths(top, ()))
    levels = [[step.folder.name for step in path if step.is_level] for path in paths]
    level = _class_level(levels, options, known)
    places = {}
    for path, names in zip(paths, levels, strict=True):
        if len(names) > level:
            places[path[-1].folder] = path, [step for step in path if step.is_level][level]
    classes = natural_order({step.folder.name for _, step in places.values()})
    check_class_count(len(classes))
    if level:
        options.say(f"Taking the inner folders ({listed(classes, 3)}) for the classes, and the outer for recordings.")

    wrapper = _common_wrapper(places.values())
    kinds = {
        folder.prefix: (_role(path, own), own.folder.name, _group(top, path, own, wrapper))
        for folder, (path, own) in places.items()
    }
    found: dict[Role, list[tuple[File, str, str]]] = defaultdict(list)
    others = [file.path for file in top.files.values() if is_image(file)]
    for folder in top.folders:
        if not has_images(folder):
            others.append(folder.prefix)
            continue
        for file in folder.walk():
            if is_image(file) and (kind := kinds.get(file.path[: file.path.rfind("/") + 1])):
                found[kind[0]].append((file, *kind[1:]))
            else:
                others.append(file.path)
    if others:
        options.say(f"Leaving out what is no picture in a class's folder: {listed(others, 3)}.")
    name, splits = top.prefix or "the class folders", {}
    for role, rows in found.items():
        files, labels, groups = zip(*rows, strict=True)
        splits[role] = FolderSplit(name, list(files).copy, np.array(labels).copy, np.array(groups, object).copy)
    return StoredDataset(splits)


def _paths(folder: Folder, above: _Path) -> Iterator[_Path]:
    """To each folder below `folder` that has pictures of its own."""
    pictured = list(filter(has_images, folder.folders))
    names, is_loose = {inner.name for inner in pictured}, has_loose_images(folder)
    is_only, splits = len(pictured) == 1 and not is_loose, splits_among(names)
    leaves = {inner.name for inner in pictured if has_loose_images(inner)}
    # Beside loose pictures or recordings, `test` is no class.
    are_classes = not is_loose and not any(map(is_recording, names))
    for inner in pictured:
        name, is_leaf = inner.name, inner.name in leaves
        role = role_of(name) if name in splits or is_plain_role(name) else None
        if above:
            is_wrapper = is_only and (name == folder.name or _WRAPPER.fullmatch(name))
            is_level = not (is_wrapper or splits == names or (role and (not are_classes or (is_only and not is_leaf))))
        else:  # as `test/cat` or `more/cat` beside `cat`
            is_level = is_leaf or not {each.name for each in inner.folders} <= leaves
        path = (*above, _Step(inner, is_only, role, is_level))
        if is_leaf:
            yield path
        yield from _paths(inner, path)


def _class_level(paths: list[list[str]], options: Options, known: Collection[str]) -> int:
    """Which of the names in each path is the class's, from 0."""
    levels = [{path[level] for path in paths if len(path) > level} for level in range(max(map(len, paths)))]
    likeness = [
        common / len(names.union(known)) if 2 * (common := len(names.intersection(known))) > len(names) else 0
        for names in levels
    ]
    if any(likeness) and likeness.count(max(likeness)) == 1:
        return likeness.index(max(likeness))
    if chosen := chosen_level(options) or (options.like and options.like.preparation.class_level):
        require(1 <= chosen <= len(levels), f"there is no level {chosen} of folders; use 1 to {len(levels)}")
        return chosen - 1
    # Pictures that lie in no deeper folder would have no class.
    deepest = [level for level in range(len(levels)) if 2 * sum(len(path) > level for path in paths) >= len(paths)]
    named = [level for level in deepest if 2 * sum(map(is_recording, levels[level])) <= len(levels[level])]
    if not named:
        return 0
    first, *deeper = named
    unsplit = [path for path in paths if not any(map(is_plain_role, path[first + 1 :]))]
    rivals = [level for level in deeper if len(levels[level]) > 1 and _recurring(unsplit, first, level) >= 0.5]
    if first and not _recurring(paths, first - 1, first) and len(levels[first - 1]) > 1:
        rivals.append(first - 1)
    if rivals:
        readings = (
            f"{listed(natural_order(levels[level]), 3)} (give --label-column {level + 1})"
            for level in sorted([first, *rivals])
        )
        raise ClausewrightError(f"its classes could be the folders {', or '.join(readings)}")
    return first


def chosen_level(options: Options) -> int | None:
    """The folders of a path are counted as the columns of a row are."""
    return int(column) if (column := str(options.label_column)).isdecimal() and int(column) else None


def _recurring(paths: list[list[str]], outer: int, inner: int) -> float:
    """The share of the `inner` folders whose name is also found below an `outer` folder of another name."""
    owners = defaultdict(set)
    for path in paths:
        if len(path) > inner:
            owners[path[inner]].add(path[outer])
    counts = list(map(len, owners.values()))
    return sum(count for count in counts if count > 1) / max(sum(counts), 1)


def _role(path: _Path, own: _Step) -> Role:
    roles = {step.role for step in path if step.role and step is not own}
    require(len(roles) <= 1, f"{path[-1].folder.prefix} lies in two splits; rename one of its folders")
    return roles.pop() if roles else "train"


def _below(path: _Path, own: _Step) -> list[_Step]:
    return [step for step in path[path.index(own) + 1 :] if step.is_level and not step.role]


def _common_wrapper(places: Collection[tuple[_Path, _Step]]) -> str | None:
    """The name, such as `resized`, of a folder that has all the pictures of each class."""
    firsts = [_below(path, own)[:1] for path, own in places]
    names = {first[0].folder.name if first and first[0].is_only else "" for first in firsts}
    name = names.pop() if len(names) == 1 else ""
    return name if name and not is_recording(name) and not re.search(r"\d", name) else None


def _group(top: Folder, path: _Path, own: _Step, wrapper: str | None) -> str:
    """The folders above the class's, which other classes share, or else the first below it."""
    if outer := [step for step in path[: path.index(own)] if not step.role]:
        return outer[-1].folder.prefix.removesuffix("/")
    inner = next((step for step in _below(path, own) if step.folder.name != wrapper), None)
    if inner is None:
        return ""
    if _SESSION.fullmatch(inner.folder.name) or _SUBJECT.fullmatch(inner.folder.name):
        return top.prefix + "/".join(step.folder.name for step in path[: path.index(inner) + 1] if step is not own)
    return inner.folder.prefix.removesuffix("/")
