"""Proper lumping: states merge into fewer, judged over the priors (Wendling and others 2016)."""

from kinfold.analyses.pbpk.lumping.choosing import Request
from kinfold.analyses.pbpk.lumping.comparison import Comparison, compare_courses
from kinfold.analyses.pbpk.lumping.constraints import Constraints
from kinfold.analyses.pbpk.lumping.reducing import Reduced, reduce_model
from kinfold.analyses.pbpk.lumping.scenario import scenario_of

__all__ = [
    "Comparison",
    "Constraints",
    "Reduced",
    "Request",
    "compare_courses",
    "reduce_model",
    "scenario_of",
]
