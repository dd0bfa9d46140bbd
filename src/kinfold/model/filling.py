"""Fills in `{placeholders}`, chooses a loop's rows and writes out sums, keeping each piece's origin."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kinfold.model import limits
from kinfold.model.faults import Fault, suggestion
from kinfold.model.lexer import NAME, NUMBER, UNIT, unquote
from kinfold.model.outline import QUOTED, TOO_DEEP, Passage, Table, checked_cell, outermost
from kinfold.model.syntax import COMPARISONS

_PLACEHOLDER = re.compile(rf"\{{({NAME})\}}")
_FILLED = re.compile(rf"(?P<quoted>{QUOTED})|\{{(?P<name>{NAME})\}}|(?<![\w}}])sum\s*\(")
_BEFORE_POWER = re.compile(rf"(?:\s*{UNIT})?(?=\s*\^)")
_WORD = re.compile(r"\w+")
_NEIGHBOUR = re.compile(r"[\w{}]")
_NUMBER = re.compile(rf"[-+]?{NUMBER}")
_LOOSER_THAN_PRODUCT = re.compile(r"[-+<>=]|\b(?:if|and|or|not)\b")
_HEAD_WORD = re.compile(rf'{QUOTED}|[<>=!]+|[^\s,"<>=!]+')


class Piece(NamedTuple):
    """Expanded text. `position` is in the user's file, and is that of each character if `verbatim`."""

    text: str
    position: int
    verbatim: bool
    # The rows and module lines that led to it.
    trail: tuple[str, ...] = ()
    in_module: bool = False


# A table's cell, or the pieces of a module's argument.
Cell = str | Sequence[Piece]


class Scope(NamedTuple):
    """What the placeholders stand for, the innermost first."""

    rows: tuple[Mapping[str, Cell], ...] = ()
    trail: tuple[str, ...] = ()
    # Inside a module, everything is placed at the user's `use` line.
    anchor: int | None = None

    def piece(self, text: str, position: int, *, verbatim: bool = False) -> Piece:
        if self.anchor is None:
            return Piece(text, position, verbatim, self.trail)
        return Piece(text, self.anchor, False, self.trail, True)

    def fault(self, message: str, position: int) -> Fault:
        return Fault(message, position if self.anchor is None else self.anchor, self.trail)

    def find(self, name: str) -> Cell | None:
        return next((row[name] for row in self.rows if name in row), None)


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else "".join(piece.text for piece in cell)


class Filler:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self._steps = self._characters = 0

    def fill(self, passage: Passage, scope: Scope) -> list[Piece]:
        text, start = passage
        self._spend(1, len(text), scope, start)
        pieces, done = [], 0
        match = _FILLED.search(text) if "{" in text or "sum" in text else None
        while match:
            pieces.append(scope.piece(text[done : match.start()], start + done, verbatim=True))
            if match["quoted"]:
                filled, done = [self._quoted(match[0], start + match.start(), scope)], match.end()
            else:
                filled, done = (self._placeholder if match["name"] else self._sum)(passage, match, scope)
            pieces += filled
            match = _FILLED.search(text, done)
        return [*pieces, scope.piece(text[done:], start + done, verbatim=True)]

    def rounds(self, head: Passage, scope: Scope) -> Iterator[Scope]:
        """The scope of each round of `for head`."""
        if len(scope.rows) >= limits.NESTING:
            raise scope.fault(TOO_DEEP, head.start)
        words = head.words(_HEAD_WORD)
        self._spend(len(words), len(head.text), scope, head.start)
        where = next((k for k, word in enumerate(words) if k and word.text == "where"), len(words))
        rows = self._rows(head, words[:where], scope)
        alternatives = self._conditions(words[where:], rows, scope, is_table=where == 1)
        for row in rows:
            self._spend(1 + len(words) - where, 0, scope, head.start)
            if any(all(test(row) for test in tests) for tests in alternatives):
                column, cell = next(iter(row.items()))
                trail = (*scope.trail, f"for {column} = {text_of(cell)[:40]}")
                yield Scope((row, *scope.rows), trail, scope.anchor)

    def _spend(self, steps: int, characters: int, scope: Scope, position: int) -> None:
        self._steps += steps
        self._characters += characters
        if self._steps > limits.EXPANSION_STEPS or self._characters > limits.EXPANDED_SIZE:
            raise scope.fault(
                f"Loops, sums and modules are limited to {limits.EXPANSION_STEPS:,} rounds and "
                f"substitutions, and to {limits.EXPANDED_SIZE:,} characters once written out.",
                position,
            )

    def _quoted(self, text: str, position: int, scope: Scope) -> Piece:
        """In text and in units, a cell loses its quotes, and braces around an unknown name are kept."""

        def inside(match: re.Match[str]) -> str:
            cell = text_of(scope.find(match[1]) or match[0])
            self._spend(bool(scope.rows), len(cell), scope, position)
            return cell[1:-1] if cell.startswith('"') else cell

        filled = _PLACEHOLDER.sub(inside, text)
        return scope.piece(filled, position, verbatim=filled == text)

    def _placeholder(self, passage: Passage, match: re.Match[str], scope: Scope) -> tuple[list[Piece], int]:
        name, (start, stop) = match["name"], match.span()
        position, cell = passage.start + start, scope.find(name)
        if cell is None:
            advice = suggestion(name, (column for row in scope.rows for column in row))
            raise scope.fault(f"No loop around this line has a column '{name}'.{advice}", position)
        text = text_of(cell)
        self._spend(1, len(text), scope, position)
        neighbours = passage.text[max(start - 1, 0) : start].strip("{") + passage.text[stop : stop + 1].strip(
            "}"
        )
        if _NEIGHBOUR.search(neighbours) and not _WORD.fullmatch(text):
            raise scope.fault(f"{{{name}}} is {text[:40]}, which cannot be part of a name.", position)
        pieces = [scope.piece(text, position)] if isinstance(cell, str) else list(cell)
        # Only a power binds tighter than a sign, and brackets cannot stand in `param x = -1`.
        if text[0] in "+-" and (unit := _BEFORE_POWER.match(passage.text, stop)):
            pieces += self.fill(passage.part(*unit.span()), scope)
            return bracketed(pieces, scope, position), unit.end()
        return pieces, stop

    def _sum(self, passage: Passage, match: re.Match[str], scope: Scope) -> tuple[list[Piece], int]:
        position, keyword = passage.start + match.start(), None
        for mark in outermost(passage.text, match.end()):
            if mark[0] == ")":
                break
            keyword = keyword or (mark if mark[0] == "for" else None)
        term = passage.part(match.end(), keyword.start()) if keyword else None
        if not (keyword and term and term.text):
            raise scope.fault("A sum runs over a table or a list: sum(q_{organ} for organs).", position)
        pieces: list[Piece] = []
        for inner in self.rounds(passage.part(keyword.end(), mark.start()), scope):
            filled = self.fill(term, inner)
            pieces += [inner.piece(" + ", position)] if pieces else []
            pieces += (
                bracketed(filled, inner, position) if _LOOSER_THAN_PRODUCT.search(text_of(filled)) else filled
            )
        return bracketed(pieces or [scope.piece("0", position)], scope, position), mark.end()

    def _cell(self, word: Passage, scope: Scope) -> Cell:
        if "{" in word.text:
            return self.fill(word, scope)
        try:
            return checked_cell(word)
        except Fault as fault:
            raise scope.fault(str(fault), word.start) from None

    def _rows(self, head: Passage, words: list[Passage], scope: Scope) -> Sequence[Mapping[str, Cell]]:
        if len(words) == 1:
            name = text_of(self.fill(words[0], scope))
            if name not in self.tables:
                raise scope.fault(f"There is no table '{name}'.{suggestion(name, self.tables)}", head.start)
            return self.tables[name].rows
        if len(words) < 3 or words[1].text != "in" or not re.fullmatch(NAME, words[0].text):
            raise scope.fault("Write 'for TABLE' or 'for NAME in a, b', and then any 'where'.", head.start)
        if len(words) == 3 and words[2].text in self.tables:
            raise scope.fault(f"To loop over this table, write: for {words[2].text}", words[2].start)
        return [{words[0].text: self._cell(word, scope)} for word in words[2:]]

    def _conditions(
        self, words: list[Passage], rows: Sequence[Mapping[str, Cell]], scope: Scope, *, is_table: bool
    ) -> list[list[Callable[[Mapping[str, Cell]], bool]]]:
        """A row is chosen if it passes all the tests of any one list. `words` start with `where`."""
        alternatives: list[list[Callable[[Mapping[str, Cell]], bool]]] = [[]]
        for first in range(0, len(words), 4):
            joint, *parts = words[first : first + 4]
            if (
                len(parts) < 3
                or parts[1].text not in COMPARISONS
                or (first and joint.text not in ("and", "or"))
            ):
                raise scope.fault(
                    "A condition compares a column with a value, as in: where drains == liver and kb > 1",
                    joint.start,
                )
            if joint.text == "or":
                alternatives.append([])
            alternatives[-1].append(self._test(parts, rows, scope, is_table=is_table))
        return alternatives

    def _test(
        self, parts: list[Passage], rows: Sequence[Mapping[str, Cell]], scope: Scope, *, is_table: bool
    ) -> Callable[[Mapping[str, Cell]], bool]:
        (column, position), (sign, _), written = parts
        if column not in rows[0]:
            raise scope.fault(f"This loop has no column '{column}'.{suggestion(column, rows[0])}", position)
        self._spend(len(rows), 0, scope, position)
        wanted, held = _meaning(self._cell(written, scope)), {_meaning(row[column]) for row in rows}
        if sign not in ("==", "!=") and any(isinstance(value, str) for value in (wanted, *held)):
            raise scope.fault(f"Only numbers can be compared by {sign}.", position)
        # A misspelt value would drop rows, or a whole sum, in silence.
        if is_table and isinstance(wanted, str) and wanted not in held and "{" not in written.text:
            advice = suggestion(wanted, map(str, held))
            raise scope.fault(f"No row has '{wanted}' in the column {column}.{advice}", written.start)
        return lambda row: COMPARISONS[sign](_meaning(row[column]), wanted)


def bracketed(pieces: list[Piece], scope: Scope, position: int) -> list[Piece]:
    return [scope.piece("(", position), *pieces, scope.piece(")", position)]


def _meaning(cell: Cell) -> float | str:
    text = text_of(cell)
    return float(text) if _NUMBER.fullmatch(text) else unquote(text)
