"""Tables for a terminal."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import to_builtins

from clausewright import Composite, Dataset, Split, evaluate
from clausewright.arrays import Images, describe_shape
from clausewright.console import Console
from clausewright.datasets.labels import listed
from clausewright.errors import require
from clausewright.evaluation import Evaluation, describe_interval
from clausewright.parallel import no_progress
from clausewright.provenance import USES
from clausewright.views import HostView

from .command import Report, printable

if TYPE_CHECKING:
    from clausewright.hdl.boards import Build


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


# MERGED describing: Describes a model, as `info` does.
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


# MERGED scoring: Scores a model, its classes and its specialists.
def score_report(
    model: Composite,
    dataset: Dataset,
    threads: int | None,
    console: Console,
    *,
    sure_accuracy: float | None = None,
    coverage: float | None = None,
) -> Report:
    """With the verdict on the goal for which a margin was fitted, if there was one."""
    test, goal = dataset.test, sure_accuracy or coverage
    if not test or not model.unseen(test):
        lines = [f"There is no accuracy to report: {_why_no_score(dataset)}."]
        lines += [f"So the goal of {goal:.1%} was met only on the images that chose the margin."] if goal else []
        return Report({"clauses": model.clause_count} | ({"goal_met": None} if goal else {}), lines)
    with console.bar("Evaluating", len(test)) as progress:
        evaluation = evaluate(model, test, threads=threads, progress=progress)
    report = evaluation_report(model, evaluation)
    if not goal:
        return report
    name, reached = (
        ("accuracy when sure", evaluation.sure_accuracy) if sure_accuracy else ("coverage", evaluation.coverage)
    )
    is_met = reached is not None and reached >= goal
    found = "it is never sure" if reached is None else f"it is {reached:.2%}"
    verdict = (
        f"The goal of {goal:.1%} {name} was {'met' if is_met else 'missed'}: on the {evaluation.measured_on} {found}."
    )
    return Report(report.fields | {"goal_met": is_met}, [*report.lines, verdict])


def _why_no_score(dataset: Dataset) -> str:
    if test := dataset.test:
        return (
            f"all {len(test):,} test {test.noun} repeat ones that the model learned or was tuned on; test on others, "
            "or train with --independent if they only look alike"
        )
    return (dataset.train and dataset.train.lack_of_groups()) or "the data has no test split"


def evaluation_report(model: Composite, evaluation: Evaluation) -> Report:
    scores, title = evaluation.per_class, "Class"
    if len(scores) > _LISTED_CLASSES:
        scores, title = tuple(sorted(scores, key=lambda score: score.accuracy)[:_LISTED_CLASSES]), "Hardest classes"
    rows = [(s.name, f"{s.images:,}", f"{s.accuracy:.2%}", describe_interval(s.interval)) for s in scores]
    header = title, evaluation.scored.noun.capitalize(), "Accuracy", "95% interval"
    lines = [*table(header, rows), "", *_summary(model, evaluation)]
    if len(evaluation.specialists) > 1:
        rows = [
            (s.name, f"{s.clauses:,}", f"{s.accuracy:.2%}", f"{100 * s.worth:+.2f}") for s in evaluation.specialists
        ]
        lines = [*table(("Specialist", "Clauses", "Alone", "Worth (points)"), rows), "", *lines]
    figures: dict[str, Any] = {each.name: getattr(evaluation, each.name) for each in fields(evaluation) if each.repr}
    return Report(to_builtins(figures), lines)


def _summary(model: Composite, evaluation: Evaluation) -> list[str]:
    lines, noun = [f"The model has {evaluation.clauses:,} clauses.", evaluation.describe()], evaluation.scored.noun
    if abs(evaluation.balanced_accuracy - evaluation.accuracy) >= 0.005:
        lines.append(
            f"With every class counted alike, it is {evaluation.balanced_accuracy:.2%} "
            f"({describe_interval(evaluation.balanced_accuracy_interval)}), "
            f"and guessing scores {1 / len(evaluation.per_class):.1%}."
        )
    if evaluation.coverage < 1:
        lines.append(f"It is unsure of {1 - evaluation.coverage:.2%} of them, which count as wrong.")
    if evaluation.coverage < 1 and evaluation.sure_accuracy_interval:
        interval = describe_interval(evaluation.sure_accuracy_interval)
        lines.append(f"Where it is sure, it is {evaluation.sure_accuracy:.2%} right ({interval}).")
    scored = {score.name for score in evaluation.per_class}
    if missing := [name for name in model.class_names if name not in scored]:
        lines.append(f"There are no {noun} of {listed(missing, 5)} among them, so the score says nothing of those.")
    if evaluation.left_out:
        lines.append(f"{evaluation.left_out:,} more {noun} are left out, as the model has seen them or their repeats.")
    if not (model.provenance and model.provenance.is_complete):
        lines.append(f"The model has no full record of what it learned, so it may have learned some of these {noun}.")
    return lines


# MERGED explaining: Writes the page that explains a model.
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


# MERGED verifying: Checks the Verilog or the C against the model.
def verify_verilog(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    port = options.get("port")
    with console.bar("Simulating" if port is None else "Classifying", len(images)) as progress:
        result = sim.verify(model, images, target="verilog", progress=progress, **options)
    assert isinstance(result, sim.Verification)
    place = (
        f"in {result.simulator.capitalize().replace('Cxxrtl', 'CXXRTL')}" if port is None else f"on the board at {port}"
    )
    lines = [*result.design_faults, *map(str, result.first_mismatches), result.verdict(place)]
    if result.cycles_per_image is not None:
        gates = f", as a netlist for the {result.netlist}," if result.netlist else ","
        predicted = result.predicted_cycles_per_image
        lines.append(
            f"The {result.core} core, of width {result.width}{gates} took {result.cycles_per_image:,} clocks an image "
            f"at full rate, {'as' if predicted == result.cycles_per_image else f'and NOT the {predicted:,}'} predicted."
        )
    if port is None and not result.verilog_simulated:
        remedy = "run it in WSL" if os.name == "nt" else "use --simulator cxxrtl, which needs a C++ compiler"
        lines.append(f"The Verilog itself was not simulated, only the Amaranth design; for that, {remedy}.")
    return Report(asdict(result), lines, failed=not result.passed)


def verify_c(console: Console, model: Composite, images: Images, **options: Any) -> Report:
    from clausewright import sim

    with console.bar("Running the C", len(images)) as progress:
        result = sim.verify(model, images, target="c", progress=progress, **options)
    assert isinstance(result, sim.CVerification)
    return Report(asdict(result), result.lines(), failed=not result.passed)


# MERGED building: Builds for a board, or with no folder only estimates.
_ONLY_ESTIMATES = "These are estimates: nothing was built."


def build_for_fpga(
    console: Console,
    model: Composite,
    board: str,
    folder: Path | None,
    seed: int,
    timeout: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.hdl import boards

    if folder is None:
        plan = boards.estimate(model, board, **options)
        return Report(msgspec.to_builtins(plan), [*plan.lines(), _ONLY_ESTIMATES])
    return bitstream_report(
        boards.build(model, board, folder, seed=seed, timeout=timeout, say=console.say, **options), folder
    )


def bitstream_report(made: "Build", folder: Path) -> Report:
    places = {"bitstream": folder / made.bitstream, "flash_image": folder / made.flash_image}
    fields = msgspec.to_builtins(made) | places | {"flash_command": made.flash_command(folder)}
    return Report(fields, made.summary(folder))


def build_for_microcontroller(
    model: Composite,
    board: str,
    folder: Path | None,
    flash: str | None = None,
    ram: str | None = None,
    clock: float | None = None,
    **options: Any,
) -> Report:
    from clausewright.export.c.microcontrollers import find_microcontroller
    from clausewright.sim.c import build_c, measure_c

    device = find_microcontroller(board, flash, ram, clock)
    if folder is None:
        plan = measure_c(model, device, estimate=True, **options)
        return Report(asdict(plan), [*plan.lines(), _ONLY_ESTIMATES])
    made = build_c(model, device, folder, **options)
    return Report(asdict(made), [*made.lines(), f"The C and this report are in {folder}."])


# MERGED exporting: Writes a model as masks, Verilog or C.
def export_masks(model: Composite, folder: Path) -> Report:
    from clausewright.export import write_masks

    return _exported(model, folder, write_masks(model, folder), {"host_views": []}, [])


def export_verilog(model: Composite, folder: Path, **options: Any) -> Report:
    from clausewright.hdl import read_design, write_verilog
    from clausewright.hdl.bundle import absent_views
    from clausewright.hdl.verilog import DEFAULT_NAME

    with _garbage_left():
        files = write_verilog(model, folder, **options)
    design, fed = read_design(folder, options.get("name", DEFAULT_NAME)), [view.name for view in model.host_views]
    core, width, cycles = design.shape.kind, design.shape.width, design.ports.cycles_per_image
    lines = [f"It is the {core} core, of width {width}, and takes {cycles:,} clocks an image."]
    if fed:
        lines.append(f"The core does not compute these views; a host must feed it their bits: {', '.join(fed)}.")
    if absent := absent_views(model):
        lines.append(f"There is no bench, because its vectors need views that are not installed: {', '.join(absent)}.")
    fields = {"host_views": fed, "core": core, "width": width, "cycles_per_image": cycles}
    return _exported(model, folder, files, fields, lines)


def export_c(
    model: Composite,
    folder: Path,
    target: str,
    board: str | None = None,
    flash: str | None = None,
    ram: str | None = None,
    **naming: Any,
) -> Report:
    from clausewright.export.c import write_arduino, write_c
    from clausewright.export.c.microcontrollers import find_microcontroller

    fed = [view.name for view in model.host_views]
    fields: dict[str, Any] = {"host_views": fed}
    lines = [f"The C does not compute these views; its caller must feed it their bits: {', '.join(fed)}."] * bool(fed)
    if board is None:
        require(flash is None and ram is None, "--flash and --ram are a microcontroller's; name it with --board")
    else:
        from clausewright.sim.c import measure_c

        measured = measure_c(model, find_microcontroller(board, flash, ram), **naming)
        fields, lines = fields | asdict(measured), lines + measured.lines()
    return _exported(
        model, folder, (write_c if target == "c" else write_arduino)(model, folder, **naming), fields, lines
    )


@contextmanager
def _garbage_left() -> Iterator[None]:
    """Amaranth leaves millions of objects, and a command that is about to end need not take a second to free them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now old, and so wait for a full collection
        gc.enable()


def _exported(model: Composite, folder: Path, files: list[Path], fields: dict[str, Any], lines: list[str]) -> Report:
    wrote = f"Wrote {', '.join(file.name for file in files)} in {folder}."
    return Report({"files": files, "clauses": model.clause_count} | fields, [wrote, *lines])
