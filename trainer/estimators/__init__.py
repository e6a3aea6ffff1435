"""scikit-learn's interface to the trainer and the views. `docs/estimators.md` describes it."""

from .classifiers import CompositeClassifier, TsetlinClassifier
from .transformers import QuantileThermometer, ViewTransformer

__all__ = ["CompositeClassifier", "QuantileThermometer", "TsetlinClassifier", "ViewTransformer"]
