"""`demo`: a fit of a real study that needs no files of the user's."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from kinfold import catalog
from kinfold.api.fitting.fit import FIT_CONTENTS, Progress, fit
from kinfold.api.fitting.result import Fit
from kinfold.api.folders import REPORT, earlier_files
from kinfold.api.inputs import SEED
from kinfold.api.provenance import Origin
from kinfold.api.results import PathName
from kinfold.api.summary import Grid, Summary
from kinfold.errors import InputError

_FOLDER = "kinfold-demo"
_STUDY = "mavoglurant"


@dataclass(frozen=True, eq=False, repr=False)
class Demo(Fit):
    _KEYS = (*Fit._KEYS, "report")

    # The path of the HTML report.
    report: str

    def _summary(self) -> Summary:
        summary = super()._summary()
        return replace(summary, grids=[*summary.grids, Grid((), [("Report:", self.report)])])


def demo(
    *,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Demo:
    """Fit two compartments with a weight effect to 120 volunteers given mavoglurant, and write the report.

    Without `out`, the result goes into kinfold-demo/, in place of any earlier one there.
    """
    if out is None:
        out, force = _FOLDER, force or bool(earlier_files(Path(_FOLDER)))
    if FIT_CONTENTS.destination(out, force, Origin(seed, {}, {})).suffix:
        raise InputError(f"{out}: demo writes a report, so --out must name a folder.")
    found = fit(
        catalog.model_path(_STUDY), catalog.data_path(_STUDY), seed=seed, threads=threads, progress=progress
    )
    result = Demo(
        **{field.name: getattr(found, field.name) for field in fields(found)}, report=str(Path(out, REPORT))
    )
    result.save(out, force=force)
    return result
