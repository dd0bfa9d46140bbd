"""A Bayesian fit from start to finish: find the peaks, choose coordinates at them, and run the chains."""

from collections.abc import Callable

import numpy as np

from kinfold import jit
from kinfold.data import Events
from kinfold.errors import InputError
from kinfold.estimate.bayes.chains import Schedule, run_chains
from kinfold.estimate.bayes.defaults import with_default_priors
from kinfold.estimate.bayes.density import Density, Target
from kinfold.estimate.bayes.frames import frame_at
from kinfold.estimate.bayes.orders import gaps_of
from kinfold.estimate.bayes.peaks import find_summits
from kinfold.estimate.bayes.population import priors_of
from kinfold.estimate.bayes.posterior import Peak, Posterior
from kinfold.estimate.fitting import engine_to_fit
from kinfold.estimate.priors import within_support
from kinfold.estimate.space import Space
from kinfold.model import Model

# A peak with less of the mass than this is reported, but no chain starts there.
_WORTH_A_CHAIN = 0.01


def target_for(model: Model, events: Events, machine: jit.Machine) -> Target:
    model, engine = with_default_priors(model), engine_to_fit(model, events, machine)
    space = Space(within_support(model), engine.layout)
    if not space.names:
        raise InputError(f"Everything in model {model.name} is fixed, so there is nothing to sample.")
    return Target(model, engine, space, priors_of(model, space), gaps_of(model, engine, space))


def sample(
    model: Model,
    events: Events,
    machine: jit.Machine,
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    target_accept: float | None = None,
    seed: int,
    progress: Callable[[int, float], None] = lambda step, objective: None,
) -> Posterior:
    target, generator = target_for(model, events, machine), np.random.default_rng(seed)
    summits = find_summits(target, events, generator, progress)
    shares = np.exp([summit.log_mass - summits[0].log_mass for summit in summits])
    shares /= shares.sum()
    homes = np.arange(chains) % max((shares >= _WORTH_A_CHAIN).sum(), 1)
    frames = {home: frame_at(target, summits[home].at) for home in set(homes.tolist())}
    schedule = Schedule(400 if warmup is None else warmup, draws, target_accept or 0.8)
    densities = [Density(target, frames[home]) for home in homes]
    found = run_chains(densities, schedule, generator, machine.cores, progress)

    size, extras = target.priors.size, np.array([chain.extras for chain in found])
    peaks = (
        Peak(target.space.natural(summit.at.x).free, float(share), summit.searches, tuple(started.tolist()))
        for position, (summit, share) in enumerate(zip(summits, shares, strict=True))
        for started in [np.flatnonzero(homes == position)]
    )
    return Posterior(
        model=target.model,
        engine=target.engine,
        names=target.space.names,
        draws=extras[:, :, :size],
        effects=extras[:, :, size:].reshape(chains, draws, *target.engine.layout.present.shape),
        statistics={
            name: np.array([each.statistics[name] for each in found]) for name in found[0].statistics
        },
        peaks=tuple(peaks),
        warnings=(),
    )
