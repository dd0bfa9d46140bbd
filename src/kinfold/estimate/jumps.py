"""Where the likelihood jumps, which no gradient sees: at a dose's arrival, or where a comparison flips."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.engine import Engine, predict
from kinfold.engine.structure import closure
from kinfold.estimate.space import Population, Space


class Jumps:
    def __init__(self, engine: Engine, space: Space) -> None:
        self._engine, self._space = engine, space
        equations, plan = engine.equations, engine.plans[0]
        nodes, structure = equations.nodes, plan.structure

        def reads(roots: tuple[int, ...], leaf: str) -> bool:
            return any(nodes[node].operation == leaf for node in closure(nodes, roots))

        observed = frozenset[int]().union(*(structure.reads[node] for node in equations.endpoint_nodes))
        # After `if central > 0`, any dose's arrival is a jump.
        if any(
            nodes[node].operation in ("lt", "le", "eq", "ne") and structure.reads[node]
            for node in closure(nodes, equations.endpoint_nodes)
        ):
            observed = frozenset(plan.dosed)
        lags = {state: dosing.lag for state, dosing in plan.dosing.items() if dosing.lag is not None}
        dosing = [node for each in plan.dosing.values() for node in each if node is not None]
        direct = set(closure(nodes, [*equations.endpoint_nodes, *equations.initial, *dosing]))
        # Each is a lag, or a comparison's two sides.
        jumps: list[tuple[int, ...]] = [(lag,) for state, lag in lags.items() if state in observed]
        jumps += [
            nodes[node].operands
            for node in closure(nodes, [*direct, *equations.derivatives])
            if nodes[node].operation in ("lt", "le") and (node in direct or not structure.dynamic[node])
        ]
        self.thresholds = [jump for jump in jumps if reads(jump, "state")]
        # Unlike `if conc > 0`, which only guards a logarithm.
        self.has_level = any(
            not reads((side,), "state") and (nodes[side].operation != "number" or nodes[side].constant)
            for jump in self.thresholds
            for side in jump
        )
        # The effects can follow the parameters in a way that keeps these still.
        self.pinned = [jump for jump in jumps if reads(jump, "effect") and jump not in self.thresholds]
        self._common_lags = [lag for lag in lags.values() if not reads((lag,), "effect")]
        leaves = [nodes[node] for node in closure(nodes, self._common_lags)]
        own = np.isin(space.free, [leaf.constant for leaf in leaves if leaf.operation == "parameter"])
        # Per coordinate: whether it sets a lag that has no effect.
        self.lagging = np.pad(own, (0, len(space.names) - len(own)))

    def normals(self, population: Population, points: Floats) -> list[Floats]:
        """Per subject: the pinned jumps' slopes, of length 1 in the standardised effects, and then in x."""
        nodes, n = sorted({node for jump in self.pinned for node in jump}), points.shape[1]
        effects, free = points @ population.root.T, self._space.free
        found = predict(self._engine, nodes, population.parameters, effects, slopes=True, along=free)
        slopes = dict(zip(nodes, np.nan_to_num(found.slopes, posinf=0, neginf=0), strict=True))
        rows = np.stack(
            [slopes[first] - sum(slopes[node] for node in rest) for first, *rest in self.pinned], 1
        )
        rows[..., :n], rows[..., n:] = rows[..., :n] @ population.root, rows[..., n:] * population.slopes
        lengths = np.linalg.norm(rows[..., :n], axis=2, keepdims=True)
        rows /= np.where(lengths > 0, lengths, np.inf)
        return [part.reshape(-1, rows.shape[2]) for part in np.split(rows, found.starts[1:-1])]

    def straddled(self, population: Population, points: Floats) -> bool:
        """Whether at some row one subject's (subjects, draws, n) points lie on both sides of a threshold.

        `central > 0` has no other side: it marks only a dose's arrival.
        """
        for sides in self.thresholds:
            left, right = np.stack(
                [
                    predict(self._engine, sides, population.parameters, draw @ population.root.T).values
                    for draw in points.swapaxes(0, 1)
                ],
                axis=1,
            )
            if ((left < right).any(0) & (left > right).any(0)).any():
                return True
        return False

    def with_shorter_lags(self, population: Population) -> Floats | None:
        """x with each lag halved that has no effect and outlasts a sample, which then cannot pull it back."""
        schedule, free = self._engine.schedule, self._space.free
        if not self.lagging.any():
            return None
        steps, sampled = np.arange(len(schedule.time)), schedule.observations.step
        dosed = np.maximum.accumulate(np.where(schedule.dose >= 0, steps, -1))[sampled]
        after_dose = dosed >= schedule.starts[np.searchsorted(schedule.starts, sampled, "right") - 1]
        dosed, waits = dosed[after_dose], (schedule.time[sampled] - schedule.time[dosed])[after_dose]
        found = predict(self._engine, self._common_lags, population.parameters, along=free)
        rows = [
            (slopes[early] / lags[early, None]).mean(0) * population.slopes
            for lags, slopes in zip(found.values[:, dosed], found.slopes[:, dosed], strict=True)
            if (early := (waits > 0) & (waits <= lags)).any()
        ]
        if not np.any(rows) or not np.isfinite(rows).all():
            return None
        step = -np.log(2) * np.linalg.pinv(np.array(rows)).sum(1)
        return np.asarray(population.x + np.pad(step, (0, len(population.x) - len(free))))
