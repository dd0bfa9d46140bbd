"""A model as it was written: statements whose names are not resolved yet. Positions are character offsets."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kinfold.data.needs import CovariateNeed
from kinfold.model.declarations import Caveat, Correlation, Effect, Parameter, Seen
from kinfold.units import Unit

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
# The arguments of a `dose` line that gives one point of a release.
POINT = ("after", "released")
# The state that holds this name takes the doses without a CMT.
DEFAULT_PLACE = "default"


class Term(NamedTuple):
    """A value, or an operator or function applied to the `arity` values before it."""

    kind: Literal["number", "name", "text", "last_dose", "since_dose", "release_rate", "operator", "call"]
    word: str
    position: int
    arity: int = 0
    number: float = 0.0
    unit: Unit | None = None


# In postfix order, so that no walk over an expression is recursive.
Expression = list[Term]


class Name(NamedTuple):
    word: str
    position: int


class Span(NamedTuple):
    start: int
    stop: int


class Declared(NamedTuple):
    """A name that a statement brings in: a definition with its formula, a state with its initial value."""

    name: Name
    unit: str | None = None
    expression: Expression | None = None


class Flow(NamedTuple):
    source: Name
    target: Name
    expression: Expression


class Distribution(NamedTuple):
    name: Name
    arguments: dict[str, Expression]


class Place(NamedTuple):
    """A name by which CMT reaches `state`: its own, or one that it holds. With its position, if stated."""

    state: str
    name: Name
    number: int | None
    held: bool


class Override(NamedTuple):
    """A `value` line. The name of a correlation is "a,b"."""

    name: Name
    value: float
    fixed: bool
    span: Span


@dataclass
class Statements:
    """Each kind of statement, in the order of the text."""

    header: dict[str, str] = field(default_factory=dict)
    covariates: list[tuple[Name, CovariateNeed]] = field(default_factory=list)
    parameters: list[tuple[Name, Parameter]] = field(default_factory=list)
    effects: list[tuple[Name, Effect]] = field(default_factory=list)
    correlations: list[tuple[Name, Name, Correlation]] = field(default_factory=list)
    # Each effect that has an `on`, and the parameter after it.
    varied: list[tuple[Name, Name]] = field(default_factory=list)
    priors: list[tuple[list[Name], Distribution]] = field(default_factory=list)
    # The smaller, and the larger.
    orders: list[tuple[Name, Name]] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    definitions: list[Declared] = field(default_factory=list)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Of covariates and definitions.
    range_authors: dict[str, str] = field(default_factory=dict)
    states: list[Declared] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    inputs: list[Declared] = field(default_factory=list)
    # `x' = e` is held as a flow from the outside into x.
    flows: list[Flow] = field(default_factory=list)
    doses: list[tuple[Name, dict[str, Expression]]] = field(default_factory=list)
    endpoints: list[tuple[Declared, Distribution]] = field(default_factory=list)
    # Of endpoints, in g/mol.
    molar_masses: dict[str, float] = field(default_factory=dict)
    selectors: dict[str, tuple[str, float]] = field(default_factory=dict)
    caveats: list[tuple[Name, Span, Caveat]] = field(default_factory=list)
    uncertainty: list[tuple[Name, list[float]]] = field(default_factory=list)
    seen: dict[str, Seen] = field(default_factory=dict)
    # The statements that an edit may rewrite; None for those that only a fit writes.
    editable: list[tuple[Span, Parameter | Effect | Correlation | None]] = field(default_factory=list)
