"""The estimators beside a random forest and logistic regression, on tables: `python benchmarks/tables.py`.

Every table is cut in two. The defaults were chosen by cross-validation within one half. This runs five-fold
cross-validation on all rows, and scores only the other half.
"""

import time
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clausewright.trainer import CompositeClassifier, TsetlinClassifier

ROWS = 3000


def tables() -> dict[str, tuple[Any, Any]]:
    random = np.random.default_rng(0)
    patients, progress = datasets.load_diabetes(return_X_y=True)
    moons, moon = datasets.make_moons(ROWS, noise=0.25, random_state=0)
    readings = random.random((ROWS, 12))
    high = readings.T > 0.5
    rules = (high[0] ^ high[1]) & (readings[:, 2] > 0.2) | high[3] & high[4] & high[5]
    return {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "diabetes": (patients, progress > np.median(progress)),
        "digits": datasets.load_digits(return_X_y=True),
        "clusters": datasets.make_classification(ROWS, n_informative=8, n_classes=4, flip_y=0.03, random_state=0),
        "moons": (np.hstack([moons, random.normal(size=(ROWS, 4))]), moon),
        "sphere": datasets.make_hastie_10_2(ROWS, random_state=0),
        "rules": (readings, rules ^ (random.random(ROWS) < 0.1)),
    }


def halves(y: Any) -> list[Any]:
    """The rows for choosing settings, and those for reporting."""
    return train_test_split(np.arange(len(y)), test_size=0.5, stratify=y, random_state=0)


def measure(estimator: Any, X: Any, y: Any) -> tuple[float, float, float]:
    """Accuracy, log loss, and CPU seconds a fold."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    folds = [(train, np.intersect1d(test, halves(y)[1])) for train, test in folds]
    started = time.process_time()
    fitted = cross_validate(estimator, X, y, cv=folds, return_estimator=True, error_score="raise")["estimator"]
    seconds = (time.process_time() - started) / len(folds)
    chances = np.concatenate([each.predict_proba(X[test]) for each, (_, test) in zip(fitted, folds, strict=True)])
    truth = np.unique(y, return_inverse=True)[1][np.concatenate([test for _, test in folds])]
    return (chances.argmax(1) == truth).mean(), log_loss(truth, chances), seconds


def main() -> None:
    estimators = {
        "TsetlinClassifier": TsetlinClassifier(),
        "CompositeClassifier": CompositeClassifier(),
        "Random forest": RandomForestClassifier(random_state=0),
        "Logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    }
    CompositeClassifier().fit(*datasets.load_iris(return_X_y=True))  # loads the kernels
    print("| Table | Rows × features |", " | ".join(estimators), "|")
    for name, (X, y) in tables().items():
        cells = ("{:.1%}, {:.2f}, {:.2f} s".format(*measure(each, X, y)) for each in estimators.values())
        print(f"| {name} | {len(X):,} × {X.shape[1]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
