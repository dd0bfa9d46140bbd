"""A study whose every answer is known from the theory of linear regression, and what its file may hold."""

import functools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from typer.testing import CliRunner

import kinfold
from kinfold import InputError
from kinfold.analyses.selection.study import replicate, summaries
from kinfold.api.studies.populations import read_population
from kinfold.api.studies.sections import open_study
from kinfold.cli.commands import app

SAMPLE = Path(__file__).with_name("format_1")
TEXT = (SAMPLE / "study.toml").read_text()
DRAWN = "subjects = 60\ncovariates.TRT = { levels = [0, 1] }"
NOISY = 'from = "TRT", scale = "log", points = [[1, 1], [2, 2]], sd = 1e100'


@functools.cache
def result():
    return kinfold.study(SAMPLE / "study.toml", threads=1)


@pytest.fixture
def write(tmp_path):
    shutil.copy(SAMPLE / "response.kin", tmp_path)

    def written(old="", new="", encoding="utf-8"):
        assert old in TEXT
        (tmp_path / "study.toml").write_text(TEXT.replace(old, new, 1), encoding=encoding)
        return tmp_path / "study.toml"

    return written


def quick(path, **options):
    return kinfold.study(path, **{"replicates": 3, "threads": 1} | options)


def test_power_bias_and_coverage_are_those_of_a_t_test():
    error = math.sqrt(4 / 60)
    # The likelihood ratio is 60 log(1 + t^2 / 58).
    critical = 58 * math.expm1(stats.chi2.ppf(0.95, 1) / 60)
    for name, power in (
        ("works", stats.ncf.sf(critical, 1, 58, (0.8 / error) ** 2)),
        ("useless", stats.f.sf(critical, 1, 58)),
    ):
        own = result().scenarios[name]
        assert own["power"][0]["power"] == approx(power, abs=3.5 * math.sqrt(power * (1 - power) / 200))
        (effect,) = (row for row in own["parameters"] if row["parameter"] == "effect")
        assert effect["bias"] == approx(0, abs=3.5 * error / math.sqrt(200))
        assert effect["bias_mcse"] == approx(error / math.sqrt(200), rel=0.2)
        assert (effect["sd"], effect["mean_se"]) == approx((error, error), rel=0.17)
        assert effect["coverage"] == approx(0.94, abs=0.055)
    assert result().failed == 0 and not result().warnings


def test_a_replicate_depends_only_on_the_seed_and_its_number():
    whole = result().tables["estimates"].query("scenario == 'useless' and replicate <= 3")
    for threads in (1, 2):
        part = quick(SAMPLE / "study.toml", only="useless", threads=threads).tables["estimates"]
        assert part.estimate.tolist() == whole.estimate.tolist()
    assert (
        quick(SAMPLE / "study.toml", only="useless", seed=2).tables["estimates"].estimate[0]
        != part.estimate[0]
    )


@pytest.mark.parametrize(
    "measure",
    [
        summaries.mean,
        summaries.standard_deviation,
        lambda x: summaries.quantile(x, 0.5),
        lambda x: summaries.quantile(x, 0.95),
        lambda x: summaries.share(x > 1),
    ],
)
def test_a_monte_carlo_error_is_the_spread_over_repeated_runs(measure):
    values, errors = np.transpose([measure(x) for x in np.random.default_rng(0).standard_t(8, (400, 400))])
    assert errors.mean() == approx(values.std(), rel=0.15)


def test_failed_fits_are_counted_and_shown(write, monkeypatch):
    calls, fitted = iter(range(99)), replicate._fitted

    def failing(arm, events):
        if next(calls) == 0:
            raise kinfold.AnalysisError("It broke.")
        return fitted(arm, events)

    monkeypatch.setattr(replicate, "_fitted", failing)
    found = quick(write(), only="works")
    own = found.scenarios["works"]
    counts = {row["analysis"]: row["n"] for row in own["parameters"]}
    assert (found.failed, own["power"][0]["failed"], counts) == (1, 1, {"full": 2, "null": 3})
    assert "failed in 1 of 3" in found.warnings[0] and "It broke." in found._report()


def test_the_command_writes_its_folder_and_keeps_text_as_text(write, tmp_path):
    path = write("[scenarios.works]", '[scenarios."=<b>x"]', encoding="utf-16")
    arguments = [
        "study",
        str(path),
        "--replicates",
        "2",
        "--threads",
        "1",
        "--json",
        "--out",
        str(tmp_path / "o"),
    ]
    document = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert list(document["scenarios"]) == ["=<b>x", "useless"]
    assert set(document["provenance"]["inputs"]) == {"study", "model"}
    assert "<b>x" not in (tmp_path / "o/report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "o/replicates.csv").scenario[0] == "'=<b>x"
    assert CliRunner().invoke(app, arguments).exit_code == 2


@pytest.mark.parametrize(("changed", "resumed"), [(None, 3), ("people.csv", 0), ("response.kin", 0)])
def test_an_interrupted_run_resumes_unless_a_file_has_changed(write, tmp_path, changed, resumed):
    (tmp_path / "people.csv").write_text("TRT\n" + "0\n1\n" * 10)
    path, seen = write(DRAWN, 'table = "people.csv"'), []

    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick(path, out=tmp_path / "o", task_progress=stop)
    if changed:
        (tmp_path / changed).write_text((tmp_path / changed).read_text() + "\n")
    found = quick(path, out=tmp_path / "o", task_progress=lambda stage, done, total: seen.append(done))
    assert seen[0] == resumed
    assert found.to_dict()["scenarios"] == quick(path).to_dict()["scenarios"]


def test_an_event_table_gives_the_study_that_was_written_out(write, tmp_path):
    (tmp_path / "arms.csv").write_text("Subject;Hours;Arm;Y\na;1;placebo;.\nb;1;active;.\nc;1;other;.\n")
    old = f"times = [1]\n\n[populations.sixty]\n{DRAWN}"
    design = """table = "arms.csv"
    reading.columns = { ID = "Subject", TIME = "Hours", TRT = "Arm" }
    reading.levels.TRT = { placebo = 0, active = 1 }
    reading.where = "Arm != 'other'"
    [populations.sixty]
    subjects = 20"""
    dealt = quick(write(old, design)).tables["estimates"]
    (tmp_path / "people.csv").write_text("# weights\nID,TRT\n" + "".join(f"{k},{k % 2}\n" for k in range(20)))
    assert dealt.estimate.tolist() == approx(
        quick(write(DRAWN, 'table = "people.csv"')).tables["estimates"].estimate.tolist()
    )


def test_levels_below_the_limit_are_censored_and_not_lost(write):
    found = quick(write("times = [1]", "times = [1]\nlloq = 10"), replicates=30, only=["works", "full"])
    for row in found.scenarios["works"]["parameters"]:
        assert row["bias"] == approx(0, abs=4 * row["bias_mcse"])


def test_drawn_covariates_have_their_distributions(write):
    laws = """subjects = 20000
    covariates.WT = { distribution = "lognormal", median = 20, cv = 0.3 }
    covariates.HT = { distribution = "normal", mean = 110, sd = 10, low = 100 }
    covariates.CRP = { distribution = "loguniform", low = 1, high = 100 }
    covariates.AGE = { from = "WT", scale = "log", points = [[1, 0.01], [100, 100]], sd = 0.2 }
    covariates.TRT = { levels = [0, 1], shares = [1, 3] }
    correlations = { "WT,HT" = 0.7 }"""
    section = open_study(write(DRAWN, laws)).sections("populations")["sixty"]
    drawn = read_population(section, (), []).draw(np.random.default_rng(0))
    for values, law in (
        (drawn["WT"], stats.lognorm(math.sqrt(math.log(1.09)), scale=20)),
        (drawn["HT"], stats.truncnorm(-1, np.inf, 110, 10)),
        (drawn["CRP"], stats.loguniform(1, 100)),
        (np.log(drawn["AGE"] / (0.01 * drawn["WT"] ** 2)), stats.norm(0, 0.2)),
    ):
        assert stats.kstest(values, law.cdf).pvalue > 0.001
    assert stats.spearmanr(drawn["WT"], drawn["HT"])[0] == approx(6 / math.pi * math.asin(0.35), abs=0.015)
    assert drawn["TRT"].sum() == 15000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "has format 2"),
        ("replicates", "replicate", "Did you mean 'replicates'"),
        ("= 200", '= "200"', "replicates: must be a whole number, not '200'"),
        ("= 200", "= 200\nlevel = 95", "level: must be above 0 and below 1"),
        ("= 200", "= = 200", "not valid TOML.*line 4"),
        ("response.kin", "absent.kin", "model: .*absent.kin"),
        ("set = { effect = 0 }", "set = { efect = 0 }", "scenarios.useless.set: .*Did you mean 'effect'"),
        ("set = { effect = 0 }", "set = { effect = nan }", "must be a finite number"),
        ("set = { effect = 0 }", 'analyses = ["ful"]', "Did you mean 'full'"),
        ("[designs.once]", "[designs]", r"heading of its own, such as \[designs.first\]"),
        ("times = [1]", 'times = ["soon"]', "designs.once.times: 'soon' is not a time"),
        ("times = [1]", "times = [1]\ndoses = [{ amount = 1, count = 3 }]", r"doses\[1\]: `every`"),
        ("subjects = 60", "subjects = 600000", "a study takes 2 to 100,000"),
        ("subjects = 60", "subjects = true", "whole number, not true"),
        ("covariates.TRT", "covariates.ARM", "TRT is needed"),
        ("levels = [0, 1]", "levels = [0, 2]", "knows only 0, 1"),
        ("levels = [0, 1]", 'distribution = "gauss"', "Choose from normal"),
        ("levels = [0, 1]", 'distribution = "normal", mean = 0, sd = 1e100', "TRT.sd: .* below 1e"),
        (DRAWN, f"{DRAWN}\ncovariates.B = {{ {NOISY} }}", "B.sd: must be above 0 and below 10,"),
        ("levels = [0, 1]", 'from = "WT", points = []', "WT is no number"),
        ('fix = ["effect"]', "", "must estimate more"),
        ('fix = ["effect"]', 'on = ["base"]', "both `on` and `try`"),
        ('fix = ["effect"]', 'keep = ["base"]', "analyses.null: `keep` base is not of the form"),
        ('fix = ["effect"]', "centres.WT = 70", "`centres` names WT, which is in none of `on`, `try`"),
        ("[analyses.full]", "[analyses.full]\npriors.effect = { mean = 0, sd = 1 }", "does not hold"),
        ("[analyses.full]", "[analyses.full]\nmistaken_recentring = true", "needs a target"),
    ],
)
def test_a_mistake_is_named_with_its_place(write, old, new, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        quick(write(old, new))
