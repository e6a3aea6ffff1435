"""Compiles a model's C, and runs it on this machine or on an emulated microcontroller."""

from .building import CBuild, build_c, measure_c
from .verification import CVerification, host_compiler, linked_sizes, verify_c

__all__ = ["CBuild", "CVerification", "build_c", "host_compiler", "linked_sizes", "measure_c", "verify_c"]
