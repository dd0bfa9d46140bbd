"""Covariates as the fit saw them, and the size of the effects that the model gives them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Schedule
from kinfold.data.schedule import Contexts
from kinfold.diagnostics.definitions import Definition
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.parameters import HALF_WIDTH
from kinfold.engine import predict
from kinfold.engine.structure import closure
from kinfold.simulation.parameters import uncertain_parameters, uncertainty_kind

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["definition", "covariate", "value", "reference", "ratio", "lower", "upper"]
# In standard errors. Small, so that no step crosses a bound.
_DIFFERENCE_STEP = 1e-4
_MOST_CODES = 3
_POSTERIOR_DRAWS = 4000


class _Contrast(NamedTuple):
    covariate: int
    value: float


def baseline_covariates(fitted: Fitted) -> "pd.DataFrame":
    """Each subject's first value in every column that is a covariate or has no role."""
    import pandas as pd

    subject = fitted.subject_of_step[fitted.events.schedule.row >= 0]
    columns = pd.DataFrame(dict(fitted.events.covariate_columns), index=range(len(subject)))
    return columns.groupby(subject).first()


def covariate_effects(
    fitted: Fitted, standard_errors: Mapping[str, float], centres: Mapping[str, float]
) -> "pd.DataFrame":
    """Each definition's typical value with one covariate changed, as a ratio to the reference subject's."""
    import pandas as pd

    model, definitions = fitted.model, _affected(fitted)
    if not definitions:
        return pd.DataFrame(columns=_COLUMNS)
    reference, contrasts = _contrasts(fitted, centres)
    scenarios = np.tile(reference, (len(contrasts) + 1, 1))
    for scenario, (covariate, value) in enumerate(contrasts, 1):
        scenarios[scenario, covariate] = value
    parameters, correlation = _probes(fitted, standard_errors)
    engine = fitted.engine_for(instants(fitted.events.schedule, scenarios))
    jobs = parameters.repeat(len(scenarios), axis=0), None, np.tile(engine.everyone, len(parameters))
    values = predict(engine, fitted.nodes, *jobs).values.reshape(-1, len(parameters), len(scenarios))

    def shown(covariate: int, value: float) -> float | str:
        levels = model.covariates[covariate].levels
        return levels[int(value)] if levels and isinstance(levels[0], str) else value

    rows = []
    for definition in definitions:
        own = values[fitted.nodes.index(definition.node)]
        with np.errstate(all="ignore"):
            logs = np.log(own[:, 1:] / own[:, :1])
            if correlation is None:
                ends = np.quantile(logs[1:], [0.025, 0.975], axis=0)
            else:
                slopes = (logs[1::2] - logs[2::2]) / (2 * _DIFFERENCE_STEP)
                reach = HALF_WIDTH * np.sqrt(np.einsum("ic,ij,jc->c", slopes, correlation, slopes))
                ends = logs[0] + reach * np.array([[-1], [1]])
            # An effect with no estimated part has no interval, rather than one of width 0.
            ends = np.exp(np.where(ends[1] - ends[0] > 2e-8, ends, np.nan))
        for k, (covariate, value) in enumerate(contrasts):
            if covariate in definition.covariates and np.isfinite(logs[0, k]):
                compared = shown(covariate, value), shown(covariate, reference[covariate])
                name = model.covariates[covariate].name
                rows.append((definition.name, name, *compared, np.exp(logs[0, k]), *ends[:, k]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _affected(fitted: Fitted) -> list[Definition]:
    """Not the steps on the way to an individual parameter, nor logarithms, whose ratios mean nothing."""
    nodes = fitted.engine.equations.nodes
    exponents = {node.operands[0] for node in nodes if node.operation == "exp"}
    candidates = [each for each in fitted.definitions if each.covariates and each.parameters]
    steps = {node for each in candidates for node in closure(nodes, nodes[each.node].operands)}
    logarithms = set(closure(nodes, exponents))
    return [
        each
        for each in candidates
        if each.node not in steps or (each.effects and each.node not in logarithms)
    ]


def _contrasts(fitted: Fitted, centres: Mapping[str, float]) -> tuple[Floats, list[_Contrast]]:
    """The centre, commonest level or median, and the other levels or the 5th and 95th percentiles."""
    schedule = fitted.events.schedule
    values = schedule.contexts.covariates[schedule.own[schedule.observations.step]]
    weights = 1 / np.bincount(fitted.subject)[fitted.subject]
    reference, contrasts = [], []
    for position, need in enumerate(fitted.model.covariates):
        others, codes = np.unique(values[:, position], return_inverse=True)
        if need.levels or len(others) <= _MOST_CODES:
            usual = others[np.bincount(codes, weights).argmax()]
        else:
            shares = [0.05, 0.5, 0.95]
            found = np.quantile(values[:, position], shares, weights=weights, method="inverted_cdf")
            usual, others = found[1], found[::2]
        reference.append(centres.get(need.name, usual))
        contrasts += [_Contrast(position, float(value)) for value in others if value != reference[-1]]
    return np.array(reference), contrasts


def _probes(fitted: Fitted, errors: Mapping[str, float]) -> tuple[Floats, Floats | None]:
    """The estimates, then a step up and down in each that has a standard error; and their correlations.

    For a model with draws, the estimates and then draws; and None.
    """
    model = fitted.model
    names = [parameter.name for parameter in model.parameters]
    uncertain = [name for name in names if errors.get(name)]
    if model.uncertainty is None or not uncertain:
        return fitted.parameters[None], np.empty((0, 0))
    if uncertainty_kind(model) != "normal":
        return np.vstack([fitted.parameters, uncertain_parameters(model, _POSTERIOR_DRAWS, 0).values]), None

    def moves() -> Iterator[Floats]:
        yield np.zeros(len(names))
        for name in uncertain:
            for sign in (1, -1):
                yield sign * _DIFFERENCE_STEP * errors[name] * (np.array(names) == name)

    rows = [model.uncertainty.names.index(name) for name in uncertain]
    sizes = np.array([errors[name] for name in uncertain])
    correlation = model.uncertainty.covariance[np.ix_(rows, rows)] / np.outer(sizes, sizes)
    return fitted.parameters + np.array(list(moves())), correlation


def instants(schedule: Schedule, covariates: Floats) -> Schedule:
    """A subject of one step for each row of covariates. The unused doses keep the kernel the same."""
    count = len(covariates)
    each, none = np.arange(count, dtype=np.int32), np.full(count, -1, np.int32)
    occasions = np.zeros((count, schedule.contexts.occasions.shape[1]), np.int32)
    return replace(
        schedule,
        subjects=tuple(map(str, each)),
        starts=np.arange(count + 1, dtype=np.int32),
        time=np.zeros(count),
        row=each,
        reset=np.ones(count, np.int32),
        dose=none,
        held=each,
        own=each,
        contexts=Contexts(covariates, np.zeros_like(covariates), np.zeros(count), occasions),
    )
