"""The visual predictive check: percentiles of the data in bins of time, against those of simulations."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Schedule
from kinfold.data.runs import latest
from kinfold.data.schedule import Observations
from kinfold.diagnostics.bins import bin_starts
from kinfold.diagnostics.definitions import logarithm_factor
from kinfold.diagnostics.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd

Axis = Literal["time", "tad"]
Correction = Literal["none", "ratio", "difference", "dose"]

# fmt: off
COLUMNS = [
    "endpoint", "axis", "correction", "first", "middle", "last", "samples", "statistic", "limit",
    "observed", "observed_least", "observed_most", "simulated_lower", "simulated", "simulated_upper",
]
# fmt: on


@dataclass(frozen=True)
class Style:
    # The percentile below the median, which another mirrors above it.
    outer: int = 5
    # The share of the simulations that a band holds.
    band: float = 0.95
    # Whether values are divided by the latest dose.
    by_dose: bool = False

    @property
    def percentiles(self) -> dict[str, float]:
        return {f"p{percent}": percent / 100 for percent in (self.outer, 50, 100 - self.outer)}


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """One endpoint against one time axis, in the model's units."""

    endpoint: int
    axis: Axis
    correction: Correction
    # One row per bin and statistic.
    table: "pd.DataFrame"
    # The samples in the check, and their values or limits after the correction.
    samples: Indices
    values: Floats
    # The endpoint's samples that precede any dose (on the `tad` axis) or that cannot be corrected.
    left_out: int

    @property
    def percentiles(self) -> "pd.DataFrame":
        """The rows of `table` that are not about censoring."""
        return self.table[self.table["limit"].isna()]

    @property
    def tally(self) -> tuple[int, int]:
        """How many observed percentiles lie outside their band, and how many can be judged."""
        outside = outside_band(self.percentiles)
        return int(outside.sum()), int((outside | self.percentiles["observed"].notna()).sum())


def outside_band(table: "pd.DataFrame") -> "pd.Series[bool]":
    too_low = table["observed_most"] < table["simulated_lower"]
    return too_low | (table["observed_least"] > table["simulated_upper"])


def predictive_checks(
    fitted: Fitted, simulated: Floats, style: Style, stratum: Flags | bool = True
) -> Iterator[PredictiveCheck]:
    """`simulated` has the shape (samples, replicates). A stratum of the samples has bins of its own."""
    schedule, by_dose = fitted.events.schedule, style.by_dose
    steps = schedule.observations.step
    time, after_dose = schedule.time[steps], fitted.events.time_after_dose[steps]
    reference = _latest_amounts(schedule)[steps] if by_dose else fitted.at_samples(fitted.typical)
    for position, endpoint in enumerate(fitted.engine.equations.endpoints):
        own = np.flatnonzero((schedule.observations.endpoint == position) & stratum).astype(np.int32)
        axes: dict[Axis, Floats] = {"time": time}
        if tad_differs(time[own], after_dose[own]):
            axes["tad"] = after_dose
        logarithm = logarithm_factor(fitted.engine.equations, endpoint.prediction)
        for axis, times in axes.items():
            correction: Correction = "none"
            usable = np.isfinite(times[own])
            if by_dose:
                correction = "dose"
            # A bin of time after dose mixes first doses with later ones, even under one regimen.
            elif axis == "tad" or _regimens_differ(schedule):
                correction = "difference" if logarithm or (reference[own] < 0).any() else "ratio"
            if correction != "none":
                usable &= np.isfinite(reference[own]) if correction == "difference" else reference[own] > 0
            samples = own[usable][np.argsort(times[own][usable], kind="stable")]
            if len(samples):
                rows, values = _summarise(
                    fitted, samples, times, reference, simulated, correction, logarithm, style
                )
                table = _table(rows, fitted.model.endpoints[position].name, axis, correction)
                yield PredictiveCheck(
                    position, axis, correction, table, samples, values, len(own) - len(samples)
                )


def inside_own_interval(observations: Observations, simulated: Floats) -> Floats:
    """Per sample: 1 if it lies within the central 90% of its simulations, else 0.

    A censored sample counts by the share of its range that does, since leaving it out would bias the rest.
    """
    least, most = observations.intervals()
    first, last = (simulated < least[:, None]).mean(axis=1), (simulated <= most[:, None]).mean(axis=1)
    low, high = 0.05, 0.95
    overlap, width = np.clip(last, low, high) - np.clip(first, low, high), last - first
    inside: Floats = ((low <= first) & (first <= high)).astype(float)
    return np.asarray(np.divide(overlap, width, out=inside, where=width > 0))


def _latest_amounts(schedule: Schedule) -> Floats:
    """Per step, the period's latest dose of more than 0; 0 before the first."""
    amounts = np.append(schedule.doses.amount, 0)[schedule.dose]
    return np.asarray(amounts[latest((amounts > 0) | (schedule.reset == 1))])


def tad_differs(time: Floats, after_dose: Floats) -> bool:
    """Whether time after dose orders the samples otherwise than time does."""
    dosed_at = (time - after_dose)[np.isfinite(after_dose)]
    return bool(len(dosed_at) and np.ptp(dosed_at) > 1e-9 * np.abs(time).max())


def _regimens_differ(schedule: Schedule) -> bool:
    """Whether subjects, or a subject's periods, get different doses, or get them at different times."""
    steps = np.flatnonzero(schedule.dose >= 0)
    period = np.cumsum(schedule.reset) - 1
    sampled = np.unique(period[schedule.observations.step])
    steps = steps[np.isin(period[steps], sampled)]
    if not len(steps):
        return False
    if len(np.unique(period[steps])) < len(sampled):
        return True
    doses, entries = schedule.doses, schedule.dose[steps]
    parts = (doses.state, doses.amount, doses.rate, doses.duration, doses.steady * doses.interval)
    regimens = np.column_stack([schedule.time[steps], *(part[entries] for part in parts)])
    # Each period's k-th dose is compared with the first k-th dose of the table.
    number = np.arange(len(steps)) - period[steps].searchsorted(period[steps])
    return bool((regimens != regimens[np.unique(number, return_index=True)[1][number]]).any())


def _summarise(
    fitted: Fitted,
    samples: Indices,
    times: Floats,
    reference: Floats,
    simulated: Floats,
    correction: Correction,
    logarithm: float | None,
    style: Style,
) -> tuple[list[dict[str, Any]], Floats]:
    observations = fitted.events.schedule.observations
    value, side = observations.value, observations.censoring
    least, most = observations.intervals()
    # Against the strictest limit every sample is known to be in or out, whichever assay it had.
    limits = {
        sign: float(sign * np.max(sign * value[samples][side[samples] == sign]))
        for sign in (1, -1)
        if (side[samples] == sign).any()
    }
    rows, shown = [], []
    for start, stop in itertools.pairwise([*bin_starts(times[samples]), len(samples)]):
        members = samples[start:stop]
        raw = np.column_stack([value[members], least[members], most[members], simulated[members]])
        values = corrected(raw, reference[members], correction, logarithm)
        shown.append(values[:, 0].copy())
        first, middle, last = np.quantile(times[members], [0, 0.5, 1])
        where = {"first": first, "middle": middle, "last": last, "samples": len(members)}
        found = _percentiles(values[:, 1:].T, style)
        for name, row in zip(style.percentiles, found.T, strict=True):
            rows.append(where | _statistic(name, row[0], row[1], row[2:], style))
        for sign, limit in limits.items():
            beyond = sign * raw < sign * limit
            share = float(np.mean(beyond[:, 0] | (side[members] == sign)))
            name = "below" if sign > 0 else "above"
            rows.append(
                where | _statistic(name, share, share, beyond[:, 3:].mean(axis=0), style) | {"limit": limit}
            )
    return rows, np.concatenate(shown)


def corrected(
    values: Floats, reference: Floats, correction: Correction, logarithm: float | None = None
) -> Floats:
    """One bin's values, a row per sample, moved to the bin's median PRED (Bergstrand and others 2011).

    `reference` is each sample's PRED, or for `dose` its dose. `logarithm` is as `logarithm_factor` gives it.
    """
    if correction == "dose":
        return values - logarithm * np.log(reference)[:, None] if logarithm else values / reference[:, None]
    if correction == "ratio":
        return values * (np.median(reference) / reference)[:, None]
    return values + (np.median(reference) - reference)[:, None] if correction == "difference" else values


def _percentiles(values: Floats, style: Style) -> Floats:
    """Of each row, interpolated linearly. NumPy's own would turn an infinite end into NaN."""
    ordered = np.sort(values, axis=1)
    place = np.array(list(style.percentiles.values())) * (values.shape[1] - 1)
    low, high = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    with np.errstate(invalid="ignore"):
        return np.where(low == high, low, low * (1 - place % 1) + high * (place % 1))


def _statistic(name: str, least: float, most: float, simulated: Floats, style: Style) -> dict[str, Any]:
    """Censored samples leave an observed percentile known only to lie between `least` and `most`."""
    lower, median, upper = np.quantile(simulated, 0.5 + style.band * np.array([-0.5, 0, 0.5]))
    return {
        "statistic": name,
        "observed": least if least == most else np.nan,
        "observed_least": least,
        "observed_most": most,
        "simulated_lower": lower,
        "simulated": median,
        "simulated_upper": upper,
    }


def _table(rows: list[dict[str, Any]], endpoint: str, axis: Axis, correction: Correction) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=COLUMNS).assign(endpoint=endpoint, axis=axis, correction=correction)
