"""A file's bytes as rows of text. Blank and comment rows stay, so that row numbers hold."""

import codecs
import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from kinfold.data.cells import to_text
from kinfold.data.limits import MAX_FILE_BYTES, MAX_SHEET_CELLS
from kinfold.data.options import DataOptions
from kinfold.errors import InputError
from kinfold.text import guessed_encoding

# Not .xls: instruments give that suffix to plain text, so that a spreadsheet opens it.
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".ods"}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DELIMITERS = [",", ";", "\t", " ", "|"]
COMMENT_MARKS = ("#", "@")
_COMMENT_LINE = re.compile(rf"^[{''.join(COMMENT_MARKS)}][^\r\n]*[\r\n]*", re.MULTILINE)
# Detection takes time in proportion to the sample.
_SAMPLE_CHARACTERS = 8192


@dataclass(frozen=True)
class Sheet:
    """A text file, or one sheet of a workbook."""

    # How messages refer to it.
    name: str
    rows: list[list[str]]
    # None for a workbook.
    delimiter: str | None = None
    # The encoding, if it is neither Unicode nor the user's choice.
    guessed_encoding: str | None = None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    if not content or content.isspace():
        raise InputError(f"{path}: is empty.")
    return content


def read_sheets(path: Path, content: bytes, options: DataOptions) -> list[Sheet]:
    if path.suffix.lower() in _WORKBOOKS or content.startswith(_WORKBOOK_STARTS):
        return _workbook(path, content, options.sheet)
    # DOS programs end a file with Ctrl-Z.
    return [_delimited(path, content.removesuffix(b"\x1a"), options)]


def _delimited(path: Path, content: bytes, options: DataOptions) -> Sheet:
    encoding = options.encoding or guessed_encoding(content)
    not_text = f"{path}: is not plain text. Give a delimited table or a workbook, or set --encoding."
    if encoding is None:
        raise InputError(not_text)
    # Detection reads only the start of a long file.
    encoding = "utf-8" if encoding == "ascii" else encoding
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as {encoding} ({error}). Set --encoding.") from None
    if "\0" in text:
        raise InputError(not_text)
    guessed = not options.encoding and not codecs.lookup(encoding).name.startswith("utf")

    delimiter = options.delimiter
    if delimiter is None:
        import clevercsv

        # The spaces in a long preamble of comments would outvote the table's delimiter.
        sample = _COMMENT_LINE.sub("", text[: 100 * _SAMPLE_CHARACTERS]) or text
        dialect = clevercsv.Detector().detect(sample[:_SAMPLE_CHARACTERS], delimiters=_DELIMITERS)
        delimiter = dialect.delimiter if dialect else None
    if not delimiter or len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"{path}: what separates the columns is not clear. Give one character as --delimiter."
        )
    if delimiter == " ":
        # To NONMEM a tab is one more blank, and tables aligned by hand mix the two.
        text = text.replace("\t", " ")
    # Quoting is always the standard one: a sample cannot rule quotes out, and takes `@` for an escape.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows: list[list[str]] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: cannot be split ({error}). Check its quotes."
        ) from None
    if reader.line_num > len(rows):
        _refuse_quoted_rows(path, rows, delimiter)
    if delimiter == " ":
        rows = [row if row[-1:] != [""] else row[:-1] for row in rows]
    return Sheet(str(path), rows, delimiter, encoding if guessed else None)


def _refuse_quoted_rows(path: Path, rows: list[list[str]], delimiter: str) -> None:
    """Two stray quotes, such as ditto marks, turn the rows between them into one cell."""
    for number, row in enumerate(rows, 1):
        if any(("\n" in cell or "\r" in cell) and cell.count(delimiter) >= len(row) - 1 > 0 for cell in row):
            raise InputError(
                f"{path}, row {number}: a quote opens here and takes in the next row. Remove it."
            )


def _workbook(path: Path, content: bytes, wanted: str | None) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = workbook.sheet_names
        if not names:
            raise InputError(f"{path}: cannot be read as a workbook (it has no sheets).")
        if wanted is not None:
            known = {str(number): name for number, name in enumerate(names, 1)} | {n: n for n in names}
            if str(wanted) not in known:
                raise InputError(f"{path}: has no sheet {wanted!r}. Its sheets are {', '.join(names)}.")
            names = [known[str(wanted)]]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        for sheet in sheets:
            if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}, sheet {sheet.name}: reaches row {sheet.end[0] + 1:,} and column "
                    f"{sheet.end[1] + 1:,}, past the limit of {MAX_SHEET_CELLS:,} cells. Clear stray ones."
                )
        # As an empty cell, #DIV/0! in AMT would be no dose, and in RATE a bolus.
        grids = {sheet.name: sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in sheets}
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook ({error}).") from None

    def shown(cell: object) -> str:
        return cell.value if isinstance(cell, CellError) else to_text(cell)

    return [
        Sheet(f"{path}, sheet {name}", [list(map(shown, row)) for row in grid])
        for name, grid in grids.items()
    ]
