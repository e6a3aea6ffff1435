"""Lays the results out as Markdown."""

import re
from pathlib import Path

import numpy as np
from environments import PEERS
from rows import ROWS, Row
from timing import Result

from clausewright.files import atomic_file

OURS = "Clausewright"
FIGURES = {"train": "Training", "predict": "Prediction", "one": "Prediction of one image"}
START, END = "<!-- benchmarks/peers writes from here -->", "<!-- to here -->"
Results = dict[str, dict[str, Result]]
"""By row, then by side."""


def sides_of(row: Row) -> list[str]:
    """Training from blank takes a peer minutes, so only the reference library does it."""
    return [OURS, *PEERS] if row.warm_up else [OURS, "tmu"]


def summary(result: Result, ours: Result | None) -> str:
    if "why_not" in result:
        return result["why_not"]
    parts = [f"{key} {_cell(result, key)}" for key in FIGURES if key in result]
    if ours:
        parts.append(f"{_share(result, ours['labels']):.1%} right, {_share(result, ours['answers']):.1%} as ours")
    return "; ".join(parts)


def write_tables(results: Results, page: Path) -> str:
    warmed = {row.title: results[name] for name, row in ROWS.items() if row.warm_up}
    parts = [f"### {title}\n\n{_times(warmed, key)}" for key, title in FIGURES.items()]
    parts += [_absences(warmed), f"### The same answers\n\n{_answers(warmed)}"]
    parts.append(f"### Training from blank\n\n{_from_blank(results['blank'])}")
    text = "\n\n".join([START, *filter(None, parts), END])
    before, _, after = re.split(f"{START}|{END}", page.read_text(encoding="utf-8"))
    with atomic_file(page) as path:
        path.write_text(before + text + after, encoding="utf-8")
    return text


def _times(rows: Results, key: str) -> str:
    lines = []
    for title, sides in rows.items():
        peers = {name: sides[name][key][0] for name in PEERS if key in sides[name]}
        fastest = min(peers, key=peers.__getitem__, default=None)
        cells = [_cell(sides[name], key, bold=name == fastest) for name in (OURS, *PEERS)]
        lines.append([title, *cells, _ratio(peers[fastest] / sides[OURS][key][0]) if fastest else "–"])
    return _table(["Work", OURS, *PEERS, "Ratio"], lines)


def _answers(rows: Results) -> str:
    lines = []
    for title, sides in rows.items():
        ours = sides[OURS]
        same = [_same(sides[name], ours["answers"]) for name in PEERS]
        lines.append([title, f"{_share(ours, ours['labels']):.1%}", *same])
    return _table(["Work", "Our accuracy", *PEERS], lines)


def _from_blank(sides: dict[str, Result]) -> str:
    ours, theirs = sides[OURS], sides["tmu"]
    if "why_not" in theirs:
        return f"tmu was not measured: {theirs['why_not']}."
    seconds = [np.prod(side["train"]) for side in (ours, theirs)]
    accuracies = [f"{_share(side, ours['labels']):.1%}" for side in (ours, theirs)]
    row = ROWS["blank"]
    lines = [
        [f"{row.timed:,} images, {row.recipe.epochs} epochs", *map(_time, seconds), _ratio(seconds[1] / seconds[0])],
        [f"Accuracy on {row.tests:,} test images", *accuracies, ""],
    ]
    return _table(["5×5 thermometer", OURS, "tmu", "Ratio"], lines)


def _absences(rows: Results) -> str:
    reasons = {
        (name, result["why_not"]) for row in rows.values() for name, result in row.items() if "why_not" in result
    }
    return "\n".join(f"- A dash for {name}: {why}." for name, why in sorted(reasons))


def _share(result: Result, expected: list[int]) -> float:
    return float(np.mean(np.equal(result["answers"], expected[: len(result["answers"])])))


def _same(result: Result, expected: list[int]) -> str:
    count = len(result.get("answers", ()))
    return f"{round(_share(result, expected) * count):,} of {count:,}" if count else "–"


def _cell(result: Result, key: str, bold: bool = False) -> str:
    if key not in result:
        return "–"
    seconds, count = result[key]
    return f"{'**' * bold}{_time(seconds)}{'**' * bold} ({count:,})"


def _time(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if rounded >= 1 else ("ms", 1e3) if rounded >= 1e-3 else ("µs", 1e6)
    return f"{rounded * scale:#.3g}".rstrip(".") + f" {unit}"


def _ratio(ratio: float) -> str:
    return f"**{ratio:,.{int(ratio < 10)}f}×**"


def _table(head: list[str], lines: list[list[str]]) -> str:
    rows = [f"| {' | '.join(line)} |" for line in (head, *lines)]
    return "\n".join([rows[0], "|---" + "|--:" * (len(head) - 1) + "|", *rows[1:]])
