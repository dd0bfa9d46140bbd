import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import kinfold
from kinfold import AnalysisError, InputError, jit
from kinfold.analyses.selection.intervals import bootstrap as bootstrapping
from kinfold.analyses.selection.intervals import percentiles
from kinfold.analyses.selection.resampling import resampled, resampled_subjects
from kinfold.estimate import estimate
from tests.analyses.selection.one_way import MODEL, TEXT, WITH_SLOPE, deviance, estimates, levels, table
from tests.estimate.studies import ORAL, oral_study

RISE = stats.chi2.ppf(0.95, 1)
NAMES = ["mu", "sigma", "eta"]


def limits(result, keys=("lower", "upper")):
    found = result.parameters | result.random
    return np.array([[found[name][key] for key in keys] for name in NAMES])


def warned(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize("omega", [2, 0.35])
def test_every_replicate_has_the_closed_form_estimates_of_its_subjects(omega):
    y = levels(omega=omega)
    result = kinfold.bootstrap(MODEL, table(y), replicates=79, seed=5, threads=1)
    exact = np.array([estimates(y[resampled_subjects(30, 5, k)]) for k in range(1, 80)])
    # The search stops within 1e-5 of the minimum, which leaves an SD near 0 this loose.
    np.testing.assert_allclose(result.draws[NAMES], exact, atol=2e-3 if omega > 1 else 0.02)
    ordered, (lower, upper) = np.sort(result.draws[NAMES], 0), limits(result).T
    assert (np.diff([ordered[0], lower, ordered[1], ordered[-2], upper, ordered[-1]], axis=0) >= 0).all()
    spread = [exact.std(0, ddof=1), exact.mean(0) - estimates(y)]
    np.testing.assert_allclose(limits(result, ("se", "bias")).T, spread, atol=2e-3)
    assert result.on_bound.get("eta", 0) == (exact[:, 2] == 0).sum()
    assert (result.failed, warned(result, "on a bound")) == (0, omega < 1)


def test_bootstrap_limits_are_the_wider_of_the_percentiles_and_scipys_expanded_bca():
    y = levels(30, seed=3)
    result = kinfold.bootstrap(MODEL, table(y), replicates=600, threads=1)
    wanted = 2 * stats.norm.cdf(stats.t.ppf(0.975, 29) * np.sqrt(30 / 29)) - 1
    for k, (draws, ours) in enumerate(zip(result.draws[NAMES].to_numpy().T, limits(result), strict=True)):
        theirs = stats.bootstrap(
            (np.arange(30),), lambda chosen, k=k: estimates(y[chosen])[k], n_resamples=0,
            confidence_level=wanted, bootstrap_result=SimpleNamespace(bootstrap_distribution=draws),
        ).confidence_interval  # fmt: skip
        below, above = stats.percentileofscore(draws, theirs) / 100
        # Three replicates: SciPy counts ranks otherwise, and takes the acceleration from a jackknife.
        assert stats.percentileofscore(draws, ours) / 100 == pytest.approx(
            [min(below, 0.025), max(above, 0.975)], abs=3 / 600
        )


def test_bootstrap_intervals_of_an_sd_hold_the_truth_as_often_as_they_claim():
    generator, held = np.random.default_rng(1), []
    for _ in range(1000):
        x, samples = generator.normal(size=40), generator.integers(40, size=(399, 40))
        sds = x[samples].std(1)
        shares = percentiles.levels(np.array([x.std()]), sds[:, None], samples, 40)[:, 0]
        lower, upper = np.quantile(sds, [shares, [0.025, 0.975]], method="weibull").T
        held.append((lower < 1) & (upper > 1))
    ours, plain = np.mean(held, 0)
    assert plain < 0.92
    assert ours == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 1000))


@pytest.mark.parametrize("eta_ka", [0.4, 0])
def test_a_warm_start_ends_where_a_cold_fit_does(eta_ka):
    model, rows = kinfold.parse_model(ORAL), oral_study(20, 3, eta_ka)
    events = kinfold.fit(model, rows)._events
    cold = [
        estimate(model, resampled(events, 1, k), jit.Machine(1), covariance=None).ofv for k in range(1, 16)
    ]
    np.testing.assert_allclose(
        kinfold.bootstrap(model, rows, replicates=15, threads=1).draws.ofv, cold, atol=5e-3
    )


def test_replicates_without_the_rare_group_do_not_pass_for_precision():
    rows = table(levels(), np.arange(30) < 2)
    result = kinfold.bootstrap(WITH_SLOPE, rows, replicates=60, threads=1)
    absent = [resampled_subjects(30, 1, k).min() >= 2 for k in range(1, 61)]
    assert result.draws.slope.isna().tolist() == absent
    assert result.undetermined == {"slope": sum(absent)}
    assert warned(result, "--stratify")
    assert not kinfold.bootstrap(WITH_SLOPE, rows, replicates=60, stratify="X", threads=1).undetermined


def test_what_the_data_cannot_identify_gets_no_interval():
    rows = table(levels(), 1.0)
    found = kinfold.bootstrap(WITH_SLOPE, rows, replicates=10, threads=1).parameters
    assert (found["mu"].lower, found["slope"].remark) == (None, "not identifiable")
    assert found["sigma"].lower < found["sigma"].upper
    profile = kinfold.profile(WITH_SLOPE, rows, of="slope", threads=1)
    assert profile.endings == {"slope": {"lower": "open", "upper": "open"}}
    assert profile.parameters["slope"].upper is None
    with pytest.raises(AnalysisError, match="does not fall off on both sides of mu, slope"):
        kinfold.sir(WITH_SLOPE, rows, threads=1)


def test_failed_replicates_are_counted_and_explained(tmp_path):
    # Without the one subject that has X = 0, the mean is driven under 9, where there is no prediction.
    model = kinfold.parse_model(
        TEXT.replace("mu + slope", "9 + sqrt(mu - 9)^2 + slope").replace("= 9\n", "= 12\n")
    )
    y = levels(8, omega=0.3) - 2 + 25 * (np.arange(8) == 0)[:, None]
    result = kinfold.bootstrap(model, table(y), replicates=6, threads=1, out=tmp_path)
    lost = [y[resampled_subjects(8, 1, k)].mean() < 9 for k in range(1, 7)]
    assert (result.draws.failure != "").tolist() == lost
    assert (result.failed, result.converged) == (sum(lost), False)
    assert warned(result, f"{sum(lost)} of the 6 replicates failed")
    assert len(pd.read_csv(tmp_path / "draws.csv")) == 6 - sum(lost)
    for given in (result, tmp_path):
        assert warned(kinfold.simulate(given, table(y)), "marked as not reliable")


def test_an_interrupted_bootstrap_resumes_with_the_same_result(tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if done == 12:
            raise KeyboardInterrupt

    given = {"model": MODEL, "data": table(levels()), "replicates": 20, "threads": 1}
    whole, fitted, refit = kinfold.bootstrap(**given), [], bootstrapping.refit
    with pytest.raises(KeyboardInterrupt):
        kinfold.bootstrap(**given, out=tmp_path, task_progress=interrupt)
    monkeypatch.setattr(bootstrapping, "refit", lambda design, k: fitted.append(k) or refit(design, k))
    assert kinfold.bootstrap(**given, out=tmp_path).to_json() == whole.to_json()
    assert fitted == list(range(13, 21))


def test_a_full_disk_under_the_journal_loses_no_result_and_no_finished_replicate(tmp_path):
    resource = pytest.importorskip("resource")
    usual, counts = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def fill_the_disk(stage, done, total):
        if done == 12:
            (journal,) = tmp_path.glob(".unfinished*")
            resource.setrlimit(resource.RLIMIT_FSIZE, (journal.stat().st_size + 30, usual[1]))

    given = {"model": MODEL, "data": table(levels()), "replicates": 20, "threads": 1}
    kinfold.check(MODEL, out=tmp_path)
    earlier, replacing = (
        {path: path.read_bytes() for path in tmp_path.iterdir()},
        {"out": tmp_path, "force": True},
    )
    try:
        with pytest.raises(AnalysisError, match=r"could not be written: File too large.*resumes"):
            kinfold.bootstrap(**given, **replacing, task_progress=fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {path: path.read_bytes() for path in earlier} == earlier
    found = kinfold.bootstrap(**given, **replacing, task_progress=lambda *report: counts.append(report[1]))
    assert (counts[0], found.to_json()) == (12, kinfold.bootstrap(**given).to_json())


@pytest.mark.parametrize("omega", [2, 0.3, 0])
def test_profile_limits_are_scipys_on_the_closed_form(omega):
    y = levels(12, omega=omega, seed=2)
    best, result = np.array(estimates(y)), kinfold.profile(MODEL, table(y), threads=1)

    def excess(value, k):
        def held(others):
            return deviance(y, *np.insert(others, k, value))

        found = optimize.minimize(held, np.delete(best, k) + 0.1, method="Nelder-Mead", tol=1e-9)
        return found.fun - deviance(y, *best) - RISE

    for k, (lower, upper) in enumerate(limits(result)):
        assert excess(upper, k) == pytest.approx(0, abs=5e-3)
        assert excess(lower, k) < 0 if lower == 0 else excess(lower, k) == pytest.approx(0, abs=5e-3)
        assert lower <= best[k] < upper
    assert result.endings["eta"]["lower"] == ("crossed" if omega > 1 else "bound")


def test_a_fit_with_a_correlation_fixed_at_its_limit_is_higher_by_384():
    rows = oral_study(20, 3)
    result = kinfold.profile(kinfold.parse_model(ORAL), rows, of="eta_v,eta_cl", threads=1)
    lower = result.correlations["eta_cl,eta_v"].lower
    held = kinfold.parse_model(ORAL.replace("eta_v = 0.4", f"eta_v = {lower} fixed"))
    assert kinfold.fit(held, rows).ofv - result.ofv == pytest.approx(RISE, abs=5e-3)
    assert not result.parameters


def test_a_profile_keeps_to_an_upper_bound_and_takes_a_prior():
    rows = table(levels())
    free = kinfold.profile(MODEL, rows, of="mu", threads=1).parameters["mu"]
    bound = (free.value + free.upper) / 2
    bounded = kinfold.parse_model(TEXT.replace("mu = 9", f"mu = 9 < {bound}"))
    found = kinfold.profile(bounded, rows, of="mu", threads=1).parameters["mu"]
    assert (found.lower, found.upper) == (pytest.approx(free.lower, abs=1e-3), bound)
    sure = kinfold.parse_model(TEXT.replace("mu = 9", "mu = 9 ~ normal(mean=10, sd=0.01)"))
    found = kinfold.profile(sure, rows, of="mu", use_priors=True, threads=1).parameters["mu"]
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * 0.01, rel=2e-3)


def test_a_lower_optimum_on_the_way_replaces_the_fits():
    # In standard errors, mean and slope lie on a parabola that passes the data's twice, once nearer.
    y, x = levels(), np.resize([-1.0, 1.0], 30)
    error, slope = y.mean(1).std() / np.sqrt(30), (x * y.mean(1)).mean()
    curve = f"{y.mean()} + {error} * (mu - 0.2) + ({slope} + {error} * (mu^2 - 2) + slope)"
    model, rows = kinfold.parse_model(TEXT.replace("mu + slope", curve)), table(y, x)
    result = kinfold.profile(model, rows, set="mu=-1.2", of="mu", threads=1)
    worse, better = (kinfold.fit(model, rows, set={"mu": start}) for start in (-1.2, 1.2))
    assert worse.ofv > better.ofv + 0.5
    assert result.ofv == pytest.approx(better.ofv, abs=1e-3)
    assert result.parameters["mu"].lower < worse.parameters["mu"].value < 0 < result.parameters["mu"].value
    assert warned(result, "lower optimum")


@pytest.mark.parametrize("omega", [2, 0])
def test_sir_agrees_with_quadrature(omega):
    y = levels(12, omega=omega, seed=2)
    result = kinfold.sir(MODEL, table(y), draws=1500, threads=1)
    edges = [
        np.linspace(low, high, 151)
        for low, high in ((10 - 1 - 2 * omega, 11 + 2 * omega), (0.4, 2), (0, 1.5 + 3 * omega))
    ]
    found = deviance(y, *np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij"))
    mass = np.exp((found.min() - found) / 2)
    wanted = np.array([0.025, 0.5, 0.975])
    for k, ours in enumerate(limits(result, ("lower", "median", "upper"))):
        below = np.append(0, mass.sum(tuple({0, 1, 2} - {k})).cumsum()) / mass.sum()
        # Three standard errors of a share among `ess` draws.
        assert (
            abs(np.interp(ours, edges[k], below) - wanted) < 3 * np.sqrt(wanted * (1 - wanted) / result.ess)
        ).all()
    assert result.ess >= 1500
    assert result.draws.dofv.to_numpy() == pytest.approx(
        deviance(y, *result.draws[NAMES].to_numpy().T) - result.ofv, abs=1e-3
    )


@pytest.mark.parametrize(
    ("command", "options"),
    [("bootstrap", {"replicates": 30}), ("sir", {"samples": 100, "draws": 100}), ("profile", {})],
)
def test_the_folder_is_a_model_with_the_uncertainty_that_was_found(command, options, tmp_path):
    rows = table(levels())
    result = getattr(kinfold, command)(MODEL, rows, **options, threads=1, out=tmp_path / "run")
    stored = json.loads((tmp_path / "run/result.json").read_text())
    assert stored["parameters"]["mu"]["lower"] == result.parameters["mu"].lower
    assert stored["parameters"]["slope"]["remark"] == "fixed"
    assert (tmp_path / "run/report.html").read_text().count("<img") >= 3
    assert kinfold.read_model(tmp_path / "run/fitted.kin").uncertainty == result.model.uncertainty
    for model in (tmp_path / "run", result):
        count = 2 if command == "profile" else len(result.draws)
        simulated = kinfold.simulate(model, rows[:1], replicates=count, uncertainty=True)
        assert simulated.uncertainty == ("normal" if command == "profile" else command)
        assert "posterior" not in repr(simulated)
        if command != "profile":
            np.testing.assert_allclose(np.sort(simulated.table.PRED), np.sort(result.draws.mu))
    with pytest.raises(InputError, match="not a Simulation"):
        kinfold.simulate(simulated, rows)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("bootstrap", {"replicates": 1}, "--replicates must be"),
        ("bootstrap", {"where": "ID < 3"}, "at least 5 subjects"),
        ("bootstrap", {"method": "bayes"}, "Choose from focei, laplace"),
        ("profile", {"of": "mu,sigmo"}, "sigma"),
        ("profile", {"of": "slope"}, "estimates nothing of that name"),
        ("sir", {"fix": NAMES}, "Everything in model one_way is fixed"),
        ("sir", {"samples": 100, "draws": 5000}, "Raise --samples"),
    ],
)
def test_refusals(command, options, words):
    with pytest.raises(InputError, match=words):
        getattr(kinfold, command)(MODEL, table(levels()), **options, threads=1)
