"""Forecasts against quadrature and NONMEM, and that they know only what was known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import kinfold
from kinfold import jit
from kinfold.analyses.evaluation import draws
from kinfold.analyses.evaluation.cuts import Rules
from kinfold.analyses.evaluation.forecasts import forecast
from kinfold.data import read_events
from tests.analyses.evaluation.wards import PER_DOSE, UNITS, forecasts, model, ward

ETA = np.linspace(-4, 4, 8001)
NOISES = {
    "lognormal(sd=spread)": lambda f: stats.lognorm(0.2, scale=f),
    "student(df=4, scale=1 [mg/L])": lambda f: stats.t(4, f),
}
MADE = ["forecast", "lower", "upper"]


@pytest.mark.parametrize(
    ("noise", "last", "fallback"),
    [("lognormal(sd=spread)", None, False), ("lognormal(sd=spread)", 1, True), ([*NOISES][1], None, False)],
)
def test_scores_and_intervals_are_those_of_quadrature(noise, last, fallback, monkeypatch):
    if fallback:
        monkeypatch.setattr(draws, "_FEWEST_EFFECTIVE", 1000)
    table = ward(8)
    table.loc[5, "DV"] *= 3
    table = table.assign(CENS=(table.DV < 5).astype(int), DV=table.DV.clip(lower=5))
    assert 0 < table.CENS.sum() < 12
    found = forecasts(table, model(noise=noise), last=last).query("horizon == 1").itertuples()
    for _, rows in table[table.AMT == 0].groupby("ID"):
        rate, likelihoods = 3 * rows.WT.iloc[0] / 70 * np.exp(ETA) / 40, []
        for row, ours in zip(rows.itertuples(), found, strict=False):
            level = sum(12.5 * np.exp(-rate * (row.TIME - dose)) for dose in np.arange(0, row.TIME, 12))
            weights = stats.norm.pdf(ETA, 0, 0.4) * np.prod(likelihoods[-(last or 9) :], 0)
            weights, error = weights / weights.sum(), NOISES[noise](level)
            likelihoods.append(error.cdf(row.DV) if row.CENS else error.pdf(row.DV))
            # 256 draws; the differences between models that matter are of 0.05 over hundreds of levels.
            assert ours.score == pytest.approx(np.log(weights @ likelihoods[-1]), abs=0.05)
            assert ours.forecast == pytest.approx(level[weights.argmax()], rel=3e-3)
            shares = [weights @ error.cdf(end) for end in (ours.lower, ours.upper)]
            assert shares == pytest.approx([0.05, 0.95], abs=0.02)


@pytest.mark.parametrize("changes", [{}, {"between": "linear"}, PER_DOSE])
def test_no_later_row_and_no_other_patient_changes_a_forecast(changes):
    models, random = [model(**changes), model(name="rival", cl=5, **changes)], np.random.default_rng(0)
    table = ward(4, visits=4)
    table["WT"] += random.uniform(-9, 9, len(table))
    own = table[table.ID == 2]
    # The level at 22 h is the last one known. The doses up to the forecast levels stay as they were.
    later = own.assign(WT=own.WT.where(own.TIME <= 22, 110), DV=own.DV.where(own.TIME <= 22, 3 * own.DV))
    added = pd.DataFrame(
        {"ID": 2, "TIME": [48, 60, 61], "AMT": [900, 900, 0], "WT": 50, "DV": [None, None, 4.0]}
    )
    tables = table, own, pd.concat([ward(1, visits=9), later, added])

    def known_by_22(rows):
        made = forecasts(rows, models).query("ID == '2' and levels_used <= 2")
        return made.sort_values(["model", "TIME", "horizon"])

    first, *others = map(known_by_22, tables)
    assert set(first.model) == {"usual", "rival", "averaging", "selection"}
    assert first.TIME.max() == 46
    for other in others:
        assert_allclose(other[MADE], first[MADE], rtol=1e-6)
        assert_allclose(other.score[other.TIME <= 22], first.score[first.TIME <= 22], rtol=1e-6)


def test_a_later_dose_counts_but_a_later_covariate_only_if_known_ahead():
    table = ward(1)
    heavier, larger = (
        table.assign(WT=[70.0] * 4 + [100] * 2),
        table.assign(WT=70.0, AMT=[500, 0] * 2 + [900, 0]),
    )

    def last(rows, **options):
        return forecasts(rows, model(), **options).query("horizon == 1").forecast.iloc[-1]

    usual = last(table.assign(WT=70.0))
    assert last(heavier) == pytest.approx(usual)
    assert last(heavier, known_ahead="wt") < 0.9 * usual < 1.2 * usual < last(larger)


def test_a_covariate_is_not_borrowed_from_a_later_row_to_fill_a_gap():
    table = ward(2)
    table.loc[:2, "WT"] = np.nan
    result = kinfold.evaluate(table, model(), simulations=100)
    assert result.tables["forecasts"].query("ID == '0' and horizon == 1").TIME.tolist() == [34]
    assert any("no forecast of 2 levels" in warning for warning in result.warnings)


def test_levels_drawn_together_are_not_forecast_from_each_other():
    table = ward(1)
    twice = pd.concat([table, table.iloc[[3]]]).sort_index()
    found = forecasts(twice, model()).query("horizon == 1")
    assert found.levels_used.tolist() == [0, 1, 1, 3]
    assert found.score.iloc[1] == pytest.approx(found.score.iloc[2])


def test_units_change_nothing():
    other = model(name="other", time="day", unit="ng/mL")
    found = forecasts(ward(5), [model(), other], units=UNITS, weights="ll").groupby("model")[[*MADE, "score"]]
    assert_allclose(found.get_group("other"), found.get_group("usual"), rtol=1e-6)
    assert_allclose(found.get_group("averaging").score, found.get_group("usual").score, rtol=1e-6)


THOMSON = """
model thomson
covariate WT
covariate CRCL
random eta_cl ~ normal(var=0.0729)
random eta_v1 ~ normal(var=0.0225)
random eta_q ~ normal(var=0.2401)
random eta_v2 ~ normal(var=1.69)
covariance eta_cl, eta_v1 = 0.01
v1 = 0.675 * WT * exp(eta_v1)
q = 2.28 * exp(eta_q)
state central
state tissue
flow central -> out : 2.99 * (1 + 0.0154 * (16.66667 * CRCL - 66)) * exp(eta_cl) / v1 * central
flow central -> tissue : q / v1 * central
flow tissue -> central : q / (0.732 * WT * exp(eta_v2)) * tissue
observe conc = central / v1 ~ normal(sd=sqrt((0.15 * conc)^2 + 1.6^2))
"""


def test_forecasts_are_nonmems_when_later_covariates_are_allowed(shared):
    folder, thomson = shared / "reference/vancomycin_forecast", kinfold.parse_model(THOMSON)
    own = kinfold.evaluate(folder / "data.csv", thomson, known_ahead="all").models["thomson"].forecast
    figures = own.count, own.me, own.absolute_rmse, own.baseline.me, own.baseline.absolute_rmse
    assert figures == pytest.approx((40, -0.056, 3.074, -0.953, 3.784), abs=1e-3)

    events = read_events(folder / "data.csv", thomson.needs, scored=True)
    made, _ = forecast(thomson, events, jit.Machine(), Rules(known_ahead={"WT", "CRCL"}, reach=4), 1)
    ours = events.frame.iloc[made.row][["ID", "TIME"]].astype(int).assign(N_USED=made.used, point=made.point)
    both = ours.merge(pd.read_csv(folder / "expected.csv"))
    assert len(both) == 150
    assert_allclose(both.point, both.IPRED, rtol=1e-3)
