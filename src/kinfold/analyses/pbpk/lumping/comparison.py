"""The two models' time courses over the priors, on a fine grid, for one subject of the scenario."""

from dataclasses import dataclass, replace

import numpy as np

from kinfold.analyses.pbpk.lumping.reducing import Reduced
from kinfold.analyses.pbpk.lumping.scenario import Pairs, solve
from kinfold.arrays import Floats

PROBABILITIES = (0.05, 0.5, 0.95)
_DRAWS, _POINTS = 200, 200


@dataclass(frozen=True)
class Comparison:
    subject: str
    draws: int
    time: Floats
    # Each of shape (probabilities, times). The outputs come first, and then the lumps.
    full: dict[str, Floats]
    reduced: dict[str, Floats]
    # Reduced / full - 1, for the outputs.
    errors: dict[str, Floats]


def compare_courses(reduced: Reduced) -> Comparison:
    """Over the first period of the subject who is followed longest in theirs."""
    scenario, written = reduced.scenario, reduced.written
    schedule = scenario.events.schedule
    resets = np.append(np.flatnonzero(schedule.reset), len(schedule.time))
    first = schedule.starts[scenario.subjects]
    starts, ends = schedule.time[first], schedule.time[resets[resets.searchsorted(first) + 1] - 1]
    longest = (ends - starts).argmax()
    subject, start, end = scenario.subjects[longest], starts[longest], ends[longest]
    # From the first time that was judged, and closer together early on, where the first dose is spreading.
    delays = schedule.time[scenario.judged] - start
    span = end - start or 1.0
    early = np.geomspace(delays.min(initial=span / _POINTS, where=delays > 0), span, _POINTS // 2)
    grid = start + np.union1d(early, np.linspace(0, span, _POINTS + 1)[1:])

    scenario = replace(scenario, events=scenario.events.with_times(grid))
    draws = reduced.pairs.parameters[: min(_DRAWS, reduced.pairs.draws)]
    pairs = Pairs(draws, np.full(len(draws), subject, np.int32), len(draws))
    full = solve(reduced.full, scenario, pairs)
    own = written.solve(scenario, pairs, written.events.with_times(grid).schedule)
    steps = slice(*scenario.events.schedule.starts[subject : subject + 2])
    shown = scenario.judged[steps] & (scenario.events.schedule.reset[steps].cumsum() == 1)

    def spread(names: list[str], values: Floats) -> dict[str, Floats]:
        by_draw = values.reshape(len(draws), -1, len(names))[:, shown]
        return dict(zip(names, np.moveaxis(np.quantile(by_draw, PROBABILITIES, axis=0), 2, 0), strict=True))

    outputs, names = list(scenario.outputs), [*scenario.outputs, *reduced.names.values()]
    sums = np.transpose([full.states[:, lump].sum(1) for lump in reduced.names])
    counts = full.reciprocals > 0
    ratios = np.divide(own.outputs, full.outputs, out=np.full(counts.shape, np.nan), where=counts)
    # A state may be an output too, and is then there once.
    return Comparison(
        schedule.subjects[subject],
        len(draws),
        full.time[: len(shown)][shown],
        spread(names, np.hstack([full.outputs, sums])),
        spread(names, np.hstack([own.outputs, own.states])),
        spread(outputs, ratios - 1),
    )
