"""Loads compiled kernels from disk without setting up Numba's compiler."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that it can compile, and SciPy with it: half of a short command's time.
        # Machine code that allocates nothing needs none of that, and the compiler still does it on a miss.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cached_on_disk(dispatcher: Any) -> Any:
    """As `cache=True`, for a function compiled without Numba's runtime."""
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher
