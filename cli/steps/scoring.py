"""Scores a model, its classes and its specialists."""

from dataclasses import asdict

from clausewright import Composite, Dataset, evaluate
from clausewright.console import Console
from clausewright.evaluation import Evaluation

from ..command import Report
from ..text import table

_LISTED_CLASSES = 20


def score_report(model: Composite, dataset: Dataset, threads: int | None, console: Console) -> Report:
    if not dataset.test:
        return Report(
            {"clauses": model.clause_count}, ["The data has no test split, so there is no accuracy to report."]
        )
    with console.bar("Evaluating", len(dataset.test)) as progress:
        images = "held-out images" if dataset.held_out_from else "test images"
        return evaluation_report(evaluate(model, dataset.test, threads=threads, progress=progress), images)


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
