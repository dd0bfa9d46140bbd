"""`scale` from end to end, against closed forms and the mavoglurant illustration."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import kinfold
from kinfold import InputError, parse_model
from kinfold.api.ages import read_ages
from kinfold.catalog import data_path
from kinfold.cli.commands import app
from kinfold.model import Uncertainty

PLAIN = """time [h]
param cl_pop = 4 [L/h] > 0
param v = 40 [L] > 0
random eta ~ normal(sd=0.3)
cl = cl_pop * exp(eta)
state a [mg]
flow a -> out : cl / v * a
observe y [mg/L] = a / v ~ lognormal(sd=0.2)
"""
SATURABLE = PLAIN.replace("cl / v * a", "cl * 5 [mg/L] * y / (5 [mg/L] + y)")
SIZE = 19 / 70


def doses(**columns):
    return pd.DataFrame({"ID": 1, "TIME": [0], "AMT": 100} | columns)


def scaled(text, table, ages=5, **options):
    return kinfold.scale(parse_model(text), table, ages=ages, **{"subjects": 101, **options})


def test_one_dose_by_the_closed_form():
    result = scaled(PLAIN, doses(), subjects=2000)
    (child,), k = result.ages, 0.1 * SIZE**-0.25
    auc = 25 / SIZE**0.75
    typical = {name: each["typical"] for name, each in child.exposure.items()}
    peak = 2.5 / SIZE
    assert typical == pytest.approx(
        {"auc": auc, "auc24": auc * (1 - np.exp(-24 * k)), "peak": peak, "trough": peak * np.exp(-24 * k)},
        rel=1e-6,
    )
    # Sampling error: 2,000 subjects give these percentiles to about 1.5%.
    spread = np.exp(1.645 * np.hypot(0.3, 0.75 * 0.135) * np.array([-1, 0, 1]))
    assert [child.exposure["auc"][x] for x in ("p5", "p50", "p95")] == pytest.approx(auc * spread, rel=0.04)
    assert (result.match, child.dose["amount"]) == ("auc", pytest.approx(100 * SIZE**0.75, rel=0.02))
    assert child.dose["per_kg"] == child.dose["amount"] / 19
    assert any("70 kg" in text for text in result.warnings)


@pytest.mark.parametrize(
    ("table", "daily", "described"),
    [
        (doses(SS=1, II=12), 200, "100 mg into a every 12 h at steady state"),
        (doses(ADDL=40, II=8, RATE=50), 300, "100 mg into a over 2 h every 8 h, 41 times"),
        (doses(TIME=np.arange(20) * 48.0), 50, "100 mg into a every 48 h, 20 times"),
        (doses(TIME=[0, 12], AMT=[500, 100], ADDL=[0, 40], II=[0, 12]), 200, "500 mg into a; 100 mg"),
        (doses(TIME=[0, 8], AMT=[100, 50], ADDL=20, II=24), 150, "100 mg into a every 24 h, 21 times; 50"),
        (doses(TIME=[0, 8], AMT=[100, 50], SS=[1, 2], II=24), 150, "100 mg into a every 24 h at steady"),
        (doses(TIME=np.add.outer(np.arange(20) * 24, [0, 8]).ravel()), 200, "100 mg into a every 8 h"),
    ],
)
def test_repeated_doses_are_judged_per_day_at_their_end(table, daily, described):
    result = scaled(PLAIN, table.assign(WT=70))
    assert result.regimen["description"].startswith(described)
    assert result.adult["exposure"]["auc24"]["typical"] == pytest.approx(daily / 4, rel=1e-5)
    assert result.ages[0].exposure["auc24"]["typical"] == pytest.approx(daily / 4 / SIZE**0.75, rel=1e-5)


def test_two_doses_are_repeated():
    assert json.loads(scaled(PLAIN, doses(TIME=[0, 12])).to_json())["regimen"]["window"] == [12, 24]


@pytest.mark.parametrize(
    ("times", "window"),
    [
        ([0, 12.2, 23.9, 36.1, 48, 60.3, 71.8], [71.8, 83.85]),
        ([0, 24.2, 47.9, 72.1, 95.5], [95.5, 119.45]),
        ([0, *range(168, 313, 24)], [312, 336]),
        ([day + hour for day in range(0, 97, 24) for hour in (0, 6, 12)], [96, 120]),
        ([week + day for week in (0, 168, 336) for day in (0, 48, 96)], [336, 504]),
        ([0, 336, 1008], [1008, 1680]),
        ([0, 0.25, 0.5], [0, 24]),
    ],
)
def test_the_trough_is_at_the_end_of_the_last_cycle(times, window):
    result = scaled(PLAIN, doses(TIME=times), subjects=20)
    assert result.regimen["window"] == pytest.approx(window)
    trough = 2.5 * np.exp(-0.1 * (window[1] - np.array(times))).sum()
    assert result.adult["exposure"]["trough"]["typical"] == pytest.approx(trough, rel=1e-5)


@pytest.mark.parametrize(
    "table",
    [
        doses(AMT=1200, RATE=10),
        doses(TIME=[0, 0], AMT=[70, 2400], RATE=[0, 10]),
        doses(AMT=0, RATE=10, SS=1, II=0),
    ],
)
def test_a_long_infusion_peaks_at_its_plateau(table):
    result = scaled(PLAIN, table.assign(WT=70), subjects=20)
    assert result.adult["exposure"]["peak"]["typical"] == pytest.approx(2.5, rel=1e-4)
    assert result.ages[0].exposure["peak"]["typical"] == pytest.approx(2.5 / SIZE**0.75, rel=1e-4)


def test_children_without_a_matching_dose_are_not_given_the_adults():
    text = PLAIN.replace("= a / v ~", "= a / v + (WT < 30 [kg]) * 1000 [mg/L] ~") + "covariate WT [kg]"
    result = scaled(text, doses(WT=70), ages="5,30", subjects=20)
    assert np.isnan(result.ages[0].dose["amount"])
    assert set(result.children["AGE"]) == {30}


def test_a_model_in_days_still_has_24_hours():
    result = scaled(PLAIN.replace("[h]", "[day]"), doses(SS=1, II=0.5))
    assert result.adult["exposure"]["auc24"]["typical"] == pytest.approx(200 / 96)


@pytest.mark.parametrize("match", ["auc24", "peak", "trough"])
def test_the_matching_dose_of_a_saturable_drug_gives_the_adults_exposure(match):
    result = scaled(SATURABLE, doses(ADDL=5, II=12, AMT=200), match=match)
    again = kinfold.simulate(result.model, result.children, exposure="60..72h").exposure
    found = again[match.upper().removesuffix("24")].median() * (2 if match == "auc24" else 1)
    assert found == pytest.approx(result.adult["exposure"][match]["p50"], rel=2e-4)
    by_proportion = result.adult["exposure"][match]["p50"] / result.ages[0].exposure[match]["p50"]
    assert result.ages[0].dose["factor"] > 1.1 * by_proportion


def test_a_dose_that_a_child_cannot_clear_still_gets_its_match():
    result = scaled(SATURABLE.replace("sd=0.3", "sd=0.05"), doses(SS=1, II=12, AMT=120))
    assert result.to_dict()["ages"][0]["exposure"]["auc24"]["p50"] is None
    assert result.ages[0].dose["factor"] == pytest.approx(SIZE**0.75, rel=0.05)


@pytest.mark.parametrize("flow", ["cl / v * a", "cl * 1e6 [mg/L] * y / (1e6 [mg/L] + y)"])
def test_uncertainty_reaches_the_dose_only_where_it_does_not_cancel(flow):
    text = PLAIN.replace("cl / v * a", flow).replace("exp(eta)", "exp(eta) * (WT / 70)^power")
    model = parse_model(text + "covariate WT\nparam power = 0.75")
    model = model.with_estimates({}, {}, {}, Uncertainty(("cl_pop", "power"), np.diag([0.2, 0.05]) ** 2))
    result = kinfold.scale(model, doses(WT=70, SS=1, II=12), ages=5, subjects=101)
    for interval, sd in (
        (result.adult["exposure"]["auc24"]["interval"], 0.05),
        (result.ages[0].dose["interval"], -0.05 * np.log(SIZE)),
    ):
        # 400 draws give the width of a 95% interval to about 5%.
        assert np.log(interval["upper"] / interval["lower"]) == pytest.approx(2 * 1.96 * sd, rel=0.12)


def test_an_uncertainty_that_cancels_leaves_the_sampling_error_in_the_doses_interval():
    model = parse_model(PLAIN).with_estimates({}, {}, {}, Uncertainty(("cl_pop",), np.array([[0.2**2]])))
    few, many = (
        kinfold.scale(model, doses(WT=70, SS=1, II=12), ages=5, subjects=count).ages[0].dose["interval"]
        for count in (50, 2000)
    )
    for interval in (few, many):
        assert interval["lower"] < 100 * SIZE**0.75 < interval["upper"]
    assert many["upper"] / many["lower"] < 1.04 < few["upper"] / few["lower"]


def test_the_doses_unit_is_that_of_the_last_dose():
    text = PLAIN + "state gut [ug]\nflow gut -> a : gut / 1 [h]"
    table = doses(TIME=[0, 1], AMT=[100, 5000], CMT=["a", "gut"], II=[12, 0], ADDL=[3, 0])
    result = scaled(text, table, subjects=20)
    assert (result.regimen["amount"], result.units["dose"]) == (100, "mg")


def test_a_study_gives_its_commonest_regimen_and_its_median_weight():
    study = pd.read_csv(data_path("mavoglurant"))
    result = scaled(PLAIN, study)
    first = study.groupby("ID").first()
    assert result.regimen["amount"] == first.AMT.mode()[0]
    assert set(first.AMT[list(map(int, result.regimen["subjects"]))]) == {result.regimen["amount"]}
    assert result.adult["weight"] == pytest.approx(first.WT.median())


def test_observed_children_fall_inside_when_the_scaling_is_right(tmp_path):
    people = kinfold.virtual_population("2..12", 60)
    rows = [people.assign(TIME=0, AMT=2 * people.WT), *(people.assign(TIME=t, AMT=0) for t in (1, 4, 12))]
    rows = pd.concat(rows).sort_values(["ID", "TIME"])
    truth = PLAIN.replace("cl / v * a", "cl / v * s^-0.25 * a").replace("= a / v", "= a / (v * s)")
    children = kinfold.simulate(parse_model(truth + "covariate WT\ns = WT / 70"), rows, seed=5).table
    children = children.drop(columns=["REP", "PRED", "IPRED"])
    result = scaled(PLAIN, doses(WT=70), "3..11:4", observed=children, out=tmp_path)
    assert result.observed["observations"] == 180
    assert 0.84 < result.observed["inside_90"] < 0.96
    assert "Observed children" in (tmp_path / "report.html").read_text()
    assert (
        scaled(PLAIN, doses(WT=70), observed=children.assign(DV=3 * children.DV)).observed["inside_90"] < 0.3
    )
    with pytest.raises(InputError, match="no maturation"):
        scaled(PLAIN, doses(WT=70), observed=children.assign(AGE=1, WT=10))


ORAL = doses(AMT=15, CMT="stomach_lumen", AGE=30, WT=73, SEX=1)
LUMPS = {
    "central": "lung,artery,vein",
    "lumped": "heart,skin,bone,kidney,rest",
    "splanchnic": "spleen,pancreas,stomach,gut",
}


@pytest.mark.parametrize(
    ("rates", "peaks"),
    [
        (None, [316.7, 239.7, 145.9, 57.88]),
        ("physiology", [319.2, 241.5, 147.1, 58.33]),
        ("allometry", [320.3, 236.7, 142.6, 58.33]),
    ],
)
def test_the_mavoglurant_illustration(rates, peaks, tmp_path):
    model = "mavoglurant_pbpk_age"
    if rates:
        infusion = ORAL.assign(CMT=1, RATE=90)
        model = kinfold.lump(
            model,
            infusion,
            times="0..48:1",
            merge=LUMPS,
            alone="brain,muscle,adipose,liver",
            lumped_rates=rates,
            draws=4,
        ).model
    (tmp_path / "oral.kin").write_text("use oral_absorption(into=liver, peff=2e-4 [cm/s])")
    result = kinfold.scale(model, ORAL, ages=[3, 5, 10], add=tmp_path / "oral.kin", subjects=20)
    groups = [*(each.exposure for each in result.ages), result.adult["exposure"]]
    assert [each["auc"]["typical"] for each in groups] == pytest.approx([1432, 1039, 622.1, 241.4], rel=5e-3)
    assert [each["peak"]["typical"] for each in groups] == pytest.approx(peaks, rel=5e-3)
    assert "allometry" not in {each["rule"] for each in result.quantities}
    assert result.illustration
    assert not any("balance" in text or "keeps the model's own" in text for text in result.warnings)


def test_the_illustrations_clearance_and_first_pass():
    people = doses(ID=range(4), TIME=0, AGE=[30, 10, 5, 3], WT=[73, 32, 19, 14.5], SEX=1)
    found = kinfold.simulate(
        "mavoglurant_pbpk_age", people, typical=True, output=["clint", "liver_scale", "fu", "q_liver"]
    ).table
    clint = found.clint * found.liver_scale
    assert clint.tolist() == pytest.approx([1998, 756.0, 444.8, 318.3], rel=5e-3)
    escaping = found.q_liver / (found.q_liver + found.fu / 0.61 * clint)
    assert escaping.tolist() == pytest.approx([0.5202, 0.6813, 0.6902, 0.6561], rel=5e-3)


@pytest.mark.parametrize(
    ("change", "options", "outcome"),
    [
        (("", ""), {"ages": "6month"}, "person_age is outside"),
        (("clint * liver_scale", "clint"), {}, "does not reach clint"),
        (("clint * liver_scale", "clint"), {"ages": 1}, "no maturation for liver -> out"),
        (("", ""), {"ages": 0}, "0 at birth"),
        (("", ""), {"mature": "clint=gfr"}, "twice"),
        (("clint * liver_scale", "clint * liver_scale * 30 [year] / AGE"), {}, "among adults too"),
        (("age=AGE", "age=30 [year]"), {}, "own ages and weights"),
        (("{drains} : q_", "{drains} : supply_"), {}, "liver do not balance"),
    ],
)
def test_whole_body_models_are_checked(change, options, outcome):
    text = kinfold.catalog.model_path("mavoglurant_pbpk_age").read_text().replace(*change)
    try:
        said = " ".join(scaled(text, ORAL.assign(CMT=1), subjects=20, **options).warnings)
    except InputError as error:
        said = str(error)
    assert outcome in said


def test_the_adult_physiology_is_refused_with_the_line_to_write():
    with pytest.raises(InputError, match=r"use reference_person\(age=AGE, weight=WT"):
        kinfold.scale("mavoglurant_pbpk", ORAL.assign(CMT=1), ages=5)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (doses(WT=20), {}, "must hold adults"),
        (doses(AMT=0), {}, "no regimen"),
        (doses(), {"match": "cmax"}, "no --match cmax"),
        (doses(), {"ages": "11..3"}, "upwards"),
        (doses(), {"ages": "1..6month"}, "one end only"),
        (doses(), {"ages": "3kg"}, "not an age"),
        (doses(), {"ages": "2..90"}, "1 to 40 ages"),
        (doses(), {"size": "cl=much"}, "a power of weight"),
        (doses(), {"child": "CRCL=gfr"}, "no such covariate"),
        (doses(), {"exposure_of": "cl"}, "No dose of the table reaches"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(InputError, match=message):
        scaled(PLAIN, table, **options)


def test_ages():
    assert read_ages("3..6") == [3, 4, 5, 6]
    assert read_ages("2..9:3,18month") == [1.5, 2, 5, 8]
    assert np.multiply(read_ages("1month..2year"), 12) == pytest.approx([1, 2, 3, 6, 9, 12, 18, 24])


def test_the_command_writes_a_folder_whatever_the_threads(tmp_path):
    command = [
        "scale",
        "theophylline",
        str(data_path("theo_sd")),
        "--ages",
        "6month,3",
        "--mature",
        "cl=cyp1a2",
        "--json",
    ]
    one = CliRunner().invoke(app, [*command, "--threads", "1", "--out", str(tmp_path)])
    assert json.loads(one.stdout) == json.loads(CliRunner().invoke(app, [*command, "--threads", "3"]).stdout)
    assert "Johnson" in (tmp_path / "report.html").read_text()
    assert len(pd.read_csv(tmp_path / "ages.csv")) == 3
    assert kinfold.check(tmp_path / "scaled.kin", tmp_path / "children.csv").subjects == 1000
