"""Model and schedule in; predictions and their derivatives out."""

from kinfold.engine.predictions import Predictions, predict, require_solved
from kinfold.engine.runner import Engine, Outcome
from kinfold.engine.status import Status

__all__ = ["Engine", "Outcome", "Predictions", "Status", "predict", "require_solved"]
