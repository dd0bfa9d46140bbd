import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import kinfold
from kinfold.cli.commands import app
from kinfold.errors import InputError
from kinfold.model import parse_model

NORMAL = parse_model("param s = 1\nrandom eta ~ normal(sd=1)\nobserve y = 10 + eta ~ normal(sd=s)")
KINKED = parse_model(
    "param s = 0.002\nrandom eta ~ normal(sd=1)\nobserve y = min(eta + 0.5, 0) ~ normal(sd=s)"
)
TEXT = """
covariate WT range 40 .. 120
param s = 0.15
random eta_cl ~ normal(sd=0.4)
random eta_v ~ normal(sd=0.3)
random kappa ~ normal(sd=0.2) per OCC
cl = 0.06 * WT * exp(eta_cl + kappa)
v = 50 * exp(eta_v)
state x
flow x -> out : cl / v * x
observe y = x / v ~ normal(sd=s * y)
"""
BOLUS = parse_model(TEXT)
WARD = pd.DataFrame(
    [
        ("<b>A", 0, 1000, None, 70, 1, 0),
        ("<b>A", 10, 0, 9.0, 70, 1, 0),
        ("<b>A", 24, 1000, None, 80, 2, 0),
        ("<b>A", 47, 0, 3.0, 90, 2, 1),
        ("new", 0, 1000, None, 60, 1, 0),
        ("early", 0, 0, 5.0, 60, 1, 0),
        ("early", 1, 1000, None, 60, 1, 0),
    ],
    columns=["ID", "TIME", "AMT", "DV", "WT", "OCC", "CENS"],
)


def of_levels(model, levels, **options):
    table = pd.DataFrame({"ID": 1, "TIME": range(len(levels["DV"])), **levels})
    return kinfold.individual(model, table, **options)


@pytest.fixture(scope="module")
def ward():
    return kinfold.individual(BOLUS, WARD)


def test_a_normal_mean_has_its_closed_form():
    result = of_levels(NORMAL, {"DV": [11.0]})
    found = result.subjects["1"]
    assert [found[key]["eta"] for key in ("map", "mean", "sd")] == pytest.approx(
        [0.5, 0.5, 0.5**0.5], abs=1e-3
    )
    assert found.deshrunk["eta"] == pytest.approx(0.5, abs=0.02)
    for scale, expected in (("variance_scale", 0.5), ("sd_scale", 1 - 0.5**0.5)):
        assert [each["eta"] for each in found.shrinkages[scale].values()] == pytest.approx(
            [expected] * 3, 2e-3
        )
    assert found.shrinkage == found.shrinkages["sd_scale"]["at_map"]
    assert found.ofv == pytest.approx(0.5 + np.log(2))
    assert (result.converged, result.warnings, found.modes) == (True, [], [])


def test_with_correlated_effects_shrinkage_is_still_that_of_the_estimates():
    text = """
    param s = 2
    random a ~ normal(sd=2)
    random b ~ normal(sd=1)
    correlation a, b = 0.8
    observe y = a ~ normal(sd=s)
    """
    found = of_levels(parse_model(text), {"DV": [1.0]}, estimates="map").subjects["1"]
    assert found.shrinkages["variance_scale"]["at_map"] == pytest.approx({"a": 0.5, "b": 1 - 0.8**2 / 2})


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("measured", [[], [10.4]])
def test_deshrinking_censored_levels_gives_the_posterior(side, measured):
    limit = 10 - side
    found = of_levels(NORMAL, {"DV": [limit, *measured], "CENS": [side, *[0] * len(measured)]}).subjects["1"]
    grid = np.linspace(-6, 6, 6001)
    weights = stats.norm.pdf(grid) * stats.norm.cdf(side * (limit - 10 - grid))
    weights *= stats.norm.pdf(measured[0] - 10 - grid) if measured else 1
    expected = np.quantile(grid, [0.5, 0.025, 0.975], weights=weights, method="inverted_cdf")
    assert found.deshrunk["eta"] == pytest.approx(np.average(grid, weights=weights), abs=0.03)
    assert list(found.deshrunk_interval["eta"].values()) == pytest.approx(expected, abs=0.12)
    assert found.deshrinking.extrapolated == {"eta": False}


def test_occasions_are_lists_and_parameters_are_those_of_the_last_row(ward):
    found = ward.subjects["<b>A"]
    assert all(len(found[key]["kappa"]) == 2 for key in ("map", "mean", "sd", "deshrunk", "shrinkage"))
    cl, v = found.parameters["cl"], found.parameters["v"]
    assert cl.map == pytest.approx(0.06 * 90 * np.exp(found.map["eta_cl"] + found.map["kappa"][1]))
    assert cl.deshrunk is None
    assert v.deshrunk == pytest.approx(50 * np.exp(found.deshrunk["eta_v"]))
    assert (v.lower, v.upper) == pytest.approx(
        50 * np.exp([found.interval["eta_v"][end] for end in ("lower", "upper")])
    )
    assert found.deshrunk["eta_cl"] == pytest.approx(found.mean["eta_cl"], abs=0.05)


def test_modes_and_objectives_are_those_of_a_fit(ward):
    fitted, found = kinfold.fit(BOLUS, WARD[:4], estimate=False).subjects["<b>A"], ward.subjects["<b>A"]
    assert (found.ofv, *found.map["kappa"]) == pytest.approx((fitted.ofv, *fitted.map["kappa"]), abs=1e-4)


@pytest.mark.parametrize("table", [WARD, WARD[4:5], WARD[4:5].drop(columns=["DV", "CENS"])])
def test_a_patient_without_levels_gets_the_prior(table):
    found = kinfold.individual(BOLUS, table).subjects["new"]
    assert found.map == found.mean == found.deshrunk == {"eta_cl": 0, "eta_v": 0, "kappa": [0]}
    assert found.shrinkage == {"eta_cl": 1, "eta_v": 1, "kappa": [1]}
    assert (found.sd["eta_cl"], found.deshrunk_interval["eta_cl"].upper) == pytest.approx((0.4, 0.784), 1e-3)
    assert (found.method, found.parameters["cl"].map) == ("prior", pytest.approx(3.6))


def test_a_patient_who_cannot_be_solved_has_a_reason_and_changes_nobody_else(ward):
    assert not ward.converged
    assert ward.subjects["early"].map is None
    assert "residual variance is 0" in ward.subjects["early"].reason
    alone = kinfold.individual(BOLUS, WARD[:4], threads=1)
    assert alone.to_dict()["subjects"]["<b>A"] == ward.to_dict()["subjects"]["<b>A"]


def test_patients_who_share_a_design_get_what_they_would_alone():
    table = pd.DataFrame({"ID": [1, 1, 2, 2], "TIME": [0, 1] * 2, "DV": [9, 10, 12, 11]})
    together, alone = (kinfold.individual(NORMAL, rows).subjects["2"] for rows in (table, table[2:]))
    assert together.deshrunk == alone.deshrunk


def test_an_effect_that_is_switched_off_stays_at_zero():
    found = kinfold.individual(BOLUS, WARD[:4], set="eta_v=0").subjects["<b>A"]
    assert [found[key]["eta_v"] for key in ("map", "mean", "sd", "deshrunk", "shrinkage")] == [
        0,
        0,
        0,
        0,
        None,
    ]


def test_several_modes_are_listed_with_their_shares():
    model = parse_model("param a = 0.3\nrandom eta ~ normal(sd=1)\nobserve y = (eta - a)^2 ~ normal(sd=0.05)")
    result = of_levels(model, {"DV": [1.0]}, estimates="posterior")
    modes = [(mode.effects["eta"], mode.share) for mode in result.subjects["1"].modes]
    np.testing.assert_allclose(modes, [(-0.7, 0.646), (1.3, 0.354)], atol=0.005)
    assert "several modes" in result.warnings[0]
    assert result.subjects["1"].deshrunk is None


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda: kinfold.individual(BOLUS, WARD[:4], set="s=0.45"), "residual error is 45%"),
        (lambda: kinfold.individual(BOLUS, WARD[:4].assign(WT=20)), "WT is outside"),
        (lambda: of_levels(NORMAL, {"DV": [18]}), "de-shrinking extrapolates"),
        (lambda: of_levels(NORMAL, {"DV": [19]}, estimates="map"), "over 4 SDs"),
        (lambda: of_levels(KINKED, {"DV": [-0.02]}), "does not suit"),
        (lambda: of_levels(NORMAL, {"DV": [4], "CENS": [1]}), "no de-shrunk estimate"),
    ],
)
def test_warnings(run, words):
    assert any(words in warning for warning in run().warnings)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (WARD, {"estimates": "mode"}, "no --estimates mode. Choose from"),
        (WARD, {"simulations": 10}, "--simulations must be"),
        (WARD, {"estimates": "map", "search_lambda": True}, "are for de-shrinking"),
        (WARD, {"set": ["eta_cl=0", "eta_v=0", "kappa=0"]}, "no random effect"),
        (WARD.rename(columns={"DV": "LEVEL7"}), {}, "no DV column"),
        (WARD.assign(DV=None), {}, "needs its limit"),
    ],
)
def test_bad_input_is_refused(table, options, words):
    with pytest.raises(InputError, match=words):
        kinfold.individual(BOLUS, table, **options)


def test_the_command_writes_a_folder_and_exits_1_for_a_lost_patient(tmp_path):
    (tmp_path / "m.kin").write_text(TEXT)
    WARD.to_csv(tmp_path / "ward.csv", index=False)
    files = [str(tmp_path / name) for name in ("m.kin", "ward.csv", "out")]
    done = CliRunner().invoke(app, ["individual", *files[:2], "--out", files[2], "--search-lambda", "--json"])
    assert done.exit_code == 1
    found = json.loads(done.stdout)["subjects"]["<b>A"]
    table = pd.read_csv(tmp_path / "out/estimates.csv").query("ID == '<b>A' and name == 'kappa'")
    assert table.deshrunk.tolist() == pytest.approx(found["deshrunk"]["kappa"], rel=1e-12)
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>A" not in page
    assert "&lt;b&gt;A" in page
    assert page.count("<img") == 5, "a curve, and a regression for each of four effects"
