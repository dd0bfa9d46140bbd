"""A model as an R function for nlmixr2 and rxode2."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kinfold.data import Events
from kinfold.interop.algebra import TWO, ZERO, name
from kinfold.interop.export import shared
from kinfold.interop.export.dataset import Dataset, dataset_of
from kinfold.interop.export.flat import Flat, Noise
from kinfold.interop.export.naming import Namer
from kinfold.interop.export.nlmixr2_data import nlmixr2_dataset, read_after_lag
from kinfold.interop.export.references import mu_referenced
from kinfold.interop.refusals import Refusals
from kinfold.interop.writing import rounded
from kinfold.model import Model, Parameter
from kinfold.model.printing import number_text
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression
from kinfold.units import bracketed

# R's words, rxode2's columns, variables and constants, and the symbols that its differentiator knows.
_RESERVED = """
    if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA NA_.* id time t evid amt rate
    dur ss ii addl cmt dv mdv dvid cens limit method ytype state dose podo tad tafd tlast tfirst dosenum
    newind lhs pi M_.* rx.* nlmixr.* sim ipredSim pred ipred res ires i?wres cwres theta_?[0-9]* eta_?[0-9]*
    omega sigma print printf Rprintf ifelse transit linCmt mtime param params ini model f lag alag d dt df
    exp log sqrt abs min max lgamma sin cos gamma beta lambda expit logit add prop pow lnorm locf nocb linear
    midpoint e i s n o EulerGamma Catalan GoldenRatio oo zoo mixest mixnum mixunif
"""
_MODIFIERS = {"lag": "alag", "bioavailability": "f", "duration": "dur", "rate": "rate"}


def to_nlmixr2(model: Model, events: Events | None, data_file: str) -> shared.Exported:
    refusals = Refusals(f"Model {model.name}")
    flat = shared.checked(model, refusals)
    data = nlmixr2_dataset(flat, events, dataset_of(flat, events, refusals), refusals) if events else None
    _check(flat, refusals)
    if data and "@CENS" in data.columns:
        shared.check_censoring(flat, data.columns, refusals)
    refusals.raise_any()
    writer, interpolations = _Writer(flat), _interpolations(flat, data)
    unused = [
        p.name for p, word in zip(model.parameters, flat.parameters, strict=True) if word not in flat.uses
    ]
    unused += [effect.name for effect in model.effects if effect.name not in flat.uses]
    omitted = shared.omissions(model)
    omitted += [f"No prediction depends on {', '.join(unused)}, left out for nlmixr2."] * bool(unused)
    meanings = shared.occasion_meanings(model, writer.spelt)
    function = writer.namer.take(model.name, f"{model.name}_model")
    method = "focei" if any(effect.sd and effect.name in flat.uses for effect in model.effects) else "nlminb"
    call = f'fit <- nlmixr2({function}, read.csv({json.dumps(data_file)}), est = "{method}")'
    lines = [
        *shared.comments("#", [*shared.preamble(flat, writer.spelt, meanings), *omitted, ""]),
        f"# {call}",
        f"{function} <- function() {{",
        *("  ini({", *(f"    {line}" for line in writer.ini()), "  })"),
        *("  model({", *(f"    {line}".rstrip() for line in writer.equations(interpolations)), "  })"),
        "}",
    ]
    warnings = [*omitted, *(data.warnings if data else _demands(flat))]
    if len(interpolations) > 1:
        warnings.append(
            "rxode2 solves a model with both nocb() and linear(), but nlmixr2 5.0 cannot fit one."
        )
    if flat.reach(flat.dosing.values()) & {effect.name for effect in model.effects if effect.per}:
        warnings.append(
            "With an occasion effect on a dose line, nlmixr2 5.0's FOCEI can fail to solve the model and "
            "still report an objective. Compare it with that of kinfold fit before you rely on it."
        )
    return shared.Exported("\n".join(lines) + "\n", data.csv(writer.spelt, "NA") if data else None, warnings)


def _check(flat: Flat, refusals: Refusals) -> None:
    model = flat.model
    early = flat.reach([*flat.dosing.values(), *flat.initial.values()])
    for state in flat.derivatives:
        if flat.history(state) and ((state, "lag") in flat.dosing or flat.history(state) & early):
            construct = "last_dose or since_dose with a lag, on a dose line or in an initial value"
            refusals.add(shared.line_of(model, "dose|state", state), construct, state)
    for block in model.blocks:
        first = model.effects[block[0]]
        if first.per and len(block) > 1:
            line = shared.line_of(model, "correlation|covariance|prior", first.name)
            refusals.add(line, "correlated occasion effects", first.name)


def _interpolations(flat: Flat, data: Dataset | None) -> dict[str, list[str]]:
    """The columns that are not carried forward, which is rxode2's default, by the statement that says so."""
    model = flat.model
    if not flat.derivatives:
        return {}
    linear = [need.name for need in model.covariates if need.between == "linear" and need.name in flat.uses]
    columns = [need.name for need in model.covariates if need.name in flat.uses]
    columns += dict.fromkeys(f"{e.per}#occasion" for e in model.effects if e.per and e.name in flat.uses)
    backward = [word for word in columns if word not in (*linear, *shared.carried_forward(model))]
    if linear and data:
        # nlmixr2 takes only one such statement, and a column that never changes needs none.
        same = np.diff(data.columns["@ID"]) == 0
        backward = [word for word in backward if np.diff(data.columns[word])[same].any()]
    return {function: words for function, words in (("nocb", backward), ("linear", linear)) if words}


def _demands(flat: Flat) -> list[str]:
    """Where a table that kinfold reads would silently mean something else to rxode2."""
    demands = ["a sample at the time of a dose comes after it, whatever the order of the rows"]
    demands += ["every subject starts at time 0", *shared.renumbering(flat.model)]
    lagged = dict.fromkeys(column.partition("#")[0] for _, column in read_after_lag(flat))
    demands += [f"{column} must not change during a lag" for column in lagged]
    return [f"In rxode2, {'; '.join(demands)}. Give DATA to have a file written for it."] * bool(
        flat.derivatives
    )


class _Writer:
    def __init__(self, flat: Flat) -> None:
        self.flat, self.references = mu_referenced(flat)
        self.model = model = flat.model
        self.namer = Namer("|".join(_RESERVED.split()), 60, upper=False)
        self.logged = {word for word, reference in self.references.items() if reference.logged}
        words = [
            *(need.name for need in model.covariates),
            *(f"{level}#occasion" for level in model.needs.occasions),
            *(*flat.derivatives, *flat.definitions, *flat.parameters),
            *(effect.name for effect in model.effects),
        ]
        self.spelt = {"t": "t"} | {word: self.namer.take(*self._wishes(word)) for word in words}
        for state in flat.derivatives:
            self.spelt[f"{state}#dose"] = f"dose0({self.spelt[state]})"
            self.spelt[f"{state}#since"] = f"tad0({self.spelt[state]})"

    def _wishes(self, word: str) -> tuple[str, ...]:
        if word in self.logged:
            return (f"log_{word.removesuffix('#pop')}",)
        return shared.wishes(word)

    def ini(self) -> Iterator[str]:
        model, spelt = self.model, self.spelt
        for word, parameter in zip(self.flat.parameters, model.parameters, strict=True):
            if word in self.flat.uses:
                label = shared.plain_text(parameter.name + bracketed(parameter.unit))
                value = _estimate(parameter, word in self.logged)
                yield f"{spelt[word]} <- {value}; label({json.dumps(label)})"
        for block in model.blocks:
            if used := [k for k in block if model.effects[k].name in self.flat.uses]:
                first, matrix = model.effects[used[0]], shared.block_matrix(model, used)
                numbers = ", ".join(rounded(x) for k, row in enumerate(matrix) for x in row[: k + 1])
                value = f"fix({numbers})" if first.fixed else f"c({numbers})" if len(used) > 1 else numbers
                level = f" | {spelt[f'{first.per}#occasion']}" if first.per else ""
                yield f"{' + '.join(spelt[model.effects[k].name] for k in used)} ~ {value}{level}"

    def equations(self, interpolations: Mapping[str, list[str]]) -> Iterator[str]:
        flat, spelt = self.flat, self.spelt
        # These fix the compartments' numbers. rxode2 5.0 also garbles a nocb() that follows an assignment,
        # such as those that nlmixr2 puts first for occasion effects.
        yield from (f"cmt({spelt[state]})" for state in flat.derivatives)
        for function, columns in interpolations.items():
            yield f"{function}({', '.join(spelt[word] for word in columns)})"
        for word, formula in flat.definitions.items():
            yield f"{spelt[word]} <- {self._text(formula)}"
        yield ""
        for state, formula in flat.derivatives.items():
            yield f"d/dt({spelt[state]}) <- {self._text(formula)}"
        for state, formula in flat.initial.items():
            yield f"{spelt[state]}(0) <- {self._text(formula)}"
        for (state, key), formula in flat.dosing.items():
            yield f"{_MODIFIERS[key]}({spelt[state]}) <- {self._text(formula)}"
        yield from [""] * bool(flat.derivatives)
        observed: list[str] = []
        errors = []
        for word, noise in flat.endpoints.items():
            variable = spelt[noise.prediction.word] if noise.prediction.word in flat.definitions else None
            if variable is None or variable in observed:
                variable = self.namer.take(word, f"{word}_pred")
                yield f"{variable} <- {self._text(noise.prediction)}"
            observed.append(variable)
            if not (error := self._usual_error(noise)):
                scale = self.namer.take(f"{word}_sd")
                yield f"{scale} <- {self._text(noise.scale)}"
                error = f"{'lnorm' if noise.distribution == 'lognormal' else 'add'}({scale})"
            if noise.degrees:
                if not (degrees := self._own(noise.degrees)):
                    degrees = self.namer.take(f"{word}_df")
                    yield f"{degrees} <- {self._text(noise.degrees)}"
                error += f" + dt({degrees})"
            errors.append(f"{variable} ~ {error}")
        yield from errors

    def _own(self, node: Expression) -> str | None:
        """A parameter that nothing else reads, as nlmixr2 asks of those in an error model."""
        for word, parameter in zip(self.flat.parameters, self.model.parameters, strict=True):
            if node == name(word) and self.flat.uses[word] == 1 and parameter.value > 0:
                return self.spelt[word]
        return None

    def _usual_error(self, noise: Noise) -> str | None:
        scale = noise.scale
        if own := self._own(scale):
            return f"{'lnorm' if noise.distribution == 'lognormal' else 'add'}({own})"

        def proportion(node: Expression) -> str | None:
            if node.word == "*" and noise.prediction in node.operands:
                return self._own(node.operands[node.operands[0] == noise.prediction])
            return None

        if noise.distribution == "lognormal":
            return None
        if share := proportion(scale):
            return f"prop({share})"
        squared = scale.kind == "call" and scale.word == "sqrt"
        total = scale.operands[0] if squared else scale
        parts = total.operands if total.word == "+" else ()
        if squared:
            parts = tuple(part.operands[0] for part in parts if part.word == "^" and part.operands[1] == TWO)
        for first, second in (parts, parts[::-1]) if len(parts) == 2 else ():
            if (constant := self._own(first)) and (share := proportion(second)):
                return f"add({constant}) + prop({share}) + combined{1 + squared}()"
        return None

    def _text(self, formula: Expression) -> str:
        return self._in_r(formula).to_text()

    def _in_r(self, node: Expression) -> Expression:
        if node.kind == "name":
            return name(self.spelt[node.word])
        operands = list(map(self._in_r, node.operands))
        if node.kind == "operator" and node.word in ("and", "or"):
            return Expression("operator", {"and": "&&", "or": "||"}[node.word], tuple(map(_truth, operands)))
        if node.kind == "operator" and node.word == "not":
            return Expression("operator", "==", (operands[0], ZERO))
        if node.kind == "operator" and node.word == "if":
            return Expression("call", "ifelse", (_truth(operands[0]), *operands[1:]))
        return replace(node, operands=tuple(operands))


def _truth(node: Expression) -> Expression:
    is_condition = node.kind == "operator" and node.word in (*COMPARISONS, "&&", "||")
    return node if is_condition else Expression("operator", "!=", (node, ZERO))


def _estimate(parameter: Parameter, logged: bool) -> str:
    def text(value: float) -> str:
        if math.isinf(value) or (logged and value == 0):
            return "Inf" if value > 0 else "-Inf"
        return f"log({number_text(value)})" if logged else number_text(value)

    lower, value, upper = map(text, (parameter.lower, parameter.value, parameter.upper))
    if parameter.fixed:
        return f"fix({value})"
    if upper != "Inf":
        return f"c({lower}, {value}, {upper})"
    return value if lower == "-Inf" else f"c({lower}, {value})"
