"""The options of `dose`, from their spellings to a checked request."""

import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from kinfold.analyses.dosing.agreement import time_factor, value_factor
from kinfold.analyses.dosing.records import MEASURES, Measure, Target
from kinfold.analyses.dosing.regimens import in_unit
from kinfold.analyses.dosing.request import Amount, Request, unit_of
from kinfold.api.quantities import range_text, read_quantities, read_target_range
from kinfold.api.regimen_checks import regimen_obstacle
from kinfold.api.times import Times, read_times
from kinfold.data.clock import Stamp, read_stamp
from kinfold.data.options import one_or_many
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.simulation.solving import nodes_named
from kinfold.units import conversion

Targets = str | Iterable[str] | Mapping[str, str | tuple[float | None, float | None]]
Amounts = str | float | Iterable[str | float]

MOST_REGIMENS, MOST_INTERVALS = 2000, 50
# In hours: a minute and five years.
_SHORTEST, _LONGEST = 1 / 60, 43830


def read_request(
    model: Model,
    seed: int,
    *,
    target: Targets,
    amounts: Amounts,
    intervals: Times,
    infusion: str | float | None,
    into: str | int | None,
    step: str | float | None,
    output: str | None,
    min_probability: float,
    max_change: float,
    extrapolate: bool,
) -> Request:
    if not isinstance(min_probability, numbers.Real) or not 0 <= min_probability <= 1:
        raise InputError(f"--min-probability is a fraction from 0 to 1, such as 0.5, not {min_probability}.")
    if not isinstance(max_change, numbers.Real) or not float(max_change) >= 1:
        raise InputError(f"--max-change is a factor of 1 or more, such as 3, not {max_change}.")
    if extrapolate not in (True, False):
        raise InputError(f"extrapolate is True or False, not {extrapolate!r}.")
    output = _output(model, output)
    hour, doses = conversion("h", model.time_unit or "h"), _amounts("--amounts", amounts)
    spans = sorted(set(read_times(intervals, model.time_unit).tolist()))
    if not spans or not all(_SHORTEST <= span / hour * (1 + 1e-9) <= _LONGEST for span in spans):
        raise InputError(
            "--intervals must lie between a minute and five years, as in --intervals 8h,12h,24h."
        )
    if len(spans) > MOST_INTERVALS or len(spans) * len(doses) > MOST_REGIMENS:
        raise InputError(
            f"The limits are {MOST_INTERVALS} intervals and {MOST_REGIMENS:,} regimens. Give fewer."
        )
    length = None if infusion is None else _one_time("--infusion", infusion, model)
    if length is not None and not 0 <= length <= spans[0] * (1 + 1e-9):
        raise InputError(f"--infusion {infusion} must lie between 0, for a bolus, and the shortest interval.")
    steps = () if step is None else _amounts("--round", step)
    if len(steps) > 1:
        raise InputError("--round takes one step, as in --round 250mg.")
    state = None if into is None else _state(model, str(into))
    _check_units([*doses, *steps], model, state)
    return Request(
        model=model,
        output=output,
        targets=_targets(target, model, output),
        amounts=doses,
        step=steps[0] if steps else None,
        intervals=tuple(spans),
        infusion=length,
        into=state,
        min_probability=float(min_probability),
        max_change=float(max_change),
        extrapolate=bool(extrapolate),
        seed=seed,
        hour=hour,
    )


def _check_units(amounts: list[Amount], model: Model, state: int | None) -> None:
    """Without --into, each patient's doses say which state it is, so it is enough that one could be."""
    faults = []
    for each in (model.needs.default_state, *range(len(model.states))) if state is None else (state,):
        try:
            for amount in {amount._replace(value=1) for amount in amounts}:
                in_unit(amount, model.states[each].unit, lambda: 1)
            return
        except InputError as error:
            faults.append(error)
    raise faults[0]


def request_for(model: Model, first: Request, output: str | None, into: str | int | None) -> Request:
    """The first model's request, put to another in its own units. The amounts stay the first's."""
    output = _output(model, output)
    time, level = time_factor(first.model, model), value_factor(first.model, model, first.output, output)
    return replace(
        first,
        model=model,
        output=output,
        targets={name: Target(each.low * level, each.high * level) for name, each in first.targets.items()},
        intervals=tuple(each * time for each in first.intervals),
        infusion=first.infusion and first.infusion * time,
        into=None if into is None else _state(model, str(into)),
        hour=first.hour * time,
    )


def read_at(given: str | float | datetime | None, model: Model) -> float | Stamp | None:
    if isinstance(given, str) and given.strip().lower() == "now":
        return replace(read_stamp(datetime.now().astimezone().isoformat(timespec="minutes")), local=True)
    if isinstance(given, datetime):
        given = given.isoformat(timespec="seconds")
    if isinstance(given, str) and ":" in given:
        return read_stamp(given)
    return None if given is None else _one_time("--at", given, model)


def _one_time(option: str, given: str | float, model: Model) -> float:
    times = read_times(given, model.time_unit)
    if len(times) != 1 or not abs(times[0]) < 1e9:
        raise InputError(f"{option} takes one time, such as 2h, not {given}.")
    return float(times[0])


def _state(model: Model, name: str) -> int:
    compartments = model.needs.compartments
    for each in compartments:
        if name in (each.name, str(each.position)):
            return each.state
    names = [each.name for each in compartments]
    raise InputError(f"--into {name}: the states are {', '.join(names)}.{suggestion(name, names)}")


def _amounts(option: str, given: Amounts) -> tuple[Amount, ...]:
    items = one_or_many(given)
    # 1,000 would quietly become the amounts 1 and 0, and 1,500 the amounts 1 and 500.
    if any(re.search(r",0\d|(?<![\d.])[1-4],\d{3}(?!\d)", str(item)) for item in items):
        raise InputError(
            f"In {option} a comma separates amounts. Write 1500 without one, or two amounts as '1, 500'."
        )
    found = [amount for item in items for part in str(item).split(",") for amount in _series(option, part)]
    if not found or not all(amount.value > 0 for amount in found):
        raise InputError(f"{option} must be above 0.")
    if len({amount.unit is None and not amount.per_kg for amount in found}) > 1:
        raise InputError(
            f"Some of {option} have a unit and some have none. Give each its own, as in 10mg/kg,15mg/kg."
        )
    return tuple(dict.fromkeys(found))


def _series(option: str, text: str) -> Iterator[Amount]:
    ranged = re.fullmatch(r"([^:]*?)\.\.([^:]*):(.*)", text[:200])
    example = f"{option} 500, 15mg/kg or 250..2000:250"
    values, unit = read_quantities(list(ranged.groups()) if ranged else [text], example)
    if ranged:
        start, end, stride = values
        if not stride or not 0 <= (end - start) // stride < MOST_REGIMENS:
            raise InputError(
                f"'{text}' must run upwards, with a step above 0, to at most {MOST_REGIMENS:,} amounts."
            )
        values = [start + k * stride for k in range((end - start) // stride + 1)]
    mass, per_kg = re.subn(r"\s*/\s*kg$", "", unit or "")
    return (Amount(float(value), mass or None, bool(per_kg)) for value in values)


def _targets(given: Targets, model: Model, output: str) -> dict[Measure, Target]:
    if isinstance(given, Mapping):
        texts = [f"{name}={range_text(span)}" for name, span in given.items()]
    else:
        texts = list(map(str, one_or_many(given)))
    found: dict[Measure, Target] = {}
    for text in (part for each in texts for part in each.split(",")):
        written, equals, _ = text.partition("=")
        name = next((each for each in MEASURES if each == written.strip().lower()), None)
        if name is None or not equals:
            raise InputError(
                f"--target {text} is not of the form auc24=400..600, trough=..20 or peak=25.. "
                "The measures are auc24, peak and trough."
            )
        if name in found:
            raise InputError(f"--target gives {name} twice. Keep one.")
        low, high, unit = read_target_range(text, "auc24=400..600 or trough=..20mg/L")
        factor = _factor(unit, unit_of(model, output, name), model, output)
        found[name] = Target(low * factor, high * factor)
    if not found:
        raise InputError("Give a --target, as in auc24=400..600.")
    return found


def _factor(unit: str | None, own: str | None, model: Model, output: str) -> float:
    if unit is None:
        return 1.0
    if own is None:
        raise InputError(
            f"The model has no unit for {output}, so a target in {unit} cannot be converted. Drop the unit."
        )
    return conversion(
        unit, own, next((each.molar_mass for each in model.endpoints if each.name == output), None)
    )


def _output(model: Model, output: str | None) -> str:
    """What the targets are for, in a model that can be dosed."""
    if not model.states:
        raise InputError(f"Model {model.name} has no state to take a dose.")
    if obstacle := regimen_obstacle(model, "--output" if output is None else None):
        raise InputError(obstacle)
    return next(iter(nodes_named(model, [model.endpoints[0].name if output is None else output])))
