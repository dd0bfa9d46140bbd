from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import kinfold
from kinfold.analyses.dosing import members
from tests.analyses.dose.patients import MODEL, ONE, advised, chart, chart_of, dosed, infused, kinds

DOSES = (0, 12, 24)


@pytest.mark.parametrize(
    ("slip", "cause"), [(10, "factor_10"), (1000, "factor_1000"), (0.001, "factor_1000")]
)
def test_a_slip_of_unit_is_named(slip, cause):
    advice = advised(chart([(26, 25 * slip), (35.5, 11)]))
    (guard,) = (each for each in advice.guards if each.kind == "level")
    assert guard.details["explanations"][0] == cause and "row 5" in guard.message
    assert not advice.recommended and guard.message in advice.reason and advice.next_dose is None


def test_a_trough_that_was_drawn_during_the_infusion_is_named():
    doses = (0, 24, 48)
    guard = kinds(advised(chart([(23.9, 1.5), (36, 6), (47.9, 19)], doses)))["level"]
    assert guard.details["explanations"][-1] == "infusion" and guard.details["value"] == 19
    assert not kinds(advised(chart([(24.5, 20)])))["level_in_infusion"].objects


def test_tails_match_the_closed_form():
    # Under an even infusion, log level is normal: 0.3 between patients and 0.1 between samples.
    table = pd.DataFrame({"ID": "A", "TIME": 0, "AMT": 0, "RATE": [80, 0, 0], "SS": [1, 0, 0], "WT": 70})
    details = kinds(advised(table.assign(DV=[None, 20, 20 * np.exp(0.45)]), infusion=1))["level"].details
    assert details["prior_tail"] == pytest.approx(2 * norm.sf(0.45 / np.sqrt(0.1)), rel=0.03)
    assert details["leave_one_out_tail"] == pytest.approx(2 * norm.sf(0.45 / np.sqrt(0.019)), rel=0.1)


def test_censored_levels_are_judged_by_their_side():
    below = [chart([(26, limit)]).assign(CENS=[0, 0, 0, 1]) for limit in (1, 500)]
    assert ["level" in kinds(advised(table)) for table in below] == [True, False]


def test_patients_of_the_model_seldom_raise_an_alarm():
    generator, tables = np.random.default_rng(1), []
    for subject in range(100):
        cl, v = np.array([4, 50]) * generator.lognormal(0, [0.3, 0.2])
        levels = [(t, infused(cl, v, t, DOSES) * generator.lognormal(0, 0.1)) for t in (26, 35.5)]
        tables.append(chart(levels, subject=subject))
    subjects = dosed(pd.concat(tables), intervals=12).subjects.values()
    assert sum(any(guard.objects for guard in each.guards) for each in subjects) <= 3


def test_a_fall_is_judged_against_what_the_patient_has_lately_had():
    table = chart_of(4, amount=4000)
    assert [advised(table, at=at).recommended for at in (36, 48)] == [False, True]


def test_a_large_change_objects_until_it_is_allowed():
    table = chart_of(4, amount=250)
    assert kinds(advised(table))["change"].details["ratio"] == 4 and not advised(table).recommended
    allowed = advised(table, max_change=4)
    assert allowed.recommended and {"change", "rate"} <= kinds(allowed).keys()


@pytest.mark.parametrize(
    ("model", "weight", "name"),
    [
        (MODEL, 39, "WT"),
        (MODEL, 118, "cl"),
        (kinfold.parse_model(ONE + 'seen "WT" range 50 .. 65'), 70, "WT"),
    ],
)
def test_no_recommendation_outside_the_ranges_unless_asked(model, weight, name, tmp_path):
    table = chart_of(4 * weight / 70, WT=weight)
    refused = advised(table, model)
    assert not refused.recommended and refused.reason.startswith(name) and "--extrapolate" in refused.reason
    result = dosed(table, model, extrapolate=True, out=tmp_path)
    assert result.subjects["A"].recommended and result.subjects["A"].extrapolated
    assert result.provenance.options["extrapolate"]
    assert "Recommended by extrapolation" in (tmp_path / "report.html").read_text()


def test_too_few_effective_draws_object(monkeypatch):
    real = members.posterior_of
    monkeypatch.setattr(members, "posterior_of", lambda *given: replace(real(*given), effective_size=900))
    assert "900 effective draws" in advised(chart_of(4)).reason


def test_warnings_leave_the_recommendation_standing():
    assert kinds(advised(chart_of(4), amounts=[500, 850], intervals=12))["edge"].details["side"] == "highest"
    assert "residual_error" in kinds(advised(chart_of(4), set="sd=0.5"))
    table = chart_of(4, tuple(range(0, 120, 12)))
    advice = advised(table.assign(WT=np.where(table.TIME <= 12, 70, np.nan)))
    assert advice.recommended and "stale" in kinds(advice)
    assert (advice.covariates["WT"].age, advice.covariates["WT"].unchanged) == (107.5, 119.5)


def test_an_infused_drug_is_never_quietly_a_bolus():
    assert kinds(advised(chart([(0, np.nan)], doses=())))["route"].objects
    advice = advised(chart().assign(DUR=[2, 2, 0]))
    assert advice.infusion == 2 and "route" in kinds(advice)
    assert advised(chart().rename(columns={"DUR": "RATE"}).assign(RATE=400)).infusion == 2.5


@pytest.mark.parametrize(("target", "end"), [("auc24=400..", "an upper"), ("trough=..20", "a lower")])
def test_a_target_with_one_end_does_not_choose_the_extreme_dose(target, end):
    advice = advised(chart(), target=target, max_change=100)
    assert not advice.recommended and advice.next_dose is None
    assert f"Give {end} limit" in advice.reason
    assert advised(chart(), target=target, amounts=1000, intervals=12, min_probability=0.3).recommended


def test_probabilities_next_to_one_are_ties():
    advice = advised(chart([(35.5, 11.0)]), target="peak=20..", amounts="500..5000:50", intervals=12)
    assert advice.best.probability == 1
    assert not [r for r in advice.regimens if 0.9999 < r.probability < 1]


def test_an_improbable_regimen_that_is_allowed_still_meets_the_change_guard():
    advice = advised(chart(amount=500), amounts=2700, intervals=12, min_probability=0)
    assert 0 < advice.best.probability < 0.01
    assert kinds(advice)["change"].objects


@pytest.mark.parametrize("amounts", [(1000, 10000, 1000), (100, 1000, 1000), (10000,)])
def test_a_dose_with_a_slipped_decimal_point_is_named(amounts):
    table = chart(doses=(0, 12, 24)[: len(amounts)]).assign(AMT=amounts)
    assert kinds(advised(table))["dose"].details["amount"] in (100, 10000)
    assert "dose" not in kinds(advised(chart().assign(AMT=(3000, 1000, 1000))))


def test_a_covariate_on_the_move_is_named():
    assert kinds(advised(chart(WT=[100, 90, 60])))["unstable"].details == {
        "name": "WT",
        "from": 100,
        "to": 60,
    }
    assert "unstable" not in kinds(advised(chart(WT=[80, 75, 70])))


def test_covariates_are_shown_in_the_tables_unit():
    result = dosed(chart(WT=[300, 300, 154.5]), units="WT=lb")
    advice = result.subjects["A"]
    weight, guards = advice.covariates["WT"], kinds(advice)
    assert (weight.table_value, weight.table_unit, weight.unit) == (154.5, "lb", "kg")
    assert weight.value == pytest.approx(154.5 * 0.45359237)
    assert (
        "WT 154.5 lb = 70.08 kg (new)" in repr(result)
        and "from 300 to 154.5 lb" in guards["unstable"].message
    )
    assert "WT was 300, outside the model's range of 88.18 to 264.6 lb." in advice.reason
    assert advised(chart()).covariates["WT"].table_unit is None


def test_the_next_sample_does_not_repeat_the_last_level():
    table = chart([(35.5, 12.0)])
    advice = advised(
        table, target="trough=8..16", amounts=1000, intervals=12, set={"sd": 0.5}, min_probability=0.1
    )
    assert advice.next_sample.time > advice.next_dose.time


def test_a_running_infusion_that_is_too_much_is_named():
    table = chart([(30, 40.0)], doses=(0, 24), amount=3000)
    result = dosed(table.assign(DUR=table["DUR"] * 24), intervals=24)
    advice = result.subjects["A"]
    assert kinds(advice)["running"].details["left"] == 18
    assert advice.next_dose.time >= 48 and "still to run" in repr(result)


def test_a_dose_that_is_charted_twice_is_named():
    assert "charted twice" in kinds(advised(chart(doses=(0, 12, 12, 24))))["dose"].message


def test_a_baseline_below_the_limit_changes_nothing():
    table = chart_of(4)
    baseline = pd.DataFrame({"ID": ["A"], "TIME": [-1.0], "DV": ["<1"], "WT": [70.0]})
    advice = advised(pd.concat([baseline, table], ignore_index=True))
    assert advice.recommended and "level" not in kinds(advice)
    assert advice.best.probability == pytest.approx(advised(table).best.probability, abs=0.002)


def test_a_model_without_a_unit_of_time_is_said_to_be_in_hours():
    model = kinfold.parse_model(
        "random eta ~ normal(sd=0.3)\nstate a\nflow a -> out : 0.08 * exp(eta) * a\n"
        "observe conc = a / 50 ~ normal(sd=1)"
    )
    assert any("taken to be in hours" in each for each in dosed(chart(), model).warnings)
