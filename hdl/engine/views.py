"""What the hardware fixes of a model's views: everything but their levels."""

from functools import lru_cache

import msgspec

from clausewright import ClausewrightError, Composite, Specialist
from clausewright.views import StreamingView
from clausewright.views.declaration import trace
from clausewright.views.graph import Graph
from clausewright.views.operations import Compare, Fork, Operation, Operations


def blank_views(model: Composite) -> tuple[Operations, ...]:
    """In an order of their own. Views that differ only in their levels each count, since each has its planes."""
    return tuple(sorted(map(without_levels, set(map(operations_of, model.specialists))), key=msgspec.json.encode))


def operations_of(specialist: Specialist) -> Operations:
    view = specialist.view
    if not isinstance(view, StreamingView):
        raise ClausewrightError(
            f"view {view.name!r} is a host view, and an engine takes only raw pixels; use the wired core, "
            "or a model of streaming views"
        )
    return view.operations


@lru_cache(maxsize=256)
def without_levels(operations: Operations) -> Operations:
    return tuple(map(_blank, operations))


@lru_cache(maxsize=256)
def levels_of(operations: Operations, channels: int) -> tuple[int, ...]:
    """One for each plane."""
    return tuple(plane.level or 0 for plane in trace(operations, Graph(channels)))


def _blank(operation: Operation) -> Operation:
    if isinstance(operation, Fork):
        return Fork(tuple(map(without_levels, operation.branches)))
    return Compare((0,) * len(operation.levels)) if isinstance(operation, Compare) else operation
