"""`export`: a model for NONMEM or nlmixr2, or a fit as the files of a NONMEM run."""

import functools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from kinfold.api.caveats import require_known
from kinfold.api.checking import read_for_checking
from kinfold.api.destination import Destination
from kinfold.api.fitting.fit import fit
from kinfold.api.fitting.result import Fit
from kinfold.api.folders import read_result
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather
from kinfold.api.models import ModelLike, Settings
from kinfold.api.provenance import Provenance
from kinfold.api.records import plain
from kinfold.api.results import Document, PathName
from kinfold.api.summary import Grid, Summary
from kinfold.data import Events
from kinfold.data.options import Pairs
from kinfold.errors import InputError, one_of
from kinfold.interop.export.nlmixr2 import to_nlmixr2
from kinfold.interop.export.nonmem import to_nonmem
from kinfold.interop.export.shared import Exported, comments
from kinfold.interop.names import cleaned_name

Target = Literal["nonmem", "nlmixr2", "xpose"]

_SUFFIXES = {"nonmem": (".mod", ".ctl"), "nlmixr2": (".R",), "xpose": (".mod", ".ctl")}
# Modes are found to this, in the objective, from wherever their search starts.
_SAME_OFV = 1e-2


@dataclass(frozen=True, eq=False, repr=False)
class Export(Document):
    """The keys of the JSON document are attributes."""

    name: str
    to: str
    # The control stream, or the R function.
    text: str
    # The paths that were written.
    files: list[str]
    warnings: list[str]
    provenance: Provenance

    def __repr__(self) -> str:
        if self.files:
            written = Grid(("files",), [(file,) for file in self.files])
            return Summary(f"{self.name}: exported for {self.to}", [written], self.warnings).text()
        # Still a file that the target reads, if it is redirected into one.
        sign = "#" if self.to == "nlmixr2" else ";"
        notes = comments(sign, [f"Warning: {warning}" for warning in self.warnings])
        return "\n".join([self.text.removesuffix("\n"), *notes])


def export(
    model: ModelLike,
    data: "DataLike | None" = None,
    *,
    to: Target,
    add: Additions = None,
    set: Settings = None,
    columns: Pairs | None = None,
    levels: Pairs | None = None,
    units: Pairs | None = None,
    model_units: bool = False,
    where: Names = None,
    missing: Codes = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    names: Names = None,
    options: PathName | None = None,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
) -> Export:
    """Translate a model. With `data` and `out`, the table is written beside it as the target reads it.

    `to="xpose"` adds the result files of a NONMEM run; a fit or its folder needs no `data` for that.
    `out` is the model's file, or a folder. The other keywords are those of `fit`.
    """
    one_of("--to", to, get_args(Target))
    if out is None and (to == "xpose" or data is not None):
        raise InputError(f"This writes several files. Give --out, such as --out run1{_SUFFIXES[to][0]}")
    reading = {
        "columns": columns, "levels": levels, "units": units, "where": where, "missing": missing,
        "encoding": encoding, "delimiter": delimiter, "sheet": sheet, "names": names,
        "model_units": model_units,
    }  # fmt: skip
    inputs = gather(model, add, set, options, seed, threads, **reading)
    chosen, warnings = inputs.with_settings(inputs.model), list(inputs.warnings)
    require_known(chosen)
    path = _model_file(out, to, "run1" if to == "xpose" else cleaned_name(chosen.name))
    data_file = f"{cleaned_name(path.stem)}_{'nlmixr2' if to == 'nlmixr2' else 'nonmem'}.csv"
    files: dict[str, str] = {}
    events: Events | None
    if to == "xpose":
        from kinfold.api.exchange.nonmem_run import run_files

        keywords = {"add": add, "set": set, "options": options, "seed": seed, "threads": threads, **reading}
        evaluation, converged = _evaluated(model, data, keywords, warnings)
        events, origin = evaluation._events, inputs.origin(data, evaluation._events, {"to": to})
        stream = to_nonmem(chosen, events, path.stem, data_file)
        exported: Exported = stream
        files = run_files(evaluation, chosen, converged, stream, path.stem)
        warnings += evaluation.diagnostics.gaps()
        if f"{path.stem}.cov" not in files:
            warnings.append("Not every estimate has a standard error, so there is no .cov file.")
    else:
        events = None if data is None or chosen.inputs else read_for_checking(inputs, data)
        origin = inputs.origin(data, events, {"to": to})
        if to == "nonmem":
            exported = to_nonmem(chosen, events, path.stem, data_file)
        else:
            exported = to_nlmixr2(chosen, events, data_file)
    files = {path.name: exported.text, **({data_file: exported.table} if exported.table else {}), **files}
    if out is not None:
        Destination(path.parent, force, origin.files, beside_others=True).write(
            {name: functools.partial(_write, text) for name, text in files.items()}
        )
    return Export(
        name=chosen.name,
        to=to,
        text=exported.text,
        files=[] if out is None else [os.fspath(path.parent / name) for name in files],
        warnings=[*warnings, *(events.warnings if events else ()), *exported.warnings],
        provenance=origin.provenance(),
    )


def _write(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")


def _model_file(out: PathName | None, to: Target, stem: str) -> Path:
    if out is not None and not str(out):
        raise InputError("--out is empty. Name a file or a folder.")
    path, suffixes = Path(out or ""), _SUFFIXES[to]
    if not path.suffix or path.is_dir():
        return path / (stem + suffixes[0])
    if path.suffix.lower() not in map(str.lower, suffixes):
        raise InputError(f"{out}: --to {to} writes a {' or '.join(suffixes)} file. Name one, or a folder.")
    return path


def _stored(model: ModelLike) -> Mapping[str, Any]:
    """What is known of the fit that the model came from; nothing if it is not a fit."""
    if isinstance(model, Fit):
        facts = {key: getattr(model, key) for key in ("method", "converged", "ofv")}
        return facts | {"provenance": plain(model.provenance)}
    result = read_result(Path(model)) if isinstance(model, str | os.PathLike) and os.path.isdir(model) else {}
    # The folders of bootstrap, profile and sir have an objective too, but no rows.
    return {} if result.get("aic") is None else result


def _evaluated(
    model: ModelLike, data: "DataLike | None", keywords: Mapping[str, Any], warnings: list[str]
) -> tuple[Fit, bool | None]:
    """At the model's values, and whether a fit of these rows converged there. `keywords` are those of `fit`.

    A folder lacks some of what the files hold, such as each subject's full variance matrix.
    """
    stored = {} if keywords["add"] or keywords["set"] else _stored(model)
    provenance, method, table = stored.get("provenance", {}), stored.get("method"), data
    settings = provenance.get("options", {})
    if table is None:
        if not stored:
            raise InputError("--to xpose needs a fit's folder as it is, or a model and DATA.")
        table = model._events.frame if isinstance(model, Fit) else Path(str(model), "rows.csv")
        # Its rows are chosen and named already, but are in the codes and units of the original.
        reading = {key: settings.get(key) for key in ("columns", "levels", "units", "missing")}
        keywords = {"seed": provenance.get("seed", SEED), "threads": keywords["threads"], **reading}
    found = fit(
        model, table, method="laplace" if method == "laplace" else "focei", estimate=False, **keywords
    )
    if stored and (method != found.method or settings.get("use_priors")):
        warnings.append(
            f"The objective, modes and residuals are those of {found.method} at the fit's estimates, "
            "without priors."
        )
        return found, stored.get("converged") if data is None else None
    is_same = bool(stored) and math.isclose(stored["ofv"], found.ofv, abs_tol=_SAME_OFV)
    if data is None and not is_same:
        raise InputError(
            f"The fit's own rows give the objective {found.ofv:.3f}, and not its {stored['ofv']:.3f}. Either "
            "its files were edited, or a subject has two modes. Give DATA to export it all the same."
        )
    return found, stored.get("converged") if is_same else None
