"""Puts the page's data, styles and scripts into one file that can load nothing else."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

_SCRIPTS = ("dom", "drawing", "card", "ledger", "decision", "chart", "scores", "page")


def render(data: dict[str, Any]) -> bytes:
    style, script = _asset("page.css"), "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no name can close the element that holds the data.
    text = json.dumps(msgspec.to_builtins(data), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=text).encode()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
