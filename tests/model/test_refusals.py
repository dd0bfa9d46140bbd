import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinfold.catalog import model_path
from kinfold.errors import InputError
from kinfold.model import parse_model, read_model
from tests.model.support import refusal, value_of

BASE = """param clearance = 2
random p ~ normal(sd=1)
random q ~ normal(sd=1)
state central
observe y = central ~ normal(sd=1)
"""


def test_an_error_shows_the_place_and_the_nearest_name():
    assert refusal(BASE + "x = 2 * clearence") == (
        "m.kin, line 6, column 9: 'clearence' is not defined. Did you mean 'clearance'?\n"
        "    x = 2 * clearence\n"
        "            ^"
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("parm x = 1", "Did you mean 'param'"),
        ("param x = 1 fixd", "Did you mean 'fixed'"),
        ("x = (1 +", "never closed"),
        ("x = 2**3", "with ^"),
        ("x = 0 < p < 1", "joined with 'and'"),
        ("x = sqr(2)", "Did you mean 'sqrt'"),
        ("x = exp(1, 2)", "one argument"),
        ("x = 1e999", "too large"),
        ("x = log(0)", "no finite result"),
        ("x = p / 0", "divides by 0"),
        ("x = z\nz = x", "cycle"),
        ("central = 1", "assigned twice"),
        ("t = 1", "stands for the time"),
        ("observe y ~ normal(sd=2)", "observed twice"),
        ("observe z ~ normal(sd=2)", "not defined"),
        ("observe p ~ student(df=3)", "needs 'scale='"),
        ("observe p ~ normal(var=3)", "takes sd"),
        ("observe p ~ normal(sd=-1)", "negative"),
        ("flow centrl -> out : 1", "Did you mean 'central'"),
        ("flow central -> central : 1", "itself"),
        ("x = last_dose(p)", "not a state"),
        ("state s = y", "depends on the state central"),
        ("dose central : lag=y", "depends on the state central"),
        ("dose central : lag=1\ndose central : lag=2", "second time"),
        ("param x = 0 > 0", "above 0"),
        ("param x = 1 in 0 .. 1", "on one of its bounds"),
        ("param x = 1 ~ normal(mean=1, sd=0)", "above 0"),
        ("random r ~ normal(sd=0)", "make it fixed"),
        ("random r ~ normal(var=-1)", "not negative"),
        ("random r ~ normal(sd=clearance)", "Only a number"),
        ("random r ~ normal(sd=1) per OCC\ncorrelation p, r = 0.1", "cannot be correlated"),
        ("correlation p, q = 1", "between -1 and 1"),
        ("covariance p, q = 2", "not positive definite"),
        ("correlation p, q = 0.1\ncovariance q, p = 0.1", "linked twice"),
        ("covariate WT\ncovariate wt", "without regard to case"),
        ("covariate SEX in {0, 1} between linear", "cannot be interpolated"),
        ("covariate SEX in {0, 1}\nx = SEX == 2", "not a level"),
        ('covariate F in {"a", "b"}\nx = F == 1', "not a level"),
        ('covariate F in {"a", "b"}\nx = 2 * F', "holds text"),
        ("covariate WT range 9 .. 1", "lower end comes first"),
        ("time [kg]", "not a unit of time"),
        ("uncertainty clearence : 1", "Did you mean 'clearance'"),
        ("uncertainty p : 1\nuncertainty q : 1", "as many numbers"),
        ("uncertainty p : 1\nuncertainty q : 2, 1", "not a covariance matrix"),
        ("a later $yntax\nformat 2", "Upgrade kinfold"),
    ],
)
def test_mistakes_are_explained(lines, cause):
    message = refusal(BASE + lines)
    assert cause in message
    assert message.startswith(("m.kin, line 6, column", "m.kin, line 7, column"))


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param("#" * 1_000_001, id="file"),
        pytest.param("x = " + "(" * 5000 + "1" + ")" * 5000, id="brackets"),
        pytest.param("x = " + "-" * 100_000 + "1", id="signs"),
        pytest.param("x = " + "p^" * 100_000 + "1", id="powers"),
        pytest.param("".join(f"state s{i}\n" for i in range(200)), id="states"),
        pytest.param("x = 1\n" * 10_001, id="statements"),
        pytest.param("a0 = 2 [L]\n" + "".join(f"a{i + 1} = a{i} * a{i}\n" for i in range(90)), id="unit"),
    ],
)
def test_limits_are_stated_when_passed(lines):
    message = refusal(BASE + lines)
    assert "limit" in message
    assert len(message) < 600


def test_long_chains_neither_recurse_nor_explode():
    chain = "".join(f"a{i} = (a{i + 1} + a{i + 1}) / 2\n" for i in range(2000))
    assert value_of(f"{BASE}{chain}a2000 = {' + '.join(['clearance'] * 2000)}", "a0") == 4000


def test_unreadable_files_are_input_errors(tmp_path):
    (tmp_path / "latin.kin").write_bytes(b"param a = 1\n# \xb5g\n")
    (tmp_path / "empty.kin").touch()
    causes = {"latin.kin": "line 2, column 3.*UTF-8", "empty.kin": "observe", "none.kin": "read", ".": "read"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_model(tmp_path / name)


WORDS = model_path("mavoglurant").read_text("utf-8").split(" ")
STRAYS = ["", "0", "-", '"a"', "[%]", "[1]", "1e308", "\n", "t", "out", "fixed", "if", "{", ",", "\0"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(WORDS) - 1), st.sampled_from(WORDS + STRAYS)), max_size=3))
def test_a_damaged_model_is_read_or_refused(changes):
    words = dict(enumerate(WORDS)) | dict(changes)
    with contextlib.suppress(InputError):
        parse_model(" ".join(words.values()))
