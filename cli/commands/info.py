"""`clausewright info`"""

from pathlib import Path

from clausewright import Composite
from clausewright.console import Console

from ..command import Report, command
from ..options.common import model_argument
from ..steps.describing import model_report


@command
@model_argument
def info(console: Console, model_path: Path) -> Report:
    """Describe a model."""
    return model_report(Composite.load(model_path))
