"""The names of formulations and groups, which are matched as a table's levels are."""

from collections.abc import Iterable

from kinfold.text import folded


def label_of(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()


def label_among(name: object, labels: Iterable[str]) -> str | None:
    wanted = folded(label_of(name))
    return next((each for each in labels if folded(each) == wanted), None)
