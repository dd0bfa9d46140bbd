import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfold import jit

STEPS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b / 4,
    "div": lambda a, b: a / (1 + b * b),
    "exp": lambda a, b: jit.exp(-a * a) * b,
    "log": lambda a, b: jit.log(1 + a * a + b * b),
    "root": lambda a, b: jit.sqrt(1 + a * a) - b,
    "power": lambda a, b: jit.power(1 + a * a, jit.erf(b)),
    "guarded": lambda a, b: jit.where(b * b < 0, jit.log(-1 - a * a), a * b),
    "slope": lambda a, b: (lambda x: jit.jacobian([jit.exp(-x * x) * b], [x])[0][0])(jit.variable(a)),
}


def cook(recipe, x):
    """Applies the recipe a number of times that differs by lane, in each kind of loop."""
    outside, rounds = x[0] * x[2], jit.Buffer("rounds")[jit.lane()]
    for _ in jit.count_each(rounds):
        values = [x[0], x[1], x[2], outside]
        for name, a, b in recipe:
            values.append(STEPS[name](values[a % len(values)], values[b % len(values)]))
        x[0], x[1] = values[-1], values[-2]
    left = jit.Cell(rounds)
    for turn in jit.repeat_while(lambda: left.value > 0, 5):
        with jit.when(left.value < 2):
            x[turn] = x[turn] * x[jit.highest(left.value)]
            x[0] += x[1] / 3
        left.value -= 1


def program(recipe):
    n, lane = jit.size("n"), jit.lane()
    with jit.differentiating(jit.Directions(n, n, n, n)):
        x = jit.Array(n)
        for i in jit.count(n):
            x[i] = jit.Buffer("x")[lane * n + i]
            jit.seed(x, i, i, 1.0)
        cook(recipe, x)
        jit.Buffer("value")[lane] = x[0]
        for a in jit.count(n):
            jit.Buffer("gradient")[lane * n + a] = jit.derivative(x, 0, a)
            for b in jit.count(a, n):
                for place in (a * n + b, b * n + a):
                    jit.Buffer("hessian")[lane * n * n + place] = jit.derivative(x, 0, a, b)


def run(recipe, x, machine):
    out = {"value": np.empty(len(x)), "gradient": np.empty(x.shape), "hessian": np.empty((len(x), 3, 3))}
    rounds = np.arange(len(x)) % 3.0
    jit.compiled(program, (recipe,), machine)(lanes=len(x), n=3, x=x, rounds=rounds, **out)
    return out


recipes = st.lists(
    st.tuples(st.sampled_from(sorted(STEPS)), st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=6
).map(tuple)


@settings(max_examples=30)
@given(recipes)
def test_derivatives_through_masked_loops_match_differences_and_numpy(recipe):
    x = np.random.default_rng(2).uniform(-1, 1, (11, 3))
    found = run(recipe, x, jit.Machine())
    for name, expected in run(recipe, x, jit.Machine(backend="numpy")).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-10, atol=1e-12)
    for k, step in enumerate(1e-6 * np.eye(3)):
        up, down = run(recipe, x + step, jit.Machine()), run(recipe, x - step, jit.Machine())
        for lower, higher in (("value", "gradient"), ("gradient", "hessian")):
            np.testing.assert_allclose(found[higher][:, k], (up[lower] - down[lower]) / 2e-6, 1e-6, 1e-7)


def reversed_program(recipe):
    n, lane = jit.size("n"), jit.lane()
    x = jit.Array(n)
    for i in jit.count(n):
        x[i] = jit.Buffer("x")[lane * n + i]
    with jit.taping([x], [x], jit.size("tape")) as tape:
        cook(recipe, x)
    jit.Buffer("value")[lane] = x[0]
    with jit.when(tape.fits):
        tape.slopes(x)[0] = 1
        tape.rewind()
        for i in jit.count(n):
            jit.Buffer("gradient")[lane * n + i] = tape.slopes(x)[i]


def run_reversed(recipe, x, machine, tape):
    out = {"value": np.empty(len(x)), "gradient": np.full(x.shape, np.nan)}
    kernel = jit.compiled(reversed_program, (recipe,), machine)
    kernel(lanes=len(x), n=3, x=x, rounds=np.arange(len(x)) % 3.0, tape=tape, **out)
    return out


@settings(max_examples=40)
@given(recipes)
def test_reverse_derivatives_equal_forward_ones(recipe):
    x = np.random.default_rng(2).uniform(-1, 1, (11, 3))
    expected = run(recipe, x, jit.Machine(backend="numpy"))
    for backend in ("llvm", "numpy"):
        for name, found in run_reversed(recipe, x, jit.Machine(backend=backend), 1000).items():
            np.testing.assert_allclose(found, expected[name], rtol=1e-10, atol=1e-12)


def test_a_tape_that_is_too_short_gives_the_value_and_no_gradient():
    recipe, x = (("exp", 0, 1), ("mul", 4, 2)), np.random.default_rng(2).uniform(-1, 1, (8, 3))
    found = run_reversed(recipe, x, jit.Machine(backend="numpy"), 5)
    assert np.isnan(found["gradient"]).all()
    np.testing.assert_allclose(found["value"], run(recipe, x, jit.Machine())["value"])


@pytest.mark.parametrize("machine", [jit.Machine(threads=1), jit.Machine(threads=3), jit.Machine(width=2)])
def test_results_are_identical_for_any_threads_and_width(machine):
    recipe = (("power", 0, 1), ("div", 4, 3), ("log", 5, 2))
    x = np.random.default_rng(3).uniform(-1, 1, (5003, 3))
    for name, expected in run(recipe, x, jit.Machine()).items():
        np.testing.assert_array_equal(run(recipe, x, machine)[name], expected)


def roots_of_zero():
    with jit.differentiating(jit.Directions(1, 1, 1, 1)):
        x = jit.Array(1)
        for direction in jit.count(1):
            x[0] = jit.Buffer("x")[0]
            jit.seed(x, 0, direction, 1.0)
            x[0] = jit.power(x[0], 0.7) + jit.sqrt(x[0]) + jit.power(x[0], x[0] + 2.5)
            jit.Buffer("x")[0] = jit.derivative(x, 0, direction) + jit.derivative(x, 0, direction, direction)


def test_powers_of_zero_have_finite_derivatives():
    x = np.zeros(1)
    jit.compiled(roots_of_zero, (), jit.Machine())(lanes=1, x=x)
    assert x[0] == 0
