"""Whatever is done to an input, it is read or refused with a message."""

import contextlib
import json
import random
import re
import shutil
from pathlib import Path

import pytest

import kinfold
from kinfold.api.ages import read_ages
from kinfold.api.models import find_model
from kinfold.api.studies.file import read_study
from kinfold.api.studies.sections import open_study
from kinfold.api.times import read_times
from kinfold.data import data_options, read_events, read_options
from kinfold.data.clock import read_stamp
from kinfold.errors import InputError
from kinfold.interop import nlmixr2
from kinfold.model import parse_model
from kinfold.parallel import Journal
from kinfold.units import conversion
from tests.data.tables import ORAL, frame_of

STRAYS = ["", "0", "-1", "1e99", "1e999", "1e-320", "9" * 400, "nan", "²", "\0", "\n", *"\"'\\{}()[].:,=^/µ"]
MODEL = """time [h]
start 0
param k = 0.1 [1/h] > 0
random eta ~ normal(sd=0.3) on k
state central [mg] holds vein=1
dose central : after=1 [h], released=15 [%]
dose central : after=4 [h], released=1
flow central -> out : k * central
observe amount [mg] = central ~ lognormal(sd=0.1) when CMT == 3
seen "WT" [kg] range 10 .. 15
seen "AGE" range 1 .. 4
seen "WT" range 7 .. 15 by "AGE" at 1
"""
R_MODEL = """f <- function() {
ini({ lk <- c(-5, 1, 5); s <- 0.2; eta ~ 0.1 })
model({ k <- exp(lk + eta); d/dt(a) <- -k * a; if (WT > 5) y <- a else y <- 2 * a; y ~ prop(s) })
}"""
STUDY = """model = "m.kin"
[designs.a]
doses = [{amount = 5, time = "1h", count = 3, every = 2}]
times = [1.5, "2..4:1"]
[populations.b]
subjects = 3
covariates.WT = {distribution = "lognormal", median = 20, cv = 0.3, low = 5}
"""
TABLE = "ID;DATE;TIME;AMT;DV\nA;2024-03-01;8:00;100;.\nA;2024-03-02;7:30;0;1,5\n"


def saved(text):
    Path("m.kin").write_text(MODEL.replace("start 0\n", "").replace(" when CMT == 3", ""))
    Path("file").write_bytes(text.encode())
    return "file"


READERS = {
    MODEL: lambda text: parse_model(text).to_text(),
    R_MODEL: lambda text: parse_model(nlmixr2.translate(text, "f.R")),
    STUDY: lambda text: read_study(open_study(saved(text)), ()),
    TABLE: lambda text: read_events(saved(text), ORAL, scored=True),
    ",hh.mm,MG,Level (NG/ML)\nID,TIME,AMT,DV\n1,8.30,5,.\n1,9,0,2\n": lambda text: read_events(
        saved(text), ORAL, scored=True
    ),
    'columns = ["DV=C"]\nmissing = -99\n[levels.SEX]\nM = "male"': lambda text: read_options(saved(text)),
    'not ID == 2 and 3 < WT <= 80 or SEX in ("f", "m")': lambda text: read_events(
        frame_of("ID,TIME,WT,SEX / 1,0,70,f"), ORAL, data_options(where=text), scored=False
    ),
    "mL/min/1.73m^2": lambda text: conversion(text, text),
    "0..48h:30min,3day": lambda text: read_times(text, "h"),
    "1month..2year:3month,5": read_ages,
    "2024-03-02T14:00+01:00": read_stamp,
}


@pytest.mark.parametrize("clean", READERS, ids=lambda text: text[:12])
def test_damaged_text_is_read_or_refused(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    READERS[clean](clean)
    words, chance = re.findall(r"[\d.]+|\w+|\W", clean), random.Random(1)
    for _ in range(150):
        changed = list(words)
        for _ in range(chance.randint(1, 2)):
            changed[chance.randrange(len(words))] = chance.choice(chance.choice([words, STRAYS]))
        with contextlib.suppress(InputError):
            READERS[clean]("".join(changed))


@pytest.mark.parametrize("key", ["ofv", "converged", "provenance"])
def test_a_damaged_result_is_refused(key, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "api" / "format_1", tmp_path / "fit")
    path = folder / "result.json"
    assert find_model(folder)
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: "x"}))
    with pytest.raises(InputError, match=f"damaged at '{key}'"):
        kinfold.export(folder, to="xpose", out=tmp_path / "run")


def test_no_damage_to_a_journal_changes_an_outcome(tmp_path):
    outcomes, path = {0: [0.25], 1: [7.5]}, tmp_path / "journal"
    Journal(path).record("a", outcomes)
    whole = path.read_bytes()
    assert Journal(path).finished("a") == outcomes
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + b"1" + whole[place + 1 :])
        assert Journal(path).finished("a").items() <= outcomes.items()


@pytest.mark.parametrize(
    "text",
    ["units" + ".a" * 400_000 + " = 1", "units = " + "{a.b = " * 30 + "1" + "}" * 30],
    ids=["key", "tables"],
)
def test_deeply_nested_options_are_refused(text, tmp_path):
    (path := tmp_path / "options.toml").write_text(text)
    with pytest.raises(InputError, match="nested more deeply"):
        read_options(path)
