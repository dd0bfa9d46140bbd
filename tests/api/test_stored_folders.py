"""Folders of format 1, from simulated data, which every later release must take as MODEL."""

from pathlib import Path

import pandas as pd
import pytest

import kinfold

HERE = Path(__file__).parent
CHILD = pd.DataFrame({"ID": [1], "TIME": 0, "AMT": 100, "WT": 30})


def area(folder, **options):
    found = kinfold.simulate(HERE / folder, CHILD, typical=True, exposure="0..1000h", **options)
    return found, found.exposure["AUC"]


@pytest.mark.parametrize("folder", ["format_1_search", "format_1_bootstrap"])
def test_a_covariate_model_keeps_its_centre_and_range(folder):
    assert area(folder)[1].item() == pytest.approx(100 / 2.843746 / (30 / 57.5) ** 0.880605, rel=1e-3)
    heavy = kinfold.simulate(HERE / folder, CHILD.assign(WT=120), typical=True)
    assert "20 .. 95" in " ".join(heavy.warnings)


def test_a_bootstrap_keeps_its_draws():
    assert area("format_1_bootstrap", uncertainty=True, replicates=5)[0].uncertainty == "bootstrap"


def test_a_release_keeps_its_curve_and_uncertainty():
    assert area("format_1_release")[1].item() == pytest.approx(100 * 0.72679 / 3, rel=1e-4)
    assert area("format_1_release", uncertainty=True, replicates=400)[1].std() == pytest.approx(1, abs=0.15)


def test_a_bootstrap_is_not_exported_as_a_fit(tmp_path):
    with pytest.raises(kinfold.InputError, match="needs a fit's folder"):
        kinfold.export(HERE / "format_1_bootstrap", to="xpose", out=tmp_path / "run")
