"""Checks a whole list of operations, and finds what it gives."""

from functools import lru_cache
from math import prod

from ..arrays import Shape, describe_shape
from ..errors import ClausewrightError, require
from ..limits import MAX_CHANNELS, MAX_VIEW_BITS
from .graph import Graph, Plane
from .operations import ChannelError, Operations, apply_all, check_count, ends_in_bits

# For one image:
MAX_VALUES = 1 << 27
MAX_PRODUCTS = 1 << 32


def check_declaration(operations: Operations) -> None:
    """All that can be checked with no image."""
    check_count(operations)
    require(ends_in_bits(operations), "every path must be any other operations and then one comparison")
    # It must suit some number of channels. If none, the telling fault is that of the one which got furthest.
    faults: list[tuple[int, ClausewrightError]] = []
    for channels in range(1, MAX_CHANNELS + 1):
        graph = Graph(channels)
        try:
            trace(operations, graph)
        except ClausewrightError as error:
            faults.append((graph.operations_applied, error))
        else:
            return
    raise max(faults, key=lambda fault: (fault[0], not isinstance(fault[1], ChannelError)))[1]


def trace(operations: Operations, graph: Graph) -> list[Plane]:
    """Adds a view's steps to `graph`."""
    graph.begin_view()
    return apply_all(operations, graph, graph.pixels)


@lru_cache(maxsize=64)
def output_shape(operations: Operations, shape: Shape) -> Shape:
    graph = Graph(shape[2])
    planes = trace(operations, graph)
    block, image = planes[0].source.block, describe_shape(shape[:2])
    require(block <= min(shape[:2]), f"its blocks of {block}×{block} do not fit an image of {image}; use smaller ones")
    height, width = planes[0].source.size(*shape[:2])
    areas = {result: prod(result.size(*shape[:2])) for result in graph.steps}
    for what, count, limit in (
        ("bits", height * width * len(planes), MAX_VIEW_BITS),
        ("values", sum(areas.values()), MAX_VALUES),
        ("products", sum(area * len(graph.steps[result].terms) for result, area in areas.items()), MAX_PRODUCTS),
    ):
        require(
            count <= limit,
            f"it makes {count:,} {what} of an image of {image}, and {limit:,} are allowed; "
            "use smaller images or fewer channels",
        )
    return height, width, len(planes)
