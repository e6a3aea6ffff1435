"""What the CPU kernel's parts hand to each other."""

from typing import NamedTuple

from clausewright.arrays import Bits, Bytes, Integers, Words


class Constants(NamedTuple):
    """A machine's rule, geometry and layout, as plain integers. One compiled kernel serves every shape."""

    clauses_per_class: int
    T: int
    weighted: bool
    boosted: bool
    most_literals: int
    width: int
    planes: int
    window_height: int
    window_width: int
    patch_rows: int
    patch_columns: int
    feature_words: int
    span_bytes: int
    patches: int
    """The offset in the tile of the span that is set at every patch."""


class Tables(NamedTuple):
    literal_mask: Words
    offsets: Words
    """For each bit of a slice, the byte of the tile at which its literal's span starts."""
    copies: Integers
    """Rows of (bits to shift by, byte of the tile): a CPU loads from bytes, so the planes come pre-shifted."""
    coins: Words


class Bank(NamedTuple):
    """Every clause of the machine."""

    automata: Words
    weights: Integers
    lists: Words
    sizes: Integers
    """How many literals each includes. Its list has all of them, or is full."""


class Scratch(NamedTuple):
    """One thread's own memory."""

    tile: Bytes
    partial_matches: Words
    survivors: Integers
    span: Words
    truth: Words
    fired: Bits
    actions: Bytes
    queue: Integers
