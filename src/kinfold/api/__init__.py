"""One function per command. Each finds its inputs, composes the layers below, and writes `out`."""

from kinfold.api.checking import Check, check
from kinfold.api.demonstration import Demo, demo
from kinfold.api.fit_result import Fit
from kinfold.api.fitting import fit
from kinfold.api.simulating import Simulation, simulate
from kinfold.model import Model, parse_model, read_model

__all__ = [
    "Check",
    "Demo",
    "Fit",
    "Model",
    "Simulation",
    "check",
    "demo",
    "fit",
    "parse_model",
    "read_model",
    "simulate",
]
