"""Runs a model function's second block symbolically, and writes the result."""

import math
import re
from collections.abc import Iterator

from kinfold.interop.algebra import ONE, ZERO, name, product
from kinfold.interop.names import Names, cleaned_name
from kinfold.interop.nlmixr2.body import MODIFIERS, Body, read_body
from kinfold.interop.nlmixr2.ini import Ini, Theta, read_ini
from kinfold.interop.nlmixr2.source import heading_lines, parts_of
from kinfold.interop.nlmixr2.syntax import Term, parse
from kinfold.interop.noise import magnitude
from kinfold.interop.refusals import Refusals
from kinfold.interop.rest import at_rest
from kinfold.interop.sequence import Assign, Program, Statement, assignments, flattened, reads
from kinfold.interop.writing import Roots, Written, system_lines, written
from kinfold.model import parse_model
from kinfold.model.lexer import quote
from kinfold.model.printing import bounds_text, number_text
from kinfold.model.trees import Expression
from kinfold.text import printable

# What rxode2 gives a meaning of its own, in any case. None of it is a covariate.
_BUILT_IN = re.compile(
    r"amt|rate|dur|ii|ss|addl|evid|mdv|cmt|dv|dvid|id|newind|tad|tafd|tlast|tfirst|podo|dosenum|na|nan|inf|rx_.*",
    re.IGNORECASE,
)
# The likes of `d/dt(x)` and `spread y`, which are no variables.
_ROLE = re.compile(r"\S+[ (]")
_DEFAULTS = {"d/dt": ZERO, "initial": ZERO, "lag": ZERO, "bioavailability": ONE}


def translate(text: str, name: str) -> str:
    """`name` is the file's, for messages; without its suffix it names the model."""
    refusals = Refusals(name)
    blocks, notes = parts_of(parse(text, name), refusals)
    ini, program = read_ini(blocks["ini"], refusals), Program(refusals)
    body = read_body(blocks["model"], ini.thetas, program)
    if not body.endpoints and not refusals.found:
        refusals.add(blocks["model"].line, "no error model", "add a line such as: Cc ~ prop(propSd)")
    lines = list(_Translation(ini, body, program, notes).lines())
    refusals.raise_any()
    title = cleaned_name(re.sub(r"\.[rR]$", "", re.split(r"[\\/]", name)[-1]))
    heading, rest = (
        "\n".join(heading_lines(Names().take(title), notes)),
        "\n".join(lines).replace("\n\n\n", "\n\n"),
    )
    if not at_rest(parse_model(f"{heading}\n{rest}\n", f"{name}, once translated")):
        heading += "\nstart 0  # as in nlmixr2; it matters, since the states move without a dose"
    return f"{heading}\n{rest}\n"


class _Translation:
    def __init__(self, ini: Ini, body: Body, program: Program, notes: dict[str, Term]) -> None:
        self.ini, self.body, self.program, self.notes = ini, body, program, notes
        self.names = Names()
        self.assigned = {each.name for each in assignments(body.statements)}
        # Columns choose first, since their names must be those in the data.
        levels = dict.fromkeys(eta.per for eta in ini.etas.values() if eta.per)
        self.occasions = {level: self.names.take(level) for level in levels}
        self.columns = {
            word: self.occasions.get(word) or self.names.take(word) for word in self._columns(body.statements)
        }
        self.spelt = {word: self.names.take(word) for word in (*body.states, *ini.thetas, *ini.etas)}
        scope = {word: name(own) for word, own in (self.columns | self.spelt).items()} | {"@t": name("t")}
        for state in body.states:
            scope[f"@{state}"] = scope[state]
            scope |= {f"{key}({state})": value for key, value in _DEFAULTS.items()}
        self.scope = program.run(body.statements, scope)

    def _columns(self, statements: list[Statement]) -> list[str]:
        """What is read and never set; or read before it is set, if it looks like a column."""
        described = self.notes["covariateData"].arguments if "covariateData" in self.notes else ()
        listed = {each.arguments[0].word for each in described if each.is_call("=")}
        known, found = {*self.ini.thetas, *self.ini.etas, *self.body.states}, []
        for statement in flattened(statements):
            for word in reads(statement):
                if word in known or word in self.program.gaps or re.search(r"[@ (]", word):
                    continue
                known.add(word)
                if _BUILT_IN.fullmatch(word) or (word in self.notes and word not in self.assigned):
                    construct = "a value from outside the blocks, or one of rxode2's own"
                    self.program.refusals.add(statement.line, construct, word)
                if word not in self.assigned or word.isupper() or word in listed:
                    found.append(word)
            if isinstance(statement, Assign):
                known.add(statement.name)
        return found

    def _roots(self) -> dict[str, Expression]:
        """What the lines other than definitions hold, without the versions that only stand for them."""
        program, roots = self.program, {}
        positive = {self.spelt[word] for word in self.ini.thetas if self._lower(word) >= 0}
        states = {self.spelt[state] for state in self.body.states}

        def unwrapped(node: Expression) -> Expression:
            version = program.versions.get(node.word) if node.kind == "name" else None
            if version and _ROLE.match(version.variable):
                return version.expression
            return node

        for key, value in self.scope.items():
            if _ROLE.match(key):
                formula = unwrapped(value)
                roots[key] = (
                    magnitude(program, formula, positive=positive) if key[:7] == "spread " else formula
                )
                if "(" in key and not key.startswith("d/dt(") and program.inputs(value) & states:
                    construct = "a dose or an initial value that depends on a compartment or its doses"
                    detail = f"{key}; to use a dose's amount, put it in a column of its own"
                    program.refusals.add(program.versions[value.word].line, construct, detail)
        # Other variables are kept as outputs, if they ask nothing more of the data.
        known = {"t", *self.spelt.values()}.union(*map(program.inputs, roots.values()))
        outputs = (word for word in self.assigned if not re.search(r"[ (]", word) and word in self.scope)
        return roots | {
            word: self.scope[word] for word in outputs if program.inputs(self.scope[word]) <= known
        }

    def _lower(self, word: str) -> float:
        stated = self.ini.thetas[word].lower
        in_noise = any(word in noise.positive for noise, _ in self.body.endpoints.values())
        return stated if stated is not None else 0.0 if in_noise else -math.inf

    def lines(self) -> Iterator[str]:
        found = written(self.program, self._roots(), self.names)
        yield from ["", *self._covariates(found), "", *self._estimates(), "", *found.lines, ""]
        yield from system_lines(self._system(found.roots))
        yield ""
        observed: set[str] = set()
        for word, (noise, _) in self.body.endpoints.items():
            prediction, spread = (found.roots[f"{key} {word}"].to_text() for key in ("prediction", "spread"))
            if prediction != cleaned_name(word) or prediction in observed:
                prediction = f"{self.names.take(word)} = {prediction}"
            observed.add(prediction)
            given = f"sd={spread}"
            if noise.degrees:
                given = f"df={found.roots[f'degrees {word}'].to_text()}, scale={spread}"
            yield f"observe {prediction} ~ {noise.distribution}({given})"

    def _held_by_lincmt(self) -> dict[str, str]:
        """rxode2 solves linCmt() over each interval with the values at its end, whatever the model says."""
        program, scope = self.program, self.scope
        rates = [value for key, value in scope.items() if key.startswith("flow ")]
        if not rates:
            return {}

        def columns(formulas: list[Expression]) -> set[str]:
            read = set[str]().union(*map(program.inputs, formulas))
            levels = {eta.per for word, eta in self.ini.etas.items() if eta.per and self.spelt[word] in read}
            return levels | {word for word, own in self.columns.items() if own in read}

        line = max((program.versions[rate.word].line for rate in rates if rate.kind == "name"), default=0)
        if any(program.inputs(rate) & {"t", *(self.spelt[s] for s in self.body.states)} for rate in rates):
            program.refusals.add(line, "linCmt() with parameters that move between rows", "write it as ODEs")
        in_equations = columns([scope[f"d/dt({state})"] for state in self.body.states])
        for word in columns(rates) & in_equations:
            if self.body.between.get(word) != "next":
                detail = f"{word}: add nocb({word}), which changes nothing if it is constant in each subject"
                program.refusals.add(
                    line, "a covariate that linCmt() and the ODEs interpolate differently", detail
                )
        return dict.fromkeys(columns(rates), "next")

    def _covariates(self, found: Written[str]) -> Iterator[str]:
        between = self.body.between | self._held_by_lincmt()
        carried = {word: own for word, own in self.occasions.items() if between.get(word) != "next"}
        for word, own in (self.columns | carried).items():
            if own in found.names or word in carried:
                levels = ", ".join(
                    map(quote, dict.fromkeys([*self.body.reader.levels.get(word, ()), "other"]))
                )
                kind = f" in {{{levels}}}" if word in self.body.reader.levels else ""
                remark = f"  # the column {printable(word)}" * (own != word)
                yield f"covariate {own}{kind} between {between.get(word, 'previous')}{remark}"

    def _estimates(self) -> Iterator[str]:
        def remark(label: str) -> str:
            return f"  # {printable(' '.join(label.split()))}" if label else ""

        for word, theta in self.ini.thetas.items():
            yield f"param {self.spelt[word]} = {self._value(word, theta)}{remark(theta.label)}"
            if not theta.fixed and theta.value in (self._lower(word), theta.upper):
                yield f'assumed {self.spelt[word]} "it is fixed here, since no fit can start from its bound"'
        yield ""
        for word, eta in self.ini.etas.items():
            ending = (f" per {self.occasions[eta.per]}" if eta.per else "") + " fixed" * eta.fixed
            variance = f"normal(var={number_text(eta.variance)})"
            yield f"random {self.spelt[word]} ~ {variance}{ending}{remark(eta.label)}"
        for first, second, value, fixed in self.ini.covariances:
            pair = f"{self.spelt[first]}, {self.spelt[second]}"
            yield f"covariance {pair} = {number_text(value)}{' fixed' * fixed}"

    def _value(self, word: str, theta: Theta) -> str:
        value, lower, upper = theta.value, self._lower(word), theta.upper
        if lower < value < upper:
            return number_text(value) + bounds_text(lower, upper) + " fixed" * theta.fixed
        if not (theta.fixed or value in (lower, upper)):
            self.program.refusals.add(theta.line, "an estimate outside its bounds", word)
        return f"{number_text(value)} fixed"

    def _system(self, roots: dict[str, Expression]) -> Roots:
        body, spelt, system = self.body, self.spelt, Roots()
        kinds = {"initial": "state", "d/dt": "derivative"}
        for state in body.states:
            for key in (*kinds, *MODIFIERS.values()):
                if f"{key}({state})" in roots:
                    system[kinds.get(key, key), spelt[state]] = roots[f"{key}({state})"]
        for source, target in body.linear.flows if body.linear else ():
            ends = f"{spelt[source]} -> {target if target == 'out' else spelt[target]}"
            system["flow", ends] = product(roots[f"flow {source} {target}"], name(spelt[source]))
        return system
