"""The full model as dy/dt = K y + input, for the reference subject at the priors' medians."""

from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.lumping.scenario import Courses, Scenario
from kinfold.arrays import Flags, Floats
from kinfold.errors import InputError
from kinfold.model import Model

# A leak this much slower than the scenario keeps every AUC finite, and gives a closed system its equilibrium.
_LEAK = 1e-6
# Flows that were rounded as they were written leave this share of a state's efflux unaccounted for.
_IMBALANCE = 1e-6
# States that the scenario never reaches hold at most this share of the least of the others.
_TRACE = 1e-6


@dataclass(frozen=True)
class Balance:
    # K; for a non-linear model, its secants at the states' mean values.
    matrix: Floats
    # Each state's AUC to infinity, -K^-1 b. Where nothing reaches it, that after a trace dose.
    exposures: Floats
    reached: Flags
    # States that collect, and feed nothing back.
    sinks: Flags
    # States from which something leaves for good.
    eliminating: Flags

    @property
    def links(self) -> list[tuple[int, int]]:
        """Pairs of a state and one whose derivative rises with it."""
        return [
            (source, target) for target, source in np.argwhere(self.matrix > 0).tolist() if source != target
        ]


def balance_of(model: Model, scenario: Scenario, at_medians: Courses) -> Balance:
    schedule, equations, size = scenario.events.schedule, model.equations, len(model.states)
    spans = np.diff(at_medians.time).clip(0)
    spans[at_medians.starts[1:-1] - 1] = 0
    duration = spans.sum() or 1.0
    integrals = spans @ (at_medians.states[1:] + at_medians.states[:-1]) / 2
    means = np.where(integrals != 0, integrals / duration, 1e-9 * np.abs(integrals).max() / duration or 1.0)
    # The mean state, and then the same with each state emptied in turn.
    probes = means * (1 - np.eye(size + 1, size, -1))
    parameters = np.tile(at_medians.pairs.parameters[0], (size + 1, 1))
    slopes, initial = np.split(
        scenario.evaluate(equations, [*equations.derivatives, *equations.initial], parameters, probes), 2
    )
    if not np.isfinite(slopes[:, 0]).all():
        facts = ", ".join(f"{name} = {value}" for name, value in scenario.described_reference(model).items())
        raise InputError(
            f"Model {model.name} is undefined for the reference subject, who has {facts}. "
            "Choose other covariates with --reference."
        )
    matrix = np.nan_to_num((slopes[:, :1] - slopes[:, 1:]) / means, posinf=0, neginf=0)
    forcing = np.nan_to_num(slopes[:, 0] - matrix @ means)
    forcing[np.abs(forcing) < 1e-9 * np.abs(matrix) @ np.abs(means)] = 0

    given = schedule.dose[schedule.dose >= 0]
    doses = np.bincount(schedule.doses.state[given], schedule.doses.amount[given], size)
    inputs = doses + initial[:, 0] * schedule.reset.sum() + forcing * duration
    leak = _LEAK * len(at_medians.pairs) / duration
    exposures, reached = _exposures(matrix, inputs, leak), integrals != 0
    if not (exposures[reached] > 0).all():
        # The states grow, or feed back on each other: only the scenario's own integrals mean anything.
        exposures = np.abs(integrals)
    if not reached.all():
        # The trace goes into the heads of their chains, or else into the first of them.
        own = matrix[np.ix_(~reached, ~reached)]
        heads = ~(own - np.diag(own.diagonal()) > 0).any(1)
        traces = _exposures(own, heads + _TRACE * (np.arange(len(own)) == 0), leak)
        traces = np.where(traces > 0, traces, np.max(traces, initial=1, where=traces > 0))
        exposures[~reached] = _TRACE * exposures.min(initial=1, where=reached) * traces / traces.max()

    sinks = matrix.diagonal() == 0
    units = np.array([str(state.unit) for state in model.states])
    kept = (matrix * ((units[:, None] == units) & ~sinks[:, None])).sum(0)
    return Balance(matrix, exposures, reached, sinks, kept < _IMBALANCE * matrix.diagonal())


def _exposures(matrix: Floats, inputs: Floats, leak: float) -> Floats:
    try:
        return np.asarray(np.linalg.solve(leak * np.eye(len(matrix)) - matrix, inputs), float)
    except np.linalg.LinAlgError:
        return np.full(len(matrix), np.nan)
