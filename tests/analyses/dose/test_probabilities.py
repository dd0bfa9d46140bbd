import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import lognorm, norm

import kinfold
from kinfold.analyses.dosing.decisions import Exposures, judged, most_probable
from kinfold.analyses.dosing.records import Target
from kinfold.analyses.dosing.screening import FEW, Screen
from tests.analyses.dose.patients import MODEL, ONE, advised, chart, infused, kinds

# The accuracy that the documentation states.
GOOD = 0.005
FIRST_VISIT = pd.DataFrame({"ID": ["A"], "TIME": [0], "WT": [70], "OCC": [1]})

ORAL = """
time [h]
param ka = 1.2
param delay = 1
random eta ~ normal(sd=0.3)
state depot
state central
dose depot : lag=delay, bioavailability=0.7
flow depot -> central : ka * depot
flow central -> out : 4 * exp(eta) / 30 * central
observe conc = central / 30 ~ lognormal(sd=0.1)
"""
SATURABLE = """
time [h]
random eta ~ normal(sd=0.3)
state central
flow central -> out : 20 * exp(eta) * conc / (5 + conc)
observe conc = central / 50 ~ lognormal(sd=0.1)
"""


def shares(regimen):
    return [regimen.probability, regimen.below, regimen.above]


@pytest.mark.parametrize(
    "target",
    [
        {"auc24": (400, 600)},
        {"trough": (None, 20)},
        {"auc24": (400, None), "trough": (8, 20), "peak": (None, 40)},
    ],
)
def test_probabilities_match_quadrature(target):
    axis = np.linspace(-5, 5, 700)
    a, b = (each.ravel() for each in np.meshgrid(axis, axis))
    # Turned, so that no target's edge runs along the grid.
    a, b = 0.8 * a + 0.6 * b, 0.8 * b - 0.6 * a
    cl, v = 4 * np.exp(0.3 * a), 50 * np.exp(0.2 * b)
    weights = np.exp(-(a**2 + b**2 + (np.log(infused(cl, v, 35, (0, 12, 24)) / 9) / 0.1) ** 2) / 2)
    weights /= weights.sum()
    for regimen in advised(chart([(35, 9)]), target=target, amounts="500..2000:500").regimens:
        k, interval = cl / v, regimen.interval
        peak = regimen.amount / cl * np.expm1(-k) / np.expm1(-k * interval)
        exact = {"auc24": regimen.daily / cl, "peak": peak, "trough": peak * np.exp(-k * (interval - 1))}
        low = {name: exact[name] < (ends[0] or 0) for name, ends in target.items()}
        high = {name: exact[name] > (ends[1] or np.inf) for name, ends in target.items()}
        above = np.any(list(high.values()), 0)
        below = np.any(list(low.values()), 0) & ~above
        assert shares(regimen) == pytest.approx(
            [weights @ x for x in (~above & ~below, below, above)], abs=GOOD
        )
        for name in target:
            assert shares(regimen.targets[name])[1:] == pytest.approx(
                [weights @ low[name], weights @ high[name]], abs=GOOD
            )
        for name, values in exact.items():
            reached = [weights @ (values < end) for end in regimen.exposure[name].values()]
            assert reached == pytest.approx([0.5, 0.025, 0.975], abs=GOOD if name in target else 2 * GOOD)


def test_the_isavuconazole_patient_of_the_paper():
    model = kinfold.parse_model("""
        time [h]
        random eta_cl ~ normal(sd=0.461)
        random eta_vp ~ normal(sd=0.444)
        state central
        state deep
        flow central -> out : 2.73 * exp(eta_cl) * conc
        flow central -> deep : 37.4 * (conc - deep / (468 * exp(eta_vp)))
        observe conc = central / 57.6 ~ normal(sd=0.205 * conc)
    """)
    table = chart([(195, 2)], [*range(0, 48, 8), *range(48, 193, 24)], 200)
    advice = advised(table, model, target="auc24=80..125", amounts=[362.4, 413, 421.6], intervals=24)
    assert [each.probability for each in advice.regimens] == pytest.approx([0.434, 0.459, 0.459], abs=GOOD)
    assert not advice.recommended and advice.next_dose is None and "No candidate" in advice.reason
    assert (advice.current.amount, advice.current.interval) == (200, 24)


def test_a_coming_occasion_is_drawn_anew():
    text = ONE.replace("exp(eta_cl)", "exp(eta_cl + kappa)") + "random kappa ~ normal(sd=0.2) per OCC"
    # The level under an even infusion gives log CL on this occasion, with a normal error.
    table = pd.DataFrame(
        {"ID": "A", "TIME": 0, "AMT": [0, None], "RATE": [80, None], "SS": [1, None], "DV": [None, 26]}
    ).assign(WT=70, OCC=1)
    gain = 0.09 / (0.09 + 0.04 + 0.01)
    log_cl = norm(np.log(4) + gain * np.log(20 / 26), np.sqrt(0.09 * (1 - gain) + 0.04))
    advice = advised(table, kinfold.parse_model(text), infusion=1)
    for regimen in advice.regimens:
        below, above = log_cl.sf(np.log(regimen.daily / 400)), log_cl.cdf(np.log(regimen.daily / 600))
        assert shares(regimen)[1:] == pytest.approx([below, above], abs=GOOD)
    assert advice.current.daily == 80 * 24


@pytest.mark.parametrize("lag", [0, 1.5, 14])
def test_oral_exposures_with_lag_and_bioavailability(lag):
    model, values = kinfold.parse_model(ORAL), {"eta": 0, "delay": lag}
    advice = advised(FIRST_VISIT, model, target="peak=5..10", amounts=300, intervals=[6, 12, 48], set=values)
    for regimen in advice.regimens:
        k, interval = 4 / 30, regimen.interval
        times = np.append(np.linspace(0, interval, 100_000), -lag % interval)
        curve = (
            7
            * 1.2
            / (1.2 - k)
            * sum(s * np.exp(-r * times) / -np.expm1(-r * interval) for s, r in ((1, k), (-1, 1.2)))
        )
        assert regimen.exposure["auc24"].median == pytest.approx(0.7 * regimen.daily / 4, rel=1e-8)
        assert regimen.exposure["trough"].median == pytest.approx(curve[-1], rel=1e-8)
        assert regimen.exposure["peak"].median == pytest.approx(curve.max(), rel=5e-4)
    assert advice.into == "depot" and "route" not in kinds(advice)


def test_a_modelled_duration_and_lag_that_vary():
    text = ONE.replace("flow", "dose central : duration=3 [h] * exp(eta_v), lag=1 [h] * exp(2 * eta_v)\nflow")
    model = kinfold.parse_model(text.replace("50 [L] * exp(eta_v)", "50 [L]"))
    advice = advised(FIRST_VISIT, model, target="peak=..29.5", amounts=1000, intervals=12, set="eta_cl=0")
    length = 3 * np.exp(0.2 * norm.ppf((np.arange(20_000) + 0.5) / 20_000))
    peak = 250 / length * np.expm1(-0.08 * length) / np.expm1(-0.08 * 12)
    assert advice.best.probability == pytest.approx((peak < 29.5).mean(), abs=GOOD)
    assert advice.infusion is None


def test_saturable_elimination_counts_no_steady_state_as_above():
    model = kinfold.parse_model(SATURABLE)
    result = kinfold.dose(
        model, FIRST_VISIT, target="auc24=240..", amounts=[300, 480, 5000], intervals=24, infusion=24
    )
    for regimen in result.subjects["A"].regimens:
        # Under an even infusion the level is 5 R / (Vmax - R), which is 10 where Vmax is 1.5 R.
        above, under = norm.cdf(np.log(regimen.amount / 24 * np.array([1, 1.5]) / 20) / 0.3)
        assert shares(regimen) == pytest.approx([under - above, 1 - under, above], abs=GOOD)
    assert result.to_dict()["subjects"]["A"]["regimens"][2]["exposure"]["peak"]["median"] is None


def test_a_saturable_model_with_occasions_matches_its_closed_form():
    text = SATURABLE.replace("(eta)", "(eta + kappa)") + "random kappa ~ normal(sd=0.3) per OCC"
    options = {"target": "trough=5..20", "amounts": "200..700:100", "intervals": 24, "infusion": 24}
    for regimen in advised(FIRST_VISIT, kinfold.parse_model(text), **options).regimens:
        rate, vmax = regimen.amount / 24, lognorm(0.3 * np.sqrt(2), scale=20)
        assert shares(regimen)[1:] == pytest.approx([vmax.sf(2 * rate), vmax.cdf(1.25 * rate)], abs=GOOD)
        lowest = regimen.exposure["trough"].lower
        assert vmax.sf(rate + 5 * rate / lowest) == pytest.approx(0.025, abs=2 * GOOD)


def test_screening_finds_a_tail_that_the_few_have_missed():
    effects = np.random.default_rng(1).normal(size=(8192, 2))
    effects[FEW] = effects[FEW].clip(-2.3, 2.3)
    values = np.exp(0.3 * effects[:, 0])
    _, near = Screen(effects)(values[FEW], Target(0.49, 2.05))
    assert near[(values < 0.49) | (values > 2.05)].all() and near.mean() < 0.1


def test_screening_puts_draws_on_the_right_side_of_a_target():
    effects = np.random.default_rng(1).normal(size=(8192, 3))
    smooth = np.exp(effects @ [0.2, 0.3, -0.1]) + 0.1 * np.sin(effects[:, 0])
    rough = np.exp(np.sin(5 * effects).sum(1))
    for values, most_solved in ((smooth, 0.25), (np.where(smooth > 1.3, np.inf, smooth), 0.25), (rough, 1)):
        for target in (Target(0.8, 1.2), Target(0.8, np.inf)):
            guessed, near = Screen(effects)(values[FEW], target)
            wrong = [(guessed < end) != (values < end) for end in target.values()]
            assert (np.any(wrong, 0) & ~near).mean() < GOOD / 5 and near.mean() <= most_solved


def test_saturable_exposures_match_repeated_dosing():
    options = {"target": "trough=5..20", "amounts": 180, "intervals": 12, "infusion": 0, "set": "eta=0"}
    exposure, trough = advised(FIRST_VISIT, kinfold.parse_model(SATURABLE), **options).best.exposure, 10.0
    for _ in range(150):
        cycle = solve_ivp(
            lambda _, y: [-0.4 * y[0] / (5 + y[0]), y[0]], (0, 12), [trough + 3.6, 0], rtol=1e-10, atol=1e-12
        )
        trough, area = cycle.y[:, -1]
    assert [each.median for each in exposure.values()] == pytest.approx(
        [2 * area, trough + 3.6, trough], rel=1e-4
    )


def test_a_baseline_is_not_scaled_with_the_dose():
    model = kinfold.parse_model(ONE.replace("= central / v ~", "= central / v + 2 [mg/L] ~"))
    for regimen in advised(
        FIRST_VISIT, model, amounts=[500, 900], infusion=1, set=["eta_cl=0", "eta_v=0"]
    ).regimens:
        assert regimen.exposure["auc24"].median == pytest.approx(regimen.daily / 4 + 48, rel=1e-7)


def test_the_area_is_in_hours_whatever_the_model_counts_in():
    model = kinfold.parse_model(ONE.replace("time [h]", "time [day]"))
    by_day, by_hour = (advised(FIRST_VISIT, m, intervals="12h", infusion="1h") for m in (model, MODEL))
    assert by_day.best.interval == 0.5 and by_day.best.daily == by_hour.best.daily
    assert shares(by_day.best) == pytest.approx(shares(by_hour.best))


def test_decisions_agree_with_counting():
    generator = np.random.default_rng(1)
    values, weights = generator.lognormal(size=(3, 2, 300)), generator.dirichlet(np.ones(300))
    values[:, 1, :20] = np.inf
    row, scale = generator.integers(0, 2, 12), generator.lognormal(size=12)
    exposures, targets = (
        Exposures(values, row, scale, weights),
        {"peak": Target(0.5, np.inf), "trough": Target(0.3, 3)},
    )
    for k, regimen in enumerate(judged(exposures, targets, scale, np.ones(12), 24)):
        _, peak, trough = exposures.of(k)
        assert regimen.probability == pytest.approx(
            weights @ ((peak >= 0.5) & (trough >= 0.3) & (trough <= 3))
        )
        assert regimen.above == pytest.approx(weights @ (trough > 3))
        assert regimen.targets["peak"].above == pytest.approx(weights @ np.isinf(peak))


def test_ties_go_to_the_lower_daily_dose_and_then_the_present_interval():
    advice = advised(chart(), target="auc24=1..100000")
    assert (advice.best.amount, advice.best.interval, advice.best.probability) == (250, 24, 1)
    equal = [each for each in advised(chart()).regimens if each.daily == 1500]
    assert [most_probable(equal, interval).amount for interval in (24, 12, None)] == [1500, 750, 500]


def test_an_open_target_names_the_lowest_dose_that_is_probable_enough():
    advice = advised(chart(), target="auc24=400..", min_probability=0.9, max_change=10)
    assert (
        advice.lowest.daily
        == min(r.daily for r in advice.regimens if r.probability >= 0.9)
        < advice.best.daily
    )
    assert "open_target" in kinds(advice)
