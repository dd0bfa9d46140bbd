"""Writes out loops, sums and modules as plain statements, and leads errors back to the user's text."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from kinfold.model import limits
from kinfold.model.bundled import Bundled, read_module
from kinfold.model.declarations import Module
from kinfold.model.faults import Fault, suggestion
from kinfold.model.filling import Cell, Filler, Piece, Scope, bracketed, text_of
from kinfold.model.lexer import NAME, NUMBER, STRING, UNIT, unquote
from kinfold.model.outline import MODEL_LINE, TOO_DEEP, TOO_LONG, Item, Loop, Passage, Table, Use, outline

_ATOM = re.compile(rf"[-+]?{NUMBER}(?:\s*{UNIT})?|\w+|{STRING}")
_REMARK = re.compile(rf"(source|note)\s+({STRING})")
_REQUIREMENT = re.compile(rf"require\s+(.+?)\s*({STRING})", re.DOTALL)
_STATE = re.compile(rf"state\s+({NAME})\s*({UNIT})?")
_BORROWED_UNIT = re.compile(r"\[unit of ([^\]]*)\]")
_CONVERTED_ARGUMENT = re.compile(r"value of _(\w+?)(?:_\d+)?__argument_(\w+)")


class Statement(NamedTuple):
    text: str
    # Written by a loop or a module.
    generated: bool
    # The user's `use` line that it came from, and the name of that module.
    use: str | None = None
    module: str | None = None


@dataclass(frozen=True)
class Expansion:
    """`text` has one line for each statement, after an empty one. Positions in it are called flat."""

    text: str
    statements: Sequence[Statement]
    modules: tuple[Module, ...]
    # The definition that each `require` line became, and what to say if it is 0.
    requirements: Mapping[str, str]
    _pieces: Sequence[Piece]
    _piece_starts: Sequence[int]
    _statement_starts: Sequence[int]

    def statement_at(self, flat: int) -> Statement:
        return self.statements[max(bisect_right(self._statement_starts, flat) - 1, 0)]

    def piece_at(self, flat: int) -> Piece:
        """Its position is that of the character at `flat`."""
        index = bisect_right(self._piece_starts, flat) - 1
        piece = self._pieces[index]
        return piece._replace(position=piece.position + piece.verbatim * (flat - self._piece_starts[index]))

    def traced(self, fault: Fault) -> Fault:
        """A fault at a flat position, as one in the user's text."""
        message, flat = plain_words(str(fault)), fault.position
        if fault.earlier is not None:
            first, second = (self.statement_at(at).module for at in (fault.earlier, flat))
            if first and second:
                message += f" It comes from module {second} here, and from an earlier use of {first}."
            elif first or second:
                flat = flat if first else fault.earlier
                message += f" Module {first or second} has that name too. Rename yours, or remove it."
        elif self.piece_at(flat).in_module:
            line = one_line(self.statement_at(flat).text)[:200]
            message += f" Check the arguments, and the names that the module reads. Its line is: {line}"
        piece = self.piece_at(flat)
        return Fault(message, piece.position, piece.trail)


def plain_words(message: str) -> str:
    return _CONVERTED_ARGUMENT.sub(r"argument \2 of \1", message)


def one_line(text: str) -> str:
    return " ".join(filter(None, (line.strip() for line in text.split("\n"))))


def expand(text: str) -> Expansion:
    writer, items = _Writer(), outline(text)
    writer.gather_tables(items, Scope(), None)
    writer.write(items, Scope(), None)
    writer.lend_units()
    pieces = [piece for piece in writer.pieces if piece.text]
    return Expansion(
        text_of(pieces),
        writer.statements,
        tuple(writer.modules),
        writer.requirements,
        pieces,
        list(accumulate((len(piece.text) for piece in pieces[:-1]), initial=0)),
        list(accumulate((len(each.text) + 1 for each in writer.statements[:-1]), initial=1)),
    )


class _Inside(NamedTuple):
    """One use of a module."""

    module: Bundled
    # Its place in `_Writer.modules`.
    number: int
    # The outermost `use` line, and the module that it names.
    use: str
    outermost: str


class _Writer:
    def __init__(self) -> None:
        self.filler = Filler()
        self.pieces = [Piece("\n", 0, False)]
        self.statements: list[Statement] = []
        self.modules: list[Module] = []
        self.requirements: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._calls: set[tuple[str, frozenset[tuple[str, str]]]] = set()
        self._first_reads: dict[str, Bundled] = {}
        self._table_owners: dict[str, str | None] = {}

    def gather_tables(self, items: Sequence[Item], scope: Scope, owner: str | None) -> None:
        """Beforehand, so that a loop may come before its table, or before the `use` that brings it."""
        for item in items:
            if isinstance(item, Table):
                self._add_table(item, scope, owner)
            elif isinstance(item, Loop):
                self.gather_tables(item.body, scope, owner)
            elif isinstance(item, Use) and item.name.text not in self._first_reads:
                module = self._first_reads[item.name.text] = read_module(item.name, 1, scope)
                self.gather_tables(module.items, Scope(anchor=_anchor(item, scope)), module.name)

    def _add_table(self, table: Table, scope: Scope, owner: str | None) -> None:
        name, position = table.name
        if name not in self.filler.tables:
            self.filler.tables[name], self._table_owners[name] = table, owner
            return
        earlier = self._table_owners[name]
        if owner and not earlier:
            scope, position = Scope(), self.filler.tables[name].name.start
        holder = f"Module {earlier or owner}" if earlier or owner else "The model"
        raise scope.fault(f"{holder} has a table named '{name}' already. Choose another name.", position)

    def write(self, items: Sequence[Item], outer: Scope, inside: _Inside | None) -> None:
        for item in items:
            if isinstance(item, Table):
                continue
            line = item if isinstance(item, Passage) else item[0]
            scope = outer._replace(trail=(*outer.trail, inside.module.line(line.start))) if inside else outer
            if isinstance(item, Loop):
                for each in self.filler.rounds(item.head, scope):
                    self.write(item.body, each._replace(trail=(*outer.trail, each.trail[-1])), inside)
            elif isinstance(item, Use):
                self._include(item, scope, inside)
            elif MODEL_LINE.match(item.text):
                self._add([scope.piece(*item, verbatim=True)], scope, item, inside)
            elif inside and _REMARK.fullmatch(item.text):
                self._remark(text_of(self.filler.fill(item, scope)), inside.number)
            elif inside and (required := _REQUIREMENT.fullmatch(item.text)):
                name = f"{inside.module.prefix}requirement_{len(self.requirements) + 1}"
                self.requirements[name] = f"{inside.outermost}: {unquote(required[2])}"
                condition = self.filler.fill(item.part(*required.span(1)), scope)
                self._add([Piece(f"{name} = ", scope.anchor or 0, False), *condition], scope, item, inside)
            else:
                self._add(self.filler.fill(item, scope), scope, item, inside)

    def lend_units(self) -> None:
        """Fills in a module's `[unit of STATE]`, which is nothing where that state has no unit."""
        units = {found[1]: found[2] or "" for each in self.statements if (found := _STATE.match(each.text))}

        def filled(text: str) -> str:
            # Twice, since one module may borrow from another.
            for _ in range(2):
                text = _BORROWED_UNIT.sub(lambda borrowed: units.get(borrowed[1], borrowed[0]), text)
            return text

        for place, piece in enumerate(self.pieces):
            if piece.in_module and (borrowed := _BORROWED_UNIT.search(piece.text)):
                if (name := borrowed[1]) not in units:
                    raise Fault(f"'{name}' is not a state.{suggestion(name, units)}", piece.position)
                self.pieces[place] = piece._replace(text=filled(piece.text))
        self.statements = [x._replace(text=filled(x.text)) if x.module else x for x in self.statements]

    def _add(self, pieces: list[Piece], scope: Scope, line: Passage, inside: _Inside | None) -> None:
        if len(self.statements) == limits.STATEMENTS:
            raise scope.fault(TOO_LONG, line.start)
        origin = (inside.use, inside.outermost) if inside else (None, None)
        self.statements.append(Statement(text_of(pieces), bool(scope.rows or inside), *origin))
        self.pieces += [*pieces, scope.piece("\n", line.start + len(line.text))]

    def _remark(self, text: str, number: int) -> None:
        kind, quoted = text.split(maxsplit=1)
        module = self.modules[number]
        if kind == "source":
            self.modules[number] = replace(module, sources=(*module.sources, unquote(quoted)))
        else:
            self.modules[number] = replace(module, notes=(*module.notes, unquote(quoted)))

    def _include(self, use: Use, scope: Scope, outer: _Inside | None) -> None:
        name = use.name.text
        given = self._given(use, scope)
        written = {key: one_line(text_of(pieces)) for key, (_, pieces) in given.items()}
        # Two modules may rest on a third.
        if (call := (name, frozenset(written.items()))) in self._calls:
            return
        if len(scope.rows) >= limits.NESTING:
            raise scope.fault(TOO_DEEP, use.name.start)
        if len(self._calls) == limits.USES:
            raise scope.fault(f"A model is limited to {limits.USES} uses of modules.", use.name.start)
        self._calls.add(call)
        self._uses[name] += 1
        module = self._first_reads[name]
        if self._uses[name] > 1:
            module = read_module(use.name, self._uses[name], scope)
            self.filler.tables |= {t.name.text: t for t in module.items if isinstance(t, Table)}
        line = f"use {name}({', '.join(f'{key}={text}' for key, text in written.items())})"
        inside = _Inside(module, len(self.modules), *(outer[2:] if outer else (line, name)))
        arguments: dict[str, Cell] = {}
        # A module sees its own arguments, and none of the caller's columns.
        inner = Scope((arguments, *({} for _ in scope.rows)), scope.trail, _anchor(use, scope))
        defaults = {}
        for key, (unit, default) in module.arguments.items():
            if key in given:
                (passage, pieces), owner = given[key], scope
            else:
                assert default
                passage, pieces, owner = default, self.filler.fill(default, inner), inner
                defaults[key] = one_line(text_of(pieces))
            if not _ATOM.fullmatch(text_of(pieces)):
                pieces = bracketed(pieces, owner, passage.start)
            arguments[key] = pieces
            if unit:
                # A definition converts it once, and a wrong unit is reported at the argument itself.
                arguments[key] = held = f"{module.prefix}argument_{key}"
                self._add([owner.piece(f"{held} {unit} = ", passage.start), *pieces], owner, passage, inside)
        self.modules.append(Module(name, written, defaults))
        self.write(module.items, inner, inside)

    def _given(self, use: Use, scope: Scope) -> dict[str, tuple[Passage, list[Piece]]]:
        name, given = use.name.text, {}
        known = self._first_reads[name].arguments
        for (key, position), expression in use.arguments:
            if key not in known:
                takes = ", ".join(known) or "no arguments"
                raise scope.fault(f"{name} takes {takes}, not '{key}'.{suggestion(key, known)}", position)
            if key in given:
                raise scope.fault(f"'{key}' is given twice.", position)
            given[key] = expression, self.filler.fill(expression, scope)
        for key, argument in known.items():
            if key not in given and not argument.default:
                raise scope.fault(f"{name} needs '{key}='.", use.name.start)
        return given


def _anchor(use: Use, scope: Scope) -> int:
    return use.name.start if scope.anchor is None else scope.anchor
