"""Takes a view's step that reads one map in one launch, where whole arrays would need several for each term."""

import cupy
import numpy as np

from clausewright.views.graph import Map, Step
from clausewright.views.plain import Array

from .launching import BitKernel, upload
from .program import MAP_RUN


class Stencils:
    """A `Shortcut`. It is made and used with one GPU current, on whole words of images."""

    def __init__(self) -> None:
        self._fold_terms = BitKernel("fold_terms")
        self._terms: dict[Step, Array] = {}

    def __call__(self, step: Step, result: Map, source: Array) -> Array:
        if step not in self._terms:
            self._terms[step] = upload(
                np.array([(term.weight, term.down, term.right) for term in step.terms], np.int32)
            )
        height, width, images = source.shape
        values = cupy.empty(
            (height // step.stride, width // step.stride, images), np.int32 if result.wide else np.int16
        )
        arrays = cupy.ascontiguousarray(source), self._terms[step], values
        settings = len(step.terms), step.fold, step.start, step.stride, min(step.shift, 31)
        self._fold_terms(values.size // MAP_RUN, arrays, *source.shape, step.sources[0].wide, result.wide, *settings)
        return values
