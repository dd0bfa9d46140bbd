"""What both targets refuse, leave out, and say at the top of their files."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import PER_DOSE
from kinfold.interop.export.flat import Flat, flattened
from kinfold.interop.refusals import Refusals
from kinfold.model import Model
from kinfold.text import printable
from kinfold.units import bracketed
from kinfold.version import VERSION

WIDTH = 100
# Both programs take an exact 0 for something that is not to be estimated.
NEARLY_ZERO = 1e-9


@dataclass(frozen=True)
class Exported:
    text: str
    # The data set as CSV, if there was a table.
    table: str | None
    warnings: list[str]


def line_of(model: Model, keyword: str, word: str) -> int:
    """Of the statement that starts with `keyword` and holds `word`; 0 if a loop or a module wrote it."""
    text = model._layout.text
    found = re.search(rf"^[^\S\n]*(?:{keyword})\b[^#\n]*?\b{re.escape(word)}\b", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else 0


def checked(model: Model, refusals: Refusals) -> Flat:
    for unknown in model.inputs:
        refusals.add(line_of(model, "input", unknown), "an unknown input", unknown)
    for need, dosing in zip(model.states, model._equations.dosing, strict=False):
        if dosing.release is not None:
            refusals.add(line_of(model, "dose", need.name), "a release along a curve", need.name)
    refusals.raise_any()
    flat = flattened(model)
    for block in model.blocks:
        if len(set(_fixed_parts(model, block))) > 1:
            members = [model.effects[k].name for k in block]
            detail = f"{', '.join(members)}: fix all of its SDs and correlations, or none"
            refusals.add(line_of(model, "random", members[0]), "a partly fixed block", detail)
    for (state, key), formula in flat.dosing.items():
        if flat.history(state) & flat.reach([formula]):
            detail = f"{state}; put the amount in a column of its own"
            refusals.add(line_of(model, "dose", state), f"a {key} that reads its own dose", detail)
        elif (
            key in ("bioavailability", "rate")
            and (state, "lag") in flat.dosing
            and flat.clocks & flat.reach([formula])
        ):
            construct = f"a {key} that depends on t or on earlier doses, together with a lag"
            refusals.add(line_of(model, "dose", state), construct, state)
    return flat


def check_censoring(flat: Flat, columns: Mapping[str, Floats], refusals: Refusals) -> None:
    for position, (word, noise) in enumerate(flat.endpoints.items(), 1):
        if noise.degrees and (columns["@CENS"] * (columns.get("@DVID", 1) == position)).any():
            refusals.add(line_of(flat.model, "observe", word), "censored data with Student's t", word)


def _fixed_parts(model: Model, block: Sequence[int]) -> list[bool]:
    fixed = {frozenset((link.first, link.second)) for link in model.correlations if link.fixed}
    pairs = itertools.combinations((model.effects[k].name for k in block), 2)
    return [*(model.effects[k].fixed for k in block), *(frozenset(pair) in fixed for pair in pairs)]


def block_matrix(model: Model, block: Sequence[int]) -> Floats:
    matrix = model.effect_covariance()[np.ix_(block, block)]
    if model.effects[block[0]].fixed:
        return matrix
    sds = np.sqrt(matrix.diagonal())
    return np.where(matrix == 0, NEARLY_ZERO * np.outer(sds, sds), matrix)


def omissions(model: Model) -> list[str]:
    with_priors = [each.name for each in (*model.parameters, *model.effects) if each.prior]  # type: ignore[attr-defined]
    with_priors += [word for prior in model.block_priors for word in prior.effects]
    orders = [f"{order.smaller} < {order.larger}" for order in model.orders]
    return [
        f"{what} are left out, as in a fit by maximum likelihood: {', '.join(dict.fromkeys(names))}."
        for what, names in (("Priors", with_priors), ("Orders", orders))
        if names
    ]


def preamble(flat: Flat, spelt: Mapping[str, str], columns: Mapping[str, str]) -> list[str]:
    """Where the model comes from, and what its data must hold. `columns` explains further ones."""
    model = flat.model
    facts = {"Drug": model.drug, "Population": model.population, "Source": model.source}
    states = [f"{k} {state.name}{bracketed(state.unit)}" for k, state in enumerate(model.states, 1)]
    endpoints = [f"{k} {each.name}{bracketed(each.unit)}" for k, each in enumerate(model.endpoints, 1)]
    start = "" if model.needs.start is None else f" from {model.needs.start:g} in every subject"
    meanings = {
        "TIME": (bracketed(model.time_unit) + start).strip(),
        "CMT, and the unit of AMT": ", ".join(states),
        "DVID, and the unit of DV": ", ".join(endpoints) if len(endpoints) > 1 else "",
        "DV": endpoints[0][2:] if len(endpoints) == 1 else "",
    }
    for need in model.covariates:
        levels = [
            f"{code} {level}" if isinstance(level, str) else f"{level:g}"
            for code, level in enumerate(need.levels or ())
        ]
        known = f"known to hold from {need.range[0]:g} to {need.range[1]:g}" if need.range else ""
        meanings[spelt[need.name]] = ", ".join(
            filter(None, [need.name + bracketed(need.unit), *levels, known])
        )
    return [
        f"{model.name}, exported by kinfold {VERSION}. Unit conversions are written out as factors.",
        *(f"{label}: {text}" for label, text in facts.items() if text),
        *(f"{caveat.name} is {caveat.kind}: {caveat.reason}" for caveat in model.caveats),
        *(f"{word} is known to hold from {low:g} to {high:g}." for word, (low, high) in model.ranges.items()),
        "",
        "The data:",
        *(f"  {label}: {text}" for label, text in {**meanings, **columns}.items() if text),
    ]


def comments(sign: str, sentences: Iterable[str]) -> list[str]:
    """A model's own text can break out of none of them, nor continue a line as NONMEM's & does."""
    return [
        f"{sign} {line}".rstrip("& ")
        for sentence in sentences
        for line in textwrap.wrap(plain_text(sentence), WIDTH - 2, subsequent_indent="    ") or [""]
    ]


def plain_text(text: str) -> str:
    return (
        printable(text)
        .replace("\xb5", "u")
        .replace("\u03bc", "u")
        .encode("ascii", "backslashreplace")
        .decode()
    )


def occasion_meanings(model: Model, spelt: Mapping[str, str]) -> dict[str, str]:
    return {
        spelt[f"{level}#occasion"]: "the subject's latest dose, counted from 1; 1 before the first"
        if level == PER_DOSE
        else "the subject's occasion, counted from 1"
        for level in model.needs.occasions
    }


def wishes(key: str) -> tuple[str, ...]:
    """What to call a name of `flat`. Where a column is also a covariate, its occasions need another."""
    level, _, kind = key.partition("#")
    if kind.isdigit():
        return (level,)
    return (key,) if kind != "occasion" else ("dose_no",) if level == PER_DOSE else (level, f"{level}_no")


def renumbering(model: Model) -> list[str]:
    moved = any(each.position != each.state + 1 for each in model.needs.compartments)
    moved |= bool(model.states) and model.needs.default_state != 0
    selected = any(need.selector for need in model.endpoints)
    columns = ["CMT"] * moved + ["DVID"] * selected
    return [f"{column} must be given, and numbered as the file's top says" for column in columns]


def carried_forward(model: Model) -> set[str]:
    """The columns whose values hold from their rows onwards."""
    names = {need.name for need in model.covariates if need.between == "previous"}
    return names | {f"{level}#occasion" for level in model.needs.occasions if level in (*names, PER_DOSE)}
