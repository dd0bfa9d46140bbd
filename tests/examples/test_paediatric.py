"""The paediatric example against closed forms, and a few replicates against a separate implementation's."""

import functools
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import kinfold
from kinfold import jit
from kinfold.analyses.selection.study.replicate import simulated
from kinfold.analyses.selection.trials import Case
from kinfold.api.studies.file import read_study
from kinfold.api.studies.sections import open_study
from kinfold.data import read_events
from kinfold.simulation import simulate_typical

STUDY = Path(__file__).parents[2] / "examples/paediatric/study.toml"
TARGETS = {"A": "12.5 kg", "B": "35 kg"}


@functools.cache
def settings():
    plan = read_study(open_study(STUDY), ["3", "4", "power"])
    return {(each.names[0], each.names[2]): each for each in plan.settings}


def test_the_typical_child():
    setting = settings()["3", "A"]
    cohort = {"WT": np.array([14.2]), "AGE": np.array([3.0]), "SEX": np.array(["girl"])}
    _, events = simulated(setting.truth, setting.design, cohort, 0)
    levels = simulate_typical(setting.truth, events, jit.Machine(1)).predictions[0, 1:]
    assert levels[[0, 1, 4, 7]] == approx([2.06573, 2.23894, 0.877308, 0.0570677], rel=1e-5)
    assert np.trapezoid([levels[-1], *levels], events.schedule.time) == approx(8.67248, rel=1e-5)
    arm = setting.arms["power"]
    assert arm.gauges["35 kg"].auc(arm.plan.carrier.with_values({"cl_pop": 13.8}))[0] == approx(
        8.69565, rel=1e-5
    )


@pytest.mark.parametrize(("scenario", "clearances"), [("3", (12.702, 24.828)), ("4", (11.398, 53.515))])
def test_true_clearances(scenario, clearances):
    aucs = settings()[scenario, "A"].true_aucs
    assert [120 / aucs[name] for name in TARGETS.values()] == approx(clearances, rel=1e-4)


@pytest.mark.parametrize(
    ("scenario", "group", "target", "clearance", "exponent", "kept", "swapped"),
    [
        ("3", "A", "B", 12.7, 0.941, 0.741, 1.955),
        ("3", "C", "B", 13.6, 0.767, 0.913, 1.826),
        ("3", "C", "A", 13.6, 0.767, 1.030, 0.934),
        ("4", "A", "B", 10.7, 1.31, 1.296, 5.001),
        ("4", "C", "B", 13.7, 1.60, 0.920, 3.906),
        ("4", "C", "A", 13.7, 1.60, 1.020, 0.832),
    ],
)
def test_ratios_from_the_papers_estimates(scenario, group, target, clearance, exponent, kept, swapped):
    setting, name = settings()[scenario, group], TARGETS[target]
    arm, frame = setting.arms["power"], setting.design.frame(setting.cohort.draw(np.random.default_rng(0)))
    case = Case(
        arm.plan,
        read_events(frame.assign(DV=1 - frame.EVID), arm.plan.needs, setting.design.reading, scored=True),
    )
    model = case.model(arm.plan.kept).with_values({"cl_pop": clearance, "cl_WT_power": exponent})
    gauge = arm.gauges[name]
    ratios = [
        gauge.auc(each)[0] / setting.true_aucs[name] for each in (model, gauge.recentred(arm.plan, model))
    ]
    assert ratios == approx([kept, swapped], abs=0.002)


@functools.cache
def tables():
    return kinfold.study(STUDY, replicates=100, only=["3", "A", "power", "fixed"], threads=1).tables


def test_a_hundred_small_studies():
    """Within 3.5 Monte Carlo errors of what the separate implementation found in 500."""
    exponent = tables()["parameters"].query("parameter == 'cl_WT_power'").iloc[0]
    assert (exponent.true, exponent.n) == (approx(0.65), 100)
    assert (exponent["mean"], exponent.sd) == (approx(0.67, abs=0.2), approx(0.53, abs=0.14))
    typical = tables()["parameters"].query("parameter == 'cl_pop'").set_index("analysis").true
    # With the exponent fixed at a wrong value, no typical clearance is the true one.
    assert typical["power"] == approx(12.702, rel=1e-4) and math.isnan(typical["fixed"])
    rows = tables()["exposure"].set_index(["analysis", "target", "mistaken_recentring"])
    far, near = (rows.loc["power", name, False] for name in ("35 kg", "12.5 kg"))
    assert (far.outside, far.within, far.coverage) == (1, approx(0.31, abs=0.18), approx(0.88, abs=0.12))
    assert near.outside < 0.1 and near.within > 0.97 and 4.3 < far.width < 6.6
    assert 1.8 < rows["median"]["power", "35 kg", True] < 2.05
    assert rows["median"]["fixed", "35 kg", False] == approx(0.89, abs=0.03)


def test_an_auc_and_its_error_follow_from_the_estimates():
    estimates = tables()["estimates"].query("analysis == 'power' and parameter == 'cl_pop'")
    at_centre = tables()["ratios"].query(
        "analysis == 'power' and target == '12.5 kg' and not mistaken_recentring"
    )
    assert at_centre.auc.to_numpy() == approx(120 / estimates.estimate.to_numpy(), rel=1e-7)
    assert at_centre.log_se.to_numpy() == approx((estimates.se / estimates.estimate).to_numpy(), rel=1e-5)


def test_a_search_and_a_prior():
    found = kinfold.study(STUDY, replicates=6, only=["4", "C", "search", "prior", "35 kg"], threads=1)
    kept = {row["relation"]: row["kept"] for row in found.scenarios["4"]["selection"]}
    assert kept["cl:WT:power"] == 1 and kept["cl:SEX:categorical"] < 0.5
    exponents = found.tables["parameters"].query("parameter == 'cl_WT_power'").set_index("analysis")["mean"]
    assert 0.75 < exponents["prior"] < exponents["search"] - 0.08
    assert "Outside what the study saw" in found._report()


def test_an_analysis_in_other_units_gives_the_same_ratios(tmp_path):
    shutil.copytree(STUDY.parent, tmp_path, dirs_exist_ok=True)
    base = tmp_path / "base.kin"
    base.write_text(
        base.read_text().replace("time [h]", "time [day]\ncovariate WT [lb]").replace("[mg/L]", "[ng/mL]")
    )
    other = kinfold.study(tmp_path / "study.toml", replicates=2, only=["3", "A", "power"], threads=1).tables
    own = tables()["ratios"].query("analysis == 'power' and replicate <= 2")
    assert other["ratios"].ratio.tolist() == approx(own.ratio.tolist(), rel=5e-3)
