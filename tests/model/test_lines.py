from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinfold.catalog import model_path
from kinfold.model import parse_model, read_model
from kinfold.model.lines import Expression, lines_of, parse_expression

SAMPLE = Path(__file__).with_name("format_1_generated.kin")


@pytest.mark.parametrize("path", [SAMPLE, SAMPLE.with_name("format_1.kin"), model_path("mavoglurant")])
def test_the_lines_make_the_same_model(path):
    model = read_model(path)
    model = model.with_values({model.parameters[0].name: 1.25, model.effects[0].name: 0})
    again = parse_model("\n".join(line.text for line in lines_of(model)))
    assert again == replace(model, uncertainty=None, seen={})


def test_lines_say_what_they_declare_and_read():
    lines = lines_of(read_model(SAMPLE))
    named = {(line.kind, line.name): line for line in lines}
    assert named["param", "kb_gut"].text == "param kb_gut = 4.2 > 0 ~ lognormal(median=3.33, cv=0.3) fixed"
    assert named["random", "eta_cl"].uses == ("clint",)
    assert named["order", "kb_heart,kb_gut,kb_liver"].uses == ("kb_heart", "kb_gut", "kb_liver")
    assert named["derivative", "liver"].formula == "-clint * liver / volume"
    assert named["dose", "depot"].arguments["lag"] == Expression("number", number=10, unit="min")
    assert named["observe", "conc"].uses == ("vein", "volume")
    (flow,) = (line for line in lines if line.source == "gut")
    assert (flow.target, flow.formula) == ("liver", "q_out_gut * gut / (kb_gut * volume)")


@pytest.mark.usefixtures("modules")
def test_a_use_line_can_stand_for_its_expansion_without_losing_a_value():
    text = f"{SAMPLE.read_text()}use depot(name=oral,\n into=liver)  # by mouth\nuse body(weight=3 [kg])"
    model = parse_model(text).with_values({"k_oral": 7})
    lines = lines_of(model)
    assert parse_model("\n".join(line.text for line in lines)).equations == model.equations
    assert parse_model("\n".join(dict.fromkeys(line.module or line.text for line in lines))) == model


def operators(operands):
    def applied(words, count):
        return st.builds(
            Expression, st.just("operator"), st.sampled_from(words), st.tuples(*[operands] * count)
        )

    binary = applied(["+", "-", "*", "/", "^", "<", "==", "and", "or"], 2)
    return binary | applied(["-", "not"], 1) | applied(["if"], 3)


leaves = st.sampled_from(
    ["a", "1e-07", "2 [mg*h/L]", "3 [1]", "4 [10^9/L]", '"x"', "last_dose(a)", "min(a, 1)"]
)


@given(st.recursive(leaves.map(parse_expression), operators, max_leaves=8))
def test_a_printed_tree_reads_back(tree):
    assert parse_expression(tree.to_text()) == tree


def test_printing_leaves_out_needless_brackets_and_substitution_adds_needed_ones():
    assert parse_expression("((a * b)) + (c^(-d)) - (e - f)").to_text() == "a * b + c^-d - (e - f)"
    assert parse_expression("a / b").substituted({"b": parse_expression("c * d")}).to_text() == "a / (c * d)"
    long = " + ".join(["a"] * 2000)
    assert parse_expression(long).to_text() == long
