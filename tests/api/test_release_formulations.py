"""From a real run of `release` to `simulate` and `dose`, against closed forms and the draws themselves."""

import numpy as np
import pandas as pd
import pytest

import kinfold
from benchmarks.release import DAY, LINEAR, first_order_levels, table
from kinfold import InputError, parse_model, release
from kinfold.model import Uncertainty

DAILY = pd.DataFrame({"ID": [1], "TIME": 0, "AMT": 100, "SS": 1, "II": 24, "DV": None})
ENDS = [0.025, 0.5, 0.975]
# Of 100 mg that are all absorbed.
AREA = 50


def study(extents, ka=1.0, first=0):
    return pd.concat(
        table(DAY, extent * first_order_levels(DAY, ka), 100, subject)
        for subject, extent in enumerate(extents, first)
    )


def exposure(model, replicates=1000, **options):
    return kinfold.simulate(model, DAILY, replicates=replicates, exposure="0..24h", **options).exposure


def dosed_area(model):
    advice = kinfold.dose(model, DAILY, target="auc24=30..60", amounts=[100], intervals=[24])
    area = advice.subjects["1"].regimens[0].exposure["auc24"]
    return np.array([area.lower, area.median, area.upper])


def log_sd(ends):
    return np.log(ends[2] / ends[0]) / 3.92


def test_the_folder_gives_the_band_of_the_draws(tmp_path):
    result = release(LINEAR, study([0.8]), out=tmp_path / "out")
    (estimate,) = result._estimates.values()
    ages, hours = np.linspace(0, 24, 961), np.arange(25.0)
    since = (hours[:, None] - ages[1:] + 0.0125) % 24
    levels = 10 * np.diff(estimate.fractions(ages)) @ np.exp(-0.2 * since.T) / -np.expm1(-4.8)
    direct = np.quantile([AREA * estimate.fractions(ages[-1:])[:, 0], levels[:, 0]], ENDS, axis=1)
    found = exposure(tmp_path / "out", uncertainty=True, typical=True)
    assert np.quantile(found.AUC, ENDS) == pytest.approx(direct[:, 0], rel=0.01)
    assert np.quantile(found.TROUGH, ENDS) == pytest.approx(direct[:, 1], rel=0.05)
    assert dosed_area(result) == pytest.approx(direct[:, 0], rel=0.01)


@pytest.mark.parametrize("by", [None, "WT"])
def test_a_new_patient_varies_as_the_subjects_did(by):
    logs = np.linspace(-1, 1, 6)
    curve = release(LINEAR, study(0.5 * np.exp(0.3 * logs / logs.std(ddof=1))), by=by).formulation()
    assert [effect.sd for effect in curve.effects] == pytest.approx([0.3], rel=0.03)
    typical = np.quantile(exposure(curve, uncertainty=True, typical=True).AUC, ENDS)
    # Student's interval for the mean of six.
    assert typical == pytest.approx(AREA / 2 * np.exp(np.array([-1, 0, 1]) * 2.571 * 0.3 / 6**0.5), rel=0.04)


def test_an_error_in_the_clearance_cancels_in_the_exposure():
    model = LINEAR.with_estimates(
        {}, {}, {}, Uncertainty(("noise", "v"), np.array([[1e-4, 5e-3], [5e-3, 1]]))
    )
    result = release(model, study([0.5, 0.5]))
    assert log_sd([result.subjects["0"].bioavailability[end] for end in ("lower", "median", "upper")]) > 0.09
    # The levels were measured, whatever the volume. Drawn apart, it would be 0.14.
    assert 0.015 < log_sd(np.quantile(exposure(result, uncertainty=True, typical=True).AUC, ENDS)) < 0.035
    assert 0.015 < log_sd(dosed_area(result)) < 0.035


def test_the_subjects_own_dispositions_average_out():
    model = parse_model(LINEAR.to_text() + "random eta ~ normal(sd=0.3) on v")
    curve = release(model, study([0.3, 0.3]))._curves[""]
    assert np.log(curve.fractions[:, -1]).std() == pytest.approx(0.3 / 2**0.5, rel=0.2)


def test_release_goes_on_after_the_last_level():
    # 30% of it is still to come.
    result = release(LINEAR, study([0.6], ka=0.05), set={"noise": 0.03})
    lower, median, upper = np.quantile(exposure(result, uncertainty=True, typical=True).AUC, ENDS)
    assert lower < 0.6 * AREA < upper
    assert median == pytest.approx(0.6 * AREA, rel=0.06)
    assert any("extrapolated" in each for each in result.warnings)


def crossover(**columns):
    parts = [study([0.9, 0.8]).assign(FORM="fast"), study([0.6, 0.5], ka=0.4).assign(FORM="slow")]
    rows = pd.concat([parts[0], parts[1].assign(TIME=parts[1].TIME + 168)]).sort_values("ID", kind="stable")
    return rows.assign(EVID=4 * (rows.AMT > 0)).assign(**columns)


def test_each_period_of_a_crossover_has_its_own_input(tmp_path):
    result = release(LINEAR, crossover(), by="FORM", out=tmp_path / "out")
    found = {key: each.bioavailability.median for key, each in result.subjects.items()}
    expected = {"0 (period 1)": 0.9, "0 (period 2)": 0.6, "1 (period 1)": 0.8, "1 (period 2)": 0.5}
    assert found == pytest.approx(expected, rel=0.03)
    assert result.groups["slow"].t50.median == pytest.approx(np.log(2) / 0.4, rel=0.05)
    assert kinfold.read_model(tmp_path / "out/formulation.kin").name.endswith("_only_FORM_fast")
    for given, message in ((tmp_path / "out", "formulation_2.kin for slow"), (result, "fast, slow")):
        with pytest.raises(InputError, match=message):
            kinfold.simulate(given, DAILY)


def test_different_products_are_never_averaged():
    for rows in (crossover(), crossover().drop(columns="FORM")):
        with pytest.raises(InputError, match="No formulation is made"):
            release(LINEAR, rows, posterior=False).formulation()
    with pytest.raises(InputError, match="EVID 4"):
        release(LINEAR, crossover().drop(columns="EVID"))


def test_a_form_is_one_whatever_its_case_or_spaces():
    rows = study([0.9, 0.8, 0.7]).assign(FORM=lambda rows: np.take(["Tablet", "tablet ", "TABLET"], rows.ID))
    result = release(LINEAR, rows, by="FORM", posterior=False)
    assert {name: each.subjects for name, each in result.groups.items()} == {"Tablet": ["0", "1", "2"]}
    assert result.formulation("tablet") == result.formulation()
    assert release(LINEAR, rows, posterior=False).formulation()


def test_a_sample_before_the_reset_is_no_period():
    rows = pd.concat([pd.DataFrame({"ID": [0], "TIME": 0, "AMT": 0, "DV": 0}), study([1])])
    assert list(release(LINEAR, rows.assign(EVID=4 * (rows.AMT > 0)), posterior=False).subjects) == ["0"]


def test_doses_in_mg_serve_an_input_in_moles_per_kg():
    model = parse_model("""
    time [h]
    input u [umol/kg/h]
    state central [umol/kg]
    central' = u - 0.2 [1/h] * central
    observe conc [uM] = central / 0.125 [L/kg] ~ lognormal(sd=0.1) molar_mass 250 [g/mol]
    """)
    # 10 L, as in `LINEAR`.
    rows = study([0.7]).assign(WT=80 / 0.45359237)
    options = {"units": {"AMT": "mg", "DV": "mg/L", "WT": "lb"}}
    result = release(model, rows, posterior=False, **options)
    assert result.subjects["0"].bioavailability.median == pytest.approx(0.7, rel=0.02)
    assert result.units["amount"] == "mg"
    assert kinfold.check(model, rows, **options).doses == 1
    area = kinfold.simulate(result, DAILY.assign(WT=80), typical=True, exposure="0..24h").exposure.AUC
    assert area[0] == pytest.approx(0.7 * AREA * 4, rel=0.02)
