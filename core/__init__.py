"""From labelled images to a verified logic classifier."""

from .clauses import Clauses
from .composite import Composite
from .datasets import Dataset, Split
from .errors import ClausewrightError
from .geometry import Geometry
from .specialist import Specialist
from .views import make_view

__all__ = [
    "Clauses",
    "ClausewrightError",
    "Composite",
    "Dataset",
    "Geometry",
    "Specialist",
    "Split",
    "make_view",
]
