"""Units that a table keeps in a column of their own, or inside a name.

They are not applied, so they must change nothing.
"""

import re
from collections.abc import Iterator

from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.headers import spelling
from kinfold.data.needs import Needs
from kinfold.data.unit_rows import unit_spelt
from kinfold.errors import InputError
from kinfold.units import conversion, known_unit, parse_unit

_UNITS_OF = re.compile(r"(?:UNITS?(?:OF)?\W?(?P<after>.*)|(?P<before>.*?)\W?(?:UNITS?|UOM)|(?P<short>.+)U)")
# How such a column may refer to a role, if no other column has that name.
_LOOSE_NAMES = {"AMT": ("", "DOSE", "DOS", "AMOUNT"), "DV": ("", "CONC", "CONCENTRATION", "LEVEL", "RESULT")}


def refuse_other_units(fields: Fields, needs: Needs) -> None:
    for field, unit in _measured(fields, needs) if fields.headers.mapping else ():
        if unit and not field.unit and field.header.upper() != field.name.upper():
            _compare_name(fields, field, unit)
    found = {
        header: match for header in fields.table.columns if (match := _UNITS_OF.fullmatch(spelling(header)))
    }
    for column in (each for each in fields.others() if each.header in found) if found else ():
        stem = "".join(found[column.header].groups(""))
        for field, unit in _measured(fields, needs):
            is_own = stem in (field.name.upper(), spelling(field.header))
            is_loose = stem in _LOOSE_NAMES.get(field.name, ()) and not fields.headers.called(stem)
            if unit and (is_own or is_loose):
                _compare(column, field, unit, certain=bool(stem))


def _measured(fields: Fields, needs: Needs) -> Iterator[tuple[Field, str | None]]:
    """Each column of amounts, with the unit in which it is read."""
    units = {"TIME": needs.time_unit, "AMT": needs.dose_unit}
    units["DUR"] = units["II"] = fields.roles["TIME"].unit or needs.time_unit
    for role in filter(fields.roles.__contains__, units):
        yield fields.roles[role], fields.roles[role].unit or units[role]
    if "DV" in fields.roles and len(needs.endpoints) == 1:
        (need,), dv = needs.endpoints, fields.roles["DV"]
        yield dv, fields.units.get(f"DV:{need.name.upper()}", dv.unit) or need.unit
    for covariate in needs.covariates:
        yield fields.variables[covariate.name], fields.variables[covariate.name].unit or covariate.unit


def _compare_name(fields: Fields, field: Field, unit: str) -> None:
    """As in `DUR_min`, `Weight lb` or `Creatinine (umol/L) today`."""
    for word in re.split(r"[\s_()\[\]]+", field.header)[1:]:
        spelt = next((each for each in (word, word.lower()) if _converts(each, unit)), None)
        if spelt and conversion(spelt, unit) != 1:
            fields.table.fail(
                f"{field.header} would be read in {unit}, but its name says {spelt}. Give --unit "
                f"{field.name}={spelt}, or --unit {field.name}={unit} if the name means something else."
            )


def _converts(word: str, unit: str) -> bool:
    try:
        return word[:1].isalpha() and parse_unit(word).dimension == parse_unit(unit).dimension
    except InputError:
        return False


def _compare(column: Field, field: Field, unit: str, *, certain: bool) -> None:
    def differs(label: str) -> bool:
        if not (label := unit_spelt(label)) or not known_unit(unit):
            return False
        theirs, ours = parse_unit(label), parse_unit(unit)
        if theirs.dimension != ours.dimension:
            return certain
        # A bare UNIT of kg is the weight's.
        return theirs.scale != ours.scale and (certain or label not in ("kg", "lb"))

    column.refuse(
        (field.cells.floats > 0) & column.cells.texts.matching(differs),
        f"but {field.header} is read in {unit}. Write it in one unit, and give that with --unit "
        f"{field.name}=UNIT. If {column.header} is about something else, rename it.",
    )
