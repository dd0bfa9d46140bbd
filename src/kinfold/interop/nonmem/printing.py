"""Lays the translated model out as a `.kin` file."""

from collections.abc import Sequence
from pathlib import Path

from kinfold.interop.names import cleaned_name
from kinfold.interop.nonmem.compartments import System
from kinfold.interop.nonmem.endpoints import Endpoint
from kinfold.interop.nonmem.parameters import Declaration
from kinfold.interop.nonmem.plans import FREE_TIME, NEWIND
from kinfold.interop.nonmem.work import Work
from kinfold.interop.writing import Written, assignment, comment_lines, system_lines
from kinfold.model.lexer import quote
from kinfold.model.printing import number_text
from kinfold.text import printable


def model_text(
    work: Work,
    path: Path,
    system: System,
    declarations: Sequence[Declaration],
    found: Written[tuple[str, str]],
    endpoints: Sequence[Endpoint],
    of_table: Sequence[str],
) -> str:
    title = next((record.text.split("\n")[0].strip() for record in work.stream.all("PROBLEM")), "")
    remarks = [
        title,
        f"Translated from the NONMEM control stream {path.name}.",
        *dict.fromkeys(work.notes),
        *of_table,
    ]
    roots, default = found.roots, dict(system.numbered).get(system.default_dose)
    sections = [
        comment_lines(remarks),
        [f"model {path.stem if path.stem == cleaned_name(path.stem) else quote(printable(path.stem))}"],
        [f"covariate {column}{_levels(work.levels.get(column))}" for column in work.plan.covariates],
        [each.line for each in declarations if each.kind == "param"],
        [each.line for kind in ("random", "covariance") for each in declarations if each.kind == kind],
        found.lines,
        list(system_lines(roots, default)),
        [
            assignment(f"observe {each.name}", roots["prediction", each.name])
            + f" ~ normal(sd={roots['sd', each.name].to_text()}){each.rows}"
            for each in endpoints
        ],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _levels(values: Sequence[float] | None) -> str:
    return f" in {{{', '.join(map(number_text, values))}}}" if values else ""


def table_notes(work: Work) -> list[str]:
    """What someone must know who gives the `.kin` file a table."""
    plan, layout = work.plan, work.plan.layout
    notes = [
        f"Mark rows with CENS {side} where {condition.to_text()}, and put {limit.to_text()} in their DV."
        for condition, side, limit in plan.censoring
    ]
    notes += [
        f"The column {column} holds, from the row before: {formula.to_text()}."
        for column, formula in plan.carried.items()
    ]
    if NEWIND in plan.covariates:
        notes.append(
            "The column NEWIND is 0 on the first row, 1 on each later subject's first, and otherwise 2."
        )
    if renamed := [
        f"{item.labels[0]} to {item.column}" for item in layout.items if item.column.endswith("_item")
    ]:
        notes.append(
            f"Rename {', '.join(renamed)}: kinfold would give such a column a role that it lacks here."
        )
    if plan.counts_time:
        notes.append(f"TIME only numbers the rows; the data's own, if any, is {FREE_TIME}.")
    if layout.filters:
        notes.append(f"Leave out the rows that $DATA's {'ACCEPT' if layout.accepts else 'IGNORE'} does.")
    return notes
