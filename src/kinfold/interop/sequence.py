"""Code that runs from top to bottom, with reassignment and IF blocks, as definitions that are assigned once.

Each assignment makes a new version of its variable, named `CL#7`. What has no translation is a name too,
`?3`, and is reported only if something that the model needs comes to read it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kinfold.interop.algebra import ONE, ZERO, apply, mapped, name
from kinfold.interop.refusals import Refusal, Refusals
from kinfold.model.trees import Expression

# What each of the source's names holds: a number, a version, or anything in the names of the `.kin` file.
Scope = Mapping[str, Expression]
# What a variable holds where nothing has set it, from its name and the line.
Unset = Callable[[str, int], Expression]

_LARGEST = 5_000


@dataclass(frozen=True)
class Assign:
    name: str
    expression: Expression
    line: int


@dataclass(frozen=True)
class Branch:
    """An ELSE IF is a `Branch` in `otherwise`."""

    condition: Expression
    then: Sequence["Statement"]
    otherwise: Sequence["Statement"]
    line: int


Statement = Assign | Branch


def flattened(statements: Sequence[Statement]) -> Iterator[Statement]:
    for each in statements:
        yield each
        if isinstance(each, Branch):
            yield from flattened([*each.then, *each.otherwise])


def assignments(statements: Sequence[Statement]) -> list[Assign]:
    return [each for each in flattened(statements) if isinstance(each, Assign)]


def reads(statement: Statement) -> tuple[str, ...]:
    return (statement.expression if isinstance(statement, Assign) else statement.condition).names


class Version(NamedTuple):
    variable: str
    expression: Expression
    line: int


class Program:
    """The versions made so far, each after those that it reads."""

    def __init__(self, refusals: Refusals) -> None:
        self.refusals = refusals
        self.versions: dict[str, Version] = {}
        self.gaps: dict[str, Refusal] = {}
        self._gap_names: dict[Refusal, str] = {}
        self._made: dict[tuple[str, Expression], Expression] = {}
        self._inputs: dict[str, frozenset[str]] = {}

    def gap(self, line: int, construct: str, detail: str = "") -> Expression:
        """Stands for something without a translation, which does no harm while it is unused."""
        refusal = Refusal(line, construct, detail)
        word = self._gap_names.setdefault(refusal, f"?{len(self.gaps)}")
        self.gaps[word] = refusal
        return name(word)

    def define(self, variable: str, expression: Expression, line: int = 0) -> Expression:
        """A version. The same formula for the same variable is the same one, however often it is run."""
        # Switches stay visible, so that the terms which they turn off disappear.
        if expression in (ZERO, ONE):
            return expression
        if (variable, expression) not in self._made:
            word = f"{variable}#{len(self.versions)}"
            self._inputs[word] = self.inputs(expression)
            self.versions[word] = Version(variable, expression, line)
            self._made[variable, expression] = name(word)
        return self._made[variable, expression]

    def read(self, expression: Expression, scope: Scope, line: int, unset: Unset | None = None) -> Expression:
        """From the source's names to what they hold."""
        missing = unset or self._unset
        return mapped(
            expression, lambda word: None if word in self.gaps else scope.get(word) or missing(word, line)
        )

    def run(
        self, statements: Iterable[Statement], scope: Scope, unset: Unset | None = None
    ) -> dict[str, Expression]:
        """The scope afterwards. With a name set to a number, only the branches for that number are run."""
        after, missing = dict(scope), unset or self._unset
        for each in statements:
            if isinstance(each, Assign):
                value = self.read(each.expression, after, each.line, unset)
                after[each.name] = self.define(each.name, value, each.line)
                continue
            condition = self.read(each.condition, after, each.line, unset)
            if (known := self.expanded(condition, ())).kind == "number":
                after = self.run(each.then if known.number else each.otherwise, after, unset)
                continue
            sides = [self.run(side, after, unset) for side in (each.then, each.otherwise)]
            for word in {**sides[0], **sides[1]}:
                then, otherwise = (side.get(word) or missing(word, each.line) for side in sides)
                merged = apply("if", condition, then, otherwise)
                after[word] = then if then == otherwise else self.define(word, merged, each.line)
        return after

    def inputs(self, expression: Expression) -> frozenset[str]:
        """The names behind it that are not versions: those of the `.kin` file, and gaps."""
        return frozenset().union(*(self._inputs.get(word, {word}) for word in expression.names))

    def expanded(self, expression: Expression, reading: Collection[str]) -> Expression:
        """With the formulas in place of the versions that rest on any name in `reading`, or on no name."""

        def formula(word: str) -> Expression | None:
            behind = self._inputs.get(word)
            if behind is None or (behind and behind.isdisjoint(reading)):
                return None
            if word not in done:
                variable, own, line = self.versions[word]
                done[word] = mapped(own, formula)
                # A formula that reads the one before it twice doubles with every line.
                if sum(1 for _ in done[word].walk()) > _LARGEST:
                    self.refusals.add(line, "a formula that is too long once written out", variable)
                    self.refusals.raise_any()
            return done[word]

        done: dict[str, Expression] = {}
        return mapped(expression, formula)

    def substituted(self, expression: Expression, values: Scope) -> Expression:
        """With other values for some inputs, and new versions of whatever rests on those."""
        new = dict(values)
        for word in self.behind([expression]):
            if not self._inputs[word].isdisjoint(values):
                variable, formula, line = self.versions[word]
                value = mapped(formula, new.get)
                new[word] = value if value.kind == "number" else self.define(variable, value, line)
        return mapped(expression, new.get)

    def behind(self, expressions: Iterable[Expression]) -> list[str]:
        """The versions that they need, in the order in which they were made."""
        needed = {word for each in expressions for word in each.names}
        for word in reversed(self.versions):
            if word in needed:
                needed.update(self.versions[word].expression.names)
        return [word for word in self.versions if word in needed]

    def _unset(self, variable: str, line: int) -> Expression:
        return self.gap(line, "a variable that may be read before it is set", variable)
