"""Renders the templates, and keeps a user's text as text in C."""

import re
import string
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .expressions import linear
from .tables import Table

if TYPE_CHECKING:
    import jinja2

_PLAIN = frozenset((string.ascii_letters + string.digits + " !#%&()+,-.:;<=>[]^_{|}~").encode())
_LONGEST_STRING = 4095  # that C99 promises
_LONGEST_NAME = 40
_LINE = 116


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.j2").render(values)


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def quoted(text: str) -> str:
    """Safe in a comment too: no quote, backslash, `?`, `*` or `/` is left. Octal escapes end after three digits."""
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in utf8(text)) + '"'


def c_string(text: str) -> str:
    if len(utf8(text)) <= _LONGEST_STRING:
        return quoted(text)
    return "(const char[]){" + "".join(f"'\\{byte:o}'," for byte in utf8(text)) + "0}"


def identifiers(names: Sequence[str]) -> list[str]:
    """For the ends of macros' names. Where capitals and digits do not tell a name, its checksum follows them.

    So none depends on its place in `names`, and retraining cannot hand one name's identifier to another.
    """
    words = ["_".join(re.findall(r"[A-Za-z0-9]+", name)).upper() for name in names]
    uses, seen, found = Counter(words), Counter[str](), []
    for name, word in zip(names, words, strict=True):
        if (
            uses[word] > 1
            or not 0 < len(word) <= _LONGEST_NAME
            or not re.fullmatch(r"\w(.*[\w)\]])?", name, re.ASCII)
            or not name.isascii()
        ):
            word = f"{word[:_LONGEST_NAME].rstrip('_')}_x{zlib.crc32(utf8(name)):08X}".lstrip("_")
        seen[word] += 1  # two columns may have the very same name
        found.append(word if seen[word] == 1 else f"{word}_n{seen[word]}")
    return found


def _initialiser(table: Table) -> str:
    items = list(map(str, table.items.tolist()))
    count = _LINE // (max(map(len, items)) + 1)
    return ",\n".join("    " + ",".join(items[start : start + count]) for start in range(0, len(items), count))


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        quoted=quoted, c_string=c_string, identifiers=identifiers, initialiser=_initialiser, hex="0x{:X}u".format
    )
    environment.globals.update(linear=linear, zip=zip)
    return environment
