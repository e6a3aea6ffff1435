"""The pixels a clock at which a model can be wired."""

from clausewright import Composite
from clausewright.errors import require

from .maps import traced_views


def widths(model: Composite) -> list[int]:
    """The pixels a clock that divide a row, and go evenly with every block sum.

    A host view comes a pixel a clock, and a capture gives no more than that.
    """
    graph, views = traced_views(model.specialists, model.image_shape[2])
    columns = model.image_shape[1] if views and not model.capture else 1
    blocks = {result.block for result in graph.steps}
    dividing = (width for width in range(1, columns + 1) if columns % width == 0)
    return [width for width in dividing if all(width % block == 0 or block % width == 0 for block in blocks)]


def check_width(model: Composite, width: int) -> None:
    if width != 1:
        require(
            not model.capture, f"a model with a camera or readings takes one a clock, not {width}; use a width of 1"
        )
        allowed = widths(model)
        require(
            width in allowed,
            f"this model's rows and views cannot be taken {width} pixels a clock; "
            f"use a width of {', '.join(map(str, allowed))}",
        )
