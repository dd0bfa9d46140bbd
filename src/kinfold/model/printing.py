"""Writes a model as text. The author's lines stay as they are, but for those whose numbers changed."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kinfold.model import limits
from kinfold.model.declarations import Correlation, Effect, Parameter, Seen, Uncertainty
from kinfold.model.lexer import quote
from kinfold.model.syntax import Span

Editable = Parameter | Effect | Correlation

_UNCERTAINTY_NOTE = (
    "# The covariance of the estimates: each line pairs its name with those above, then with itself.\n"
)
_PLAIN_NAME = re.compile(r"[\w.-]+")
_SEEN_NOTE = "# What each covariate column held in the fitted data.\n"


@dataclass(frozen=True)
class Layout:
    """The text that a model was read from, and what its editable statements said."""

    text: str
    statements: Sequence[tuple[Span, Editable | None]]
    has_name: bool
    has_format: bool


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
        sections.append(_SEEN_NOTE + "".join(_seen_line(*entry) for entry in seen.items()))
    return "\n".join(sections)


def _body(layout: Layout, current: Iterable[Editable]) -> str:
    text, pending = layout.text, {statement.name: statement for statement in current}
    pieces: list[str] = []
    done = after_variability = 0
    for (start, stop), original in layout.statements:
        pieces.append(text[done:start])
        statement = pending.pop(original.name, None) if original else None
        done = text.find("\n", stop) + 1 or len(text)
        if statement:
            written = text[start:stop] if statement == original else _statement(statement)
            pieces.append(written + text[stop:done].rstrip("\n") + "\n")
        else:
            pieces[-1] = pieces[-1].rstrip(" \t")
        if isinstance(original, Effect | Correlation):
            after_variability = len(pieces)
    pieces[after_variability:after_variability] = [f"{_statement(added)}\n" for added in pending.values()]
    return "".join([*pieces, text[done:]]).replace(_UNCERTAINTY_NOTE, "").replace(_SEEN_NOTE, "")


def _statement(statement: Editable) -> str:
    if isinstance(statement, Parameter):
        words = _parameter_words(statement)
    elif isinstance(statement, Effect):
        words = [f"random {statement.name} ~ normal(sd={_number(statement.sd)})"]
        words += [f"per {statement.per}"] if statement.per else []
    else:
        keyword = "covariance" if statement.is_covariance else "correlation"
        words = [f"{keyword} {statement.first}, {statement.second} = {_number(statement.value)}"]
    return " ".join([*words, "fixed"] if statement.fixed else words)


def _parameter_words(parameter: Parameter) -> list[str]:
    words = [f"param {parameter.name} = {_number(parameter.value)}"]
    if parameter.unit:
        words.append(f"[{parameter.unit}]")
    if math.isfinite(parameter.lower) and math.isfinite(parameter.upper):
        words.append(f"in {_number(parameter.lower)} .. {_number(parameter.upper)}")
    elif math.isfinite(parameter.lower):
        words.append(f"> {_number(parameter.lower)}")
    elif math.isfinite(parameter.upper):
        words.append(f"< {_number(parameter.upper)}")
    if parameter.prior:
        arguments = ", ".join(f"{key}={_number(value)}" for key, value in parameter.prior.arguments.items())
        words.append(f"~ {parameter.prior.kind}({arguments})")
    return words


def _uncertainty_lines(uncertainty: Uncertainty) -> Iterable[str]:
    for row, name in enumerate(uncertainty.names):
        numbers = ", ".join(map(_number, uncertainty.covariance[row, : row + 1]))
        yield f"uncertainty {name.replace(',', ', ')} : {numbers}\n"


def _seen_line(column: str, values: Seen) -> str:
    numbers = [_number(value) for value in values if not isinstance(value, str)]
    if numbers:
        return f"seen {quote(column)} range {' .. '.join(numbers)}\n"
    return f"seen {quote(column)} in {{{', '.join(quote(str(level)) for level in values)}}}\n"


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
