import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kinfold
from tests.api.posteriors import bayes

SAMPLE = Path(__file__).parent / "format_1_bayes"
DOSE = pd.DataFrame({"ID": [1], "TIME": [0], "AMT": [300], "WT": [70]})
NAMES = ["ka_pop", "cl_pop", "v_pop"]


def drawn(model, replicates=80, output=NAMES, **options):
    return kinfold.simulate(
        model, DOSE, typical=True, uncertainty=True, replicates=replicates, output=output, **options
    )


def rows(table, names=NAMES):
    return sorted(map(tuple, table[names].to_numpy()))


@pytest.fixture
def stored():
    return pd.read_csv(SAMPLE / "posterior.csv", dtype=str).map(float)


@pytest.fixture
def run(here):
    return Path(shutil.copytree(SAMPLE, "run"))


def test_a_folder_of_format_1_gives_each_whole_draw_once(stored):
    found, result = drawn(SAMPLE), json.loads((SAMPLE / "result.json").read_text())
    assert found.to_dict()["uncertainty"] == "posterior"
    assert rows(found.table) == rows(stored)
    assert {p.name: p.value for p in found.model.parameters} == {
        n: p["value"] for n, p in result["parameters"].items()
    }
    assert set(result) - {"files"} <= set(bayes(draws=20).to_dict())


def test_a_fit_and_its_folder_give_the_same_replicates_however_many(here):
    fit = bayes(draws=20, out="run")
    few = drawn(fit, 5).table
    assert few.equals(drawn("run", 200).table[:5])
    assert not few.equals(drawn(fit, 5, seed=2).table)


def test_subjects_vary_by_each_draws_own_sd():
    def two_sds(posterior):
        posterior.draws[:, :, 1] = np.where(np.arange(20) % 2, 2.0, 3.0)
        posterior.draws[:, :, 6] = np.where(np.arange(20) % 2, 0.01, 1.0)

    fit = bayes(spoil=two_sds, draws=20)
    table = kinfold.simulate(fit, DOSE, uncertainty=True, replicates=2000, output=["cl_pop", "eta_v"]).table
    assert table.groupby("cl_pop").eta_v.std().tolist() == pytest.approx([0.01, 1], rel=0.1)


def test_a_bare_model_file_has_only_the_normal_approximation(stored):
    found = drawn(SAMPLE / "fitted.kin")
    assert found.uncertainty == "normal"
    assert not set(found.table.cl_pop) & set(stored.cl_pop)
    assert kinfold.simulate(SAMPLE, DOSE).uncertainty is None


def test_draws_survive_added_lines_and_what_is_set_is_held(stored, here):
    Path("more.kin").write_text("param extra = 2 fixed\ntwice = extra * cl_pop\nvalue ka_pop = 2")
    found = drawn(SAMPLE, output=[*NAMES, "twice"], add="more.kin", set=["v_pop=40", "eta_ka=0"])
    assert found.uncertainty == "posterior"
    assert sorted(found.table.twice / 2) == sorted(stored.cl_pop)
    assert (set(found.table.v_pop), set(found.table.ka_pop)) == ({40}, {2})
    assert "the same in every replicate: ka_pop, v_pop" in found.warnings[-1]


def test_a_value_that_is_set_to_its_median_is_held_too():
    median = kinfold.check(SAMPLE).model.parameters[1].value
    assert set(drawn(SAMPLE, set={"cl_pop": median}).table.cl_pop) == {median}


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("fitted.kin", lambda text: text.replace("cl_pop = 2.", "cl_pop = 5."), "cl_pop has been changed"),
        ("fitted.kin", lambda text: text.replace("[L/h]", "[L/day]"), "cl_pop has been changed"),
        ("fitted.kin", lambda text: text.replace("sd_add", "noise"), "same names"),
        ("posterior.csv", lambda text: "".join(text.splitlines(True)[:50]), "not that of the draws"),
        ("posterior.csv", lambda text: text[:-100], "damaged"),
        ("posterior.csv", lambda text: "", "damaged"),
        ("posterior.csv", lambda text: text + "3,20" + ",nan" * 8, "not that of the draws"),
        ("result.json", lambda text: text.replace('"random"', '"other"'), "lacks the estimates"),
    ],
)
def test_draws_that_no_longer_match_are_not_used(run, name, edit, message):
    (run / name).write_text(edit((run / name).read_text()))
    found = drawn(run)
    assert found.uncertainty == "normal"
    assert any(message in warning and "draws are not used" in warning for warning in found.warnings)


def test_a_comment_changes_nothing_and_the_draws_are_an_input(run):
    (run / "fitted.kin").write_text("# Final.\n" + (run / "fitted.kin").read_text())
    assert drawn(run).uncertainty == "posterior"
    with pytest.raises(kinfold.InputError, match="is an input"):
        drawn(run, out="run/posterior.csv", force=True)
    (run / "posterior.csv").unlink()
    assert "cannot be read" in " ".join(drawn(run).warnings)
