"""The roles of a data set's splits, and the names that stand for them."""

import re
from typing import Literal

Role = Literal["train", "validation", "test"]
ROLES: tuple[Role, ...] = ("train", "validation", "test")

_SPELLINGS: dict[Role, str] = {"train": "train(ing)?", "validation": "val(id|idation)?|dev", "test": "t10k|test(ing)?"}


def role_of(name: str) -> Role | None:
    """The split that a name such as `Training`, `seg_test` or `mnist_val.csv` stands for."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    roles = [role for role in ROLES if re.search(f"(?<![a-z])({_SPELLINGS[role]})(set|data)?(?![a-z])", words)]
    return roles[0] if len(roles) == 1 else None
