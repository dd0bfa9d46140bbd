"""Columns that were given no role, though they seem to hold doses, infusions or levels."""

import re
import shlex

from kinfold.data.cells import identities
from kinfold.data.fields import Fields
from kinfold.data.guesses import likely_columns, suggests
from kinfold.data.runs import changes

_DOSE = re.compile("dos|amt|amount", re.IGNORECASE)
_SINCE_DOSE = re.compile("after|since|post", re.IGNORECASE)


def refuse_unread_doses(fields: Fields, *, strict: bool) -> None:
    """Without AMT, every subject would quietly count as untreated.

    Unless `strict`, a column that is filled on all of a subject's rows or on none passes for a covariate.
    """
    if "AMT" in fields.roles or "AMT" in fields.headers.mapping:
        return
    later = ~changes(identities(fields.roles["ID"].cells))
    for other in (each for each in fields.others() if _DOSE.search(each.name)):
        if strict or ((changes(other.filled) & later).any() and not _SINCE_DOSE.search(other.name)):
            fields.table.fail(
                f"has no AMT column, and {other.header} may hold the doses. If so, give --column "
                f"{shlex.quote(f'AMT={other.name}')}. If not, give --column AMT="
                + likely_columns(fields.table.columns, fields.headers.mapping, ["DV", "DUR", "RATE"])
            )


def refuse_unread_infusions(fields: Fields) -> None:
    """Without their lengths, infusions would quietly count as boluses."""
    if "AMT" not in fields.roles or {"DUR", "RATE"} & {*fields.roles, *fields.headers.mapping}:
        return
    meanings = {"DUR": "lengths", "RATE": "rates"}
    likely = {header: role for header in fields.table.columns for role in meanings if suggests(header, role)}
    if not likely:
        return
    dosed = fields.roles["AMT"].cells.floats > 0
    for other in (each for each in fields.others() if each.header in likely):
        role, filled = likely[other.header], other.filled
        # A bare DURATION on every row is more likely a disease's.
        if filled[dosed].any() and not (other.name.upper() == "DURATION" and filled[~dosed].any()):
            fields.table.fail(
                f"has no DUR or RATE column, and {other.header} may hold the infusions' {meanings[role]}. "
                f'If so, give --column "{role}={other.name}". If not, give --column {role}='
            )


def refuse_unread_levels(fields: Fields) -> None:
    """Without DV, every patient would quietly count as an average one."""
    if "DV" in fields.roles or "DV" in fields.headers.mapping or "AMT" not in fields.roles:
        return
    dosed = fields.roles["AMT"].cells.floats > 0
    for other in fields.others():
        if (filled := other.cells.floats > 0).any() and dosed.any() and not filled[dosed].any():
            fields.table.fail(
                f"has no DV column, and {other.header} may hold the levels. If so, give --column "
                f"{shlex.quote(f'DV={other.name}')}. If not, give --column DV="
            )
