"""Population pharmacokinetics, from model to dose.

>>> result = kinfold.fit("model.kin", "study.csv")
>>> kinfold.simulate(result, "regimens.csv", replicates=100).table
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kinfold.errors import AnalysisError, InputError, KinfoldError
from kinfold.version import VERSION as __version__

__all__ = [
    "AnalysisError",
    "BayesianFit",
    "Check",
    "Demo",
    "Dosing",
    "Evaluation",
    "Fit",
    "Individuals",
    "InputError",
    "KinfoldError",
    "Library",
    "Model",
    "Reduction",
    "Scaling",
    "Sensitivity",
    "Simulation",
    "__version__",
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
    "serve",
    "simulate",
    "virtual_population",
]

if TYPE_CHECKING:
    from kinfold.api import (
        BayesianFit,
        Check,
        Demo,
        Dosing,
        Evaluation,
        Fit,
        Individuals,
        Library,
        Model,
        Reduction,
        Scaling,
        Sensitivity,
        Simulation,
        check,
        demo,
        dose,
        evaluate,
        fit,
        individual,
        library,
        lump,
        parse_model,
        read_model,
        scale,
        sensitivity,
        simulate,
        virtual_population,
    )
    from kinfold.web import serve
else:
    # Loaded on first use, so that `kinfold --help` does not wait for NumPy.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'kinfold' has no attribute '{name}'")
        return getattr(import_module("kinfold.web" if name == "serve" else "kinfold.api"), name)

    def __dir__() -> list[str]:
        return __all__
