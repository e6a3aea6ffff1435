"""The engine core, which runs a model that is held in memory."""

from .core import Engine, EngineCore, engine_shapes
from .packet import model_id

__all__ = ["Engine", "EngineCore", "engine_shapes", "model_id"]
