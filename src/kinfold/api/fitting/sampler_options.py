"""The options of `fit --method bayes` and `saem`, checked before any work is done."""

import numbers
from typing import Any

from kinfold.api.inputs import whole
from kinfold.errors import InputError

_MOST_CHAINS = 32
_DRAWS, _WARMUP = (10, 100_000), (50, 100_000)
_MOST_SAEM_CHAINS, _BURN_IN, _ITERATIONS = 200, (10, 100_000), (10, 100_000)
_ACCEPTANCE = 0.5, 0.999


def sampler_options(
    method: str,
    estimate: bool,
    covariance: str | None,
    chains: int | None,
    draws: int | None,
    warmup: int | None,
    target_accept: float | None,
) -> dict[str, Any]:
    """The sampler's keywords; none for another method."""
    if method != "bayes":
        if chains is not None and method != "saem":
            raise InputError("--chains is for the sampler or SAEM. Add --method bayes or saem, or drop it.")
        given = {"--draws": draws, "--warmup": warmup, "--target-accept": target_accept}
        if stray := [option for option, value in given.items() if value is not None]:
            raise InputError(f"{stray[0]} is for the sampler. Add --method bayes, or drop it.")
        return {}
    if not estimate:
        raise InputError("With --no-estimate there is nothing to sample. Drop it, or drop --method bayes.")
    if covariance:
        raise InputError("With --method bayes the uncertainty is that of the draws. Drop --covariance.")
    low, high = _ACCEPTANCE
    if target_accept is not None and not (
        isinstance(target_accept, numbers.Real) and low <= target_accept <= high
    ):
        raise InputError(f"--target-accept must be a number from {low} to {high}, not {target_accept}.")
    return {
        "chains": 4 if chains is None else whole("--chains", chains, 1, _MOST_CHAINS),
        "draws": None if draws is None else whole("--draws", draws, *_DRAWS),
        "warmup": None if warmup is None else whole("--warmup", warmup, *_WARMUP),
        "target_accept": None if target_accept is None else float(target_accept),
    }


def saem_options(
    method: str, chains: int | None, burn_in: int | None, iterations: int | None
) -> dict[str, Any]:
    """SAEM's settings; none for another method."""
    if method != "saem":
        if burn_in is not None or iterations is not None:
            stray = "--iterations" if burn_in is None else "--burn-in"
            raise InputError(f"{stray} is for SAEM. Add --method saem, or drop it.")
        return {}
    return {
        "chains": None if chains is None else whole("--chains", chains, 1, _MOST_SAEM_CHAINS),
        "burn_in": None if burn_in is None else whole("--burn-in", burn_in, *_BURN_IN),
        "iterations": None if iterations is None else whole("--iterations", iterations, *_ITERATIONS),
    }
