"""Compiles a model's C, and runs it on this machine or on an emulated microcontroller."""

from .verification import CVerification, host_compiler, linked_sizes, verify_c

__all__ = ["CVerification", "host_compiler", "linked_sizes", "verify_c"]
