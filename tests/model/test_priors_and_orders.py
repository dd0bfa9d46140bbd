import math

import pytest

from kinfold.errors import InputError
from kinfold.model import BlockPrior, Prior, parse_model
from tests.model.support import node_values, refusal

BASE = """time [h]
param k = 2 [1/h] > 0
param slow = 12 [1/day] > 0
param v = 3 [L] > 0 ~ lognormal(median=3, cv=1)
random a ~ normal(sd=0.3) on k
random b ~ normal(sd=0.2) per OCC on k fixed
random c ~ normal(sd=0.1)
random d ~ normal(sd=0.1)
state x [mg]
twice = 2 * k
level = x / v
flow x -> out : k * x
observe y [mg] = x ~ lognormal(sd=0.1)
"""


def same_after_printing(model):
    again = parse_model(model.to_text())
    assert again == model and again.to_text() == model.to_text()


def test_a_prior_line_reaches_its_name_and_survives_an_edit():
    model = parse_model(f"{BASE}prior k ~ loguniform(low=24 [1/day], high=9)\nprior a ~ halfnormal(sd=0.5)")
    assert model.parameters[0].prior == Prior("loguniform", {"low": 1, "high": 9})
    assert model.effects[0].prior == Prior("halfnormal", {"sd": 0.5})
    same_after_printing(model.with_values({"k": 3, "a": 1, "b": 2}))


def test_a_block_prior_links_its_effects():
    model = parse_model(f"{BASE}prior a, c, d ~ lkj(shape=2)")
    assert model.blocks == ((0, 2, 3), (1,)) and len(model.linked_pairs) == 3
    fixed = model.with_fixed("d,a")
    assert [(link.name, link.value, link.fixed) for link in fixed.correlations] == [("a,d", 0, True)]
    same_after_printing(fixed.with_estimates({}, {}, {("c", "d"): 0.5}))
    with pytest.raises(InputError, match="whole block"):
        parse_model(f"{BASE}prior a, c ~ lkj(shape=2)").with_estimates({}, {}, {("c", "d"): 0.5})


@pytest.mark.parametrize(
    ("prior", "left"),
    [("lkj(shape=2)", {"shape": 2.5}), ("inverse_wishart(df=4, scale=1)", {"df": 3, "scale": 1})],
)
def test_an_effect_that_is_switched_off_leaves_the_others_their_marginal_prior(prior, left):
    model = parse_model(f"{BASE}prior a, c, d ~ {prior}")
    off = model.with_values({"c": 0})
    assert off.block_priors == (BlockPrior(("a", "d"), prior.partition("(")[0], left),)
    assert off.blocks == ((0, 3), (1,), (2,))
    same_after_printing(off)
    same_after_printing(off.with_values({"c": 1}))


def test_effects_on_a_parameter_act_wherever_it_is_used():
    model = parse_model(f"{BASE}order twice > k > slow")
    values, k = node_values(model, a=0.5, b=0.25), 2 * math.exp(0.75)
    assert values[model.nodes_by_name["k"]] == pytest.approx(k)
    assert values[model.equations.derivatives[0]] == pytest.approx(-k)
    assert [(each.smaller, each.larger, values[each.ratio]) for each in model.orders] == [
        ("k", "twice", pytest.approx(2)),
        ("slow", "k", pytest.approx(k / 0.5)),
    ]


def test_a_value_line_replaces_the_number_and_takes_later_edits():
    model = parse_model(f"{BASE}covariance a, c = 0.01\nvalue k = 5  # tuned\nvalue c, a = 0.02 fixed")
    assert model.parameters[0].value == 5 and model.effect_covariance()[0, 2] == 0.02
    edited = model.with_values({"k": 6})
    assert "param k = 2" in edited.to_text() and "value k = 6  # tuned" in edited.to_text()
    same_after_printing(edited)
    same_after_printing(model.with_values({"a": 0}))


def test_the_new_words_are_still_names():
    words = ["prior", "order", "value", "on", "at", "holds", "table", "for", "end", "use", "sum", "where"]
    model = parse_model(BASE + "".join(f"{word} = 1\nuses_{word} = {word} + {word}\n" for word in words))
    assert set(words) < set(model.nodes_by_name)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("prior v ~ halfnormal(sd=1)", "line 14, column 7: v has a prior already"),
        ("prior twice ~ halfnormal(sd=1)", "not a param or a random effect"),
        ("prior a, c ~ halfnormal(sd=1)", "on one name"),
        ("prior a ~ uniform(low=-2, high=-1)", "above 0"),
        ("prior a ~ lkj(shape=1)", "two or more"),
        ("prior a, c ~ lkj(shape=0)", "shape must be above 0"),
        ("prior a, a ~ lkj(shape=1)", "already"),
        ("prior a, b ~ lkj(shape=1)", "per OCC"),
        ("prior a, k ~ lkj(shape=1)", "not a random effect"),
        ("prior a, c ~ inverse_wishart(df=1, scale=1)", "df must be above 1"),
        ("prior a ~ inverse_wishart(df=1, scale=1)\nprior a ~ halfnormal(sd=1)", "gives it another"),
        ("prior a, c ~ lkj(shape=1)\ncorrelation d, c = 0.1", "leaves out d"),
        ("order k < v", "units do not agree"),
        ("order k < level", "depends on a state"),
        ("order k < a", "not a param or a definition"),
        ("order k < slow < twice\norder k > twice", "line 15, column 11: The orders contradict"),
        ("order k < k", "contradict"),
        ("random e ~ normal(sd=1) on twice", "column 28: 'twice' is not a param"),
        ("value k = -1", "above 0"),
        ("value twice = 1", "No param"),
        ("value k = 1\nvalue k = 2", "already"),
        ("state z [mg] holds X", "already goes to the state x"),
        ("state z [mg] holds p, p", "held twice"),
        ("state z [mg] at 1 holds p=1", "already that of z"),
        ("state z [mg] at 2", "No state has position 1"),
        ("state z [mg] at 1.5", "whole number"),
    ],
)
def test_refusals(lines, cause):
    assert cause in refusal(BASE + lines)
