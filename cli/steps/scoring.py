"""Scores a model, its classes and its specialists."""

from dataclasses import fields
from typing import Any

from msgspec import to_builtins

from clausewright import Composite, Dataset, evaluate
from clausewright.console import Console
from clausewright.datasets.labels import listed
from clausewright.evaluation import Evaluation, describe_interval

from ..command import Report
from ..text import table

_LISTED_CLASSES = 20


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
