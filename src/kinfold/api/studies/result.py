"""The result of `study`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kinfold.analyses.selection.study.summaries import SETTING, Row
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Grid, Summary
from kinfold.report import study_tables as words

if TYPE_CHECKING:
    import pandas as pd

_OF_REPLICATES = ("replicates", "estimates", "ratios", "relations", "tests")
CONTENTS = Contents(
    "study", (*_OF_REPLICATES, "fits", "parameters", "selection", "models", "power", "exposure")
)
_MOST_NAMED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    _KEYS = ("title", "replicates", "level", "failed", "scenarios")

    title: str
    replicates: int
    # Of the intervals whose coverage is counted.
    level: float
    _summaries: Mapping[str, list[Row]]
    _replicates: Mapping[str, "pd.DataFrame"]

    @property
    def failed(self) -> int:
        """The fits that failed, over all analyses and replicates."""
        return sum(row["failed"] for row in self._summaries["fits"])

    @property
    def unusable(self) -> bool:
        """Whether some analysis never gave a fit."""
        return any(row["failed"] == row["replicates"] for row in self._summaries["fits"])

    @cached_property
    def scenarios(self) -> dict[str, dict[str, list[Row]]]:
        """By scenario, its rows of each summary."""
        return {
            scenario: {
                name: [
                    {k: x for k, x in row.items() if k != "scenario"}
                    for row in rows
                    if row["scenario"] == scenario
                ]
                for name, rows in self._summaries.items()
            }
            for scenario in dict.fromkeys(row["scenario"] for row in self._summaries["fits"])
        }

    @cached_property
    def tables(self) -> dict[str, "pd.DataFrame"]:
        """By the names of the CSV files: first those with every replicate, then the summaries."""
        import pandas as pd

        found = {
            name: pd.DataFrame(rows, columns=None if rows else SETTING)
            for name, rows in self._summaries.items()
        }
        return {**self._replicates, **found}

    def _table(self, name: str) -> "pd.DataFrame":
        return self.tables[name]

    def _report(self) -> str:
        from kinfold.report.study import study_report

        return study_report(
            self.title,
            self._basis,
            self.level,
            self._summaries,
            self._replicates,
            self.warnings,
            self.provenance,
        )

    @property
    def _basis(self) -> str:
        fits = sum(row["replicates"] for row in self._summaries["fits"])
        return f"{self.replicates:,} replicates of each; {self.failed:,} of {fits:,} analyses failed"

    def _summary(self) -> Summary:
        shown = words.tables(self._summaries, self.level)
        # In a long study, these would push the rest off the screen.
        brief = [
            name
            for name, (_, rows) in shown.items()
            if name not in ("models", "parameters") or len(rows) <= 40
        ]
        grids = [Grid(*shown[name]) for name in brief if name != "fits"]
        notes = ["After +- is the Monte Carlo error."]
        notes += [f"The table of {name} is in --json and --out." for name in shown if name not in brief]
        return Summary(
            f"{self.title}: {self._basis}", [*grids, Grid((), [(" ".join(notes),)])], self.warnings
        )


def outcome_warnings(found: Mapping[str, list[Row]]) -> Iterator[str]:
    failing = [row for row in (*found["fits"], *found["power"]) if row["failed"]]
    failing.sort(key=lambda row: -row["failed"])
    for row in failing[:_MOST_NAMED]:
        what = f"Test {row['test']}" if "test" in row else f"Analysis {row['analysis']}"
        yield (
            f"{what} failed in {row['failed']:,} of {row['replicates']:,} replicates of "
            f"scenario {row['scenario']}, design {row['design']}, population {row['population']}; "
            f"its measures are of the others. Most often: {row['commonest_failure']}"
        )
    if len(failing) > _MOST_NAMED:
        yield f"{len(failing) - _MOST_NAMED:,} more analyses or tests had as many failures or fewer."
    if undefined := sum(row["undefined"] for row in found["exposure"]):
        yield f"{undefined:,} predicted AUCs were undefined or not above 0. They count as misses."
    if (
        lacking := sum(row["without_interval"] for row in (*found["parameters"], *found["exposure"]))
        - undefined
    ):
        yield f"{lacking:,} estimates or AUCs had no standard error. They count as misses in the coverage."
    if any(row["mistaken_recentring"] for row in found["exposure"]):
        yield f"Rows marked '{words.MISTAKE}' show an error on purpose: centres must not follow new data."
