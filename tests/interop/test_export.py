"""What `export` writes, read by Pharmpy or checked against the targets' rules."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kinfold
from kinfold import catalog
from kinfold.errors import InputError
from kinfold.interop.nlmixr2 import translate
from kinfold.interop.refusals import Untranslatable
from tests.model.support import node_values

FIT = Path(__file__).parents[1] / "api" / "format_1"
SIMPLE = """
param k = 0.1 > 0
param sd = 1 > 0
state a
flow a -> out : k * a
observe a ~ normal(sd=sd)
"""


def exported_table(model, rows, to, folder):
    result = kinfold.export(kinfold.parse_model(model), pd.read_csv(io.StringIO(rows)), to=to, out=folder)
    return pd.read_csv(result.files[1])


@pytest.mark.parametrize("name", [*catalog.example_names(), *catalog.published_names()])
def test_bundled_models_keep_to_the_rules_of_both_targets(name):
    model = kinfold.read_model(catalog.model_path(name))
    if model.inputs or any(c.kind == "unknown" for c in model.caveats) or model.needs.occasions:
        with pytest.raises(InputError):
            kinfold.export(model, to="nonmem")
        return
    stream = kinfold.export(model, to="nonmem").text
    assert stream.isascii()
    assert max(map(len, stream.splitlines())) <= 160
    code = re.sub(";.*", "", stream[stream.index("$PK") : stream.index("$THETA")])
    assert max(map(len, re.findall(r"[A-Z]\w*", code))) <= 20
    records = [set(re.findall(r"^ *(\w+) =", part, re.MULTILINE)) for part in code.split("$")]
    assert sum(map(len, records)) == len(set().union(*records))
    assert "ETA(" not in code.split("$")[2].replace("THETA(", "")
    returned = kinfold.parse_model(translate(kinfold.export(model, to="nlmixr2").text, "m.R"))
    assert (len(returned.states), len(returned.effects)) == (len(model.states), len(model.effects))


def test_nonmem_gets_a_record_before_a_value_that_is_carried_forward(tmp_path):
    model = SIMPLE.replace("k * a", "k * a * W * (1 + since_dose(a))") + "covariate W between previous"
    rows = "ID,TIME,AMT,II,ADDL,DV,W\nx,0,5,2,1,.,1\nx,3,0,0,0,2,7"
    table = exported_table(model, rows, "nonmem", tmp_path)
    assert table[["TIME", "EVID", "W_2", "A_TIME", "A_GIVEN"]].to_numpy().tolist() == [
        [0, 1, 1, 0, 0],
        [2, 1, 1, 0, 1],
        [3, 2, 1, 2, 1],
        [3, 0, 7, 2, 1],
    ]


def test_a_trough_stays_before_its_dose_for_rxode2(tmp_path):
    table = exported_table(
        SIMPLE, "ID,TIME,AMT,DV\n1,0,5,.\n1,12,0,2\n1,12,5,.\n1,12,0,7", "nlmixr2", tmp_path
    )
    assert 12 - 1e-8 < table["TIME"][1] < 12 == table["TIME"][2] == table["TIME"][3]


def test_a_late_start_is_refused_only_where_rxode2_would_move_before_it(tmp_path):
    rows = "ID,TIME,AMT,DV\n1,5,1,.\n1,6,0,1"
    balanced = SIMPLE.replace("state a", "state a = 3\nflow out -> a : 3 * k")
    exported_table(balanced, rows, "nlmixr2", tmp_path / "a")
    with pytest.raises(Untranslatable, match="moves without a dose"):
        exported_table(SIMPLE.replace("state a", "state a = 3"), rows, "nlmixr2", tmp_path / "b")


def test_all_that_has_no_translation_is_named_with_its_line():
    extra = """param big = 2e6
    random e1 ~ normal(sd=1) fixed
    random e2 ~ normal(sd=1)
    correlation e1, e2 = 0.5
    random e3 ~ normal(sd=1) per OCC
    dose a : lag=1, bioavailability=exp(-t)"""
    with pytest.raises(Untranslatable) as caught:
        kinfold.export(kinfold.parse_model(SIMPLE + extra), to="nonmem")
    assert [each.line for each in caught.value.refusals] == [7, 8, 11, 12]


@pytest.mark.parametrize("to", ["nonmem", "nlmixr2"])
def test_what_neither_target_has_is_refused_or_named(to):
    def export(lines):
        return kinfold.export(kinfold.parse_model(SIMPLE + lines), to=to)

    for lines, message in (
        ("dose a : after=2, released=1\nstate b\nb' = release_rate(a)", "line 7: a release"),
        ("dose a : bioavailability=1 / last_dose(a)", "line 7: a bioavailability that reads its own dose"),
        ("input u\na' = u", "line 7: an unknown input"),
        ('unknown k "not given"', "k is unknown"),
    ):
        with pytest.raises(InputError, match=message):
            export(lines)
    result = export('prior k ~ halfnormal(sd=1)\norder k < sd\nassumed k "a guess"\nstart 0')
    for words in ("likelihood: k.", "likelihood: k < sd.", "k is assumed: a guess"):
        assert words in result.text and any(words in warning for warning in result.warnings)
    assert "from 0 in every subject" in result.text


@pytest.mark.parametrize("to", ["nonmem", "nlmixr2"])
def test_default_compartments_and_selected_endpoints_get_their_numbers(to, tmp_path):
    model = SIMPLE.replace("sd=sd)", "sd=sd) when TYPE == 7")
    model += "state b holds default\nobserve b ~ normal(sd=sd) when TYPE == 1"
    table = exported_table(model, "ID,TIME,AMT,DV,TYPE\n1,0,5,.,7\n1,1,0,2,1\n1,2,0,2,7", to, tmp_path)
    assert (table["CMT"][0], table["DVID"][1:].tolist()) == (2, [2, 1])
    assert "CMT must be given" in kinfold.export(kinfold.parse_model(model), to=to).warnings[0]


def test_a_change_during_a_lag_is_refused_where_rxode2_would_miss_it(tmp_path):
    model = SIMPLE + "dose a : lag=5 * k, bioavailability=W\ncovariate W"
    rows = "ID,TIME,AMT,DV,W\n1,0,5,.,1\n1,0.2,0,1,1\n1,3,0,1,{}\n1,9,0,1,2\n2,0,5,.,3\n2,4,0,1,3"
    exported_table(model, rows.format(1), "nlmixr2", tmp_path / "later")
    exported_table(model + " between previous", rows.format(2), "nlmixr2", tmp_path / "carried")
    with pytest.raises(Untranslatable, match="line 7: a bioavailability or rate whose W changes"):
        exported_table(model, rows.format(2), "nlmixr2", tmp_path)


def test_an_occasion_effect_on_a_dose_is_warned_of_for_nlmixr2():
    lines = "random e ~ normal(sd=1) per OCC\ndose a : lag=1, bioavailability=exp(e)"
    demands, failure = kinfold.export(kinfold.parse_model(SIMPLE + lines), to="nlmixr2").warnings
    assert "OCC must not change during a lag" in demands and "can fail to solve" in failure


def test_nlmixr2_gets_no_limit_since_it_would_truncate_the_noise(tmp_path):
    rows = "ID,TIME,AMT,DV,CENS,LIMIT\n1,0,5,.,0,.\n1,1,0,4,0,1\n1,20,0,1,1,0"
    with pytest.raises(Untranslatable, match=r"row 4.*leave out LIMIT"):
        exported_table(SIMPLE, rows, "nlmixr2", tmp_path)
    table = exported_table(SIMPLE.replace("normal", "lognormal"), rows, "nlmixr2", tmp_path)
    assert ("LIMIT" in table, table["CENS"].tolist()) == (False, [0, 0, 1])


def test_text_of_the_model_stays_in_comments():
    model = kinfold.parse_model('source "a\u2028$THETA 1 é &"\n' + SIMPLE)
    for to, sign in (("nonmem", ";"), ("nlmixr2", "#")):
        (line,) = [line for line in kinfold.export(model, to=to).text.splitlines() if "THETA 1 " in line]
        assert line.startswith(sign) and line.isascii() and not line.endswith("&")


def test_no_input_or_other_result_is_replaced(tmp_path):
    folder = shutil.copytree(FIT, tmp_path / "fit")
    before = {path.name for path in folder.iterdir()}
    kinfold.export("theophylline", to="nlmixr2", out=folder, force=True)
    assert {path.name for path in folder.iterdir()} == {*before, "theophylline.R"}
    for keywords, message in (
        ({"to": "nlmixr2", "out": folder}, "Give --force"),
        ({"to": "nonmem", "out": folder / "x.R"}, "writes a .mod"),
        ({"to": "monolix"}, "Choose from"),
        ({"to": "xpose", "out": folder}, "needs a fit's folder"),
    ):
        with pytest.raises(InputError, match=message):
            kinfold.export("theophylline", **keywords)


def test_an_edited_folder_is_not_exported_as_its_fit(tmp_path):
    folder = shutil.copytree(FIT, tmp_path / "fit")
    pd.read_csv(folder / "rows.csv")[:-1].to_csv(folder / "rows.csv", index=False)
    with pytest.raises(InputError, match="edited"):
        kinfold.export(folder, to="xpose", out=tmp_path / "run")


def test_pharmpy_reads_a_fit_back(tmp_path):
    tools = pytest.importorskip("pharmpy.tools")
    from pharmpy.model.external.nonmem.table import NONMEMTableFile

    kinfold.export(FIT, to="xpose", out=tmp_path)
    results, model = tools.read_modelfit_results(tmp_path / "run1.mod"), kinfold.check(FIT).model
    omega = model.effect_covariance()[np.tril_indices(2)]
    np.testing.assert_allclose(results.parameter_estimates, [*model.parameter_values(), *omega])
    people, rows = (pd.read_csv(FIT / f"{name}.csv") for name in ("individuals", "rows"))
    assert results.ofv == pytest.approx(people["OBJ"].sum())
    np.testing.assert_allclose(results.individual_estimates, people[["eta_cl", "eta_v"]], atol=1e-5)
    np.testing.assert_allclose(results.residuals["CWRES"], rows["CWRES"].dropna(), atol=1e-4)
    np.testing.assert_allclose(results.predictions["IPRED"], np.log(rows["IPRED"]), atol=1e-5)

    # The delta method, by differences.
    def as_nonmem(x):
        return np.array([*x[:3], x[3] ** 2, x[3] * x[4] * x[5], x[4] ** 2])

    point = np.array(
        [*model.parameter_values(), *(e.sd for e in model.effects), model.effect_correlation()[0, 1]]
    )
    slopes = np.array([as_nonmem(point + h) - as_nonmem(point - h) for h in 1e-4 * np.eye(6)]).T / 2e-4
    expected = slopes @ model.uncertainty.covariance @ slopes.T
    np.testing.assert_allclose(NONMEMTableFile(tmp_path / "run1.cov")[0].data_frame, expected, rtol=1e-6)
    np.testing.assert_allclose(results.standard_errors, np.sqrt(expected.diagonal()), rtol=1e-6)


def test_each_occasion_has_its_eta_in_the_tables(tmp_path, interpreted):
    model = kinfold.parse_model(
        SIMPLE.replace("k * a", "k * exp(eta_cl + kappa) * a")
        + "random kappa ~ normal(sd=0.2) per OCC\nrandom eta_cl ~ normal(sd=0.3)\n"
        + "random eta_v ~ normal(sd=0.2)\nobserve c = a * exp(eta_v) ~ lognormal(sd=0.1)"
    )
    rows = "1,0,9,.,1,1\n1,2,0,7,1,1\n1,9,0,3,2,2\n2,0,9,.,1,1\n2,4,0,5,2,1"
    table = pd.read_csv(io.StringIO(f"ID,TIME,AMT,DV,DVID,OCC\n{rows}"))
    kinfold.export(model, table, to="xpose", out=tmp_path)
    fit = kinfold.fit(model, table, estimate=False)
    phi = pd.read_csv(tmp_path / "run1.phi", sep=r"\s+", skiprows=1).filter(like="ETA(")
    expected = [[own.map["eta_cl"], own.map["eta_v"], *own.map["kappa"]] for own in fit.subjects.values()]
    for found, row in zip(phi.to_numpy(), expected, strict=True):
        np.testing.assert_allclose(found[: len(row)], row, atol=1e-8)


def test_students_t_is_its_deviance_for_nonmem(tmp_path):
    modeling = pytest.importorskip("pharmpy.modeling")
    model = kinfold.parse_model("param m = 2\nparam s = 3 > 0\nobserve y = m ~ student(df=4, scale=s)")
    rows = pd.DataFrame({"ID": 1, "TIME": [0], "DV": [7]})
    statements = modeling.read_model(
        kinfold.export(model, rows, to="nonmem", out=tmp_path).files[0]
    ).statements
    deviance = statements.full_expression("Y").subs({"m": 2, "s": 3, "DV": 7})
    assert float(deviance) == pytest.approx(-2 * stats.t.logpdf(7, 4, 2, 3) - np.log(2 * np.pi))


@pytest.mark.parametrize("to", ["nonmem", "nlmixr2"])
def test_a_state_that_is_observed_in_another_unit_keeps_its_own(to, tmp_path):
    text = "time [h]\nparam k = 0.5 [1/h]\nstate a [mg]\nflow a -> out : k * a\n"
    text += "observe a [ug] ~ normal(sd=1 [ug])"
    (path,) = kinfold.export(kinfold.parse_model(text), to=to, out=tmp_path).files
    model = kinfold.import_model(path).model
    values = node_values(model, **{model.states[0].name: 3})
    assert values[model.equations.derivatives[0]] == -1.5
    assert values[model.equations.endpoints[0].prediction] == 3000
