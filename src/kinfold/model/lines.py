"""A model as flat statements, for code that writes a new `.kin` file from an old one.

`lines_of(model)` gives one `Line` for each statement, in the order of the text, once loops, sums and modules
are written out; caveats come last. Comments are gone, and the numbers are the model's current ones. So

    parse_model("\\n".join(line.text for line in lines_of(model)))

has the same equations, values, priors, orders and caveats. What a fit left behind (`uncertainty`, `seen`) is
left out. A writer that drops names takes its `caveat` lines from `carried_caveats`.

A writer may keep the text `line.module` once, in place of all the lines that have it. Where a number that a
module declares has been changed, a `value` line without a module follows, so the number survives either way.
A module's private names start with `_MODULE__`. Its private definitions are not in `Model.nodes_by_name`.

After `random eta ~ ... on clint`, the name `clint` in any expression stands for `clint * exp(eta)`.
`Model.needs.compartments` has the names and positions that a reduced model's `holds` clauses must keep.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from kinfold.model import syntax
from kinfold.model.declarations import Correlation, Editable, Effect, Parameter
from kinfold.model.expansion import one_line
from kinfold.model.model import Model
from kinfold.model.parser import parse_statements
from kinfold.model.printing import Layout, caveat_line, declaration, value_line
from kinfold.model.trees import Expression, parse_expression, tree_of

__all__ = ["Expression", "Kind", "Line", "carried_caveats", "lines_of", "parse_expression"]

# fmt: off
Kind = Literal[
    "header", "covariate", "param", "random", "correlation", "prior", "order", "value", "definition",
    "state", "input", "flow", "derivative", "dose", "observe", "caveat",
]
# fmt: on


@dataclass(frozen=True)
class Line:
    """One statement.

    | `kind` | `name` | `uses` |
    |---|---|---|
    | `header` | its keyword, such as `model` or `time` | |
    | `covariate`, `param`, `input` | what it declares | |
    | `random` | what it declares | the parameter after `on` |
    | `definition`, `state` | what it declares | the names in `expression` |
    | `observe` | the endpoint | those in `expression` and `arguments`; itself, if it has no expression |
    | `flow` | None | the names in `expression`, but not its ends |
    | `derivative`, `dose` | the state | the names in `expression` or `arguments` |
    | `correlation`, `prior`, `order`, `value` | the names on the line, joined by commas | those names |
    | `caveat` | None | the marked name |
    """

    kind: Kind
    name: str | None
    # Valid on its own line of a `.kin` file.
    text: str
    # Each once. `t` counts as a name.
    uses: tuple[str, ...] = ()
    # The unit after the declared name or value.
    unit: str | None = None
    # The right-hand side, or a state's initial value.
    expression: Expression | None = None
    # The ends of a flow; either may be `out`. A derivative is a flow from `out` into its state.
    source: str | None = None
    target: str | None = None
    # The modifiers of a `dose` line, or the arguments of an `observe` line's `distribution`.
    arguments: Mapping[str, Expression] = field(default_factory=dict, hash=False)
    distribution: str | None = None
    # The user's `use` line that it came from, with any loop's placeholders filled in.
    module: str | None = None

    @property
    def formula(self) -> str | None:
        """`expression` as text."""
        return self.expression.to_text() if self.expression else None


def lines_of(model: Model) -> tuple[Line, ...]:
    caveats = (Line("caveat", None, caveat_line(each), (each.name,)) for each in model.caveats)
    return (*_lines(model._layout, {each.name: each for each in model._editable()}), *caveats)


def carried_caveats(model: Model, kept: Container[str | None]) -> list[str]:
    """The marks for a model that is written from this one, and declares only the names in `kept`.

    What is gone may live on in the new model's numbers, so its mark passes to the first endpoint.
    """
    heir = model.endpoints[0].name
    return [
        caveat_line(
            each
            if each.name in kept
            else replace(each, name=heir, reason=f"It rests on {each.name} of {model.name}. {each.reason}")
        )
        for each in model.caveats
    ]


def _lines(layout: Layout, now: Mapping[str, Editable]) -> Iterator[Line]:
    changed = {each.name for each in layout.changed(now)}
    for statement in layout.expanded:
        text = one_line(statement.text)
        found = parse_statements(text)
        if not (found.editable or found.overrides or found.caveats):
            yield replace(_line(found, text), module=statement.use)
        for _, written in found.editable:
            if written and (current := now.get(written.name)):
                yield replace(_declared(current, layout), module=statement.use)
                if statement.use and current.name in changed:
                    yield Line("value", current.name, value_line(current), tuple(current.name.split(",")))
    yield from (_declared(link, layout) for link in layout.undeclared(now))


def _declared(current: Editable, layout: Layout) -> Line:
    text = declaration(current, layout)
    match current:
        case Parameter():
            return Line("param", current.name, text, unit=current.unit)
        case Effect():
            return Line("random", current.name, text, (current.on,) if current.on else ())
        case Correlation():
            return Line("correlation", current.name, text, (current.first, current.second))


def _line(found: syntax.Statements, text: str) -> Line:
    """`found` holds one statement."""
    for keyword in found.header:
        return Line("header", keyword, text)
    for _, covariate in found.covariates:
        return Line("covariate", covariate.name, text, unit=covariate.unit)
    if found.priors or found.orders:
        names = found.priors[0][0] if found.priors else [name for pair in found.orders for name in pair]
        words = tuple(name.word for name in sorted(set(names), key=lambda name: name.position))
        return Line("prior" if found.priors else "order", ",".join(words), text, words)
    for source, target, terms in found.flows:
        line = Line("flow", None, text, source=source.word, target=target.word)
        if source.position == target.position:
            line = replace(line, kind="derivative", name=target.word)
        return _reading(line, terms, {})
    for state, modifiers in found.doses:
        return _reading(Line("dose", state.word, text), None, modifiers)
    for (name, unit, formula), noise in found.endpoints:
        own = () if formula else (name.word,)
        line = Line("observe", name.word, text, own, unit, distribution=noise.name.word)
        return _reading(line, formula, noise.arguments)
    ((name, unit, formula),) = (*found.definitions, *found.states, *found.inputs)
    kind = "definition" if found.definitions else "state" if found.states else "input"
    return _reading(Line(cast("Kind", kind), name.word, text, unit=unit), formula, {})


def _reading(line: Line, terms: syntax.Expression | None, given: Mapping[str, syntax.Expression]) -> Line:
    expression = tree_of(terms) if terms else None
    arguments = {key: tree_of(each) for key, each in given.items()}
    names = [name for tree in (expression, *arguments.values()) if tree for name in tree.names]
    uses = tuple(dict.fromkeys([*line.uses, *names]))
    return replace(line, expression=expression, arguments=arguments, uses=uses)
