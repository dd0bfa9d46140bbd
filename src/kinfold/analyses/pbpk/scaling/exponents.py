"""The power of body size that each part of the equations has by allometry.

Amounts and volumes go with size, and times with its fourth root. So a clearance has 0.75, a rate constant
-0.25 and a concentration 0. Units say which is which. Without them the equations do, as linear constraints: a
dose is an amount, what is observed is a concentration, and a flow is its state per time.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from fractions import Fraction

from kinfold.analyses.pbpk.products import product_of
from kinfold.analyses.pbpk.scaling.system import System
from kinfold.analyses.pbpk.terms import OUT
from kinfold.errors import InputError
from kinfold.model.lines import Expression, Line
from kinfold.units import parse_unit

TIME = Fraction(1, 4)
AMOUNT_RATE = 1 - TIME
# Whose operands all have the dimension of the result.
JOINING = ("+", "-", "min", "max", "abs", "if")
COMPARING = ("<", "<=", ">", ">=", "==", "!=")

# A sum of unknowns with their coefficients. The key None holds the constant.
_Form = dict[Hashable, Fraction]


class Exponents:
    """`sized` covariates measure size; `carriers` should be the ones to hold a free dimension."""

    def __init__(self, system: System, sized: Collection[str], carriers: Collection[str]) -> None:
        self._system, self._sized, self._carriers = system, sized, carriers
        self._solved: dict[Hashable, _Form] = {}
        self._forms: dict[int, _Form] = {}
        self._names: dict[str, _Form] = {}
        # By rank, what is 0 unless the equations say otherwise. Those from rank 5 on are mere guesses.
        self._defaults: dict[int, list[_Form]] = defaultdict(list)
        self._volumes: list[tuple[_Form, _Form]] = []
        self._place = ""
        self.absorbing: set[int] = set()
        for place, left, right in self._constraints():
            self._place = place
            self._equate(left, right)
        self._settle(range(3))
        for term, divisor in self._volumes:
            if self._reduced(term) == {None: -TIME}:
                self._impose(_sum((1, divisor), (-1, {None: Fraction(1)})))
        self._settle(range(3, 5))
        self._firm = {key for key, form in self._forms.items() if set(self._reduced(form)) <= {None}}
        self._settle(range(5, 9))

    def of(self, expression: Expression) -> float:
        return float(self._reduced(self._form(expression)).get(None, 0))

    def is_firm(self, expression: Expression) -> bool:
        """Whether units or structure tell what it is, and not only what its product with others is."""
        return id(expression) in self._firm

    def _constraints(self) -> Iterator[tuple[str, _Form, _Form]]:
        system = self._system
        # First, so that its numbers are the first to be taken for pure ones.
        self._place = system.target
        observed = self._name(system.target)
        for state in sorted(system.depots):
            yield state, self._name(state), {None: Fraction(1)}
        for line in system.lines:
            if line.kind == "state" and line.name in system.systemic and line.expression:
                yield line.text, self._name(line.name), self._form(line.expression)
        for state in sorted(system.systemic.intersection(system.dosed)):
            share = next((x for x in map(_bioavailability, system.lines) if x and x[0] == state), None)
            form = self._form(share[1]) if share else {}
            self._defaults[0].append(form)
            yield f"the dose into {state}", self._name(state), _sum((1, form), (1, {None: Fraction(1)}))
        for line in system.flows:
            assert line.expression and line.source and line.target
            ends = [self._name(end) for end in (line.source, line.target) if end != OUT]
            yield line.text, ends[0], ends[-1]
            if not system.leaves_depot(line):
                self._place = line.text
                yield line.text, _sum((1, ends[0]), (-1, {None: TIME})), self._term(line.expression)
        if not system.has_units:
            yield f"{system.target}, which must be an amount over a volume", observed, {}

    def _equate(self, left: _Form, right: _Form) -> None:
        if not self._impose(_sum((1, left), (-1, right))) and not self._system.has_units:
            raise InputError(
                "The model has no units, and its equations do not tell which quantities are volumes, "
                f"clearances and rates. See: {self._place}. Give the states and parameters their units."
            )

    def _impose(self, zero: _Form) -> bool:
        """Gaussian elimination, one equation at a time. False if it contradicts those before it."""
        form = self._reduced(zero)
        unknown = next((key for key in form if key is not None), None)
        if unknown is not None:
            self._solved[unknown] = _sum((-1 / form.pop(unknown), form))
        return unknown is not None or not form

    def _reduced(self, form: _Form) -> _Form:
        while known := [key for key in form if key in self._solved]:
            rest = {key: value for key, value in form.items() if key not in known}
            form = _sum((1, rest), *((form[key], self._solved[key]) for key in known))
        return dict(form)

    def _settle(self, ranks: range) -> None:
        for rank in ranks:
            for form in self._defaults[rank]:
                self._impose(form)

    def _unknown(self, rank: int, default: Fraction = Fraction(0)) -> _Form:
        form: _Form = {object(): Fraction(1)}
        self._defaults[rank].append(_sum((1, form), (-1, {None: default})))
        return form

    def _name(self, name: str) -> _Form:
        if name not in self._names:
            system, unit = self._system, self._system.units.get(name)
            is_covariate = any(name == need.name for need in system.model.covariates)
            if name in system.definitions and name not in system.physiological:
                form = self._form(system.definitions[name])
                self._equate(form, _of_unit(unit) if unit else form)
            elif name == "t":
                form = {None: TIME}
            elif system.has_units or (unit and not is_covariate):
                form = _of_unit(unit)
            elif name in system.parameters or name in system.states:
                form = self._unknown(7)
            else:
                form = self._unknown(4 if is_covariate and name not in self._sized else 1)
            if name in self._carriers:
                # Every other guess must be made before this one.
                self._defaults[7] = [each for each in self._defaults[7] if each != form]
            self._names[name] = form
        return self._names[name]

    def _term(self, expression: Expression) -> _Form:
        if not self._system.is_absorption(expression):
            return self._form(expression)
        self.absorbing.add(id(expression))
        form = self._forms.setdefault(id(expression), self._unknown(2, AMOUNT_RATE))
        # If it is not an amount per time, what divides it is a volume.
        for divisor in (
            x for x in product_of(expression).below if x.kind == "name" and not self._system.is_moving(x)
        ):
            self._volumes.append((form, self._name(divisor.word)))
        return form

    def _form(self, expression: Expression) -> _Form:
        if id(expression) not in self._forms:
            self._forms[id(expression)] = form = self._derived(expression)
            if not self._system.is_moving(expression) and self._system.leaves(expression) & {*self._sized}:
                self._defaults[5] += [form] * (expression.word not in ("*", "/"))
        return self._forms[id(expression)]

    def _derived(self, expression: Expression) -> _Form:
        system, word, operands = self._system, expression.word, expression.operands
        moving = system.is_moving(expression)
        if expression.kind == "name":
            return self._name(word)
        if expression.kind == "number":
            return (
                _of_unit(expression.unit)
                if expression.unit or (system.has_units and expression.number)
                else self._unknown(3)
            )
        if word in ("*", "/"):
            plain = len(self._defaults[3])
            form = _sum((1, self._form(operands[0])), (1 if word == "*" else -1, self._form(operands[1])))
            if not moving and not set(expression.names).isdisjoint(self._sized):
                # The numbers of 0.7 * WT are likelier than others to have a dimension.
                self._defaults[4] += self._defaults[3][plain:]
                del self._defaults[3][plain:]
            return form
        if word in JOINING or (word in COMPARING and moving):
            if word == "if" and system.is_moving(operands[0]):
                self._form(operands[0])
            in_system = bool(system.systemic & system.leaves(expression))
            first, *others = map(self._term if in_system else self._form, operands[word == "if" :])
            for other in others:
                self._equate(first, other)
            return first if word in JOINING else {}
        if (power := plain_power(expression)) and (
            system.has_units or moving or self._system.has_parameter(expression)
        ):
            return _sum((power, self._form(operands[0])))
        if moving:
            for operand in filter(system.is_moving, operands):
                self._equate(self._form(operand), {})
            return {}
        if word in ("last_dose", "since_dose"):
            return {None: Fraction(1) if word == "last_dose" else TIME}
        if system.has_units:
            return {}
        # exp(log_cl + eta) may be a clearance, but exp(eta) and (WT / 70)^power are not.
        if not system.leaves(expression):
            return self._unknown(3)
        return self._unknown(7 if word != "^" and self._system.has_parameter(expression) else 2)


def plain_power(expression: Expression) -> Fraction | None:
    """The exponent of a square root or of a whole power, which keep their base's dimension."""
    if expression.word == "sqrt":
        return Fraction(1, 2)
    if expression.word != "^":
        return None
    power, sign = expression.operands[1], 1
    if power.word == "-" and len(power.operands) == 1:
        power, sign = power.operands[0], -1
    is_plain = power.kind == "number" and (power.number == 0.5 or float(power.number).is_integer())
    return sign * Fraction(power.number) if is_plain else None


def _bioavailability(line: Line) -> tuple[str | None, Expression] | None:
    share = line.arguments.get("bioavailability") if line.kind == "dose" else None
    return (line.name, share) if share else None


def exponent_of_unit(unit: str | None) -> Fraction:
    special = {
        parse_unit(name).dimension[0][0]: power for name, power in (("m", Fraction(1, 3)), ("h", TIME))
    }
    return sum(
        (special.get(base, 1) * Fraction(count) for base, count in parse_unit(unit or "1").dimension),
        Fraction(0),
    )


def _of_unit(unit: str | None) -> _Form:
    return {None: exponent_of_unit(unit)}


def _sum(*terms: tuple[Fraction | int, _Form]) -> _Form:
    total: _Form = defaultdict(Fraction)
    for factor, form in terms:
        for key, value in form.items():
            total[key] += factor * value
    return {key: value for key, value in total.items() if value}
