"""Advice in the form's terms, in place of the command line's options and the table's rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kinfold.analyses.dosing.records import Advice
from kinfold.web.charting import place

_ROW = r"(?:data frame, )?row \d+ = iloc\[(\d+)\]"
_PHRASES = {
    "give --extrapolate": "tick 'Extrapolate'",
    "--extrapolate was given": "'Extrapolate' was ticked",
    "set MDV to 1": "remove its row",
    " with --where": "",
    "--max-change": "'Largest change'",
    "--min-probability": "the least probability",
    "Give --infusion with its length, or --infusion 0": "Enter the candidates' infusion, or 0",
    "--infusion": "the candidates' infusion",
    "--round": "step to round to",
    "has no RATE or DUR": "has no infusion time",
    " in the table": "",
    "Add a newer value": "Add a later value if there is one",
}


def reworded(advice: Advice, subject: str, fields: Sequence[str]) -> Advice:
    """`fields` names the part of the case behind each row of the table."""

    def said(text: str) -> str:
        text = re.sub(rf"{_ROW} \(ID {re.escape(subject)}\)", lambda row: place(fields[int(row[1])]), text)
        for theirs, ours in _PHRASES.items():
            text = text.replace(theirs, ours)
        return text.removeprefix("data frame: ")

    return replace(
        advice,
        reason=advice.reason and said(advice.reason),
        guards=[replace(guard, message=said(guard.message)) for guard in advice.guards],
        warnings=list(map(said, of_concern(advice.warnings))),
    )


def of_concern(warnings: Sequence[str]) -> list[str]:
    """The page itself leaves the gaps between a covariate's values."""
    return [each for each in warnings if not re.search("gaps in .* are filled", each, re.IGNORECASE)]


def field_in(message: str, fields: Sequence[str]) -> str | None:
    row = re.search(_ROW, message)
    return fields[int(row[1])] if row and fields[int(row[1])] != "at" else None
