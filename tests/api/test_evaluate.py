"""`evaluate` as a hospital meets it, and `fit --prior-from`."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import kinfold
from kinfold import InputError
from kinfold.analyses.evaluation.appraisal import ExternalChecks
from kinfold.cli.commands import app
from kinfold.data import read_events
from kinfold.diagnostics.fitted import Fitted
from kinfold.engine import Engine
from tests.analyses.evaluation.wards import UNITS, model, ward

FAST = model(name="fast", cl=7)
UNKNOWN = model(name="vague", more='unknown eta_cl "not published"')


def evaluate(table, models, **options):
    return kinfold.evaluate(table, models, **{"simulations": 100} | options)


def test_the_true_model_is_advised_and_its_twin_is_tied():
    result = evaluate(ward(60), [FAST, model(), model(name="twin", cl=3.03)], target="5..10")
    assert result.ranking[2] == "fast"
    assert set(result.tied) == set(result.adequate) == {"usual", "twin"}
    assert result.conclusion.startswith(f"Use {result.ranking[0]}:")
    assert f"cannot tell {result.ranking[1]} from" in result.conclusion
    fast = result.models["fast"]
    assert fast.population.me < 0 < fast.population.mpe
    assert fast.npde.mean > 0.5
    assert fast.npde.p_value < 0.02
    rows = result.tables["forecasts"].query("model == 'fast' and horizon == 1 and levels_used > 0")
    assert fast.forecast.decisions.share == np.mean(
        np.digitize(rows.DV, [5, 10]) == np.digitize(rows.forecast, [5, 10])
    )
    assert fast.forecast.coverage.share == rows.DV.between(rows.lower, rows.upper).mean()


def test_none_is_adequate_until_estimated_anew(tmp_path):
    result = evaluate(ward(60), FAST, reestimate="best", out=tmp_path / "local.kin")
    assert result.conclusion.startswith("No model is shown to be adequate")
    local, method = kinfold.read_model(tmp_path / "local.kin"), result.methods["reestimated"]
    assert (result.ranking, result.adequate, local.name) == (["fast"], [], "fast_local")
    assert local.parameters[0].value == pytest.approx(3, rel=0.15)
    assert method.forecast.adequate
    assert method.standing.difference_interval[0] > 0


def test_a_patients_own_levels_do_not_reach_the_model_that_forecasts_them():
    table = ward(12)
    changed = table.assign(DV=table.DV.where(table.ID != 3, 2 * table.DV))
    before, after = (
        evaluate(each, FAST, reestimate="fast")
        .tables["forecasts"]
        .query("model == 'reestimated' and levels_used == 0")
        for each in (table, changed)
    )
    same = np.isclose(before.forecast, after.forecast, rtol=1e-6)
    assert same[before.ID == "3"].all()
    assert same.sum() <= 3


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (30, 1)])
def test_too_few_levels_give_no_advice(size, tmp_path):
    result = evaluate(ward(*size), [model(), model(name="twin", cl=3.1)], target="5..", out=tmp_path / "out")
    assert result.conclusion.startswith("There are too few levels")
    assert result.models["usual"].forecast.adequate is None


def test_models_that_lack_something_do_not_stop_the_rest():
    needy = model(name="needy", more="covariate ALB [g/L]")
    options = {"columns": {"ALB": "ALBUMIN"}, "units": {"ALB": "g/dL"}}
    result = evaluate(ward(), [needy, UNKNOWN, model()], **options)
    assert result.ranking == ["usual"]
    assert "ALBUMIN" in result.not_evaluable["needy"]
    vague = result.models["vague"]
    assert vague.population == result.models["usual"].population
    assert (vague.individual, vague.npde, vague.forecast) == (None, None, None)
    assert "--set vague:eta_cl=SD" in vague.reason
    result = evaluate(ward().assign(ALBUMIN=4), [needy, UNKNOWN], set="vague:eta_cl=0.4", **options)
    assert (len(result.tied), result.warnings) == (2, [])


def test_population_predictions_alone_are_a_result(tmp_path):
    result = evaluate(ward(), UNKNOWN, out=tmp_path / "out")
    assert result.ranking == []
    assert result.conclusion.startswith("No model could be ranked")


def test_a_model_without_random_effects_is_ranked():
    result = evaluate(ward(), [model(), model(name="rigid")], set="rigid:eta_cl=0")
    assert result.ranking == ["usual", "rigid"]


def test_within_range_scores_each_on_its_own_and_ranks_on_the_common():
    table, models = ward(), [model(), model(name="heavy", lightest=60)]
    light = table[table.WT < 60].ID.nunique()
    everyone, within = (evaluate(table, models, within_range=flag) for flag in (False, True))
    assert dict(everyone.models["heavy"].outside_range) == {"patients": light, "by": {"WT": light}}
    assert [own.patients for own in everyone.models.values()] == [30, 30]
    assert (within.models["usual"].patients, within.models["heavy"].patients) == (30, 30 - light)
    assert {own.patients for own in within.scores.values()} == {30 - light}
    alone = evaluate(table[table.WT >= 60], models[1]).models["heavy"]
    assert within.models["heavy"].npde.mean == pytest.approx(alone.npde.mean)
    assert within.models["heavy"].forecast.score == pytest.approx(alone.forecast.score)


def test_subgroups_find_where_a_model_fails():
    table = ward(60).assign(SITE=lambda rows: np.where(rows.ID < 48, "a", "b"))
    table["DV"] *= np.where(table.SITE == "b", 3, 1)
    result = evaluate(table, model(), by=["site", "WT"])
    groups = result.models["usual"].subgroups
    assert (groups["site"]["a"].forecast.adequate, groups["site"]["b"].forecast.adequate) == (True, False)
    assert sum(group.population.patients for group in groups["WT"].values()) == 60
    assert result.tables["vpc"].query("group == 'site b' and axis == 'tad'").samples.tolist() == [36] * 3


@pytest.mark.parametrize("limit", [0, 8])
def test_the_calibrated_p_value_is_uniform_under_the_true_model(limit):
    truth, found = model(), []
    for seed in range(10, 50):
        table = ward(10, seed=seed)
        table = table.assign(CENS=(limit > table.DV).astype(int), DV=table.DV.clip(lower=limit))
        events = read_events(table, truth.needs, scored=True)
        fitted = Fitted(truth, Engine(truth.equations, events.schedule), events, np.zeros((10, 1)))
        found.append(ExternalChecks(fitted, 100 + seed, 100).calibrated_npde["conc"].p_value)
    assert evaluate(table, truth, seed=100 + seed).models["usual"].npde.p_value == found[-1]
    # Three standard errors of a uniform's mean.
    assert np.mean(found) == pytest.approx(0.5, abs=0.137)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([model(), model()], {}, "Two of the models are named usual"),
        ([model(), model(name="days", time="day")], {}, "states no unit for TIME"),
        ([model(), model(name="nano", unit="ng/mL")], {}, "states no unit for DV"),
        ([model(), FAST], {"set": "cl_pop=2"}, "MODEL:NAME=VALUE"),
        ([model(), FAST], {"set": "fast:cl=2"}, "--set for fast"),
        ([model(), FAST], {"units": {"WIEGHT": "lb"}}, "no column WIEGHT"),
        ("infliximab_xu_2012", {}, "no column AGE"),
        ([], {}, "1 to 50 models"),
        (model(lightest=110), {"within_range": True}, "No patient is within"),
        (model(), {"by": "SITE"}, "no such column"),
        (model(), {"target": "7..3"}, "not a range"),
        (model(), {"known_ahead": "AGE"}, "no covariate"),
        (model(), {"last": 0}, "--last"),
        (UNKNOWN, {"reestimate": "vague"}, "can be ranked"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(ward(3), models, **options)


def test_the_command_writes_a_folder_whatever_the_threads(tmp_path):
    ward(12).assign(SITE="<b>x").to_csv(data := tmp_path / "ward.csv", index=False)
    for own in (model(), FAST):
        (tmp_path / f"{own.name}.kin").write_text(own.to_text())
    words = ["evaluate", data, tmp_path / "usual.kin", tmp_path / "fast.kin", "--by=SITE", "--json"]
    first, second = (
        CliRunner().invoke(app, [*map(str, words), *more]).stdout
        for more in (["--threads=1"], ["--threads=3", f"--out={tmp_path / 'out'}"])
    )
    assert first == second
    own = json.loads(first)["models"]["usual"]
    assert all({"me", "mpe", "rmse"} <= own[key].keys() for key in ("population", "individual", "forecast"))
    page = (tmp_path / "out/report.html").read_text()
    assert "SITE &lt;b&gt;x" in page
    assert "<b>x" not in page


def test_a_target_may_have_a_unit():
    assert evaluate(ward(3), model(), units=UNITS, target="500..1500 ng/mL").target == pytest.approx(
        (0.5, 1.5)
    )


def test_an_earlier_fit_as_prior_is_like_pooling_the_studies():
    first, second = ward(40), ward(40, truth=model(cl=4), seed=6)
    earlier, alone = kinfold.fit(model(), first), kinfold.fit(model(), second)
    later = kinfold.fit(model(), second, prior_from=earlier)
    logs, precisions = np.transpose(
        [
            (np.log(own.value), (own.value / own.se) ** 2)
            for own in (f.parameters["cl_pop"] for f in (earlier, alone))
        ]
    )
    assert np.log(later.parameters["cl_pop"].value) == pytest.approx(
        np.average(logs, weights=precisions), abs=0.03
    )
    assert later.parameters["cl_pop"].se < alone.parameters["cl_pop"].se
    assert any("no prior to eta_cl" in warning for warning in later.warnings)
    with pytest.raises(InputError, match="standard errors"):
        kinfold.fit(model(), second, prior_from=model())


def test_blanks_before_the_first_dose_do_not_make_a_model_inadequate():
    table, additive = ward(), model(noise="normal(sd=sqrt((0.2 [mg/L])^2 + (spread * conc)^2))")
    blanks = table.groupby("ID").head(1).assign(AMT=0, DV=0.1)
    assert evaluate(pd.concat([blanks, table]).sort_index(kind="stable"), additive).adequate == ["usual"]
