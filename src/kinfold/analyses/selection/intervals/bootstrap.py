"""The case bootstrap: the model is fitted again to subjects drawn with replacement."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from kinfold.analyses.selection.intervals.anchor import Anchor, Findings, quiet
from kinfold.analyses.selection.intervals.percentiles import levels
from kinfold.analyses.selection.resampling import resampled, resampled_subjects
from kinfold.arrays import Flags, Floats, Indices
from kinfold.errors import AnalysisError
from kinfold.estimate.fitting import start_at
from kinfold.estimate.objective import Objective
from kinfold.estimate.restarts import minimise
from kinfold.estimate.starts import observation_counts
from kinfold.parallel import Workers

LEAST_SUBJECTS = 5
_FEW_SUBJECTS, _FEW_REPLICATES = 25, 200
_MOST_FAILED = 0.1


class Refit(TypedDict):
    # Why there are no estimates, or "".
    failure: str
    ofv: float
    values: list[float]
    on_bound: list[bool]
    determined: list[bool]


@dataclass(frozen=True, eq=False)
class Replicates(Findings):
    """`draws` has a row for every replicate, and so has each of these."""

    failures: tuple[str, ...]
    ofvs: Floats
    on_bound: Flags
    undetermined: Flags


@dataclass(frozen=True, eq=False)
class Design:
    anchor: Anchor
    seed: int
    strata: Indices | None

    @property
    def groups(self) -> int:
        return 1 if self.strata is None else len(np.unique(self.strata))


def bootstrap(design: Design, replicates: int, workers: Workers) -> Replicates:
    anchor, refits = design.anchor, workers.map("bootstrap", refit, design, range(1, replicates + 1))
    failures = tuple(each["failure"] for each in refits)
    fitted = np.array([not failure for failure in failures])
    if fitted.sum() < 2:
        raise AnalysisError(f"{(~fitted).sum():,} of {replicates:,} replicates failed: {_reasons(failures)}.")
    values = np.array([each["values"] for each in refits])
    on_bound = np.array([each["on_bound"] for each in refits])
    undetermined = fitted[:, None] & ~(np.array([each["determined"] for each in refits]) | on_bound)
    # What a replicate cannot determine stays near its start, and would pass for precision. But a value
    # that has run off to a plateau belongs to the tail, and without it the interval would be too narrow.
    ran_off = abs(values - anchor.values) > 2 * np.nan_to_num(anchor.errors)
    values[undetermined & ~ran_off] = np.nan
    values[:, ~(anchor.determined | anchor.on_bound)] = np.nan
    limits, errors, biases = _spread(design, values)
    remarks = {
        name: _remark(int(bound), int(vague)) if np.isfinite(error) else "not identifiable"
        for name, bound, vague, error in zip(
            anchor.names, on_bound.sum(0), undetermined.sum(0), errors, strict=True
        )
    }
    return Replicates(
        *(anchor, limits, errors, biases, remarks, values),
        converged=bool((~fitted).mean() <= _MOST_FAILED),
        warnings=(
            *_size_warnings(design, replicates),
            *_outcome_warnings(anchor, failures, on_bound, undetermined),
        ),
        failures=failures,
        ofvs=np.array([each["ofv"] for each in refits]),
        on_bound=on_bound,
        undetermined=undetermined,
    )


def refit(design: Design, replicate: int) -> Refit:
    """From the full fit's estimates, and failing that from the user's initial values."""
    anchor = design.anchor
    events = resampled(anchor.problem.events, design.seed, replicate, design.strata)
    objective = anchor.problem.objective(events)
    cold, count = objective.space.start, len(anchor.names)
    failure = "none of its subjects has an observation"
    # An estimate that lies on a bound or a plateau would hardly leave it.
    starts = (
        (np.where(anchor.determined, anchor.x, cold), cold)
        if observation_counts(objective.engine).any()
        else ()
    )
    for start in starts:
        found = _fitted(anchor.problem.objective(events) if start is cold else objective, start)
        if not isinstance(found, str):
            return found
        failure = found
    return Refit(
        failure=failure,
        ofv=np.nan,
        values=[np.nan] * count,
        on_bound=[False] * count,
        determined=[False] * count,
    )


def _fitted(objective: Objective, start: Floats) -> Refit | str:
    first = start_at(objective, start)
    if first is None or not np.isfinite(first.value):
        return "the model cannot be solved at the initial values"
    descent, known, _ = minimise(objective, first, quiet)
    if not descent.converged:
        return descent.ending.value
    return Refit(
        failure="",
        ofv=float(descent.best.shares.sum()),
        values=objective.space.natural(descent.best.x).free.tolist(),
        on_bound=known.on_bound.tolist(),
        determined=known.determined.tolist(),
    )


def _spread(design: Design, values: Floats) -> tuple[Floats, Floats, Floats]:
    """The limits, errors and biases of `Findings`. NaN is left out."""
    anchor, count = design.anchor, len(design.anchor.problem.events.schedule.subjects)
    samples = (resampled_subjects(count, design.seed, k + 1, design.strata) for k in range(len(values)))
    lower, upper = levels(anchor.values, values, samples, anchor.problem.sampled_subjects, design.groups)
    limits, (errors, means) = np.full((3, values.shape[1]), np.nan), np.full((2, values.shape[1]), np.nan)
    for k, column in enumerate(values.T):
        if len(stated := column[~np.isnan(column)]) > 1:
            # The (n + 1) p-th value: NumPy's default would narrow the interval of a short run.
            limits[:, k] = np.quantile(stated, (lower[k], 0.5, upper[k]), method="weibull")
            errors[k], means[k] = stated.std(ddof=1), stated.mean()
    return limits, errors, means - anchor.values


def _remark(on_bound: int, undetermined: int) -> str:
    counts = ((on_bound, "on a bound"), (undetermined, "undetermined"))
    return ", ".join(f"{count:,} {what}" for count, what in counts if count)


def _reasons(failures: tuple[str, ...]) -> str:
    return "; ".join(f"in {count:,}, {why}" for why, count in Counter(filter(None, failures)).most_common())


def _size_warnings(design: Design, replicates: int) -> Iterator[str]:
    subjects = design.anchor.problem.sampled_subjects
    if subjects < _FEW_SUBJECTS:
        yield (
            f"With {subjects} subjects, bootstrap intervals can be too narrow, above all for SDs of random "
            "effects. Those of profile and sir hold the truth more often."
        )
    if design.strata is not None and 10 * (strata := design.groups) > subjects:
        yield (
            f"Drawing {subjects:,} subjects within {strata:,} strata makes standard errors about "
            f"{1 - np.sqrt(1 - strata / len(design.strata)):.0%} too small."
        )
    if replicates < _FEW_REPLICATES:
        yield f"The limits are rough with {replicates} replicates. Use 1,000 for intervals that you report."


def _outcome_warnings(
    anchor: Anchor, failures: tuple[str, ...], on_bound: Flags, undetermined: Flags
) -> Iterator[str]:
    def counted(flags: Flags) -> str:
        return ", ".join(
            f"{label} in {n:,}" for label, n in zip(anchor.labels, flags.sum(0), strict=True) if n
        )

    if failed := sum(map(bool, failures)):
        yield (
            f"{failed:,} of the {len(failures):,} replicates failed: {_reasons(failures)}. The intervals are "
            "those of the others, and may be too narrow."
        )
    if on_bound.any():
        yield f"Some replicates ended on a bound, and count with that value: {counted(on_bound)}."
    if (vague := undetermined & anchor.determined).any():
        yield (
            f"Some replicates could not determine {counted(vague)}. Such a value counts only if it ran more "
            "than two standard errors off. If few subjects inform it, use --stratify."
        )
