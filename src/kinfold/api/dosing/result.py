"""What `dose` returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from kinfold.analyses.dosing.case import Case
from kinfold.analyses.dosing.course import Course
from kinfold.analyses.dosing.records import MEASURES, Advice, Measure, NextDose, Regimen, Target
from kinfold.analyses.dosing.request import Request
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.errors import InputError
from kinfold.report.advice import NOTICE, cautions, facts, leading, models, objections, regimen_table, verdict

if TYPE_CHECKING:
    import pandas as pd

# A larger ward gets a line for each patient in its summary.
_MOST_IN_FULL = 3


@dataclass(frozen=True, eq=False, repr=False)
class Dosing(Result):
    """Amounts, times and levels are in the model's `units`."""

    _KEYS: ClassVar = ("output", "targets", "units", "subjects", "unusable", "conversions", "notice")
    notice: ClassVar = NOTICE

    subjects: Mapping[str, Advice]
    conversions: list[str]
    _request: Request
    _cases: Mapping[str, Case]

    @property
    def output(self) -> str:
        return self._request.output

    @property
    def targets(self) -> Mapping[Measure, Target]:
        return self._request.targets

    @property
    def units(self) -> dict[str, Any]:
        """Those of amounts are by state."""
        return {
            "time": self.model.time_unit or "h",
            "amount": {state.name: state.unit for state in self.model.states},
            **{name: self._request.unit_of(name) for name in MEASURES},
        }

    @property
    def unusable(self) -> list[str]:
        """The patients who have only a `reason`."""
        return [subject for subject in self.subjects if subject not in self._cases]

    @property
    def patients(self) -> "pd.DataFrame":
        """A row for each. The regimen and next dose are filled only where they are recommended."""
        import pandas as pd

        return pd.DataFrame([_patient_row(*each) for each in self.subjects.items()])

    @property
    def regimens(self) -> "pd.DataFrame":
        """A row for each patient and candidate."""
        import pandas as pd

        rows = [row for each in self.subjects.items() for row in _regimen_rows(*each)]
        return pd.DataFrame(rows, columns=None if rows else ["ID", "amount", "interval", "probability"])

    def plan(self, subject: str, regimen: Regimen) -> NextDose | None:
        """How any of the patient's `regimens` would start. No guard has seen it."""
        return self._case(subject).plan(regimen)

    def course(self, subject: str, regimen: Regimen | None = None) -> Course:
        """Under that candidate, or else the recommendation; where there is none, with no further dose."""
        case, advice = self._case(subject), self.subjects[subject]
        assert advice.best
        return case.course(regimen or advice.best, case.plan(regimen) if regimen else advice.next_dose)

    def _case(self, subject: str) -> Case:
        if subject not in self._cases:
            raise InputError(
                self.subjects[subject].reason if subject in self.subjects else f"There is no ID {subject!r}."
            )
        return self._cases[subject]

    def _table(self, name: str) -> "pd.DataFrame":
        return self.patients if name == "patients" else self.regimens

    def _summary(self) -> Summary:
        request, grids, said = self._request, [], []
        for subject, advice in self.subjects.items():
            if len(self.subjects) <= _MOST_IN_FULL:
                grids.append(
                    Grid(
                        (), [(f"ID {subject}", verdict(request, advice)), *facts(request, advice, brief=True)]
                    )
                )
                grids.append(Grid(*regimen_table(request, advice, leading(advice, 5))))
                continue
            said += [f"ID {subject}: {line}" for line in (*objections(advice), *cautions(advice))]
        if not grids:
            labels = ["Next dose", *["Weights"] * bool(request.others)]
            rows = [
                (subject, verdict(request, advice), *map(dict(facts(request, advice)).get, labels))
                for subject, advice in self.subjects.items()
            ]
            grids.append(Grid(("ID", "Advice", *labels), rows))
        targets = " and ".join(map(request.target, request.targets))
        return Summary(
            f"Dosing with {models(request)}, for {targets} at steady state",
            [*grids, Grid((), [(NOTICE,)])],
            [*said, *self.warnings],
        )

    def report(self, plot: Callable[[str], str] | None = None) -> str:
        """The page that a folder has as report.html. `plot` may give each ID's image, as an address."""
        from kinfold.report.dosing import dosing_report, plot_of

        def drawn(subject: str) -> str:
            return plot_of(
                self.course(subject), self.units, self.targets, self._case(subject).outlook.chart.clock
            )

        return dosing_report(
            self._request,
            self.subjects,
            self._cases,
            plot or drawn,
            self.warnings,
            self.conversions,
            self.provenance,
        )

    def _report(self) -> str:
        return self.report()


def _patient_row(subject: str, advice: Advice) -> dict[str, object]:
    def some(prefix: str, record: Mapping[str, Any] | None, *names: str) -> dict[str, object]:
        return {prefix + name: record[name] if record else None for name in names}

    return {
        "ID": subject,
        **some("", advice, "recommended", "reason"),
        **some(
            "",
            advice.best if advice.recommended else None,
            "amount",
            "interval",
            "probability",
            "below",
            "above",
        ),
        **some("", advice, "into", "infusion", "at", "clock", "levels", "extrapolated", "outside"),
        **some("next_dose_", advice.next_dose, "time", "clock", "amount"),
        **some("next_sample_", advice.next_sample, "time", "clock", "when"),
        **some("current_", advice.current, "amount", "interval", "probability", "below", "above"),
        **some(
            "concentration_",
            advice.current.concentration if advice.current else None,
            "median",
            "lower",
            "upper",
        ),
        **{f"weight_{name}": weight for name, weight in (advice.weights or {}).items()},
        "warnings": " ".join(cautions(advice)),
    }


def _regimen_rows(subject: str, advice: Advice) -> Iterator[dict[str, object]]:
    for regimen in advice.regimens:
        yield {
            "ID": subject,
            **{name: value for name, value in regimen.items() if isinstance(value, float)},
            "recommended": advice.recommended and regimen is advice.best,
            **{
                f"{name}_{key}": value
                for group in (regimen.exposure, regimen.targets)
                for name, own in group.items()
                for key, value in own.items()
            },
            "outside": advice.outside,
        }
