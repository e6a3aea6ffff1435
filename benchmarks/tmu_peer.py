# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["numpy<2", "scikit-learn", "tmu==0.8.3"]
# ///
"""TMU's side of `beside_tmu.py`, which puts the work in the current folder."""

import json
import logging
import time
from pathlib import Path

import numpy as np


def main() -> None:
    logging.disable()  # TMU logs a traceback where there is no PyCUDA
    from tmu.models.classification.vanilla_classifier import TMClassifier

    work = {name: np.ascontiguousarray(array, np.uint32) for name, array in np.load("work.npz").items()}
    settings = json.loads(Path("settings.json").read_text())
    machine = TMClassifier(
        number_of_clauses=settings["clauses_per_class"],
        T=settings["T"],
        s=settings["s"],
        max_included_literals=settings["budget"],
        weighted_clauses=settings["weighted"],
        patch_dim=(settings["window"],) * 2,
        platform="CPU",
        seed=1,
    )
    started = time.perf_counter()
    for _ in range(settings["epochs"]):
        machine.fit(work["train"], work["labels"])
    trained = time.perf_counter()
    predictions = machine.predict(work["test"]).tolist()
    result = {
        "train": trained - started,
        "predict": time.perf_counter() - trained,
        "predictions": predictions,
    }
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
