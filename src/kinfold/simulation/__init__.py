"""Virtual subjects: their predictions and observations row by row, and their exposure over a window."""

from kinfold.simulation.replicates import Replicates, Typical, simulate_replicates, simulate_typical

__all__ = ["Replicates", "Typical", "simulate_replicates", "simulate_typical"]
