"""Several models for one patient: the weight that the levels give each (Uster and others 2021).

Average predictions or probabilities with these weights, never parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.individual.cloud import Cloud
from kinfold.estimate.individual.patients import Patients

# The last two are Uster's. They leave out the prior's normalisation, so wide priors cost a model nothing.
Scheme = Literal["marginal", "ll", "aic"]


@dataclass(frozen=True)
class Support:
    """What some levels say for one model. Densities are of DV in the table's unit, so all models compare."""

    # With the random effects integrated out.
    log_evidence: Floats
    # -2 log density of the levels at the MAP, plus the MAP's squared distance from 0.
    objective: Floats
    # The random effects that the levels estimate.
    effects: Floats

    def log_weight(self, scheme: Scheme) -> Floats:
        if scheme == "marginal":
            return self.log_evidence
        return -self.objective / 2 - self.effects * (scheme == "aic")


def supports(patients: Patients, log_evidence: Floats, deviance: Floats) -> Support:
    """For every subject, from what a `Cloud` or a mode gives in the model's units."""
    schedule, observations = patients.engine.schedule, patients.engine.schedule.observations
    stretch = np.log(patients.events.dv_factors)[observations.endpoint] * (observations.censoring == 0)
    shift = np.bincount(schedule.subject_of(observations.step), stretch, len(patients.counts))
    effects = patients.varying.sum(1) * (patients.counts > 0)
    return Support(log_evidence + shift, deviance + patients.constants - 2 * shift, effects)


def support_of(patients: Patients, subject: int, cloud: Cloud) -> Support:
    every = supports(patients, np.array(cloud.log_evidence), cloud.mode_deviances[:1])
    return Support(*(values[subject] for values in vars(every).values()))


def model_weights(each: Sequence[Support], scheme: Scheme = "marginal", *, select: bool = False) -> Floats:
    """Of shape (models, ...), adding up to 1. Before any level they are equal.

    `select` gives all to the heaviest model, and shares it among models that tie.
    """
    logs = np.array([support.log_weight(scheme) for support in each])
    logs -= logs.max(axis=0)
    weights = logs > -1e-9 if select else np.exp(logs)
    return np.asarray(weights / weights.sum(axis=0))
