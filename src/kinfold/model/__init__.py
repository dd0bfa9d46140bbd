"""What a model is: its text, its checked declarations, and its equations."""

from kinfold.model.declarations import (
    BlockPrior,
    Caveat,
    Correlation,
    Effect,
    Module,
    Order,
    Parameter,
    Prior,
    Seen,
    Uncertainty,
)
from kinfold.model.model import Model
from kinfold.model.reading import extend_model, parse_model, read_model

__all__ = [
    "BlockPrior",
    "Caveat",
    "Correlation",
    "Effect",
    "Model",
    "Module",
    "Order",
    "Parameter",
    "Prior",
    "Seen",
    "Uncertainty",
    "extend_model",
    "parse_model",
    "read_model",
]
