"""Against NONMEM, at the tolerances that ../shared/reference states. The two slow fits are benchmarks."""

import numpy as np
import pandas as pd
import pytest

from kinfold import jit
from kinfold.estimate import estimate
from kinfold.estimate.modes import ModeFinder
from kinfold.model import read_model
from tests.reference.cases import CASES, as_nonmem, evaluated

SMOOTH = [name for name in CASES if name not in ("warfarin_lag", "m3_blq")]


def run(case, shared, model, **options):
    return estimate(model, case.events(shared, model), jit.Machine(), method=case.method, **options)


def at_estimates(name, shared):
    return evaluated(name, shared)[0]


def own_effects(found, table):
    """The subject-level effects, found and expected."""
    own = found.engine.layout.occasion < 0
    return found.effects[:, own], table[
        [found.model.effects[k].name for k in found.engine.layout.effect[own]]
    ]


@pytest.mark.parametrize("name", SMOOTH)
def test_objective_at_nonmems_estimates(shared, name):
    tolerance = {"iov_moxonidine": 0.05, "target_mediated_ode": 0.05, "rifampicin_transit": 0.5}.get(
        name, 0.01
    )
    found = at_estimates(name, shared)
    assert found.converged is None
    assert found.ofv == pytest.approx(CASES[name].expected(shared)["ofv"], abs=tolerance)
    if name not in ("iov_moxonidine", "rifampicin_transit"):
        table = CASES[name].table(shared, "etas")
        np.testing.assert_allclose(found.shares, table.OFV_i, atol=1e-3)
        np.testing.assert_allclose(*own_effects(found, table), atol=1e-3)


def test_censored_shares_at_nonmems_estimates(shared):
    found, table = at_estimates("m3_blq", shared), CASES["m3_blq"].table(shared, "etas")
    assert (abs(found.shares - table.OFV_i) < np.where(table.ID == 10, 1, 1e-3)).all()
    assert any("ID 10" in warning for warning in found.warnings)


def test_random_lag_objective_at_nonmems_estimates_and_modes(shared):
    found, table = at_estimates("warfarin_lag", shared), CASES["warfarin_lag"].table(shared, "etas")
    root = np.linalg.cholesky(found.model.effect_covariance())
    ours, theirs = (
        ModeFinder(found.engine, use_expected=True)(
            found.engine.everyone,
            np.array([parameter.value for parameter in found.model.parameters]),
            root,
            np.linalg.solve(root, np.transpose(effects)).T,
            directions=np.zeros(0, np.int32),
            tolerance=np.inf,
        )
        for effects in own_effects(found, table)
    )
    assert (theirs.deviance + theirs.expected_log_determinant).sum() == pytest.approx(225.93286, abs=0.01)
    # One subject has a better mode than the one NONMEM stopped in.
    assert (ours.deviance < theirs.deviance + 1e-6).all()
    assert np.count_nonzero(abs(found.shares - table.OFV_i) > 1e-3) == 1


def test_conditional_variances(shared):
    found, table = at_estimates("phenobarbital", shared), CASES["phenobarbital"].table(shared, "etas")
    variances = found.effect_covariances.diagonal(axis1=1, axis2=2)
    np.testing.assert_allclose(variances, table[["var_eta_CL", "var_eta_V"]], rtol=1e-4)


def allowed_error(case, name, reference):
    is_variance = "(" in name
    if reference["se"]:
        return reference["se"] / 4
    if case == "iov_moxonidine":
        return abs(reference["estimate"]) * (
            0.15 if is_variance else 0.1 if name in ("KA", "crcl_CL") else 0.03
        )
    return abs(reference["estimate"]) * (0.1 if is_variance else 0.02)


@pytest.mark.parametrize("name", [name for name in SMOOTH if name != "rifampicin_transit"])
def test_fresh_fit_reaches_nonmems_optimum(shared, name):
    case = CASES[name]
    # These two's standard errors have tests of their own.
    covariance = None if name in ("target_mediated_ode", "theophylline_laplace") else case.covariance
    found, expected = run(case, shared, read_model(case.path), covariance=covariance), case.expected(shared)
    assert found.converged
    assert not found.warnings
    assert found.ofv == pytest.approx(expected["ofv"], abs=0.1)
    for quantity, reference in expected["parameters"].items():
        value, error = as_nonmem(found.model, quantity)
        assert value == pytest.approx(reference["estimate"], abs=allowed_error(name, quantity, reference)), (
            quantity
        )
        if reference["se"] and covariance:
            assert error == pytest.approx(reference["se"], rel=0.25 if "(" in quantity else 0.15), quantity


def laplace_shares(table, modes, x):
    """Theophylline's Laplace objective from its closed form, in NONMEM's parameters."""
    time, observed = (table[name].to_numpy().reshape(12, 11) for name in ("TIME", "DV"))
    omega = np.zeros((3, 3))
    omega[np.tril_indices(3)] = x[5:]
    omega += np.tril(omega, -1).T

    precision = np.linalg.inv(omega)

    def deviance(eta):
        ka, v, k = (x[i] * np.exp(eta[:, [i]]) for i in range(3))
        f = 320 / v * ka / (ka - k) * (np.exp(-k * time) - np.exp(-ka * time))
        variance = x[3] * f * f + x[4]
        return (np.log(variance) + (observed - f) ** 2 / variance).sum(1) + (eta @ precision * eta).sum(1)

    def gradient(eta):
        return np.stack([deviance(eta + 1e-20j * axis).imag / 1e-20 for axis in np.eye(3)], 1)

    # The modes start within 0.01, and each of Newton's steps squares that.
    for _ in range(3):
        hessian = np.stack([(gradient(modes + h) - gradient(modes - h)) / 2e-5 for h in 1e-5 * np.eye(3)], 1)
        modes = modes - np.linalg.solve(hessian, gradient(modes)[..., None])[..., 0]
    return deviance(modes) + np.linalg.slogdet(omega)[1] + np.linalg.slogdet(hessian / 2)[1]


def test_laplace_standard_errors_match_a_direct_calculation(shared):
    """NONMEM's own for the two residual variances are 21% and 28% below this calculation."""
    case = CASES["theophylline_laplace"]
    expected, table = case.expected(shared)["parameters"], case.table(shared)
    modes = case.table(shared, "etas").iloc[:, 1:4].to_numpy()
    x, nonmem = (np.array([entry[key] for entry in expected.values()]) for key in ("estimate", "se"))
    steps = np.diag(0.01 * nonmem)

    def scores(at):
        return np.stack(
            [
                (laplace_shares(table, modes, at + h) - laplace_shares(table, modes, at - h)) / (4 * h.sum())
                for h in steps
            ],
            1,
        )

    inverse = np.linalg.inv([(scores(x + h) - scores(x - h)).sum(0) / (2 * h.sum()) for h in steps])
    direct = np.sqrt(np.diag(inverse @ scores(x).T @ scores(x) @ inverse))
    found = run(case, shared, read_model(case.path)).model
    errors = np.array([as_nonmem(found, name)[1] for name in expected])
    np.testing.assert_allclose(errors, direct, rtol=0.01)
    np.testing.assert_allclose(errors[:3], nonmem[:3], rtol=0.15)
    np.testing.assert_allclose(errors[5:], nonmem[5:], rtol=0.25)


def test_target_mediated_standard_errors_match_importance_sampling(shared):
    """NONMEM's own two runs differ from each other by up to twofold for six covariances."""
    case = CASES["target_mediated_ode"]
    found = run(case, shared, case.model_at_estimates(shared), covariance="hessian").model
    for name, reference in case.expected(shared, "_importance_sampling")["parameters"].items():
        assert as_nonmem(found, name)[1] == pytest.approx(reference["se"], rel=0.15), name


def test_fresh_fit_with_a_random_lag(shared):
    case = CASES["warfarin_lag"]
    found = run(case, shared, read_model(case.path), covariance=None)
    assert found.converged
    assert found.ofv < case.expected(shared)["ofv"] + 1


def test_fresh_fit_with_censoring_agrees_with_importance_sampling(shared):
    case = CASES["m3_blq"]
    found = run(case, shared, read_model(case.path), covariance=None)
    assert found.converged
    for parameter in found.model.parameters:
        reference = case.expected(shared, "_importance_sampling")["parameters"][parameter.name]
        assert parameter.value == pytest.approx(reference["estimate"], abs=2 * reference["se"])


def test_covariate_effects_are_found_from_a_distant_start(shared):
    case = CASES["two_compartment_covariates"]
    start = dict.fromkeys(["wt_CL", "wt_V1", "sex_V1", "crcl_low", "crcl_high"], 0) | {
        "CL": 20,
        "V1": 25,
        "Q": 2,
    }
    found = run(case, shared, read_model(case.path).with_values(start), covariance=None)
    assert found.ofv == pytest.approx(case.expected(shared)["ofv"], abs=0.1)


def test_correlations_between_estimates(shared):
    case = CASES["phenobarbital"]
    found = run(case, shared, read_model(case.path)).model.uncertainty
    expected = pd.read_csv(shared / "reference/fit_phenobarbital/covariance.csv", index_col=0)
    names = [name if name in expected else f"var({name})" for name in found.names]

    def correlations(covariance):
        return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

    np.testing.assert_allclose(
        correlations(found.covariance), correlations(expected.loc[names, names].values), atol=0.01
    )
