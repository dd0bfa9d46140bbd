"""Each patient's weights for several models, and the predictions that are averaged with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kinfold.analyses.dosing.agreement import level_factors
from kinfold.analyses.dosing.decisions import quantiles
from kinfold.analyses.dosing.individual_estimates import Findings
from kinfold.arrays import Floats, Indices
from kinfold.engine import predict
from kinfold.errors import AnalysisError
from kinfold.estimate.individual import Cloud
from kinfold.estimate.individual.mixture import Support, model_weights, support_of

# `select` gives all to the model with the highest marginal weight.
Weighting = Literal["marginal", "ll", "aic", "select"]
_BATCH_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Average:
    """One patient's, at each row that is a sample, whether it has a level or not."""

    weights: Floats
    # In the first model's schedule and units.
    steps: Indices
    endpoints: Indices
    # (models, samples)
    at_modes: Floats
    # (samples, QUANTILES), of the mixture of the posteriors; None where only modes are asked for.
    intervals: Floats | None


def weights_by(supports: Sequence[Support], weighting: Weighting) -> Floats:
    if weighting == "select":
        return model_weights(supports, select=True)
    return model_weights(supports, weighting)


def average_of(every: Sequence[Findings], subject: int, weighting: Weighting) -> Average:
    """Raises `AnalysisError` if a model has no posterior for the subject."""
    first, clouds = every[0], [_cloud(findings, subject) for findings in every]
    pairs = list(zip(every, clouds, strict=True))
    weights = weights_by([support_of(each.patients, subject, cloud) for each, cloud in pairs], weighting)
    at_modes = np.vstack([_predicted(first, each, subject, cloud.modes[:1]) for each, cloud in pairs])
    intervals = None
    if first.request.estimates != "map":
        values = np.vstack([_predicted(first, each, subject, cloud.effects) for each, cloud in pairs])
        shares = np.concatenate(
            [weight * cloud.weights for weight, cloud in zip(weights, clouds, strict=True)]
        )
        intervals = quantiles(values.T, shares)
    return Average(weights, *_samples(first, subject), at_modes, intervals)


def _cloud(findings: Findings, subject: int) -> Cloud:
    try:
        return findings.cloud(subject)
    except AnalysisError as error:
        raise AnalysisError(f"Model {findings.patients.model.name}: {error}") from None


def _samples(findings: Findings, subject: int) -> tuple[Indices, Indices]:
    """Their steps and endpoints."""
    events = findings.patients.events
    steps = np.arange(*events.schedule.starts[subject : subject + 2], dtype=np.int32)
    steps = steps[events.schedule.row[steps] >= 0]
    rows = events.schedule.row[steps]
    wanted = events.is_observation[rows] & (events.endpoint[rows] >= 0)
    return steps[wanted], events.endpoint[rows[wanted]]


def _predicted(first: Findings, findings: Findings, subject: int, effects: Floats) -> Floats:
    """(rows of `effects`, samples), in the first model's units."""
    patients, (steps, endpoints) = findings.patients, _samples(findings, subject)
    engine, (start, stop) = patients.engine, patients.engine.schedule.starts[subject : subject + 2]
    nodes, found = [each.prediction for each in engine.equations.endpoints], []
    for part in np.array_split(effects, len(effects) * int(stop - start) // _BATCH_VALUES + 1):
        values = predict(
            engine, nodes, patients.parameters, part, np.full(len(part), subject, np.int32)
        ).values
        found.append(values.reshape(len(nodes), len(part), stop - start)[endpoints, :, steps - start].T)
    return np.asarray(np.vstack(found) / level_factors(first.patients.model, patients.model)[endpoints])
