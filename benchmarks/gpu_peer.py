"""One peer's side of the `peers` check: `python gpu_peer.py NAME`, in the folder that holds the work.

It needs only NumPy and that peer. It times the second epoch and the second prediction, which compile nothing.
"""

import json
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Bits = np.ndarray  # images, rows, columns, planes
Peer = tuple[Callable[[], object], Callable[[], np.ndarray]]
"""Runs an epoch, and predicts."""

BATCH = 100


def tmu(settings: dict[str, Any], train: Bits, labels: np.ndarray, test: Bits) -> Peer:
    logging.disable()  # it logs each kernel that it loads
    import pycuda.autoinit  # noqa: F401 - without it, TMU would quietly use the CPU
    from tmu.models.classification.vanilla_classifier import TMClassifier

    machine = TMClassifier(
        *(settings[key] for key in ("clauses_per_class", "T", "s")),
        max_included_literals=settings["budget"],
        weighted_clauses=True,
        patch_dim=(settings["window"],) * 2,
        platform="CUDA",
        seed=1,
    )
    return partial(machine.fit, train, labels), partial(machine.predict, test)


def pytsetlinmachinecuda(settings: dict[str, Any], train: Bits, labels: np.ndarray, test: Bits) -> Peer:
    """Its clauses learn without waiting for each other, and have no budget of literals."""
    from PyTsetlinMachineCUDA.tm import MultiClassConvolutionalTsetlinMachine2D

    machine = MultiClassConvolutionalTsetlinMachine2D(
        *(settings[key] for key in ("clauses_per_class", "T", "s")), (settings["window"],) * 2, max_weight=255
    )
    return partial(machine.fit, train, labels, epochs=1, incremental=True), partial(machine.predict, test)


def torchtsetlin(
    settings: dict[str, Any], train: Bits, labels: np.ndarray, test: Bits, number: str = "float32"
) -> Peer:
    """It learns from `BATCH` images at once, which is its fast way, and starts with the bits on the GPU."""
    import torch
    from torchtsetlin import ConvTsetlinMachine

    inputs, tests = (torch.from_numpy(bits != 0).permute(0, 3, 1, 2).contiguous().cuda() for bits in (train, test))
    answers = torch.from_numpy(labels.astype(np.int64)).cuda()
    machine = ConvTsetlinMachine(
        int(labels.max()) + 1,
        *(settings[key] for key in ("clauses_per_class", "T", "s")),
        patch_size=settings["window"],
        input_shape=tuple(inputs.shape[1:]),
        weighted=True,
        max_included_literals=settings["budget"],
        compute_dtype=getattr(torch, number),
        max_chunk_elements=2**31,
    ).cuda()

    def epoch() -> None:
        machine.train()
        for batch in zip(inputs.split(BATCH), answers.split(BATCH), strict=True):
            machine.update(*batch)
        torch.cuda.synchronize()

    def predict() -> np.ndarray:
        machine.eval()
        return torch.cat([machine(batch).argmax(1) for batch in tests.split(BATCH)]).cpu().numpy()

    return epoch, predict


PEERS = {
    "TMU": tmu,
    "PyTsetlinMachineCUDA": pytsetlinmachinecuda,
    "torchtsetlin": torchtsetlin,
    "torchtsetlin-float16": partial(torchtsetlin, number="float16"),
}


def second_call(work: Callable[[], Any]) -> tuple[float, Any]:
    work()
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def main() -> None:
    work = {name: np.ascontiguousarray(array, np.uint32) for name, array in np.load("work.npz").items()}
    epoch, predict = PEERS[sys.argv[1]](json.loads(Path("settings.json").read_text()), **work)
    (learning, _), (predicting, answers) = second_call(epoch), second_call(predict)
    Path("result.json").write_text(json.dumps([learning, predicting, answers.tolist()]))


if __name__ == "__main__":
    main()
