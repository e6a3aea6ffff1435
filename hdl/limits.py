"""The sizes past which a model is not wired. No FPGA that we aim at holds nearly so much."""

from clausewright import Composite, Geometry
from clausewright.errors import require

from .schedule import voting_clauses

MAX_CLAUSES = 50_000
MAX_LITERALS = 2_000_000
MAX_WEIGHTS = 2_000_000
MAX_VECTOR_BITS = 60_000  # simulators take no vector of more than 65,536 bits


def check_size(model: Composite) -> None:
    clauses = literals = weights = 0
    for specialist in model.specialists:
        voting = voting_clauses(specialist)
        clauses += int(voting.sum())
        literals += int(specialist.clauses.lengths[voting].sum())
        weights += int(voting.sum()) * (model.classes if specialist.owners is None else 1)
    for name, count, limit in (
        ("clauses", clauses, MAX_CLAUSES),
        ("literals", literals, MAX_LITERALS),
        ("weights", weights, MAX_WEIGHTS),
    ):
        require(
            count <= limit,
            f"the model has {count:,} {name}, and the wired core takes at most {limit:,}; "
            "use a model with fewer clauses",
        )


def check_beat(bits: int) -> None:
    require(
        bits <= MAX_VECTOR_BITS,
        f"it handles {bits:,} bits at once, and the wired core takes at most {MAX_VECTOR_BITS:,}; "
        "use fewer channels or taps",
    )


def check_window(geometry: Geometry, view_name: str) -> None:
    require(
        geometry.pixel_features <= MAX_VECTOR_BITS,
        f"the window on view {view_name!r} holds {geometry.pixel_features:,} bits, and the wired core takes "
        f"at most {MAX_VECTOR_BITS:,}; use a smaller window or fewer planes",
    )
