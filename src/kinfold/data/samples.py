"""Which rows are scored, against which endpoint, and with what value."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data.cells import identities
from kinfold.data.censoring import Readings, other_ends, read_values
from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.headers import spelling
from kinfold.data.kinds import Kinds
from kinfold.data.needs import Needs
from kinfold.data.runs import NOWHERE, Positions, flags_at
from kinfold.data.schedule import Observations
from kinfold.data.table import counted


@dataclass(frozen=True)
class Samples:
    # Here `step` holds positions in the table.
    observations: Observations
    # For every row; -1 if unknown.
    endpoint: Indices
    # For each endpoint, from the table's unit to the model's.
    dv_factors: tuple[float, ...]


def read_samples(
    fields: Fields,
    needs: Needs,
    kinds: Kinds,
    firsts: Positions,
    *,
    scored: bool,
    may_lack_levels: bool = False,
) -> Samples:
    roles, table = fields.roles, fields.table
    wanted = kinds.observation
    if "MDV" in roles:
        wanted = wanted & ~(roles["MDV"].codes((0, 1, 100, 101), "0 or 1 (or NONMEM's 100 or 101)") > 0)
    endpoint = _selected(fields, needs, wanted)
    dv = roles.get("DV")
    if dv is None:
        if scored and (kinds.observation.any() or not may_lack_levels):
            table.fail("has no DV column to fit. Say which holds the observations, as in --column DV=CONC.")
        none, empty = NOWHERE.astype(np.int32), np.empty(0)
        return Samples(Observations(none, none, empty, none, empty), endpoint, (1.0,) * len(needs.endpoints))

    readings = read_values(fields, wanted)
    rows = _scored_rows(fields, kinds, wanted, readings, scored=scored)
    if len(needs.endpoints) == 1:
        if scored:
            _refuse_other_endpoints(fields, needs, rows)
        _warn_of_pooling(fields, needs, rows)
    else:
        rows = _with_endpoint(fields, needs, rows, endpoint, scored=scored)
    if readings.side is None:
        _warn_of_unread_flags(fields, rows)
    dv_factors = _factors(fields, needs, dv)
    observations = _observations(fields, needs, rows, endpoint[rows], readings, dv_factors)
    if scored and (len(rows) or not may_lack_levels):
        _check_for_fit(fields, needs, firsts, rows, observations)
    return Samples(observations, endpoint, dv_factors)


def _listing(needs: Needs) -> str:
    return ", ".join(f"{number} {need.name}" for number, need in enumerate(needs.endpoints, 1))


def _selected(fields: Fields, needs: Needs, wanted: Flags) -> Indices:
    """By the column after `when`. DVID serves where that is missing, or where the user has mapped it."""
    column = next((need.selector[0] for need in needs.endpoints if need.selector), None)
    field = fields.optional(column) if column and not fields.headers.mapping.get("DVID") else None
    if field is None:
        return _endpoints(fields, needs, wanted)
    endpoint = np.where(field.cells.missing, _endpoints(fields, needs, wanted & field.cells.missing), -1)
    for position, need in enumerate(needs.endpoints):
        if need.selector:
            endpoint[field.cells.floats == need.selector[1]] = position
    field.refuse(
        wanted & (endpoint < 0) & ~field.cells.missing,
        "which no observe line has after 'when'. Leave such rows out with --where.",
    )
    return endpoint


def _endpoints(fields: Fields, needs: Needs, wanted: Flags) -> Indices:
    field = fields.roles.get("DVID")
    if len(needs.endpoints) == 1 or field is None:
        return np.full(len(wanted), 0 if len(needs.endpoints) == 1 else -1, np.int32)
    names = [need.name for need in needs.endpoints]
    position = field.choices(names)
    known = (position >= 1) & (position <= len(needs.endpoints)) & (position == np.floor(position))
    field.refuse(
        wanted & ~known & ~field.cells.missing,
        f"but the model's endpoints are {_listing(needs)}. Say which it means with --level "
        "DVID:CODE=ENDPOINT, or leave its rows out with --where.",
    )
    field.warn_of_shared_choices(wanted.nonzero()[0], position, names)
    return np.where(known, position - 1, -1).astype(np.int32)


def _scored_rows(
    fields: Fields, kinds: Kinds, wanted: Flags, readings: Readings, *, scored: bool
) -> Positions:
    table, dv, mdv = fields.table, fields.roles["DV"], fields.roles.get("MDV")
    absent = np.isnan(readings.value)
    lacking = wanted & absent
    rows = (wanted & ~absent).nonzero()[0]
    if readings.side is not None:
        censored = readings.side != 0
        if scored:
            dv.refuse(lacking & censored, "but a censored row needs its limit, in DV or (with BLQ) in LLOQ.")
        table.warn(
            censored & kinds.observation & ~wanted, "MDV keeps {rows} marked as censored out of the fit."
        )
    if scored and mdv is not None:
        dv.refuse(lacking & (mdv.cells.floats == 0), "but MDV 0 says that it was measured. Set MDV to 1.")
    if len(rows):
        table.warn(lacking, "DV is missing, so nothing is scored, on {rows} of observations.")
    has_value = dv.filled
    table.warn(
        has_value & kinds.dose, "DV is ignored on {rows} with a dose; a sample needs a row of its own."
    )
    if mdv is not None:
        table.warn(
            has_value & (mdv.cells.floats == 0) & ~(kinds.dose | kinds.observation),
            "DV is ignored on {rows} with EVID 2 or 3, although MDV is 0.",
        )
    return rows


def _refuse_other_endpoints(fields: Fields, needs: Needs, rows: Positions) -> None:
    """Where DVID calls the only endpoint by its name, another name is something else that was measured."""
    field, name = fields.roles.get("DVID"), needs.endpoints[0].name
    if field is None or not len(field.cells.unreadable):
        return
    text = rows[np.isin(rows, field.cells.unreadable)]
    named = field.choices([name])[text] == 1
    if named.any():
        other = text[~named]
        for row in other[:1]:
            field.refuse(
                other,
                f"but the model observes only {name}. Leave such rows out with --where "
                f"'DVID != \"{field.table.columns[field.header].cell(row)[:80]}\"', or add an observe line.",
            )


def _warn_of_pooling(fields: Fields, needs: Needs, rows: Positions) -> None:
    field = fields.roles.get("DVID") or fields.roles.get("CMT")
    if field is None:
        return
    kinds = identities(field.cells)[rows]
    rows, kinds = rows[~np.isnan(kinds)], kinds[~np.isnan(kinds)]
    fields.table.warn(
        rows[kinds != kinds[:1]],
        f"Every observation is taken as {needs.endpoints[0].name}, though {field.header} differs from the "
        "first sample's on {rows}. If they measure something else, leave them out with --where.",
    )


def _warn_of_unread_flags(fields: Fields, rows: Positions) -> None:
    for header, cells in fields.table.columns.items():
        if spelling(header) in ("BQL", "BLOQ", "BLLOQ", "CENSORED"):
            fields.table.warn(
                rows[cells.floats[rows] == 1],
                f"{header} is 1 on {{rows}} scored as measured. To censor them, give --column BLQ={header}.",
            )


def _with_endpoint(
    fields: Fields, needs: Needs, rows: Positions, endpoint: Indices, *, scored: bool
) -> Positions:
    unknown = rows[endpoint[rows] < 0]
    if scored and len(unknown):
        fields.table.fail(
            f"has no DVID to say which endpoint it measures ({_listing(needs)}). "
            "If another column does, name it, as in --column DVID=CMT.",
            unknown[0],
        )
    fields.table.warn(unknown, "No DVID says which endpoint DV belongs to on {rows}.")
    return rows[endpoint[rows] >= 0]


def _factors(fields: Fields, needs: Needs, field: Field) -> tuple[float, ...]:
    """For each endpoint. LLOQ and LIMIT are in the unit of DV unless they state their own."""
    dv = fields.roles["DV"]
    factors = []
    for need in needs.endpoints:
        unit = fields.units.get(f"DV:{need.name.upper()}", dv.unit)
        what = f"{field.name}:{need.name}" if len(needs.endpoints) > 1 else field.name
        stated = unit if field is dv else field.unit or unit
        factors.append(field.factor(stated, need.unit, what, need.molar_mass))
    return tuple(factors)


def _observations(
    fields: Fields,
    needs: Needs,
    rows: Positions,
    endpoint: Indices,
    readings: Readings,
    dv_factors: tuple[float, ...],
) -> Observations:
    def factors(field: Field) -> Floats:
        return np.array(_factors(fields, needs, field))[endpoint]

    factor = np.array(dv_factors)[endpoint]
    if readings.from_lloq is not None and readings.from_lloq[rows].any():
        factor = np.where(readings.from_lloq[rows], factors(fields.roles["LLOQ"]), factor)
    value = readings.value[rows] * factor
    side = np.zeros(len(rows), np.int32) if readings.side is None else readings.side[rows]
    limit = other_ends(fields.roles.get("LIMIT"), rows, value, side, factors)
    if side.any():
        # A log-normal value is above 0 anyway, and such a bound would have no logarithm.
        limit[_positive(needs, endpoint) & (limit <= 0)] = -np.inf
        fields.table.warn(
            rows[(side == 1) & (value == 0)],
            "The limit is 0 on {rows} marked as below it. DV or LLOQ should hold the assay's limit there.",
        )
    return Observations(rows.astype(np.int32), endpoint, value, side, limit)


def _positive(needs: Needs, endpoint: Indices) -> Flags:
    return np.array([need.positive for need in needs.endpoints], np.bool_)[endpoint]


def _check_for_fit(
    fields: Fields, needs: Needs, firsts: Positions, rows: Positions, observations: Observations
) -> None:
    table = fields.table
    if not len(rows):
        table.fail("has no observation to fit: no row has a DV with EVID 0 and MDV 0.")
    fields.roles["DV"].refuse(
        rows[_positive(needs, observations.endpoint) & (observations.value <= 0)],
        "but a lognormal endpoint and its limits are above 0. Set MDV to 1 to leave the row out; or mark it "
        "as censored, with CENS 1 and the assay's limit in DV; or use a normal error with an additive term.",
    )
    unscored = firsts[~np.logical_or.reduceat(flags_at(rows, len(table)), firsts)]
    if len(unscored):
        table.warnings.append(
            f"There is no scored observation for {counted(len(unscored), 'subject')}, whose random effects "
            f"stay at 0. See {table.place(unscored[0])}."
        )
