"""The part of a model that an exposure depends on: its states, which of them are depots, and their lines."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter

from kinfold.analyses.pbpk.terms import OUT, Anatomy, reached
from kinfold.engine.structure import structure_of
from kinfold.model import Model
from kinfold.model.lines import Expression, Line
from kinfold.units import parse_unit

# Stands among an expression's leaves for the amount of the latest dose.
LAST_DOSE = "last_dose()"

_ABSORPTION = ("oral_absorption", "solid_form")
_PHYSIOLOGY = ("reference_person", "liver_scaling", "gfr_maturation")


class System:
    def __init__(self, model: Model, target: str, dosed: Collection[str]) -> None:
        self.model, self.target, self.dosed = model, target, dosed
        self.anatomy = Anatomy(model)
        self.fresh, self.lines = self.anatomy.fresh, list(self.anatomy.lines)
        self.definitions = dict(self.anatomy.definitions)
        self.units = dict(model.units_by_name)
        self.module_of = {line.name: module_name(line) for line in self.lines if line.kind == "definition"}
        self.physiological = {name for name, module in self.module_of.items() if module in _PHYSIOLOGY}
        self.parameters = {parameter.name for parameter in model.parameters}
        self.has_units = bool(model.states[0].unit)

        names, reads = self.anatomy.states, structure_of(model.equations).reads
        self._feeders = {
            name: {names[state] for state in reads[node]} - {name}
            for name, node in zip(names, model.equations.derivatives, strict=True)
        }
        nodes = [model.nodes_by_name[target], *(each.prediction for each in model.equations.endpoints)]
        self.states = reached(self._feeders, (names[state] for state in reads[nodes[0]]))
        self.observed = {names[state] for node in nodes for state in reads[node]}
        self.depots = self._depots()
        self.systemic = self.states - self.depots
        self._index()

    @property
    def flows(self) -> list[Line]:
        moves = (line for line in self.lines if line.kind in ("flow", "derivative"))
        return [line for line in moves if not self.states.isdisjoint((line.source, line.target))]

    @property
    def roots(self) -> Iterator[Expression]:
        """All that the exposure is computed from."""
        yield Expression("name", self.target)
        others = (line for line in self.lines if line.kind in ("state", "dose") and line.name in self.states)
        for line in (*self.flows, *others):
            yield from filter(None, (line.expression, *line.arguments.values()))

    def leaves(self, expression: Expression) -> frozenset[str]:
        """The states, covariates, parameters and effects that it reads, even through definitions."""
        found = (self._leaves.get(name, {name}) for name in _read(expression))
        return frozenset[str]().union(*found)

    def behind(self, expressions: Iterable[Expression], stops: Collection[str | None] = ()) -> set[str]:
        uses = {name: () if name in stops else _read(each) for name, each in self.definitions.items()}
        return reached(uses, (name for expression in expressions for name in _read(expression)))

    def is_moving(self, expression: Expression) -> bool:
        return not self.states.isdisjoint(self.leaves(expression))

    def has_parameter(self, expression: Expression) -> bool:
        return not self.parameters.isdisjoint(self.leaves(expression))

    def feeds(self, source: str, target: str) -> bool:
        """Whether one state reaches another, even through others."""
        return source in reached(self._feeders, [target])

    def is_absorption(self, term: Expression) -> bool:
        leaves = self.leaves(term)
        return self.systemic.isdisjoint(leaves) and (LAST_DOSE in leaves or bool(self.depots & leaves))

    def leaves_depot(self, line: Line) -> bool:
        return line.source in self.depots or (line.source == OUT and line.target in self.depots)

    def multiply(self, name: str, factor: Expression, suffix: str) -> str:
        """Every use of the name becomes one of a new definition, whose name is returned."""
        new = self.fresh(f"{name}_{suffix}")
        swap = {name: Expression("name", new)}
        self.lines = [_substituted(line, swap) for line in self.lines]
        self.definitions = {key: each.substituted(swap) for key, each in self.definitions.items()}
        self.definitions[new] = Expression("operator", "*", (Expression("name", name), factor))
        self.units[new] = self.units[name]
        self.lines.append(Line("definition", new, "", expression=self.definitions[new]))
        self._index()
        return new

    def _index(self) -> None:
        self._leaves: dict[str, frozenset[str]] = {}
        uses = {name: _read(expression) for name, expression in self.definitions.items()}
        for name in TopologicalSorter(uses).static_order():
            if name in self.definitions:
                self._leaves[name] = self.leaves(self.definitions[name])

    def _depots(self) -> set[str]:
        """Dosed or unfed states that nothing observes, and the chains that only they feed."""
        feeders = self._feeders
        depots = {
            line.name or ""
            for line in self.lines
            if line.kind == "state" and module_name(line) in _ABSORPTION
        }
        possible = {
            state
            for state in self.states - self.observed
            if not any(state in feeders[other] for other in feeders[state]) and not self._has_volume(state)
        }
        inputs = (line for line in self.anatomy.lines if line.kind in ("flow", "derivative") and line.uses)
        by_formula = {line.target for line in inputs if line.source == OUT and self._reads_dose(line)}
        # One way back, as by the bile, leaves the gut a depot.
        depots |= {s for s in possible if (s in self.dosed or s in by_formula) and len(feeders[s]) <= 1}
        drug = reached({s: [t for t in feeders if s in feeders[t]] for s in feeders}, self.dosed)
        depots |= {state for state in possible - drug if not feeders[state] and self._only_empties(state)}
        while more := {state for state in possible - depots if feeders[state] and feeders[state] <= depots}:
            depots |= more
        return depots & self.states

    def _reads_dose(self, line: Line) -> bool:
        behind = self.anatomy.behind(line.uses)
        formulas = (line.expression, *(each for name, each in self.definitions.items() if name in behind))
        return any(LAST_DOSE in _read(each) for each in formulas if each)

    def _only_empties(self, state: str) -> bool:
        """As the depot of a route that this regimen does not use."""
        own = [term for term in self.anatomy.terms if state in (term.source, term.target)]
        return all(term.source == state for term in own)

    def _has_volume(self, state: str) -> bool:
        volume = parse_unit("L").dimension
        for term in self.anatomy.terms:
            if term.source == state == term.state and term.factors.below:
                units = [self.units.get(x) for each in term.factors.below for x in each.names]
                if any(unit and parse_unit(unit).dimension == volume for unit in units):
                    return True
                if not self.has_units and units and any(x.kind == "name" for x in term.factors.above):
                    return True
        return False


def named(name: str) -> Expression:
    return Expression("name", name)


def module_name(line: Line) -> str | None:
    return line.module and line.module.split()[1].partition("(")[0]


def _read(expression: Expression) -> set[str]:
    """Unlike `Expression.names`, without the state of `last_dose(state)`, whose amount is not read."""
    names, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node.kind == "name":
            names.add(node.word)
        elif node.word == "last_dose":
            names.add(LAST_DOSE)
        elif node.word != "since_dose":
            pending += node.operands
    return names


def _substituted(line: Line, swap: Mapping[str, Expression]) -> Line:
    """An empty text marks a line that must be written again."""
    if line.kind not in ("definition", "observe", "state", "flow", "derivative", "dose"):
        return line
    expression = line.expression and line.expression.substituted(swap)
    arguments = {key: each.substituted(swap) for key, each in line.arguments.items()}
    same = expression == line.expression and arguments == line.arguments
    return line if same else replace(line, text="", expression=expression, arguments=arguments)
