"""rxode2's expressions as the model language's, still in the source's own names."""

import math
from collections.abc import Sequence

from kinfold.interop.algebra import ONE, apply, either, name, number
from kinfold.interop.nlmixr2.functions import CONSTANTS, applied, filled
from kinfold.interop.nlmixr2.syntax import Term
from kinfold.interop.sequence import Program
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression

_OPERATORS = {"&": "and", "|": "or", "!": "not"} | {sign: sign for sign in (*"+-*/^", *COMPARISONS)}
_HISTORY = {"tad": "since_dose(s)", "tlast": "(t - since_dose(s)) * (last_dose(s) > 0)"}
_HISTORY |= dict.fromkeys(("podo", "dose"), "last_dose(s)")
# Savic and others 2007, as rxode2 has it.
_TRANSIT = "bio * amount * k * exp(n * log(k * since) - k * since - lgamma(n + 1))"


def derivative_of(term: Term) -> str | None:
    """The state in `d/dt(state)`."""
    if term.is_call("/") and term.arguments[0].word == "d" and term.arguments[1].is_call("dt"):
        return only_name(term.arguments[1])
    return None


def only_name(term: Term) -> str | None:
    return term.arguments[0].word if [each.kind for each in term.arguments] == ["name"] else None


class Reader:
    """The time is `@t`, and a state's dose history reads `@state`: no variable can hide those."""

    def __init__(self, program: Program, states: Sequence[str], lagged: Sequence[str]) -> None:
        self._program, self._states, self._lagged = program, states, lagged
        # The text that each name is compared with.
        self.levels: dict[str, dict[str, None]] = {}
        # By variable, the conditions without which rxode2 has NA for it, as it does before the first dose.
        self.needs_dose: dict[str, dict[Expression, None]] = {}
        self.concentration: Expression | None = None

    def read(self, term: Term, into: str | None = None) -> Expression:
        """`into` is the state whose derivative this is."""
        word, gap = term.word, self._program.gap
        if term.kind == "number":
            return number(float(word)) if math.isfinite(float(word)) else gap(term.line, "an infinite number")
        if term.kind == "name":
            return number(CONSTANTS[word]) if word in CONSTANTS else name("@t" if _is_time(word) else word)
        if term.kind == "string":
            return gap(term.line, "text outside a comparison with a covariate", word)
        if state := derivative_of(term):
            return name(f"d/dt({state})")
        if word == "linCmt" and self.concentration:
            return self.concentration
        if word.removesuffix("0") in _HISTORY:
            return self._history(term, word.removesuffix("0"))
        if word in ("==", "!=") and {each.kind for each in term.arguments} == {"name", "string"}:
            column, level = sorted(term.arguments, key=lambda each: each.kind)
            self.levels.setdefault(column.word, {})[level.word] = None
            return apply(word, name(column.word), Expression("text", level.word))
        if any(each.is_call("=") for each in term.arguments):
            return gap(term.line, "a named argument", word)
        arguments = [self.read(each, into) for each in term.arguments]
        if word in _OPERATORS:
            result = apply(_OPERATORS[word], *arguments)
            # Of the comparisons with NA, only != holds.
            needed = {dosed: None for each in term.arguments for dosed in self.doses_needed(each)}
            for dosed in needed if word in COMPARISONS else ():
                result = filled("not x or y" if word == "!=" else "x and y", x=dosed, y=result)
            return result
        if word == "transit" and into and len(arguments) in (2, 3):
            return self._transit(term, into, *arguments)
        return applied(word, arguments) or gap(term.line, "a function that the language lacks", word)

    def doses_needed(self, term: Term) -> dict[Expression, None]:
        if term.kind == "name":
            return self.needs_dose.get(term.word, {})
        if term.is_call(*_HISTORY):
            given = [filled("last_dose(s) > 0", s=name(f"@{state}")) for state in self._asked(term)]
            return {either(*given): None} if given else {}
        parts = () if term.is_call(*COMPARISONS, "ifelse") else term.arguments
        return {dosed: None for each in parts for dosed in self.doses_needed(each)}

    def _asked(self, term: Term) -> Sequence[str]:
        return [state for state in self._states if not term.arguments or state == only_name(term)]

    def _history(self, term: Term, word: str) -> Expression:
        states = self._asked(term)
        if not states:
            return self._program.gap(term.line, "the doses of something that is no compartment", term.word)
        if not set(states).isdisjoint(self._lagged):
            return self._program.gap(term.line, "the last dose, or the time since, with a lag", term.word)
        first, *others = (name(f"@{state}") for state in states)
        found = filled(_HISTORY[word], s=first, t=name("@t"))
        # Without an argument it is the latest dose into any compartment.
        for k, state in enumerate(others, 1):
            latest = filled("last_dose(s) > 0", s=state)
            for earlier in [first, *others][:k]:
                later = filled("last_dose(e) == 0 or since_dose(s) <= since_dose(e)", s=state, e=earlier)
                latest = apply("and", latest, later)
            found = apply("if", latest, filled(_HISTORY[word], s=state, t=name("@t")), found)
        return found

    def _transit(
        self, term: Term, into: str, n: Expression, mtt: Expression, bio: Expression = ONE
    ) -> Expression:
        if into in self._lagged:
            return self._program.gap(term.line, "the last dose, or the time since, with a lag", term.word)
        amount, since = (filled(_HISTORY[word], s=name(f"@{into}")) for word in ("dose", "tad"))
        rate = filled("(n + 1) / mtt", n=n, mtt=mtt)
        return filled(_TRANSIT, bio=bio, amount=amount, since=since, n=n, k=rate)


def _is_time(word: str) -> bool:
    return word == "t" or word.lower() == "time"
