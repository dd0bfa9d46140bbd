"""`release`: its speed, the errors of Trägårdh 2017 (Table 3), and its sampler beside two others."""

import math
import time
from unittest import mock

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import kinfold
from benchmarks.timing import agree, duration, fastest, heading, row
from kinfold import catalog, jit
from kinfold.analyses.absorption import sampling
from kinfold.analyses.absorption.basis import FREE
from kinfold.analyses.absorption.chains import Chains
from kinfold.analyses.absorption.disposition import needs_of
from kinfold.analyses.absorption.estimation import Options, estimate_input
from kinfold.data import read_events
from kinfold.estimate.bayes.convergence import import_arviz

EXENATIDE = kinfold.read_model(catalog.model_path("exenatide"))
LINEAR = kinfold.parse_model("""
time [h]
param k = 0.2 [1/h] > 0
param v = 10 [L] > 0
param noise = 0.1 > 0
input u [mg/h]
state central [mg]
central' = u - k * central
observe conc [mg/L] = central / v ~ lognormal(sd=noise)
""")
# Of a person of 90 kg.
MG_PER_PMOL_PER_KG = 90 * 4186.6e-9
HOURS = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 36, 48])
WEEKS = 168.0 * np.arange(1, 13)
DAY = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16, 24])
# The paper's mean RMSE, and the range that a mean of five runs may have.
TABLE_3 = {
    (48, "dense", False): (0.069, 0.85 * 0.069, 1.15 * 0.069),
    (48, "dense", True): (0.10, 0.075, 0.125),
    (48, "sparse", False): (0.14, 0.8 * 0.14, 1.2 * 0.14),
    (48, "sparse", True): (0.16, 0.16, 0.30),
    (2016, "dense", False): (14, 0.85 * 14, 1.15 * 14),
    (2016, "dense", True): (23, 0.75 * 23, 1.25 * 23),
    (2016, "sparse", False): (48, 0.85 * 48, 1.15 * 48),
    (2016, "sparse", True): (50, 42, 72),
}


def paper_input(minutes):
    """In pmol/min/kg."""
    transits = ((10, 2700, 1.5e-4), (4, 800, 1.8e-4))
    slow = sum(
        a * k**n * minutes ** (n - 1) * np.exp(-k * minutes) / math.factorial(n - 1) for n, a, k in transits
    )
    return slow + 0.12 * np.exp(-7.64e-3 * minutes) + 0.02 * np.exp(-4.76e-4 * minutes)


def paper_levels(hours, scale=1):
    """By SciPy, apart from kinfold."""

    def slopes(t, states):
        free, tissue, bound = states
        binding = 0.000411 * (1240 - bound) * free - 0.566 * bound
        exchange = 0.0685 * free * 0.111 - 0.0846 * tissue
        gain = (scale * paper_input(t) - exchange) / 0.111
        return [gain - 0.013 * free - binding, exchange, binding - 0.00342 * bound]

    return solve_ivp(slopes, (0, 60 * hours[-1]), [0, 0, 0], "LSODA", 60 * hours, rtol=1e-8, atol=1e-10).y[0]


def first_order_levels(times, ka=1.0, k=0.2):
    """Of 100 mg in `LINEAR`."""
    return 10 * ka / (ka - k) * (np.exp(-k * times) - np.exp(-ka * times))


def table(times, levels, dose=10.0, subject=1):
    rows = {"TIME": [0, *times], "AMT": [dose, *[0] * len(times)], "DV": [np.nan, *levels]}
    return pd.DataFrame({"ID": subject, **rows, "WT": 90})


def with_student_noise(levels, generator):
    return levels * np.maximum(1 + 0.1 * generator.standard_t(4, len(levels)), 0.05)


def estimated(model, rows, **options):
    return estimate_input(model, read_events(rows, needs_of(model), scored=False), options=Options(**options))


def paper_error(end, design, noisy, seed):
    """The mean RMSE of the draws, in pmol/kg per hour or per week; the band's coverage; and the estimate."""
    dense = np.linspace(0, end, 100)[1:]
    times = dense if design == "dense" else HOURS if end == 48 else WEEKS
    levels = paper_levels(times)
    rows = table(times, with_student_noise(levels, np.random.default_rng(seed)) if noisy else levels)
    found = estimated(
        EXENATIDE, rows, seed=seed, axis="linear", size=20, forward="equations" if end == 48 else "steady"
    )
    rates, true = found.rate(dense, 0) / MG_PER_PMOL_PER_KG, 60 * paper_input(60 * dense)
    lower, upper = np.quantile(rates, [0.025, 0.975], axis=0)
    error = np.sqrt(((rates - true) ** 2).mean(1)).mean() * (1 if end == 48 else 168)
    return error, np.mean((lower <= true) & (true <= upper)), found


def speed():
    heading("Input estimation", "job", "warm", "target")
    generator, times = np.random.default_rng(1), np.append(HOURS, WEEKS)
    both = table(times, with_student_noise(paper_levels(times), generator))
    hundred = pd.concat(
        table(
            DAY,
            first_order_levels(DAY, generator.lognormal(0, 0.4)) * generator.lognormal(0, 0.1, len(DAY)),
            100,
            k,
        )
        for k in range(100)
    )
    for job, target, run in (
        (
            "exenatide, burst and 12 weeks: the mode",
            1,
            lambda: kinfold.release(EXENATIDE, both, posterior=False),
        ),
        (
            "its posterior, to R-hat < 1.01 and ESS > 400",
            20,
            lambda: kinfold.release(EXENATIDE, both, threads=2),
        ),
        (
            "linear deconvolution with bands, 100 subjects",
            10,
            lambda: kinfold.release(LINEAR, hundred, threads=2),
        ),
    ):
        result, seconds = fastest(run, repeats=3)
        row(job, duration(seconds), duration(target))
        agree(job, result.converged is not False)


def errors():
    heading(
        "Mean RMSE of the input, five runs", "design", "paper", "kinfold", "range", "coverage", "run length"
    )
    for (end, design, noisy), (paper, least, most) in TABLE_3.items():
        found, coverage, estimates = zip(
            *(paper_error(end, design, noisy, seed) for seed in range(5)), strict=True
        )
        name = f"{'48 h' if end == 48 else '12 weeks'}, {design}, {'noise' if noisy else 'no noise'}"
        longest = max(each.diagnostics.run_length for each in estimates)
        spread = f"{min(found):.3g} to {max(found):.3g}"
        row(name, paper, f"{np.mean(found):.3g}", spread, f"{np.mean(coverage):.0%}", f"{longest:,}")
        agree(name, least <= np.mean(found) <= most)


def _local(mode, points, taus):
    """The log density at fixed taus, its gradient and the metric, for a linear model."""
    problem = mode.problem
    predictions, slopes = problem.approximate(mode.surrogate, points)
    scores = problem.scores(mode.surrogate, predictions)
    precision = np.array([problem.precision(tau) for tau in taus])
    pulled = np.matvec(precision, points)
    density = -(scores.deviance.sum(1) + np.vecdot(pulled, points)) / 2
    metric = slopes.mT @ (scores.information[:, :, None] * slopes) + precision
    return density, -np.vecmat(scores.slope, slopes) / 2 - pulled, metric


def _own(mode, generator):
    with mock.patch.object(jit.Kernel, "__call__", autospec=True, side_effect=jit.Kernel.__call__) as calls:
        chains = Chains(mode, generator, jit.Machine(1), lambda: None)
        chains.warm_up()
        drawn = chains.run(500)
    return drawn, len(drawn) * sum(np.sum(call.kwargs.get("leaps", 0)) for call in calls.call_args_list)


def _smmala(mode, generator, warm_up=1000, draws=2500, chains=8):
    """The paper's sampler, and its number of gradients. Tau is drawn on a grid, as its prior has a floor."""
    prior, rough, step, kept = mode.problem.smoothness, mode.problem.rough, 0.5, []
    points, logs = np.tile(mode.point, (chains, 1)), np.linspace(-16, 3, 1000)

    def proposal(start, taus):
        density, gradient, metric = _local(mode, start, taus)
        root = np.linalg.cholesky(
            np.where(np.isfinite(metric).all((1, 2))[:, None, None], metric, np.eye(len(rough)))
        )
        mean = start + step**2 / 2 * np.linalg.solve(root @ root.mT, gradient[:, :, None])[:, :, 0]
        return density + np.log(root.diagonal(axis1=1, axis2=2)).sum(1), mean, root

    for turn in range(warm_up + draws):
        weights = (prior.shape + rough.sum() / 2) * logs - prior.floor / np.exp(logs)
        weights = weights - np.outer(prior.rate + points**2 @ rough / 2, np.exp(logs))
        taus = np.exp(logs[(weights + generator.gumbel(size=weights.shape)).argmax(1)])
        height, mean, root = proposal(points, taus)
        normal = generator.standard_normal(points.shape)
        tried = mean + step * np.linalg.solve(root.mT, normal[:, :, None])[:, :, 0]
        tried_height, back, tried_root = proposal(tried, taus)
        reverse = np.vecmat(points - back, tried_root) / step
        # Each height holds its own point's log determinant, which belongs to the move from there.
        ratio = tried_height - height + ((normal**2).sum(1) - (reverse**2).sum(1)) / 2
        accepted = ratio > -generator.standard_exponential(chains)
        points = np.where(accepted[:, None], tried, points)
        step *= np.exp(0.05 * (accepted.mean() - 0.57) * (turn < warm_up))
        kept.append(np.column_stack([points, np.log(taus)]))
    return np.stack(kept[warm_up:], axis=1), 2 * chains * (warm_up + draws)


def _nuts(mode, generator):
    """The sampler of `fit --method bayes`, on coefficients that the mode's curvature has whitened."""
    import_arviz()
    from nutpie import sample
    from nutpie.compiled_pyfunc import from_pyfunc

    problem, prior, calls = mode.problem, mode.problem.smoothness, []
    root = np.linalg.inv(np.linalg.cholesky(_local(mode, mode.point[None], [mode.tau])[2][0])).T
    shape, size = prior.shape + (problem.size - FREE) / 2, problem.size + 1

    def expand(x):
        return np.append(mode.point + root @ x[:-1], np.log(mode.tau) + x[-1])

    def density(x):
        calls.append(None)
        point, tau = expand(x)[:-1], mode.tau * np.exp(x[-1])
        with np.errstate(all="ignore"):
            (own,), (gradient,), _ = _local(mode, point[None], [tau])
            slope = shape - tau * (prior.rate + point**2 @ problem.rough / 2) + prior.floor / tau
            return own + shape * x[-1] - prior.rate * tau - prior.floor / tau, np.append(
                gradient @ root, slope
            )

    model = from_pyfunc(
        size, lambda: density, lambda *_: lambda x: {"x": expand(x)}, [np.dtype(float)], [(size,)], ["x"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(0, 0.1, size),
    )  # fmt: skip
    seed = int(generator.integers(2**31))
    trace = sample(model, chains=4, cores=1, tune=300, draws=500, seed=seed, progress_bar=False)
    return trace.posterior["x"].values, len(calls)


def samplers():
    heading("Samplers, first-order input, 13 levels", "sampler", "R-hat", "ESS", "CPU", "gradients per ESS")
    generator = np.random.default_rng(1)
    rows = table(DAY, first_order_levels(DAY) * generator.lognormal(0, 0.1, len(DAY)), 100)
    estimated(LINEAR, rows)
    mode = estimated(LINEAR, rows, posterior=False).mode
    with np.errstate(all="ignore"):
        names = ("kinfold, compiled", "SMMALA within Gibbs, in NumPy", "nutpie, calling NumPy")
        for name, sampler in zip(names, (_own, _smmala, _nuts), strict=True):
            start = time.process_time()
            drawn, gradients = sampler(mode, generator)
            spent = duration(time.process_time() - start)
            found = sampling.diagnose(sampling.watched_quantities(mode.problem, drawn))
            row(
                name,
                f"{found.max_rhat:.3f}",
                f"{found.min_ess:.0f}",
                spent,
                f"{gradients / found.min_ess:,.0f}",
            )
