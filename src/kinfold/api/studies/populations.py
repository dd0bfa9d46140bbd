"""The populations of a study file."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from kinfold.analyses.selection.study.cohorts import Cohort, Columns, Continuous, Levels
from kinfold.api.provenance import Source
from kinfold.api.studies.sections import Section, is_one_of
from kinfold.arrays import Floats
from kinfold.data import DataOptions, Needs, data_options
from kinfold.data.covariates import SURE_MISSING_CODES
from kinfold.data.fields import Fields
from kinfold.data.files import COMMENT_MARKS, read_bytes, read_sheets
from kinfold.data.headers import ROLES, Headers, name_and_unit
from kinfold.data.limits import MAX_TITLE_ROWS
from kinfold.data.reading import read_fields
from kinfold.data.runs import Positions
from kinfold.data.subjects import first_rows
from kinfold.data.table import Table
from kinfold.model.faults import suggestion

MOST_SUBJECTS = 100_000
# Wider distributions overflow, or lose their digits between `low` and `high`.
_WIDEST, _WIDEST_LOGGED = 1e12, 10
_ARGUMENTS = {"normal": "mean sd", "lognormal": "median cv", "uniform": "low high", "loguniform": "low high"}


def reading_of(section: Section) -> DataOptions:
    """The options for reading the section's table."""
    own = section.section("reading")
    own.allow("columns levels units where missing encoding delimiter sheet names")
    with own.at():
        return data_options(**own.content)


def record_table(section: Section, table: Table, warnings: list[str]) -> None:
    path, digest = section.path("table"), table.digest()
    section.record("table", Source(str(path), lambda: digest, (path.absolute(),)))
    # Covariates are not known to the reader at this point, and the subjects are counted in the result.
    idle = ("--column names", "--where left out")
    warnings += [f"{table.name}: {each}" for each in table.warnings if not each.startswith(idle)]


def read_population(section: Section, wanted: Collection[str], warnings: list[str]) -> Cohort:
    """`wanted` are the names, in capitals, of the columns that the study uses."""
    section.allow("table reading subjects covariates correlations")
    laws = section.section("covariates")
    parents = {str(law.get("from")).upper() for law in laws.content.values() if isinstance(law, dict)}
    own = {name.upper() for name in laws.content}
    table, units, rows = (
        _table(section, {*wanted, *parents} - own, warnings) if "table" in section else ({}, {}, None)
    )
    subjects = section.get("subjects", int, default=rows) or section.get("subjects", int)
    if not 2 <= subjects <= MOST_SUBJECTS:
        section.fail(f"has {subjects:,} subjects, and a study takes 2 to {MOST_SUBJECTS:,}.")
    drawn: dict[str, Continuous | Levels] = {}
    for name in laws.content:
        if name.upper() in ROLES:
            laws.fail("is a column of every event table, and cannot name a covariate.", name)
        if not isinstance(value := laws.get(name, dict, float, str), dict):
            drawn[name] = Levels((value,), (1.0,))
            continue
        numeric = [key for key, values in table.items() if values.dtype != object]
        numeric += [
            key
            for key, law in drawn.items()
            if not isinstance(law, Levels) or is_one_of(law.levels[0], float)
        ]
        law = laws.section(name)
        drawn[name] = (
            _levels(law) if "levels" in law else _following(law, numeric) if "from" in law else _free(law)
        )
        units |= {name: law.get("unit", str)} if "unit" in law else {}
    # A population without covariates still has a size. A column without a name is never read.
    table = table or {"": np.arange(subjects)}
    resampled = "subjects" in section and "table" in section
    return Cohort(subjects, table, resampled, drawn, _root(section, list(drawn)), units)


def _table(
    section: Section, wanted: Collection[str], warnings: list[str]
) -> tuple[Columns, dict[str, str], int]:
    """One row for each subject. Where IDs repeat, as in an event table, it is the subject's first."""
    reading, path = reading_of(section), section.path("table")
    with section.at("table"):
        content = read_bytes(path)
        # A single column has no delimiter to be found.
        if (
            not reading.delimiter
            and re.fullmatch(rb"[^,;\t|]+", content)
            and not re.search(rb"\d +\d", content)
        ):
            reading = replace(reading, delimiter=",")
        sheets = read_sheets(path, content, reading)
        heads = [list(reading.names)] * bool(reading.names) or [
            row for s in sheets for row in s.rows[:MAX_TITLE_ROWS]
        ]
        heads = [[cell.strip() for cell in row] for row in heads]
        ids = [header for row in heads for header in Headers(row, reading.columns).playing("ID")]
        names = [
            cell for row in heads if row and not row[0].startswith(COMMENT_MARKS) for cell in row if cell
        ]
        # The reader knows a header by its ID and TIME, so one column stands in for both.
        key = [*ids, *(cell for cell in names if name_and_unit(cell)[0].upper() in wanted), *names, "ID"][0]
        reading = replace(reading, columns={**reading.columns, "ID": key, "TIME": key})
        fields = read_fields(path, Needs(None, (), ()), reading)
        rows = first_rows(fields.roles["ID"]) if ids else np.arange(len(fields.table))
        columns, units = _columns(fields, wanted, rows)
    record_table(section, fields.table, warnings)
    return columns, units, len(rows)


def _columns(fields: Fields, wanted: Collection[str], rows: Positions) -> tuple[Columns, dict[str, str]]:
    columns: Columns = {}
    units: dict[str, str] = {}
    for field in filter(None, map(fields.optional, sorted(wanted))):
        written, cells = name_and_unit(field.header)[0], field.cells
        name = written if written.upper() == field.name else field.name
        field.refuse(rows[cells.missing[rows]], "but every subject needs a value.")
        field.refuse(
            rows[np.isin(cells.floats[rows], SURE_MISSING_CODES)],
            "which looks like a code for a missing value.",
        )
        if np.isnan(cells.floats[rows]).all():
            columns[name] = np.array([cells.cell(row) for row in rows], object)
        else:
            columns[name] = field.numbers()[rows]
        units |= {name: field.unit} if field.unit else {}
    return columns, units


def _levels(law: Section) -> Levels:
    law.allow("levels shares balanced unit")
    levels = law.items("levels", str, float)
    if len(set(levels)) < max(len(levels), 1) or len({isinstance(level, str) for level in levels}) > 1:
        law.fail("must be all numbers or all texts, each given once.", "levels")
    shares = np.array(law.items("shares", float) or [1] * len(levels), float)
    if len(shares) != len(levels) or (shares <= 0).any():
        law.fail("must have a number above 0 for each level.", "shares")
    return Levels(tuple(levels), tuple(shares / shares.sum()), law.get("balanced", bool, default=True))


def _free(law: Section) -> Continuous:
    law.allow("distribution mean sd median cv low high unit levels from")
    kind = law.choice("distribution", _ARGUMENTS)
    law.allow(" ".join(dict.fromkeys(f"distribution {_ARGUMENTS[kind]} low high unit".split())))
    logged = kind.startswith("log")
    if kind.endswith("uniform"):
        for key in ("low", "high"):
            law.get(key, float)
        return Continuous(logged, *_limits(law, logged))
    if logged:
        mean = math.log(law.number("median", 0))
        sd = math.sqrt(math.log1p(law.number("cv", 0, _WIDEST) ** 2))
    else:
        mean, sd = law.number("mean"), law.number("sd", 0, _WIDEST)
    return Continuous(logged, *_limits(law, logged), mean, sd)


def _following(law: Section, numeric: list[str]) -> Continuous:
    law.allow("from points sd scale low high unit")
    name = law.get("from", str)
    parent = next((each for each in numeric if each.upper() == name.upper()), None)
    if parent is None:
        law.fail(f"{name} is no number of the table, nor drawn above.{suggestion(name, numeric)}", "from")
    logged, points = law.choice("scale", ("linear", "log"), "linear") == "log", law.get("points", list)
    pairs = all(isinstance(p, list) and len(p) == 2 and all(is_one_of(x, float) for x in p) for p in points)
    if not pairs or len(points) < 2 or (np.diff(np.array(points, float)[:, 0]) <= 0).any():
        law.fail(f"must be two or more pairs [{parent}, value] with rising {parent}.", "points")
    if logged and min(map(min, points)) <= 0:
        law.fail("must be above 0 on the log scale.", "points")
    has_noise = law.get("sd", float, default=0)
    sd = law.number("sd", 0, _WIDEST_LOGGED if logged else _WIDEST) if has_noise else 0.0
    knots = tuple((math.log(x), math.log(y)) if logged else (x, y) for x, y in points)
    return Continuous(logged, *_limits(law, logged), sd=sd, parent=parent, points=knots)


def _limits(law: Section, logged: bool) -> tuple[float, float]:
    floor = 0.0 if logged else -math.inf
    low = law.number("low", floor, default=floor)
    high = law.number("high", low, default=math.inf)
    return (math.log(low) if low else -math.inf, math.log(high)) if logged else (low, high)


def _root(section: Section, drawn: list[str]) -> Floats:
    own, matrix = section.section("correlations"), np.eye(len(drawn))
    for pair in own.content:
        names = [name.strip() for name in pair.split(",")]
        if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(drawn):
            own.fail(f'must name two drawn covariates, as in "WT,HT". They are: {", ".join(drawn)}.', pair)
        first, second = map(drawn.index, names)
        matrix[first, second] = matrix[second, first] = own.number(pair, -1, 1)
    try:
        return np.asarray(np.linalg.cholesky(matrix), float)
    except np.linalg.LinAlgError:
        own.fail("are impossible together. A pair that is left out counts as 0.")


def with_default_units(cohort: Cohort, units: Mapping[str, str]) -> Cohort:
    """`units` are by names in capitals."""
    usual = {name: units[name.upper()] for name in cohort.names if name.upper() in units}
    return replace(cohort, units=usual | dict(cohort.units))
