"""The written file, read back and simulated as a user's would be."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kinfold.analyses.pbpk.lumping.partitions import Partition
from kinfold.analyses.pbpk.lumping.rates import Rate, carried
from kinfold.analyses.pbpk.lumping.scenario import Courses, Pairs, Scenario, solve
from kinfold.analyses.pbpk.lumping.scoring import Score
from kinfold.analyses.pbpk.lumping.search import Search
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.data import Events
from kinfold.data.schedule import Schedule
from kinfold.errors import AnalysisError, InputError
from kinfold.model import Model, Seen, parse_model
from kinfold.simulation.validity import DOSED, dosed_states

Drawn = Literal["members", "rates", "free"]
Reader = Callable[[Model], Events]

# Ten times what the solvers promise, for a linear model and for any other.
_AGREEMENT = {True: 1e-8, False: 1e-4}
_FEW = 32
_FAULT = "This is a fault in kinfold; nothing was written. Keeping more states --alone may avoid it."


@dataclass(frozen=True)
class Written:
    model: Model
    # The user's table, as this model reads it.
    events: Events
    # Its states, in the order of the partition.
    order: Sequence[str]
    rates: Sequence[Rate]
    shares: Shares

    def solve(
        self, scenario: Scenario, pairs: Pairs, schedule: Schedule | None = None, drawn: Drawn = "rates"
    ) -> Courses:
        """For draws of the full model's parameters, which reach this model in one of three ways.

        With "members", each sets its namesake, fixed or not, as in the search. With "rates", the lumped rates
        carry those that they replace. With "free", the other fixed parameters are left alone as well.
        """
        values = dict(zip((p.name for p in self.shares.model.parameters), pairs.parameters.T, strict=True))
        for rate in self.rates if drawn != "members" else ():
            values[rate.name] = carried(rate, self.shares, scenario, pairs.parameters)
            for name in rate.replaces:
                values.pop(name)
        columns = np.tile(self.model.parameter_values(), (len(pairs), 1))
        for column, parameter in enumerate(self.model.parameters):
            if parameter.name in values and not (drawn == "free" and parameter.fixed):
                columns[:, column] = values[parameter.name]
        own = replace(pairs, parameters=columns)
        return solve(self.model, scenario, own, schedule or self.events.schedule, self.order)


def read_back(text: str, seen: Mapping[str, Seen], read: Reader) -> tuple[Model, Events]:
    try:
        model = parse_model(text, "reduced.kin")
        events = read(model)
        checked = {**seen, DOSED: dosed_states(model, events)}
        return parse_model(replace(model, seen=checked).to_text(), "reduced.kin"), events
    except InputError as error:
        raise AnalysisError(f"The reduced model cannot be read back. {_FAULT}\n{error}") from None


def check_written(written: Written, expected: Score, search: Search) -> None:
    judge, full = search.judge, search.full
    found = judge.compare(
        expected.partition, written.solve(judge.scenario, full.pairs, drawn="members"), full
    )
    _require_agreement(found, expected, full, judge.linear)


def check_reference(written: Written, checked: Written, partition: Partition, search: Search) -> None:
    """Allometry departs from the search's equations, except for the reference subject."""
    judge, scenario, pairs = search.judge, search.judge.scenario, search.full.pairs
    pairs = replace(pairs, parameters=pairs.parameters[:_FEW], subjects=pairs.subjects[:_FEW])
    full = solve(judge.shares.model, scenario, pairs, scenario.with_reference(scenario.events.schedule))
    found, expected = (
        judge.compare(
            partition, each.solve(scenario, pairs, scenario.with_reference(each.events.schedule)), full
        )
        for each in (written, checked)
    )
    _require_agreement(found, expected, full, judge.linear)


def _require_agreement(found: Score, expected: Score, full: Courses, linear: bool) -> None:
    slack = _AGREEMENT[linear]
    size = math.sqrt(np.square(full.states[full.judged].sum(1)).sum() / len(full.pairs))
    measures = [
        (
            "the root of the amounts' squared error",
            math.sqrt(found.amounts),
            math.sqrt(expected.amounts),
            size,
        ),
        *(("a mean error", *pair, 1.0) for pair in zip(found.errors, expected.errors, strict=True)),
        *(("a largest error", *pair, 10.0) for pair in zip(found.peaks, expected.peaks, strict=True)),
    ]
    for what, own, wanted, scale in measures:
        if not abs(own - wanted) <= slack * (scale + wanted):
            raise AnalysisError(
                f"The reduced model as written does not reproduce the search: {what} is {own:.6g}, "
                f"not {wanted:.6g}. {_FAULT}"
            )
