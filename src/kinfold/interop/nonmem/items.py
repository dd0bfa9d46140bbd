"""$INPUT and $DATA: what the data items are called, and which records count."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kinfold.data.headers import DATE_ROLES, ROLES, spelling
from kinfold.interop.nonmem.grammar import subtrees, text_of, tokens
from kinfold.interop.nonmem.stream import Record, Stream, abbreviates
from kinfold.interop.refusals import Refusals

DOSING = ("AMT", "RATE", "EVID", "CMT", "II", "ADDL", "SS")
_ALWAYS = ("ID", "TIME", "DV", "MDV")
ROLES_OF_PREDPP = (*_ALWAYS, *DOSING)
_RESERVED = (*ROLES_OF_PREDPP, *DATE_ROLES[:4], "L1", "L2", "PCMT", "CALL", "CONT")
# Roles in kinfold alone, but a column of such a name changes no result.
_HARMLESS = ("DVID", "OCC", "LLOQ")
_LETTER = re.compile(r"\s*[A-Za-z#@]")
_REFUSED_ITEMS = re.compile(r"CONT|XVID\d|RAW_|MRG_|RPT_|REPL_")
_HARMLESS_OPTIONS = (
    "WIDE", "NOWIDE", "REWIND", "NOREWIND", "CHECKOUT", "CHECKDATA", "NOOPEN", "LRECL", "NOFDATACSV",
)  # fmt: skip
_OPERATORS = {
    "OP_EQ": "==", "OP_NE": "!=", "OP_LT": "<", "OP_LT_EQ": "<=", "OP_GT": ">", "OP_GT_EQ": ">=",
    "OP_STR_EQ": "is", "OP_STR_NE": "is not",
}  # fmt: skip


class Item(NamedTuple):
    # One, or two synonyms.
    labels: tuple[str, ...]
    # Its name in kinfold's table; empty if it is dropped.
    column: str


class Filter(NamedTuple):
    # Of the item.
    position: int
    # "is" and "is not" compare text.
    operator: str
    value: str


@dataclass(frozen=True)
class Layout:
    items: tuple[Item, ...]
    file: Path | None
    comment: str = "#"
    null: float = 0.0
    filters: tuple[Filter, ...] = ()
    accepts: bool = False
    blank_is_record: bool = False
    most_records: int | None = None

    @property
    def columns(self) -> dict[str, str]:
        """By every label that the code may use."""
        return {label: item.column for item in self.items if item.column for label in item.labels}

    @property
    def has_file(self) -> bool:
        return self.file is not None and os.path.isfile(self.file)

    def is_comment(self, line: str) -> bool:
        return bool(_LETTER.match(line)) if self.comment == "@" else line.startswith(self.comment)

    def has(self, column: str) -> bool:
        return any(item.column == column for item in self.items)


def read_layout(stream: Stream, folder: Path, refusals: Refusals) -> Layout:
    roles = ROLES_OF_PREDPP if stream.all("PK") else _ALWAYS
    items = [_item(pair, roles) for pair in stream.options("INPUT")]
    line, columns = stream.line("INPUT"), [item.column for item in items]
    for k, (labels, column) in enumerate(items):
        if column and not all(label.isidentifier() and label.isascii() for label in labels):
            refusals.add(line, "$INPUT that cannot be read", "=".join(labels))
        elif column and column in columns[:k]:
            refusals.add(line, "a data item that is named twice", column)
        elif _REFUSED_ITEMS.fullmatch(column):
            refusals.add(line, "a data item with a meaning that kinfold lacks", column)
    if not stream.all("DATA"):
        return Layout(tuple(items), None)
    first, *others = stream.all("DATA")
    return _with_data(
        Record("DATA", first.text + "".join(each.text for each in others), first.line),
        items,
        folder,
        refusals,
    )


def _item(pair: tuple[str, str], roles: tuple[str, ...]) -> Item:
    labels = tuple(label for label in pair if label not in ("", "DROP", "SKIP"))
    main = next((label for label in labels if label in _RESERVED), labels[0] if labels else "")
    if main in DATE_ROLES[:4]:
        # Even a dropped date counts, and NONMEM's DATE has the month first.
        return Item(labels, "MDY" if main == "DATE" else main)
    if "DROP" in pair or "SKIP" in pair:
        return Item(labels, "")
    main = "ID" if main == "L1" else main
    taken = {word for role, others in ROLES.items() if role not in _HARMLESS for word in (role, *others)}
    # An ordinary item such as DUR must not take on the meaning that its name has in kinfold.
    clashes = main not in roles and spelling(main) in (*taken, "ADM")
    return Item(labels, f"{main}_item" if clashes else main)


def _with_data(record: Record, items: list[Item], folder: Path, refusals: Refusals) -> Layout:
    text = re.sub(r"(?<![=\"']);.*", "", record.text).replace("&\n", " \n")
    file = re.match(r"""\s*("[^"]*"|'[^']*'|[^\s,]*)""", text)
    assert file
    # Options are in any case, but the text that a filter compares is not.
    rest = re.sub(
        r"(?i)(\([^)]*\))|\b(IGN\w*|ACC\w*|NUL\w*)|,",
        lambda match: (
            re.sub(r"(?i)\.[a-z]{2,3}\.", lambda word: word[0].upper(), match[1] or "")
            or (match[2] or " ").upper()
        ),
        text[file.end() :],
    )
    # The grammar has no bare .5, and as text it is not 0.5.
    rest = re.sub(r"((?:\.EQ\.|\.NE\.|(?<![<>])=)\s*)(\.\d+)(?=\s*[,)])", r"\1'\2'", rest)
    rest = re.sub(r"(\.[A-Z]{2,3}\.|[<>=])(\s*)(\.\d+\s*[,)])", r"\1\g<2>0\3", rest)
    tree = record.parsed("data", "FILE" + "\n" * file[0].count("\n") + " " + rest, refusals)
    comment, null, blank, most = "#", 0.0, False, None
    filters: list[Filter] = []
    for node in subtrees(tree)[1:] if tree else ():
        words = tokens(node)
        line, key = record.line_of(words[0]), words[0].upper()
        if node.data == "ignchar":
            comment = words[-1][len(words[-1]) // 2]
        elif node.data == "null":
            null = float(re.sub(r"\D", "", words[-1]) or 0)
        elif node.data in ("ignore", "accept"):
            for each in map(tokens, subtrees(node, "filter")):
                found = [k for k, item in enumerate(items) if each[0].upper() in item.labels]
                if not found:
                    refusals.add(line, "a filter on an item that $INPUT lacks", each[0])
                if re.search(r"\.(AND|OR)\.", each[-1]):
                    refusals.add(line, "a filter with AND or OR", each[-1])
                found.sort(key=lambda k: not items[k].column)
                filters += [
                    Filter(k, _OPERATORS.get(each[1].type, "is"), each[-1].strip("\"'")) for k in found[:1]
                ]
        elif key == "BLANKOK":
            blank = True
        elif abbreviates(key.removeprefix("N"), "RECORDS") and words[-1].isdigit():
            most = int(words[-1])
        elif not any(abbreviates(key, option) for option in _HARMLESS_OPTIONS):
            refusals.add(line, "an option of $DATA", text_of(node))
    accepts = bool(tree and subtrees(tree, "accept"))
    if tree and accepts and subtrees(tree, "ignore"):
        refusals.add(record.line, "an option of $DATA", "lists for both IGNORE and ACCEPT")
    path = folder / file[1].strip("\"'").replace("\\", "/")
    return Layout(tuple(items), path, comment, null, tuple(filters), accepts, blank, most)
