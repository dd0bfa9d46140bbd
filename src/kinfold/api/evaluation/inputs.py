"""One table read for many models. What only one of them cannot read stops only that one."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinfold.analyses.evaluation.cohort import level_rows, table_levels
from kinfold.api.caveats import caveat_text, require_known
from kinfold.api.dosing.assumptions import assumptions_in
from kinfold.api.inputs import DataLike, Inputs, listed
from kinfold.api.models import ModelLike, find_model
from kinfold.api.quantities import range_text, read_target_range
from kinfold.data import Events
from kinfold.data.headers import Headers, name_and_unit
from kinfold.diagnostics.definitions import logarithm_factor
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.units import conversion, recased, unit_factor

MOST_MODELS, MOST_LEVELS = 50, 500


@dataclass(frozen=True)
class Candidate:
    model: Model
    inputs: Inputs
    events: Events
    # Why it has population predictions only.
    lacking: str | None


def gather_each(
    given: Sequence[ModelLike], scoped: Mapping[str, Any], gather: Callable[..., Inputs]
) -> dict[str, Inputs]:
    """By name. `scoped` holds the options in which an entry that starts with `MODEL:` is for that model."""
    if not 0 < len(given) <= MOST_MODELS:
        raise InputError(f"Give 1 to {MOST_MODELS} models, not {len(given):,}.")
    named: dict[str, ModelLike] = {}
    for each in given:
        if (name := find_model(each).model.name) in named:
            raise InputError(f"Two of the models are named {name}. Drop one, or change its `model` line.")
        named[name] = each
    split = {option: _by_model(entries, list(named)) for option, entries in scoped.items()}
    for entry in split["settings"][None]:
        if len(named) > 1 or ":" in entry:
            written = entry.partition(":")[0]
            raise InputError(
                f"--set {entry} names none of the models. Write it as MODEL:NAME=VALUE."
                + suggestion(written, named)
            )
    return {
        name: gather(
            each, **{option: _overlaid(entries[None], entries[name]) for option, entries in split.items()}
        )
        for name, each in named.items()
    }


def _by_model(given: Any, names: Sequence[str]) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {name: [] for name in (None, *names)}
    for entry in _spelt(given) if isinstance(given, Mapping) else map(str, listed(given)):
        name = next((name for name in names if entry.startswith(f"{name}:")), None)
        found[name].append(entry if name is None else entry[len(name) + 1 :])
    return found


def _spelt(given: Mapping[Any, Any]) -> Iterator[str]:
    """Nested dictionaries as on the command line."""
    for key, value in given.items():
        if isinstance(value, Mapping):
            yield from (f"{key}:{entry}" for entry in _spelt(value))
        else:
            yield f"{key}={'' if value is None else value}"


def _overlaid(shared: list[str], own: list[str]) -> list[str]:
    def key(entry: str) -> str:
        return entry.rpartition("=")[0].strip("= ").upper()

    return [entry for entry in shared if key(entry) not in map(key, own)] + own


def read_each(data: DataLike, every: Mapping[str, Inputs]) -> tuple[dict[str, Candidate], dict[str, str]]:
    """The models that can read the table, and the reason for each of the others."""
    read: dict[str, Candidate] = {}
    reasons = {}
    for name, inputs in every.items():
        try:
            model = inputs.with_settings(inputs.model)
        except InputError as error:
            raise InputError(f"--set for {name}: {error}") from None
        try:
            require_known(model, "typical")
            events = _read(data, inputs, covariate_names(every.values()) - covariate_names([inputs]))
            _require_doses(events, inputs)
            _require_comparable(events, read)
        except InputError as error:
            reasons[name] = _scoped_advice(str(error), name)
            continue
        unknown = [caveat for caveat in model.caveats if caveat.kind == "unknown"]
        read[name] = Candidate(
            model, inputs, events, _scoped_advice(caveat_text(model, unknown), name) or None
        )
    _require_one_unit(read)
    _require_same_levels(read)
    return read, reasons


def covariate_names(every: Iterable[Inputs]) -> set[str]:
    return {need.name.upper() for inputs in every for need in inputs.model.covariates}


def assumptions_of(read: Mapping[str, Candidate]) -> list[str]:
    users: dict[str, list[str]] = {}
    for name, own in read.items():
        for each in assumptions_in(own.events, own.inputs.reading, (c.name for c in own.model.covariates)):
            users.setdefault(each.sentence, []).append(name)
    return [
        f"{sentence} The figures of {', '.join(names)} rest on that." for sentence, names in users.items()
    ]


def _scoped_advice(text: str, name: str) -> str:
    return text.replace("--set ", f"--set {name}:")


def _read(data: DataLike, inputs: Inputs, foreign: set[str]) -> Events:
    """Options for other models' covariates are kept if they can be, since --where and --by may need them."""
    try:
        return inputs.read(data, scored=True)
    except InputError:
        reading = inputs.reading
        sought = foreign | {
            column.upper() for name, column in reading.columns.items() if name.upper() in foreign
        }
        sought -= covariate_names([inputs]) | {
            c.upper() for n, c in reading.columns.items() if n.upper() not in foreign
        }
        return replace(inputs, reading=reading.without(sought)).read(data, scored=True)


def _require_doses(events: Events, inputs: Inputs) -> None:
    """Where the reader only warns: a verdict on predictions of 0 would condemn a good model."""
    waived = Headers((), inputs.reading.columns).mapping.get("AMT") == ""
    if inputs.model.needs.rests_without_doses and not (events.dose_rows or waived):
        raise InputError(
            f"{events.name}: no patient has a dose. Say which column holds the amounts, as in --column "
            "AMT=GIVEN. If the model needs none, give --column AMT="
        )


def _require_comparable(events: Events, earlier: Mapping[str, Candidate]) -> None:
    schedule = events.schedule
    if len(np.unique(schedule.observations.endpoint)) > 1:
        raise InputError("The levels are of several endpoints. Keep one with --where, as in 'DVID == 1'.")
    if (most := np.bincount(schedule.subject_of(schedule.observations.step)).max()) > MOST_LEVELS:
        raise InputError(
            f"A patient has {most:,} levels, and the limit is {MOST_LEVELS}. Thin them with --where."
        )
    for name, other in list(earlier.items())[:1]:
        if not np.array_equal(level_rows(events), level_rows(other.events)):
            raise InputError(f"It scores other rows than {name} does. Keep one kind of level with --where.")


def _require_one_unit(read: Mapping[str, Candidate]) -> None:
    """A column without a unit is read in each model's own, which cannot be right for two that differ."""
    met: dict[tuple[str, float], tuple[str, str]] = {}
    for name, candidate in read.items():
        for column, unit, values in _quantities(candidate):
            if unit and (size := float(abs(values).max(initial=0))):
                other, its = met.setdefault((column.upper(), size), (name, unit))
                if not _alike(unit, its):
                    raise InputError(
                        f"{candidate.events.name} states no unit for {column}, which {other} would read in "
                        f"{its} and {name} in {unit}. Give the table's own, as in --unit {column}={its}."
                    )


def _require_same_levels(read: Mapping[str, Candidate]) -> None:
    """Densities of different numbers, such as a level and its logarithm, cannot be compared."""
    for (other, before), (name, own) in itertools.pairwise(read.items()):
        if level_logarithm(own) != level_logarithm(before):
            raise InputError(
                f"{other} and {name} observe the level on different scales, so their scores cannot be "
                "compared. Write the logged one with `~ lognormal(sd=...)`, and give DV unlogged."
            )
        one, two = table_levels(own.events), table_levels(before.events)
        if not (
            np.allclose(one.intervals(), two.intervals(), rtol=1e-9, atol=0)
            and np.array_equal(own.events.schedule.subjects, before.events.schedule.subjects)
        ):
            raise InputError(
                f"{other} and {name} read different levels or patients, so their scores cannot be compared. "
                "Give them the same columns for ID, DV and CENS; units are converted for each."
            )
    stated = [(name, unit) for name, own in read.items() if (unit := level_unit(own))]
    for (other, its), (name, unit) in itertools.pairwise(stated):
        if not _alike(unit, its):
            raise InputError(
                f"{other} would take DV to be in {its}, and {name} in {unit}. Give all the table's own unit, "
                f"as in --unit DV={its}."
            )


def _quantities(candidate: Candidate) -> Iterator[tuple[str, str | None, Any]]:
    model, schedule = candidate.model, candidate.events.schedule
    yield "TIME", model.time_unit, schedule.time
    yield "DV", model.endpoints[schedule.observations.endpoint[0]].unit, schedule.observations.value
    for state in schedule.doses.state[:1]:
        yield "AMT", model.states[state].unit, schedule.doses.amount
    for need, values in zip(model.covariates, schedule.contexts.covariates.T, strict=True):
        yield need.name, need.unit, values


def _alike(unit: str, other: str) -> bool:
    try:
        return math.isclose(conversion(unit, other), 1)
    except InputError:
        return False


def level_logarithm(candidate: Candidate) -> float | None:
    equations, levels = candidate.model.equations, candidate.events.schedule.observations
    return logarithm_factor(equations, equations.endpoints[levels.endpoint[0]].prediction)


def level_unit(candidate: Candidate) -> str | None:
    """That of the table's DV."""
    events = candidate.events
    position, header = int(events.schedule.observations.endpoint[0]), events.headers["DV"]
    endpoint, (bare, written) = candidate.model.endpoints[position], name_and_unit(header)
    given = {name.upper(): unit for name, unit in candidate.inputs.reading.units.items()}
    keys = (f"DV:{endpoint.name}", "DV", bare, header)
    unit = next((given[key.upper()] for key in keys if key.upper() in given), written or endpoint.unit)
    return unit and recased(unit, endpoint.unit)


def read_target(given: str | Sequence[float | None], unit: str | None) -> tuple[float, float]:
    """In the unit of the table's DV."""
    low, high, written = read_target_range(range_text(given), "3..7 or 5..mg/L")
    if written and not unit:
        raise InputError(f"DV has no unit, so a --target in {written} cannot be converted. Drop the unit.")
    factor = unit_factor(written, unit)
    return low * factor, high * factor
