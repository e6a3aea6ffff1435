"""The roles of a data set's splits, and the names that stand for them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

Role = Literal["train", "validation", "test"]
ROLES: tuple[Role, ...] = ("train", "validation", "test")

_SPELLINGS: dict[Role, str] = {"train": "train(ing)?", "validation": "val(id|idation)?|dev", "test": "t10k|test(ing)?"}
_EMPTY_WORDS = re.compile(
    f"({'|'.join(_SPELLINGS.values())})(set|data)?|(set|split|image|img|picture|photo)s?|data(set)?"
)


def role_of(name: str) -> Role | None:
    """The split that a name such as `Training`, `seg_test` or `mnist_val.csv` stands for."""
    words = _spaced(name)
    roles = [role for role in ROLES if re.search(f"(?<![a-z])({_SPELLINGS[role]})(set|data)?(?![a-z])", words)]
    return roles[0] if len(roles) == 1 else None


def is_plain_role(name: str) -> bool:
    """Whether it names a split and says no more, as `test` and `Test images` do, but not `test2` or `test_positive`."""
    return role_of(name) is not None and all(map(_EMPTY_WORDS.fullmatch, re.findall(r"[^\W_]+", _spaced(name))))


def splits_among(names: Iterable[str]) -> set[str]:
    """Those that differ from another in their role alone, as `seg_train` and `seg_test` do."""
    alike = defaultdict(set)
    for name in filter(role_of, names):
        words = re.findall(r"[^\W\d_]+", _spaced(name))
        alike[tuple(word for word in words if not _EMPTY_WORDS.fullmatch(word))].add(name)
    return {name for group in alike.values() if len(set(map(role_of, group))) > 1 for name in group}


def _spaced(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
