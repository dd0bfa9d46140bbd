"""Against simulated tablets whose map is known, and the reference data."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import isotonic_regression
from typer.testing import CliRunner

import kinfold
from kinfold.analyses.absorption.ivivc.curves import curve_of
from kinfold.analyses.absorption.ivivc.validation import Limits, compared, validation_of
from kinfold.cli.commands import app
from kinfold.data.dissolution import Vessels
from kinfold.text import folded
from tests.analyses.absorption import tablets
from tests.analyses.absorption.tablets import DOSE, EXTENT, TIME_SCALE, dissolution, mean_curves, true_levels

LINEAR, SATURABLE = map(kinfold.parse_model, (tablets.LINEAR, tablets.SATURABLE))


def run(plasma=None, vitro=None, **options):
    plasma, vitro = mean_curves() if plasma is None else plasma, dissolution() if vitro is None else vitro
    return kinfold.ivivc(plasma, vitro, **{"reference": LINEAR, "dose": DOSE} | options)


clean = functools.cache(run)


def peaks(result):
    return {folded(name): each.cmax.predicted for name, each in result.formulations.items()}


@pytest.mark.parametrize("saturable", [False, True])
def test_recovers_the_map_and_predicts_a_new_curve(saturable):
    result = run(mean_curves(saturable), reference=SATURABLE if saturable else LINEAR, external="medium")
    assert list(result.relation.values()) == approx([0, EXTENT, TIME_SCALE, 0, 1], abs=0.01)
    assert result.passed and not result.warnings
    assert (result.internal.forms, result.external.forms) == (["fast", "slow"], ["medium"])
    assert max(result.external.cmax.largest, result.external.auc.largest) < 1
    new = result.formulations["new"].prediction
    truth = true_levels("new", saturable, tuple(new.time))
    # The curve between 13 samples is interpolated.
    assert new.level == approx(truth, abs=0.02 * truth.max())
    levy = result.formulations["slow"].levy
    assert levy.in_vitro == approx(TIME_SCALE * np.array(levy.in_vivo), abs=0.05)


def test_a_formulation_simulates_to_the_same_levels():
    new = clean().formulations["new"].prediction
    rows = pd.DataFrame({"ID": 1, "TIME": new.time, "AMT": DOSE * (np.array(new.time) == 0)})
    simulated = kinfold.simulate(clean().formulation("New"), rows, typical=True).table
    assert simulated.PRED.to_numpy() == approx(new.level, abs=0.002 * max(new.level))


@pytest.mark.parametrize("level", ["DV", "DV [ng/mL]"])
def test_a_formulation_from_reference_levels_keeps_the_tables_units(level):
    stated = {"AMT": "AMT [mg]", "DV": level}
    plasma, reference = (each.rename(columns=stated) for each in (tablets.crossover(), tablets.intravenous()))
    result = run(plasma, dissolution(), reference=reference)
    new = result.formulations["new"].prediction
    rows = pd.DataFrame({"ID": 1, "TIME": new.time, "AMT [g]": DOSE / 1000 * (np.array(new.time) == 0)})
    simulated = kinfold.simulate(result.formulation("new"), rows, typical=True).table
    assert simulated.PRED.max() == approx(max(new.level), rel=0.002)
    assert result.formulation("new").endpoints[0].unit == (result.units["level"] or "1")


def test_a_noisy_crossover_against_intravenous_levels():
    result = run(tablets.crossover(), dissolution(noise=0.02), reference=tablets.intravenous())
    assert result.passed and result.formulations["slow"].subjects == 12
    # Twelve subjects with an SD of 10% leave 3% in the mean.
    assert (result.relation.slope, result.relation.time_scale) == approx((EXTENT, TIME_SCALE), rel=0.06)
    assert result.formulations["new"].cmax.predicted == approx(true_levels("new").max(), rel=0.06)


@pytest.mark.parametrize("infusion", [0, 0.5])
def test_subjects_who_differ_widely_give_the_true_map(infusion):
    """Against a typical subject's response, the time scale came out a quarter too small."""
    fine, plasma, reference = np.linspace(0, 36, 3601), [], []
    for subject, k in enumerate(0.2 * np.exp(np.linspace(-1.1, 1.1, 8))):
        for form in ("fast", "slow"):
            inflow = np.diff(DOSE * EXTENT * tablets.dissolved(form, TIME_SCALE * fine), prepend=0)
            levels = np.interp(tablets.HOURS, fine, np.convolve(inflow, np.exp(-k * fine) / 20)[:3601])
            plasma.append(pd.DataFrame({"ID": subject, "FORM": form, "TIME": tablets.HOURS, "DV": levels}))
        dose = 50 + 10 * subject
        spread = np.expm1(k * infusion) / (k * infusion) if infusion else 1
        reference.append((subject, 0, dose, dose / infusion if infusion else 0, np.nan))
        reference += [(subject, t, 0, 0, dose / 20 * spread * np.exp(-k * t)) for t in tablets.HOURS]
    reference = pd.DataFrame(reference, columns=["ID", "TIME", "AMT", "RATE", "DV"])
    # The fastest subjects' late levels were too low to be reported.
    result = run(pd.concat(plasma), reference=reference[~(reference.DV < 0.01)])
    assert list(result.relation.values()) == approx([0, EXTENT, TIME_SCALE, 0, 1], abs=0.02)
    assert max(result.internal.cmax.largest, result.internal.auc.largest) < 1.5


def test_an_external_formulation_does_not_move_the_map():
    result = run(mean_curves(medium=0.6), external="medium")
    assert result.relation.slope == approx(EXTENT, abs=0.01)
    assert result.formulations["medium"].auc.error == approx(100 * (0.6 - EXTENT) / 0.6, abs=0.5)
    assert result.internal.passed and result.external.outcome == "inadequate" and not result.passed
    assert "do not rely on its prediction for new" in result.warnings[0]
    assert run(mean_curves(medium=0.6), external="medium", external_limit=40).passed


def test_a_reference_that_is_too_slow_fails():
    result = run(set="k=0.01")
    assert not result.passed and "fall faster than the reference allows" in " ".join(result.warnings)


def test_a_formulation_that_is_absorbed_less_fails():
    assert not run(mean_curves(slow=0.45)).passed


@pytest.mark.parametrize(
    ("predicted", "external", "outcome"),
    [
        ((95, 108, 88), False, "passed"),
        ((100, 100, 84), False, "inconclusive"),
        ((89, 111, 88), False, "inconclusive"),
        ((85, 110, 105), False, "passed"),
        ((110,), True, "passed"),
        ((80,), True, "inconclusive"),
        ((100, 121), True, "inadequate"),
    ],
)
def test_limits(predicted, external, outcome):
    for order in (1, -1):
        errors = {str(k): (compared(100, each).error, 0)[::order] for k, each in enumerate(predicted)}
        assert validation_of(errors, Limits(), external=external).outcome == outcome


@given(st.lists(st.floats(-0.05, 1.3), min_size=3, max_size=12))
@example([0, 0, 2e-309])
def test_a_curve_never_falls(shares):
    curve = curve_of(Vessels(np.arange(1.0, len(shares) + 1), np.array(shares)))
    values = curve(np.linspace(-1, 100, 2000))
    assert values[0] == 0 and np.diff(values).min() > -1e-12 and values[-1] <= max(1, *shares) + 1e-9


def in_minutes(header="TIME"):
    return dissolution().assign(TIME=lambda table: 60 * table.TIME).rename(columns={"TIME": header})


def by_formulation():
    return dissolution().pivot(index="TIME", columns="FORM", values="DISSOLVED").reset_index()


def by_vessel():
    table = dissolution().rename(columns={"DISSOLVED": "V1"})
    return table.assign(**{"V1": 0.98 * table.V1, "Vessel 2 (%)": 1.02 * table.V1, "SD": 3})


@pytest.mark.parametrize(
    ("vitro", "options"),
    [
        (by_formulation().assign(pH=6.8, Vessel=1, fast_SD=3), {}),
        (by_vessel(), {}),
        (dissolution().rename(columns={"DISSOLVED": "% Released", "FORM": "Formulation"}), {}),
        (dissolution().assign(pH=lambda table: np.where(table.TIME <= 2, 1.2, 6.8)), {}),
        (in_minutes("Time (min)"), {}),
        (in_minutes(), {"dissolution_time": "min"}),
        (dissolution().assign(DISSOLVED=lambda table: table.DISSOLVED / 100), {}),
        (dissolution().assign(DISSOLVED=lambda table: table.DISSOLVED.map("{}%".format)), {}),
        (dissolution().assign(FORM=lambda table: table.FORM.str.upper()).sample(frac=1, random_state=1), {}),
        (dissolution().replace({"FORM": {"fast": "\u200bFast "}}), {}),
        (
            dissolution().rename(columns={"DISSOLVED": "Q", "FORM": "LOT"}),
            {"columns": ["DISSOLVED=Q", "FORM=LOT"]},
        ),
    ],
)
def test_dissolution_as_it_is_saved(vitro, options):
    result = run(vitro=vitro, **options)
    assert dict(result.relation) == approx(dict(clean().relation), abs=1e-5)
    assert peaks(result) == approx(peaks(clean()), rel=1e-5)


def test_a_workbook_with_a_laboratorys_headers(tmp_path):
    book = tmp_path / "study.xlsx"
    with pd.ExcelWriter(book) as writer:
        plasma = mean_curves().rename(columns={"FORM": "Treatment", "DV": "Conc (mg/L)"}).assign(Subject=1)
        plasma.to_excel(writer, sheet_name="plasma", index=False, startrow=2)
        by_formulation().to_excel(writer, sheet_name="vitro", index=False)
    result = run(book, book)
    assert peaks(result) == approx(peaks(clean()), rel=1e-5) and not result.warnings


def test_unstated_minutes_change_no_prediction():
    result = run(vitro=in_minutes())
    assert peaks(result) == approx(peaks(clean()), rel=1e-5)
    assert "--dissolution-time min" in result.warnings[0]


def test_doses_from_a_column_and_rows_in_order_of_time():
    plasma = mean_curves().assign(DOSE=lambda table: np.where(table.FORM == "slow", 2 * DOSE, DOSE))
    plasma = plasma.assign(DV=plasma.DV * plasma.DOSE / DOSE).sort_values("TIME")
    assert peaks(run(plasma)) == approx(peaks(clean()) | {"slow": 2 * peaks(clean())["slow"]}, rel=1e-3)
    with pytest.raises(kinfold.InputError, match="differ in dose"):
        run(plasma, dose=None)


def test_says_what_it_extrapolates():
    result = run(mean_curves().query("FORM == 'slow'"), dissolution().query("FORM != 'slow' or TIME <= 6"))
    for phrase in ("one release rate", "fast dissolves faster", "first-order tail"):
        assert phrase in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dose": None}, "there is no dose"),
        ({"reference": None}, "The model must be"),
        ({"external": "new"}, "no such FORM has levels"),
        ({"external": "fast,medium,slow"}, "leaves no formulation"),
        ({"each_limit": -1}, "--each-limit must be"),
        ({"columns": "DV=CONC"}, "no table has the column CONC"),
        ({"plasma": mean_curves().drop(columns="FORM").head(16)}, "no column FORM"),
        ({"plasma": mean_curves().query("TIME < 2")}, "too few samples"),
        ({"plasma": mean_curves().assign(TIME=lambda table: table.TIME + 168)}, "Count TIME from each dose"),
        ({"vitro": dissolution(["fast", "slow"])}, "FORM medium has levels but no curve"),
        ({"vitro": dissolution().query("TIME < 1")}, "measured at 2 times"),
        ({"vitro": dissolution().replace({"DISSOLVED": {dissolution().DISSOLVED[3]: 999}})}, "row 5.*is 999"),
        ({"vitro": pd.concat(dissolution().assign(pH=each) for each in (1.2, 6.8))}, "pH 1.2 and 6.8"),
        ({"vitro": pd.concat(by_formulation().assign(pH=each) for each in (1.2, 6.8))}, "pH 1.2 and 6.8"),
        ({"vitro": dissolution().rename(columns={"DISSOLVED": "Q"})}, "no column DISSOLVED"),
        ({"vitro": in_minutes(), "time_scaling": False}, "--dissolution-time min"),
        ({"reference": mean_curves()}, "the reference is one formulation"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(kinfold.InputError, match=message):
        run(**options)


def test_the_command_writes_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.kin").write_text(tablets.LINEAR)
    mean_curves().to_csv("plasma.csv", index=False)
    text = in_minutes("TIME [min]").replace("new", "<b>new").to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "vitro.csv").write_text(f"Paddle at 50 rpm\n\n{text}")
    done = CliRunner().invoke(
        app, "ivivc plasma.csv vitro.csv --reference one.kin --dose 100 --json --out found"
    )
    document = json.loads(done.stdout)
    assert document["passed"] and document["relation"] == approx(dict(clean().relation), abs=1e-5)
    assert list(document["provenance"]["inputs"]) == ["model", "plasma", "dissolution"]
    assert len(pd.read_csv("found/errors.csv")) == 4
    assert "&lt;b&gt;new" in (tmp_path / "found/report.html").read_text()


def test_the_known_input_gives_the_line_of_identity(shared):
    table = pd.read_csv(shared / "reference/ivivc/known_input.csv").assign(FORM="A")
    # The files have no doses. This one is absorbed whole, by Wagner and Nelson's method.
    dose = (table.CONC_ORAL.iloc[-1] + 0.0187415 * np.trapezoid(table.CONC_ORAL, table.TIME)) / 3.67072
    result = kinfold.ivivc(
        table.assign(DV=table.CONC_ORAL), table, reference=table.assign(DV=table.CONC_IV), dose=dose,
        reference_dose=1, columns="DISSOLVED=FRACTION_ABSORBED",
    )  # fmt: skip
    assert result.passed
    assert result.formulations["A"].samples.absorbed == approx(table.FRACTION_ABSORBED[1:].tolist(), abs=0.02)
    assert list(result.relation.values())[:3] == approx([0, 1, 1], abs=0.02)


def test_a_single_formulation_agrees_with_wagner_and_nelson(shared):
    path = shared / "reference/ivivc/single_formulation.csv"
    result, table = run(path, path, dose=200, set=["k=0.0863", "v=35"]), pd.read_csv(path)
    absorbed = 35 / 200 * (table.CONC + 0.0863 * cumulative_trapezoid(table.CONC, table.TIME, initial=0))
    # Theirs falls by 0.03 between 6 and 7 h, which no input can.
    rising = isotonic_regression(absorbed[1:]).x
    assert result.formulations["A"].samples.absorbed == approx(rising, abs=0.01)
    assert result.passed and len(result.warnings) == 1 and "one release rate" in result.warnings[0]


def test_three_formulations_are_read_one_block_at_a_time(shared):
    path = shared / "reference/ivivc/three_formulations.csv"
    correlate = functools.partial(
        kinfold.ivivc, path, path, reference=path.with_name("three_formulations_reference.csv"), dose=1,
        columns={"FORM": "FORMULATION", "DV": "CONC", "DISSOLVED": "PERCENT_DISSOLVED"},
    )  # fmt: skip
    with pytest.raises(kinfold.InputError, match="TIME goes back"):
        correlate()
    means = pd.read_csv(path).query("PH == 6.8").groupby(["FORMULATION", "TIME"]).CONC.mean()
    for name, found in correlate(where="PH == 6.8").formulations.items():
        assert found.cmax.observed == approx(means[name].max())
        assert found.auc.observed == approx(np.trapezoid(means[name], means[name].index))
