"""Describes a model, as `info` does."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import to_builtins

from clausewright import Composite
from clausewright.arrays import describe_shape
from clausewright.provenance import USES
from clausewright.views import HostView

from ..command import Report, printable
from ..text import table

_LISTED_CLASSES = 20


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
    (low, high), record = model.sum_bounds, model.provenance
    names = ", ".join(map(printable, model.class_names[:_LISTED_CLASSES])) + ", …" * (model.classes > _LISTED_CLASSES)
    fields = {
        "image_shape": model.image_shape,
        "class_names": model.class_names,
        "clauses": model.clause_count,
        "sum_bounds": model.sum_bounds,
        "margin": model.margin,
        "preparation": to_builtins(model.preparation),
        "priors": model.specialists[0].settings.get("priors", "equal"),
        "provenance": record and {use: len(getattr(record, use)) for use in USES} | {"is_complete": record.is_complete},
        "specialists": specialists,
    }
    order = f", {model.preparation.channel_order.upper()}" * (model.image_shape[2] == 3)
    header = "Specialist", "View", "Bits", "Window", "Clauses", "Literals", "Multiplier"
    lines = [
        *([f"Input:   {model.capture.describe()}"] if model.capture else []),
        *([f"Table:   {printable(layout.describe())}"] if (layout := model.preparation.layout) else []),
        f"Images:  {describe_shape(model.image_shape)}{order}",
        *([f"Pixels:  {model.preparation.describe_pixel_range()}"] if model.preparation.pixel_range else []),
        *([f"Groups:  by {printable(pattern)} in file names"] if (pattern := model.preparation.group_pattern) else []),
        f"Classes: {model.classes} ({names})",
        f"Clauses: {model.clause_count:,}, with class sums from {low:,} to {high:,}",
        *([f"Margin:  {model.margin:,}; with a smaller lead, it is unsure"] if model.margin else []),
        *(["Priors:  as in its training data"] if fields["priors"] == "data" else []),
        *([f"Data:    {record.describe()}"] if record else []),
        "",
        *table(header, rows, text_columns=2),
    ]
    return Report(fields, lines)


def save_and_describe(model: Composite, output: Path, notes: Sequence[str] = ()) -> Report:
    model.save(output)
    report = model_report(model)
    return Report(report.fields | {"model": output}, [*report.lines, "", *notes, f"Saved {output}."])
