"""Several models at once, against quadrature and the worked infliximab patient."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import kinfold
from tests.analyses.dose.patients import ONE, advised, chart, dosed, infused, kinds

LEVELS, DOSES = [(35.5, 11.0)], (0, 12, 24)


def variant(name, *changes):
    text = ONE
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return kinfold.parse_model(f"model {name}\n{text}")


SLOW = variant("slow")
SWIFT = ("cl_pop = 4 [L/h]", "cl_pop = 6 [L/h]"), ("sd=0.3", "sd=0.15"), ("sd = 0.1", "sd = 0.2")
FAST = variant("fast", *SWIFT)
# The same model in other units.
FAST_IN_DAYS = variant(
    "fast",
    *SWIFT,
    ("time [h]", "time [day]"),
    ("central [mg]", "central [g]"),
    ("conc [mg/L]", "conc [ug/L]"),
)
UNITS = {"TIME": "h", "AMT": "mg", "DV": "mg/L"}


@pytest.fixture(scope="module")
def quadrature():
    """Clearance, volume and weight on a grid for both models, and each model's share."""
    z = ndtri((np.arange(700) + 0.5) / 700)
    parts = []
    for cl_pop, omega, sd in ((4, 0.3, 0.1), (6, 0.15, 0.2)):
        cl, v = (each.ravel() for each in np.meshgrid(cl_pop * np.exp(omega * z), 50 * np.exp(0.2 * z)))
        miss = np.log(11.0 / infused(cl, v, 35.5, DOSES))
        parts.append([cl, v, np.exp(-((miss / sd) ** 2) / 2) / sd])
    cl, v, weight = np.concatenate(parts, axis=1)
    return cl, v, weight / weight.sum(), [part[2].sum() / weight.sum() for part in parts]


def quantiles(values, weight):
    return np.quantile(values, [0.5, 0.025, 0.975], weights=weight, method="inverted_cdf")


@pytest.mark.parametrize("other", [FAST, FAST_IN_DAYS])
def test_doses_come_from_the_mixture_of_the_posteriors(quadrature, other):
    cl, v, weight, shares = quadrature
    targets = ["auc24=400..600", "trough=8..20"]
    result = dosed(chart(LEVELS), SLOW, average_with=other, target=targets, units=UNITS, at="35.5h")
    advice = result.subjects["A"]
    assert list(advice.weights.values()) == pytest.approx(shares, abs=0.002)
    assert min(shares) > 0.2
    for regimen in advice.regimens:
        k, tau = cl / v, regimen.interval
        auc = regimen.daily / cl
        trough = regimen.amount / cl * np.expm1(k) / np.expm1(k * tau)
        within = (abs(auc - 500) <= 100) & (abs(trough - 14) <= 6)
        assert regimen.probability == pytest.approx(weight @ within, abs=0.004)
        assert regimen.above == pytest.approx(weight @ ((auc > 600) | (trough > 20)), abs=0.004)
        if regimen is advice.best:
            assert list(regimen.exposure["trough"].values()) == pytest.approx(
                quantiles(trough, weight), rel=0.01
            )
    now = quantiles(infused(cl, v, 35.5, DOSES), weight)
    assert list(advice.current.concentration.values()) == pytest.approx(now, rel=0.01)
    step = advice.next_dose.path[0]
    end = step.time + advice.best.interval
    after = infused(cl, v, end, DOSES) + infused(cl, v, end, [step.time], step.amount)
    assert step.trough.median == pytest.approx(quantiles(after, weight)[0], rel=0.02)
    course = result.course("A")
    assert np.interp(35.5, course.time, course.patient.median) == pytest.approx(now[0], rel=0.02)
    assert "slow " in repr(result) and result.patients["weight_fast"][0] == advice.weights["fast"]


def test_individual_averages_predictions_and_leaves_parameters_alone(quadrature):
    cl, v, weight, shares = quadrature
    table = chart([*LEVELS, (40, np.nan)])
    options = {"estimates": "posterior", "units": UNITS}
    result = kinfold.individual(SLOW, table, average_with=[FAST_IN_DAYS], **options)
    patient = result.subjects["A"]
    assert list(patient.weights.values()) == pytest.approx(shares, abs=0.002)
    later = quantiles(infused(cl, v, 40, DOSES), weight)
    assert list(patient.predictions[-1].interval.values()) == pytest.approx(later, rel=0.005)
    assert patient.map == kinfold.individual(SLOW, table, **options).subjects["A"].map
    assert result.others["fast"]["A"].map == pytest.approx(
        kinfold.individual(FAST, table, **options).subjects["A"].map, abs=1e-5
    )


@pytest.mark.parametrize(
    ("scheme", "weights", "tolerance", "trough"),
    [
        ("ll", [0.290, 0.132, 0.314, 0.265], 0.002, 2.207),
        ("aic", [0.506, 0.230, 0.202, 0.063], 0.002, 2.273),
        ("marginal", [0.260, 0.225, 0.263, 0.252], 0.01, 2.207),
    ],
)
def test_the_worked_infliximab_patient(scheme, weights, tolerance, trough):
    table = pd.DataFrame(
        {
            "TIME": [0, 14, 42, 98, 98, 154],
            "AMT": [350, 350, 350, 0, 350, 0],
            "DV": [*[None] * 3, 3.0, None, None],
        }
    ).assign(ID=1, AGE=40, WT=70, SEX="male", ALB=40, DISEASE="CD", MTX="no", ADA="no", IMM="no")
    table["DUR"] = (table["AMT"] > 0) / 12
    first, *others = (f"infliximab_{n}" for n in ("passot_2016", "aubourg_2015", "fasanmade_2011", "xu_2012"))
    patient = kinfold.individual(
        first, table, average_with=others, weights=scheme, estimates="map", model_units=True,
        set="infliximab_fasanmade_2011:kappa_cl=0",
    ).subjects["1"]  # fmt: skip
    assert list(patient.weights.values()) == pytest.approx(weights, abs=tolerance)
    assert patient.predictions[-1].map == pytest.approx(trough, abs=0.01)


def test_selection_gives_the_heaviest_models_own_advice():
    table = chart([(35.5, 16.0)])
    selected, alone = advised(table, FAST, average_with=SLOW, weights="select"), advised(table, SLOW)
    assert selected.weights == {"fast": 0, "slow": 1}
    assert [r.probability for r in selected.regimens] == [r.probability for r in alone.regimens]
    assert advised(chart(), FAST, average_with=SLOW, weights="select").weights == {"fast": 0.5, "slow": 0.5}


def test_a_level_that_only_a_weightless_model_doubts_does_not_object():
    narrow = variant("narrow", ("cl_pop = 4", "cl_pop = 1"), ("sd=0.3", "sd=0.02"), ("sd=0.2", "sd=0.02"))
    advice = advised(chart(LEVELS), narrow, average_with=SLOW)
    assert advice.recommended and not kinds(advice)["level"].objects
    assert not advised(chart([(35.5, 1100.0)]), narrow, average_with=SLOW).recommended


def test_every_model_passes_its_own_ranges_and_caveats():
    heavy = variant("heavy", ("range 40 .. 120", "range 90 .. 120"))
    advice = advised(chart(LEVELS), SLOW, average_with=heavy)
    assert not advice.recommended and advice.reason.startswith("Model heavy: WT is 70")
    with pytest.raises(kinfold.InputError, match="--set infliximab_fasanmade_2011:kappa_cl"):
        dosed(chart(), "infliximab_xu_2012", average_with="infliximab_fasanmade_2011")


@pytest.mark.parametrize(
    ("other", "column"),
    [
        (FAST_IN_DAYS, "TIME"),
        (variant("grams", ("central [mg]", "central [g]")), "AMT"),
        (variant("micrograms", ("conc [mg/L]", "conc [ug/L]")), "DV"),
        (variant("pounds", ("WT [kg] range 40 .. 120", "WT [lb]")), "WT"),
    ],
)
def test_a_column_that_the_models_read_in_different_units_is_refused(other, column):
    assert f"--unit {column}=" in advised(chart(LEVELS), SLOW, average_with=other).reason
    with pytest.raises(kinfold.InputError, match=f"--unit {column}="):
        kinfold.individual(SLOW, chart(LEVELS), average_with=other)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SLOW, {"weights": "ll"}, "give --average-with"),
        (SLOW, {"average_with": FAST, "weights": "bic"}, "Choose from marginal"),
        (SLOW, {"average_with": SLOW}, "named slow"),
        ("infliximab_xu_2012", {"average_with": "vancomycin_goti_2018"}, "is for infliximab"),
    ],
)
def test_what_cannot_be_averaged_is_refused(model, options, message):
    with pytest.raises(kinfold.InputError, match=message):
        dosed(chart(), model, **options)


def test_a_saturable_model_mixes_with_a_linear_one():
    saturable = variant("saturable", ("cl / v * central", "cl / v * central / (1 + conc / 200 [mg/L])"))
    asked = {"amounts": "750,1000", "intervals": "12,24"}
    both = advised(chart(LEVELS), SLOW, average_with=saturable, **asked)
    alone = [advised(chart(LEVELS), model, **asked).regimens for model in (SLOW, saturable)]
    expected = np.array([*both.weights.values()]) @ [[r.probability for r in own] for own in alone]
    assert [r.probability for r in both.regimens] == pytest.approx(expected, abs=3e-4)
