"""Covariates whose value an option gave. They must never pass for measurements."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kinfold.analyses.dosing.records import Advice, Guard
from kinfold.data import Events
from kinfold.data.cells import MISSING_TEXTS
from kinfold.data.headers import Headers, name_and_unit
from kinfold.data.options import DataOptions


class Assumption(NamedTuple):
    name: str
    sentence: str
    # Whether it holds on the last row.
    latest: bool


def assumptions_in(events: Events, reading: DataOptions, names: Iterable[str]) -> Iterator[Assumption]:
    """From `--column WT==70`, and from `--level WT:.=70` where these rows have a gap."""
    constants = {name.upper(): text for name, text in Headers((), reading.columns).constants.items()}
    fillings = {
        name.upper(): text
        for name, codes in reading.levels.items()
        for code, text in codes.items()
        if code in MISSING_TEXTS and text not in MISSING_TEXTS
    }
    for name in names if constants or fillings else ():
        header = events.headers.get(name, name)
        keys = name.upper(), name_and_unit(header)[0].upper(), header.upper()
        if text := next(filter(None, map(constants.get, keys)), None):
            yield Assumption(name, f"{name} is assumed, not measured: --column gives it as {text}.", True)
        elif text := next(filter(None, map(fillings.get, keys)), None):
            gaps = events.frame[header].isna() if header in events.frame else None
            if gaps is None or gaps.any():
                sentence = f"{name} is assumed on each row that lacks it: --level gives it as {text}."
                yield Assumption(name, sentence, gaps is None or bool(gaps.iloc[-1]))


def with_assumptions(advice: Advice, assumptions: Sequence[Assumption]) -> Advice:
    names = {each.name for each in assumptions if each.latest}
    said = (
        Guard("assumed", False, each.sentence, {"name": each.name}) for each in dict.fromkeys(assumptions)
    )
    # What was never measured has no age.
    others = (each for each in advice.guards if each.kind != "stale" or each.details["name"] not in names)
    return replace(
        advice,
        guards=sorted([*said, *others], key=lambda guard: not guard.objects),
        covariates={name: replace(own, assumed=name in names) for name, own in advice.covariates.items()},
    )
