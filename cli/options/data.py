"""The options that say how DATA is read, for the commands that start a model."""

import functools
from collections.abc import Callable
from typing import Any

import click

from clausewright.console import Console

from ..command import Report
from .common import whole_numbers

Reading = dict[str, Any]
"""The keywords of `load_dataset`."""

_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "size": (
        "--size",
        {"metavar": "WxH", "help": "Of the model's images.  [default: the pictures' own up to 64x64, else 32x32]"},
    ),
    "resize": (
        "--resize",
        {"type": click.Choice(["crop", "stretch", "pad"]), "help": "For other proportions.  [default: crop]"},
    ),
    "grey": ("--grey/--colour", {"help": "One channel or three.  [default: grey if every picture is]"}),
    "channel_order": (
        "--channel-order",
        {"type": click.Choice(["rgb", "bgr"]), "help": "Of arrays, and of a device's pixels.  [default: rgb]"},
    ),
    "camera": ("--camera", {"metavar": "WxH:FORMAT", "help": "The device takes such frames, as in 320x240:rgb565be."}),
    "crop": ("--crop", {"metavar": "LEFT,TOP,W,H", "help": "The part of a frame to use.  [default: the middle]"}),
    "table": ("--table", {"is_flag": True, "help": "Rows of numbers are readings, even if they look like pixels."}),
    "label_column": (
        "--label-column",
        {"metavar": "NAME", "help": "A CSV's labels: a name, or a number from 1. Or the level of class folders."},
    ),
    "ignore_columns": ("--ignore-column", {"metavar": "NAME", "multiple": True, "help": "It may be repeated."}),
    "keep_columns": (
        "--keep-column",
        {"metavar": "NAME", "multiple": True, "help": "Learn from it, though it looks like a counter or a time."},
    ),
    "group_column": ("--group-column", {"metavar": "NAME", "help": "Rows that share its value are never split up."}),
    "group_pattern": (
        "--group-pattern",
        {"metavar": "REGEX", "help": "Files whose names give the same match are never split up."},
    ),
    "independent": (
        "--independent",
        {"is_flag": True, "help": "Pictures that look alike, or rows that follow each other, may be split up."},
    ),
}


def data_options(function: Callable[..., Report]) -> Callable[..., Report]:
    """Goes below `@command`, and gives `function` one keyword, `reading`, for `load_dataset(data, **reading)`."""

    @functools.wraps(function)
    def run(console: Console, **parameters: Any) -> Report:
        given = {name: value for name in _OPTIONS if (value := parameters.pop(name)) not in (None, ())}
        if "size" in given:
            sides = whole_numbers("--size", given["size"], "give WIDTHxHEIGHT, such as 32x32", (1, 2))
            given["size"] = sides[-1], sides[0]
        if "crop" in given:
            given["crop"] = crop_numbers(given["crop"])
        return function(console, reading=given | {"console": console}, **parameters)

    for name, (flags, settings) in reversed(_OPTIONS.items()):
        click.option(flags, name, default=() if settings.get("multiple") else None, **settings)(run)
    return run


def crop_numbers(text: str) -> tuple[int, int, int, int]:
    left, top, width, height = whole_numbers("--crop", text, "give LEFT,TOP,WIDTH,HEIGHT, such as 40,0,240,240", (4,))
    return left, top, width, height
