import numpy as np
import pytest
from scipy.linalg import expm

from kinfold import jit
from kinfold.engine.structure import structure_of
from kinfold.model import parse_model
from tests.engine.oracle import random_rows, states_at_rows
from tests.support import at_rows, solve

# What the interface promises by default.
ACCURACY = {"closed form": 1e-9, "matrix exponential": 1e-9, "Dormand-Prince": 1e-5, "Rodas4": 1e-5}
SOLVERS = list(ACCURACY)


def linear_model(flows, extra=""):
    """`flows` maps (from, to) to a rate; -1 is the outside. Returns the text and the matrix."""
    size = max(map(max, flows)) + 1
    matrix, lines = np.zeros((size, size)), [f"state x{k}" for k in range(size)]
    for number, ((source, target), rate) in enumerate(flows.items()):
        lines += [f"param k{number} = {rate!r}", f"random e{number} ~ normal(sd=0.1)"]
        into = f"x{target}" if target >= 0 else "out"
        lines.append(f"flow x{source} -> {into} : k{number} * exp(e{number}) * x{source}")
        matrix[source, source] -= rate
        if target >= 0:
            matrix[target, source] += rate
    everything = " + ".join(f"x{k}" for k in range(size))
    return "\n".join([*lines, extra, f"observe y = {everything} ~ normal(sd=1)"]), matrix


ORAL = {(0, 1): 1.3, (1, -1): 0.4}
TWO = ORAL | {(1, 2): 0.7, (2, 1): 0.3}
THREE = TWO | {(1, 3): 0.2, (3, 1): 0.12}
CHAIN = {(k, k + 1): 2.0 for k in range(6)} | {(6, -1): 0.5}
DOSING = """
param lag0 = 0.7
param lag1 = 13.1
param f1 = 0.6
random e_lag ~ normal(sd=0.1)
random e_f ~ normal(sd=0.1)
dose x0 : lag=lag0 * exp(e_lag)
dose x1 : lag=lag1 * exp(e_lag), bioavailability=f1 * exp(e_f)
"""
SATURABLE = f"""
random e_max ~ normal(sd=0.1)
state x0
state x1
flow x0 -> x1 : 1.3 * x0
flow x1 -> out : 30 * exp(e_max) * x1 / (20 + x1) + 0.05 * x1
{DOSING}
observe y = x0 + x1 ~ normal(sd=1)
"""


def subjects(seed, count, **options):
    rng = np.random.default_rng(seed)
    return [random_rows(rng, subject, [1, 2], **options) for subject in range(count)]


def assert_matches_scipy(text, slopes, size, groups, solver):
    rows = [row for group in groups for row in group]
    found = at_rows(text, rows, *(f"x{k}" for k in range(size)), solver=solver).T
    expected = np.vstack([states_at_rows(slopes, np.zeros(size), g, [0.7, 13.1], [1, 0.6]) for g in groups])
    np.testing.assert_allclose(found, expected, rtol=ACCURACY[solver], atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("flows", [ORAL, THREE], ids=["oral", "three compartments"])
def test_crossed_events_match_scipy(flows, solver):
    text, matrix = linear_model(flows, DOSING)
    assert_matches_scipy(text, lambda t, x: matrix @ x, len(matrix), subjects(len(flows), 2), solver)


@pytest.mark.parametrize("solver", SOLVERS[2:])
def test_crossed_events_with_saturable_elimination_match_scipy(solver):
    def slopes(t, x):
        return np.array([-1.3 * x[0], 1.3 * x[0] - 30 * x[1] / (20 + x[1]) - 0.05 * x[1]])

    assert_matches_scipy(SATURABLE, slopes, 2, subjects(7, 2, kinds_of_steady_state=(0, 0, 1)), solver)


@pytest.mark.parametrize(
    ("flows", "first"),
    [
        ({(0, -1): 0.3}, "closed form"),
        (TWO, "closed form"),
        (THREE, "closed form"),
        ({(0, 2): 1.0, (1, 2): 0.2, (2, -1): 0.3}, "closed form"),
        (ORAL | {(1, 2): 0.1, (2, -1): 0.01}, "matrix exponential"),
        (CHAIN, "matrix exponential"),
    ],
)
def test_linear_systems_keep_the_digits_of_late_small_amounts(flows, first):
    text, matrix = linear_model(flows)
    assert structure_of(parse_model(text).equations).solvers[0] == first
    times = np.array([0, 0.01, 0.3, 1, 7, 50, 400])
    rows = {"ID": 1, "TIME": times, "AMT": (times == 0) * 100.0}
    rng = np.random.default_rng(5)
    for _ in range(15):
        effects = rng.normal(0, 1.5, len(flows))
        rates = {pair: rate * np.exp(e) for (pair, rate), e in zip(flows.items(), effects, strict=True)}
        matrix = linear_model(rates)[1]
        small = [expm(matrix * time / 2**14) for time in times]
        expected = np.array([100 * np.linalg.matrix_power(step, 2**14)[:, 0] for step in small])
        found = np.atleast_2d(at_rows(text, rows, *(f"x{k}" for k in range(len(matrix))), effects=effects)).T
        np.testing.assert_allclose(found[3:], expected[3:], rtol=1e-9, atol=1e-250)
        np.testing.assert_allclose(found[:3], expected[:3], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-7, 1e-3])
def test_absorption_as_fast_as_elimination(gap):
    times = np.array([0, 1.0, 5, 40])
    rows = {"ID": 1, "TIME": times, "AMT": (times == 0) * 100.0}
    found = at_rows(linear_model({(0, 1): 0.5 + gap, (1, -1): 0.5})[0], rows, "x1")
    mean_decay = (
        1 - gap * times / 2 + (gap * times) ** 2 / 6 - (gap * times) ** 3 / 24 + (gap * times) ** 4 / 120
    )
    np.testing.assert_allclose(
        found, 100 * (0.5 + gap) * times * np.exp(-0.5 * times) * mean_decay, rtol=1e-9
    )


def test_coinciding_modes_go_to_the_matrix_exponential():
    text, matrix = linear_model({(0, -1): 0.3, (0, 1): 0.0, (1, 0): 0.3})
    predictions, _ = solve(text, {"ID": 1, "TIME": [0, 2], "AMT": [1, 0]}, ["x0"])
    assert predictions.outcome.fell_back.all()
    assert predictions.values[0, 1] == pytest.approx(expm(2 * matrix)[0, 0], rel=1e-12)


ROBERTSON = """
state a = 1
state b
state c
param k = 0.04
flow a -> b : k * a - 1e4 * b * c
flow b -> c : 3e7 * b * b
observe y = a + b + c ~ normal(sd=1)
"""


def test_a_stiff_system_goes_to_rodas_and_matches_scipy():
    def slopes(t, x):
        one, two = 0.04 * x[0] - 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
        return np.array([-one, one - two, two])

    rows = [{"ID": 1, "TIME": time, "EVID": 0, "SS": 0} for time in (0, 0.4, 40, 4000)]
    predictions, _ = solve(ROBERTSON, rows, "abc")
    assert predictions.outcome.fell_back.all()
    np.testing.assert_allclose(
        predictions.values.T, states_at_rows(slopes, [1, 0, 0], rows, [], []), rtol=1e-5
    )


@pytest.mark.parametrize(("solver", "order"), [("Dormand-Prince", 5), ("Rodas4", 4)])
def test_order_of_one_step_on_a_forced_equation(solver, order):
    from kinfold.engine.dormand_prince import dormand_prince
    from kinfold.engine.rodas import rodas4

    def one_step(name):
        method, step = rodas4 if name == "Rodas4" else dormand_prince, jit.Buffer("h")[jit.lane()]
        attempt = method(lambda t, x: [-2 * t * x[0] * x[0]], jit.real(0.5), step, [jit.real(0.8)])
        jit.Buffer("x")[jit.lane()] = attempt.states[0]

    h, x = np.array([0.04, 0.02]), np.empty(2)
    jit.compiled(one_step, (solver,), jit.Machine())(lanes=2, h=h, x=x)
    errors = abs(x - 1 / (1 + (0.5 + h) ** 2))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order + 1, abs=0.35)


CASES = [(linear_model(THREE, DOSING)[0], solver) for solver in SOLVERS] + [
    (SATURABLE, s) for s in SOLVERS[2:]
]
IDS = [*SOLVERS, "saturable explicit", "saturable stiff"]


@pytest.mark.parametrize(("text", "solver"), CASES, ids=IDS)
def test_derivatives_match_differences(text, solver):
    rows = [row for group in subjects(11, 6) for row in group]
    options = {"solver": solver, "tolerance": 1e-10}
    count = len(parse_model(text).effects)
    found = solve(text, rows, ["y"], slopes=True, **options)[0].slopes[0]
    for k, step in enumerate(1e-5 * np.eye(count)):
        up, down = (solve(text, rows, ["y"], effects=move, **options)[0].values[0] for move in (step, -step))
        np.testing.assert_allclose(found[:, k], (up - down) / 2e-5, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("text", "solver"), CASES, ids=IDS)
def test_back_ends_agree_and_lanes_are_independent(text, solver):
    groups = subjects(13, 11)
    rows = [row for group in groups for row in group]
    options = {"solver": solver, "tolerance": 1e-3}
    together = at_rows(text, rows, "y", **options)
    narrow = at_rows(text, rows, "y", machine=jit.Machine(threads=1, width=2), **options)
    np.testing.assert_array_equal(narrow, together)
    early = [row for group in groups for row in group[:3]]
    interpreted = at_rows(text, early, "y", machine=jit.Machine(backend="numpy"), **options)
    np.testing.assert_allclose(interpreted, together.reshape(11, -1)[:, :3].ravel(), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS[2:])
def test_an_observed_state_keeps_its_accuracy_over_six_decades(solver):
    times = np.array([0, 2, 10, 35.0])
    text, matrix = linear_model(ORAL)
    found = at_rows(text, {"ID": 1, "TIME": times, "AMT": (times == 0) * 1e-9}, "x1", solver=solver)
    np.testing.assert_allclose(found, [1e-9 * expm(matrix * time)[1, 0] for time in times], rtol=1e-5)


@pytest.mark.parametrize("rate", [0.0, 1e-12])
def test_an_infusion_into_a_depot_that_hardly_empties(rate):
    text = f"param k = {rate}\nstate a\nstate b\na' = -k * a\nb' = a\nobserve y = b ~ normal(sd=1)"
    found = at_rows(text, {"ID": 1, "TIME": [0, 5], "AMT": [100, 0], "RATE": [10, 0]}, "y")
    assert found[1] == pytest.approx(125, rel=1e-9)


def test_the_end_of_a_chain_is_right_at_once():
    times = np.array([0, 1e-4, 0.01, 30])
    found = at_rows(linear_model(CHAIN)[0], {"ID": 1, "TIME": times, "AMT": (times == 0) * 1.0}, "x5")
    np.testing.assert_allclose(found, (2 * times) ** 5 / 120 * np.exp(-2 * times), rtol=1e-9)


AT_REST = "random eta ~ normal(sd=1)\nstate x = 1 + eta\nobserve y = x ~ normal(sd=1)\n"


@pytest.mark.parametrize(
    ("equations", "jacobian"),
    [
        ("x' = 1 - x^2", [[-2]]),
        ("state m = 1\nx' = m^-8 - x\nm' = x - m", [[-1, -8], [1, -1]]),
        (
            "state m = 1\nstate n = 1\nx' = n^-5 - x\nm' = x - m\nn' = m - n",
            [[-1, 0, -5], [1, -1, 0], [0, 1, -1]],
        ),
        ("state m\nx' = exp(-8 * m) - x\nm' = x - 1 - m", [[-1, -8], [1, -1]]),
        (
            "state m\nstate n\nx' = exp(-5 * n) - x\nm' = x - 1 - m\nn' = m - n",
            [[-1, 0, -5], [1, -1, 0], [0, 1, -1]],
        ),
        ("state m = 1\nx' = 1 - m^2\nm' = x - 1", [[0, -2], [1, 0]]),
    ],
    ids=["loss", "moderator", "chain", "moderator at 0", "chain at 0", "undamped"],
)
def test_derivatives_of_states_at_rest_follow_the_linearised_system(equations, jacobian):
    times = np.array([0, 3, 24, 100.0])
    found = solve(AT_REST + equations, {"ID": 1, "TIME": times}, ["y"], slopes=True)[0].slopes[0, :, 0]
    # No error control sees these slopes. The tolerance is that of the other derivatives, for 20 swings.
    expected = [expm(np.array(jacobian) * time)[0, 0] for time in times]
    np.testing.assert_allclose(found, expected, atol=20 * 1e-4)


@pytest.mark.parametrize("solver", SOLVERS[2:])
@pytest.mark.parametrize(("power", "start"), [(0.3, 0), (1.3, 0), (0.5, 0.25)])
def test_an_input_that_is_a_power_of_time_fills_an_empty_system(power, start, solver):
    text = (
        f"param p = {power}\nparam s = {start}\nstate a\na' = max(t - s, 0)^p\nobserve y = a ~ normal(sd=1)"
    )
    times = np.array([0, 0.5, 1, 30])
    found = at_rows(text, {"ID": 1, "TIME": times}, "y", solver=solver)
    np.testing.assert_allclose(found, (times - start).clip(0) ** (power + 1) / (power + 1), rtol=1e-5)
