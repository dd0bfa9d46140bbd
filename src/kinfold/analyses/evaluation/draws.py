"""Thousands of small posteriors at once: a few hundred weighted draws around each mode.

That is enough for a cohort's averages. Where too few draws count, or there is a second mode, the
patient gets the full posterior of `individual`.
"""

from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.estimate.fitting import MOST_EFFECTS_PER_SUBJECT
from kinfold.estimate.individual import Patients, Peaks, posterior_of
from kinfold.estimate.individual.patients import standard_points
from kinfold.estimate.likelihood import Scorer, observation_arguments
from kinfold.simulation.streams import root_keys

DRAWS = 256
# A quarter of the draws come from a wider normal, which bounds the weights in the tails.
_NARROW = 192
_FEWEST_EFFECTIVE = 40
# Patients take different blocks of one Sobol sequence, so that their errors average out over a cohort.
_BLOCKS = 16
# A second mode whose deviance is this close to the best holds a part of the posterior.
_RIVAL = 6.0


@dataclass(frozen=True)
class Ahead:
    """The model's prediction, scale and degrees of freedom at the steps that were asked for."""

    # (3, steps): at the MAP.
    at_mode: Floats
    # (3, steps, draws), and for each subject the draws' weights and a uniform number for their noise.
    drawn: Floats
    weights: Floats
    uniform: Floats
    # Per subject, as in `Cloud`.
    log_evidence: Floats


def draw_ahead(patients: Patients, peaks: Peaks, steps: Indices, endpoint: int, seed: int) -> Ahead:
    """`patients.varying` holds the effects that the levels bear on. The others are drawn from the prior."""
    best, everyone = peaks.best, patients.engine.everyone
    scores, uniform = _standard_draws(patients, seed)
    points, log_ratios = _proposed(best.point, np.ascontiguousarray(best.expected_inverse), scores)
    run = _Runner(patients, steps, endpoint)
    drawn = np.full((3, len(steps), DRAWS), np.nan)
    logs = log_ratios - run(everyone, points @ patients.root.T, drawn) / 2
    with np.errstate(invalid="ignore"):
        top = logs.max(1, keepdims=True)
        weights = np.exp(logs - top)
        log_evidence = top[:, 0] + np.log(weights.mean(1)) - patients.constants / 2
        weights /= weights.sum(1, keepdims=True)
        doubtful = ~((weights**2).sum(1) < 1 / _FEWEST_EFFECTIVE)
    for subject in np.unique(peaks.owners[peaks.others.deviance < best.deviance[peaks.owners] + _RIVAL]):
        doubtful[subject] |= len(peaks.of(subject)) > 1
    if len(again := everyone[doubtful]):
        effects = (scores[again] * ~patients.varying[again, None]) @ patients.root.T
        for subject, own in zip(again.tolist(), effects, strict=True):
            cloud = posterior_of(patients, peaks, subject, seed)
            own += cloud.thinned(DRAWS, cloud.effects[:, 0])[scores[subject, :, 0].argsort().argsort()]
            weights[subject], log_evidence[subject] = 1 / DRAWS, cloud.log_evidence
        drawn[:, np.isin(patients.engine.schedule.subject_of(steps), again)] = np.nan
        run(again, effects, drawn)
    at_mode = np.full((3, len(steps), 1), np.nan)
    run(everyone, (best.point @ patients.root.T)[:, None], at_mode)
    return Ahead(at_mode[..., 0], drawn, weights, uniform, np.where(patients.counts > 0, log_evidence, 0))


def _standard_draws(patients: Patients, seed: int) -> tuple[Floats, Floats]:
    """A draw belongs to its ID, effect and occasion, so neither later rows nor other patients change it."""
    from scipy.special import ndtr

    layout, effects = patients.engine.layout, len(patients.model.effects)
    width = 1 + effects * (1 + MOST_EFFECTS_PER_SUBJECT * bool(layout.occasions))
    blocks = standard_points(_BLOCKS * DRAWS, width, seed).reshape(_BLOCKS, DRAWS, width)
    chosen = root_keys(seed, patients.engine.schedule.subjects) % np.uint64(_BLOCKS)
    columns = 1 + (layout.occasion + 1) * effects + layout.effect
    return blocks[..., columns][chosen], ndtr(blocks[..., 0])[chosen]


def _proposed(centres: Floats, variances: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Points, and the log of the prior's density over the proposal's. Widened as in `posterior_of`."""
    identity = np.eye(centres.shape[1])
    wide = np.linalg.solve(0.2 * identity + 0.8 * variances, variances)
    factors = np.linalg.cholesky([variances @ (1.4 * identity - 0.4 * variances), wide])
    offsets = np.concatenate([scores[:, :_NARROW] @ factors[0].mT, scores[:, _NARROW:] @ factors[1].mT], 1)
    logs = []
    for factor, count in zip(factors, (_NARROW, DRAWS - _NARROW), strict=True):
        own, volume = offsets @ np.linalg.inv(factor).mT, np.log(factor.diagonal(0, 1, 2)).sum(1)
        logs.append(np.log(count / DRAWS) - volume[:, None] - np.einsum("sda,sda->sd", own, own) / 2)
    offsets += centres[:, None]
    return offsets, -np.einsum("sda,sda->sd", offsets, offsets) / 2 - np.logaddexp(*logs)


def informed_effects(patients: Patients) -> Flags:
    """`patients.varying`, without the occasions that begin after a subject's last level."""
    schedule, layout = patients.engine.schedule, patients.engine.layout
    subjects, varying = schedule.subject_of(np.arange(len(schedule.time))), patients.varying.copy()
    last = np.full(len(varying), -1)
    last[subjects[schedule.observations.step]] = schedule.observations.step
    past = np.arange(len(subjects)) <= last[subjects]
    for entry in np.flatnonzero(layout.occasion >= 0):
        level = patients.engine.equations.effect_levels[layout.effect[entry]]
        begun = past & (schedule.contexts.occasions[schedule.own, level] == layout.occasion[entry])
        varying[:, entry] &= np.logical_or.reduceat(begun, schedule.starts[:-1])
    return varying


class _Runner:
    def __init__(self, patients: Patients, steps: Indices, endpoint: int) -> None:
        slots = np.full(len(patients.engine.schedule.time), -1, np.int32)
        slots[steps] = np.arange(len(steps))
        self._patients, self._arguments = (
            patients,
            {**observation_arguments(patients.engine), "wanted": slots},
        )
        self._settings = bool(patients.engine.schedule.observations.censoring.any()), endpoint

    def __call__(self, subjects: Indices, effects: Floats, into: Floats) -> Floats:
        """`effects` are (subjects, draws, entries). The deviance is infinite where a known level fails."""
        patients, (_, draws, entries), jobs = self._patients, effects.shape, len(subjects) * effects.shape[1]
        deviances, schedule = np.zeros(jobs), patients.engine.schedule
        arguments = {
            **job_rows("parameters", patients.parameters, jobs, len(patients.parameters)),
            **job_rows("effects", effects.reshape(jobs, entries), jobs, entries),
            **self._arguments,
            "draw": np.tile(np.arange(draws, dtype=np.int32), len(subjects)),
            "draw_count": draws,
            "output_length": into[0].size,
            "values": into,
            "deviances": deviances,
        }
        outcome = patients.engine.run(_kernel, self._settings, subjects.repeat(draws), arguments)
        last = np.append(-1, schedule.observations.step)[patients.counts.cumsum()]
        failed = (outcome.status > 0) & (outcome.step <= last[subjects].repeat(draws))
        return np.where(failed, np.inf, deviances).reshape(-1, draws)


def _kernel(plan: Plan, censored: bool, position: int) -> None:
    job, deviance, endpoint = current_job(), jit.Cell(), plan.equations.endpoints[position]
    nodes = [
        endpoint.prediction,
        endpoint.scale,
        endpoint.scale if endpoint.degrees is None else endpoint.degrees,
    ]
    parameters = read_row("parameters", job, plan.equations.parameter_count)
    effects = read_row("effects", job, jit.size("effect_count"))
    walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=0)
    scorer, draw = Scorer(deviance.array, censored), jit.Buffer("draw", "int32")[job]
    for step in walk.steps():
        scorer.add(walk, step)
        slot = jit.Buffer("wanted", "int32")[step]
        with jit.when(slot >= 0):
            for part, value in enumerate(walk.evaluate(nodes)):
                place = jit.size("output_length") * part + slot * jit.size("draw_count") + draw
                jit.Buffer("values")[place] = value
    jit.Buffer("deviances")[job] = deviance.value
    walk.failure.report(job)
