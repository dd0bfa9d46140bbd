"""A fit by SAEM: run, test whether the likelihood is at its maximum, and go on or try elsewhere if not."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.errors import AnalysisError
from kinfold.estimate.flip_flop import EXCHANGED, FLIP_FLOP, mirror_image
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.priors import Penalty
from kinfold.estimate.restarts import LONG_WAY
from kinfold.estimate.saem.iterations import Iterations, Run
from kinfold.estimate.saem.judgement import CONVERGED, pressed, remaining_fall
from kinfold.estimate.saem.kernel import Solver
from kinfold.estimate.saem.sampled import DifferencedObjective, SampledObjective
from kinfold.estimate.space import Space

BURN_IN, ITERATIONS = 200, 300
# By default there are this many chains over all subjects, and at least 2 for each.
_ALL_CHAINS = 200
_MOST_RUNS, _MOST_HALVINGS = 3, 4
# A fall so small that a few scoring steps close it, for far less than a longer run.
_NEAR, _CLOSING_STEPS = 2.0, 2
# Where gradients miss a jump: the most steps, and the iterations that move the chains after each.
_MOST_STEPS, _PER_STEP = 25, (10, 20)
# A Monte Carlo error that can upset a likelihood-ratio test.
_ROUGH = 0.5
# On a log or logit scale: how far an estimate is sent towards the bound that it presses on.
_TO_BOUND = 5.0
# Curvature at which a standard error on such a scale is 2.
_WEAK = 0.5


@dataclass(frozen=True)
class Settings:
    """None is the default. With neither length given, a run that has not converged is followed by more."""

    seed: int = 0
    chains: int | None = None
    burn_in: int | None = None
    iterations: int | None = None


@dataclass(frozen=True, eq=False)
class History:
    chains: int
    iterations: int
    space: Space
    # Points of the space, over all the runs that led to the result.
    path: Floats
    # Per row of `path`: whether it was among those that a run took to settle.
    settling: Flags
    estimates: Floats
    ofv_error: float
    # What a scoring step on the sampled likelihood would still gain, and the most that counts as converged.
    remaining: float
    allowed: float
    # Per subject, its mean effects given its levels.
    means: Floats


@dataclass(frozen=True)
class Result:
    objective: SampledObjective
    converged: bool
    history: History
    warnings: list[str]


class _Attempts:
    """`objective` finds the modes, at which the chains start and which the diagnostics show."""

    def __init__(self, objective: Objective, iterations: Iterations, settings: Settings) -> None:
        self.objective, self.iterations, self.runs = objective, iterations, list[Run]()
        self._burn_in = BURN_IN if settings.burn_in is None else settings.burn_in
        self._averaging = settings.iterations or ITERATIONS

    def run(
        self, start: Evaluation, free: Flags, stretch: int = 1, settled: bool = False
    ) -> SampledObjective:
        """A start that has `settled` needs little exploring."""
        lengths = self._burn_in // (4 if settled else 1), stretch * self._averaging
        run = self.iterations.run(start.population, start.modes.point, *lengths, free)
        return SampledObjective(self.iterations, run, self.at_modes(start, run))

    def at_modes(self, start: Evaluation, run: Run) -> Evaluation:
        # Where no mode is found from 0, one is from the chains' own place.
        near = self.objective(run.population.x, replace(start, population=run.population, points=run.means))
        assert near is not None, "the run has been there"
        return self.objective.explore(near)

    def keep(self, found: SampledObjective) -> None:
        self.kept = found
        self.runs.append(found.run)

    def improves(self, x: Floats, free: Flags, settled: bool = False) -> bool:
        """Keep a run from there if it ends clearly lower; or, if `settled`, not clearly higher."""
        start = self.objective(x)
        if start is None or not np.isfinite(start.value):
            return False
        other = self.run(start, free, settled=settled)
        if better := self._gain(other) > (-2 if settled else 2):
            self.keep(other)
        return better

    def step(self) -> bool:
        """Along the gradient that the test of convergence has measured, unless that leads clearly higher."""
        kept = self.kept
        run = kept.run.moved(kept.improved(), kept.integral.means)
        other = SampledObjective(self.iterations, run, self.at_modes(kept.best, run))
        if harmless := self._gain(other) > -3:
            self.kept, self.runs[-1] = other, run
        return harmless

    def _gain(self, other: SampledObjective) -> float:
        """In Monte Carlo errors."""
        error = math.hypot(self.kept.integral.error, other.integral.error) + 0.02
        return (self.kept.best.value - other.best.value) / error


def search(
    objective: Objective,
    penalty: Penalty | None,
    first: Evaluation,
    settings: Settings,
    optimise: bool,
    progress: Callable[[int, float], None],
) -> Result:
    chains = settings.chains or max(-(-_ALL_CHAINS // len(objective.engine.everyone)), 2)
    done = 0

    def report(more: int) -> None:
        nonlocal done
        done += more
        progress(done, math.nan)

    rng = np.random.default_rng(settings.seed)
    iterations = Iterations(Solver(objective.engine, objective.space), penalty, chains, rng, report)
    attempts, free = _Attempts(objective, iterations, settings), np.full(len(first.x), optimise)
    with np.errstate(all="ignore"):
        attempts.keep(attempts.run(first, free))
        warnings = _second_tries(attempts) if free.any() else []
        most = _MOST_RUNS if settings.burn_in is None and settings.iterations is None else 1
        run = attempts.kept.run
        if not optimise:
            remaining, allowed = 0.0, CONVERGED
        elif free.any() and run.linearisation.misses_a_jump(run.frames, run.means, rng):
            remaining, allowed = _descend_across_jumps(attempts)
        else:
            remaining, allowed = _settle(attempts, most)
    kept, runs = attempts.kept, attempts.runs
    if not np.isfinite(kept.integral.shares).all():
        lost = objective.engine.schedule.subjects[np.isfinite(kept.integral.shares).argmin()]
        raise AnalysisError(
            f"SAEM ended where the model cannot be solved for ID {lost}. Bound the parameters, or try other "
            "initial values."
        )
    if kept.run.blocked.any():
        warnings.append(
            "A lag ends just short of a sampling time, which bounds it: the objective jumps there."
        )
    history = History(
        chains=chains,
        iterations=sum(len(run.path) - 1 for run in runs),
        space=objective.space,
        path=np.vstack([run.path for run in runs]),
        settling=np.concatenate([np.arange(len(run.path)) > run.burn_in for run in runs]),
        estimates=kept.best.x,
        ofv_error=kept.integral.error,
        remaining=remaining,
        allowed=allowed,
        means=kept.integral.means @ kept.run.population.root.T,
    )
    return Result(kept, remaining <= allowed, history, [*_sentences(history), *warnings])


def _second_tries(attempts: _Attempts) -> list[str]:
    """From the false minima that FOCEI's search also tries to leave, and from a lag that is too long."""
    objective, space, warnings = attempts.objective, attempts.objective.space, []
    free = np.ones(len(space.start), bool)
    if (mirror := mirror_image(objective, attempts.kept.best.x)) is not None:
        exchanged = attempts.improves(mirror, free) and mirror_image(objective, attempts.kept.best.x) is None
        warnings.append(EXCHANGED if exchanged else FLIP_FLOP)
    for _ in range(_MOST_HALVINGS):
        run, jumps = attempts.kept.run, attempts.kept.run.linearisation.jumps
        shorter = jumps.with_shorter_lags(run.population)
        # The other estimates have made up for the lag, and may have no way back either.
        if shorter is None or not attempts.improves(np.where(jumps.lagging, shorter, space.start), free):
            break
    best = attempts.kept.best
    strayed = (best.information.diagonal() < _WEAK) & (abs(best.x - space.start) > LONG_WAY)
    # Once their matrix is singular, the correlations can only leave together.
    correlations = slice(len(free) - len(space.variances.free_pairs), None)
    strayed[correlations] = strayed[correlations].any()
    if strayed.any():
        attempts.improves(np.where(strayed, space.start, best.x), free)
    return warnings


def _settle(attempts: _Attempts, most_runs: int) -> tuple[float, float]:
    """Iterates only creep towards a bound, so what presses on one is put there, if that does no harm."""
    free = np.ones(len(attempts.kept.best.x), bool)
    for number in range(1, most_runs + 1):
        best, held = attempts.kept.best, pressed(attempts.kept) & free
        if held.any() and attempts.improves(
            best.x - _TO_BOUND * np.sign(best.gradient) * held, free & ~held, settled=True
        ):
            free &= ~held
        remaining, allowed = remaining_fall(attempts.kept)
        for _ in range(_CLOSING_STEPS):
            if not (allowed < remaining < _NEAR and attempts.step()):
                break
            remaining, allowed = remaining_fall(attempts.kept)
        if remaining <= allowed or number == most_runs:
            break
        attempts.keep(attempts.run(attempts.kept.best, free, 2 * number))
    return remaining, allowed


def _descend_across_jumps(attempts: _Attempts) -> tuple[float, float]:
    """The iterations have only come near. Scoring steps on the likelihood's differences go on from there."""
    iterations, kept = attempts.iterations, attempts.kept
    found = DifferencedObjective(iterations, kept.run, kept.best, precise=False)
    held = np.zeros(len(kept.best.x), bool)
    for _ in range(_MOST_STEPS):
        remaining, allowed = remaining_fall(found)
        # So that fresh draws will agree.
        if not allowed - 0.8 * CONVERGED < remaining < np.inf:
            break
        run = iterations.run(found.improved(), found.integral.means, *_PER_STEP, held)
        found = DifferencedObjective(iterations, run, attempts.at_modes(found.best, run), precise=False)
        attempts.keep(found)
    attempts.kept = DifferencedObjective(iterations, found.run, found.best)
    return remaining_fall(attempts.kept)


def _sentences(history: History) -> Iterator[str]:
    if not history.remaining <= history.allowed:
        promise = (
            f"promises a fall of {history.remaining:.2g}" if history.remaining < np.inf else "is not finite"
        )
        yield (
            f"The fit did not converge: after {history.iterations:,} iterations the likelihood's gradient "
            f"still {promise}. Raise --burn-in, --iterations or --chains, or try other initial values."
        )
    if history.ofv_error > _ROUGH:
        yield (
            f"The objective has a Monte Carlo error of {history.ofv_error:.2g}, so a difference from another "
            f"fit's of less than {3 * history.ofv_error:.2g} may be chance."
        )
