import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinfold.errors import InputError
from kinfold.model import Correlation, Effect, Uncertainty, parse_model, read_model

TEXT = """# A comment on the model.
param cl = 2 [L/h] > 0 ~ lognormal(median=3, cv=0.3)  # clearance
param f = 0.5 in 0 .. 1
param slope = 0
random a ~ normal(var=0.09)
random b ~ normal(sd=0.3)
random c ~ normal(sd=0.3)
random k ~ normal(sd=0.3) per OCC
covariance a, b = 0.01 fixed
covariance b, c = 0.01
observe y [L/h] = cl * f * exp(slope + a + b + c + k) ~ lognormal(sd=0.1)
"""
MODEL = parse_model(TEXT, "run 1.kin")


def test_printing_keeps_the_authors_lines():
    assert MODEL.to_text() == f'format 1\nmodel "run 1"\n{TEXT}'
    edited = MODEL.with_values({"cl": 2.5}).to_text()
    assert "param cl = 2.5 [L/h] > 0 ~ lognormal(median=3, cv=0.3)  # clearance\n" in edited


def test_edits_share_the_equations_and_leave_the_original():
    edited = MODEL.with_values({"f": 0.25, "k": 1}).with_fixed(["f", "k", "c,b"])
    assert edited.equations is MODEL.equations
    assert (edited.parameters[1].value, MODEL.parameters[1].value) == (0.25, 0.5)
    assert edited.parameters[1].fixed and edited.correlations[1].fixed
    assert edited.effects[3] == Effect("k", 1, True, "OCC")
    assert parse_model(edited.to_text()) == edited != MODEL


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"slop": 1}, "Did you mean 'slope'"),
        ({"y": 1}, "no parameter or random effect"),
        ({"cl": 0}, "above 0"),
        ({"f": 2}, "outside its bounds"),
        ({"slope": math.nan}, "finite"),
        ({"k": -1}, "not negative"),
        ({"a": 0.001}, "positive definite"),
    ],
)
def test_impossible_values_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        MODEL.with_values(values)


def test_an_sd_of_zero_switches_the_effect_off():
    edited = MODEL.with_values({"a": 0})
    assert edited.blocks == ((0,), (1, 2), (3,))
    assert parse_model(edited.to_text()) == edited


def test_estimates_complete_the_block_and_leave_a_fixed_covariance():
    fitted = MODEL.with_estimates(
        {}, {"b": 0.5, "c": 2}, {("a", "b"): 0.9, ("c", "b"): 0.25, ("a", "c"): -0.5}
    )
    assert fitted.correlations == (
        Correlation("a", "b", 0.01, is_covariance=True, fixed=True),
        Correlation("b", "c", 0.25, is_covariance=True),
        Correlation("a", "c", -0.5),
    )


def test_an_estimate_rounded_onto_its_bound_can_be_read_again():
    fitted = MODEL.with_estimates({"f": 1.0}, {}, {})
    assert parse_model(fitted.to_text()).parameters[1].value == math.nextafter(1, 0)


finite = st.floats(allow_nan=False, allow_infinity=False)
columns = st.tuples(finite, finite).map(sorted).map(tuple) | st.lists(st.text(), unique=True).map(tuple)


@given(
    finite, st.floats(0.1, 10), st.floats(-0.5, 0.5), st.integers(0, 99), st.dictionaries(st.text(), columns)
)
def test_a_fitted_model_reads_back_with_every_digit(slope, sd, rho, seed, seen):
    root = np.random.default_rng(seed).normal(size=(3, 3))
    uncertainty = Uncertainty(("slope", "c", "a,c"), root @ root.T)
    fitted = MODEL.with_estimates(
        {"slope": np.float64(slope)}, {"c": sd}, {("a", "c"): rho}, uncertainty, seen
    )
    again = parse_model(fitted.to_text())
    assert again == fitted
    assert again.to_text() == fitted.to_text()
    assert again.parameters[0].prior == MODEL.parameters[0].prior


def test_format_1_stays_readable():
    model = read_model(Path(__file__).with_name("format_1.kin"))
    assert model.uncertainty.names == ("cl", "eta_cl", "eta_cl,eta_v")
    np.testing.assert_array_equal(model.uncertainty.covariance[0], [0.04, 0.001, -2e-05])
    assert model.seen == {"WT": (54.6, 86.4), 'Site "A"': ("north", "south")}
    assert model.with_fixed(["eta_cl"]).uncertainty.names == ("cl", "eta_cl,eta_v")


def test_a_refit_replaces_what_the_last_fit_left():
    refitted = read_model(Path(__file__).with_name("format_1.kin")).with_estimates({}, {}, {})
    assert refitted.to_text().endswith("lognormal(sd=sd)\n")
    assert parse_model(refitted.to_text()) == refitted
