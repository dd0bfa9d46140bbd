"""The models of `--average-with`, gathered beside the first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from kinfold.analyses.dosing.agreement import level_factors
from kinfold.analyses.dosing.averaging import Weighting
from kinfold.api.inputs import Inputs
from kinfold.api.models import ModelLike
from kinfold.api.provenance import Origin
from kinfold.data.options import one_or_many
from kinfold.errors import InputError, one_of

Others = ModelLike | Iterable[ModelLike] | None


def gather_all(
    model: ModelLike,
    others: Others,
    weights: Weighting | None,
    scoped: Mapping[str, Any],
    gather: Callable[..., Inputs],
) -> list[Inputs]:
    """`scoped` holds the options in which, among several models, an entry may start with `MODEL:`."""
    if weights is not None:
        one_of("--weights", weights, get_args(Weighting))
    given = [model, *(() if others is None else one_or_many(others))]
    if len(given) == 1:
        if weights is not None:
            raise InputError("--weights is for several models. Drop it, or give --average-with.")
        return [gather(model, **scoped)]
    from kinfold.api.evaluation.inputs import gather_each

    every = list(gather_each(given, scoped, gather).values())
    for inputs in every[1:]:
        level_factors(every[0].model, inputs.model)
    return every


def with_others(origin: Origin, others: Sequence[Inputs], weights: Weighting) -> Origin:
    if not others:
        return origin
    own = {f"model {each.model.name}": each.origin(None, None, {}).options for each in others}
    names = [each.model.name for each in others]
    return replace(
        origin,
        options={**origin.options, "weights": weights, "average_with": names, **own},
        sources={**origin.sources, **{f"model {each.model.name}": each.sources["model"] for each in others}},
    )


def warnings_of(every: Sequence[Inputs], each: Sequence[Iterable[str]]) -> list[str]:
    """Those that only some of the models have say which."""
    lists = [list(own) for own in each]
    return list(
        dict.fromkeys(
            text if all(text in other for other in lists) else f"Model {inputs.model.name}: {text}"
            for inputs, own in zip(every, lists, strict=True)
            for text in own
        )
    )
