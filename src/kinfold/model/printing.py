"""Writes a model as text. The author's lines stay as they are, but for those whose numbers changed."""

import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kinfold.data.seen import Extent
from kinfold.model import limits
from kinfold.model.declarations import (
    BlockPrior,
    Caveat,
    Correlation,
    Editable,
    Effect,
    Parameter,
    Seen,
    Uncertainty,
)
from kinfold.model.expansion import Statement
from kinfold.model.lexer import quote
from kinfold.model.syntax import Span
from kinfold.units import bracketed

_UNCERTAINTY_NOTE = (
    "# The covariance of the estimates: each line pairs its name with those above, then with itself.\n"
)
_VALUE_NOTE = "\n# Numbers that replace those given by a loop or a module.\n"
_PLAIN_NAME = re.compile(r"[\w.-]+")
_SEEN_NOTE = "# What each covariate column held in the fitted data.\n"


class Written(NamedTuple):
    """A line that an edit may rewrite, and what it stood for. That is None where only a fit writes it."""

    span: Span
    original: Editable | None
    is_value: bool = False


@dataclass(frozen=True)
class Layout:
    """The text that a model was read from, and what its editable statements said."""

    text: str
    expanded: Sequence[Statement]
    statements: Sequence[Written]
    # What loops and modules declare, before any `value` line.
    generated: Sequence[Editable]
    # The names whose prior has a line of its own.
    prior_lines: frozenset[str]
    # As written, with the effects that are switched off.
    block_priors: Sequence[BlockPrior]
    has_name: bool
    has_format: bool
    caveats: Sequence[tuple[Span, Caveat]]

    def keeping(self, caveats: Container[Caveat]) -> "Layout":
        """The lines of all other marks are left out of the text."""
        lifted = [Written(span, None) for span, caveat in self.caveats if caveat not in caveats]
        return replace(self, statements=sorted([*self.statements, *lifted], key=lambda line: line.span))

    def undeclared(self, now: Mapping[str, Editable]) -> list[Editable]:
        """The correlations that edits have added."""
        declared = {each.name for each in (*self.generated, *(s.original for s in self.statements)) if each}
        return [each for name, each in now.items() if name not in declared]

    def changed(self, now: Mapping[str, Editable]) -> Iterator[Editable]:
        """What loops and modules declare with other numbers."""
        on = {name for name, each in now.items() if isinstance(each, Effect) and each.sd}
        for original in self.generated:
            if original.name in now:
                if now[original.name] != original:
                    yield now[original.name]
            elif isinstance(original, Correlation) and on.issuperset((original.first, original.second)):
                # It went when one of its effects was switched off, and its line cannot be removed.
                yield replace(original, value=0.0, fixed=True)


def write_model(
    layout: Layout,
    name: str,
    current: Iterable[Editable],
    uncertainty: Uncertainty | None,
    seen: Mapping[str, Seen],
) -> str:
    head = "" if layout.has_format else f"format {limits.FORMAT}\n"
    if not layout.has_name:
        head += f"model {name if _PLAIN_NAME.fullmatch(name) else quote(name)}\n"
    sections = [head + _body(layout, current).strip("\n") + "\n"]
    if uncertainty:
        sections.append(_UNCERTAINTY_NOTE + "".join(_uncertainty_lines(uncertainty)))
    if seen:
        sections.append(_SEEN_NOTE + "".join(_seen_lines(seen)))
    return "\n".join(sections)


def _body(layout: Layout, current: Iterable[Editable]) -> str:
    text, now = layout.text, {statement.name: statement for statement in current}
    overridden = {each.original.name for each in layout.statements if each.is_value and each.original}
    pieces: list[str] = []
    done = after_variability = 0
    for (start, stop), original, is_value in layout.statements:
        pieces.append(text[done:start])
        statement = now.get(original.name) if original else None
        done = text.find("\n", stop) + 1 or len(text)
        if not statement:
            pieces[-1] = pieces[-1].rstrip(" \t")
        elif statement == original or (statement.name in overridden and not is_value):
            pieces.append(text[start:done].rstrip("\n") + "\n")
        else:
            written = value_line(statement) if is_value else declaration(statement, layout)
            pieces.append(written + text[stop:done].rstrip("\n") + "\n")
        if isinstance(original, Effect | Correlation):
            after_variability = len(pieces)
    added = [f"{declaration(link, layout)}\n" for link in layout.undeclared(now)]
    # Correlations are numbered in the order of the text, so new ones follow those of loops and modules too.
    if not layout.generated:
        pieces[after_variability:after_variability], added = added, []
    rewritten = overridden & now.keys()
    values = [f"{value_line(each)}\n" for each in layout.changed(now) if each.name not in rewritten]
    body = "".join([*pieces, text[done:]]).replace(_UNCERTAINTY_NOTE, "").replace(_SEEN_NOTE, "")
    note = _VALUE_NOTE if values and not overridden else ""
    return "".join([body.rstrip("\n"), "\n", note, *values, *added])


def caveat_line(caveat: Caveat) -> str:
    return f"{caveat.kind} {caveat.name} {quote(caveat.reason)}"


def value_line(statement: Editable) -> str:
    number = statement.sd if isinstance(statement, Effect) else statement.value
    ending = " fixed" if statement.fixed else ""
    return f"value {statement.name.replace(',', ', ')} = {number_text(number)}{ending}"


def declaration(statement: Editable, layout: Layout) -> str:
    if isinstance(statement, Parameter):
        apart = statement.name in layout.prior_lines
        words = _parameter_words(replace(statement, prior=None) if apart else statement)
    elif isinstance(statement, Effect):
        words = [f"random {statement.name} ~ normal(sd={number_text(statement.sd)})"]
        words += [f"per {statement.per}"] if statement.per else []
        words += [f"on {statement.on}"] if statement.on else []
    else:
        keyword = "covariance" if statement.is_covariance else "correlation"
        words = [f"{keyword} {statement.first}, {statement.second} = {number_text(statement.value)}"]
    return " ".join([*words, "fixed"] if statement.fixed else words)


def bounds_text(lower: float, upper: float) -> str:
    """With a space before it; or nothing."""
    if math.isinf(lower):
        return "" if math.isinf(upper) else f" < {number_text(upper)}"
    low, high = number_text(lower), number_text(upper)
    return f" > {low}" if math.isinf(upper) else f" in {low} .. {high}"


def _parameter_words(parameter: Parameter) -> list[str]:
    value = number_text(parameter.value) + bracketed(parameter.unit)
    words = [f"param {parameter.name} = {value}{bounds_text(parameter.lower, parameter.upper)}"]
    if parameter.prior:
        arguments = ", ".join(
            f"{key}={number_text(value)}" for key, value in parameter.prior.arguments.items()
        )
        words.append(f"~ {parameter.prior.kind}({arguments})")
    return words


def _uncertainty_lines(uncertainty: Uncertainty) -> Iterable[str]:
    for row, name in enumerate(uncertainty.names):
        numbers = ", ".join(map(number_text, uncertainty.covariance[row, : row + 1]))
        yield f"uncertainty {name.replace(',', ', ')} : {numbers}\n"


def _seen_lines(seen: Mapping[str, Seen]) -> Iterator[str]:
    numbers = {name: Extent.of(held) for name, held in seen.items() if held and not isinstance(held[0], str)}
    for name, held in seen.items():
        if (own := numbers.get(name)) and not own.codes:
            unit = bracketed(own.unit)
            yield f"seen {quote(name)}{unit} range {' .. '.join(map(number_text, own))}\n"
        else:
            levels = map(number_text, own.codes) if own else (quote(str(level)) for level in held)
            yield f"seen {quote(name)} in {{{', '.join(levels)}}}\n"
    for name, own in numbers.items():
        for by, at, *ends in (knot for knot in own.knots if knot.by in numbers):
            usual = " .. ".join(map(number_text, ends))
            yield f"seen {quote(name)} range {usual} by {quote(by)} at {number_text(at)}\n"


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
