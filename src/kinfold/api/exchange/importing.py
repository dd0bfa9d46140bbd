"""`import`: a NONMEM control stream or an nlmixr2 model as a `.kin` file."""

from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kinfold.api.destination import Destination
from kinfold.api.foreign import read_foreign
from kinfold.api.inputs import SEED
from kinfold.api.provenance import Origin, file_source
from kinfold.api.results import Contents, PathName, Result, saved
from kinfold.api.summary import Grid, Summary
from kinfold.api.tables import write_cells
from kinfold.data import read_events
from kinfold.data.options import NO_OPTIONS
from kinfold.errors import InputError
from kinfold.interop.writing import comment_lines
from kinfold.model import Model, parse_model
from kinfold.model.lexer import quote
from kinfold.text import printable

if TYPE_CHECKING:
    from kinfold.interop.nonmem.translation import Translation

_CONTENTS = Contents("import", has_model=True)


@dataclass(frozen=True, eq=False, repr=False)
class Import(Result):
    _KEYS = ("language", "text", "data", "table", "method")

    # "nonmem" or "nlmixr2".
    language: str
    # The file that $DATA names, and how $ESTIMATION estimates.
    data: str | None
    method: str | None
    # Where that file's table was written as NONMEM reads it.
    table: str | None
    _is_saved: bool

    @property
    def text(self) -> str:
        return self.model.to_text()

    def _summary(self) -> Summary:
        model = self.model
        groups = {
            "states": [each.name for each in model.states],
            "endpoints": [each.name for each in model.endpoints],
            "covariates": [each.name for each in model.covariates],
            "parameters": [each.name for each in model.parameters],
            "random effects": [each.name for each in model.effects],
        }
        facts = {label: ", ".join(names) for label, names in groups.items()}
        facts |= {"data": self.data or "", "table to fit": self.table or "", "method": self.method or ""}
        grid = Grid((), [(label, value) for label, value in facts.items() if value])
        return Summary(f"{self.name}: imported", [grid], self.warnings)

    def to_text(self) -> str:
        """Unless it has been saved, the model itself, which stays valid if it is sent to a file."""
        if self._is_saved:
            return super().to_text()
        later = (f"# Warning: {printable(each)}" for each in self.warnings)
        return "\n".join([self.text, *later]).rstrip("\n")

    __repr__ = to_text


def import_model(
    file: PathName,
    *,
    estimates: bool = False,
    data_out: PathName | None = None,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
) -> Import:
    """Translate a NONMEM control stream, or an nlmixr2 model in an .R file. The result has the `model`.

    What has no translation raises `InputError`, which lists each construct and its line. For a control
    stream, `estimates` takes the final estimates from the .ext file beside it and their covariance from the
    .cov file. If the .kin file would read $DATA's table otherwise than NONMEM, the table is written beside
    `out` as NONMEM reads it; `data_out` names another file for it. `seed` and `threads` change nothing.
    """
    path = Path(file)
    if (found := read_foreign(path)) is None:
        cause = (
            "is neither a control stream with $PROBLEM nor an .R file" if path.exists() else "no such file"
        )
        raise InputError(f"{path}: {cause}.")
    if out is not None and Path(out).suffix.lower() != ".kin":
        raise InputError(f"--out {out}: name a .kin file.")
    model, translation, warnings = found.model, found.translation, list[str]()
    if translation is None and (estimates or data_out is not None):
        raise InputError("--estimates and --data-out are for NONMEM's control streams.")
    data = translation.plan.layout.file if translation else None
    if translation:
        reasons, can_be_written = _other_reading(model, translation)
        if reasons and can_be_written and data_out is None and out is not None:
            # Not NAME_data.csv, which is often the original, or a file that --force should not replace.
            data_out = Path(out).with_name(f"{Path(out).stem}_imported.csv")
        advice = [_advice(translation, data_out)] if reasons else []
        warnings += [*translation.notes, *(reasons if data_out is None else ()), *advice]
        head = comment_lines(advice)
        if reasons and data and Path(data_out or "").name.casefold() != data.name.casefold():
            head.append(f"not_for {quote(data.name)}")
        model = parse_model("\n".join([*head, translation.text]), str(path))
        if estimates:
            from kinfold.interop.nonmem.estimates import with_final_estimates

            model, lacking = with_final_estimates(model, translation, path.with_suffix(".ext"))
            warnings += lacking
    files = tuple(each.absolute() for each in (path, data) if each)
    result = Import(
        model=model,
        warnings=warnings,
        language=found.language,
        data=str(data) if data else None,
        method=translation.estimation.method if translation else None,
        table=None if data_out is None else str(data_out),
        _is_saved=out is not None,
        _origin=Origin(
            seed, {"estimates": bool(estimates)}, {"model": replace(file_source(path), files=files)}
        ),
        _contents=_CONTENTS,
    )
    if out is not None:
        _CONTENTS.destination(out, force, result._origin)
    if translation and data_out is not None:
        warnings += _write_table(translation, Destination(Path(data_out), force, files))
    return saved(result, out, force)


def _write_table(translation: "Translation", destination: Destination) -> list[str]:
    from kinfold.interop.nonmem.tables import read_table

    if destination.suffix != ".csv":
        raise InputError(f"--data-out {destination.path}: name a .csv file.")
    table = read_table(translation.plan, None, NO_OPTIONS)
    destination.write({destination.path.name: lambda path: write_cells(table, path)})
    return table.warnings


def _other_reading(model: Model, translation: "Translation") -> tuple[list[str], bool]:
    """Why the .kin file cannot simply be given $DATA's file, and whether NONMEM's reading of it is known."""
    file, notes = translation.plan.layout.file, translation.table_notes
    if file is None:
        return list(notes), False
    try:
        theirs = read_events(None, model.needs, translation.dialect(NO_OPTIONS), scored=False)
    except InputError as error:
        cause = error if translation.plan.layout.has_file else f"There is no {file}."
        return [*notes, f"It is not known whether the .kin file reads the data as NONMEM. {cause}"], False
    try:
        ours = read_events(file, model.needs, scored=False)
    except InputError as error:
        return [*notes, f"The .kin file cannot read the data as they are. {error}"], True
    if _same(ours.schedule, theirs.schedule):
        return [], True
    return [*notes, "The .kin file reads the data otherwise than NONMEM."], True


def _advice(translation: "Translation", table: PathName | None) -> str:
    file = translation.plan.layout.file
    own = file.name if file else "NONMEM's data"
    warning = f"Do not fit this .kin file to {own}: it lacks the rules of $INPUT and $DATA."
    if table is None:
        return f"{warning} Fit the control stream, or the table that import writes with --data-out."
    return f"{warning} {Path(table).name} has the rows and columns as NONMEM reads them."


def _same(a: object, b: object) -> bool:
    if is_dataclass(a) and is_dataclass(b):
        return all(_same(getattr(a, each.name), getattr(b, each.name)) for each in fields(a))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    return a == b
