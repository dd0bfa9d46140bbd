import contextlib
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kinfold.errors import InputError
from kinfold.model import Module, extend_model, parse_model, read_model
from tests.model.support import node_values, refusal, value_of

pytestmark = pytest.mark.usefixtures("modules")

SAMPLE = Path(__file__).with_name("format_1_generated.kin")
REST = """
table organs
  organ\tdrains\tkb\tunit
  heart\tvein\t-3\t"mg/L"
  gut\tliver\t2\t"g/L"
  spleen\tliver\t5\t"g/L"
end
time [h]
covariate WT [g]
state central [mg]
observe y [mg] = central ~ lognormal(sd=0.1)
"""


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("x = sum({kb}^2 for organs)", 38),
        ("x = sum({kb} [L] ^ 2 for organs where organ == heart)", 9),
        ("x = 2 * sum(1 - {kb} for organs where drains == liver)", -10),
        ("x = sum({kb} for organs where kb > 0 and organ != gut or organ == heart)", 2),
        ("x = sum({kb} for organs where kb > 9)", 0),
        ("x = sum(if {a} > 1 then 1 else 10 for a in 1, 2)", 11),
        ("x = sum(sum({a} * {b} for b in 1, {a}) for a in 2, -3)", 12),
        ("x [mg/L] = sum({kb} [{unit}] for organs)", 6997),
        ("x = sum({kb}  # a comment (\n for organs\n where kb == 2.0)", 2),
        ("for organs\n param p_{organ} = {kb} in {kb} .. 9 fixed\nend\nx = p_heart", -3),
        ("for a in p, q\n for b in 1, 2\n  {a}{b} = {b}\n end\nend\nx = p1 + q2", 3),
        ("for o in liver\n x = sum({kb} for organs where drains == {o})\nend", 7),
        ("for a in 0\n covariate S in {{a}, 1}\nend\nx = S", 1),
        ("use body(weight=WT + 1 [kg], scale=-2)\nx = v_liver", 1000 * 0.025 * 1.001 * 4 / 1.04),
        ("use body(weight=1 [kg], scale=1 + 2)\n_size = 1\nx = v_heart", 45 / 1.03),
        ("x = sum({density} for tissues)\nuse densities\nuse body(weight=WT)", 2.07),
    ],
)
def test_what_is_written_out_means_what_it_says(lines, expected):
    assert value_of(lines + REST) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "for organs\n param p_{organ} = {kb} > 0\nend",
            "line 2, column 8 (for organ = heart): p_heart is -3",
        ),
        ("for organs\n a_{organ} = {kb} + nope\nend", "line 2, column 21 (for organ = "),
        ("x = sum(q_{organ} for organs)\nq_heart = 1", "line 1, column 9 (for organ = gut): 'q_gut' is not"),
        ("for organs\n a_{orgn} = 1\nend", "column 4 (for organ = heart): No loop around this line has"),
        ("for organs\n a = b_{kb}\nend", "-3, which cannot be part of a name"),
        ("for organs\n a = 1\nend", "(for organ = gut): 'a' is assigned twice"),
        ("for organ\nend", "Did you mean 'organs'"),
        ("for o in organs\nend", "write: for organs"),
        ("for organs where drains == livr\nend", "column 28: No row has 'livr'"),
        ("for organs where drain == liver\nend", "no column 'drain'"),
        ("for organs where drains = liver\nend", "A condition compares"),
        ("for organs where drains < 3\nend", "Only numbers"),
        ("for organs", "Is an 'end' missing"),
        ("end", "closes a table"),
        ("x = sum(1, 2)", "A sum runs over"),
        ("table u\n a b\n 1 2,5\nend", "line 3, column 2: The table has 2 columns, but this row has 3"),
        ("table u\n a\n 1+2\nend", "A cell is one name"),
        ("table u\n a a\n 1 2\nend", "name of its own"),
        ("for a in 1\n value p = 1\nend\nparam p = 2", "cannot stand in a loop"),
        ("use bod", "Did you mean 'body'"),
        ("use ../body", "name of a bundled module"),
        ("use body", "body needs 'weight='"),
        ("use body(wieght=WT)", "Did you mean 'weight'"),
        ("use body(WT)", "name=value"),
        ("use body(weight=WT) * (2)", "Nothing may follow"),
        ("use body(weight=2 [L])", "column 17: The argument weight of body is in [L], but must be in [kg]"),
        ("use body(weight=70)", "Give the number a unit"),
        ("use body(weight=WT, scale=2 * nope)", "column 31: 'nope' is not defined"),
        ("use body(weight=WT, scale=2 [h])", "line 1, column 5 (for organ = heart; in module body, line 14)"),
        (
            "v_heart = 1\nuse body(weight=WT)",
            "line 1, column 1: 'v_heart' is assigned twice. Module body has",
        ),
        (
            "use body(weight=WT)\nv_heart = 1",
            "line 2, column 1: 'v_heart' is assigned twice. Module body has",
        ),
        ("table tissues\n a\n 1\nend\nuse densities", "line 1, column 7: Module densities has a table"),
        ("use depot(name=gut, into=nowhere)", "column 26: 'nowhere' is not a state"),
        ("use endless(x=1)", "nested past the limit"),
        ("for a in 0 1 2 3 4 5 6 7 8 9\n" * 9 + "end\n" * 9, "limited to 200,000 rounds"),
        ("for a in 1\n" * 99 + "end\n" * 99, "nested past the limit"),
        ("x = " + "sum(" * 50 + "1" + " for a in 1)" * 50, "nested past the limit"),
        (f"for a in {'1 ' * 3000}\n x = {'y' * 9000}\nend", "2,000,000 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_errors_point_at_what_the_user_wrote(lines, message):
    assert message in refusal(lines + REST)


def test_modules_are_listed_and_keep_their_workings_to_themselves():
    model = parse_model("use body(weight=WT)" + REST)
    assert model.modules == (
        Module("body", {"weight": "WT"}, {"scale": "1"}, ("A handbook",), ("Volumes are assumed.",)),
        Module("densities", {}, {}),
    )
    assert model.conversions == (
        "Line 1: the argument weight of body is converted from [g] to [kg] (divided by 1000).",
    )
    assert not [name for name in model.nodes_by_name if name.startswith("_")]


def test_each_use_of_a_module_has_its_own_private_names():
    model = parse_model("for d in a, b\n use depot(name={d}, into=central)\nend" + REST)
    assert node_values(model, a=1, b=10, k_b=3)[model.equations.derivatives[2]] == 32


def test_an_error_in_added_lines_names_their_file_and_line(tmp_path):
    (path := tmp_path / "more.txt").write_text("\nprior nope ~ halfnormal(sd=1)")
    with pytest.raises(InputError, match=r"more.txt, line 2, column 7"):
        extend_model(read_model(SAMPLE), path)


def test_the_format_1_sample_stays_readable():
    model = read_model(SAMPLE)
    assert model.to_text() == SAMPLE.read_text()
    assert [(p.name, p.value, p.fixed) for p in model.parameters[2:4]] == [
        ("kb_heart", 3.07, False),
        ("kb_gut", 4.2, True),
    ]
    assert model.effect_covariance()[0, 1] == pytest.approx(0.3 * 0.2 * 0.25)
    assert [each.position for each in model.needs.compartments] == [1, 1, 2, 16, 3, 17, 18, 19]


def test_an_edit_keeps_the_loop_and_adds_only_what_changed():
    text = read_model(SAMPLE).with_values({"kb_heart": 2, "kb_gut": 3}).to_text()
    assert text == SAMPLE.read_text().replace("4.2 fixed", "3 fixed") + "value kb_heart = 2\n"


@pytest.mark.parametrize("name", ["eta_heart", "eta_gut", "eta_liver"])
def test_a_looped_effect_can_be_switched_off_and_on(name):
    off = read_model(SAMPLE).with_estimates({}, {}, {("eta_gut", "eta_liver"): 0.2}).with_values({name: 0})
    assert parse_model(off.to_text()) == off
    revived = off.with_values({name: 0.5})
    np.testing.assert_array_equal(
        parse_model(revived.to_text()).effect_covariance(), revived.effect_covariance()
    )


@given(st.floats(-5, 40))
def test_interpolate_agrees_with_numpy(age):
    model = read_model(SAMPLE)
    volume = node_values(model, AGE=age)[model.nodes_by_name["volume"]]
    assert model.units_by_name["volume"] == "mL"
    assert volume == pytest.approx(np.interp(age, [0, 1, 20], [300, 1000, 5000]))


def test_interpolate_does_not_hide_a_missing_value():
    assert math.isnan(value_of("x = interpolate(WT, 0, 1, 1 [g], 2, 2 [g], 3)" + REST, WT=math.nan))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("WT, 0, 1", "two or more points"),
        ("WT, 1 [kg], 1, 1000 [g], 2", "above the one before"),
        ("WT, 0, 1, WT, 2", "must be numbers"),
        ("WT, 0, 1, 70, 2", "Give the number a unit"),
        ("WT, 0, 1 [L], 1 [g], 2 [h]", "A value of interpolate is in [h]"),
    ],
)
def test_interpolate_refuses(arguments, cause):
    assert cause in refusal(f"x = interpolate({arguments}){REST}")


WHOLE = SAMPLE.read_text() + "use depot(name=oral, into=liver, start=3)\n"


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(WHOLE)), st.integers(0, 8), st.sampled_from(["", *'(){}[]",\n#-', " for ", "sum("]))
def test_a_damaged_text_is_read_or_refused(start, length, insert):
    with contextlib.suppress(InputError):
        parse_model(WHOLE[:start] + insert + WHOLE[start + length :])
