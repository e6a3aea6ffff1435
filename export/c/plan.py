"""All that a model's C is made of, as data. Its text and its cost both follow from this."""

import json
import zlib
from dataclasses import dataclass
from math import prod

import numpy as np

from clausewright import Composite
from clausewright.arrays import Integers
from clausewright.views import StreamingView

from .capture import CaptureCode, capture_code
from .clauses import FlatClauses, SlidingClauses, clauses_to_test
from .tables import CArray, CInteger, CTable, ceiling
from .views import PlaneBuffers, ViewCode

ClauseCode = FlatClauses | SlidingClauses


@dataclass(frozen=True, eq=False)
class CPlan:
    model: Composite
    capture: CaptureCode | None
    buffers: PlaneBuffers
    views: ViewCode
    machines: dict[int, ClauseCode]
    """By the numbers of their specialists. One with no clause to test has none."""
    bias: CTable

    @staticmethod
    def of(model: Composite) -> "CPlan":
        buffers, machines = PlaneBuffers(model), dict[int, ClauseCode]()
        for number, specialist in enumerate(model.specialists):
            if len(clauses := clauses_to_test(specialist)):
                kind = SlidingClauses if specialist.clauses.geometry.position_features else FlatClauses
                machines[number] = kind.of(specialist, clauses, buffers)
        capture = capture_code(model.capture) if model.capture else None
        return CPlan(model, capture, buffers, ViewCode.of(buffers, model.image_shape), machines, CTable(_bias(model)))

    @property
    def interface(self) -> int:
        """A checksum of what a caller passes and is answered, and of nothing that training learns."""
        model = self.model
        layout = self.capture.layout if self.capture else (model.preparation.channel_order, model.input_shape)
        fed = [(view.name, sorted(view.options.items()), shape) for view, shape in model.host_views.items()]
        return zlib.crc32(json.dumps([layout, fed, model.class_names], default=int).encode())

    @property
    def sum_type(self) -> CInteger:
        """It holds any class sum, any vote, and any lead of one sum over another, plus one."""
        low, high = self.model.sum_bounds
        return CInteger(4 if max(-low, high, high - low + 1) < 2**31 else 8, signed=True)

    @property
    def margin(self) -> int:
        low, high = self.model.sum_bounds
        return min(self.model.margin, high - low + 1)

    @property
    def takes_input(self) -> bool:
        """Otherwise it has only host views."""
        return bool(self.capture) or any(isinstance(each.view, StreamingView) for each in self.model.specialists)

    @property
    def input_bytes(self) -> int:
        return self.capture.size if self.capture else prod(self.model.image_shape) * self.takes_input

    @property
    def fed_bytes(self) -> list[int]:
        """Of each host view."""
        return [height * width * ceiling(planes, 8) for height, width, planes in self.model.host_views.values()]

    @property
    def arrays(self) -> dict[str, CArray]:
        """Those of the workspace that outlast the views' rows and each machine's scratch, which share their room."""
        arrays = {"sums": CArray(self.sum_type, self.model.classes)}
        if self.capture:
            arrays |= {"image": CArray(CInteger(1, signed=False), prod(self.model.image_shape)), **self.capture.arrays}
        return arrays | {f"sheet{buffer.number}": buffer.array for buffer in self.buffers.all}

    @property
    def tables(self) -> dict[str, CTable]:
        tables = {"bias": self.bias} | (self.capture.tables if self.capture else {})
        tables |= {each.name: each.table for each in self.views.comparisons}
        for buffer in self.buffers.all:
            if buffer.fed is not None:
                tables[f"fed_planes_{buffer.number}"] = CTable(np.array(list(buffer.places)))
        for number, machine in self.machines.items():
            tables |= {f"{name}_{number}": table for name, table in (machine.tables | machine.votes.tables).items()}
        return tables


def _bias(model: Composite) -> Integers:
    """With the votes of the clauses that ask only for a position, and so always fire."""
    bias = np.array(model.bias, np.int64)
    for specialist in model.specialists:
        always = specialist.clauses.live & (specialist.clauses.lengths == 0)
        votes = specialist.scaled_weights(always)
        if specialist.owners is None:
            bias += votes.sum(0)
        else:
            np.add.at(bias, specialist.owners[always], votes)
    return bias
