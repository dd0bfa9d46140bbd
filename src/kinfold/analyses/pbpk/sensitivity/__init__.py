"""Relative sensitivities, and which parameters a design can identify."""

from kinfold.analyses.pbpk.sensitivity.findings import Findings, Verdict, analyse
from kinfold.analyses.pbpk.sensitivity.profiles import INFLUENTIAL, QUANTILES, Profile

__all__ = ["INFLUENTIAL", "QUANTILES", "Findings", "Profile", "Verdict", "analyse"]
