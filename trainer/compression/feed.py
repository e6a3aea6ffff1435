"""Gives the refit its clause outputs, and their products, on a device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from numpy.typing import NDArray

from clausewright import products
from clausewright.arrays import Bytes, Images
from clausewright.parallel import batches, thread_map
from clausewright.simd import aligned_zeros
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..augmentation import Variations
from ..varying import vary
from .bank import BankMatcher, Banks, see
from .judge import CpuJudge, Judge
from .patches import patch_layout


class Feed(Protocol):
    """Some training images on a device. Every device gives the same integers."""

    def current(self) -> AbstractContextManager[object]:
        """The other methods, and all arithmetic on their arrays, run inside this."""

    def put(self, array: NDArray[Any]) -> Array:
        """A copy on the device."""

    def get(self, array: Array) -> NDArray[Any]: ...

    def outputs(self, banks: Banks, variations: Variations) -> Iterator[Array]:
        """(clauses, 64) bytes, with a bit for each image, for each 512 of `variations`. None are left over."""

    def class_sums(self, fired: Array, weights: Array) -> Array:
        """(512, classes), from (clauses, classes). All are 32-bit integers."""

    def clause_sums(self, fired: Array, values: Array) -> Array:
        """(clauses, columns), from (512, columns): the sums over the images on which each clause fires."""

    def judge(self, banks: Banks, variations: Variations) -> Judge:
        """Keeps whole batches of `variations`, as each bank's view sees them."""


class CpuFeed:
    class_sums = staticmethod(products.class_sums)
    clause_sums = staticmethod(products.clause_sums)

    def __init__(self, images: Images, threads: int) -> None:
        self._images, self._threads = images, threads

    def current(self) -> AbstractContextManager[object]:
        return nullcontext()

    def put(self, array: NDArray[Any]) -> Array:
        copy = aligned_zeros(array.shape, array.dtype)
        copy[...] = array
        return copy

    def get(self, array: Array) -> NDArray[Any]:
        return array

    def outputs(self, banks: Banks, variations: Variations) -> Iterator[Array]:
        used = [bank for bank in banks if len(bank)] or banks[:1]
        matcher = BankMatcher(used)

        def fired(batch: slice) -> Bytes:
            return matcher.fired(see(used, vary(self._images, variations[batch])))

        return thread_map(fired, batches(len(variations), LINE_BITS), self._threads)

    def judge(self, banks: Banks, variations: Variations) -> Judge:
        def look(batch: slice) -> tuple[list[Bytes], list[Bytes]]:
            sliced = see(banks, vary(self._images, variations[batch]))
            return sliced, [patch_layout(bank.geometry).strings(own) for bank, own in zip(banks, sliced, strict=True)]

        by_batch = zip(*thread_map(look, batches(len(variations), LINE_BITS), self._threads), strict=True)
        sliced, strings = ([list(own) for own in zip(*part, strict=True)] for part in by_batch)
        return CpuJudge(sliced, strings, self._threads)
