import errno
import json
from pathlib import Path

import pandas as pd
import pytest

import kinfold
from kinfold import AnalysisError, InputError
from kinfold.api import results
from kinfold.api.fitting import fit as fitting
from tests.simulation.models import BOLUS, dosed

MODEL = kinfold.parse_model(BOLUS)


def simulate(ids=(1,), **options):
    return kinfold.simulate(MODEL, pd.DataFrame(dosed(ids)), **options)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_fits_folder_is_complete_and_is_a_model(fitted, here):
    fitted.save("deep/run")
    listed = json.loads(Path("deep/run/result.json").read_text())["files"]
    assert set(contents(here / "deep/run")) == set(listed) > {"report.html", "fitted.kin", "rows.csv"}
    assert kinfold.check("deep/run").model == fitted.model
    with pytest.raises(InputError, match="is an input"):
        kinfold.check("deep/run", out="deep/run", force=True)


def test_csv_keeps_every_digit(here):
    found = simulate(out="rows.CSV")
    assert list(map(float, pd.read_csv("rows.CSV", dtype=str).IPRED)) == found.table.IPRED.tolist()
    assert list(contents(here)) == ["rows.CSV"]


def test_text_that_a_spreadsheet_would_run_stays_text(here):
    rows = pd.DataFrame(dosed(["=1+1", "-3", "007"], ())).assign(**{"@note": ["+A1", None, "a=b"]})
    kinfold.simulate(MODEL, rows, out="rows.csv")
    written = pd.read_csv("rows.csv", dtype=str, keep_default_na=False)
    assert written.ID.tolist() == ["'=1+1", "-3", "007"]
    assert written["'@note"].tolist() == ["'+A1", "", "a=b"]


def test_force_replaces_a_result_and_spares_the_users_files(here):
    simulate(out="run", exposure="0..4")
    Path("run/rows.csv").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        simulate(out="run")
    simulate(out="run", force=True)
    assert set(contents(here / "run")) == {"simulation.csv", "report.html", "result.json", "rows.csv"}


def test_force_removes_only_files_that_some_command_writes(here):
    simulate(out="run")
    for name in ("thesis.csv", "posterior.nc"):
        Path("run", name).touch()
    Path("run/result.json").write_text('{"format": 1, "files": ["thesis.csv", "posterior.nc"]}')
    simulate(out="run", force=True)
    assert set(contents(here / "run")) == {"simulation.csv", "report.html", "result.json", "thesis.csv"}


def test_an_input_is_never_replaced(here, study):
    study.to_csv("study.csv", index=False)
    with pytest.raises(InputError, match="is an input"):
        kinfold.simulate("theophylline", "study.csv", out=here / "study.csv", force=True)


@pytest.mark.parametrize("out", ["taken.csv", "taken.csv/run", "folder.csv", ""])
def test_a_bad_destination_is_refused_before_the_fit(here, study, monkeypatch, out):
    Path("taken.csv").touch()
    Path("folder.csv").mkdir()
    monkeypatch.setattr(fitting.estimation_layer, "estimate", None)
    with pytest.raises(InputError):
        kinfold.fit("theophylline", study, out=out)


@pytest.mark.parametrize("out", ["run", "new", "rows.csv"])
def test_a_full_disk_leaves_everything_as_it_was(here, monkeypatch, out):
    def fill(table, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    simulate(out="run").save("rows.csv")
    before = contents(here)
    monkeypatch.setattr(results, "write_csv", fill)
    with pytest.raises(AnalysisError, match="No space"):
        simulate(out=out, force=True)
    assert contents(here) == before


def test_a_folder_that_hides_a_bundled_model_is_named(here):
    Path("exenatide").mkdir()
    with pytest.raises(InputError, match="hides the bundled model exenatide"):
        kinfold.check("exenatide")


@pytest.mark.parametrize("moves", range(6))
def test_ctrl_c_between_any_two_files_restores_the_earlier_result(here, monkeypatch, moves):
    simulate(out="run")
    before, replace, calls = contents(here), Path.replace, iter(range(100))

    def interrupted(source, target):
        replace(source, target)
        if next(calls) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulate(out="run", force=True, seed=2)
    assert contents(here) == before


def test_text_guarded_from_spreadsheets_is_read_back_as_it_was(study, here):
    model = kinfold.parse_model(
        'covariate GENE in {"+/-", "-/-"}\nstate c\nobserve y = GENE == "-/-" ~ normal(sd=1)'
    )
    kinfold.simulate(
        model, study[:3].assign(ID="@A", GENE="-/-")[[*study.columns[::-1], "GENE"]], out="a.csv"
    )
    assert "'-/-" in Path("a.csv").read_text()
    again = kinfold.simulate(model, "a.csv", typical=True).table
    assert again[["ID", "GENE", "PRED"]].values.tolist() == [["@A", "-/-", 1]] * 3
