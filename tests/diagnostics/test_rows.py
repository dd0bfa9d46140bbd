import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, sqrtm

from kinfold.diagnostics.npde import decorrelated_scores
from kinfold.diagnostics.whitening import symmetrically_whitened
from tests.diagnostics.studies import BOLUS, OCCASIONS, TWO_ENDPOINTS, censored, design, diagnosed, simulated

RESIDUALS = ["RES", "IRES", "IWRES", "CWRES", "NPDE", "NPD"]


def test_importing_loads_no_heavy_library():
    code = "import sys, kinfold.report; print({'pandas', 'scipy', 'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_residuals_of_the_true_model_are_standard_normal():
    rows = diagnosed(BOLUS, simulated(BOLUS, design(400))).rows
    # Four standard errors for 2,400 independent values; NPD have only 400 independent subjects.
    for name, slack in (("CWRES", 0.08), ("NPDE", 0.08), ("NPD", 0.2)):
        assert abs(rows[name].mean()) < slack
        assert abs(rows[name].std() - 1) < slack


def test_under_prediction_gives_positive_residuals():
    rows = diagnosed(BOLUS.replace("v_pop = 30", "v_pop = 45"), simulated(BOLUS, design(100))).rows
    assert (rows[["RES", "CWRES", "NPDE", "NPD"]].mean() > 0.1).all()


def test_lognormal_residuals_with_occasions_match_the_closed_form():
    diagnostics = diagnosed(OCCASIONS, simulated(OCCASIONS, design(3, periods=2)))
    rows, own = diagnostics.rows.query("ID == 2 and EVID == 0"), diagnostics.individuals.iloc[1]
    cl = np.where(rows.OCC == 1, own["cl[OCC=1]"], own["cl[OCC=2]"])
    decay = (cl / own.v * rows.TIME).to_numpy()
    assert_allclose(rows.IPRED, 100 / own.v * np.exp(-decay))
    assert_allclose(rows.RES, np.log(rows.DV / rows.PRED))
    assert_allclose(rows.IWRES, np.log(rows.DV / rows.IPRED) / 0.15)
    slopes = np.column_stack([-decay, decay - 1, block_diag(*-decay.reshape(2, -1, 1))])
    effects = own[["eta_cl", "eta_v", "kappa[OCC=1]", "kappa[OCC=2]"]].to_numpy(float)
    variance = slopes @ np.diag([0.09, 0.04, 0.04, 0.04]) @ slopes.T + 0.15**2 * np.eye(len(rows))
    assert_allclose(rows.CWRES, np.linalg.solve(sqrtm(variance), rows.IRES + slopes @ effects), atol=1e-8)


def test_whitening_keeps_a_sample_that_is_far_smaller_than_the_rest():
    sizes = np.array([1e3, 1e-3, 1e-9])
    spread = sizes[:, None] * np.column_stack([0.1 * np.eye(3), [0.3, 0.4, 0.5]])
    # So far apart, the symmetric root is the Cholesky factor with the largest first.
    expected = np.linalg.solve(np.linalg.cholesky(spread @ spread.T / np.outer(sizes, sizes)), np.ones(3))
    for order in ([0, 1, 2], [2, 0, 1], [2, 1, 0]):
        assert_allclose(
            symmetrically_whitened(spread[None, order], sizes[None, order])[0], expected[order], 1e-4
        )


def test_degenerate_simulations_empty_only_their_own_subject():
    draws = np.random.default_rng(0).normal(size=(4, 2, 50))
    draws[0, 1], draws[1, 1], draws[2, 0, 0] = 2 * draws[0, 0], 1, np.nan
    assert np.isnan(decorrelated_scores(np.zeros((4, 2)), draws)).all(axis=1).tolist() == [True] * 3 + [False]


def test_only_measured_rows_have_residuals():
    table = censored(simulated(BOLUS, design()), 1.2)
    table["MDV"] = ((table.EVID > 0) | (table.ID == 3) | (table.TIME == 2)).astype(int)
    rows = diagnosed(BOLUS, table).rows
    measured = (table.MDV == 0) & (table.CENS == 0)
    assert table.CENS.any()
    assert all(rows[name].notna().equals(measured) for name in RESIDUALS)
    assert rows[["PRED", "IPRED", "TAD"]].notna().all(axis=None)
    pd.testing.assert_frame_equal(rows[table.columns], table)


def test_rows_are_in_the_unit_of_the_datas_dv():
    text = BOLUS.replace("lognormal(sd=s)", "normal(sd=s * conc)")
    table = simulated(text, design(5))
    plain = diagnosed(text, table).rows
    converted = diagnosed(text, table.assign(DV=1000 * table.DV), units="DV=ng/mL").rows
    for name in ["PRED", "IPRED", *RESIDUALS]:
        factor = 1000 if name in ("PRED", "IPRED", "RES", "IRES") else 1
        assert_allclose(converted[name], factor * plain[name], rtol=1e-6)


def test_an_input_column_is_never_clobbered():
    diagnostics = diagnosed(BOLUS, simulated(BOLUS, design(3)).assign(tad=7, PRED=8, PRED_input=9))
    assert diagnostics.rows[["tad_input", "PRED_input_input", "PRED_input"]].iloc[0].tolist() == [7, 8, 9]
    assert any("tad is kept as tad_input" in warning for warning in diagnostics.warnings)


def test_time_after_dose_counts_repeats():
    table = pd.DataFrame(
        {"TIME": [0, 5, 30], "AMT": [100, 0, 0], "ADDL": [2, 0, 0], "II": [12, 0, 0], "DV": [None, 2, 3]}
    )
    assert diagnosed(BOLUS, table.assign(ID=1, WT=70)).rows.TAD.tolist() == [0, 5, 6]


def test_time_after_dose_in_another_unit_than_time_is_pointed_out():
    diagnostics = diagnosed(BOLUS, design(1, times=(30, 120)), units="TIME=min")
    assert_allclose(diagnostics.rows.TAD, [0, 0.5, 2])
    assert "TAD is in the model's unit, h, and TIME is not." in diagnostics.warnings


def test_each_row_is_predicted_for_its_own_endpoint():
    table = design(5, times=(1, 1, 4, 4))
    table["DVID"] = np.tile([np.nan, 1, 2, 1, 2], 5)
    rows = diagnosed(TWO_ENDPOINTS, simulated(TWO_ENDPOINTS, table)).rows
    conc, effect = (rows[k == rows.DVID] for k in (1, 2))
    assert_allclose(effect.IPRED, 10 * conc.IPRED / (conc.IPRED + 1) - 5)
    assert_allclose(effect.IRES, effect.DV - effect.IPRED)
    assert_allclose(conc.IRES, np.log(conc.DV / conc.IPRED))
    assert rows.PRED[rows.DVID.isna()].isna().all()


@pytest.mark.parametrize(("degrees", "sd"), [(4, 0.2 * 2**0.5), (2, np.nan)])
def test_students_residuals_are_over_its_sd(degrees, sd):
    text = BOLUS.replace("lognormal(sd=s)", f"student(df={degrees}, scale=0.2 [mg/L])")
    diagnostics = diagnosed(text, simulated(BOLUS, design(3)))
    assert_allclose(diagnostics.rows.IWRES, diagnostics.rows.IRES / sd)
    assert any("IWRES is empty" in warning for warning in diagnostics.warnings) == (degrees == 2)


def test_the_seed_decides_the_npde():
    table = simulated(BOLUS, design(5))
    first, again, other = (diagnosed(BOLUS, table, seed=seed).rows.NPDE for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_subject_with_too_many_samples_is_named_and_the_rest_are_scored():
    table = pd.concat(
        [design(1, times=np.linspace(0.1, 12, 1001)), design(2).query("ID == 2")], ignore_index=True
    )
    diagnostics = diagnosed(BOLUS, simulated(BOLUS, table))
    counts = diagnostics.rows.groupby("ID")[["CWRES", "NPDE", "NPD"]].count()
    assert counts.to_numpy().tolist() == [[0, 0, 1001], [6, 6, 6]]
    assert [warning.split()[0] for warning in diagnostics.warnings if "ID 1" in warning] == ["CWRES", "NPDE"]
