"""A Bayesian fit from start to finish: find the peaks, choose coordinates at them, and run the chains."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kinfold import jit
from kinfold.data import Events
from kinfold.engine import Engine
from kinfold.errors import InputError
from kinfold.estimate.bayes.chains import Chain, Stretch, run_chains, scatter
from kinfold.estimate.bayes.convergence import DIVERGENT_SHARE, Convergence
from kinfold.estimate.bayes.defaults import far_estimates, with_default_priors
from kinfold.estimate.bayes.density import Density, Frame, Target
from kinfold.estimate.bayes.frames import frame_at
from kinfold.estimate.bayes.orders import gaps_of
from kinfold.estimate.bayes.peaks import Summit, find_summits
from kinfold.estimate.bayes.population import priors_of
from kinfold.estimate.bayes.posterior import REAL_SHARE, Peak, Posterior
from kinfold.estimate.fitting import engine_to_fit
from kinfold.estimate.priors import require_usable, within_support
from kinfold.estimate.space import Space
from kinfold.model import Model

_DRAWS, _MOST_DRAWS, _WARMUP = 1000, 4000, 400
_ACCEPT, _CAREFUL_ACCEPT = 0.8, 0.95
# Chains that are further apart than this R-hat are not joined by running them longer.
_HOPELESS = 1.1
# Of all chains, draws and quantities together.
_MOST_VALUES = 200_000_000


def target_for(model: Model, engine: Engine, far: Mapping[str, float] = {}) -> Target:
    """`far` has the values that default priors must reach."""
    for effect in model.effects:
        if effect.prior and not effect.fixed:
            require_usable(f"The SD of {effect.name}", effect.sd, effect.prior)
    model = with_default_priors(model, far)
    space = Space(within_support(model), engine.layout, sds_within_priors=True)
    if not space.names:
        raise InputError(f"Everything in model {model.name} is fixed, so there is nothing to sample.")
    return Target(model, engine, space, priors_of(model, space), gaps_of(model, engine, space))


def sample(
    model: Model,
    events: Events,
    machine: jit.Machine,
    *,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    target_accept: float | None = None,
    seed: int,
    progress: Callable[[int, float], None] = lambda step, objective: None,
) -> Convergence:
    """What is left as None adapts: divergences bring shorter steps, and slow mixing more draws."""
    engine, generator = engine_to_fit(model, events, machine), np.random.default_rng(seed)
    target = target_for(model, engine)
    stretch = Stretch(warmup or _WARMUP, draws or _DRAWS, target_accept or _ACCEPT)
    width = target.priors.size + engine.layout.present.size
    # nutpie keeps a chain's warm-up until the chain ends.
    if (count := chains * max(stretch.draws, stretch.warmup)) * width > _MOST_VALUES:
        raise InputError(
            f"{count:,} draws of {width:,} quantities are more than the limit of "
            f"{_MOST_VALUES:,} values. Ask for fewer --draws, --warmup or --chains."
        )
    # After all refusals, since this is a whole fit.
    if far := far_estimates(model, engine, events, progress):
        target = target_for(model, engine, far)
    summits = find_summits(target, events, generator, progress)
    peaks = _peaks(target, summits, chains)
    frames: dict[int, Frame] = {}
    for summit, peak in zip(summits, peaks, strict=True):
        if peak.chains:
            frames |= dict.fromkeys(peak.chains, frame_at(target, summit.at))
    densities = [Density(target, frames[chain]) for chain in range(chains)]

    def run(stretch: Stretch, afresh: bool = True) -> list[Chain]:
        for density in densities if afresh else ():
            scatter(density, generator)
        return run_chains(densities, stretch, generator, machine.cores, progress)

    found = run(stretch)
    judged = Convergence(_posterior(target, found, peaks))
    if target_accept is None and judged.diverging.mean() > DIVERGENT_SHARE:
        found = run(stretch := replace(stretch, target_accept=_CAREFUL_ACCEPT))
        judged = Convergence(_posterior(target, found, peaks))
    most = min(_MOST_DRAWS, _MOST_VALUES // (chains * width))
    while draws is None and 2 * (count := len(found[0].extras)) <= most and _needs_only_more_draws(judged):
        found = list(map(Chain.followed_by, found, run(replace(stretch, draws=count), afresh=False)))
        judged = Convergence(_posterior(target, found, peaks))
    return judged


def _needs_only_more_draws(judged: Convergence) -> bool:
    sound = len(judged.diverging) > 1 and judged.diverging.mean() <= DIVERGENT_SHARE
    return bool(sound and not judged.converged and judged.population.rhat.max() < _HOPELESS)


def _peaks(target: Target, summits: list[Summit], chains: int) -> tuple[Peak, ...]:
    """The chains take turns at the peaks that matter, so that R-hat shows if they cannot cross."""
    shares = np.exp([summit.log_mass - summits[0].log_mass for summit in summits])
    shares /= shares.sum()
    homes = max(int((shares >= REAL_SHARE).sum()), 1)
    return tuple(
        Peak(
            target.space.natural(summit.at.x).free,
            float(shares[position]),
            summit.searches,
            tuple(range(position, chains, homes) if position < homes else ()),
            summit.is_nearest,
        )
        for position, summit in enumerate(summits)
    )


def _posterior(target: Target, chains: list[Chain], peaks: tuple[Peak, ...]) -> Posterior:
    draws, effects = np.split(np.array([chain.extras for chain in chains]), [target.priors.size], axis=2)
    return Posterior(
        model=target.model,
        engine=target.engine,
        names=target.space.names,
        draws=draws,
        effects=effects.reshape(*draws.shape[:2], *target.engine.layout.present.shape),
        statistics={
            name: np.array([each.statistics[name] for each in chains]) for name in chains[0].statistics
        },
        peaks=peaks,
    )
