"""What a fit says about its data: tables of estimates, residuals, and checks by simulation."""

from kinfold.diagnostics.checks import Checks
from kinfold.diagnostics.curves import Curve
from kinfold.diagnostics.posterior import PosteriorDiagnostics
from kinfold.diagnostics.result import Diagnostics, diagnose
from kinfold.diagnostics.vpc import PredictiveCheck

__all__ = ["Checks", "Curve", "Diagnostics", "PosteriorDiagnostics", "PredictiveCheck", "diagnose"]
