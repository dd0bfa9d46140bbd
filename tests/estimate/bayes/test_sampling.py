"""Posteriors that are known exactly. Tolerances are four or more Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kinfold
from kinfold import jit
from kinfold.data import read_events
from kinfold.errors import InputError
from kinfold.estimate.bayes.sampling import sample
from kinfold.model import parse_model
from tests.estimate.studies import ORAL, oral_study


def run(text, table, threads=2, **options):
    model = parse_model(text)
    events = read_events(table, model.needs, scored=True)
    return sample(model, events, jit.Machine(threads), seed=1, **options)


def table_of(observed, **columns):
    subjects, times = np.indices(observed.shape)
    return pd.DataFrame({"ID": subjects.ravel(), "TIME": times.ravel(), "DV": observed.ravel(), **columns})


def assert_follows(draws, distribution):
    probabilities = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    shares = (draws.ravel()[:, None] < distribution.ppf(probabilities)).mean(0)
    np.testing.assert_allclose(shares, probabilities, atol=0.025)


def test_a_normal_hierarchy_has_its_normal_posterior():
    observed = np.random.default_rng(2).normal(3, 1, (6, 3))
    text = """
    param mean = 1 ~ normal(mean=1, sd=2)
    random eta ~ normal(sd=0.7) fixed
    observe y = mean + eta ~ normal(sd=0.5)
    """
    posterior = run(text, table_of(observed), draws=3000).posterior
    design = np.column_stack([np.ones(18), np.repeat(np.eye(6), 3, 0)])
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.diag([1 / 4] + [1 / 0.49] * 6))
    means = covariance @ (design.T @ observed.ravel() / 0.25 + np.eye(7)[0] / 4)
    drawn = np.concatenate([posterior.draws, posterior.effects[..., 0]], 2)
    for k in range(7):
        assert_follows(drawn[:, :, k], stats.norm(means[k], covariance[k, k] ** 0.5))
    np.testing.assert_allclose(np.cov(drawn.reshape(-1, 7).T), covariance, atol=0.015)


def test_effects_that_are_seen_exactly_give_the_conjugate_inverse_wishart():
    effects = np.random.default_rng(3).multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.25]], 8)
    text = """
    param zero = 0 fixed
    random a ~ normal(sd=1)
    random b ~ normal(sd=1)
    prior a, b ~ inverse_wishart(df=3, scale=0.5)
    observe y = if t == 0 then a else b ~ normal(sd=0.0001)
    """
    first, second, rho = run(text, table_of(effects), draws=3000).posterior.draws.T
    scale = 0.5 * np.eye(2) + effects.T @ effects
    assert_follows(first**2, stats.invgamma(5, scale=scale[0, 0] / 2))
    assert_follows(second**2, stats.invgamma(5, scale=scale[1, 1] / 2))
    # Given the first effect, the second's regression on it has Student's distribution.
    spread = ((scale[1, 1] - scale[0, 1] ** 2 / scale[0, 0]) / scale[0, 0] / 11) ** 0.5
    assert_follows(rho * second / first, stats.t(11, scale[0, 1] / scale[0, 0], spread))


def test_without_information_the_lkj_prior_comes_back():
    text = """
    param zero = 0 fixed
    for e in a, b, c
      random {e} ~ normal(sd=0.5)
    end
    prior a, b, c ~ lkj(shape=2)
    observe y = a + b + c ~ normal(sd=10000)
    """
    drawn = run(text, table_of(np.zeros((2, 1))), draws=3000).posterior.draws
    for k in range(3):
        assert_follows(drawn[:, :, k], stats.halfnorm(scale=1.5))
        assert_follows(drawn[:, :, 3 + k], stats.beta(2.5, 2.5, loc=-1, scale=2))


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        ("uniform(low=0.1, high=0.5)", stats.uniform(0.1, 0.4)),
        ("uniform(low=-1, high=0.5)", stats.uniform(0, 0.5)),
        ("loguniform(low=0.1, high=0.5)", stats.loguniform(0.1, 0.5)),
        ("normal(mean=0.2, sd=0.3)", stats.truncnorm(-2 / 3, np.inf, 0.2, 0.3)),
    ],
)
def test_without_information_the_prior_of_an_sd_comes_back(prior, distribution):
    text = (
        f"param zero = 0 fixed\nrandom e ~ normal(sd=0.3)\nprior e ~ {prior}\nobserve y = e ~ normal(sd=1e4)"
    )
    assert_follows(run(text, table_of(np.zeros((2, 1))), draws=3000).posterior.draws, distribution)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prior e ~ uniform(low=0.4, high=1)", "SD of e is 0.3, which its uniform prior rules out"),
        ("prior e ~ halfnormal(sd=1e-200)", "whose sd is not between"),
        ("prior m ~ lognormal(median=1, cv=1e200)", "whose cv is not between"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(line, message):
    text = f"param m = 1\nrandom e ~ normal(sd=0.3)\nobserve y = m + e ~ normal(sd=1)\n{line}"
    with pytest.raises(InputError, match=message):
        run(text, table_of(np.zeros((2, 1))))


@pytest.mark.parametrize("start", ["1", "-1 < 1e6", "0.0001 > 0"])
def test_a_default_prior_does_not_hold_on_to_a_poor_initial_value(start):
    observed = np.random.default_rng(4).normal(500, 30, (1, 20))
    found = run(
        f"param m = {start}\nparam s = 1 > 0\nobserve y = m ~ normal(sd=s)", table_of(observed), draws=3000
    )
    # The posterior under priors that are flat in m and log s.
    assert_follows(found.posterior.draws[:, :, 0], stats.t(19, observed.mean(), stats.sem(observed[0])))


def test_the_default_prior_of_an_sd_widens_only_where_the_data_demand_it():
    text = "param zero = 0 fixed\nrandom e ~ normal(sd=0.3)\nobserve y = e ~ normal(sd={})"
    observed = np.random.default_rng(4).normal(0, 20, (30, 1))
    drawn = run(text.format(0.01), table_of(observed), draws=3000).posterior.draws
    assert_follows(drawn**2, stats.invgamma(29 / 2, scale=(observed**2).sum() / 2))
    vague = run(text.format(0.95 * np.sqrt((observed**2).mean())), table_of(observed), draws=10)
    assert vague.posterior.model.effects[0].prior.arguments == {"sd": 1}


def test_subjects_with_unlike_numbers_of_occasions_match_quadrature():
    text = "param zero = 0 fixed\nrandom k ~ normal(sd=0.3) per OCC\nobserve y = k ~ normal(sd=0.5)"
    table = table_of(np.random.default_rng(6).normal(0, 1, (4, 4))).query("TIME <= ID").eval("OCC = TIME")
    sds = np.linspace(0, 5, 2001)
    weights = stats.norm.pdf(table.DV.to_numpy()[:, None], 0, np.hypot(sds, 0.5)).prod(0) * stats.norm.pdf(
        sds
    )
    exact = stats.rv_histogram((weights[1:] + weights[:-1], sds), density=False)
    assert_follows(run(text, table, draws=3000).posterior.draws, exact)


def test_divergences_beside_a_fixed_correlation_come_with_a_cure():
    text = "param zero = 0 fixed\nfor e in {}\nrandom {{e}} ~ normal(sd=0.5) fixed\nend\n"
    text += "correlation a, b = 0.1\ncorrelation b, c = 0.8 fixed\nobserve y = a + b + c ~ normal(sd=100)"
    late, first = (run(text.format(order), table_of(np.zeros((2, 1)))) for order in ("a, b, c", "b, a, c"))
    assert "the random line of b the first of its block" in " ".join(late.sentences)
    assert first.converged


def test_censored_rows_count_by_their_mass():
    text = "param mean = 0 ~ normal(mean=0, sd=1)\nobserve y = mean ~ normal(sd=1)"
    drawn = run(text, table_of(np.zeros((1, 1)), CENS=1), draws=3000).posterior.draws
    assert_follows(drawn, stats.skewnorm(-1))


@pytest.mark.parametrize("wanted", [-0.5, 0.3])
def test_an_order_cuts_the_posterior_off_exactly(wanted):
    text = """
    param small = 1 > 0 ~ lognormal(median=1, cv=1)
    param large = 1.5 > 0 ~ lognormal(median=1, cv=1)
    order small < large
    observe y = log(large / small) ~ normal(sd=0.3)
    """
    found = run(text, table_of(np.full((1, 1), wanted)), draws=3000)
    variance = 1 / (1 / 0.09 + 1 / (2 * np.log(2)))
    mean, sd = variance * wanted / 0.09, variance**0.5
    gaps = np.diff(np.log(found.posterior.draws))
    assert gaps.min() > 0
    assert found.converged
    assert_follows(gaps, stats.truncnorm(-mean / sd, np.inf, mean, sd))


def test_an_order_holds_for_each_subject_at_its_own_weight():
    text = """
    covariate WT
    param unused = 1 ~ normal(mean=0, sd=1)
    random eta ~ normal(sd=1) fixed
    rate = exp(eta)
    limit = WT / 70
    order rate < limit
    observe y = eta ~ normal(sd=1)
    """
    weights, observed = np.array([35, 70, 200]), np.array([[0.5], [-1.0], [1.0]])
    effects = run(text, table_of(observed, WT=weights), draws=3000).posterior.effects
    for subject, (wall, mean) in enumerate(zip(np.log(weights / 70), observed[:, 0] / 2, strict=True)):
        assert effects[:, :, subject].max() < wall
        assert_follows(
            effects[:, :, subject], stats.truncnorm(-np.inf, (wall - mean) * 2**0.5, mean, 0.5**0.5)
        )


TWO_RATES = """
param slow = 0.3 > 0 ~ lognormal(median=0.5, cv=1)
param fast = 0.8 > 0 ~ lognormal(median=0.5, cv=1)
observe y = exp(-slow * t) + exp(-fast * t) ~ normal(sd=0.01)
"""
DECAY = table_of(np.exp(-0.2 * np.arange(8.0))[None] + np.exp(-1.2 * np.arange(8.0)))


def test_two_modes_are_found_and_the_chains_do_not_pass_as_converged():
    found = run(TWO_RATES, DECAY)
    peaks = sorted(found.posterior.peaks, key=lambda peak: peak.values[0])
    np.testing.assert_allclose([peak.values for peak in peaks], [[0.2, 1.2], [1.2, 0.2]], rtol=0.01)
    assert [peak.share for peak in peaks] == pytest.approx([0.5, 0.5], abs=0.01)
    assert not found.converged


@pytest.mark.parametrize("sd", [0.1, 2], ids=["far apart", "across a valley of 4 in deviance"])
def test_a_start_at_0_does_not_hide_a_second_mode(sd):
    text = f"param m = 0\nparam s = {sd} fixed\nobserve y = m^2 ~ normal(sd=s)"
    found = run(text, table_of(np.full((1, 1), 4.0)), draws=100)
    assert sorted(peak.values[0] for peak in found.posterior.peaks) == pytest.approx([-2, 2], abs=0.01)


def test_a_far_better_mode_than_the_nearest_is_sampled_and_pointed_out():
    text = TWO_RATES.replace("exp(-slow * t) + exp(-fast * t)", "0.9 * exp(-fast * t) + 1.1 * exp(-slow * t)")
    exact = 0.9 * np.exp(-0.2 * np.arange(8.0)) + 1.1 * np.exp(-1.2 * np.arange(8.0))
    found = kinfold.fit(parse_model(text.replace("0.01", "0.0005")), table_of(exact[None]), method="bayes")
    assert found.converged
    assert [p.value for p in found.parameters.values()] == pytest.approx([1.2, 0.2], rel=0.01)
    assert len(found.modes) == 2
    assert "own values lead to a minor mode" in found.warnings[0]


def test_slow_mixing_brings_more_draws_unless_their_number_was_given(monkeypatch):
    monkeypatch.setattr("kinfold.estimate.bayes.sampling._DRAWS", 50)
    text = TWO_RATES + "order slow < fast"
    assert not run(text, DECAY, draws=50).converged
    longer = run(text, DECAY)
    assert longer.converged
    assert longer.posterior.draws.shape[1] in (100, 200, 400, 800)


def test_an_order_leaves_one_mode():
    found = run(TWO_RATES + "order slow < fast", DECAY)
    assert found.converged
    assert np.median(found.posterior.draws, (0, 1)) == pytest.approx([0.2, 1.2], rel=0.01)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("both = slow + 1\norder both < fast", "both < fast cannot be sampled. Both sides"),
        ("capped = min(slow, 1)\norder capped < fast", "capped < fast cannot be sampled. Both sides"),
        ("one = 1\ntwo = 2\norder two < one", "does not hold, and nothing in it is estimated"),
        ("one = 0.1\ntwo = 2\norder one < slow < two", "needs a free parameter of its own"),
    ],
)
def test_an_order_that_cannot_be_sampled_is_refused(lines, message):
    with pytest.raises(InputError, match=message):
        run(TWO_RATES + lines, DECAY)


def test_progress_comes_within_a_chain_and_can_interrupt_it():
    def interrupt(step, objective):
        if np.isnan(objective):
            raise KeyboardInterrupt(step)

    with pytest.raises(KeyboardInterrupt) as stopped:
        run(ORAL, oral_study(30), draws=100_000, progress=interrupt)
    assert stopped.value.args[0] < 100_000


def test_the_warm_up_counts_towards_the_limit_which_is_checked_before_any_fit():
    with pytest.raises(InputError, match="3,200,000 draws of 100 quantities"):
        run(ORAL, oral_study(30), chains=32, draws=10, warmup=100_000, progress=lambda *_: pytest.fail())


def test_the_draws_do_not_depend_on_the_threads():
    one, three = (run(ORAL, oral_study(10), threads, draws=60, warmup=80).posterior for threads in (1, 3))
    np.testing.assert_array_equal(one.draws, three.draws)
    np.testing.assert_array_equal(one.effects, three.effects)
