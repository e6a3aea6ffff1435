"""Opens the data set at a path, and reads its splits as they are stored."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Integers
from ..atomic import PathLike
from ..errors import naming, require
from .dataset import Split
from .digits import load_digits
from .finding import Finder
from .labels import ClassNames, as_labels, check_class_names, find_classes, indices_by_name, indices_into, listed
from .named import NAMES, SOURCES, fetch, known_name
from .options import COLUMN_OPTIONS, Options
from .preparing import Preparer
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
    for role in sorted(roles, key=ROLES.index):
        content = stored.splits[role].content()
        with ExitStack() as place:
            if not isinstance(content, list):  # a picture's path says enough
                place.enter_context(naming(stored.splits[role].name))
            images, table, counts = preparer.prepare(content)
            own, sources, groups = (
                each if each is None or counts is None else each.repeat(counts)
                for each in (labels[role], _sources(stored.splits[role], content), stored.splits[role].groups())
            )
            assert own is not None
            splits[role] = Split(images, own, names, preparer.preparation, table, sources, groups)
    return splits


def _sources(split: StoredSplit, content: Content) -> Array | None:
    return np.array([file.path for file in content], object) if isinstance(content, list) else split.sources()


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
