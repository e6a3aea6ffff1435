"""Writes the page that explains a model."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from clausewright import Composite, Split
from clausewright.console import Console
from clausewright.parallel import no_progress

from ..command import Report


def data_name(path: Path) -> str:
    """For a page that may be shared, so without the folders above it."""
    return path.resolve().name


def explain_model(console: Console, model: Composite, output: Path, data: Split | None, **options: Any) -> Report:
    """`write_explanation` with these `options`, a progress bar and a report."""
    from clausewright.export.explain.page import PASSES, write_explanation

    with nullcontext(no_progress) if data is None else console.bar("Explaining", PASSES * len(data)) as progress:
        page = write_explanation(model, output, data, progress=progress, **options)
    lines = [
        f"Wrote {output} ({page.bytes / 1e6:.2f} MB), with {page.clauses_drawn:,} of {page.clauses:,} clauses drawn."
    ]
    if data is None:
        lines.append("With DATA, it would also show real patches, worked examples and scores.")
    elif not page.images:
        lines.append("It gives no accuracy, because the model learned or was tuned on all of this data.")
    return Report(asdict(page) | {"page": output}, lines)
