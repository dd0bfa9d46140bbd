"""Likelihoods, individual modes, FOCEI and Laplace, and the uncertainty of their estimates."""

from kinfold.estimate.covariance import CovarianceKind
from kinfold.estimate.fitting import Estimation, estimate
from kinfold.estimate.objective import Method

__all__ = ["CovarianceKind", "Estimation", "Method", "estimate"]
