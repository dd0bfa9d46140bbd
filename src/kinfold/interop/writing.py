"""Picks the definitions that a model needs from a `Program`, tidies them and names them."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from kinfold.interop.algebra import ONE, ZERO, name, substituted
from kinfold.interop.conditions import Levels, pruned
from kinfold.interop.names import Names
from kinfold.interop.sequence import Program
from kinfold.model.printing import number_text
from kinfold.model.trees import Expression
from kinfold.text import printable

Key = TypeVar("Key")
# The expressions that the model's lines hold, by kind and owner: ("lag", "depot"), ("sd", "Y").
Roots = dict[tuple[str, str], Expression]

# Past this many nodes, a formula keeps its own line.
_LONGEST_INLINED = 400
_WIDTH = 110
# With the value, if any, at which each changes nothing.
_MODIFIERS = {"lag": ZERO, "bioavailability": ONE, "duration": None, "rate": None}


@dataclass(frozen=True)
class Written(Generic[Key]):
    # In the order of the source.
    definitions: dict[str, Expression]
    roots: dict[Key, Expression]

    @property
    def names(self) -> set[str]:
        """All that are read."""
        return {word for each in (*self.definitions.values(), *self.roots.values()) for word in each.names}

    @property
    def lines(self) -> list[str]:
        return [assignment(word, formula) for word, formula in self.definitions.items()]


def written(
    program: Program, roots: Mapping[Key, Expression], names: Names, levels: Levels | None = None
) -> Written[Key]:
    """`roots` are what the model's other lines hold. Each gap that they need joins the program's refusals."""
    found = tidied(program, roots, levels or {})
    program.refusals.found += [program.gaps[word] for word in found.names if word in program.gaps]
    variables = {word: program.versions[word].variable for word in found.definitions}
    left, final = Counter(variables.values()), {}
    counts = dict(left)
    for word, variable in variables.items():
        left[variable] -= 1
        wish = f"{variable}_{counts[variable] - left[variable]}" if left[variable] else variable
        final[word] = name(names.take(wish))
    return Written(
        {final[word].word: each.substituted(final) for word, each in found.definitions.items()},
        {key: each.substituted(final) for key, each in found.roots.items()},
    )


def tidied(program: Program, roots: Mapping[Key, Expression], levels: Levels) -> Written[Key]:
    """Under the versions' names. One that only leads to its variable's next version is written there."""
    needed = program.behind(roots.values())
    formulas = [*roots.values(), *(program.versions[word].expression for word in needed)]
    uses = Counter(node.word for each in formulas for node in each.walk() if node.kind == "name")
    kept: dict[str, Expression] = {}
    for word in needed:
        variable, formula, _ = program.versions[word]
        earlier = {
            each: kept[each]
            for each in formula.names
            if each in kept and program.versions[each].variable == variable
            if (size := len(list(kept[each].walk()))) == 1 or (uses[each] == 1 and size < _LONGEST_INLINED)
        }
        kept[word] = pruned(substituted(formula, earlier), levels)
    # An element such as DADT(1) says no more than the line that holds it.
    elements = {
        word: kept[word] for word in kept if "(" in program.versions[word].variable and uses[word] == 1
    }
    tidy = {key: elements.get(each.word) or pruned(each, levels) for key, each in roots.items()}
    live = {word for each in tidy.values() for word in each.names}
    for word in reversed(kept):
        if word in live:
            live.update(kept[word].names)
    return Written({word: each for word, each in kept.items() if word in live}, tidy)


def comment_lines(remarks: Iterable[str]) -> list[str]:
    return [
        f"# {line}"
        for remark in remarks
        for line in textwrap.wrap(printable(remark)[:2000], _WIDTH - 2, subsequent_indent="  ")
    ]


def system_lines(roots: Roots, default: str | None = None) -> Iterator[str]:
    """The states, their doses, flows and derivatives. `default` takes the doses without a CMT."""
    states = {owner: formula for (kind, owner), formula in roots.items() if kind == "state"}
    for position, (state, initial) in enumerate(states.items()):
        line = f"state {state}" if initial == ZERO else assignment(f"state {state}", initial)
        yield line + " holds default" * (state == default and position > 0)
    for state in states:
        given = (kind for kind, idle in _MODIFIERS.items() if roots.get((kind, state), idle) != idle)
        if modifiers := ", ".join(f"{kind}={roots[kind, state].to_text()}" for kind in given):
            yield f"dose {state} : {modifiers}"
    moving = [(kind, owner, formula) for (kind, owner), formula in roots.items() if formula != ZERO]
    yield from (f"flow {owner} : {x.to_text()}" for kind, owner, x in moving if kind == "flow")
    yield from (assignment(f"{owner}'", x) for kind, owner, x in moving if kind == "derivative")


def assignment(left: str, formula: Expression) -> str:
    """A long chain of choices gets a line for each."""
    if len(line := f"{left} = {formula.to_text()}") <= _WIDTH or formula.word != "if":
        return line
    choices = []
    while formula.kind == "operator" and formula.word == "if":
        condition, then, formula = formula.operands
        choices.append(f"if {condition.to_text()} then {then.to_text()}")
    return f"{left} = (\n  " + "\n  else ".join([*choices, formula.to_text()]) + "\n)"


def rounded(value: float) -> str:
    """Without the last bits, which would turn the variance 0.09 into 0.08999999999999998."""
    return number_text(float(f"{value:.15g}"))
