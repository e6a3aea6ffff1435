"""torchtsetlin's side. It predicts in bfloat16 where the CPU has it, but can learn only in float32."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torchtsetlin
from timing import CannotRunError, Side, measure, serve
from work import Work

MOST_AUTOMATA = 1 << 28
"""Each takes 17 bytes while it learns."""


class Torch(Side):
    def __init__(self, work: Work) -> None:
        settings, classes = work.settings, len(work.weights)
        if work.weights.size * settings["literals"] > MOST_AUTOMATA:
            raise CannotRunError("it was not given the largest machine, which would take it over 10 GB")
        options = {"weighted": settings["weighted"], "max_included_literals": settings["budget"]}
        states = sum(work.state_bit(bit) << bit for bit in range(8))
        if work.flat:
            self.machine = torchtsetlin.TsetlinMachine(work.train.shape[1], classes, *work.size, **options)
        else:
            window, (_, height, width, planes) = settings["window"], work.train.shape
            shape = {"patch_size": window, "input_shape": (planes, height, width)}
            self.machine = torchtsetlin.ConvTsetlinMachine(classes, *work.size, **shape, **options)
            # Its features are the bits by (plane, row, column), and then the positions.
            positions = height + width - 2 * window
            pixels = positions + np.arange(window * window * planes).reshape(-1, planes).T.ravel()
            states = states.reshape(len(states), 2, -1)[..., np.r_[pixels, :positions]].reshape(len(states), -1)
        self.learned = {"ta_state": np.ascontiguousarray(states), "weights": np.abs(work.weights).ravel()}
        self._load(torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32)
        self.predictors = [lambda bits: self.machine.eval().predict(_tensor(bits)).numpy()]

    def _load(self, number: torch.dtype) -> None:
        self.machine.compute_dtype = number
        self.machine.load_state_dict({key: torch.from_numpy(each) for key, each in self.learned.items()}, strict=False)

    def epoch(self, bits: np.ndarray, labels: np.ndarray) -> Callable[[], object]:
        if self.machine.compute_dtype != torch.float32:
            self._load(torch.float32)
        # One image at a time is the exact rule, and on a CPU its batches are no faster.
        return partial(self.machine.train().update, _tensor(bits), torch.from_numpy(labels), sequential=True)


def _tensor(bits: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(bits.view(np.bool_)).movedim(-1, 1).contiguous()


if __name__ == "__main__":
    # It would compile only the feedback, and the matching alone takes longer than the fastest peer's whole step.
    torchtsetlin.functional.set_compile(False)
    serve(lambda work: measure(Torch(work), work))
