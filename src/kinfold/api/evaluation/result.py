"""The result of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from kinfold.analyses.evaluation import tables
from kinfold.analyses.evaluation.accuracy import CONVENTIONS
from kinfold.analyses.evaluation.appraisal import Appraisal
from kinfold.analyses.evaluation.comparison import Comparison
from kinfold.analyses.evaluation.performance import CRITERIA
from kinfold.analyses.evaluation.ranking import Method, Standing, conclusion
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.data.table import counted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """`model` is the first of `ranking`; or the one that was estimated anew, if that was asked for."""

    _KEYS: ClassVar[tuple[str, ...]] = (
        *("conclusion", "ranking", "tied", "adequate", "criteria", "conventions", "unit", "target", "counts"),
        *("scores", "models", "methods", "not_evaluable"),
    )
    criteria: ClassVar[str] = CRITERIA
    conventions: ClassVar[Mapping[str, str]] = CONVENTIONS

    _comparison: Comparison
    # For every model in the order given, why it is not evaluable, or None.
    _reasons: Mapping[str, str | None]
    _assumptions: list[str]

    @cached_property
    def conclusion(self) -> str:
        found = conclusion(self._comparison.trials, self.scores, self.methods, len(self._reasons))
        return " ".join([*found, *self._assumptions])

    @property
    def ranking(self) -> list[str]:
        """Best first. Models without forecasts are not in it."""
        return list(self.scores)

    @property
    def tied(self) -> list[str]:
        """The first, and those that cannot be told from it."""
        return [name for name, standing in self.scores.items() if standing.tied]

    @property
    def adequate(self) -> list[str]:
        return [name for name in self.scores if (own := self.models[name].forecast) and own.adequate]

    @property
    def unit(self) -> str | None:
        """Of the table's DV, and so of every level and absolute error."""
        return self._comparison.cohort.unit

    @property
    def target(self) -> tuple[float, float] | None:
        return self._comparison.cohort.target

    @property
    def counts(self) -> dict[str, int]:
        cohort = self._comparison.cohort
        sizes = (
            len(np.unique(cohort.patient)),
            len(cohort.patient),
            int(np.count_nonzero(cohort.levels.censoring)),
        )
        return dict(zip(("patients", "levels", "censored"), sizes, strict=True))

    @property
    def scores(self) -> dict[str, Standing]:
        return self._comparison.scores

    @cached_property
    def models(self) -> dict[str, Appraisal]:
        """The ranked ones first."""
        trials = self._comparison.trials
        return {
            name: trials[name].appraisal if name in trials else Appraisal(False, self._reasons[name])
            for name in {**self.scores, **trials, **self._reasons}
        }

    @property
    def methods(self) -> dict[str, Method]:
        return self._comparison.methods

    @property
    def not_evaluable(self) -> dict[str, str]:
        return {name: reason for name, reason in self._reasons.items() if reason}

    @cached_property
    def tables(self) -> "dict[str, pd.DataFrame]":
        """What a folder gets as CSV."""
        return {name: self._table(name) for name in self._contents.tables}

    def _table(self, name: str) -> "pd.DataFrame":
        return tables.table(name, self._comparison, self.models)

    def _report(self) -> str:
        from kinfold.report.evaluation import evaluation_report

        return evaluation_report(
            self._comparison, self.models, self.conclusion, self.warnings, self.provenance
        )

    def _summary(self) -> Summary:
        from textwrap import wrap

        from kinfold.report.evaluation_tables import summary_tables

        def text(paragraph: str) -> Grid:
            return Grid((), [(line,) for line in wrap(paragraph, 110, break_on_hyphens=False)])

        grids = [text(self.conclusion)]
        for each in summary_tables(self._comparison, self.models):
            grids += [text(f"{each.title}. {each.caption}"), Grid(each.headings, each.rows)]
        sizes = counted(self.counts["levels"], "level"), counted(self.counts["patients"], "patient")
        return Summary(f"{counted(len(self.models), 'model')} on {' of '.join(sizes)}", grids, self.warnings)
