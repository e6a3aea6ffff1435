"""Those of most commands, and the helpers for declaring and reading any."""

import functools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from clausewright.errors import ClausewrightError, require

from ..command import Report

Decorator = Callable[[Callable[..., Report]], Callable[..., Report]]

PATH = click.Path(path_type=Path)

model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
data_argument = click.argument("data", type=PATH)
threads_option = click.option("--threads", type=int, help="CPU threads to use.  [default: every core]")
device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="Where to train."
)
model_output_option = click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
folder_output_option = click.option("-o", "--output", type=PATH, required=True, help="The folder to write in.")


def together(*options: Decorator) -> Decorator:
    """One decorator for all of these, which `--help` lists in this order."""
    return lambda function: functools.reduce(lambda inner, option: option(inner), reversed(options), function)


def refuse_options(reason: str, *names: str) -> None:
    """Refuses any of these parameters that the user gave, even with its default value."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) != ParameterSource.DEFAULT:
            negated = option.secondary_opts if context.params[option.name] is False else []
            raise ClausewrightError(f"{max(negated or option.opts, key=len)} {reason}; leave it out")


def options_for(subject: str, options: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` options that have a value. Any other that the user gave is refused, and not ignored."""
    refuse_options(f"is not for {subject}", *(name for name in options if name not in wanted))
    return {name: value for name, value in options.items() if name in wanted and value is not None}


def whole_numbers(option: str, text: str, advice: str, counts: Collection[int] | None = None) -> list[int]:
    """From such as 32x32 or 0,0,8,8. `counts` says how many there may be."""
    parts = re.split(r"\s*[x×,]\s*", text.strip().lower())
    require(
        (counts is None or len(parts) in counts) and all(part.isdecimal() and len(part) < 10 for part in parts),
        f"{option} is {text!r}; {advice}",
    )
    return list(map(int, parts))
