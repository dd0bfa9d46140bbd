"""The reduction of Wendling and others 2016: 50 mg over 10 minutes to 70 kg, every 0.1 h for 48 h.

Expected values were recomputed from the paper's equations, apart from kinfold. They are given to 0.1%,
errors and objectives to 1%, and means over 1,000 draws to 5%.
"""

import functools

import numpy as np
import pytest
from pytest import approx

import kinfold
from kinfold.analyses.pbpk.lumping.partitions import Allowed
from kinfold.model import parse_model
from tests.analyses.lumping.models import (
    CENTRAL,
    CONSTRAINTS,
    DOSE,
    GRID,
    ORGANS,
    SATURABLE,
    SCHEME,
    SPLANCHNIC,
    TISSUES,
    course,
    matrix_of,
    merged,
    value_of,
    whole_body,
)

FULL = parse_model(whole_body())
SIX = SCHEME | {"slow": ["muscle", "adipose"]}
PAPER, PAPER_SIX = merged(SCHEME.values()), merged(SIX.values())
WITH_MUSCLE = merged([CENTRAL, SPLANCHNIC, [*TISSUES, "muscle"]])
CASES = {"7 MP": (SCHEME, "moore-penrose"), "7 CW": (SCHEME, "weighted"), "6 MP": (SIX, "moore-penrose")}


@functools.cache
def imposed(case):
    scheme, inverse = CASES[case]
    return kinfold.lump(FULL, DOSE, merge=scheme, inverse=inverse, times=GRID)


@functools.cache
def searched(states, inverse, draws):
    return kinfold.lump(FULL, DOSE, states=states, inverse=inverse, draws=draws, times=GRID, **CONSTRAINTS)


def model_of(case):
    return FULL if case == "16" else imposed(case).model


def plasma(model, times):
    return course(model, DOSE, times, "conc")


@pytest.mark.parametrize(
    ("case", "levels", "half_life"),
    [
        ("16", [606.39, 74.388, 0.52621], 6.955),
        ("7 MP", [642.01, 69.245, 0.50512], 6.919),
        ("7 CW", [661.64, 74.263, 0.52634], 6.954),
        ("6 MP", [576.49, 116.74], 2.312),
    ],
)
def test_plasma_and_half_life(case, levels, half_life):
    *found, early, late = plasma(model_of(case), [0.5, 4, 48, 100, 110])
    assert found[: len(levels)] == approx(levels, rel=1e-3)
    assert 10 * np.log(2) / np.log(early / late) == approx(half_life, rel=1e-3)


@pytest.mark.parametrize(
    ("case", "mean", "largest", "objective", "bayesian", "prior_mean"),
    [
        ("7 MP", 3.514, 21.9, 86.47, 118, 4.20),
        ("7 CW", 0.206, 10.5, 13.10, 17.0, 0.255),
        ("6 MP", 76.86, 99.96, 2668, 3260, 74.9),
    ],
)
def test_errors_and_objectives(case, mean, largest, objective, bayesian, prior_mean):
    result = imposed(case)
    medians = result.at_medians
    found = [100 * medians.error, 100 * medians.max_error, medians.criterion]
    assert found == approx([mean, largest, objective], rel=0.01)
    assert [result.criterion["value"], 100 * result.error] == approx([bayesian, prior_mean], rel=0.05)


@pytest.mark.parametrize(
    ("case", "residence"), [("16", 4.1769), ("7 CW", 4.1769), ("7 MP", 4.0146), ("6 MP", 0)]
)
def test_lumping_keeps_clearance_and_capacities_keep_residence_time(case, residence):
    model = model_of(case)
    auc = kinfold.simulate(model, DOSE, typical=True, exposure="0..400").exposure.AUC.iloc[0]
    assert [auc, 50_000 / auc, value_of(model, "co")] == approx([1811.1, 27.607, 350.37], rel=1e-4)
    dosed = [state.name in ("vein", "central") for state in model.states]
    assert not residence or -np.linalg.solve(matrix_of(model), dosed).sum() == approx(residence, rel=1e-4)


def test_moore_penrose_gives_the_papers_equations():
    """Equations 11 and 12, and M K G with the pseudo-inverse."""
    result, output = imposed("7 MP"), 11.22 * 70**0.81
    flow = {organ: row[2] / 100 * output for organ, row in ORGANS.items() if row[2]}
    capacity = {o: 0.7 * mass / density * np.exp(kb or 0) for o, (mass, density, _, kb) in ORGANS.items()}
    names = [state.name for state in result.model.states]
    place, expected = names.index, np.zeros((7, 7))
    for name, members in result.lumps.items():
        if name != "central":
            supply = sum(flow[m] for m in members) - (name == "liver") * sum(flow[m] for m in SPLANCHNIC)
            expected[place(name), place("central")] = supply / (3 * capacity["artery"])
            drain = "liver" if name == "splanchnic" else "central"
            expected[place(drain), place(name)] = np.mean([flow[m] / capacity[m] for m in members])
    expected -= np.diag(expected.sum(0))
    expected[place("liver"), place("liver")] -= 0.028 / 0.61 * np.exp(7.6) / capacity["liver"]
    lumping = np.array([[organ in result.lumps[name] for organ in ORGANS] for name in names], float)
    assert matrix_of(result.model) == approx(expected, rel=1e-10, abs=1e-10)
    assert lumping @ matrix_of(FULL) @ np.linalg.pinv(lumping) == approx(expected, rel=1e-10, abs=1e-10)


def test_counts_of_allowed_partitions():
    allowed = Allowed(((0,), (1,)), ((2, 3, 4), (5, 6, 7, 8), (9, 10, 11, 12, 13, 14, 15)))
    assert sum(map(allowed.count, range(17))) == 65_775
    for size, count in ((6, 73), (7, 959), (8, 5150)):
        assert allowed.count(size) == len(set(allowed.partitions(size))) == count


@pytest.mark.parametrize("draws", [1, 1000])
def test_the_papers_seven_states_are_the_best(draws):
    result = searched(7, "moore-penrose", draws)
    assert (merged(result.groups), result.candidates, result.exhaustive) == (PAPER, 959, True)
    assert draws > 1 or result.runners_up[0].criterion == approx(199.5, rel=0.01)


def test_the_papers_six_states_are_first_at_the_medians_and_second_over_the_prior():
    assert merged(searched(6, "moore-penrose", 1).groups) == PAPER_SIX
    result = searched(6, "moore-penrose", 1000)
    assert [merged(result.groups), merged(result.runners_up[0].groups)] == [WITH_MUSCLE, PAPER_SIX]
    assert result.criterion["value"] == approx(3050, rel=0.05)


def test_the_best_schemes_with_capacities():
    seven, six = searched(7, "weighted", 1), searched(6, "weighted", 1)
    expected = merged([CENTRAL, SPLANCHNIC, ["heart", "skin", "kidney", "rest"], ["muscle", "bone"]])
    assert [merged(each.groups) for each in (seven, seven.runners_up[3], six)] == [
        expected,
        PAPER,
        WITH_MUSCLE,
    ]
    found = [seven.criterion["value"], 100 * seven.error, six.criterion["value"], 100 * six.error]
    assert found == approx([3.809, 0.232, 117.6, 1.857], rel=0.01)


@pytest.mark.parametrize(
    ("case", "expected"),
    [("7 MP", [5.674, 19.74, 0.1954, 26.13, 0.1633]), ("7 CW", [6.839, 11.69, 0.1624, 17.62, 0.2568])],
)
def test_priors_of_the_lumped_rates(case, expected):
    result = imposed(case)
    free = {p.name: p.prior for p in result.model.parameters if not p.fixed}
    priors = [free[name].arguments[key] for name in ("k_tissues", "k_splanchnic") for key in ("median", "cv")]
    assert [value_of(result.model, "capacity_central"), *priors] == approx(expected, rel=1e-3)
    assert case != "7 MP" or priors[3] == approx(0.17, abs=0.01)
    seven = {"clint", "k_tissues", "kb_brain", "kb_muscle", "kb_adipose", "k_splanchnic", "kb_liver"}
    assert set(free) == seven | {"sigma"} and "kb_lung" in result.fixed
    assert all(free[p.name] == p.prior for p in FULL.parameters if p.name in free)
    assert not result.warnings


def test_skin_and_bone_can_exchange_capacities():
    exchanged = FULL.with_values({"kb_skin": 2.22586, "kb_bone": 0.27419})
    assert plasma(exchanged, GRID) == approx(plasma(FULL, GRID), rel=1e-4)


@pytest.mark.parametrize(("inverse", "error"), [("moore-penrose", 0.94), ("weighted", 0.28)])
def test_saturable_liver(inverse, error):
    model = parse_model(SATURABLE)
    assert plasma(model, [4]) == approx([120.39], rel=1e-3)
    result = kinfold.lump(model, DOSE, merge=SCHEME, inverse=inverse, draws=1, times=GRID[1:])
    assert 100 * result.error == approx(error, rel=0.03)


def test_without_a_size_the_smallest_within_tolerance_is_chosen():
    result = kinfold.lump(FULL, DOSE, tolerance=0.02, draws=1, times=GRID, **CONSTRAINTS)
    assert [(size.states, size.error <= 0.02) for size in result.sizes] == [(5, False), (6, True), (7, True)]
    assert merged(result.groups) == WITH_MUSCLE
