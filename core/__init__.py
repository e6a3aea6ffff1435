"""From labelled images to a verified logic classifier."""

from .capture import Camera, Readings
from .clauses import Clauses
from .composite import Composite
from .datasets import Dataset, Split, load_dataset, load_digits, load_split
from .errors import ClausewrightError
from .evaluation import evaluate
from .field_of_view import with_camera
from .geometry import Geometry
from .preparation import Preparation
from .protection import overwriting
from .specialist import Specialist
from .views import make_view, register_host_view
from .voting import combine

__all__ = [
    "Camera",
    "Clauses",
    "ClausewrightError",
    "Composite",
    "Dataset",
    "Geometry",
    "Preparation",
    "Readings",
    "Specialist",
    "Split",
    "combine",
    "evaluate",
    "load_dataset",
    "load_digits",
    "load_split",
    "make_view",
    "overwriting",
    "register_host_view",
    "with_camera",
]
