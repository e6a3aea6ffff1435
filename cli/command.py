"""What every command shares: `--json`, `--quiet`, one-line errors, and the common arguments."""

import functools
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from clausewright import ClausewrightError
from clausewright.console import Console
from clausewright.errors import require

PATH = click.Path(path_type=Path)
_INTERRUPTED = 130


@dataclass(frozen=True)
class Report:
    """A command's result, for programs and for people."""

    fields: dict[str, Any]
    lines: list[str]
    failed: bool = False


def command(function: Callable[..., Report]) -> click.Command:
    """Makes a command of `function`, which takes a `Console` and then its parameters."""

    @functools.wraps(function)
    def run(as_json: bool, quiet: bool, **parameters: Any) -> None:
        started = time.perf_counter()
        try:
            report = function(Console(quiet), **parameters)
        except (ClausewrightError, OSError, MemoryError, KeyboardInterrupt) as error:
            message = _describe(error)
            click.echo(f"Error: {message}", err=True)
            if as_json:
                click.echo(json.dumps({"error": message}))
            raise SystemExit(_INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1) from error
        fields = report.fields | {"seconds": round(time.perf_counter() - started, 3)}
        click.echo(json.dumps(fields, default=str) if as_json else "\n".join(report.lines))
        if report.failed:
            raise SystemExit(1)

    made = click.command(run)
    made.params += [
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        click.Option(["--quiet", "-q"], is_flag=True, help="Show no progress."),
    ]
    return made


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    message = " ".join(str(error).splitlines())
    return f"out of memory ({message})" if isinstance(error, MemoryError) else message


def check_not_input(output: Path, *inputs: Path | str | None) -> None:
    """Refuses an output that would replace an input, or one of a data folder's files."""
    if output.is_file():
        for source in filter(Path.exists, map(Path, filter(None, inputs))):
            inside = source.resolve() in output.resolve().parents and output.suffix not in (
                ".safetensors",
                ".toml",
            )
            require(not (output.samefile(source) or inside), f"{output} is an input; choose another output")


model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
data_argument = click.argument("data", type=PATH)
threads_option = click.option("--threads", type=int, help="CPU threads to use.  [default: every core]")
device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="Where to train."
)
