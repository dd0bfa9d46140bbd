"""A posterior as the point estimates, priors and modes that a result shows."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.errors import AnalysisError, InputError, KinfoldError
from kinfold.estimate.bayes.convergence import Convergence, chain_list
from kinfold.estimate.bayes.posterior import REAL_SHARE, Peak, Posterior
from kinfold.estimate.covariance import condition_number
from kinfold.estimate.fitting import Estimation, estimate, shrinkage_of
from kinfold.estimate.methods import needs_exact_hessian
from kinfold.estimate.space import Space
from kinfold.model import BlockPrior, Model, Prior, Uncertainty
from kinfold.simulation.parameters import draw_covariance, with_draws

_MOST_NAMED = 3
_NEARLY_SINGULAR = 1e-8


class Marginal(NamedTuple):
    mean: float
    # The central 95% of the draws.
    lower: float
    upper: float
    rhat: float
    ess_bulk: float
    ess_tail: float
    # As in a model's text. A default is one that the model did not give.
    prior: str | None
    prior_is_default: bool


class Mode(NamedTuple):
    peak: Peak
    # The share of the draws that lie nearer to this peak than to the others.
    visited: float


def pooled(draws: Floats) -> Floats:
    """All chains, one after another."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def summarise(model: Model, convergence: Convergence, events: Events) -> Estimation:
    """At the posterior medians. `model` is the user's; `method` is that of the objective."""
    posterior = convergence.posterior
    engine, names, draws = posterior.engine, posterior.names, pooled(posterior.draws)
    warnings = [*convergence.sentences, *_mode_sentences(convergence)]
    fitted = with_draws(_at_medians(model, names, draws, events, warnings), names, draws)
    own = pooled(posterior.effects)
    effects = np.median(own, axis=0) * convergence.varying
    covariances = np.array([draw_covariance(own[:, subject]) for subject in range(len(effects))])
    space = Space(fitted, engine.layout)
    population = space.population(space.start)
    assert population is not None, "the model has checked its correlations"
    errors = draws.std(axis=0, ddof=1)
    sds = np.array([effect.sd for effect in fitted.effects])
    found = Estimation(
        model=fitted,
        engine=engine,
        method="laplace" if needs_exact_hessian(engine) else "focei",
        converged=convergence.converged,
        ofv=math.nan,
        aic=math.nan,
        bic=math.nan,
        standard_errors=dict(zip(names, errors.tolist(), strict=True)),
        covariance_kind=None,
        condition_number=condition_number(draw_covariance(draws)) if errors.all() else None,
        shrinkage=shrinkage_of(engine, effects, [effect.name for effect in model.effects], sds),
        shares=np.full(len(effects), math.nan),
        effects=effects,
        effect_covariances=covariances,
        effect_root=population.root,
        trace=(),
        evaluations=0,
        warnings=tuple(warnings),
    )
    try:
        at = estimate(fitted, events, engine.machine, method=found.method, optimise=False, covariance=None)
    except (KinfoldError, np.linalg.LinAlgError) as error:
        lost = f"There is no OFV, AIC or BIC at the posterior medians; the draws are not affected. {error}"
        return replace(found, warnings=(*warnings, lost))
    warnings += [f"For OFV, AIC and BIC only: {warning}" for warning in at.warnings]
    return replace(found, ofv=at.ofv, aic=at.aic, bic=at.bic, shares=at.shares, warnings=tuple(warnings))


def _at_medians(
    model: Model, names: tuple[str, ...], draws: Floats, events: Events, warnings: list[str]
) -> Model:
    """Medians of correlations need not be possible together. They then move towards a draw, which is."""
    parameters, effects = {p.name for p in model.parameters}, {e.name for e in model.effects}
    medians, uncertainty = np.median(draws, axis=0), Uncertainty(names, draw_covariance(draws))
    # A fixed covariance makes its correlation depend on the SDs.
    tied = any(link.fixed and link.is_covariance and link.value for link in model.correlations)
    moved = np.array([name not in parameters and (tied or name not in effects) for name in names], bool)
    nearest = draws[((draws - medians)[:, moved] ** 2).sum(axis=1).argmin()]
    for weight in np.linspace(0, 1, 21):
        values = dict(zip(names, (medians + weight * moved * (nearest - medians)).tolist(), strict=True))
        pairs = {
            name.partition(",")[::2]: x for name, x in values.items() if name not in parameters | effects
        }
        own, sds = ({name: x for name, x in values.items() if name in kind} for kind in (parameters, effects))
        with contextlib.suppress(InputError):
            fitted = model.with_estimates(own, sds, pairs, uncertainty, events.seen)
            if weight < 1 and (np.linalg.eigvalsh(fitted.effect_correlation()) < _NEARLY_SINGULAR).any():
                continue
            warnings += [
                f"No variance matrix has all the posterior medians, so the fitted one lies {weight:.0%} of "
                "the way from them to the nearest draw."
            ] * bool(weight)
            return fitted
    raise AnalysisError("The sampler's draws lie outside the model's bounds.")


def marginals(model: Model, convergence: Convergence) -> dict[str, Marginal]:
    posterior = convergence.posterior
    draws = pooled(posterior.draws)
    numbers = np.array([draws.mean(0), *np.quantile(draws, [0.025, 0.975], axis=0), *convergence.population])
    given, used = _priors(model), _priors(posterior.model)
    return {
        name: Marginal._make([*row, used.get(name), name not in given])
        for name, row in zip(posterior.names, numbers.T.tolist(), strict=True)
    }


def _priors(model: Model) -> Mapping[str, str]:
    """By the name of each quantity that a prior is on."""

    def text(prior: Prior | BlockPrior) -> str:
        return f"{prior.kind}({', '.join(f'{name}={value:.6g}' for name, value in prior.arguments.items())})"

    found = {p.name: text(p.prior) for p in model.parameters if p.prior}
    found |= {e.name: text(e.prior) for e in model.effects if e.prior}
    for prior in model.block_priors:
        members = prior.effects if prior.kind == "inverse_wishart" else ()
        pairs = (f"{first},{second}" for first in prior.effects for second in prior.effects)
        found |= dict.fromkeys([*members, *pairs], text(prior))
    return found


def modes(posterior: Posterior) -> list[Mode]:
    """All that the searches found, the highest first."""
    peaks = posterior.peaks
    draws, places = pooled(posterior.draws), np.array([peak.values for peak in peaks])
    distances = [(((draws - place) / _spreads(posterior)) ** 2).sum(axis=1) for place in places]
    counts = np.bincount(np.argmin(distances, axis=0), minlength=len(peaks))
    return list(map(Mode, peaks, (counts / len(draws)).tolist()))


def _spreads(posterior: Posterior) -> Floats:
    """Within chains, so that the distance between modes is not counted."""
    spreads = np.median(posterior.draws.std(axis=1), axis=0)
    return np.where(spreads > 0, spreads, 1.0)


def _mode_sentences(convergence: Convergence) -> Iterator[str]:
    posterior = convergence.posterior
    found = [mode for mode in modes(posterior) if mode.peak.share >= REAL_SHARE or mode.peak.is_nearest]
    if len(found) < 2:
        return
    places = np.array([mode.peak.values for mode in found])
    gaps = np.ptp(places, axis=0) / _spreads(posterior)
    telling = [k for k in np.argsort(-gaps)[:_MOST_NAMED].tolist() if gaps[k] >= min(1, gaps.max())]
    sentences = [f"The posterior has {len(found)} modes, so medians and SDs may describe none of them."]
    if found[1].peak.share < REAL_SHARE:
        sentences = ["The model's own values lead to a minor mode. A far better one was sampled."]
    for peak, visited in found:
        number = posterior.peaks.index(peak) + 1
        values = ", ".join(f"{convergence.label(k)} {peak.values[k]:.3g}" for k in telling)
        started = f"; {chain_list(list(peak.chains))} started there" if peak.chains else ""
        sentences.append(
            f"Mode {number} ({values}) has roughly {peak.share:.0%} of the mass and {visited:.0%} of the "
            f"draws{started}."
        )
    yield " ".join([*sentences, "An order line or a narrower prior can rule out one that makes no sense."])
