"""One patient's draws under one or several models, all spoken to in the first model's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kinfold.analyses.dosing.agreement import Factors
from kinfold.analyses.dosing.decisions import Exposures, mixed
from kinfold.analyses.dosing.draws import Draws, population_effects
from kinfold.analyses.dosing.exposures import exposures_of
from kinfold.arrays import Floats
from kinfold.simulation.steady import SteadyStates
from kinfold.simulation.timeline import Future, Route, Timeline


@dataclass(frozen=True, eq=False)
class Strand:
    """One model's part. Its weights add up to that model's."""

    timeline: Timeline
    output: str
    draws: Draws
    factors: Factors = field(default_factory=Factors)
    # The model's own way of giving a dose, where it differs from the first model's.
    routes: Mapping[Route, Route] = field(default_factory=dict)

    @property
    def node(self) -> int:
        return self.timeline.model.nodes_by_name[self.output]

    def values(self, nodes: Sequence[int], times: Floats, future: Future | None) -> Floats:
        """(nodes, alternatives, draws, times), in this model's own units."""
        if future:
            route = self.routes.get(future.route, future.route)
            future = Future(route, self._own(future.times), future.amounts * self.factors.amount)
        return self.timeline.values(nodes, self.draws.effects, self._own(times), future)

    def exposures(self, route: Route, amounts: Floats, intervals: Floats) -> Exposures:
        states, factors = SteadyStates(self.timeline, self.node, self.routes.get(route, route)), self.factors
        own = exposures_of(states, amounts * factors.amount, intervals * factors.time, self.draws)
        return replace(own, scale=own.scale / factors.output)

    def _own(self, times: Floats) -> Floats:
        """Rounding must not put the time of a row before that row."""
        return times if self.factors.time == 1 else (times + 1e-14 * abs(times)) * self.factors.time


@dataclass(frozen=True, eq=False)
class Blend:
    """The strands' draws, one after the other. A strand may have none."""

    strands: Sequence[Strand]

    @property
    def live(self) -> list[Strand]:
        return [strand for strand in self.strands if len(strand.draws.weights)]

    @property
    def weights(self) -> Floats:
        return np.concatenate([strand.draws.weights for strand in self.strands])

    def levels(self, times: Floats, future: Future | None = None) -> Floats:
        """(alternatives, draws, times)"""
        found = [each.values([each.node], times, future)[0] / each.factors.output for each in self.live]
        return np.concatenate(found, axis=1) if len(found) > 1 else np.asarray(found[0])

    def exposures(self, route: Route, amounts: Floats, intervals: Floats) -> Exposures:
        return mixed([strand.exposures(route, amounts, intervals) for strand in self.live])

    def with_draws(self, draws: Sequence[Draws]) -> "Blend":
        return Blend([replace(strand, draws=own) for strand, own in zip(self.strands, draws, strict=True)])

    def population(self, count: int, seed: int) -> "Blend":
        """Before any level, when the models weigh the same."""
        share = 1 / len(self.strands)
        return self.with_draws(
            [Draws.equal(population_effects(each.timeline, count, seed), share) for each in self.strands]
        )
