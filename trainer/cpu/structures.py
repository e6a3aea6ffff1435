"""The data structures of the CPU's training kernel."""

from typing import NamedTuple

from clausewright.arrays import Bits, Bytes, Integers, Words
from clausewright.limits import MAX_IMAGE_SIDE
from clausewright.simd import LANES

STEP_WORD = MAX_IMAGE_SIDE // 32 + LANES
PIXELS_WORD = 2 * STEP_WORD


class Constants(NamedTuple):
    """A machine's rule, geometry and layout, as plain integers. One compiled kernel serves every shape."""

    clauses_per_class: int
    T: int
    weighted: bool
    boosted: bool
    most_literals: int
    width: int
    planes: int
    patch_rows: int
    patch_columns: int
    feature_words: int
    span_bytes: int
    copy_words: int
    patches: int
    """The offset in the tile of the span that is set at every patch."""
    no_coins: int
    """A coin draw that reads only zeros."""


class Tables(NamedTuple):
    literal_mask: Words
    offsets: Words
    """For each bit of a slice, the byte of the tile at which its literal's span starts."""
    copies: Integers
    """The bit of an image at which each of the tile's copies starts."""
    coins: Words
    runs: Integers
    run_masks: Words
    """See `plan_runs`."""


class ClauseStore(NamedTuple):
    """Every clause of the machine. A list is always up to date, but the automata may have feedback pending."""

    automata: Words
    weights: Integers
    offsets: Words
    """A clause's list, as offsets in the tile."""
    states: Words
    """The same list: each literal's bit in a slice, with its automaton's state in the top byte."""
    listed: Integers
    unlisted: Integers
    """How many included literals the list had no room for. While feedback is pending, there may be fewer."""
    deferred: Words
    """The coin draws of the Type Ib feedback that its automata have yet to get."""
    pending: Integers
    """How many of those draws each clause has."""


class Scratch(NamedTuple):
    """One thread's own memory."""

    tile: Bytes
    source: Words
    """Ones up to `STEP_WORD`, then zeros, for the position literals. From `PIXELS_WORD`, the image's second string."""
    partial_matches: Words
    survivors: Integers
    span: Words
    truth: Words
    fired: Bits
    actions: Bytes
    erased: Words
    raised: Words
    draws: Words
