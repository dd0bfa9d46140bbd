"""Asks for the units that a table does not state, where the model must not take them for granted."""

from collections.abc import Iterator

from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.needs import Needs
from kinfold.data.times import by_the_clock


def require_units(fields: Fields, needs: Needs) -> None:
    """One error for all such columns, so that one more run is enough."""
    lacking = {name: unit for name, unit in _unstated(fields, needs) if unit}
    if lacking:
        fields.table.fail(
            f"states no unit for {', '.join(lacking)}, and a library model guesses none. The model has "
            f"{', '.join(f'{name} in {unit}' for name, unit in lacking.items())}. If the table does too, "
            "give --model-units. If not, give the table's own, which are converted, with --unit NAME=UNIT "
            "or in headers such as `WT [lb]`. The two can be combined."
        )


def _unstated(fields: Fields, needs: Needs) -> Iterator[tuple[str, str | None]]:
    """Each name for --unit, and the model's unit. II, DUR and RATE follow TIME and AMT."""
    roles = fields.roles
    if not roles["TIME"].unit and not by_the_clock(fields):
        yield "TIME", needs.time_unit
    if _lacks_unit(roles.get("AMT")):
        yield "AMT", needs.dose_unit
    # LLOQ and LIMIT follow DV.
    if (
        "DV" in roles
        and not roles["DV"].unit
        and any(_lacks_unit(roles.get(r)) for r in ("DV", "LLOQ", "LIMIT"))
    ):
        for need in needs.endpoints:
            if f"DV:{need.name.upper()}" not in fields.units:
                yield f"DV:{need.name}" if len(needs.endpoints) > 1 else "DV", need.unit
    for covariate in needs.covariates:
        if not covariate.levels and not fields.variables[covariate.name].unit:
            yield covariate.name, covariate.unit


def _lacks_unit(field: Field | None) -> bool:
    """A column of gaps and zeros is the same in every unit."""
    return bool(field and not field.unit and field.filled.any())
