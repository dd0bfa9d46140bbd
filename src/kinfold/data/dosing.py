"""The dose rows, checked and in the model's units."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.headers import spelling
from kinfold.data.kinds import Kinds
from kinfold.data.needs import Needs
from kinfold.data.runs import Positions
from kinfold.data.schedule import MODELLED_DURATION, MODELLED_RATE, Doses
from kinfold.data.times import Times, read_lengths
from kinfold.units import quotient


@dataclass(frozen=True)
class DoseRows:
    # The row of each dose; these are also the first entries of `doses`.
    rows: Positions
    doses: Doses
    # The doses that have ADDL, and how many repeats each asks for. Their entries follow the rows' own.
    series: Positions
    additional: Floats


def read_doses(fields: Fields, needs: Needs, kinds: Kinds, times: Times) -> DoseRows:
    roles, rows = fields.roles, kinds.dose.nonzero()[0]
    _check_presence(fields, needs, rows)
    state = _states(fields, needs, kinds, rows)
    amount, rate, additional, steady = (
        _numbers(roles.get(role), rows) for role in ("AMT", "RATE", "ADDL", "SS")
    )
    duration, interval = (
        read_lengths(roles[role], rows, times) if role in roles else np.zeros(len(rows))
        for role in ("DUR", "II")
    )
    if field := roles.get("AMT"):
        field.refuse(rows[amount < 0], "but a dose cannot be negative.")
        fields.table.warn(
            rows[field.cells.missing[rows] & (steady == 0)],
            "AMT is missing on {rows} marked as doses, and is read as 0.",
        )
    _check_rates(fields, needs, rows, state, rate, duration)
    _check_repeats(fields, rows, amount, rate, interval, additional, steady)
    if kinds.coded_state is not None:
        infused = (kinds.coded_state[rows] > 0) & ((rate != 0) | (duration > 0))
        roles["EVID"].refuse(
            rows[infused], "an old rxode2 code for a bolus, but the row is an infusion. Use 1."
        )
    _convert(fields, needs, times, state, amount, rate)

    series = additional.nonzero()[0]
    entries = np.concatenate((np.arange(len(rows)), series))
    repeat = np.zeros(len(entries), np.int32)
    repeat[len(rows) :] = 1
    steady[steady == 3] = 1
    doses = Doses(
        state=state[entries],
        amount=amount[entries],
        rate=rate[entries],
        duration=duration[entries],
        interval=interval[entries],
        steady=steady[entries].astype(np.int32) * (1 - repeat),
        repeat=repeat,
    )
    return DoseRows(rows, doses, series, additional[series])


def _numbers(field: Field | None, rows: Positions) -> Floats:
    if field is None:
        return np.zeros(len(rows))
    numbers = field.numbers()[rows]
    numbers[np.isnan(numbers)] = 0
    return numbers


def _check_presence(fields: Fields, needs: Needs, rows: Positions) -> None:
    table = fields.table
    advice = "If another column holds the amounts, name it, as in --column AMT=DOSE."
    if len(rows) and not needs.states:
        table.fail("is a dose, but the model has no state to take it. Leave doses out with --where.", rows[0])
    if len(rows) and "AMT" not in fields.roles:
        table.fail(f"is a dose, but there is no AMT column. {advice}", rows[0])
    if not len(rows) and needs.rests_without_doses:
        warning = "No subject has a dose, and every state starts at 0."
        table.warnings.append(warning if "AMT" in fields.roles else f"{warning} {advice}")


def _states(fields: Fields, needs: Needs, kinds: Kinds, rows: Positions) -> Indices:
    compartments = needs.compartments
    state_at = {each.position: each.state for each in compartments}
    # By position, with -1 for a gap. No position at all, 0, means the default.
    positions = (needs.default_position, *range(1, max(state_at, default=0) + 1))
    states = np.array([state_at.get(at, -1) for at in positions], np.int32)
    names = [needs.states[state].name for state in np.maximum(states[1:], 0)]
    field, listing = fields.roles.get("CMT"), _listing(needs)
    if field is None:
        _check_routes(fields, needs, names, rows)
        position = np.zeros(len(rows), int)
    else:
        written = field.choices([each.name for each in compartments]).copy()
        named = np.isnan(field.cells.floats) & ~np.isnan(written)
        written[named] = np.array([each.position for each in compartments])[written[named].astype(int) - 1]
        field.refuse(
            written < 0,
            "which switches a compartment off in NONMEM. That is not supported; reset with EVID 3.",
        )
        chosen = np.where(field.cells.missing[rows], 0, written[rows])
        known = np.isin(chosen, [0, *state_at])
        field.refuse(rows[~known], f"but {listing}. Say which it means with --level CMT:CODE=STATE.")
        field.warn_of_shared_choices(rows, written, names)
        position = chosen.astype(int)
    if kinds.coded_state is not None:
        coded, evid = kinds.coded_state[rows], fields.roles["EVID"]
        evid.refuse(rows[~np.isin(coded, [0, *state_at])], f"an old rxode2 code for a state, but {listing}.")
        evid.refuse(
            rows[(coded > 0) & (position > 0) & (states[coded.astype(int)] != states[position])],
            "an old rxode2 code that names another state than CMT. To follow CMT, give --level EVID:CODE=1.",
        )
        position = np.maximum(position, coded.astype(int))
    return states[position]


def _listing(needs: Needs) -> str:
    stated = {number: name for state in needs.states for name, number in state.holds}
    names = {each.position: needs.states[each.state].name for each in needs.compartments}
    return "the model's states are " + ", ".join(
        f"{number} {stated.get(number, names[number])}" for number in sorted(names)
    )


def _check_routes(fields: Fields, needs: Needs, names: list[str], rows: Positions) -> None:
    """Monolix numbers routes, and only the user knows which state each one enters."""
    if len(needs.states) < 2 or "CMT" in fields.headers.mapping:
        return
    for header, cells in fields.table.columns.items():
        if spelling(header) in ("ADM", "ADMINISTRATIONID"):
            advice = f"Map it: --column CMT={header} --level CMT:1=STATE; {_listing(needs)}."
            for row in rows[(cells.floats[rows] != 1) & ~cells.missing[rows]][:1]:
                fields.table.fail(
                    f"{header} is {cells.cell(row)}, which is a route, not a state. {advice}", row
                )
            default = names[needs.default_position - 1]
            fields.table.warn(rows, f"{header} is not read: the doses of {{rows}} go to {default}. {advice}")


def _check_rates(
    fields: Fields, needs: Needs, rows: Positions, state: Indices, rate: Floats, duration: Floats
) -> None:
    field = fields.roles.get("RATE")
    if field is not None:
        coded = (rate == MODELLED_RATE) | (rate == MODELLED_DURATION)
        field.refuse(rows[(rate < 0) & ~coded], "but the only negative rates are the codes -1 and -2.")
        field.refuse(
            rows[(rate != 0) & (duration > 0)],
            "and the row has a DUR too. Keep one, or leave a column unread: --column DUR= or --column RATE=",
        )
    for position, need in enumerate(needs.states):
        for code, modelled, what in (
            (MODELLED_RATE, need.has_rate, "rate"),
            (MODELLED_DURATION, need.has_duration, "duration"),
        ):
            if modelled:
                fields.table.warn(
                    rows[(state == position) & (rate == 0)],
                    f"The model's {what} for {need.name} is not used on {{rows}} whose RATE is not {code:g}.",
                )
            elif field is not None and coded.any():
                field.refuse(
                    rows[(state == position) & (rate == code)],
                    f"which asks for a {what} that the model lacks. Add `dose {need.name} : {what}=...`.",
                )


def _check_repeats(
    fields: Fields,
    rows: Positions,
    amount: Floats,
    rate: Floats,
    interval: Floats,
    additional: Floats,
    steady: Floats,
) -> None:
    roles = fields.roles
    if "RATE" in roles:
        fields.table.warn(
            rows[(amount == 0) & (rate > 0) & (steady == 0)],
            "Nothing is infused on {rows} with a RATE but no AMT.",
        )
    if field := roles.get("ADDL"):
        field.refuse(rows[additional < 0], "but cannot be negative. For a steady state, set SS to 1.")
        field.refuse(rows[additional != np.floor(additional)], "but must be a whole number of doses.")
        field.refuse(rows[(additional > 0) & (interval == 0)], "but II gives no time between the doses.")
    if field := roles.get("SS"):
        field.codes((0, 1, 2, 3), "0, 1, 2 or 3")
        constant = (amount == 0) & (rate > 0)
        field.refuse(
            rows[(steady > 0) & (interval == 0) & ~constant],
            "but II gives no time between the doses. (A constant infusion has AMT 0 and a RATE above 0.)",
        )
        field.refuse(
            rows[(steady > 0) & (interval > 0) & constant],
            "with a RATE and an II but no AMT. Give the AMT, or set II to 0 for a constant infusion.",
        )
    if field := roles.get("II"):
        field.refuse(
            rows[(interval > 0) & (additional == 0) & (steady == 0)],
            "but the row has neither ADDL nor SS. Add one of them, or set II to 0 for a single dose.",
        )


def _convert(
    fields: Fields, needs: Needs, times: Times, state: Indices, amount: Floats, rate: Floats
) -> None:
    """Bring `amount` and `rate`, in place, to the unit of each dosed state."""
    amounts, rates = fields.roles.get("AMT"), fields.roles.get("RATE")
    if amounts is None or not (amounts.unit or (rates and (rates.unit or times.factor != 1))):
        return
    for position in np.unique(state):
        need, into = needs.states[position], state == position
        factor = amounts.factor(amounts.unit, need.unit, f"AMT into {need.name}")
        amount[into] *= factor
        infused = into & (rate > 0)
        if rates is None or not infused.any():
            continue
        what = f"RATE into {need.name}"
        if rates.unit:
            mass = need.unit or amounts.unit
            rate[infused] *= rates.factor(
                rates.unit, mass and times.unit and quotient(mass, times.unit), what
            )
        elif factor != 1 or times.factor != 1:
            times.implied_unit(rates)
            rate[infused] *= factor / times.factor
            fields.table.conversions.append(
                f"{what} is converted as AMT per TIME (times {factor / times.factor:.10g})."
            )
