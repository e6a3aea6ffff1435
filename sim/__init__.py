"""Runs the hardware in a simulator and holds it against the model."""

from .simulation import simulate
from .simulators import SIMULATORS
from .verification import Mismatch, Verification, verify

__all__ = ["SIMULATORS", "Mismatch", "Verification", "simulate", "verify"]
