"""NONMEM's predictions and residuals, and the R package npde, at the references' own tolerances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinfold.diagnostics import diagnose
from kinfold.diagnostics.npde import decorrelated_scores, normal_scores
from tests.reference.cases import CASES, evaluated

WITH_PREDICTIONS = [
    "phenobarbital",
    "theophylline",
    "warfarin",
    "warfarin_lag",
    "infusion_covariates",
    "infusion_covariates_reduced",
    "two_compartment_covariates",
    "m3_blq",
    "rifampicin_transit",
]
# Subjects for which NONMEM stopped at a worse mode, or whose likelihood is nearly flat there.
OTHER_MODE = {"warfarin_lag": 9, "m3_blq": 10}


def beside_nonmem(name, shared):
    diagnostics, theirs = diagnose(*evaluated(name, shared)), CASES[name].table(shared, "predictions")
    return diagnostics, diagnostics.rows.iloc[theirs.ROW - 1].reset_index(drop=True), theirs


@pytest.mark.parametrize("name", WITH_PREDICTIONS)
def test_predictions_and_cwres_are_nonmems(name, shared, monkeypatch):
    # The table also holds NPDE, which are not under test and take long for the larger models.
    monkeypatch.setattr("kinfold.diagnostics.npde.replicate_count", lambda fitted: 2)
    _, ours, theirs = beside_nonmem(name, shared)
    tolerance = {"rtol": 1e-3, "atol": 1e-5} if name == "rifampicin_transit" else {"rtol": 2e-4, "atol": 1e-6}
    same_mode = theirs.ID.ne(OTHER_MODE.get(name, -1))
    assert_allclose(ours.PRED, theirs.PRED, **tolerance)
    assert_allclose(ours.IPRED[same_mode], theirs.IPRED[same_mode], **tolerance)
    if "CWRES" in theirs:
        assert_allclose(ours.CWRES, theirs.CWRES, atol=0.002, rtol=0)


def test_individual_estimates_and_npde_follow_nonmems(shared):
    diagnostics, ours, theirs = beside_nonmem("phenobarbital", shared)
    individuals, expected = diagnostics.individuals, CASES["phenobarbital"].table(shared, "etas")
    assert_allclose(individuals.OBJ, expected.OFV_i, atol=1e-3)
    for effect in ("eta_CL", "eta_V"):
        assert_allclose(individuals[effect], expected[effect], atol=1e-3)
        assert_allclose(individuals[f"sd({effect})"] ** 2, expected[f"var_{effect}"], rtol=1e-3)
    # Other random numbers, and NONMEM decorrelates by the symmetric root.
    assert np.corrcoef(ours.NPDE, theirs.NPDE)[0, 1] > 0.9


def test_npde_are_those_of_the_r_package(shared):
    from scipy.special import ndtr

    folder = shared / "reference" / "npde_theophylline"
    data, simulations, expected = (
        pd.read_csv(folder / f"{n}.csv") for n in ("data", "simulations", "expected")
    )
    observed = data.DV.to_numpy().reshape(12, 10)
    simulated = simulations.filter(like="SIM").to_numpy().reshape(12, 10, 100)
    assert_allclose(decorrelated_scores(observed, simulated).ravel(), expected.NPDE, atol=1e-8)
    assert_allclose(ndtr(normal_scores(observed, simulated)).ravel(), expected.PD, atol=1e-8)
