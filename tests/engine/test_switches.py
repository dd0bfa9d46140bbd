"""Equations that are not smooth, against closed forms."""

import numpy as np
import pytest
from scipy import integrate, optimize

from kinfold.engine import Status
from tests.estimate.studies import fit
from tests.support import at_rows, solve

either = pytest.mark.parametrize("solver", ["Dormand-Prince", "Rodas4"])


def table(*times):
    return {"ID": 1, "TIME": [0, *times], "AMT": [100] + [0] * len(times)}


def model(*lines, y="c"):
    return "\n".join([*lines, f"observe y = {y} ~ normal(sd=1)"])


ORAL = ("state d", "state c", "flow d -> c : d")


def oral(t):
    return 100 / 0.9 * (np.exp(-0.1 * t) - np.exp(-t))


@either
@pytest.mark.parametrize(
    ("extra", "area"),
    [
        ("if abs(t - 60) < 0.1 then 3 else 0", 0.6),
        ("if hour > 10 and hour <= 11 then 0.5 else 0", 1.5),
        ("(t < 5) - (t >= 5) / 67", 4),
        ("if c > 30 and c < 31 then 0.18 else 0", 0.9 * np.log(31 / 30)),
        ("exp(-((t - 45) / 0.3)^2)", 0.3 * np.sqrt(np.pi)),
    ],
)
def test_a_window_is_never_stepped_over(extra, area, solver):
    hour = "hour = if t < 24 then t else if t < 48 then t - 24 else t - 48"
    text = model("state c", hour, f"flow c -> out : (0.02 + ({extra})) * c")
    assert at_rows(text, table(72), "y", solver=solver)[1] == pytest.approx(
        100 * np.exp(-1.44 - area), rel=1e-5
    )


@either
@pytest.mark.parametrize("level", [5, 50, 70])
def test_time_above_a_level(level, solver):
    text = model(*ORAL, "flow c -> out : 0.1 * c", "state above", f"above' = c > {level}", y="above")
    rises, falls = (optimize.brentq(lambda t: oral(t) - level, *ends) for ends in ((0, 2.558), (2.558, 72)))
    assert at_rows(text, table(72), "y", solver=solver)[1] == pytest.approx(falls - rises, rel=1e-5)


@either
def test_release_at_a_constant_rate_until_the_depot_is_empty(solver):
    text = model("state d", "state c", "flow d -> c : if d > 0 then 20 else 0", "flow c -> out : 0.1 * c")
    expected = [0, 200 * (1 - np.exp(-0.2)), 200 * (1 - np.exp(-0.5)) * np.exp(-1.9)]
    assert at_rows(text, table(2, 24), "y", solver=solver) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("rate", "absorbed"),
    [
        ("if u > 0 then 0.7 * u^(-0.3) * d else 0", 100 * (1 - np.exp(-(2**0.7)))),
        ("exp(1.5 * log(u)) * d", 100 * (1 - np.exp(-(2**2.5) / 2.5))),
        ("9 * d^(2 / 3)", 100),
    ],
)
def test_absorption_laws_that_are_singular_at_an_end(rate, absorbed):
    text = model(
        "random e ~ normal(sd=1)", "state d", "state c", "u = since_dose(d) * exp(e)", f"flow d -> c : {rate}"
    )
    predictions, _ = solve(text, table(2), ["y"], slopes=True)
    assert predictions.values[0, 1] == pytest.approx(absorbed, rel=1e-5)
    assert np.isfinite(predictions.slopes).all()


def test_a_root_of_a_truly_negative_state_fails():
    predictions, _ = solve(model("state c", "state z", "c' = -20", "z' = c^1.5"), table(9), ["y"])
    assert predictions.outcome.status[0] == Status.NOT_FINITE


def test_a_state_that_a_switch_holds_at_its_threshold_fails_by_name():
    predictions, _ = solve(model(*ORAL, "flow c -> out : if c > 0 then 20 else 0"), table(9), ["y"])
    assert predictions.outcome.status[0] == Status.CHATTER


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_a_switch_on_a_state_fits_as_its_closed_form_does(method):
    head = ("param k = 0.1 > 0", "param level = 50 > 0", "random e ~ normal(sd=0.1)", "own = level * exp(e)")
    switched = model(*head, "state c", "flow c -> out : (if c > own then k else 3 * k) * c")
    solved = model(
        *head, "s = log(100 / own) / k", y="if t < s then 100 * exp(-k * t) else own * exp(-3 * k * (t - s))"
    )
    rng = np.random.default_rng(3)
    rows = [
        {"ID": i, "TIME": t, "DV": y + rng.normal() if t else None, "AMT": 100 * (t == 0)}
        for i in range(12)
        for t, y in zip(
            (0, 2, 11, 14), np.array([0, 82, 15, 6]) * [1, 1, *[rng.lognormal(0, 0.2)] * 2], strict=True
        )
    ]
    found = fit(switched, rows, method=method)
    expected = fit(
        solved,
        [{name: row[name] for name in ("ID", "TIME", "DV")} for row in rows if row["TIME"]],
        method=method,
    )
    assert found.ofv == pytest.approx(expected.ofv, abs=1e-3)
    assert found.standard_errors == pytest.approx(expected.standard_errors, rel=0.01)


@either
@pytest.mark.parametrize("hill", [1.5, 4])
def test_a_hill_term_from_the_dose_to_long_after_washout(hill, solver):
    effect = f"c^{hill} / (5^{hill} + c^{hill})"
    text = model(
        *ORAL, "flow c -> out : 0.1 * c", "state r = 100", f"r' = 5 * (1 - {effect}) - 0.05 * r", y="r"
    )

    def response(end):
        def lost(t):
            return 5 * np.exp(-0.05 * (end - t)) / (1 + (5 / oral(t)) ** hill)

        return 100 - integrate.quad(lost, 0, end, epsrel=1e-11, limit=200)[0]

    times = (0.5, 8, 48, 500)
    assert at_rows(text, table(*times), "y", solver=solver)[1:] == pytest.approx(
        [*map(response, times)], rel=1e-5
    )


def test_a_population_grows_back_from_any_depth():
    text = model("state c", "c' = -0.5 * c", "state n = 1e13", "n' = (1 - 0.4 * c) * n", y="n")
    assert at_rows(text, table(70), "y")[1] == pytest.approx(1e13 * np.exp(-10), rel=1e-5)
