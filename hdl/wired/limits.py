"""The sizes past which a model is not wired. No FPGA that we aim at holds nearly so much."""

from clausewright import Composite, Specialist
from clausewright.errors import require

from .schedule import clauses_a_class

MAX_CLAUSES = 50_000
MAX_LITERALS = 2_000_000
MAX_WEIGHTS = 2_000_000
MAX_VECTOR_BITS = 60_000  # simulators take no vector of more than 65,536 bits


def check_size(model: Composite) -> None:
    lengths = [each.clauses.lengths[each.voting] for each in model.specialists]
    for name, count, limit in (
        ("clauses", sum(map(len, lengths)), MAX_CLAUSES),
        ("literals", sum(int(each.sum()) for each in lengths), MAX_LITERALS),
        ("weights", clauses_a_class(model) * model.classes, MAX_WEIGHTS),
    ):
        require(
            count <= limit,
            f"the model has {count:,} {name}, and the wired core takes at most {limit:,}; "
            "use a model with fewer clauses",
        )


def check_window(specialist: Specialist) -> None:
    bits = specialist.clauses.geometry.pixel_features
    require(
        bits <= MAX_VECTOR_BITS,
        f"the window on view {specialist.view.name!r} holds {bits:,} bits, and the wired core takes "
        f"at most {MAX_VECTOR_BITS:,}; use a smaller window or fewer planes",
    )
