"""The options of `fit --method bayes`, checked before any work is done."""

import numbers
from typing import Any

from kinfold.api.inputs import whole
from kinfold.errors import InputError

_MOST_CHAINS = 32
_DRAWS, _WARMUP = (10, 100_000), (50, 100_000)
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
        given = {"--chains": chains, "--draws": draws, "--warmup": warmup, "--target-accept": target_accept}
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
