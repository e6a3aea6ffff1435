"""Compiles a model's C, and runs it on this machine or on an emulated microcontroller."""

from .building import CBuild, build_c, measure_c
from .verification import CVerification, verify_c

__all__ = ["CBuild", "CVerification", "build_c", "measure_c", "verify_c"]
