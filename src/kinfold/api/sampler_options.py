"""The options of `fit --method bayes`, checked before any work is done."""

import numbers
from collections.abc import Mapping
from typing import Any

from kinfold.api.inputs import whole
from kinfold.data import Events
from kinfold.engine.effects import layout_of
from kinfold.errors import InputError
from kinfold.model import Model

_MOST_CHAINS = 32
_DRAWS, _WARMUP = (10, 100_000), (50, 100_000)
_ACCEPTANCE = 0.5, 0.999
_MOST_VALUES = 200_000_000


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
        "draws": 1000 if draws is None else whole("--draws", draws, *_DRAWS),
        "warmup": None if warmup is None else whole("--warmup", warmup, *_WARMUP),
        "target_accept": None if target_accept is None else float(target_accept),
    }


def require_room_for_draws(model: Model, events: Events, options: Mapping[str, Any]) -> None:
    population = len(model.parameters) + len(model.effects) + len(model.linked_pairs)
    width = population + layout_of(model.equations, events.schedule).present.size
    if (count := options["chains"] * options["draws"]) * width > _MOST_VALUES:
        raise InputError(
            f"{count:,} draws of {width:,} quantities are more than the limit of {_MOST_VALUES:,} values. "
            "Ask for fewer --draws or --chains."
        )
