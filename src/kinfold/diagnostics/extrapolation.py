"""How well the parameters determine a prediction outside the model's ranges, and the words for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats, Indices
from kinfold.data import Events
from kinfold.data.runs import Positions, latest
from kinfold.diagnostics.blind_spots import blind_spots
from kinfold.diagnostics.definitions import is_logarithm
from kinfold.errors import KinfoldError
from kinfold.model import Model
from kinfold.model.equations import Equations
from kinfold.record import Record
from kinfold.simulation.exposure import with_accumulator
from kinfold.simulation.limits import Support
from kinfold.simulation.population import Population
from kinfold.simulation.probes import Probes
from kinfold.simulation.solving import BATCH_VALUES
from kinfold.simulation.support import support_of
from kinfold.simulation.validity import limit_warning
from kinfold.units import conversion

DRAWS = 400
ENDS = (0.05, 0.95)
# The limits of bioequivalence, by which Piana and others (2014) are judged here too.
_EQUIVALENT = (0.8, 1.25)
# Beyond this many subjects, an even choice that has the extremes speaks for the rest.
_MOST_SUBJECTS = 200


@dataclass(frozen=True, eq=False)
class Ratios(Record):
    """The 90% interval from the parameters' uncertainty alone, over the value at the estimates."""

    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Beyond(Record):
    """Why one subject's or group's predictions are extrapolations."""

    outside: str
    typical_auc: Ratios | None


@dataclass(frozen=True, eq=False)
class Reach:
    support: Support
    # By ID, for those who are outside.
    subjects: dict[str, Beyond]
    # On the intervals. Empty where nobody is outside.
    remarks: list[str]

    def of_concern(self, warnings: Iterable[str]) -> list[str]:
        """Of the reader's, which does not know that --column may name a column that is only checked."""
        needless = tuple(f"--column names {limit.name.upper()}," for limit in self.support.limits)
        return [each for each in warnings if not each.startswith(needless)]

    def warnings(self, events: Events) -> list[str]:
        """With those of the reader, which has named the covariates outside their stated ranges."""
        return [
            *self.of_concern(events.warnings),
            *(limit_warning(limit, events) for limit in self.support.unreported),
            *self.support.unchecked,
            *self.remarks,
        ]


def reach_of(
    model: Model, events: Events, machine: jit.Machine, seed: int, output: str | None = None
) -> Reach:
    """The AUC is of `output`, or else of the first endpoint."""
    support, ids = support_of(model, events, machine), events.schedule.subjects
    if not support.broken:
        return Reach(support, {}, [])
    ratios: dict[int, Ratios] = {}
    failure = []
    node = model.nodes_by_name[output] if output else model.equations.endpoints[0].prediction
    if model.uncertainty and model.states:
        try:
            ratios = _typical_areas(model, events, machine, seed, node, _speakers(support))
        except KinfoldError as error:
            failure = [f"The typical AUC has no interval, since some draws of the parameters fail. {error}"]
    outside = np.flatnonzero(support.subjects).tolist()
    subjects = {ids[k]: Beyond(support.by_subject[k], ratios.get(k)) for k in outside}
    labelled = {f"ID {ids[k]}": each for k, each in ratios.items()}
    blind = blind_spots(model, events, machine, _unlogged(model.equations, node), support)
    return Reach(support, subjects, [*failure, *interval_remarks(model, labelled), *blind])


def ratios_of(drawn: Floats, centre: float) -> Ratios | None:
    if not (centre > 0 and np.isfinite(drawn).all()):
        return None
    return Ratios(*np.quantile(drawn / centre, ENDS).tolist())


def interval_remarks(model: Model, areas: dict[str, Ratios]) -> Iterator[str]:
    """For predictions outside the ranges. `areas` are the typical AUCs, by what to call their owners."""
    if not model.uncertainty:
        yield (
            "The model has no valid covariance or posterior, so no interval holds the uncertainty of "
            "its parameters. Outside its ranges the intervals are too narrow, by an unknown amount."
        )
    low, high = _EQUIVALENT
    if wide := {who: each for who, each in areas.items() if each.lower < low or each.upper > high}:
        who, worst = max(wide.items(), key=lambda pair: pair[1].upper / max(pair[1].lower, 1e-300))
        others = f", the widest of {len(wide):,} such" * (len(wide) > 1)
        yield (
            f"The typical AUC is poorly known: from the parameters' uncertainty alone, its 90% interval is "
            f"{worst.lower:.2f} to {worst.upper:.2f} times the prediction ({who}{others}), which is not "
            f"within {low:g} to {high:g}."
        )


def _speakers(support: Support) -> Indices:
    outside = np.flatnonzero(support.subjects)
    chosen: list[Indices | Positions] = [outside[:: -(-len(outside) // _MOST_SUBJECTS)]]
    for limit in support.broken:
        values = limit.values[limit.outside]
        chosen.append(support.subject[limit.outside][[values.argmin(), values.argmax()]])
    return np.unique(np.concatenate(chosen)).astype(np.int32)


def _typical_areas(
    model: Model, events: Events, machine: jit.Machine, seed: int, node: int, subjects: Indices
) -> dict[int, Ratios]:
    """Over a subject's last period, to its last row or else for one more interval, or a day, after a dose."""
    table, day = events.schedule, 24 * conversion("h", model.time_unit or "h")
    last = table.starts[subjects + 1].astype(np.intp) - 1
    dosed = latest(table.dose >= 0)[last]
    kept = dosed >= latest(table.reset == 1)[last]
    subjects, last, dosed = subjects[kept], last[kept], dosed[kept]
    if not len(subjects):
        return {}
    # A steady-state dose starts the area afresh.
    restarts = (table.reset == 1) | (np.append(table.doses.steady, 0)[table.dose] > 0)
    start, interval = table.time[latest(restarts)[last]], table.doses.interval[table.dose[dosed]]
    end = np.maximum(table.time[last], table.time[dosed] + interval)
    end = np.where(end > table.time[dosed], end, end + day)

    events = events.with_times([end.max() + day / 24])
    last = events.schedule.starts[subjects + 1].astype(np.intp) - 1
    first = latest(events.schedule.reset == 1)[last]
    equations, area = with_accumulator(model.equations, _unlogged(model.equations, node))

    def areas(draws: int) -> Floats:
        population = Population(
            model, table.subjects, replicates=draws, seed=seed, uncertainty=draws > 1, typical=True
        )
        found, batches = [], int(draws * (last - first + 3).sum() // BATCH_VALUES + 1)
        for jobs in np.array_split(np.arange(draws * len(subjects)), min(batches, draws * len(subjects))):
            draw, own = np.divmod(jobs, len(subjects))
            probes = Probes(events, population, machine, first[own], last[own], draw.astype(np.int32))
            times = np.concatenate([start[own], end[own]])
            values = probes.values(equations, [area], np.tile(np.arange(len(jobs)), 2), times)
            found.append(np.diff(values.reshape(2, -1), axis=0)[0])
        return np.concatenate(found).reshape(draws, -1)

    pairs = zip(subjects.tolist(), map(ratios_of, areas(DRAWS).T, areas(1)[0].tolist()), strict=True)
    return {subject: ratios for subject, ratios in pairs if ratios}


def _unlogged(equations: Equations, node: int) -> int:
    while is_logarithm(equations, node):
        operation, operands, _ = equations.nodes[node]
        if operation == "log":
            return operands[0]
        node = next(each for each in operands[operation == "if" :] if is_logarithm(equations, each))
    return node
