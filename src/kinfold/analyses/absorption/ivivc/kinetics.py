"""From mean levels to absorption and back, through one disposition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinfold import jit
from kinfold.analyses.absorption.design import course_of, design_for
from kinfold.analyses.absorption.disposition import disposition_of, needs_of
from kinfold.analyses.absorption.estimation import Options, estimate_input
from kinfold.analyses.absorption.forward import Integration
from kinfold.analyses.absorption.ivivc.relation import Absorbed, Cumulative
from kinfold.analyses.absorption.nuisance import nuisance_of
from kinfold.arrays import Floats
from kinfold.data import PER_DOSE, Events, read_events
from kinfold.data.profiles import Profile, frame_of
from kinfold.errors import AnalysisError, InputError
from kinfold.model import Model, parse_model
from kinfold.model.lines import lines_of
from kinfold.units import bracketed, known_unit, quotient

# The relative errors of a mean level that are tried in turn, until some input explains the levels.
SCATTERS = (0.01, 0.03, 0.1, 0.3)
# Below this share of the peak, the error no longer shrinks with the level.
_FLOOR = 0.1
_MODE = Options(posterior=False, typical=True, forward="equations")
_CURVE = np.linspace(0, 1, 201)[1:] ** 2


def blank_model(time_unit: str, dose_unit: str | None = None, level_unit: str | None = None) -> Model:
    """To take the disposition of a reference's levels. It has the table's units, if its doses have one."""
    amount, level = known_unit(dose_unit), known_unit(level_unit) or "1"
    units = (amount, quotient(amount, time_unit), quotient(amount, level), level) if amount else [None] * 4
    state, rate, volume, observed = map(bracketed, units)
    lines = (
        *("model reference", f"time [{time_unit}]", "param scatter = 0.1 > 0", f"param v = 1{volume}"),
        *(f"input absorption{rate}", f"state body{state}", "body' = absorption"),
        f"observe conc{observed} = body / v ~ normal(sd=scatter * conc)",
    )
    return parse_model("\n".join(lines))


def driven(model: Model) -> Model:
    """With an input. If the model has none, one is added where its doses go."""
    if len(model.endpoints) > 1 or not model.states:
        raise InputError(f"A reference has states and one observe line, and model {model.name} does not.")
    if model.inputs:
        return model
    state = model.states[model.needs.default_state]
    unit = f" [{state.unit}/{model.time_unit}]" if state.unit else ""
    added = f"\ninput ivivc_input{unit}\n{state.name}' = ivivc_input\n"
    return parse_model(model.to_text() + added, model.name)


@dataclass(frozen=True, eq=False)
class Kinetics:
    # With an input.
    model: Model
    machine: jit.Machine

    @cached_property
    def linear(self) -> bool:
        return disposition_of(self._for_means).linear

    def absorbed(self, mean: Profile) -> Absorbed:
        events = self._events(mean)
        for scatter in SCATTERS:
            noise = {"ivivc_scatter": scatter, "ivivc_floor": _FLOOR * mean.levels.max()}
            try:
                found = estimate_input(self._for_means.with_values(noise), events, (0,), _MODE, self.machine)
            except InputError as error:
                if scatter < SCATTERS[-1]:
                    continue
                raise InputError(
                    f"FORM {mean.form}: no non-negative input explains the mean levels. They cannot fall "
                    "faster than the reference's do: check the reference, and the units of time."
                ) from error
            if not found.warnings:
                break
        times = np.union1d(found.design.grid.times, mean.times)
        return Absorbed(mean.times, times, found.fractions(times)[0], scatter)

    def levels(self, profile: Profile, absorbed: Cumulative) -> tuple[Floats, Floats]:
        """Times from 0, among which are the profile's, and the levels there after its dose."""
        end = profile.times[-1]
        apart = abs(end * _CURVE[:, None] - profile.times).min(1) > 1e-6 * end
        times = np.union1d(end * _CURVE[apart], profile.times)
        blank = replace(profile, times=times, levels=np.ones(len(times)), censoring=np.zeros(len(times), int))
        model, events = self._for_means, self._events(blank)
        design = design_for(model, events, [course_of(model, events, 0)], "warped")
        # Each node takes what enters between the midpoints on either side, so no drug is lost.
        nodes = design.grid.times
        edges = np.concatenate([[0], (nodes[1:] + nodes[:-1]) / 2, nodes[-1:]])
        rates = np.diff(absorbed(edges)) / np.diff(edges)
        disposition = disposition_of(model)
        nuisance = nuisance_of(design, disposition, typical=True)
        solver = Integration(disposition, design.track, nuisance, self.machine)
        solved = solver.at_steps(rates[None], np.zeros((1, *nuisance.places.shape)))[0, 0]
        if not np.isfinite(solved).all():
            raise AnalysisError(f"FORM {profile.form}: model {model.name} cannot be solved for its input.")
        times = np.append(0, times)
        return times, np.interp(times, design.track.schedule.time, solved)

    def _events(self, profile: Profile) -> Events:
        frame = frame_of([profile], [each.name for each in self.model.covariates])
        needs = needs_of(self._for_means)
        occasions = {name: 1 for name in needs.occasions if name != PER_DOSE and name not in frame}
        return read_events(frame.assign(**occasions), needs, scored=False)

    @cached_property
    def _for_means(self) -> Model:
        """The model's own noise is that of one sample, and would smooth a mean's peak away."""
        lines = []
        for line in lines_of(self.model):
            text = line.text
            if line.kind == "observe":
                text = (
                    text.partition("~")[0]
                    + f"~ normal(sd=ivivc_scatter * sqrt(ivivc_floor^2 + {line.name}^2))"
                )
                unit = self.model.endpoints[0].unit
                lines += [
                    "param ivivc_scatter = 1 > 0",
                    f"param ivivc_floor = 1 {f'[{unit}]' if unit else ''} > 0",
                ]
            lines.append(text)
        return parse_model("\n".join(lines), self.model.name)
