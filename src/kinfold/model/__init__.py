"""What a model is: its text, its checked declarations, and its equations."""

from kinfold.model.declarations import Correlation, Effect, Parameter, Prior, Seen, Uncertainty
from kinfold.model.model import Model
from kinfold.model.reading import parse_model, read_model

__all__ = [
    "Correlation",
    "Effect",
    "Model",
    "Parameter",
    "Prior",
    "Seen",
    "Uncertainty",
    "parse_model",
    "read_model",
]
