"""Virtual subjects: their predictions and observations row by row, and their exposure over a window."""

from kinfold.simulation.exposure import Exposure, simulate_exposure
from kinfold.simulation.population import MOST_REPLICATES
from kinfold.simulation.replicates import (
    Replicates,
    Typical,
    require_defined,
    require_room,
    sampling_rows,
    simulate_replicates,
    simulate_typical,
)
from kinfold.simulation.validity import extrapolation_warnings, validity_warnings

__all__ = [
    "MOST_REPLICATES",
    "Exposure",
    "Replicates",
    "Typical",
    "extrapolation_warnings",
    "require_defined",
    "require_room",
    "sampling_rows",
    "simulate_exposure",
    "simulate_replicates",
    "simulate_typical",
    "validity_warnings",
]
