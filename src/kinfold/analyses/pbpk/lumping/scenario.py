"""What a reduction is judged on: the table's subjects and times, paired with draws from the priors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.data.needs import CovariateNeed
from kinfold.data.schedule import Schedule
from kinfold.engine import Engine, predict, require_solved
from kinfold.engine.structure import structure_of
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.equations import Equations, Node
from kinfold.simulation import sampling_rows
from kinfold.simulation.priors import prior_parameters
from kinfold.simulation.solving import nodes_named

DRAWS = 1000
# Steps, over all pairs of draw and subject: up to the first, every draw meets every subject.
_ROOMY_STEPS = 250_000
_MOST_VALUES = 20_000_000
# Below this share of its peak, a prediction is zero as far as the solvers can tell.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Scenario:
    events: Events
    machine: jit.Machine
    # The names whose relative error is measured.
    outputs: tuple[str, ...]
    # The covariates of the subject for whom lumped rates are stated.
    reference: Floats

    @cached_property
    def judged(self) -> Flags:
        """Per step."""
        judged = self.events.schedule.row >= 0
        judged[judged] = sampling_rows(self.events)
        return judged

    @cached_property
    def subjects(self) -> Indices:
        """Those with a time to judge at."""
        return np.unique(self.events.schedule.subject_of(np.flatnonzero(self.judged)))

    def described_reference(self, model: Model) -> dict[str, float | str]:
        """By covariate, with text for a level that is text."""
        described: dict[str, float | str] = {}
        for covariate, value in zip(model.covariates, self.reference.tolist(), strict=True):
            levels = covariate.levels or (0,)
            described[covariate.name] = levels[int(value)] if isinstance(levels[0], str) else value
        return described

    def with_reference(self, schedule: Schedule) -> Schedule:
        """Everyone has the covariates of the reference subject."""
        contexts = schedule.contexts
        covariates = np.tile(self.reference, (len(contexts.anchor), 1))
        return replace(schedule, contexts=replace(contexts, covariates=covariates, slopes=0 * covariates))

    def evaluate(
        self, equations: Equations, nodes: Sequence[int], parameters: Floats, states: Floats | None = None
    ) -> Floats:
        """(nodes, rows of `parameters`) for the reference subject, with the states at any values."""
        count = equations.parameter_count
        states = np.zeros((len(parameters), len(equations.initial))) if states is None else states
        leaves = [
            Node("parameter", (), count + node.constant)
            if node.operation == "state"
            else Node("number")
            if node.operation in ("last_dose", "since_dose")
            else node
            for node in equations.nodes
        ]
        algebra = replace(
            equations,
            nodes=tuple(leaves),
            parameter_count=count + states.shape[1],
            initial=(),
            derivatives=(),
            dosing=(),
        )
        schedule = self.with_reference(self.events.schedule)
        first_step = replace(
            schedule,
            subjects=("",),
            starts=np.arange(2, dtype=np.int32),
            **{name: getattr(schedule, name)[:1] for name in ("time", "row", "reset", "held", "own")},
            dose=np.full(1, -1, np.int32),
            doses=replace(schedule.doses, **{name: held[:0] for name, held in vars(schedule.doses).items()}),
        )
        engine, jobs = Engine(algebra, first_step, self.machine), np.zeros(len(parameters), np.int32)
        return predict(engine, nodes, np.hstack([parameters, states]), subjects=jobs).values


@dataclass(frozen=True)
class Pairs:
    """Any leading part of them is spread over the draws and over the subjects."""

    # (pairs, parameters)
    parameters: Floats
    subjects: Indices
    draws: int

    def __len__(self) -> int:
        return len(self.subjects)


@dataclass(frozen=True)
class Courses:
    """One model's solution. Pair p has the steps `starts[p]:starts[p + 1]`."""

    pairs: Pairs
    starts: Indices
    # (steps, states) and (steps, outputs)
    states: Floats
    outputs: Floats
    # Per step.
    time: Floats
    judged: Flags

    @cached_property
    def reciprocals(self) -> Floats:
        """(steps, outputs): 1 / |output| wherever a relative error counts, and 0 elsewhere."""
        sizes = np.abs(np.nan_to_num(self.outputs, posinf=0, neginf=0)) * self.judged[:, None]
        peaks = np.maximum.reduceat(sizes, self.starts[:-1]).repeat(np.diff(self.starts), axis=0)
        return np.asarray(np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > _NEGLIGIBLE * peaks))


def scenario_of(
    model: Model, events: Events, machine: jit.Machine, outputs: Sequence[str], reference: Mapping[str, str]
) -> Scenario:
    """The reference subject has the subjects' median covariates and commonest levels, but for those given."""
    nodes_named(model, outputs)
    schedule, values = events.schedule, []
    given = {name.upper(): text for name, text in reference.items()}
    firsts = schedule.contexts.covariates[schedule.own[schedule.starts[:-1]]]
    for covariate, column in zip(model.covariates, firsts.T, strict=True):
        if (text := given.pop(covariate.name.upper(), None)) is not None:
            values.append(_coded(covariate, text))
        elif covariate.levels:
            levels, counts = np.unique(column, return_counts=True)
            values.append(levels[counts.argmax()])
        else:
            values.append(float(f"{np.median(column):.12g}"))
    for name in given:
        known = ", ".join(covariate.name for covariate in model.covariates) or "none"
        raise InputError(f"--reference: {name} is not a covariate of the model, which has {known}.")
    names = tuple(dict.fromkeys([*(endpoint.name for endpoint in model.endpoints), *outputs]))
    scenario = Scenario(events, machine, names, np.array(values, float))
    if not scenario.judged.any():
        raise InputError(
            f"{events.name} has no times at which to compare the models. Add rows without a dose, or give "
            "--times, as in --times 0..48h:6min."
        )
    return scenario


def _coded(covariate: CovariateNeed, text: str) -> float:
    levels = covariate.levels or ()
    if text in levels:
        return levels.index(text)
    try:
        if math.isfinite(value := float(text)) and (not levels or value in levels):
            return value
    except ValueError:
        pass
    wanted = f"one of {', '.join(map(str, levels))}" if levels else "a number in the covariate's unit"
    raise InputError(f"--reference {covariate.name}={text}: the value must be {wanted}.")


def read_by(model: Model, names: Iterable[str]) -> frozenset[int]:
    reads = structure_of(model.equations).reads
    return frozenset[int]().union(*(reads[model.nodes_by_name[name]] for name in names))


def timed_states(model: Model) -> set[int]:
    """Those whose latest dose the model reads."""
    nodes = model.equations.nodes
    return {int(node.constant) for node in nodes if node.operation in ("last_dose", "since_dose")}


def has_priors(model: Model) -> bool:
    return any(parameter.prior and not parameter.fixed for parameter in model.parameters)


def pairs_for(model: Model, scenario: Scenario, draws: int | None, seed: int) -> Pairs:
    """Every draw with every subject if that is quick; otherwise enough pairs to use each of both."""
    subjects = np.random.default_rng(seed).permutation(scenario.subjects)
    steps = np.diff(scenario.events.schedule.starts)[subjects].mean()
    room = int(_MOST_VALUES / steps / (len(model.states) + len(scenario.outputs)))
    draws = (draws or min(DRAWS, room)) if has_priors(model) else 1
    if not 0 < draws <= room:
        raise InputError(
            f"With {steps:,.0f} rows and times for a subject there is room for {room:,} draws. "
            "Use fewer --draws or --times."
        )
    wanted = max(draws, len(subjects), int(_ROOMY_STEPS / steps))
    pair = np.arange(min(draws * len(subjects), wanted, room))
    # Shifting by one after each common period meets every combination once.
    subject = (pair + pair // math.lcm(draws, len(subjects))) % len(subjects)
    return Pairs(prior_parameters(model, draws, seed)[pair % draws], subjects[subject], draws)


def pairs_at_values(model: Model, scenario: Scenario, seed: int) -> Pairs:
    """The model's own values, which need not be its priors' medians."""
    pairs = pairs_for(model, scenario, 1, seed)
    return replace(pairs, parameters=np.tile(model.parameter_values(), (len(pairs), 1)))


def solve(
    model: Model,
    scenario: Scenario,
    pairs: Pairs,
    schedule: Schedule | None = None,
    order: Sequence[str] | None = None,
) -> Courses:
    """`schedule` stands in for the scenario's, and has the same steps. `order` is that of the states."""
    schedule = schedule or scenario.events.schedule
    names = [state.name for state in model.states]
    # Not by name: an `observe` line may report a state in another unit.
    nodes = [model.equations.nodes.index(Node("state", (), names.index(name))) for name in order or names]
    nodes += [model.nodes_by_name[name] for name in scenario.outputs]
    engine = Engine(model.equations, schedule, scenario.machine)
    solved = predict(engine, nodes, pairs.parameters, subjects=pairs.subjects)
    require_solved(solved.outcome, lambda step: f"Model {model.name}, at {scenario.events.locate(step)}")
    shifts = schedule.starts[pairs.subjects] - solved.starts[:-1]
    step = np.arange(solved.starts[-1]) + shifts.repeat(np.diff(solved.starts))
    states, outputs = (np.ascontiguousarray(part.T) for part in np.split(solved.values, [len(model.states)]))
    return Courses(pairs, solved.starts, states, outputs, schedule.time[step], scenario.judged[step])
