"""A folder of pictures for each class."""

from collections import defaultdict
from functools import partial

import numpy as np

from ..errors import require
from .files import File, Folder
from .labels import check_class_count, listed
from .options import Options
from .roles import Role, role_of
from .stored import StoredDataset, StoredSplit
from .suffixes import IMAGE_SUFFIXES


def is_image(file: File) -> bool:
    return file.suffix in IMAGE_SUFFIXES


def has_images(folder: Folder) -> bool:
    """At any depth."""
    return any(map(is_image, folder.walk()))


def may_hold_classes(folder: Folder) -> bool:
    """As against holding the pictures of one class."""
    return len(folder.folders) >= 2 or not any(map(is_image, folder.files.values()))


def open_class_folders(top: Folder, options: Options) -> StoredDataset:
    """A class's pictures may be in deeper folders, which may be named for the splits."""
    check_class_count(len(top.folders))
    files: dict[Role, list[File]] = defaultdict(list)
    labels: dict[Role, list[str]] = defaultdict(list)
    others = [file.path for file in top.files.values() if is_image(file)]
    for folder in top.folders:
        if not has_images(folder):
            others.append(folder.prefix)
            continue
        for role, part in _parts(folder):
            for file in part.walk():
                if is_image(file):
                    files[role].append(file)
                    labels[role].append(folder.name)
                else:
                    others.append(file.path)
    if others:
        options.say(f"Leaving out what is no picture in a class's folder: {listed(others, 3)}.")
    name = top.prefix or "the class folders"
    return StoredDataset(
        {role: StoredSplit(name, found.copy, partial(np.array, labels[role])) for role, found in files.items()}
    )


def _parts(folder: Folder) -> list[tuple[Role, Folder]]:
    parts = [(role, inner) for inner in folder.folders if (role := role_of(inner.name))]
    if len({role for role, _ in parts}) < 2:
        return [("train", folder)]
    require(
        len(parts) == len(folder.folders)
        and not any(map(is_image, folder.files.values()))
        and not any(may_hold_classes(inner) and inner.folders for _, inner in parts),
        f"{folder.prefix} looks like a data set of its own, and not like a class; give that folder",
    )
    return parts
