"""Runs the hardware in a simulator, or the C on a processor, and holds it against the model."""

from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from clausewright import Composite
from clausewright.errors import require
from clausewright.export.c.microcontrollers import is_microcontroller

from . import verification
from .c import CVerification, verify_c
from .options import Options
from .simulation import simulate
from .simulators import SIMULATORS
from .verification import Mismatch, Verification

__all__ = ["SIMULATORS", "CVerification", "Mismatch", "Options", "Verification", "simulate", "verify"]


@overload
def verify(model: Composite, images: ArrayLike, *, target: Literal["c"], **options: Any) -> CVerification: ...
@overload
def verify(model: Composite, images: ArrayLike, *, target: Literal["verilog"], **options: Any) -> Verification: ...
@overload
def verify(model: Composite, images: ArrayLike, *, target: str | None = None, **options: Any) -> Any: ...
def verify(model: Composite, images: ArrayLike, *, target: str | None = None, **options: Any) -> Any:
    """Compares every class sum and answer of the `target`, "verilog" or "c", with the model's.

    By default it is the Verilog, unless `board` is a microcontroller. The `options` are the fields of `Options` for
    Verilog, and the keywords of `verify_c` for C. Both take `progress`.
    """
    require(target in (None, "verilog", "c"), f"the target is {target!r}; use verilog or c")
    if target == "c" or (target is None and is_microcontroller(options.get("board"))):
        return verify_c(model, images, **options)
    return verification.verify(model, images, **options)
