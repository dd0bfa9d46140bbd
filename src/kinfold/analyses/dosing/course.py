"""A patient's curve with its band, over the population's, through the last period and on into the future."""

from dataclasses import dataclass

import numpy as np

from kinfold.analyses.dosing.blend import Blend, Strand
from kinfold.analyses.dosing.draws import CURVE_DRAWS, Draws, past_effects, spread_of, with_new_occasions
from kinfold.arrays import Floats, Indices
from kinfold.estimate.individual import Cloud, Patients
from kinfold.simulation.timeline import Future, Timeline, just_before

# About so many times in all, but never fewer than the least for each dose.
_TIMES, _LEAST_PER_DOSE, _MOST_DOSES = 180, 7, 100


@dataclass(frozen=True, eq=False)
class Band:
    """The median and 95% interval at each time, without residual error."""

    median: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Course:
    """In the model's units. Doses after the first `given` are proposed."""

    output: str
    now: float
    time: Floats
    patient: Band
    # Of patients with the same covariates and doses, before any level.
    population: Band
    level_times: Floats
    # A censored level is at its limit: 1 says that it lies below, -1 above.
    levels: Floats
    censoring: Indices
    dose_times: Floats
    dose_amounts: Floats
    given: int


def course_so_far(patients: Patients, subject: int, cloud: Cloud, output: str, seed: int) -> Course:
    """Up to the subject's last row."""
    timeline = Timeline(patients.model, patients.events, subject, patients.engine.machine)
    key = cloud.effects[:, 0] if cloud.effects.size else cloud.weights
    past = past_effects(timeline, patients, subject, cloud.thinned(CURVE_DRAWS, key))
    effects = with_new_occasions(timeline, patients, subject, past, seed)
    return course_of(Blend([Strand(timeline, output, Draws.equal(effects))]), None, timeline.now, seed)


def course_of(draws: Blend, future: Future | None, end: float, seed: int) -> Course:
    """`draws` are of the posterior, and equally weighted. Only the last hundred doses are shown."""
    timeline, output = draws.strands[0].timeline, draws.strands[0].output
    model, table = timeline.model, timeline.table
    doses, entries = table.doses, timeline.dose_entries
    starts, amounts, rates = timeline.dose_times, doses.amount[entries], doses.rate[entries]
    lengths = np.divide(amounts, rates, out=doses.duration[entries], where=rates > 0)
    if future:
        starts, amounts = np.append(starts, future.times), np.append(amounts, future.amounts[0])
        lengths = np.append(lengths, np.full(len(future.times), future.route.infusion))
    hidden = max(len(entries) - _MOST_DOSES, 0)
    begin = float(starts[hidden]) if hidden else timeline.start
    starts, amounts, lengths = starts[hidden:], amounts[hidden:], lengths[hidden:]

    rows = table.observations
    named = np.array([endpoint.name == output for endpoint in model.endpoints])[rows.endpoint]
    shown = (
        named
        & (rows.step >= timeline.steps[0])
        & (rows.step <= timeline.steps[-1])
        & (table.time[rows.step] >= begin)
    )
    level_times = table.time[rows.step[shown]]
    # Each stretch from a dose to the next is densest where it starts.
    corners = np.unique(np.clip([begin, end, *starts], begin, end))
    shares = np.linspace(0, 1, max(_TIMES // len(corners), _LEAST_PER_DOSE), endpoint=False) ** 1.7
    grid = corners[:-1, None] + np.diff(corners)[:, None] * shares
    marks = [grid.ravel(), just_before(starts), starts + lengths, level_times, [timeline.now, end]]
    time = np.unique(np.clip(np.concatenate(marks), begin, end))
    return Course(
        output,
        timeline.now,
        time,
        Band(*spread_of(draws.levels(time, future)[0])),
        Band(*spread_of(draws.population(CURVE_DRAWS, seed).levels(time, future)[0])),
        level_times,
        rows.value[shown],
        rows.censoring[shown],
        starts,
        amounts,
        len(entries) - hidden,
    )
