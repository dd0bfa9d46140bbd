"""The reduced model's file, for models and tables of many forms.

`lump` itself checks each file against its search, so a call that returns has passed that test too.
"""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from typer.testing import CliRunner

import kinfold
from kinfold import catalog
from kinfold.analyses.pbpk.lumping import reducing
from kinfold.cli.commands import app
from kinfold.errors import AnalysisError, InputError
from kinfold.model import parse_model, read_model
from tests.analyses.lumping.models import (
    CONSTRAINTS,
    DOSE,
    GRID,
    SCHEME,
    course,
    merged,
    value_of,
    whole_body,
)

FULL = parse_model(whole_body())
TIMES = [0.5, 1, 2, 4, 8, 12, 24]
BOLUS = pd.DataFrame([{"ID": 1, "TIME": 0, "AMT": 100, "WT": 70}])
THREE = """
time [h]
covariate WT [kg]
param cl = 5 [L/h] > 0 ~ lognormal(median=5, cv=0.2)
param v1 = 10 [L] > 0 ~ lognormal(median=10, cv=0.2)
param v2 = 20 [L] > 0 ~ lognormal(median=20, cv=0.2)
param v3 = 31000 [mL] > 0 ~ normal(mean=31000, sd=3000)
q2 = 4 [L/h] * WT / 70 [kg]
q3 = 100 [mL/min] * WT / 70 [kg]
state plasma [mg]
state a [mg]
state b [mg]
observe conc [mg/L] = plasma / v1 ~ lognormal(sd=0.1)
"""
FLOWS = """
flow plasma -> out : cl * conc
flow plasma -> a : q2 / v1 * plasma
flow a -> plasma : q2 / v2 * a
flow plasma -> b : q3 / v1 * plasma
flow b -> plasma : q3 / v3 * b
"""
FORMS = {
    "flows": FLOWS,
    "exchanges": """
        flow plasma -> out : cl * conc
        flow plasma -> a : q2 * (conc - a / v2)
        flow b -> plasma : -(conc - b / v3) * q3
    """,
    "derivatives": """
        plasma' = -(cl + q2 + q3) * conc + q2 * a / v2 + b * q3 / v3
        a' = q2 * (conc - a / v2)
        b' = q3 * conc - q3 * b / v3
    """,
    "rate constants": """
        k21 = q2 / v2
        k31 = q3 / v3
        plasma' = k21 * a + k31 * b - (cl + q2 + q3) / v1 * plasma
        a' = q2 / v1 * plasma - k21 * a
        b' = q3 / v1 * plasma - k31 * b
    """,
}


def lumped(text, data=BOLUS, **options):
    return kinfold.lump(parse_model(text), data, **{"times": TIMES, "draws": 20, **options})


def curve(model, data=BOLUS, name="conc"):
    return course(model, data, TIMES, name)


def free(model):
    return {parameter.name for parameter in model.parameters if not parameter.fixed}


@pytest.mark.parametrize("form", FORMS)
def test_any_way_of_writing_three_compartments_gives_the_two_with_summed_volumes(form):
    result = lumped(THREE + FORMS[form], states=2)
    two = parse_model(
        THREE + FLOWS.split("flow plasma -> b")[0].replace("q2", "(q2 + q3)").replace("v2", "(v2 + v3)")
    )
    assert result.lumps == {"plasma": ["plasma"], "a_b": ["a", "b"]} and not result.warnings
    for data in (BOLUS, BOLUS.assign(WT=20)):
        assert curve(result.model, data) == approx(curve(two, data), rel=1e-9)
    assert free(result.model) == {"cl", "v1", "k_a_b"}
    rate = result.rates["k_a_b"]
    assert [rate.median, rate.cv] == approx([10 / 51, np.hypot(4, 3) / 51], rel=1e-3)


def test_the_lumped_rate_is_the_efflux_and_can_be_ordered():
    model = lumped(THREE + FLOWS, states=2).model
    changed = parse_model(model.to_text() + "order efflux_a_b < efflux_plasma").with_values({"k_a_b": 0.5})
    two = THREE + FLOWS.split("flow plasma -> b")[0].replace("q2 / v2", "0.5 [1/h]").replace(
        "q2", "(q2 + q3)"
    )
    assert curve(changed) == approx(curve(parse_model(two)), rel=1e-9)


def test_an_observed_lump_keeps_its_volume_free():
    result = lumped(THREE + FLOWS, merge="fast=plasma,a")
    assert free(result.model) == {"cl", "v1", "v2", "v3"} and not result.rates
    assert curve(result.model) == approx(curve(result.model, name="fast") / 30)


def test_without_capacities_shares_are_frozen_and_keep_each_auc():
    text = """
        param k12 = 0.4 > 0
        param k21 = 0.2 > 0
        param k13 = 0.6 > 0
        param k31 = 0.25 > 0
        state x
        state a
        state b
        x' = k21 * a + k31 * b - (k12 + k13 + 0.5) * x
        a' = k12 * x - k21 * a
        b' = k13 * x - k31 * b
        observe x ~ normal(sd=1)
    """
    result = lumped(text, states=2)
    assert (
        result.rates["k_a_b"].median == approx(1 / (2 + 2.4), rel=1e-5) and result.rates["k_a_b"].cv is None
    )
    assert curve(result.model, name="a") / curve(result.model, name="b") == approx(2 / 2.4, rel=1e-5)
    assert [w.split()[:3] for w in result.warnings] == [["The", "members", "of"], ["k12,", "k13", "stay"]]


def test_a_shared_parameter_stays_out_of_the_rates_prior_and_still_acts():
    text = (
        THREE
        + FLOWS.replace("q2", "s * q2").replace("q3", "s * q3")
        + "param s = 1 ~ lognormal(median=1, cv=1)"
    )
    result = lumped(text, states=2)
    rate = result.rates["k_a_b"]
    assert (rate.shared, rate.cv) == (["s"], approx(5 / 51, rel=1e-3)) and "shares s" in result.warnings[0]
    assert value_of(result.model.with_values({"s": 2}), "efflux_a_b", BOLUS) == approx(20 / 51)
    with pytest.raises(InputError, match="depends on s, which allometry"):
        lumped(text, states=2, lumped_rates="allometry")


def test_allometry_finds_the_weight_under_any_usual_name():
    text = (THREE + FLOWS).replace("WT", "TBW") + "covariate FAT [kg]"
    result = lumped(text, BOLUS.assign(TBW=70, FAT=20), states=2, lumped_rates="allometry")
    assert "(TBW / 70" in result.model.to_text()


def test_a_wide_prior_is_said_to_be_poorly_summarised():
    result = lumped(THREE.replace("20, cv=0.2", "20, cv=2") + FLOWS, states=2)
    assert any("poor summary" in warning for warning in result.warnings)


def test_effects_doses_starts_noise_and_ranges_carry_over():
    more = """
        random eta_cl ~ normal(sd=0.3) on cl
        random eta_2 ~ normal(sd=0.2) on v2
        correlation eta_cl, eta_2 = 0.5
        prior eta_cl ~ halfnormal(sd=1)
        order v2 < v3
        order v1 < big
        big = 50 [L]
        tissue [mg/L] = a / 3 [L] range 0 .. 1000
        state gut1 [mg] = 2 [mg]
        state gut2 [mg] = 3 [mg] * WT / 70 [kg]
        dose gut1 : lag=20 [min], bioavailability=0.8
        dose gut2 : lag=20 [min], bioavailability=0.8
        flow gut1 -> plasma : gut1 / 1 [h]
        flow gut2 -> plasma : gut2 / 1 [h]
    """
    full = parse_model(THREE + FLOWS + more)
    rows = pd.DataFrame(
        {"ID": 1, "TIME": [0, 3], "AMT": 100, "CMT": [4, 5], "SS": [1, 0], "II": [12, 0], "WT": 80}
    )
    result = kinfold.lump(full, rows, only_together="gut1,gut2", states=3, times=TIMES, draws=20)
    model = result.model
    assert list(result.lumps) == ["plasma", "a_b", "gut1_gut2"]
    assert (model.effects, model.correlations, model.ranges) == (full.effects, full.correlations, full.ranges)
    assert [order.larger for order in model.orders] == ["big"] and "'order v2 < v3' is left out" in repr(
        result
    )
    for data in (rows, rows.assign(SS=0, II=0), rows.assign(CMT=["gut2", "gut1"])):
        assert curve(model, data)[3:] == approx(curve(full, data)[3:], rel=2e-3)
    varied = [
        kinfold.simulate(each, rows, times=TIMES, replicates=3).table.DV.dropna() for each in (model, full)
    ]
    assert varied[0].to_numpy() == approx(varied[1].to_numpy(), rel=0.02)


def test_states_with_other_units_or_dose_lines_never_merge():
    for unlike in (THREE.replace("b [mg]", "b [ug]"), THREE + "dose b : lag=1 [h]"):
        with pytest.raises(InputError, match="No two states"):
            lumped(unlike + FLOWS)
        with pytest.raises(InputError, match="differ in unit or in their dose lines"):
            lumped(unlike + FLOWS, merge="both=a,b")


@pytest.mark.parametrize("inverse", ["weighted", "moore-penrose"])
def test_a_lump_may_be_eliminated_saturably_and_drive_an_effect(inverse):
    more = """
        flow a -> out : 1 [mg/h] * a / (a + v2 * 2 [mg/L])
        state effect [%] = 100 [%]
        effect' = (100 [%] - effect * (1 + b / v3 / 1 [mg/L])) / 5 [h]
        observe effect ~ normal(sd=1 [%])
    """
    result = lumped(THREE + FLOWS + more, merge="tissue=a,b", inverse=inverse)
    assert set(result.outputs) == {"conc", "effect"} and not result.rates
    assert result.error == max(each.error for each in result.outputs.values())


def test_a_lump_with_two_ways_out_scales_both_and_leaves_clearance_free():
    scheme = {"portal": ["liver", "gut", "spleen"], "blood": ["lung", "artery"]}
    result = kinfold.lump(FULL, DOSE, merge=scheme, times=GRID, draws=20)
    assert "clint" in free(result.model) and "not at one concentration" in repr(result)
    slower = result.model.with_values({"k_portal": result.rates["k_portal"].median / 3})
    areas = [
        kinfold.simulate(model, DOSE, typical=True, exposure="0..500").exposure.AUC.iloc[0]
        for model in (FULL, result.model, slower)
    ]
    assert areas == approx([1811.1] * 3, rel=1e-4)


def test_rates_follow_physiology_or_allometry_from_the_reference_subject():
    study = pd.concat([DOSE.assign(ID=k, WT=weight) for k, weight in enumerate([50, 80, 110])])
    for rates, power in (("physiology", 0.81 - 1), ("allometry", -0.25)):
        result = kinfold.lump(FULL, study, merge=SCHEME, lumped_rates=rates, times=GRID, draws=20)
        assert result.reference == {"WT": 80} and "WT = 80 kg" in result.model.to_text()
        expected = result.rates["k_tissues"].median * (20 / 80) ** power
        assert value_of(result.model, "efflux_tissues", DOSE.assign(WT=20)) == approx(expected)
        assert "(50 .. 110)" in kinfold.simulate(result.model, DOSE.assign(WT=20)).warnings[0]


def test_the_real_study_is_a_scenario():
    study = catalog.model_path("mavoglurant").parents[1] / "nlmixr2data" / "mavoglurant.csv"
    result = kinfold.lump("mavoglurant_pbpk", study, states=7, **CONSTRAINTS)
    assert (result.judged_on["subjects"], result.judged_on["draws"]) == (120, 1000) and not result.removed
    assert "use adult_by_weight(weight=WT)" in result.model.to_text()
    assert "k_brain" in result.model.nodes_by_name and "k_heart" not in result.model.nodes_by_name


def test_a_module_with_states_stays_unless_its_states_merge():
    text = whole_body() + "use oral_absorption(into=liver, peff=0.72 [cm/h])\n"
    oral = DOSE.assign(CMT=17, RATE=0)
    kept = lumped(text, oral, merge=SCHEME)
    assert "use oral_absorption" in kept.model.to_text() and kept.error < 0.01
    opened = lumped(text, oral, merge=SCHEME | {"late": ["intestine_6", "intestine_7"]})
    assert "use oral_absorption" not in opened.model.to_text() and opened.error < 0.02


def test_a_reduced_model_can_be_lumped_again():
    first = kinfold.lump(FULL, DOSE, merge=SCHEME, times=GRID, draws=1)
    second = kinfold.lump(first.model, DOSE.assign(CMT=15), merge="fast=tissues,brain", times=GRID, draws=1)
    assert second.rates["k_fast"].replaces == ["kb_brain", "k_tissues"] and second.error < 0.01


def test_a_file_that_differs_from_the_search_is_an_error(monkeypatch):
    """The trap in reading a Moore-Penrose model: the raw row of G z halves the concentration."""
    text_of = reducing.text_of
    monkeypatch.setattr(
        reducing, "text_of", lambda *given: text_of(*given).replace("v_vein * c_central", "central / 3")
    )
    with pytest.raises(AnalysisError, match="does not reproduce the search"):
        kinfold.lump(FULL, DOSE, merge=SCHEME, inverse="moore-penrose", times=GRID, draws=1)


def test_the_command_writes_a_folder(tmp_path, monkeypatch):
    (tmp_path / "three.kin").write_text('model "<b>three</b>"' + THREE + FLOWS)
    BOLUS.to_csv(tmp_path / "dose.csv", index=False)
    arguments = (
        "three.kin dose.csv --only-together plasma,a,b --times 1..24:1 --draws 30 --json --out reduced"
    )
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke(app, f"lump {arguments}")
    assert run.exit_code == 0
    result, folder = json.loads(run.stdout), tmp_path / "reduced"
    assert merged(result["groups"]) == merged([["a", "b"]]) and 0 < result["error"] < 0.01
    assert [size["states"] for size in result["sizes"]] == [1, 2]
    assert len(read_model(folder / "reduced.kin").states) == 2
    assert set(pd.read_csv(folder / "courses.csv").name) == {"conc", "plasma", "a_b"}
    page = (folder / "report.html").read_text()
    assert "<b>three" not in page and "Error against size" in page and "k_a_b" in page
