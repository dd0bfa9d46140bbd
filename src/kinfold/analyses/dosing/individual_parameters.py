"""The definitions that depend on random effects, such as clearance, as they are at a patient's last row."""

from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.diagnostics.definitions import static_definitions
from kinfold.engine import Engine, predict
from kinfold.estimate.individual import Patients


class IndividualParameters:
    def __init__(self, patients: Patients) -> None:
        self.definitions = [each for each in static_definitions(patients.model) if each.effects]
        self._values = patients.parameters
        engine, schedule = patients.engine, patients.engine.schedule
        # Not the last step: a repeated dose has the covariates of its own, earlier row.
        rows = np.flatnonzero(schedule.row >= 0)
        last = rows[np.searchsorted(rows, schedule.starts[1:]) - 1]
        # Each step becomes a subject. Those with the highest occasions keep the layout of the effects.
        steps = np.append(last, schedule.contexts.occasions[schedule.own].argmax(0))
        alone = replace(
            schedule,
            subjects=("",) * len(steps),
            starts=np.arange(len(steps) + 1, dtype=np.int32),
            time=schedule.time[steps],
            reset=np.ones(len(steps), np.int32),
            dose=np.full(len(steps), -1, np.int32),
            held=schedule.own[steps],
            own=schedule.own[steps],
        )
        self._engine = Engine(engine.equations, alone, engine.machine)

    def __call__(self, subjects: Indices | int, effects: Floats) -> Floats:
        """(rows of `effects`, definitions)"""
        if not self.definitions:
            return np.empty((len(effects), 0))
        nodes, jobs = [each.node for each in self.definitions], np.broadcast_to(subjects, len(effects))
        return predict(self._engine, nodes, self._values, effects, jobs).values.T

    def deshrunk(self, subject: int, effects: Floats) -> Floats:
        """For rows of de-shrunk effects. They are no joint estimate, so NaN for a definition with several."""
        levels = self._engine.equations.effect_levels
        alone = [len(each.effects) == 1 and levels[min(each.effects)] is None for each in self.definitions]
        return np.where(alone, self(subject, effects), np.nan)
