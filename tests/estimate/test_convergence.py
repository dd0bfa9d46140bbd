import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from kinfold.estimate.bayes.convergence import mixing
from tests.api.posteriors import bayes, two_modes


def autoregressive(shape, correlation, seed=0):
    """With unit variance from the first draw on. Its ESS is (1 - correlation) / (1 + correlation) of them."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def test_the_ess_of_an_autoregressive_chain_is_known():
    rhat, bulk, _ = mixing(autoregressive((4, 2000, 20), 0.6))
    assert bulk.mean() == pytest.approx(8000 * 0.4 / 1.6, rel=0.05)
    assert rhat.max() < 1.01


def test_the_noise_in_many_subjects_rhats_is_not_taken_for_a_fault():
    rhat, bulk, _ = mixing(autoregressive((4, 500, 300), 0.65))
    assert 380 < bulk.mean() < 480
    assert 1.01 < rhat.max() < 1.05


def widened(posterior):
    chain = posterior.draws[3, :, 2]
    chain += 3 * (chain - chain.mean())


def drifting(posterior):
    posterior.draws[1, :, 2] += np.linspace(-6, 6, 250)


def stuck(posterior):
    posterior.draws[1] = np.median(posterior.draws[1], axis=0)


def frozen(posterior):
    posterior.draws[:], posterior.effects[:] = posterior.draws[0, 0], posterior.effects[0, 0]


def one_subject(posterior):
    posterior.effects[0, :, 6, 1] += 1


def sticky(posterior):
    """Every chain alike, so that only the ESS is at fault."""
    posterior.draws[:, :, 4] = 0.6 + 0.1 * np.tile(autoregressive((1, 125), 0.9), (4, 2))


def divergent(posterior):
    posterior.statistics["diverging"][2, :9] = True


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (two_modes, "in chains 0, 1 and 3 but 11."),
        (widened, "its SD is"),
        (drifting, "first half of chain 1"),
        (stuck, "chain 1 never moved"),
        (frozen, "chains 0, 1, 2 and 3 never moved"),
        (one_subject, "disagree on eta_cl of ID 7"),
        (sticky, "draws of the SD of eta_ka are worth only"),
        (divergent, "9 of the 1,000 draws diverged, most of them in chain 2"),
    ],
)
def test_bad_chains_do_not_converge_and_are_described(spoil, message):
    found = bayes(spoil=spoil, draws=250)
    assert found.converged is False
    assert message in found.warnings[0]
    assert None not in json.loads(found.to_json())["diagnostics"].values()


def test_the_population_is_also_judged_alone():
    found = bayes(spoil=one_subject, draws=250)
    assert (
        found.diagnostics.population_max_rhat < 1.01 < found.diagnostics.max_rhat == found.subjects["7"].rhat
    )
    assert found.diagnostics.population_min_ess > 400 > found.diagnostics.min_ess


def test_a_trace_of_divergences_is_only_a_warning():
    def once(posterior):
        posterior.statistics["diverging"][0, 0] = True

    found = bayes(spoil=once, draws=250)
    assert (found.converged, found.diagnostics.divergences) == (True, 1)
    assert "1 of the 1,000 draws diverged" in found.warnings[0]


@pytest.mark.parametrize(("chains", "draws"), [(1, 1001), (1, 10), (4, 11)])
def test_one_chain_or_a_few_draws_prove_nothing(chains, draws, capfd):
    found = bayes(chains=chains, draws=draws)
    assert found.converged is False
    assert np.isfinite(list(found.diagnostics.values())).all()
    assert capfd.readouterr() == ("", "")


def test_peaks_with_a_real_share_are_reported_even_if_no_chain_went_there():
    def unvisited(posterior):
        return replace(two_modes(replace(posterior, draws=posterior.draws.copy())), draws=posterior.draws)

    assert [(mode.share, mode.share_of_draws) for mode in bayes(spoil=two_modes, draws=250).modes] == [
        (0.699, 0.75),
        (0.3, 0.25),
        (0.001, 0),
    ]
    (warning,) = bayes(spoil=unvisited, draws=250).warnings
    assert "Mode 2 (ka_pop 11.6) has roughly 30% of the mass and 0% of the draws" in warning
