"""What the steps of one translation share."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

import numpy as np

from kinfold.arrays import Floats
from kinfold.interop.algebra import apply, either, number
from kinfold.interop.conditions import comparison
from kinfold.interop.names import Names
from kinfold.interop.nonmem.plans import SCORED, Plan
from kinfold.interop.nonmem.stream import Stream
from kinfold.interop.sequence import Program
from kinfold.model.trees import Expression

AT_SAMPLES = ("prediction", "sd")


@dataclass
class Work:
    stream: Stream
    program: Program
    plan: Plan
    names: Names
    # The inputs that come from the table.
    columns: set[str]
    # Those of $DATA's file, if it is there.
    data: dict[str, Floats] | None
    # Where the model does something else than NONMEM, or rests on an assumption.
    notes: list[str] = field(default_factory=list)
    # The only values that some covariates may take.
    levels: dict[str, list[float]] = field(default_factory=dict)

    def refuse(self, line: int, construct: str, detail: str = "") -> None:
        self.program.refusals.add(line, construct, detail)

    def in_full(self, expression: Expression) -> Expression:
        """Without versions."""
        return self.program.expanded(expression, self.program.inputs(expression))

    def is_data(self, expression: Expression) -> bool:
        return self.program.inputs(expression) <= self.columns

    def seen(self, column: str, *, scored: bool = False) -> list[float] | None:
        """The values that the data have."""
        if self.data is None or column not in self.data:
            return None
        values = self.data[column][self.data[SCORED] == 1] if scored else self.data[column]
        return [float(each) for each in np.unique(values[~np.isnan(values)])] or None

    def tested(
        self, expressions: Iterable[Expression], by: Container[str] = ("==", "!=")
    ) -> dict[str, list[float]]:
        """The columns that are compared behind the expressions, each with those numbers."""
        roots, versions = list(expressions), self.program.versions
        found: dict[str, set[float]] = {}
        for formula in (*roots, *(versions[word].expression for word in self.program.behind(roots))):
            for node in formula.walk():
                if node.kind == "operator" and node.word in by and self.is_data(node):
                    subject, _, value = comparison(self.in_full(node))
                    if subject.kind == "name":
                        found.setdefault(subject.word, set()).add(value)
        return {column: sorted(values) for column, values in found.items()}


def one_of(subject: Expression, values: Iterable[float]) -> Expression:
    return either(*(apply("==", subject, number(x)) for x in values))
