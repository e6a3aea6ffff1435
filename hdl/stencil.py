# amaranth: UnusedElaboratable=no
"""A `Stencil`, in gates."""

from collections import Counter
from collections.abc import Sequence

from amaranth.lib import wiring

from clausewright.views import Stencil
from clausewright.views.graph import Bounds
from clausewright.views.operations import centred

from .fields import holding, side_by_side, total_width
from .linear_map import Combination, LinearMap
from .neighbourhood import Neighbourhood

_Taps = dict[int, int]
"""Each tap that is not zero, by its distance from the pixel."""

_Sum = tuple[Bounds, list[tuple[int, _Taps]]]
"""The bounds of a result, and the taps that it lays on each of some input channels."""


def stencil_blocks(stencil: Stencil, bounds: Sequence[Bounds], height: int, width: int) -> dict[str, wiring.Component]:
    """From channels that lie side by side to the same, filtered.

    Columns are summed before rows, so that the line buffers hold the narrower values.
    """
    vertical, horizontal = _fold(stencil.vertical, height), _fold(stencil.horizontal, width)
    count, results = len(bounds), [stencil.output_bounds(each) for each in bounds]
    centre = {0: stencil.centre} if stencil.centre else {}

    def sums(taps: _Taps, first_centre: int) -> list[_Sum]:
        return [(result, [(k, taps), (first_centre + k, centre)]) for k, result in enumerate(results)]

    if horizontal == {0: 1}:
        return _along_axis("column", bounds, sums(vertical, 0), height, width)
    if vertical == {0: 1}:
        return _along_axis("row", bounds, sums(horizontal, 0), width, 1)
    column = Stencil(stencil.vertical, (1,))
    columns: list[_Sum] = [(column.output_bounds(each), [(k, vertical)]) for k, each in enumerate(bounds)]
    if centre:  # the pixel itself travels beside its column's sum
        columns += [(each, [(k, {0: 1})]) for k, each in enumerate(bounds)]
    blocks = _along_axis("column", bounds, columns, height, width)
    return blocks | _along_axis("row", [each for each, _ in columns], sums(horizontal, count), width, 1)


def _along_axis(
    name: str, bounds: Sequence[Bounds], sums: Sequence[_Sum], length: int, stride: int
) -> dict[str, wiring.Component]:
    shapes = list(map(holding, bounds))
    fields, beat = side_by_side(shapes), total_width(shapes)
    offsets = [0, *(offset for _, parts in sums for _, taps in parts for offset in taps)]
    before, after = -min(offsets), max(offsets)
    combinations = [
        Combination(
            holding(result),
            [(int(tap), fields[k].moved((before + at) * beat)) for k, taps in parts for at, tap in taps.items()],
        )
        for result, parts in sums
    ]
    blocks = {name: Neighbourhood(beat, before, after, length, stride)} if before or after else {}
    return blocks | {f"{name}_sum": LinearMap((before + 1 + after) * beat, combinations)}


def _fold(taps: Sequence[int], length: int) -> _Taps:
    """Taps that reach past the image from every pixel always see the border, so they merge into one."""
    folded: Counter[int] = Counter()
    for offset, tap in centred(taps):
        folded[min(max(offset, 1 - length), length - 1)] += tap
    return {offset: tap for offset, tap in folded.items() if tap}
