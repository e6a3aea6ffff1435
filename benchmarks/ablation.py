"""What each part of the default recipe is worth: `python benchmarks/ablation.py DATA [--rows NAME…]`.

Every model learns from nine tenths of the training images, and is scored on the rest. The test split is not read.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from msgspec import structs

from clausewright import Composite, Split, evaluate, load_dataset
from clausewright.trainer import Recipe, compress, load_recipe, train

PAPER_VIEWS = ["thermometer", "adaptive-gaussian", "adaptive-mean"]


def variants(learned: Split) -> dict[str, Callable[[], Composite]]:
    compact = replace(load_recipe("compact"), sized_for=None)
    own, settings = compact.specialists, structs.asdict(compact.compress)

    teams: dict[str, Composite] = {}

    def team(*specialists: Any) -> Composite:
        if (key := repr(specialists)) not in teams:
            teams[key] = train(learned, Recipe(specialists), quiet=True).model
        return teams[key]

    def compressed(specialists: Any = own, **changes: Any) -> Callable[[], Composite]:
        return lambda: compress(team(*specialists), learned, tail=False, quiet=True, **settings | changes).model

    def sharing(views: list[str], window: int) -> list[Any]:
        clauses = own[0].clauses_per_class * len(own) // len(views)
        return [own[0].resized(clauses).changed(name=view, view=view, window=window) for view in views]

    return {
        "vote": lambda: team(*own),
        "refit": compressed(clauses=None, refine=False, literals=64),
        "pruned": compressed(refine=False),
        "default": compressed(),
        "no-augmentation": compressed([each.changed(augment="none") for each in own], augment="none"),
        "paper-views": compressed(sharing(PAPER_VIEWS, 5)),
        "edges-only": compressed(sharing(["edges"], 3)),
        "2-bits": compressed(bits=2),
        "twins": compressed(twins=True),
        "small-team": compressed([each.resized(20) for each in own], clauses=None),
        "grown": compressed([each.resized(20) for each in own]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--rows", nargs="+", metavar="NAME")
    arguments = parser.parse_args()
    training = load_dataset(arguments.data).train
    assert training
    learned, held_out = training.hold_out(0.1)
    makers = variants(learned)
    print("| Row | Clauses | Accuracy |\n|---|--:|--:|")
    for name in arguments.rows or makers:
        score = evaluate(makers[name](), held_out)
        print(f"| {name} | {score.clauses:,} | {score.accuracy:.1%} |", flush=True)


if __name__ == "__main__":
    main()
