import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import kinfold
from kinfold import InputError
from tests.analyses.selection.children import MODEL, A, C, study

PHENOBARBITAL = """
param cl = 0.005 > 0
param v = 1 > 0
param b = 0.2 > 0
random eta_cl ~ normal(var=0.1)
random eta_v ~ normal(var=0.1) on v
state central
flow central -> out : cl * exp(eta_cl) / v * central
observe conc = central / v ~ normal(sd=b * conc)
"""
ASKED = {"on": "cl", "try_": "WT,AGE,SEX", "threads": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("covariates") / "search"


@pytest.fixture(scope="module")
def wide(folder):
    return kinfold.covariates(MODEL, study(C, 0.65, 0), **ASKED, bootstrap=12, out=folder)


def test_weight_on_clearance_and_volume_of_phenobarbital(shared):
    model, data = kinfold.parse_model(PHENOBARBITAL), shared / "data/pheno_sd.csv"
    found = kinfold.covariates(model, data, on="cl,v", try_="WT,APGR", threads=1)
    assert {(each.parameter, each.covariate) for each in found.selected} == {("cl", "WT"), ("v", "WT")}
    for name in ("cl_WT_power", "v_WT_power"):
        assert abs(found.parameters[name].value - 1) < 2 * found.parameters[name].se
    omegas = {f"eta_{row.parameter}": row.omega for row in found.precision}
    assert omegas == pytest.approx({name: effect.sd for name, effect in found.random.items()}, rel=0.01)


def test_the_folder_is_a_model_with_the_objective_of_its_step(wide, folder):
    result = json.loads((folder / "result.json").read_text())
    assert [list(each.values())[:3] for each in result["selected"]] == [["cl", "WT", "power"]]
    assert len(pd.read_csv(folder / "steps.csv")) == len(result["steps"]) == 6
    again = kinfold.fit(folder, study(C, 0.65, 0), standard_errors=False, threads=1)
    assert again.ofv == pytest.approx(next(s.ofv for s in wide.steps if s.decision == "added"), abs=0.01)
    final = kinfold.read_model(folder / "final.kin")
    assert final == wide.model
    assert (set(final.seen), [need.name for need in final.covariates]) == ({"WT", "AGE", "SEX"}, ["WT"])
    assert "optimistic" in (folder / "report.html").read_text()


def test_the_folder_serves_as_that_of_a_fit(wide, folder, tmp_path):
    base = kinfold.fit(MODEL, study(C, 0.65, 0), standard_errors=False, threads=1)
    compared = kinfold.compare({"base": base, "search": folder}, threads=1)
    assert compared.ranking == ["search", "base"]
    assert compared.fits["search"].ofv == pytest.approx(wide.ofv)
    kinfold.export(folder, to="xpose", out=tmp_path / "run", threads=1)
    assert (tmp_path / "run/sdtab1").exists()


def test_the_forest_is_relative_to_the_centre_of_the_search():
    found = kinfold.covariates(MODEL, study(C, 0.65, 0), **ASKED, centres="WT=70")
    effects = found.diagnostics.covariate_effects
    assert list(effects.reference) == [70, 70]
    assert list(effects.ratio) == pytest.approx(
        list((effects.value / 70) ** found.parameters["cl_WT_power"].value)
    )


def test_bootstrap_and_correlations(wide):
    shares = {row.covariate: row.frequency for row in wide.bootstrap.inclusion}
    assert shares["WT"] >= 0.6 > shares["SEX"]
    subjects = study(C, 0.65, 0).groupby("ID").first()
    expected = spearmanr(subjects["WT [kg]"], subjects["AGE"]).statistic
    assert tuple(wide.correlated[0].values()) == ("WT", "AGE", pytest.approx(expected))
    assert any("strongly correlated" in warning for warning in wide.warnings)


def test_a_narrow_study_is_shown_not_to_extrapolate():
    found = kinfold.covariates(MODEL, study(A, 0.65, 2), **ASKED, at="WT=35.05")
    assert not found.selected
    (divergence,), precision = found.divergence, found.precision[0]
    there, centre = divergence.at.index(35.05), divergence.at.index(12.5)
    assert divergence.fold[centre] < 1.05 < 2 < divergence.fold[there]
    assert precision.se / precision.omega == pytest.approx(0.519 / 0.079**0.5, rel=0.002)
    assert any("too few or too alike" in warning for warning in found.warnings)

    free, prior, fixed = found.allometry
    # The normal approximation to the fit, times the prior.
    weights = np.array([free.se, 0.15]) ** -2.0
    assert prior.exponent == pytest.approx(np.average([free.exponent, 0.75], weights=weights), abs=0.03)
    assert fixed.typical[there].median / fixed.typical[centre].median == pytest.approx((35.05 / 12.5) ** 0.75)
    widths = [math.log(row.typical[there].upper / row.typical[there].lower) for row in found.allometry]
    assert widths == sorted(widths, reverse=True)
    assert widths[0] / 2 / 1.96 == pytest.approx(precision.log_se[there], rel=0.35)


def test_every_fit_has_the_same_rows_when_values_are_missing(wide):
    whole = study(C, 0.65, 0)
    gaps = pd.concat([whole, whole[whole.ID == 3].assign(ID=99, AGE=np.nan)], ignore_index=True)
    gaps.loc[gaps.TIME > 2, "WT [kg]"] = np.nan
    found = kinfold.covariates(MODEL, gaps, **ASKED)
    assert found.left_out == ["99"]
    assert any("left out of every fit: ID 99" in warning for warning in found.warnings)
    assert [step.ofv for step in found.steps] == pytest.approx([step.ofv for step in wide.steps])


def test_zeros_that_stand_for_unknown():
    table = study(C, 0.65, 0)
    table.loc[table.ID == 1, "WT [kg]"] = 0
    with pytest.raises(InputError, match="nobody weighs"):
        kinfold.covariates(MODEL, table, **ASKED)
    table["AGE"] = (table.AGE + 20).mask(table.ID == 2, 0)
    found = kinfold.covariates(MODEL, table, **ASKED, levels="WT:0=.")
    assert found.left_out == ["1"] and found.model.seen["WT"] == (7.43, 61.3)
    assert any("AGE is sometimes 0" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "cll"}, "no definition or param named 'cll'"),
        ({"on": "eta_cl"}, "no definition or param"),
        ({"on": None}, "--on cl,v --try"),
        ({"try_": "HT"}, "has no column HT"),
        ({"try_": "DV"}, "cannot be a covariate"),
        ({"try_": "WT\nparam x = 1"}, "cannot be a name"),
        ({"try_": "CODED"}, "--missing=-99"),
        ({"try_": "NOTED"}, "NOTED is unknown"),
        ({"try_": "RARE"}, "42 of 43 subjects lack"),
        ({"forms": "cubic"}, "no form cubic"),
        ({"forms": "SEX:power"}, "SEX is girl|SEX is boy"),
        ({"forms": "AGE:allometric"}, "body weight"),
        ({"keep": "cl"}, "cl:WT"),
        ({"keep": "cl:WT:power,cl:WT:linear"}, "two forms"),
        ({"centres": "WT=0"}, "above 0 in kg"),
        ({"centres": "SEX=x"}, "has that level"),
        ({"centres": "HT=1"}, "names HT"),
        ({"forward": 3.84}, "between 0 and 1"),
        ({"at": "WT=heavy"}, "WT=20,35"),
    ],
)
def test_refusals(options, message):
    table = study(C, 0.65, 0)
    first = table.ID == 1
    table = table.assign(
        CODED=table.AGE.mask(first, -99),
        NOTED=table.AGE.astype(str).mask(first, "unknown"),
        RARE=table.AGE.where(first),
    )
    with pytest.raises(InputError, match=message):
        kinfold.covariates(MODEL, table, **ASKED | options)
