import random

import pytest

from kinfold.interop.algebra import apply, name, number
from kinfold.interop.names import Names
from kinfold.interop.noise import split
from kinfold.interop.refusals import Refusals, Untranslatable
from kinfold.interop.sequence import Assign, Branch, Program
from kinfold.interop.writing import written
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import parse_expression as parsed

INPUTS = {word: name(word) for word in ("a", "b", "e1", "e2")}


def value(node, values):
    if node.kind != "operator":
        return node.number if node.kind == "number" else values[node.word]
    x = [value(each, values) for each in node.operands]
    if node.word == "if":
        return x[1] if x[0] else x[2]
    if len(x) == 1:
        return not x[0] if node.word == "not" else -x[0]
    a, b = x
    plain = {"+": a + b, "-": a - b, "*": a * b, "and": bool(a and b), "or": bool(a or b)}
    return plain[node.word] if node.word in plain else COMPARISONS[node.word](a, b)


def stepped(statements, values):
    for each in statements:
        if isinstance(each, Assign):
            values[each.name] = value(each.expression, values)
        else:
            stepped(each.then if value(each.condition, values) else each.otherwise, values)
    return values


def random_code(rng, depth):
    def atom():
        return name(rng.choice("abxy")) if rng.random() < 0.6 else number(rng.randint(-1, 2))

    def test():
        return apply(rng.choice(list(COMPARISONS)), atom(), atom())

    return [
        Branch(
            apply(rng.choice(["and", "or"]), test(), test()) if rng.random() < 0.3 else test(),
            random_code(rng, depth - 1),
            random_code(rng, depth - 1),
            1,
        )
        if depth and rng.random() < 0.5
        else Assign(rng.choice("xy"), apply(rng.choice("+-*"), atom(), atom()), 1)
        for _ in range(rng.randint(0, 3))
    ]


def translated(code, levels=None):
    program = Program(Refusals("m"))
    found = written(program, {"x": program.run(code, INPUTS)["x"]}, Names(INPUTS), levels)
    program.refusals.raise_any()
    return found


def test_definitions_give_what_running_the_code_gives():
    rng = random.Random(1)
    for _ in range(300):
        code = [Assign("x", name("a"), 1), Assign("y", number(2), 1), *random_code(rng, 3)]
        found = translated(code)
        for _ in range(6):
            values = {"a": rng.randint(-2, 4) / 2, "b": rng.randint(-1, 2)}
            expected = stepped(code, dict(values))["x"]
            for word, formula in found.definitions.items():
                values[word] = value(formula, values)
            assert value(found.roots["x"], values) == expected


def cases(*conditions):
    return [
        Branch(parsed(c), [Assign("x", number(k + 2), k + 1)], [], k + 1) for k, c in enumerate(conditions)
    ]


def test_separate_conditions_may_cover_every_case():
    assert translated(cases("a < 3", "3 <= a")).lines == ["x = if 3 <= a then 3 else 2"]
    assert translated(cases("a == 0", "a == 1"), {"a": [0, 1]}).lines == ["x = if a == 1 then 3 else 2"]


def test_a_case_left_out_is_refused_with_its_line():
    with pytest.raises(Untranslatable, match=r"line 1: .* \(x\)"):
        translated(cases("a < 3", "a > 3"))


def test_what_is_unused_is_not_refused():
    assert translated([Assign("y", name("unknown"), 1), Assign("x", name("a"), 2)]).lines == ["x = a"]


@pytest.mark.parametrize(
    ("observation", "sd", "exact"),
    [
        ("a + a * e1 + e2", "sqrt((a * s)^2 + r^2)", True),
        ("a * exp(e1)", "abs(a * s)", False),
        ("a + e2", "r", True),
    ],
)
def test_errors_are_split_off(observation, sd, exact):
    found = split(
        Program(Refusals("m")), parsed(observation), {"e1": name("s"), "e2": name("r")}, {}, "rs", 1
    )
    assert (found.prediction.to_text(), found.sd.to_text(), found.exact) == ("a", sd, exact)


def test_names_are_safe_and_given_once():
    names = Names()
    assert [names.take(each) for each in ("t", "eta.cl", "eta_cl", "1st")] == [
        "t_2",
        "eta_cl",
        "eta_cl_2",
        "x1st",
    ]
