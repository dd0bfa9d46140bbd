import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kinfold
from kinfold import AnalysisError, InputError
from kinfold.estimate.bayes import summary
from kinfold.estimate.bayes.convergence import import_arviz
from tests.api.posteriors import DATA, MODEL, TEXT, bayes
from tests.cli.test_commands import invoke
from tests.diagnostics.studies import OCCASIONS, design, simulated


@pytest.fixture(scope="module")
def found():
    return bayes(draws=250)


def test_the_json_keys_are_attributes(found):
    document = json.loads(found.to_json(), parse_constant=pytest.fail)
    assert document.pop("format") == 1
    assert {key: getattr(found, key) for key in document} == document
    assert (found.method, found.converged, found.warnings) == ("bayes", True, [])
    assert {"max_rhat", "min_ess", "divergences"} <= set(document["diagnostics"])
    assert len(found.diagnostics.rows) == 144


def test_the_summaries_are_arvizs_of_the_posterior(found):
    arviz = import_arviz()
    table = arviz.summary(found.posterior, round_to="none")
    for entry, name, centre in (
        (found.parameters["cl_pop"], "cl_pop", "value"),
        (found.random["eta_v"], "sd(eta_v)", "sd"),
        (found.correlations["eta_ka,eta_cl"], "correlation(eta_ka,eta_cl)", "value"),
    ):
        own = [entry[key] for key in ("mean", "se", "rhat", "ess_bulk", "ess_tail")]
        assert own == pytest.approx(table.loc[name, ["mean", "sd", "r_hat", "ess_bulk", "ess_tail"]].tolist())
        quantiles = np.quantile(found.posterior.posterior[name], [0.025, 0.5, 0.975])
        assert [entry.lower, entry[centre], entry.upper] == pytest.approx(quantiles)
        assert name in found.posterior.prior
    assert found.diagnostics.max_rhat == pytest.approx(table.r_hat.max())
    assert found.diagnostics.min_ess == pytest.approx(table.ess_bulk.min())
    row = found.diagnostics.parameters.set_index("name").loc["cl_pop"]
    assert (row.lower, row.rhat) == (found.parameters["cl_pop"].lower, found.parameters["cl_pop"].rhat)


def test_subjects_come_from_the_draws():
    def shifted(posterior):
        posterior.effects[:, :, 2, 2] += 1

    found, plain = bayes(spoil=shifted, draws=250), bayes(draws=250)
    own = found.posterior.posterior["eta_v"].sel(subject="3")
    assert found.subjects["3"].map["eta_v"] == pytest.approx(float(own.median()))
    assert found.subjects["3"].sd["eta_v"] == pytest.approx(float(own.std(ddof=1)))
    assert found.random["eta_v"].shrinkage < 0 < plain.random["eta_v"].shrinkage
    assert (found.table.IPRED / plain.table.IPRED).round(9).lt(1).groupby(found.table.ID).any().sum() == 1


def test_defaults_are_stated_but_never_written_into_the_model(found):
    assert {
        name: p.prior_is_default for name, p in found.parameters.items() if name in ("cl_pop", "v_pop")
    } == {
        "cl_pop": True,
        "v_pop": False,
    }
    assert found.parameters["v_pop"].prior == "lognormal(median=30, cv=0.2)"
    assert found.correlations["eta_ka,eta_cl"].prior == "lkj(shape=2)"
    assert found.model.to_text().count("~") == MODEL.to_text().count("~")
    assert "halfnormal(sd=1)" in repr(found)


def test_the_objective_is_foceis_at_the_medians(found):
    again = kinfold.fit(found, DATA, estimate=False)
    assert (found.ofv, found.aic, found.bic, found.ofv_method) == (again.ofv, again.aic, again.bic, "focei")


def test_a_failure_of_the_objective_keeps_the_draws(monkeypatch, here):
    def fail(*arguments, **keywords):
        raise AnalysisError("No mode.")

    monkeypatch.setattr(summary, "estimate", fail)
    found = bayes(draws=250, out="run")
    assert (found.converged, found.to_dict()["ofv"]) == (True, None)
    assert "No mode." in found.warnings[0]
    assert kinfold.simulate("run", DATA, uncertainty=True).uncertainty == "posterior"


def test_medians_that_are_impossible_together_are_moved():
    def scattered(posterior):
        """Each of three possible matrices has two correlations of the impossible (0.9, 0.9, -0.9)."""
        corners = np.array([[0.9, 0.9, 0.7], [0.9, -0.7, -0.9], [-0.7, 0.9, -0.9]])
        posterior.draws[:, :, -3:] = corners[np.arange(240) % 3]

    model = kinfold.parse_model(
        "param s = 0.1 > 0\nobserve y = a + b * t + c * t^2 ~ normal(sd=s)\nprior a, b, c ~ lkj(shape=1)\n"
        + "".join(f"random {name} ~ normal(sd=1)\n" for name in "abc")
    )
    table = pd.DataFrame({"ID": np.arange(160) // 4, "TIME": np.arange(160) % 4, "DV": 0.0})
    found = bayes(model, simulated(model.to_text(), table), scattered, draws=240)
    assert np.linalg.eigvalsh(found.model.effect_correlation()).min() > 0
    assert any("No variance matrix has all the posterior medians" in warning for warning in found.warnings)


def test_occasions_that_a_subject_lacks_and_fixed_quantities_are_left_out():
    def junk(posterior):
        posterior.effects[:, :, ~posterior.engine.layout.present] = 0

    table = simulated(OCCASIONS, design(periods=2)).query("ID > 1 or OCC == 1")
    found = bayes(kinfold.parse_model(OCCASIONS), table, junk, draws=250, set="eta_v=0", fix="power")
    assert found.converged
    assert found.parameters["power"].rhat is found.random["eta_v"].prior is None
    assert [len(found.subjects[key].map["kappa"]) for key in "12"] == [1, 2]
    assert found.posterior.posterior["kappa"].isnull().any(["chain", "draw"]).sum() == 1
    assert "fixed" in repr(found)


def test_the_folder_holds_the_draws(found, here):
    found.save("run")
    listed = json.loads(Path("run/result.json").read_text())["files"]
    assert {path.name for path in Path("run").iterdir()} == set(listed) > {"posterior.csv", "posterior.nc"}
    stored = import_arviz().from_netcdf("run/posterior.nc")
    assert stored.groups() == ["posterior", "sample_stats", "prior", "observed_data"]
    assert stored.posterior.equals(found.posterior.posterior)
    draws = pd.read_csv("run/posterior.csv").drop(columns=["chain", "draw"])
    uncertainty = kinfold.read_model("run/fitted.kin").uncertainty
    assert uncertainty.names == tuple(draws)
    assert uncertainty.covariance == pytest.approx(draws.cov().to_numpy())


def test_the_predictive_check_is_over_the_posterior(found):
    def vague(posterior):
        posterior.draws[:, :, 2] *= np.exp(np.random.default_rng(0).normal(size=(4, 250)))

    assert bayes(spoil=vague, draws=250).vpc.inside_90["conc"] > 0.97 > found.vpc.inside_90["conc"] > 0.85


def test_a_parameter_may_have_the_name_of_a_dimension(here):
    found = bayes(kinfold.parse_model(TEXT.replace("ka_pop", "chain")), draws=20, out="run")
    assert "chain_model" in found.posterior.posterior
    assert kinfold.simulate("run", DATA, uncertainty=True).uncertainty == "posterior"


def test_more_draws_than_fit_in_memory_are_refused_at_once():
    with pytest.raises(InputError, match="fewer --draws"):
        kinfold.fit(kinfold.parse_model(OCCASIONS), design(100), method="bayes", chains=32, draws=100_000)


def test_the_sampler_itself_from_the_command_line():
    done = invoke(
        "fit", "theophylline", str(DATA), "--method", "bayes", "--draws", "30", "--warmup", "100", "--json"
    )
    document = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.exit_code, document["converged"], document["diagnostics"]["draws"]) == (1, False, 30)
    assert document["provenance"]["options"]["warmup"] == 100
