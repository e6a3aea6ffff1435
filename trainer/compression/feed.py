"""Gives the refit its clause outputs, and their products, on a device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from numpy.typing import NDArray

from clausewright import products
from clausewright.arrays import Bytes, Images
from clausewright.parallel import batches, thread_map
from clausewright.transposition import LINE_BITS
from clausewright.views.plain import Array

from ..augmentation import Variations
from ..varying import vary
from .bank import BankMatcher, Banks, see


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


class CpuFeed:
    class_sums = staticmethod(products.class_sums)
    clause_sums = staticmethod(products.clause_sums)

    def __init__(self, images: Images, threads: int) -> None:
        self._images, self._threads = images, threads

    def current(self) -> AbstractContextManager[object]:
        return nullcontext()

    def put(self, array: NDArray[Any]) -> Array:
        return array.copy()

    def get(self, array: Array) -> NDArray[Any]:
        return array

    def outputs(self, banks: Banks, variations: Variations) -> Iterator[Array]:
        used = [bank for bank in banks if len(bank)] or banks[:1]
        matcher = BankMatcher(used)

        def fired(batch: slice) -> Bytes:
            return matcher.fired(see(used, vary(self._images, variations[batch])))

        return thread_map(fired, batches(len(variations), LINE_BITS), self._threads)
