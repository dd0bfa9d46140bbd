"""The result of `sensitivity`: its JSON, tables and summary."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kinfold.analyses.pbpk.sensitivity import INFLUENTIAL, QUANTILES, Findings, Verdict
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.data.table import counted
from kinfold.record import Record
from kinfold.text import percent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Judgement(Record):
    value: float
    verdict: Verdict
    structural: bool
    # Expected from the table's samples; infinite, and null in JSON, if they cannot determine it.
    se: float
    # NaN for a value of 0. For a parameter on a log scale, it is that of exp(parameter).
    rse: float
    # With the result's `fix` fixed.
    rse_if_fixed: float
    prior_shrinkage: float
    # What its relative sensitivities are taken against: itself, its exponential, or a step away from 0.
    against: str


@dataclass(frozen=True, eq=False)
class Influence(Record):
    """Of the largest absolute relative sensitivity at the samples. The last two are None without priors."""

    maximum: float
    influential: bool
    share_above: float | None
    over_prior: dict[str, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    _KEYS = (
        "identifiable", "parameters", "variability", "sensitivities", "combinations", "fix", "ties",
        "structure", "design",
    )  # fmt: skip

    _findings: Findings
    _subjects: int

    @cached_property
    def identifiable(self) -> dict[str, bool]:
        """Whether the table's own design determines each parameter that is not fixed."""
        return {name: each.verdict == "identifiable" for name, each in self.parameters.items()}

    @cached_property
    def parameters(self) -> dict[str, Judgement]:
        found = self._findings
        coordinates, precision, verdicts = found.coordinates, found.precision, found.verdicts
        slopes, labels = abs(coordinates.slopes(coordinates.origin)), coordinates.labels
        is_ratio = np.where(coordinates.relative | coordinates.exponentiated, 1, np.nan)
        return {
            name: Judgement(
                value=float(coordinates.values[k]),
                verdict=verdicts[k],
                structural=bool(found.rank.identifiable[k]),
                se=float(precision.errors[k] * slopes[k]),
                rse=float(precision.errors[k] * is_ratio[k]),
                rse_if_fixed=float(precision.errors_if_fixed[k] * is_ratio[k]),
                prior_shrinkage=float(precision.prior_shrinkage[k]),
                against=labels[k],
            )
            for k, name in enumerate(coordinates.names)
        }

    @cached_property
    def variability(self) -> dict[str, dict[str, float]]:
        """The expected standard errors of the random effects' SDs and correlations."""
        errors = self._findings.precision.errors[len(self.parameters) :].tolist()
        pairs = zip(self._findings.survey.variances.items(), errors, strict=True)
        return {name: {"value": value, "se": error} for (name, value), error in pairs}

    @cached_property
    def sensitivities(self) -> dict[str, dict[str, Influence]]:
        """By output, then by parameter."""
        found = self._findings

        def influence(output: int, parameter: int) -> Influence:
            own, drawn = (
                float(found.survey.largest[output, parameter]),
                found.largest_by_draw[:, output, parameter],
            )
            if not len(drawn):
                return Influence(own, own > INFLUENTIAL, None, None)
            spread = zip(
                ("median", "lower", "upper"), np.quantile(drawn, (0.5, 0.025, 0.975)).tolist(), strict=True
            )
            return Influence(own, own > INFLUENTIAL, float((drawn > INFLUENTIAL).mean()), dict(spread))

        return {
            output: {name: influence(j, k) for k, name in enumerate(self.parameters)}
            for j, output in enumerate(found.outputs)
        }

    @property
    def combinations(self) -> list[dict[str, Any]]:
        return [asdict(each) for each in self._findings.rank.combinations]

    @property
    def fix(self) -> list[str]:
        """Parameters whose fixing makes the rest identifiable."""
        return self._findings.fix

    @property
    def ties(self) -> list[dict[str, float]]:
        """Other values that give the same typical predictions."""
        return self._findings.ties.alternatives

    @property
    def structure(self) -> dict[str, Any]:
        rank = self._findings.rank
        values = rank.singular_values.tolist()
        return {
            "rank": rank.rank,
            "singular_values": values,
            "threshold": rank.threshold,
            "points": rank.points,
        }

    @property
    def design(self) -> dict[str, Any]:
        found = self._findings
        return {
            "subjects": self._subjects,
            "samples": found.survey.samples,
            "subset": [profile.subject for profile in found.profiles],
            "draws": len(found.largest_by_draw),
            "max_rse": found.most_rse,
        }

    @cached_property
    def table(self) -> "pd.DataFrame":
        """Signed relative sensitivities over time: at the model's values, and as quantiles of the prior."""
        import pandas as pd

        found, parts = self._findings, []
        for profile in found.profiles:
            output, parameter, time = np.indices(profile.own.mT.shape).reshape(3, -1)
            drawn = zip(QUANTILES, profile.quantiles, strict=True) if len(found.largest_by_draw) else ()
            columns = {
                "ID": profile.subject,
                "OUTPUT": np.array(found.outputs)[output],
                "PARAMETER": np.array(found.coordinates.names)[parameter],
                "PERIOD": profile.period[time],
                "TIME": profile.time[time],
                "SAMPLED": profile.sampled[output, time].astype(int),
                "RS": profile.own.mT.ravel(),
                **{f"Q{100 * level:g}": values.mT.ravel() for level, values in drawn},
            }
            parts.append(pd.DataFrame(columns))
        return pd.concat(parts, ignore_index=True)

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name == "sensitivities":
            return self.table
        rows = []
        for parameter, judged in self.parameters.items():
            row = {"parameter": parameter, "identifiable": self.identifiable[parameter], **judged}
            for output, by_parameter in self.sensitivities.items():
                own = by_parameter[parameter]
                row |= {f"maximum_{output}": own.maximum, f"share_above_{output}": own.share_above}
            rows.append(row)
        return pd.DataFrame(rows)

    def _grids(self) -> list[Grid]:
        """The verdicts, then each output's sensitivities. A column that is empty throughout is left out."""
        verdicts = [
            (
                name,
                p.value,
                p.verdict,
                _error(p),
                percent(p.rse_if_fixed, 2) * bool(self.fix),
                percent(p.prior_shrinkage, 2),
            )
            for name, p in self.parameters.items()
        ]
        header = ("parameter", "value", "verdict", "expected RSE", "after fixing", "prior shrinks by")
        grids = [Grid(header, verdicts)]
        for output, by_parameter in self.sensitivities.items():
            rows = [
                (
                    label,
                    f"{own.maximum:.3g}",
                    "{lower:.3g} to {upper:.3g}".format(**own.over_prior) if own.over_prior else "",
                    percent(own.share_above, 2),
                )
                for label, own in zip(self._findings.coordinates.labels, by_parameter.values(), strict=True)
            ]
            header_of = (
                f"{output} responds to",
                "largest |RS|",
                "95% of draws",
                f"draws above {INFLUENTIAL}",
            )
            grids.append(Grid(header_of, rows))
        return [_without_empty_columns(grid) for grid in grids]

    def _summary(self) -> Summary:
        design = self.design
        facts = [
            ("design", f"{counted(design['subjects'], 'subject')}, {counted(design['samples'], 'sample')}"),
            ("structural rank", f"{self.structure['rank']} of {len(self.parameters)}"),
            ("prior draws", f"{design['draws']:,}" if design["draws"] else "none: the model has no priors"),
            ("draws and rank use ID", ", ".join(design["subset"])),
        ]
        passed = sum(self.identifiable.values())
        title = f"{self.name}: {passed} of {counted(len(self.parameters), 'parameter')} identifiable"
        return Summary(title, [Grid((), facts), *self._grids()], self.warnings)

    def _report(self) -> str:
        from kinfold.report.sensitivity import sensitivity_report

        return sensitivity_report(
            self.model,
            self._findings,
            self.design,
            self._grids(),
            warnings=self.warnings,
            provenance=self.provenance,
        )


def _error(judged: Judgement) -> str:
    if math.isinf(judged.se):
        return "infinite"
    return percent(judged.rse, 2) or f"SE {judged.se:.3g}"


def _without_empty_columns(grid: Grid) -> Grid:
    kept = [k for k in range(len(grid.header)) if any(row[k] != "" for row in grid.rows)]
    return Grid([grid.header[k] for k in kept], [[row[k] for k in kept] for row in grid.rows])
