"""Says why a model does not fit a board, and what would."""

from dataclasses import replace

from clausewright import Clauses, ClausewrightError, Composite

from .boards import BOARD_NAMES, find_board
from .request import Request

_HALVINGS = 4  # of the ratio between a size that fits and one that does not
_STEP = 4


def refusal(model: Composite, request: Request) -> str:
    reasons = "; ".join(f"the {core} core {_shortage(model, request, core)}" for core in request.cores)
    remedies = [_smaller_model(model, request), *_larger_board(model, request)]
    return f"the model does not fit {request.board.name}: {reasons}. {' Or '.join(remedies)}"


def _shortage(model: Composite, request: Request, core: str) -> str:
    try:
        roomy = []
        for choice in request.candidates(model, core):
            if not request.has_room(choice):
                break
            roomy.append(choice)
    except ClausewrightError as error:
        return f"cannot take it ({error})"
    if roomy:
        rate = max(each.images_per_second for each in roomy)
        return f"would give {rate:,.0f} images a second, not {request.min_rate:,.0f}"
    needed, most = choice.cost, request.room
    counts = (
        (needed.luts, most.luts, "LUTs"),
        (needed.block_rams, most.block_rams, "block RAMs"),
        (needed.bulk_rams, most.bulk_rams, "single-port RAMs"),
    )
    return "needs " + " and ".join(
        f"{need:,} {name} (there is room for {have:,})" for need, have, name in counts if need > have
    )


def _smaller_model(model: Composite, request: Request) -> str:
    command = "`clausewright compress` with the same --board"
    for kept in (model.specialists, model.specialists[:1]):
        if clauses := _most_clauses(replace(model, specialists=kept), request):
            views = "its views" if kept is model.specialists else f"only the view {kept[0].view.name!r}"
            return f"About {clauses:,} clauses on {views} would fit, and {command} makes such a model."
    return "Even a few clauses on its first view would not fit, so train on smaller images or a simpler view."


def _most_clauses(model: Composite, request: Request) -> int:
    """Roughly, or 0 if next to none fit."""
    low, high = 1.0, 1.0
    while not request.best(thinned(model, low)):
        if low * model.clause_count < 2 * model.classes:
            return 0
        low, high = low / _STEP, low
    for _ in range(_HALVINGS * (low < high)):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if request.best(thinned(model, middle)) else (low, middle)
    clauses = thinned(model, low).clause_count
    return clauses - clauses % 10 ** max(0, len(str(clauses)) - 2)


def thinned(model: Composite, share: float) -> Composite:
    """With that share of each specialist's clauses."""
    specialists = []
    for each in model.specialists:
        old, count = each.clauses, max(1, int(share * len(each.clauses)))
        clauses = Clauses(old.geometry, old.starts[: count + 1], old.literals[: old.starts[count]], old.boxes[:count])
        owners = None if each.owners is None else each.owners[:count]
        specialists.append(replace(each, clauses=clauses, weights=each.weights[:count], owners=owners))
    return replace(model, specialists=tuple(specialists))


def _larger_board(model: Composite, request: Request) -> list[str]:
    larger = (board for board in map(find_board, BOARD_NAMES) if board.chip.cells.luts > request.board.chip.cells.luts)
    roomy = next((board for board in larger if replace(request, board=board).best(model)), None)
    return [f"use {roomy.name}, which it fits as it is."] if roomy else []
