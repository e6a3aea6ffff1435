"""Runs the hardware in a simulator and holds it against the model."""

from .options import Options
from .simulation import simulate
from .simulators import SIMULATORS
from .verification import Mismatch, Verification, verify

__all__ = ["SIMULATORS", "Mismatch", "Options", "Verification", "simulate", "verify"]
