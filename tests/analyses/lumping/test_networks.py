"""Random networks, written in mixed styles, against M K G solved by SciPy."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.linalg import expm

import kinfold
from kinfold.model import parse_model

SIZE, TIMES = 5, [0.3, 1, 3, 10]
STYLES = (
    "flow s{a} -> s{b} : q{a}{b} * c{a}",
    "flow s{b} -> s{a} : -s{a} / v{a} * q{a}{b}",
    "s{a}' = -q{a}{b} * c{a}\ns{b}' = s{a} * q{a}{b} / v{a}",
)


def network(random):
    """The text, and K. A ring connects all the states."""
    volumes, matrix = random.uniform(1, 5, SIZE).round(2), np.zeros((SIZE, SIZE))
    lines = ["flow s0 -> out : 0.5 * s0", "observe y = c1 ~ normal(sd=1)"]
    for a in range(SIZE):
        lines += [f"state s{a}", f"c{a} = s{a} / v{a}"]
        lines += [f"param v{a} = {volumes[a]} ~ lognormal(median={volumes[a]}, cv=0.2)"]
        for b in range(SIZE):
            if b == (a + 1) % SIZE or (a != b and random.random() < 0.3):
                flow = round(random.uniform(0.5, 4), 2)
                lines += [f"param q{a}{b} = {flow} > 0", random.choice(STYLES).format(a=a, b=b)]
                matrix[b, a] = flow / volumes[a]
    return "\n".join(lines), matrix - np.diag(matrix.sum(0) + 0.5 * (np.arange(SIZE) == 0))


@pytest.mark.parametrize("seed", range(4))
def test_the_written_model_is_m_k_g(seed):
    random = np.random.default_rng(seed)
    text, matrix = network(random)
    doses = pd.DataFrame({"ID": 1, "TIME": 0, "AMT": [10, 5], "CMT": random.permutation(SIZE)[:2] + 1})
    inverse, every = ("weighted", "moore-penrose")[seed % 2], [f"s{state}" for state in range(SIZE)]
    options = {"states": int(random.integers(2, 5)), "only_together": [every], "inverse": inverse}
    result = kinfold.lump(parse_model(text), doses, times=TIMES, draws=8, **options)

    start = np.bincount(doses.CMT - 1, doses.AMT, SIZE)
    lumping = np.array([[state in group for state in every] for group in result.groups], float)
    weighted = (-np.linalg.solve(matrix, start) if inverse == "weighted" else 1) * lumping
    reduced = lumping @ matrix @ (weighted / weighted.sum(1, keepdims=True)).T
    table = kinfold.simulate(result.model, doses, typical=True, times=TIMES, output=list(result.lumps)).table
    expected = np.array([expm(reduced * time) @ lumping @ start for time in TIMES])
    # Weights within 1% of a state's capacity are taken to be its capacity.
    assert table[list(result.lumps)].to_numpy()[2:] == approx(expected, rel=1e-9 if seed % 2 else 0.01)
