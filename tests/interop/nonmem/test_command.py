import json

import numpy as np
import pytest
from typer.testing import CliRunner

import kinfold
from kinfold.cli.commands import app
from kinfold.data import read_events
from kinfold.interop.nonmem import grammar
from tests.interop.nonmem.support import stream

DATA = "".join(
    f"{i},0,100,.,0\n{i},1,.,{7 + i % 3},0\n{i},5,.,{2 + i % 4},0\n{i},6,.,99,1\n" for i in range(1, 9)
)
FILTERED = {"INPUT": "ID TIME AMT DV BAD", "DATA": "d.csv IGNORE=(BAD.EQ.1)"}
EXT = """TABLE NO.     1: First Order: Problem=1
 ITERATION THETA1 THETA2 SIGMA(1,1) OMEGA(1,1) OBJ
 -1000000000 9 9 9 9 9
TABLE NO.     2: First Order Conditional Estimation: Problem=1
 ITERATION THETA1 THETA2 SIGMA(1,1) OMEGA(1,1) OBJ
 0 2 10 0.04 0.1 50
 -1000000000 3.0E+00 1.2E+01 2.5E-01 1.6E-01 40
"""
COV = """TABLE NO.     2: First Order Conditional Estimation: Problem=1
 NAME THETA1 THETA2 SIGMA(1,1) OMEGA(1,1)
 THETA1 0.09 0 0 0.004
 THETA2 0 1 0 0
 SIGMA(1,1) 0 0 0.01 0
 OMEGA(1,1) 0.004 0 0 0.0016
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_a_stream_and_its_translation_give_one_fit(tmp_path):
    path = stream(tmp_path, DATA, **FILTERED, ESTIMATION="METHOD=0")
    direct = json.loads(run("fit", path, "--json").stdout)
    assert any("estimates by FO" in warning for warning in direct["warnings"])
    assert direct["provenance"]["inputs"]["data"]["name"] == "d.csv"
    assert "--data-out" in run("import", path).stdout
    assert "m_imported.csv" in run("import", path, "--out", tmp_path / "m.kin").stdout
    assert run("import", path, "--out", tmp_path / "m.kin").exit_code == 2
    assert run("import", path, "--data-out", tmp_path / "d.csv", "--force").exit_code == 2
    printed = run("import", path, "--data-out", tmp_path / "m.csv").stdout
    assert kinfold.fit(kinfold.parse_model(printed), tmp_path / "m.csv").ofv == pytest.approx(direct["ofv"])


@pytest.mark.parametrize(
    ("header", "records", "expected"),
    [
        ("ID,TIME,AMT,DV,BAD", FILTERED | {"DATA": "d.csv IGNORE=@ IGNORE=(BAD.EQ.1)"}, [8, 3]),
        ("ID,TIME,AMT,CONC,DV", {"INPUT": "ID TIME AMT DV OLD=DROP"}, [8, 3, 99]),
    ],
)
def test_a_table_that_needs_the_streams_rules_is_written_beside_the_model(
    tmp_path, header, records, expected
):
    path, out = stream(tmp_path, f"{header}\n{DATA}", **records), tmp_path / "m.kin"
    imported = kinfold.import_model(path, out=out)
    assert imported.to_dict()["table"] == str(tmp_path / "m_imported.csv")
    assert "m_imported.csv" in repr(imported) and "m_imported.csv" in out.read_text().partition("\nmodel")[0]
    values = read_events(
        imported.table, kinfold.read_model(out).needs, scored=True
    ).schedule.observations.value
    assert (values[: len(expected)].tolist(), len(values)) == (expected, 8 * len(expected))
    for model in (out, imported.model.with_values({"V": 9}).to_text()):
        with pytest.raises(kinfold.InputError, match=r"not for d\.csv"):
            kinfold.fit(model, tmp_path / "d.csv")
    out.unlink()
    with pytest.raises(kinfold.InputError, match=r"m_imported\.csv exists"):
        kinfold.import_model(path, out=out)
    assert not out.exists()


def test_no_table_is_written_where_none_is_needed_or_known(tmp_path):
    (absent, advice) = kinfold.import_model(stream(tmp_path), out=tmp_path / "a.kin").warnings
    assert "There is no" in absent and "Do not fit this .kin file to d.csv" in advice
    plain = kinfold.import_model(stream(tmp_path, f"ID,TIME,AMT,DV,BAD\n{DATA}"), out=tmp_path / "b.kin")
    assert (plain.table, plain.warnings, list(tmp_path.glob("*_imported.csv"))) == (None, [], [])


def test_final_estimates_and_their_covariance(tmp_path):
    path = stream(tmp_path)
    path.with_suffix(".ext").write_text(EXT)
    path.with_suffix(".cov").write_text(COV)
    assert any("--estimates" in warning for warning in kinfold.check(path).warnings)
    model = kinfold.import_model(path, estimates=True).model
    assert [p.value for p in model.parameters] + [model.effects[0].sd] == pytest.approx([3, 12, 0.5, 0.4])
    # The slope of a root is 1 / (2 sd).
    expected = np.diag([0.09, 1, 0.01, 0.0016 / 0.64])
    expected[0, 3] = expected[3, 0] = 0.004 / 0.8
    np.testing.assert_allclose(model.uncertainty.covariance, expected, atol=1e-9)
    with pytest.raises(kinfold.InputError, match="another model"):
        kinfold.import_model(stream(tmp_path, THETA="2 10 3"), estimates=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(tmp_path, encoding):
    path = stream(tmp_path, PROBLEM="µg")
    clean = kinfold.import_model(path).text
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert kinfold.import_model(path).text == clean


def test_an_r_file_is_a_model_too(tmp_path):
    path = tmp_path / "m.R"
    path.write_text(
        "m <- function() {\nini({\na <- 2\ns <- 1\n})\nmodel({\ny <- a * time\ny ~ add(s)\n})\n}\n"
    )
    assert kinfold.import_model(path).language == "nlmixr2"
    assert kinfold.check(path).endpoints == ["y"]


def test_a_chain_of_assignments_that_is_too_long_gets_a_message(tmp_path):
    path, chain = tmp_path / "m.R", "s <- s + a\n" * 1000
    path.write_text(f"m <- function() {{\nini({{a <- 2}})\nmodel({{\ns <- a\n{chain}a ~ add(s)\n}})\n}}\n")
    with pytest.raises(kinfold.InputError, match="chain of assignments"):
        kinfold.import_model(path)


def test_messages(tmp_path, monkeypatch):
    assert "DATA is missing" in run("fit", "theophylline").stderr
    assert "no such file" in run("import", tmp_path / "none.mod").stderr
    grammar.parser.cache_clear()
    monkeypatch.setattr(grammar, "find_spec", lambda name: None)
    failed = run("check", stream(tmp_path))
    assert (failed.exit_code, failed.stderr.count("\n"), "kinfold[nonmem]" in failed.stderr) == (2, 1, True)


def test_intervals_take_a_streams_data_and_method(tmp_path):
    path = stream(tmp_path, DATA, **FILTERED, ESTIMATION="METHOD=1 INTERACTION LAPLACIAN")
    found = kinfold.bootstrap(path, replicates=5, threads=1)
    assert (found.method, found.ofv) == ("laplace", pytest.approx(kinfold.fit(path).ofv))


def test_a_fit_reads_its_own_data_again_as_the_stream_did(tmp_path):
    path, data = stream(tmp_path, DATA, **FILTERED), tmp_path / "d.csv"
    first = kinfold.fit(path, out=tmp_path / "fit")
    path.unlink()
    for earlier in (first, tmp_path / "fit"):
        again = kinfold.fit(earlier, data, estimate=False)
        assert again.ofv == pytest.approx(first.ofv)
        assert again.provenance.inputs["data"].sha256 == first.provenance.inputs["data"].sha256
    assert kinfold.check(again, data).observations == 16
    data.write_text(f"ID,TIME,AMT,DV,BAD\n{DATA}")
    with pytest.raises(kinfold.InputError, match=r"not the d\.csv of the fit"):
        kinfold.check(tmp_path / "fit", data)
    assert kinfold.check(tmp_path / "fit", data.rename(tmp_path / "new.csv")).observations == 24


def test_a_prior_on_thetas_counts(tmp_path):
    path = stream(tmp_path, DATA, **FILTERED, PRIOR="NWPRI\n$THETAP 5 FIX\n$THETAPV 1E-6 FIX")
    clearance = kinfold.fit(path).model.parameters[0]
    assert (clearance.value, clearance.prior.arguments) == (pytest.approx(5, 1e-4), {"mean": 5, "sd": 1e-3})


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({"PK": "\nCL=1\nV=1\nF1=1/(1+AMT)"}, "reads AMT"),
        ({"PK": "\nCL=1+TIME\nV=1"}, "reads TIME"),
        ({"ERROR": "\nY=LOG(F)+EPS(1)"}, "logarithm"),
    ],
)
def test_new_regimens_are_refused_where_they_would_be_wrong(tmp_path, records, message):
    path = stream(tmp_path, DATA, **FILTERED, **records)
    with pytest.raises(kinfold.InputError, match=message):
        kinfold.dose(path, None, target="trough=1..2", amounts=[100], intervals=[12])
    with pytest.raises(kinfold.InputError, match=message):
        kinfold.scale(path, None, ages="3..11")
