"""The engine core, which runs a model that is held in memory."""

from .core import EngineCore
from .packet import model_id
from .shape import Engine
from .sizing import engine_shapes

__all__ = ["Engine", "EngineCore", "engine_shapes", "model_id"]
