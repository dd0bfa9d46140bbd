"""Values and derivatives where amounts are at rest, nearly gone, or in units far from the dose's."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

from kinfold import jit
from kinfold.engine.events import Walk, current_job
from kinfold.engine.predictions import job_rows, read_row
from tests.support import at_rows, engine_for

SOLVERS = ["Dormand-Prince", "Rodas4"]
OBSERVED = "\nobserve y = r ~ normal(sd=1)"


def _twice(plan, node):
    with jit.differentiating(jit.Directions(1, 1, 1, 1)):
        parameters = read_row("parameters", current_job(), plan.equations.parameter_count)
        for direction in jit.count(1):
            jit.seed(parameters, 0, direction, 1.0)
        walk = Walk(plan, current_job(), parameters, jit.Array(1), [node], order=2)
        for step in walk.steps():
            y = jit.Cell(walk.evaluate([node])[0])
            for a in jit.count(1):
                found = y.value, jit.derivative(y.array, 0, a), jit.derivative(y.array, 0, a, a)
                for order, number in enumerate(found):
                    jit.Buffer("found")[3 * step + order] = number
        walk.failure.report(current_job())


def derivatives(text, rows, **options):
    """The value of `r`, and its first and second derivatives in the first parameter."""
    model, engine = engine_for(text + OBSERVED, rows, **options)
    values = np.array([parameter.value for parameter in model.parameters], float)
    found = np.empty((len(engine.schedule.time), 3))
    arguments = {"found": found, **job_rows("parameters", values, 1, len(values))}
    assert not engine.run(_twice, (model.nodes_by_name["y"],), engine.everyone, arguments).status.any()
    return found[engine.schedule.row >= 0].T


def one_dose(times, amount=1.0):
    times = np.array(times, float)
    return {"ID": 1, "TIME": times, "AMT": amount * (times == 0)}


HILL = "c^g / (ec^g + c^g)"
FORMS = [
    HILL,
    "1 / (1 + (ec / c)^g)",
    "1 / (1 + (c / ec)^(-g))",
    "expit(g * log(c / ec))",
    "exp(g * log(c)) / (ec^g + exp(g * log(c)))",
    "1 / (1 + ec^g / sqrt(c))",
]
DRUG = "param ka = 1.5\nparam g = 0.5\nparam ec = {}\nstate a\nstate c\nflow a -> c : ka * a\nc' = -0.2 * c\n"
MEAN = f"({' + '.join(FORMS)}) / {len(FORMS)}"


def hill(time, ec, ka=1.5):
    root = np.sqrt(ka / (ka - 0.2) * (np.exp(-0.2 * time) - np.exp(-ka * time)))
    return root / (np.sqrt(ec) + root)


def assert_follows(found, exact):
    down, middle, up = (np.array(exact(1.5 + move)) for move in (-0.01, 0, 0.01))
    np.testing.assert_allclose(found[0], middle, rtol=1e-5)
    np.testing.assert_allclose(found[1:], [(up - down) / 0.02, (up + down - 2 * middle) / 1e-4], atol=1e-4)


def test_hill_terms_have_derivatives_before_a_dose_and_all_through_a_washout():
    times = np.array([0, 1, 10, *range(200, 4200, 100)])
    found = derivatives(f"{DRUG.format(0.1)}r = 1 + {MEAN}", one_dose(times))
    assert_follows(found, lambda ka: 1 + hill(times, 0.1, ka))


@pytest.mark.parametrize("solver", [None, "Rodas4"])
@pytest.mark.parametrize("ec", [0.1, 1e-9])
def test_hill_terms_drive_a_response_however_potent_the_drug(ec, solver):
    times = [0, 1, 10, 100, 130, 160, 3000]
    text = f"{DRUG.format(ec)}state r = 1\nr' = 0.3 * (1 + {MEAN} - r)"

    def response(end, ka):
        def entering(time):
            return 0.3 * hill(time, ec, ka) * np.exp(-0.3 * (end - time))

        return 1 + quad(entering, max(end - 150, 0), end, epsabs=1e-11, epsrel=1e-11, limit=200)[0]

    found = derivatives(text, one_dose(times), solver=solver)
    assert_follows(found, lambda ka: [response(end, ka) for end in times])


@pytest.mark.parametrize("size", [1e-5, 1e5])
def test_a_smooth_maximum_keeps_its_slope_though_its_base_is_vast(size):
    found = derivatives(f"param a = {size}\nr = (a^20 + ({size} * t)^20)^0.05", {"ID": 1, "TIME": [1]})
    assert found[1, 0] == pytest.approx(2**-0.95)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("baseline", [0, 1e-15])
def test_a_state_is_as_accurate_in_units_far_from_the_dose(baseline, solver):
    unit, times = baseline or 1e-9, np.array([0, 1, 4, 12.0])
    text = f"state a\nstate r = {baseline}\na' = 0\nr' = 0.5 * ({2 * unit} * a / (a + 1e9) * 2 - r)"
    found = at_rows(text + OBSERVED, one_dose(times, 1e9), "y", solver=solver)
    np.testing.assert_allclose(found, 2 * unit + (baseline - 2 * unit) * np.exp(-0.5 * times), rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_virus_rebounds_from_any_depth(solver):
    text = "state i = 1\nstate r = 8\ni' = 0.05 * r - 0.2 * i\nr' = 4 * (t > 400) * i - 0.5 * r"
    treated, free = (np.array([[-0.2, 0.05], [made, -0.5]]) for made in (0, 4))
    found = at_rows(text + OBSERVED, {"ID": 1, "TIME": [0, 900]}, "y", solver=solver, tolerance=1e-7)
    assert found[1] == pytest.approx((expm(500 * free) @ expm(400 * treated) @ [1, 8])[1], rel=1e-5)


def test_the_first_step_at_rest_is_stable():
    text = "param s = 1\nstate x = s\nstate r = 1\nx' = 1 - x^2\nr' = (x - 1)^2"
    # x - 1 is (s - 1) exp(-2 t), whose square adds up to (s - 1)^2 / 4.
    assert derivatives(text, {"ID": 1, "TIME": [0, 1e5]})[2, 1] == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_rhythm_without_amplitude_has_a_slope(solver):
    text = "param a = 0\nstate r = 1\nr' = a * cos(t / 4) + 0.01 * (1 - r^2)"
    times = np.array([0, 6000, 6006])
    exact = ((np.exp(0.25j * times) - np.exp(-0.02 * times)) / (0.02 + 0.25j)).real
    np.testing.assert_allclose(
        derivatives(text, {"ID": 1, "TIME": times}, solver=solver)[1], exact, atol=4e-3
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_covariate_without_effect_has_a_slope(solver):
    text = "covariate C\nparam a = 0\nstate r = 1\nstate auc\nr' = a * C + (1 - r^2) / 2\nauc' = r"
    found = derivatives(text, {"ID": 1, "TIME": [0, 500, 503, 506], "C": [0, 0, 1, 0]}, solver=solver)
    np.testing.assert_allclose(found[1, 2:], (1 - np.exp(-3)) * np.exp([0, -3]), atol=1e-3)


def test_a_slow_state_at_rest_has_its_slope_at_steady_state():
    text = "param a = 0\nstate c\nstate r = 1\nc' = -c\nr' = 1e-4 * (1 + a * c - r^2)"
    found = derivatives(text, {"ID": 1, "TIME": [0, 5], "AMT": [24, 0], "II": [12, 0], "SS": [1, 0]})
    assert found[1, 1] == pytest.approx(24 * 1e-4 / (1 - 2e-4) * np.exp(-1e-3) / -np.expm1(-24e-4), rel=1e-4)


@pytest.mark.parametrize("solver", [None, "Rodas4"])
def test_binding_at_equilibrium_washes_out_though_its_quadratic_loses_all_digits(solver):
    text = (
        "state a\nd = a - 100 - 0.01\nc = (d + sqrt(d^2 + 0.04 * a)) / 2\nstate r\nr' = c^1.5 - r\n"
        "a' = -0.1 * c - 0.1 * 100 * c / (0.01 + c)"
    )
    # Free and bound drug are lost alike, and so is their sum.
    found = at_rows(text + OBSERVED, one_dose([0, 50, 1000]), "a", solver=solver)
    np.testing.assert_allclose(found, np.exp([0, -5, -100]), rtol=1e-5, atol=1e-9)


# Over the longer time, the explicit method rightly hands over to the stiff one.
@pytest.mark.parametrize(("solver", "end"), [("Dormand-Prince", 300), ("Rodas4", 1000)])
def test_a_slight_departure_from_baseline_dies_out_though_it_loses_all_digits(solver, end):
    text = (
        "state a\nstate x = 100\nstate r\na' = -0.1 * a\nx' = 100 * (1 + a - r / 100) - x\nr' = x - 100 - r"
    )
    matrix = np.array([[-0.1, 0, 0], [100, -1, -1], [0, 1, -1]])
    found = at_rows(text + OBSERVED, one_dose([0, 10, end], 1e-6), "y", solver=solver)
    np.testing.assert_allclose(found, [0, 1e-6 * expm(10 * matrix)[2, 0], 0], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("start", "base"), [(0, 0), (0, 1e-80), (1000, 0)])
def test_a_weibull_input_enters_a_dosed_cycle_that_holds_next_to_nothing(start, base, solver):
    text = (
        f"param base = {base}\nstate a\nstate c = base\nstate p\nflow c -> p : 0.3 * c - 0.1 * p\n"
        "flow a -> c : 1.5 * since_dose(a)^0.5 * a\nr = c + p"
    )
    times = np.array([0, 0.5, 1, 2])
    rows = {"ID": 1, "TIME": start + times, "AMT": [1, 0, 0, 1], "CMT": [1, 1, 1, 2]}
    found = at_rows(text + OBSERVED, rows, "y", solver=solver)
    np.testing.assert_allclose(found[1:3], -np.expm1(-(times[1:3] ** 1.5)), rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_rounding_of_the_time_since_a_late_dose_is_not_chased(solver):
    text = "state a\nstate r = 1e-20\na' = 0\nr' = 2.5 * a * since_dose(a)^1.5"
    rows = {"ID": 1, "TIME": [20000, 20004], "AMT": [1, 0]}
    assert at_rows(text + OBSERVED, rows, "y", solver=solver, tolerance=1e-10)[1] == pytest.approx(32)
