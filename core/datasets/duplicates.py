"""Finds duplicates by hashing, and near-duplicates by phase correlation. `docs/accuracy.md` gives the method.

Related images form a group, which goes by the index of its first member. Every comparison is made on small whole
numbers, which floats add exactly, so all machines find the same pairs.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bits, Images, Integers
from ..parallel import batches, thread_map
from ..provenance import HASH_BYTES, Keys
from .labels import ranks_in_class

_Reals = NDArray[np.floating[Any]]

_TINY = 64  # values of an image. Larger ones never repeat by chance
_LIKELY = 0.01  # how many equals a row may expect by chance, and still be taken for the original of any
_CONTEXT = 12  # rows

_SIDE, _LEAST_SIDE = 32, 12  # of a thumbnail
_BAND = 2, 10  # cycles a picture. Finer detail does not survive a small turn or zoom
_LOW_BAND = 4  # whose phases survive a small shift
_MOST_SHIFT = 1 / 8  # of a side
_CONTRAST = 0.05  # a stronger edge counts no more, so that an outline cannot outweigh the texture
_FLAT, _TEXTURED = 0.003, 0.85  # the least detail that counts, and the share of a photograph that has some
_UNIT = 15
_REFERENCES = 128
_LOOSEST, _STRICTEST = 0.45, 0.995
_LOOSER = 1.25  # a threshold is raised to this power
_UNRELATED, _STEEPNESS = 0.055, 5.5  # the mean chance score of photographs, and how a greater one raises the threshold
_SHARED_SCENE = 0.3
_BUCKET, _MOST_PIVOTS, _PASSES = 512, 64, 4
_CANDIDATES, _MOST_NEIGHBOURS = 40_000, 16
_ROUNDS, _REPRESENTATIVES = 6, 32


def _hash_rows(rows: NDArray[Any]) -> Keys:
    """Of each row's bytes, by multiply-shift hashing. Saved models depend on it."""
    content = np.ascontiguousarray(rows).reshape(len(rows), math.prod(rows.shape[1:])).view(np.uint8)
    words = -(-content.shape[1] // 4)
    # NumPy keeps a bit generator's raw stream the same across versions.
    multipliers, sums = np.random.PCG64(0).random_raw(words), np.empty(len(rows), np.uint64)
    for batch in batches(len(rows), 1 + (1 << 17) // words):
        padded = np.pad(content[batch], ((0, 0), (0, -content.shape[1] % 4)))
        sums[batch] = padded.view("<u4").astype(np.uint64) @ multipliers
    return sums >> np.uint64(64 - 8 * HASH_BYTES)


def _union(groups: Integers, first: Integers, second: Integers) -> Integers:
    """`groups`, with those of each pair of members made one. A group goes by the index of its first member."""
    groups = groups.copy()
    while (apart := groups[first] != groups[second]).any():
        first, second = first[apart], second[apart]
        low, high = np.minimum(groups[first], groups[second]), np.maximum(groups[first], groups[second])
        np.minimum.at(groups, high, low)
        while ((shorter := groups[groups]) != groups).any():
            groups = shorter
    return groups


def content_keys(content: NDArray[Any], *, is_table: bool, independent: bool) -> Keys:
    """Two hashes for each image or row: the one to record, and another under which a model may have recorded it.

    A row that may repeat by chance, as in a truth table, is no copy of its equals. Its key covers the rows before it.
    """
    if is_table:
        with np.errstate(over="ignore"):
            content = content.astype("<f4") + np.float32(0)  # as a device takes them, and with one kind of zero
    alone = _hash_rows(content)
    if not len(content) or not (is_table or content[0].size <= _TINY):
        return np.column_stack([alone, alone])
    contexts = _hash_rows(np.lib.stride_tricks.sliding_window_view(np.pad(alone, (_CONTEXT, 0)), _CONTEXT + 1))
    earlier = ranks_in_class(_first_equals(contexts), np.arange(len(content))).astype(np.uint64)
    in_context = _hash_rows(np.column_stack([contexts, earlier]))
    by_chance = (independent and is_table) | _may_repeat_by_chance(content.reshape(len(content), -1))
    return np.column_stack([np.where(by_chance, in_context, alone), np.where(by_chance, alone, in_context)])


def _may_repeat_by_chance(rows: NDArray[Any]) -> Bits:
    expected = np.full(len(rows), float(len(rows)))
    for column in rows.T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= (counts[values] - 1) / len(rows)
        if expected.max() < _LIKELY:
            break
    return expected >= _LIKELY


def _first_equals(values: NDArray[Any]) -> Integers:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def join_equals(groups: Integers, values: NDArray[Any]) -> Integers:
    return _union(groups, np.arange(len(groups)), _first_equals(values))


def join_by_name(groups: Integers, names: NDArray[Any]) -> Integers:
    """An empty name joins nothing."""
    first: dict[object, int] = {}
    others = [index if name == "" else first.setdefault(name, index) for index, name in enumerate(names.tolist())]
    return _union(groups, np.arange(len(groups)), np.array(others, np.int64))


def join_near_duplicates(images: Images, labels: Integers, groups: Integers) -> Integers:
    """`groups`, joined wherever two pictures show the same thing, but for exposure, noise and a small movement."""
    if min(images.shape[1:3]) < _LEAST_SIDE or len(images) < 2:
        return groups
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # our own threads already use every core
        return _search(images, labels, groups)


def _search(images: Images, labels: Integers, groups: Integers) -> Integers:
    signatures, searched, is_video = _Signatures(images, labels), np.arange(len(images)), False
    for number in range(_ROUNDS):
        first, second = _candidates(signatures.descriptors, labels, groups, searched, number)
        alike = signatures.are_alike(first, second, loosely=is_video)
        if not alike.any():
            break
        groups = _union(groups, first[alike], second[alike])
        # A long clip's frames are nearest to each other in clumps, so search again between the groups that grew.
        # Where most pictures have a twin, the others are probably frames that moved further.
        is_video = is_video or len(np.union1d(first[alike], second[alike])) > len(images) / 2
        grown = np.flatnonzero(is_video | np.isin(groups, groups[first[alike]]))
        searched = grown[ranks_in_class(groups[grown], _random_keys(len(grown), number)) < _REPRESENTATIVES]
    return groups


def _random_keys(count: int, *seed: int) -> NDArray[np.uint64]:
    return np.random.PCG64(seed).random_raw(count)


class _Spectrum:
    """The middle frequencies of a picture's thumbnail, in the logarithm of its brightness."""

    def __init__(self, height: int, width: int) -> None:
        sides = min(height, _SIDE), min(width, _SIDE)
        self._shrinks = [_box_filter(side, full) for side, full in zip(sides, (height, width), strict=True)]
        self._blurs = list(map(_gaussian_filter, sides))
        reach = [min(_BAND[1], (side - 1) // 2) for side in sides]
        ups, acrosses = np.arange(-reach[0], reach[0] + 1), np.arange(reach[1] + 1)
        self._waves = _tapered_waves(ups, sides[0]), _tapered_waves(acrosses, sides[1])
        up, across = np.meshgrid(ups, acrosses, indexing="ij")
        squares, lowest = up**2 + across**2, _BAND[0] if min(sides) > 2 * _BAND[1] else 1
        self._kept = np.flatnonzero((squares >= lowest**2) & (squares <= _BAND[1] ** 2) & ((across > 0) | (up > 0)))
        self.is_low = squares.flat[self._kept] <= _LOW_BAND**2
        self._sides, self._frequencies = sides, (up.flat[self._kept], across.flat[self._kept])

    def shifts(self, share: float) -> _Reals:
        """Takes a cross-spectrum, as real and imaginary parts in turn, to its correlation at each shift."""
        steps = [np.arange(-(most := int(side * share)), most + 1) / side for side in self._sides]
        angles = 2 * np.pi * sum(map(np.outer, self._frequencies, np.meshgrid(*steps)))
        parts = np.stack([np.cos(angles), np.sin(angles)], 1)
        return np.rint(126.4 * parts).reshape(-1, parts.shape[2]).astype(np.float32)

    def details(self, images: Images) -> _Reals:
        grey = sum(images[..., channel].astype(np.float64) for channel in range(images.shape[3])) / images.shape[3]
        if grey.shape[1:] != (len(self._shrinks[0]), len(self._shrinks[1])):
            grey = self._shrinks[0] @ grey @ self._shrinks[1].T
        grey = np.log(grey + 16)
        return grey - self._blurs[0] @ grey @ self._blurs[1].T

    def of(self, details: _Reals) -> NDArray[np.complex128]:
        rows = (details.clip(-_CONTRAST, _CONTRAST) @ self._waves[1].view(np.float64)).view(np.complex128)
        return (self._waves[0].T @ rows).reshape(len(details), -1).take(self._kept, 1)


def _box_filter(side: int, full: int) -> _Reals:
    members = np.arange(full) * side // full == np.arange(side)[:, None]
    return members / members.sum(1, keepdims=True)


def _gaussian_filter(side: int) -> _Reals:
    weights = np.exp(-(np.subtract.outer(np.arange(side), np.arange(side)) ** 2) / 3)
    return weights / weights.sum(1, keepdims=True)


def _tapered_waves(frequencies: Integers, side: int) -> NDArray[np.complex128]:
    """Faded towards the picture's edges, which all pictures would otherwise have in common."""
    places = np.arange(side)
    taper = np.minimum(1, (np.minimum(places, places[::-1]) + 0.5) / (side / 10))
    return taper[:, None] * np.exp(-2j * np.pi * np.outer(places, frequencies) / side)


class _Signatures:
    def __init__(self, images: Images, labels: Integers) -> None:
        self._spectrum = spectrum = _Spectrum(*images.shape[1:3])
        # From each class in turn, so that every picture has references of other classes than its own.
        references = np.argsort(ranks_in_class(labels, _random_keys(len(labels), 0)), kind="stable")[:_REFERENCES]
        details, scene = spectrum.details(images[references]), np.zeros(())
        if _chance(spectrum.of(details), labels[references]) > _SHARED_SCENE:
            scene = np.median(details, 0)  # a fixed camera's background says nothing of which pictures are related
        usual = spectrum.of(details - scene)
        chance, levels = _chance(usual, labels[references]), _levels(usual).mean(0)

        def sign(batch: slice) -> tuple[NDArray[Any], ...]:
            details = spectrum.details(images[batch])
            values, textured = spectrum.of(details - scene), (abs(details) > _FLAT).mean((1, 2))
            phases, own = _phases(values), _levels(values) - levels
            low = phases[:, spectrum.is_low.repeat(2)] * 1.0
            descriptors = np.rint(90 * np.hstack([_unit(low), _unit(own - own.mean(1, keepdims=True))]))
            return phases, descriptors.astype(np.int8), textured

        parts = thread_map(sign, batches(len(images), 1 + (1 << 17) // math.prod(images.shape[1:3])))
        self._phases, self.descriptors, textured = map(np.concatenate, zip(*parts, strict=True))
        # Plain pictures, such as digits, resemble each other without being related.
        plainness = _TEXTURED / np.minimum(textured, np.median(textured)).clip(0.01, _TEXTURED)
        usual_threshold = _LOOSEST + _STEEPNESS * max(0, chance - _UNRELATED)
        self._thresholds = (usual_threshold * plainness**1.25).clip(max=_STRICTEST)

    def are_alike(self, first: Integers, second: Integers, *, loosely: bool) -> NDArray[np.bool_]:
        shifts = self._spectrum.shifts(_MOST_SHIFT * (2 if loosely else 1))

        def scores(batch: slice) -> _Reals:
            one, other = (self._phases[each[batch]].astype(np.float32).view(np.complex64) for each in (first, second))
            return ((one * other.conj()).view(np.float32) @ shifts).max(1)

        found = np.concatenate([[], *thread_map(scores, batches(len(first), 512))])
        found /= shifts.max() * _UNIT**2 * len(shifts) / 2
        thresholds = np.maximum(self._thresholds[first], self._thresholds[second])
        return found >= (thresholds**_LOOSER if loosely else thresholds)


def _phases(values: NDArray[np.complex128]) -> NDArray[np.int8]:
    return np.rint((values * (_UNIT / (abs(values) + 1e-6))).view(np.float64)).astype(np.int8)


def _levels(values: NDArray[np.complex128]) -> _Reals:
    """The magnitudes, which a shift leaves alone."""
    return _unit(np.sqrt(abs(values) + 1e-6))


def _unit(rows: _Reals) -> _Reals:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-6)


def _chance(values: NDArray[np.complex128], labels: Integers) -> float:
    """How alike pictures of different classes are, which are taken to be unrelated."""
    phases, others = _phases(values).astype(np.float64), labels[:, None] != labels
    scores = abs(phases @ phases.T) / (_UNIT**2 * values.shape[1])
    return float(scores[others].mean()) if others.any() else _UNRELATED


def _candidates(
    descriptors: NDArray[np.int8], labels: Integers, groups: Integers, searched: Integers, seed: int
) -> tuple[Integers, Integers]:
    """Pairs of a picture and its nearest neighbours in other groups, by locality-sensitive hashing."""
    if len(searched) <= 8 * _BUCKET:
        buckets, neighbours = [searched], min(_MOST_NEIGHBOURS, _CANDIDATES // len(searched))
    else:
        by_class = searched[np.argsort(labels[searched], kind="stable")]
        classes = np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1)
        starts = [[searched], *[classes] * (_PASSES - 1)]
        buckets = [
            bucket
            for number, parts in enumerate(starts)
            for part in parts
            for bucket in _buckets(descriptors, part, seed, number)
        ]
        neighbours = 1 + _CANDIDATES // (_PASSES * len(searched))

    def nearest(bucket: Integers) -> Integers:
        own, places = descriptors[bucket].astype(np.float32), np.arange(len(bucket))
        likeness, pairs = own @ own.T, []
        np.putmask(likeness, groups[bucket, None] == groups[bucket], -np.inf)
        for _ in range(neighbours):
            best = likeness.argmax(1)
            pairs.append(np.minimum(bucket, bucket[best]) * len(groups) + np.maximum(bucket, bucket[best]))
            likeness[places, best] = -np.inf
        return np.concatenate(pairs)

    first, second = np.divmod(np.unique(np.concatenate(list(thread_map(nearest, buckets)))), len(groups))
    apart = groups[first] != groups[second]
    return first[apart], second[apart]


def _buckets(descriptors: NDArray[np.int8], members: Integers, *seed: int) -> Iterator[Integers]:
    """Divides `members` by which of a few of them is the nearest, until the parts are small."""
    if len(members) <= 2 * _BUCKET:
        yield members
        return
    chosen = members[np.argsort(_random_keys(len(members), *seed))[: min(_MOST_PIVOTS, len(members) // _BUCKET + 1)]]
    pivots = descriptors[chosen].T.astype(np.float32)
    parts = (descriptors[members[batch]].astype(np.float32) @ pivots for batch in batches(len(members), 2048))
    nearest = np.concatenate([part.argmax(1) for part in parts])
    if np.bincount(nearest).max() > 0.9 * len(members):  # they are all alike, and any division will do
        nearest = np.arange(len(members)) * len(chosen) // len(members)
    for pivot in np.unique(nearest).tolist():
        yield from _buckets(descriptors, members[nearest == pivot], *seed, pivot)
