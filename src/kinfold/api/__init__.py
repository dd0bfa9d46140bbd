"""One function per command. Each finds its inputs, composes the layers below, and writes `out`."""

from kinfold.api.bayesian_fit import BayesianFit
from kinfold.api.checking import Check, check
from kinfold.api.demonstration import Demo, demo
from kinfold.api.dosing import Dosing, dose
from kinfold.api.evaluating import Evaluation, evaluate
from kinfold.api.fit_result import Fit
from kinfold.api.fitting import fit
from kinfold.api.individuals import Individuals, individual
from kinfold.api.lumping import Reduction, lump
from kinfold.api.populations import virtual_population
from kinfold.api.published import Library, library
from kinfold.api.scaling import Scaling, scale
from kinfold.api.sensitivities import Sensitivity, sensitivity
from kinfold.api.simulating import Simulation, simulate
from kinfold.model import Model, parse_model, read_model

__all__ = [
    "BayesianFit",
    "Check",
    "Demo",
    "Dosing",
    "Evaluation",
    "Fit",
    "Individuals",
    "Library",
    "Model",
    "Reduction",
    "Scaling",
    "Sensitivity",
    "Simulation",
    "check",
    "demo",
    "dose",
    "evaluate",
    "fit",
    "individual",
    "library",
    "lump",
    "parse_model",
    "read_model",
    "scale",
    "sensitivity",
    "simulate",
    "virtual_population",
]
