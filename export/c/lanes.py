"""C statements that do a view's arithmetic on two pixels at a time.

Where their bounds allow, the two values share a word, which is first + 65536 · second, modulo 2³². A weighted sum of
such words is the word of the two sums, whatever the signs, and even if a partial sum overflows. Other operations first
add a bias, so that each value lies in its own 16-bit lane. Wider values take a word each.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from clausewright.views.graph import Bounds, Fold, Step, fits

from .tables import linear

LANE_BITS = 16
LANE = 1 << LANE_BITS

_WORD = 1 << 32


class Pair(NamedTuple):
    """The values of two pixels."""

    words: tuple[str, ...]
    """The C for one word that holds both, or for a word each."""
    bounds: Bounds
    sign: int = 1
    """The values are this times the words', so that a sum and its negative are computed once."""

    @property
    def packed(self) -> bool:
        return len(self.words) == 1


class Statement(NamedTuple):
    target: str
    expression: str
    instructions: float
    """Roughly, in Thumb-2. An `EXCESS` counts as one."""

    def __str__(self) -> str:
        return f"{'uint32_t ' * self.target.isidentifier()}{self.target} = {self.expression};"


Terms = Sequence[tuple[int, Pair]]


def fits_lane(bounds: Bounds) -> bool:
    return bounds[1] - bounds[0] < LANE


def in_both_lanes(value: int) -> int:
    return value * (LANE + 1) % _WORD


class PairCode:
    """Straight-line code that grows with each operation. Nothing is computed twice."""

    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._names: dict[str, str] = {}
        self._positive_parts: dict[tuple[tuple[str, ...], int], Pair] = {}

    @property
    def statements(self) -> list[Statement]:
        """Those that a store depends on."""
        needed, kept = set[str](), []
        for statement in reversed(self._statements):
            if statement.target in needed or not statement.target.isidentifier():
                needed.update(re.findall(r"\bv\d+", statement.expression))
                kept.append(statement)
        return kept[::-1]

    def forget(self) -> None:
        """What is needed again is computed again, which is quicker than to keep it on the stack."""
        self._names.clear()

    def load(self, places: Sequence[str], bounds: Bounds) -> Pair:
        return Pair(tuple(self._define(place, 1) for place in places), bounds)

    def store(self, places: Sequence[str], pair: Pair, adding: bool = False) -> None:
        pair = self.pack(pair) if len(places) == 1 else self.unpack(pair)
        for place, word in zip(places, self._plain(pair), strict=True):
            self._statements.append(Statement(place, f"{place} + {word}" if adding else word, 1 + 2 * adding))

    def pack(self, pair: Pair) -> Pair:
        if pair.packed:
            return pair
        return pair._replace(words=(self._define("{} + ({} << 16)".format(*pair.words), 1),))

    def unpack(self, pair: Pair) -> Pair:
        if not pair.packed:
            return pair
        bias = _bias(pair.bounds)
        word = self._linear([(pair.sign, pair.words[0])], in_both_lanes(bias))
        lanes = self._define(f"{word} & 0xFFFFu", 1), self._define(f"{word} >> 16", 1)
        return Pair(tuple(self._linear([(1, lane)], -bias) for lane in lanes), pair.bounds)

    def lanes_of(self, first: Pair, second: Pair, lane: int) -> Pair:
        """The pair of the values that two pairs have in one lane."""
        return Pair(tuple(self._plain(self.unpack(pair))[lane] for pair in (first, second)), first.bounds)

    def apply(self, step: Step, operands: Sequence[Pair], bounds: Bounds) -> Pair:
        terms = [(term.weight, operand) for term, operand in zip(step.terms, operands, strict=True)]
        if step.shift:
            return self._shift(operands[0], step.shift)
        if step.fold == Fold.SUM:
            return self.sum(terms, bounds)
        if step.is_absolute:
            return self.sum([(2, self._positive_part(operands[0])), (-1, operands[0])], bounds)
        result, *others = operands
        if not others and step.fold == Fold.GREATEST and not step.start:
            return self._positive_part(result)
        for other in others or [self._constant(step.start)]:
            result = self._choose(step.fold, result, other)
        return result

    def sum(self, terms: Terms, bounds: Bounds) -> Pair:
        if fits_lane(bounds):
            terms = [(weight, self.pack(pair)) for weight, pair in terms]
        else:
            terms = [(weight, self.unpack(pair)) for weight, pair in self._partial_sums(terms)]
        signed = [(weight * pair.sign, pair.words) for weight, pair in terms]
        sign = 1 if min(signed, key=lambda term: term[1])[0] > 0 else -1
        words = [self._linear([(sign * w, words[i]) for w, words in signed]) for i in range(len(signed[0][1]))]
        return Pair(tuple(words), bounds, sign)

    def _partial_sums(self, terms: Terms) -> Terms:
        """The terms of a wide sum, with as many added up in their lanes as those can hold."""
        groups: list[list[tuple[int, Pair]]] = []
        for term in (term for term in terms if term[1].packed):
            if groups and fits_lane(sum_bounds([*groups[-1], term])):
                groups[-1].append(term)
            else:
                groups.append([term])
        sums = [(1, self.sum(group, sum_bounds(group))) if len(group) > 1 else group[0] for group in groups]
        return [*sums, *(term for term in terms if not term[1].packed)]

    def _shift(self, pair: Pair, shift: int) -> Pair:
        low, high = (value >> shift for value in pair.bounds)
        offset = low if low < 0 or pair.bounds[1] >= LANE else 0  # makes the values unsigned
        if pair.packed and shift < LANE_BITS and pair.bounds[1] - (offset << shift) < LANE:
            word = self._linear([(pair.sign, pair.words[0])], in_both_lanes(-offset << shift))
            word = self._define(f"{word} >> {shift} & 0x{in_both_lanes(LANE - 1 >> shift):X}u", 3)
            return Pair((self._linear([(1, word)], in_both_lanes(offset)),), (low, high))
        words = (self._linear([(1, word)], -offset << shift) for word in self._plain(self.unpack(pair)))
        return Pair(tuple(self._linear([(1, self._define(f"{w} >> {shift}", 1))], offset) for w in words), (low, high))

    def _positive_part(self, pair: Pair) -> Pair:
        bounds = max(pair.bounds[0], 0), max(pair.bounds[1], 0)
        if negative_part := self._positive_parts.get((pair.words, -pair.sign)):
            return self.sum([(1, negative_part), (1, pair)], bounds)
        self._positive_parts[pair.words, pair.sign] = result = self._choose(Fold.GREATEST, pair, self._constant(0))
        return result

    def _choose(self, fold: Fold, a: Pair, b: Pair) -> Pair:
        pick, ends = min if fold == Fold.LEAST else max, (*a.bounds, *b.bounds)
        bounds = pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1])
        if a.packed and b.packed and fits(sum_bounds([(1, a), (-1, b)]), LANE_BITS):
            bias = in_both_lanes(_bias((min(ends), max(ends))))
            first, second = (self._linear([(pair.sign, pair.words[0])], bias) for pair in (a, b))
            excess = Pair((self._define(f"EXCESS({first}, {second})", 1),), (0, LANE - 1))
            return self.sum([(1, a), (-1, excess)] if fold == Fold.LEAST else [(1, b), (1, excess)], bounds)
        lanes = zip(self._plain(self.unpack(a)), self._plain(self.unpack(b)), strict=True)
        order = "<" if fold == Fold.LEAST else ">"
        return Pair(tuple(self._define(f"SIGNED({x}) {order} SIGNED({y}) ? {x} : {y}", 3) for x, y in lanes), bounds)

    def _constant(self, value: int) -> Pair:
        return Pair((self._define(f"0x{in_both_lanes(value):X}u", 2 * bool(value)),), (value, value))

    def _plain(self, pair: Pair) -> list[str]:
        return [self._linear([(pair.sign, word)]) for word in pair.words]

    def _linear(self, terms: Sequence[tuple[int, str]], constant: int = 0) -> str:
        zero, constant = self._names.get("0x0u"), constant % _WORD
        terms = sorted((term for term in terms if term[1] != zero), key=lambda term: term[0] < 0)
        if len(terms) == 1 and terms[0][0] == 1 and not constant:
            return terms[0][1]
        parts = ([linear(terms)] if terms else []) + [f"0x{constant:X}u"] * (bool(constant) or not terms)
        products = sum(1 + (abs(weight) >= 1 << 8) for weight, _ in terms if abs(weight).bit_count() > 1)
        text, additions = " + ".join(parts), max(len(terms) - 1 + bool(constant), bool(terms))
        return self._define(f"AT_ONCE({text})" if len(terms) > 1 else text, additions + products)

    def _define(self, expression: str, instructions: float) -> str:
        if expression not in self._names:
            self._names[expression] = f"v{len(self._statements)}"
            self._statements.append(Statement(self._names[expression], expression, instructions))
        return self._names[expression]


def sum_bounds(terms: Terms) -> Bounds:
    lows, highs = zip(*(sorted(weight * end for end in pair.bounds) for weight, pair in terms), strict=True)
    return sum(lows), sum(highs)


def _bias(bounds: Bounds) -> int:
    """What puts these values into a lane. The first two are the cheapest."""
    low, high = bounds
    return next(bias for bias in (0, LANE // 2, -low) if 0 <= low + bias <= high + bias < LANE)
