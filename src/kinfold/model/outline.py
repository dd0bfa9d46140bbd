"""Splits a text into statements, tables, loops and `use` lines, before anything is expanded or parsed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kinfold.model import limits
from kinfold.model.faults import Fault
from kinfold.model.lexer import ASSIGNED, NAME, NUMBER, STRING, UNIT

MODEL_LINE = re.compile(r"""model[^\S\n]+[^\s#"='\[][^\s#"]*""")
TOO_LONG = f"A model is limited to {limits.STATEMENTS:,} statements."
TOO_DEEP = f"Loops, sums and modules are nested past the limit of {limits.NESTING}."

_CELL = re.compile(rf"[-+]?{NUMBER}|\w+|{STRING}")

# A quote that is never closed takes the rest of its line, so that the line is searched only once.
QUOTED = rf'{STRING}|"[^\n]*|{UNIT}'
_COMMENT = re.compile(rf"{QUOTED}|(#[^\n]*)")
_STRUCTURE = re.compile(rf"{QUOTED}|[(){{}},\n]|\bfor\b")
_VISIBLE = re.compile(r"\S")
_OPENER = re.compile(rf"(table|for|use|end)\b(?!{ASSIGNED})")
_ROW_WORD = re.compile(rf"(?:{QUOTED}|[^\s,])+")
_USE = re.compile(rf"use\s+({NAME})\s*(?:\((.*)\))?", re.DOTALL)
_GIVEN = re.compile(rf"({NAME})\s*=(?!=)\s*(?=\S)")


class Passage(NamedTuple):
    """A stretch of a text, and its offset there."""

    text: str
    start: int

    def part(self, start: int, stop: int | None = None) -> "Passage":
        """Without the spaces around it."""
        text = self.text[start:stop]
        return Passage(text.strip(), self.start + start + len(text) - len(text.lstrip()))

    def words(self, pattern: re.Pattern[str]) -> list["Passage"]:
        return [Passage(word[0], self.start + word.start()) for word in pattern.finditer(self.text)]


class Table(NamedTuple):
    name: Passage
    rows: list[Mapping[str, str]]


class Loop(NamedTuple):
    # What follows `for`.
    head: Passage
    body: list["Item"]


class Use(NamedTuple):
    line: Passage
    name: Passage
    # Each argument's name and expression.
    arguments: list[tuple[Passage, Passage]]


Item = Passage | Table | Loop | Use


def outline(text: str) -> list[Item]:
    top: list[Item] = []
    loops: list[Loop] = []
    lines = _statements(text)
    for line in lines:
        body = loops[-1].body if loops else top
        opener = _OPENER.match(line.text)
        if not opener:
            body.append(line)
        elif opener[1] == "use":
            body.append(_use(line))
        elif opener[1] == "table":
            if loops:
                raise Fault("A table cannot stand in a loop. Is an 'end' missing above it?", line.start)
            top.append(_table(line, lines))
        elif opener[1] == "for":
            loops.append(Loop(line.part(opener.end()), []))
            body.append(loops[-1])
        elif loops and line.text == "end":
            loops.pop()
        else:
            raise Fault("An 'end' stands alone on its line, and closes a table or a for loop.", line.start)
        if len(loops) > limits.NESTING:
            raise Fault(TOO_DEEP, line.start)
    if loops:
        raise Fault("This loop has no 'end'.", loops[-1].head.start)
    return top


def outermost(text: str, start: int) -> Iterator[re.Match[str]]:
    """From `start` on, each comma, `for`, line break and closing bracket that is in no further bracket."""
    opened: list[int] = []
    for match in _STRUCTURE.finditer(text, start):
        if match[0] in ("(", "{"):
            opened.append(match.start())
        elif not opened:
            yield match
        elif match[0] in (")", "}"):
            opened.pop()
    if opened:
        raise Fault("This bracket is never closed.", opened[-1])


def _statements(text: str) -> Iterator[Passage]:
    text = _COMMENT.sub(lambda match: " " * len(match[1]) if match[1] else match[0], text) + "\n"
    stop = count = 0
    while visible := _VISIBLE.search(text, stop):
        if (count := count + 1) > limits.STATEMENTS:
            raise Fault(TOO_LONG, visible.start())
        # The name of a model may hold a bracket.
        begun = MODEL_LINE.match(text, start := visible.start())
        stop = next(m.start() for m in outermost(text, begun.end() if begun else start) if m[0] == "\n")
        yield Passage(text[start:stop].rstrip(), start)


def _table(line: Passage, lines: Iterator[Passage]) -> Table:
    name = line.part(len("table"))
    if not re.fullmatch(NAME, name.text):
        raise Fault("Write the table's name here, and its columns on the next line.", name.start)
    block = []
    for row in lines:
        if row.text == "end":
            break
        block.append(row)
    else:
        raise Fault("This table has no 'end'.", line.start)
    if len(block) < 2:
        raise Fault("A table needs a line of column names, and at least one row.", line.start)
    columns: dict[str, None] = {}
    for word, position in block[0].words(_ROW_WORD):
        if word in columns or not re.fullmatch(NAME, word):
            raise Fault("Each column needs a name of its own, of letters, digits and _.", position)
        columns[word] = None
    rows: list[Mapping[str, str]] = [
        dict(zip(columns, _cells(row, len(columns)), strict=True)) for row in block[1:]
    ]
    for row in block[1:]:
        _check_separators(row, block[0].text, len(columns))
    return Table(name, rows)


def _check_separators(row: Passage, header: str, count: int) -> None:
    """An empty cell and one that falls in two would otherwise make up for each other, and shift the rest."""
    bare = re.sub(QUOTED, "x", row.text)
    if "," not in header and re.search(r"\d,\d", bare) and re.search(r"\s", bare):
        raise Fault("A decimal has a point, and a number has no commas.", row.start)
    is_pasted = header.count("\t") == bare.count("\t") == count - 1
    if re.search(r",\s*,", bare) or (is_pasted and "\t\t" in bare):
        raise Fault("No cell may be empty.", row.start)


def _cells(row: Passage, count: int) -> list[str]:
    cells = row.words(_ROW_WORD)
    if not cells or len(cells) != count:
        raise Fault(
            f"The table has {count} columns, but this row has {len(cells)}. No cell may be empty, "
            "a decimal has a point, and the table closes with 'end'.",
            row.start,
        )
    return [checked_cell(cell) for cell in cells]


def checked_cell(cell: Passage) -> str:
    if not _CELL.fullmatch(cell.text):
        raise Fault("A cell is one name, one number, or text in double quotes.", cell.start)
    return cell.text


def _use(line: Passage) -> Use:
    match = _USE.fullmatch(line.text)
    if not match:
        raise Fault("Write the name of a bundled module, as in: use NAME(argument=value)", line.start)
    arguments = []
    start = match.start(2)
    for mark in outermost(line.text, start) if match[2] and match[2].strip() else ():
        if mark[0] not in (",", ")"):
            continue
        argument = line.part(start, mark.start())
        if not (given := _GIVEN.match(argument.text)):
            raise Fault("An argument is written name=value.", argument.start)
        if mark[0] == ")" and mark.end() < len(line.text):
            raise Fault("Nothing may follow the arguments.", line.start + mark.end())
        arguments.append((argument.part(0, given.end(1)), argument.part(given.end())))
        start = mark.end()
    return Use(line, line.part(*match.span(1)), arguments)
