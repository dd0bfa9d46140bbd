"""The model function in an R file: its two blocks, and what it says about itself."""

from collections.abc import Iterator

from kinfold.interop.nlmixr2.syntax import ASSIGNMENTS, Term
from kinfold.interop.refusals import Refusals
from kinfold.interop.writing import comment_lines
from kinfold.model.lexer import quote
from kinfold.text import printable


def parts_of(file: Term, refusals: Refusals) -> tuple[dict[str, Term], dict[str, Term]]:
    """The blocks, and what else the function assigns."""
    calls = [term for term in file.walk() if term.is_call("ini", "model")]
    bodies = (term.arguments[-1] for term in file.walk() if term.is_call("function"))
    statements = next(
        (each.arguments for each in bodies if any(s.is_call("model") for s in each.arguments)), ()
    )
    blocks: dict[str, Term] = {}
    for term in calls:
        if term in statements and term.word not in blocks and [a.word for a in term.arguments] == ["{"]:
            blocks[term.word] = term.arguments[0]
        else:
            refusals.add(term.line, "a second model, or a change to one by piping", term.word)
    for word in ("ini", "model"):
        if word not in blocks:
            refusals.add(0, f"no function with a block {word}({{...}})")
    for term in file.walk():
        if term.is_call("|>", "%>%") and any(each.is_call("function") for each in term.walk()):
            refusals.add(term.line, "a second model, or a change to one by piping", term.word)
    refusals.raise_any()
    return blocks, {s.arguments[0].word: s.arguments[1] for s in statements if s.is_call(*ASSIGNMENTS)}


def heading_lines(title: str, notes: dict[str, Term]) -> Iterator[str]:
    def texts(key: str) -> str:
        found = (each.word for each in notes[key].walk() if each.kind == "string") if key in notes else ()
        return printable(" ".join(" ".join(found).split()))

    yield "# Imported from nlmixr2. No units are stated, so the data must be in those of the original."
    yield from comment_lines([texts("description")])
    if units := [each for each in notes["units"].walk() if each.is_call("=")] if "units" in notes else ():
        yield "# Units: " + printable(", ".join(" ".join(a.word for a in each.arguments) for each in units))
    yield f"model {title}"
    if reference := texts("reference"):
        yield f"source {quote(reference)}"
