"""The joint refit beside scikit-learn's softmax regression, on the same clauses: `python benchmarks/refit.py DATA`.

scikit-learn is handed the clauses' outputs. Our time starts from pixels, and ends with an integer model.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from clausewright import Composite, evaluate, load_dataset
from clausewright.arrays import Floats, Images
from clausewright.inference import Matcher, slice_views
from clausewright.parallel import batches
from clausewright.trainer import compress, load_recipe, train


def outputs(model: Composite, images: Images) -> Floats:
    matchers = [Matcher(specialist.clauses) for specialist in model.specialists]
    dense = np.empty((len(images), model.clause_count), np.float32)
    for batch in batches(len(images), 512):
        sliced = slice_views([specialist.view for specialist in model.specialists], images[batch])
        fired = np.concatenate([matcher.fired(planes) for matcher, planes in zip(matchers, sliced, strict=True)])
        dense[batch] = np.unpackbits(fired, axis=1, count=len(images[batch]), bitorder="little").T
    return dense


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    dataset = load_dataset(parser.parse_args().data)
    assert dataset.train and dataset.test
    team = train(dataset.train, replace(load_recipe("compact"), compress=None), clauses_per_class=100, epochs=3).model
    settings = {"bits": 8, "literals": 64, "rounds": 4, "refine": False, "augment": "none", "tail": False}
    compress(team, dataset.train[:512], quiet=True, **settings)  # compiles the kernels
    ours = compress(team, dataset.train, device="cpu", quiet=True, **settings)

    learned, tested = outputs(team, dataset.train.images), outputs(team, dataset.test.images)
    mean = learned.mean(0)
    learned -= mean  # which makes it converge several times sooner
    started = time.perf_counter()
    peer = LogisticRegression(C=0.01, tol=1e-3).fit(learned, dataset.train.labels)
    seconds = time.perf_counter() - started
    print(f"| {team.clause_count:,} clauses | Seconds | Test accuracy |\n|---|--:|--:|")
    print(f"| scikit-learn | {seconds:.1f} | {peer.score(tested - mean, dataset.test.labels):.1%} |")
    print(f"| Clausewright | {ours.seconds:.1f} | {evaluate(ours.model, dataset.test).accuracy:.1%} |")


if __name__ == "__main__":
    main()
