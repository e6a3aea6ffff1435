"""Results as text for people."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from msgspec import to_builtins

from clausewright import Composite
from clausewright.arrays import describe_shape
from clausewright.evaluation import Evaluation
from clausewright.views import HostView

from .command import Report, printable

if TYPE_CHECKING:
    from clausewright.trainer.compression.sizes import SizePoint

_LISTED_CLASSES = 20


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """The first `text_columns` are set to the left, and the numbers after them to the right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    ]


def evaluation_report(evaluation: Evaluation, images: str = "images") -> Report:
    lines = [
        f"Accuracy {evaluation.accuracy:.2%} on {evaluation.images:,} {images}, with {evaluation.clauses:,} clauses."
    ]
    if abs(evaluation.balanced_accuracy - evaluation.accuracy) >= 0.005:
        lines.append(f"With every class counted alike, it is {evaluation.balanced_accuracy:.2%}.")
    if evaluation.coverage < 1:
        rest = "" if evaluation.sure_accuracy is None else f", and {evaluation.sure_accuracy:.2%} right on the rest"
        lines.append(f"It is unsure of {1 - evaluation.coverage:.2%} of them{rest}.")
    scores, title = evaluation.per_class, "Class"
    if len(scores) > _LISTED_CLASSES:
        scores, title = tuple(sorted(scores, key=lambda score: score.accuracy)[:_LISTED_CLASSES]), "Hardest classes"
    rows: list[tuple[str, ...]] = [(s.name, f"{s.images:,}", f"{s.accuracy:.2%}") for s in scores]
    lines = [*table((title, "Images", "Accuracy"), rows), "", *lines]
    if len(evaluation.specialists) > 1:
        rows = [
            (s.name, f"{s.clauses:,}", f"{s.accuracy:.2%}", f"{100 * s.worth:+.2f}") for s in evaluation.specialists
        ]
        lines = [*table(("Specialist", "Clauses", "Alone", "Worth (points)"), rows), "", *lines]
    return Report(asdict(evaluation), lines)


def size_table(points: Sequence["SizePoint"]) -> list[str]:
    rows = [
        (
            f"{point.clauses:,}",
            f"{point.literals / point.clauses:.1f}",
            *("" if score is None else f"{score:.2%}" for score in (point.train_accuracy, point.test_accuracy)),
        )
        for point in points
    ]
    return table(("Clauses", "Literals", "Training", "Test"), rows, text_columns=0)


def model_report(model: Composite) -> Report:
    specialists, rows = [], []
    for specialist in model.specialists:
        clauses, view = specialist.clauses, specialist.view
        window = clauses.geometry.window_height, clauses.geometry.window_width
        literals, on_host = float(clauses.lengths.mean()), isinstance(view, HostView)
        specialists.append(
            {
                "name": specialist.name,
                "view": view.name,
                "host_view": on_host,
                "view_shape": clauses.geometry.shape,
                "window": window,
                "clauses": len(clauses),
                "literals_per_clause": literals,
                "multiplier": specialist.multiplier,
                "settings": specialist.settings,
            }
        )
        shapes = describe_shape(clauses.geometry.shape), describe_shape(window)
        sizes = f"{len(clauses):,}", f"{literals:.1f}", str(specialist.multiplier)
        rows.append((specialist.name, view.name + " (host)" * on_host, *shapes, *sizes))
    low, high = model.sum_bounds
    names = ", ".join(map(printable, model.class_names[:_LISTED_CLASSES])) + ", …" * (model.classes > _LISTED_CLASSES)
    fields = {
        "image_shape": model.image_shape,
        "class_names": model.class_names,
        "clauses": model.clause_count,
        "sum_bounds": model.sum_bounds,
        "margin": model.margin,
        "preparation": to_builtins(model.preparation),
        "specialists": specialists,
    }
    order = f", {model.preparation.channel_order.upper()}" * (model.image_shape[2] == 3)
    header = "Specialist", "View", "Bits", "Window", "Clauses", "Literals", "Multiplier"
    lines = [
        *([f"Input:   {model.capture.describe()}"] if model.capture else []),
        f"Images:  {describe_shape(model.image_shape)}{order}",
        f"Classes: {model.classes} ({names})",
        f"Clauses: {model.clause_count:,}, with class sums from {low:,} to {high:,}",
        *([f"Margin:  {model.margin:,}; with a smaller lead, it is unsure"] if model.margin else []),
        "",
        *table(header, rows, text_columns=2),
    ]
    return Report(fields, lines)
