"""From a file or a string to a checked model."""

import os
from pathlib import Path

import numpy as np

from kinfold.data.needs import PER_DOSE
from kinfold.errors import InputError
from kinfold.model import limits
from kinfold.model.declarations import Uncertainty
from kinfold.model.expansion import Expansion, expand, plain_words
from kinfold.model.faults import Fault, Located
from kinfold.model.lowering import lower
from kinfold.model.model import Model, check_uncertain_names
from kinfold.model.names import check_names
from kinfold.model.parser import check_format, parse_statements
from kinfold.model.printing import Layout, Written
from kinfold.model.settling import Numbers, settle
from kinfold.model.syntax import Span, Statements
from kinfold.model.variability import active_priors
from kinfold.text import encoding_of


def read_model(path: str | os.PathLike[str]) -> Model:
    """Read a `.kin` file. Without a `model` line, the model takes the name of the file."""
    origin = os.fspath(path)
    return parse_model(_read_text(origin), origin)


def extend_model(model: Model, path: str | os.PathLike[str]) -> Model:
    """The model with the lines of another file after its own."""
    origin, own = os.fspath(path), f"{model.to_text()}\n"
    return _parse([(own, f"{model.name} with {origin}"), (_read_text(origin), origin)])


def model_bytes(origin: str) -> bytes:
    """The file of a model in any language."""
    try:
        with open(origin, "rb") as file:
            content = file.read(limits.FILE_SIZE + 1)
    except OSError as error:
        raise InputError(f"{origin}: the model cannot be read ({error.strerror}).") from None
    _check_size(len(content), origin)
    return content


def _read_text(origin: str) -> str:
    content = model_bytes(origin)
    encoding = encoding_of(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        position = len(_normalised(error.object[: error.start].decode(encoding, "replace")))
        fault = Fault("This is not UTF-8 text. Save the file as UTF-8.", position)
        raise fault.explain(_normalised(content.decode(encoding, "replace")), origin) from None


def parse_model(text: str, origin: str = "<model>") -> Model:
    """Check a model's text. `origin` is the file that errors name."""
    return _parse([(text, origin)])


def _parse(parts: list[tuple[str, str]]) -> Model:
    """Several texts as one, each with the origin that its errors name."""
    origin = parts[0][1]
    _check_size(sum(len(text) for text, _ in parts), origin)
    texts = [_normalised(text) for text, _ in parts]
    try:
        return _build("".join(texts), Path(origin).stem.strip("<>"))
    except Fault as fault:
        part = 0
        while part < len(texts) - 1 and fault.position >= len(texts[part]):
            fault.position -= len(texts[part])
            part += 1
        raise fault.explain(texts[part], parts[part][1]) from None
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _check_size(size: int, origin: str) -> None:
    if size > limits.FILE_SIZE:
        raise InputError(f"{origin}: a model is limited to {limits.FILE_SIZE:,} bytes. Is this a model?")


def _normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _build(text: str, default_name: str) -> Model:
    check_format(text)
    expansion = expand(text)
    try:
        return _checked(text, expansion, default_name)
    except Fault as fault:
        raise expansion.traced(fault) from None


def _checked(text: str, expansion: Expansion, default_name: str) -> Model:
    statements = parse_statements(expansion.text)
    check_names(statements)
    _check_occasions(statements)
    numbers = settle(statements, lambda position: expansion.statement_at(position).generated)
    lowered, header = lower(statements, expansion.requirements), statements.header
    private = {
        word
        for (word, position), _, _ in statements.definitions
        if word.startswith("_") and word not in lowered.ranges and expansion.statement_at(position).module
    }
    return Model(
        name=header.get("model", default_name),
        source=header.get("source"),
        drug=header.get("drug"),
        population=header.get("population"),
        caveats=tuple(caveat for _, _, caveat in statements.caveats),
        parameters=numbers.parameters,
        effects=numbers.effects,
        correlations=numbers.correlations,
        block_priors=active_priors(numbers.block_priors, numbers.effects),
        orders=lowered.orders,
        modules=expansion.modules,
        needs=lowered.needs,
        inputs=tuple(unknown.name.word for unknown in statements.inputs),
        nodes_by_name={name: node for name, node in lowered.nodes_by_name.items() if name not in private},
        units_by_name=lowered.units_by_name,
        ranges=lowered.ranges,
        range_authors=statements.range_authors,
        uncertainty=_uncertainty(statements),
        seen=statements.seen,
        conversions=_with_line_numbers(lowered.conversions, text, expansion),
        _equations=lowered.equations,
        _layout=_layout(statements, numbers, text, expansion),
    )


def _layout(statements: Statements, numbers: Numbers, text: str, expansion: Expansion) -> Layout:
    lines = [Written(span, each and numbers.declared[each.name]) for span, each in statements.editable]
    lines += [Written(span, each, is_value=True) for span, each in numbers.overridden]
    written, generated = [], []

    def in_text(span: Span) -> Span:
        if expansion.statement_at(span.start).generated:
            raise Fault("A fit rewrites this line, so it cannot stand in a loop or a module.", span.start)
        return Span(*(expansion.piece_at(at).position for at in span))

    for line in sorted(lines, key=lambda line: line.span):
        if expansion.statement_at(line.span.start).generated and line.original and not line.is_value:
            generated.append(line.original)
        else:
            written.append(line._replace(span=in_text(line.span)))
    return Layout(
        text,
        expansion.statements,
        written,
        generated,
        frozenset(name.word for names, _ in statements.priors for name in names),
        numbers.block_priors,
        "model" in statements.header,
        "format" in statements.header,
        [(in_text(span), caveat) for _, span, caveat in statements.caveats],
    )


def _with_line_numbers(remarks: list[tuple[int, str]], text: str, expansion: Expansion) -> tuple[str, ...]:
    """A module's own conversions are not the user's concern, and a loop's repeats are told once."""
    pieces = [(expansion.piece_at(flat), remark) for flat, remark in remarks]
    sentences, line, counted = [], 1, 0
    for position, remark in sorted({(p.position, remark) for p, remark in pieces if not p.in_module}):
        line, counted = line + text.count("\n", counted, position), position
        sentences.append(f"Line {line}: {plain_words(remark)}")
    return tuple(sentences)


def _check_occasions(statements: Statements) -> None:
    spellings: dict[str, str] = {}
    for name, effect in statements.effects:
        if effect.per is None or effect.per == PER_DOSE:
            continue
        if effect.per.lower() == "subject":
            raise Fault(
                "A random effect is drawn per subject when it has no 'per'. Remove it.", name.position
            )
        first = spellings.setdefault(effect.per.casefold(), effect.per)
        if first != effect.per:
            raise Fault(f"{first} and {effect.per} are the same column. Spell it one way.", name.position)


def _uncertainty(statements: Statements) -> Uncertainty | None:
    rows = statements.uncertainty
    if not rows:
        return None
    parameters, effects = [p for _, p in statements.parameters], [e for _, e in statements.effects]
    for count, (name, row) in enumerate(rows, 1):
        if len(row) != count:
            raise Fault(
                f"This is uncertainty line {count}, so it needs as many numbers, not {len(row)}.",
                name.position,
            )
        with Located(name.position):
            check_uncertain_names([name.word], parameters, effects)
    names = tuple(name.word for name, _ in rows)
    triangle = np.zeros((len(rows), len(rows)))
    triangle[np.tril_indices(len(rows))] = [number for _, row in rows for number in row]
    with Located(rows[-1][0].position):
        check_uncertain_names(names, parameters, effects)
        return Uncertainty(names, triangle)
