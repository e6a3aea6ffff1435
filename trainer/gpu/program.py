"""The CUDA source for one shape of machine."""

from importlib.resources import files

from .. import randomness
from ..layout import Layout
from ..machine import SLICES

MAX_THREADS = 1024
_SHARED_TILE_WORDS = 10 * 1024  # with the queue, within the 48 KB that every GPU gives a block


def tile_is_shared(layout: Layout) -> bool:
    """Whether a block's tile fits in shared memory. If not, it lies in global memory."""
    return layout.tile_words <= _SHARED_TILE_WORDS


def source(layout: Layout, capacity: int) -> str:
    geometry = layout.geometry
    integers = {
        "WIDTH": geometry.width,
        "PLANES": geometry.planes,
        "WINDOW_HEIGHT": geometry.window_height,
        "WINDOW_WIDTH": geometry.window_width,
        "PATCH_ROWS": geometry.patch_rows,
        "PATCH_COLUMNS": geometry.patch_columns,
        "FEATURES": geometry.features,
        "FEATURE_WORDS": layout.feature_words,
        "WORDS": layout.words,
        "STRING_WORDS": layout.string_words,
        "SPAN_WORDS": layout.span_words,
        "PATCHES_WORD": layout.patches_word,
        "TILE_WORDS": layout.tile_words,
        "TILE_IS_SHARED": int(tile_is_shared(layout)),
        "CAPACITY": capacity,
        "SLICES": SLICES,
        "MAX_THREADS": MAX_THREADS,
    }
    draws = ("COIN_WORDS", "CLAUSE_STRIDE", "CHANCE_BITS", "WEIGHT_DRAW", "PATCH_DRAW", "COIN_DRAW")
    lines = [f"#define {name} {value}" for name, value in integers.items()]
    lines += [f"#define {name} {getattr(randomness, name)}u" for name in draws]
    return "\n".join([*lines, files(__package__).joinpath("kernel.cu").read_text(encoding="utf-8")])
