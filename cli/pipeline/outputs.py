"""The files that `fit` leaves beside the design, and their move into its folder."""

import glob
import json
from pathlib import Path

import msgspec

from clausewright import Composite, Dataset
from clausewright.atomic import atomic_files
from clausewright.console import Console
from clausewright.protection import MANIFEST, check_replaceable
from clausewright.trainer.curves import SizePoint, curve_paths, write_sizes

from ..command import Report
from ..goals.goal import Goal, Made
from ..reports import explain_model, score_report
from ..steps.coverage import coverage_report

MODEL_FILE, PAGE_FILE, SUMMARY_FILE = "model.safetensors", "report.html", "fit.json"


def check_folder(folder: Path, goal: Goal) -> None:
    """Refuses, before any training, to replace a file of the user's."""
    curves = (path for kind in ("sizes", "coverage") for path in curve_paths(folder / MODEL_FILE, kind))
    check_replaceable(*(folder / name for name in (MODEL_FILE, PAGE_FILE, SUMMARY_FILE, *goal.files)), *curves)


def write_reports(
    model: Composite,
    sizes: list[SizePoint],
    dataset: Dataset,
    data_name: str | None,
    checked: Report,
    made: Made,
    work: Path,
    sure_accuracy: float | None,
    threads: int | None,
    console: Console,
) -> Report:
    model.save(work / MODEL_FILE)
    write_sizes(sizes, work / MODEL_FILE)
    scores = score_report(model, dataset, threads, console, sure_accuracy=sure_accuracy)
    unsure = coverage_report(model, dataset, work / MODEL_FILE, threads) if sure_accuracy else Report({}, [])
    hardware = msgspec.structs.replace(made.hardware, facts=(*made.hardware.facts, ("Verified", checked.lines[0])))
    shown = dataset.test or dataset.train  # learned images give the page its patches, but no scores
    explain_model(
        console, model, work / PAGE_FILE, shown, data_name=data_name, sizes=sizes, hardware=hardware, threads=threads
    )
    verdict = {key: checked.fields[key] for key in ("passed", "mismatches")} | {"verification": checked.fields}
    fields = (
        made.report.fields | scores.fields | verdict | {"margin": model.margin, "sizes": msgspec.to_builtins(sizes)}
    )
    return Report(fields, [*scores.lines, *unsure.lines, "", *checked.lines, "", *made.report.lines])


def publish(report: Report, work: Path, folder: Path) -> Report:
    """No file of an earlier run stays, where it could be taken for this one's."""
    (work / MANIFEST).unlink()
    names = sorted(path.name for path in work.iterdir())
    fields = report.fields | {"model": folder / MODEL_FILE, "page": folder / PAGE_FILE, "files": names}
    with atomic_files(folder, stale=list(map(glob.escape, _earlier_files(folder))), costly=True) as staging:
        for name in names:
            (work / name).replace(staging / name)
        (staging / SUMMARY_FILE).write_text(json.dumps(fields, indent=1, default=lambda path: path.name) + "\n")
    work.rmdir()
    return Report(fields, [*report.lines, f"The model is {fields['model']}, and {fields['page']} explains it."])


class _Summary(msgspec.Struct):
    files: list[str]


def _earlier_files(folder: Path) -> list[str]:
    try:
        return msgspec.json.decode((folder / SUMMARY_FILE).read_bytes(), type=_Summary).files
    except (FileNotFoundError, ValueError, RecursionError):
        return []
