"""Runs the manual's examples, with stand-ins for the files that they name."""

import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import kinfold
from examples.exenatide import study as exenatide
from examples.infliximab.cohort import cohort
from examples.ivivc import study as ivivc
from kinfold import catalog
from kinfold.api.results import Result
from kinfold.cli.commands import app
from tests.analyses.absorption import tablets
from tests.manual import ROOT, THEOPHYLLINE, blocks, commands

# The first needs a scheduler and the second never ends. tests/parallel and tests/web start both.
NOT_RUN = {"cluster", "web"}
PAGES = [
    page.stem
    for page in sorted(ROOT.glob("docs/*.md"))
    if page.stem not in NOT_RUN and (commands(page) or blocks(page, "python"))
]
# Added to a command, to keep it short.
FEWER = {
    "bootstrap": "--replicates 20",
    "covariates": "--bootstrap 2",
    "sir": "--samples 200 --draws 100",
}


def theophylline():
    frame = pd.read_csv(catalog.data_path("theo_sd"))
    return frame.assign(AGE=20 + frame.ID * 7 % 12, SEX=frame.ID % 2, STUDY=frame.ID // 7)


@pytest.fixture(scope="module")
def usual_files(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("usual_files"), theophylline()
    doses = frame[frame.AMT > 0]
    tables = dict.fromkeys(("study", "data", "pk"), frame) | {
        "doses": doses,
        "children": doses.assign(WT=20, AGE=6),
        "regimen": doses.assign(SS=1, II=12),
        "ward": frame[frame.ID == 7].assign(ID="A-07"),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    for name in ("model", "my", "bigger"):
        (folder / f"{name}.kin").write_text(THEOPHYLLINE)
    return folder


def save(**tables):
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def write_own_files(page):
    """Those that differ from the usual ones."""
    match page:
        case "commands":
            save(study=theophylline().rename(columns={"DV": "CONC"}))
        case "dosing" | "library":
            table, sheet = blocks("dosing", "")
            Path("ward.csv").write_text(table)
            Path("ward.toml").write_text(blocks("dosing", "toml")[0])
            workbook = openpyxl.Workbook()
            for line in ["Ward 7B", "", *sheet.splitlines()]:
                workbook.active.append([cell or None for cell in line.split(",")])
            workbook.save("ward.xlsx")
        case "evaluation":
            save(patients=cohort(12))
            kinfold.library("infliximab_aubourg_2015", out="my.kin", force=True)
        case "export":
            kinfold.fit("model.kin", "study.csv", out="fit")
        case "ivivc":
            ivivc.write(Path())
        case "lumping":
            Path("dose.csv").write_text(blocks("lumping", "")[0])
        case "nlmixr2":
            kinfold.export("my.kin", to="nlmixr2", out="model.R")
            Path("model.kin").unlink()
        case "nonmem":
            kinfold.export(kinfold.fit("model.kin", "study.csv"), "study.csv", to="xpose", out="run")
            for suffix in ("ext", "cov"):
                shutil.copy(f"run/run1.{suffix}", f"run12.{suffix}")
            stream = Path("run/run1.mod").read_text()
            Path("run12.mod").write_text(
                stream.replace("run1_nonmem.csv", "run/run1_nonmem.csv IGNORE=(ID.EQ.1)")
            )
        case "predictive" | "simulation":
            kinfold.fit("model.kin", "study.csv", out="run1")
        case "release":
            bolus = pd.concat([pd.DataFrame({"TIME": [0], "AMT": 100}), tablets.intravenous()]).assign(ID=1)
            save(study=exenatide.study()[0].query("ID == 1"), infusion=bolus)
            save(tablets=tablets.crossover(1).query("TIME < 100"))
            Path("weekly.csv").write_text("ID,TIME,AMT,SS,II,WT\n1,0,2,1,168,90\n")
            Path("model.kin").write_text(blocks("release", "kin")[0])
        case "sensitivity":
            # Its example is of a bioavailability that oral data cannot identify.
            more = "param f = 0.8 > 0\ndose depot : bioavailability=f\nliver = central / v\n"
            Path("model.kin").write_text(THEOPHYLLINE + more)
        case "study":
            study, covariates, *_ = blocks("study", "toml")
            model = THEOPHYLLINE.replace("exp(eta_cl)", "exp(eta_cl + effect * TRT)")
            Path("drug.kin").write_text(f"{model}covariate TRT\nparam effect = 0.3\n")
            Path("power.toml").write_text(study.replace("covariates.TRT", f"{covariates}covariates.TRT"))
        case "uncertainty":
            for count in range(3):
                kinfold.fit("model.kin", "study.csv", fix=["ka_pop", "v_pop"][:count], out=f"run{count + 1}")


@pytest.fixture(autouse=True)
def _without_reports(monkeypatch):
    """Drawing them would take most of the time, and each command's own tests do."""
    writers = Result._writers
    monkeypatch.setattr(Result, "_writers", lambda self: {**writers(self), "report.html": Path.touch})


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, usual_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(usual_files, tmp_path / "work"))
    write_own_files(page)
    # Python starts from the same files as the commands, not from what they leave.
    shutil.copytree(".", tmp_path / "python")
    for name, *arguments in commands(page):
        fewer = FEWER.get(name, "--replicates 2" * ("--replicates" in arguments)).split()
        done = CliRunner().invoke(app, [name, *arguments, *fewer, "--threads=1"], catch_exceptions=False)
        assert done.exit_code == 0, (name, arguments, done.output)
    monkeypatch.chdir(tmp_path / "python")
    code = "import arviz, kinfold\n" + "".join(blocks(page, "python"))
    exec(code, {"frame": pd.read_csv("study.csv")})
