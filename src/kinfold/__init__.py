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
    "Bootstrap",
    "Check",
    "Comparison",
    "CovariateSearch",
    "Demo",
    "Dosing",
    "Evaluation",
    "Export",
    "Fit",
    "Import",
    "Individuals",
    "InputError",
    "Ivivc",
    "KinfoldError",
    "Library",
    "Model",
    "Predictive",
    "Profile",
    "Reduction",
    "Release",
    "Scaling",
    "Sensitivity",
    "Simulation",
    "Sir",
    "Study",
    "__version__",
    "bootstrap",
    "check",
    "compare",
    "covariates",
    "demo",
    "dose",
    "evaluate",
    "export",
    "fit",
    "import_model",
    "individual",
    "ivivc",
    "library",
    "lump",
    "parse_model",
    "predictive",
    "profile",
    "read_model",
    "release",
    "scale",
    "sensitivity",
    "serve",
    "simulate",
    "sir",
    "study",
    "virtual_population",
]

if TYPE_CHECKING:
    from kinfold.api.absorption.ivivc import ivivc
    from kinfold.api.absorption.ivivc_result import Ivivc
    from kinfold.api.absorption.release import release
    from kinfold.api.absorption.release_result import Release
    from kinfold.api.checking import Check, check
    from kinfold.api.dosing.dose import Dosing, dose
    from kinfold.api.dosing.individual import Individuals, individual
    from kinfold.api.evaluation.evaluate import Evaluation, evaluate
    from kinfold.api.exchange.exporting import Export, export
    from kinfold.api.exchange.importing import Import, import_model
    from kinfold.api.fitting.bayesian_result import BayesianFit
    from kinfold.api.fitting.compare import compare
    from kinfold.api.fitting.comparison import Comparison
    from kinfold.api.fitting.demo import Demo, demo
    from kinfold.api.fitting.fit import fit
    from kinfold.api.fitting.result import Fit
    from kinfold.api.pbpk.lump import Reduction, lump
    from kinfold.api.pbpk.scale import Scaling, scale
    from kinfold.api.pbpk.sensitivity import Sensitivity, sensitivity
    from kinfold.api.published import Library, library
    from kinfold.api.selection.covariates import CovariateSearch, covariates
    from kinfold.api.selection.interval_results import Bootstrap, Profile, Sir
    from kinfold.api.selection.intervals import bootstrap, profile, sir
    from kinfold.api.simulation.populations import virtual_population
    from kinfold.api.simulation.predictive import Predictive, predictive
    from kinfold.api.simulation.simulate import Simulation, simulate
    from kinfold.api.studies.study import Study, study
    from kinfold.model import Model, parse_model, read_model
    from kinfold.web import serve
else:
    _HOMES = {
        "api.fitting.bayesian_result": ("BayesianFit",),
        "api.checking": ("Check", "check"),
        "api.selection.covariates": ("CovariateSearch", "covariates"),
        "api.fitting.compare": ("compare",),
        "api.fitting.comparison": ("Comparison",),
        "api.absorption.ivivc": ("ivivc",),
        "api.absorption.ivivc_result": ("Ivivc",),
        "api.fitting.demo": ("Demo", "demo"),
        "api.dosing.dose": ("Dosing", "dose"),
        "api.evaluation.evaluate": ("Evaluation", "evaluate"),
        "api.exchange.exporting": ("Export", "export"),
        "api.fitting.result": ("Fit",),
        "api.fitting.fit": ("fit",),
        "api.exchange.importing": ("Import", "import_model"),
        "api.dosing.individual": ("Individuals", "individual"),
        "api.selection.interval_results": ("Bootstrap", "Profile", "Sir"),
        "api.selection.intervals": ("bootstrap", "profile", "sir"),
        "api.pbpk.lump": ("Reduction", "lump"),
        "api.simulation.populations": ("virtual_population",),
        "api.simulation.predictive": ("Predictive", "predictive"),
        "api.published": ("Library", "library"),
        "api.absorption.release_result": ("Release",),
        "api.absorption.release": ("release",),
        "api.pbpk.scale": ("Scaling", "scale"),
        "api.pbpk.sensitivity": ("Sensitivity", "sensitivity"),
        "api.simulation.simulate": ("Simulation", "simulate"),
        "api.studies.study": ("Study", "study"),
        "model": ("Model", "parse_model", "read_model"),
        "web": ("serve",),
    }

    # Loaded on first use, so that `kinfold --help` does not wait for NumPy, nor one command for the others.
    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"kinfold.{home}"), name)
        raise AttributeError(f"module 'kinfold' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
