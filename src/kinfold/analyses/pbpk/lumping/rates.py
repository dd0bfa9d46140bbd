"""A lump's efflux rate as a parameter, with the prior that its members' priors imply."""

from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.lumping.roles import Role
from kinfold.analyses.pbpk.lumping.scenario import DRAWS, Scenario
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.arrays import Floats
from kinfold.model import Parameter
from kinfold.simulation.priors import prior_parameters, prior_quantiles

# In the logarithm of a parameter.
_STEP = 1e-4
_DISAGREEMENT = 0.1


@dataclass(frozen=True)
class Rate:
    name: str
    lump: Lump
    # The free parameters that it stands for, and those that still act on it as they act elsewhere too.
    replaces: tuple[str, ...]
    shared: tuple[str, ...]
    # For the reference subject: at the model's values, and with those it replaces at their priors' medians.
    value: float
    median: float
    # By the delta method, and from draws. None unless all that it replaces have priors.
    cv: float | None
    sampled_cv: float | None
    sampled_median: float | None

    @property
    def is_poorly_lognormal(self) -> bool:
        pairs = ((self.cv, self.sampled_cv), (self.median, self.sampled_median))
        return any(own and sampled and abs(sampled / own - 1) > _DISAGREEMENT for own, sampled in pairs)


def rate_of(name: str, role: Role, shares: Shares, scenario: Scenario, seed: int) -> Rate:
    """Shared parameters stay in the model with their own priors, so they add nothing to this one."""
    parameters, lump, replaces = shares.model.parameters, role.lump, role.own
    own = [position for position, parameter in enumerate(parameters) if parameter.name in replaces]
    medians = shares.model.parameter_values()[None].copy()
    value = float(shares.efflux(lump, scenario, medians)[0])
    medians[:, own] = prior_parameters(shares.model, 1, seed)[:, own]
    median = float(shares.efflux(lump, scenario, medians)[0])
    if not own or not all(parameters[position].prior for position in own):
        return Rate(name, lump, replaces, role.shared, value, median, None, None, None)
    steps = np.zeros((len(own), len(parameters)))
    steps[range(len(own)), own] = [
        _STEP * _spread(parameters[position], medians[0, position]) for position in own
    ]
    above, below = np.split(shares.efflux(lump, scenario, np.vstack([medians + steps, medians - steps])), 2)
    cv = float(np.linalg.norm((above - below) / (2 * _STEP * median)))
    draws = medians.repeat(DRAWS, axis=0)
    draws[:, own] = prior_parameters(shares.model, DRAWS, seed)[:, own]
    sampled = shares.efflux(lump, scenario, draws)
    sampled_cv, sampled_median = float(sampled.std() / sampled.mean()), float(np.median(sampled))
    # Parameters can cancel, as a flow does that is also in the capacity.
    return Rate(
        name,
        lump,
        replaces,
        role.shared,
        value,
        median,
        cv if cv > 1e-6 else None,
        sampled_cv,
        sampled_median,
    )


def carried(rate: Rate, shares: Shares, scenario: Scenario, draws: Floats) -> Floats:
    """The value of the rate that does what each draw of the parameters it replaces did."""
    replaced = [parameter.name in rate.replaces for parameter in shares.model.parameters]
    held = shares.efflux(rate.lump, scenario, np.where(replaced, shares.model.parameter_values(), draws))
    return rate.value * shares.efflux(rate.lump, scenario, draws) / held


def _spread(parameter: Parameter, median: float) -> float:
    """The prior's CV times its median, which for other priors than the log-normal is taken to be its SD."""
    prior = parameter.prior
    assert prior
    if prior.kind == "lognormal" and parameter.lower <= 0 and parameter.upper == np.inf:
        return prior.arguments["cv"] * median
    return float(
        prior_quantiles(prior, (np.arange(DRAWS) + 0.5) / DRAWS, parameter.lower, parameter.upper).std()
    )
