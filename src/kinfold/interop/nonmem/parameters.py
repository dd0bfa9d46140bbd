"""THETAs, ETAs and EPSs as the `param`, `random` and `covariance` lines of a `.kin` file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.interop.algebra import TWO, ZERO, apply, name, number, product, total
from kinfold.interop.names import cleaned_name
from kinfold.interop.nonmem.values import Block, Theta, symbols
from kinfold.interop.nonmem.work import Work
from kinfold.interop.sequence import Assign, Statement, assignments
from kinfold.interop.writing import rounded
from kinfold.model.printing import bounds_text, number_text
from kinfold.model.trees import Expression
from kinfold.text import printable

# By NONMEM's labels: THETA1, OMEGA(2,1), SIGMA(1,1).
Estimates = Mapping[str, float]

_NUMBERING = re.compile(r"(?i)^[\W_]*((th|theta|om|omega|eta|sg|sigma|eps)[\s_(]*)?\d+\b[\W_]*(?=[^\W_])")
_MOST_WORDS = 3


@dataclass(frozen=True)
class Declaration:
    kind: Literal["param", "random", "covariance"]
    # One, or the two of a covariance.
    names: tuple[str, ...]
    text: str
    fixed: bool
    origin: str
    # The value, SD or correlation, from NONMEM's estimates.
    estimate: Callable[[Estimates], float]

    @property
    def line(self) -> str:
        return f"{self.text}{' fixed' * self.fixed}  # {printable(self.origin)[:200]}"


@dataclass
class Parameters:
    work: Work
    # The variables of the code, which keep their names.
    variables: set[str]
    declarations: list[Declaration] = field(default_factory=list)
    # What THETA(1), ETA(1), EPS(1) and SIGMA(1,1) mean in the code.
    scope: dict[str, Expression] = field(default_factory=dict)
    positive: set[str] = field(default_factory=set)
    fixed: dict[str, Expression] = field(default_factory=dict)
    # By EPS.
    sds: dict[str, Expression] = field(default_factory=dict)
    correlations: dict[tuple[str, str], Expression] = field(default_factory=dict)

    def add_thetas(
        self, thetas: Sequence[Theta], priors: Sequence[tuple[float, float]], code: Sequence[Statement]
    ) -> list[str]:
        """Returns the variables that only rename a THETA, as in TVCL = THETA(1), and so become the param."""
        targets = Counter(each.name for each in assignments(code))
        aliases = {
            each.expression.word: each.name
            for each in code
            if isinstance(each, Assign) and targets[each.name] == 1
            if each.name.isidentifier()
            and not each.name.startswith("MU_")
            and each.name not in self.work.names
        }
        merged = []
        for k, theta in enumerate(thetas, 1):
            label, alias = _label(theta.comment), aliases.get(f"THETA({k})")
            if alias and label.upper() in (alias, ""):
                word = self.work.names.take(label or alias, alias)
                self.scope[alias] = name(word)
                merged.append(alias)
            else:
                word = self._named(*([label, f"{label}_pop"] if label else []), f"THETA{k}")
            self.scope |= dict.fromkeys(symbols("THETA", k, theta.comment), name(word))
            self.positive |= {word} if (theta.value if theta.fixed else theta.lower) >= 0 else set()
            self.fixed |= {word: number(theta.value)} if theta.fixed else {}
            origin = _origin(f"THETA({k})", theta.comment, word)
            bounds = "" if theta.fixed else bounds_text(theta.lower, theta.upper)
            text = f"param {word} = {number_text(theta.value)}{bounds}"
            if k <= len(priors) and not theta.fixed:
                text += " ~ normal(mean={}, sd={})".format(*map(rounded, priors[k - 1]))
            self.declarations.append(
                Declaration("param", (word,), text, theta.fixed, origin, _entry(f"THETA{k}"))
            )
        return merged

    def add_sigmas(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            errors = [f"EPS({k})" for k in block.numbers]
            model = [f"EPS({k + (block.same_as or block.first) - block.first})" for k in block.numbers]
            for k, error, earlier, comment in zip(block.numbers, errors, model, block.comments, strict=True):
                sd = math.sqrt(abs(block.variances[k - block.first, k - block.first]))
                if block.same_as or (block.fixed and sd in (0, 1)):
                    self.sds[error] = self.sds.get(earlier, number(sd))
                else:
                    word = self._named(f"SD_{_label(comment) or f'EPS{k}'}", f"SD_EPS{k}")
                    origin = _origin(f"the root of SIGMA({k},{k})", comment, word)
                    self.sds[error] = self._param(word, sd, " > 0", block, origin, _sd("SIGMA", k))
                    self.positive.add(word)
                self.scope |= dict.fromkeys(
                    [*symbols("EPS", k, comment), f"ERR({k})"], name(error) if sd else ZERO
                )
                self.scope[f"SIGMA({k})"] = self.scope[f"SIGMA({k},{k})"] = apply("^", self.sds[error], TWO)
            for a, b in combinations(range(len(errors)), 2):
                if block.variances[a, b]:
                    earlier_link = self.correlations.get((model[a], model[b]))
                    self.correlations[errors[a], errors[b]] = earlier_link or self._error_link(block, a, b)

    def add_etas(self, blocks: Sequence[Block]) -> None:
        """They keep NONMEM's names until it is known which belong to occasions."""
        for block in blocks:
            for a, i in enumerate(block.numbers):
                self.scope |= dict.fromkeys(
                    symbols("ETA", i, block.comments[a] * (not block.same_as)), name(f"ETA({i})")
                )
                for b, j in enumerate(block.numbers):
                    gap = self.work.program.gap(
                        block.line, "an estimated OMEGA that the code reads", f"OMEGA({i},{j})"
                    )
                    self.scope[f"OMEGA({i},{j})"] = number(block.variances[a, b]) if block.fixed else gap
                self.scope[f"OMEGA({i})"] = self.scope[f"OMEGA({i},{i})"]

    def effects(self, block: Block, per: str | None = None) -> list[Expression]:
        words = [
            self._effect_name(k, comment) for k, comment in zip(block.numbers, block.comments, strict=True)
        ]
        for a, (k, word) in enumerate(zip(block.numbers, words, strict=True)):
            text = f"random {word} ~ normal(var={rounded(block.variances[a, a])})" + (
                f" per {per}" if per else ""
            )
            origin = _origin(
                f"ETA({k})" + " and those that are the SAME" * bool(per), block.comments[a], word
            )
            self.declarations.append(
                Declaration("random", (word,), text, block.fixed, origin, _sd("OMEGA", k))
            )
        for a, b in combinations(range(len(words)), 2):
            i, j, value = block.first + a, block.first + b, block.variances[a, b]
            # NONMEM keeps a covariance that starts at 0 there.
            if value or not block.fixed:
                pair, fixed = (words[a], words[b]), block.fixed or not value
                text = f"covariance {', '.join(pair)} = {rounded(value)}"
                estimate = _correlation("OMEGA", i, j)
                self.declarations.append(
                    Declaration("covariance", pair, text, fixed, f"OMEGA({j},{i})", estimate)
                )
        return list(map(name, words))

    def shared_effects(self, blocks: Sequence[Block]) -> dict[str, Expression]:
        """Blocks with one variance matrix, as standard effects times one Cholesky factor of params."""
        block, size = blocks[0], len(blocks[0].numbers)
        if block.fixed:
            pairs = (zip(each.numbers, self.effects(each), strict=True) for each in blocks)
            return {f"ETA({k})": effect for each in pairs for k, effect in each}
        if not block.variances.all():
            self.work.refuse(block.line, "a banded SAME block that does not follow occasions")
        factor, start = {}, _cholesky(block.variances)
        origin = f"from the Cholesky factor of the block at ETA({block.first})"
        for a, b in np.argwhere(np.tri(size)).tolist():
            stem = _label(block.comments[a]) or f"ETA{block.first + a}"
            word = self._named(f"SD_{stem}" if size == 1 else f"ROOT_{stem}_{b + 1}")
            factor[a, b] = self._param(
                word, start[a, b], " > 0" * (a == b), block, origin, _root(block, a, b)
            )
        meanings = {}
        for each in blocks:
            words = [self._named(f"ETA{k}") for k in each.numbers]
            for a, (k, word) in enumerate(zip(each.numbers, words, strict=True)):
                text = f"random {word} ~ normal(sd=1)"
                self.declarations.append(
                    Declaration("random", (word,), text, True, f"ETA({k}), standardised", lambda _: 1)
                )
                meanings[f"ETA({k})"] = total(*(product(factor[a, b], name(words[b])) for b in range(a + 1)))
        return meanings

    def used(self, names: Container[str]) -> list[Declaration]:
        kept = [each for each in self.declarations if all(word in names for word in each.names)]
        lost = (each for each in self.declarations if len(each.names) == 1 and each.names[0] not in names)
        if unused := ", ".join(each.names[0] for each in lost if not each.fixed):
            self.work.notes.append(f"No prediction depends on {unused}, which the model leaves out.")
        return kept

    def _param(
        self,
        word: str,
        value: float,
        bounds: str,
        block: Block,
        origin: str,
        estimate: Callable[[Estimates], float],
    ) -> Expression:
        text = f"param {word} = {rounded(value)}{'' if block.fixed else bounds}"
        self.declarations.append(Declaration("param", (word,), text, block.fixed, origin, estimate))
        return name(word)

    def _error_link(self, block: Block, a: int, b: int) -> Expression:
        i, j = block.first + a, block.first + b
        value = block.variances[a, b] / math.sqrt(block.variances[a, a] * block.variances[b, b])
        word, origin = self._named(f"CORR_EPS{i}_EPS{j}"), f"from SIGMA({j},{i})"
        return self._param(word, value, " in -1 .. 1", block, origin, _correlation("SIGMA", i, j))

    def _effect_name(self, k: int, comment: str) -> str:
        label = _label(comment)
        return self._named(*([label, f"ETA_{label}"] if label else []), f"ETA{k}")

    def _named(self, *wishes: str) -> str:
        free = [wish for wish in wishes if wish.upper() not in self.variables]
        return self.work.names.take(*free or [f"{wishes[-1]}_pop"])


def _label(comment: str) -> str:
    """From `; 1 CL (L/h)`, CL. Empty for a sentence."""
    text = _NUMBERING.sub("", re.sub(r"^\[[APF]\]\s*(?=\w)", "", comment))
    text = re.split(r"[;(\[,:=]|\s{2,}|\t|\s-", re.sub(r"^[\W_]+", "", text))[0]
    is_name = 0 < len(text.split()) <= _MOST_WORDS and text[0].isalpha() and text[0].isascii()
    return cleaned_name(text) if is_name else ""


def _origin(label: str, comment: str, word: str) -> str:
    return label if comment.removesuffix("=") in ("", word) else f"{label}: {' '.join(comment.split())}"


def _cholesky(variances: Floats | list[list[float]]) -> Floats:
    try:
        return np.linalg.cholesky(np.asarray(variances, np.float64))
    except np.linalg.LinAlgError:
        raise InputError("A block of $OMEGA is not positive definite.") from None


def _entry(label: str) -> Callable[[Estimates], float]:
    return lambda estimates: estimates[label]


def _sd(matrix: str, k: int) -> Callable[[Estimates], float]:
    return lambda estimates: math.sqrt(abs(estimates[f"{matrix}({k},{k})"]))


def _correlation(matrix: str, i: int, j: int) -> Callable[[Estimates], float]:
    return lambda estimates: (
        estimates[f"{matrix}({j},{i})"] / (_sd(matrix, i)(estimates) * _sd(matrix, j)(estimates))
    )


def _root(block: Block, a: int, b: int) -> Callable[[Estimates], float]:
    labels = [[f"OMEGA({max(i, j)},{min(i, j)})" for j in block.numbers] for i in block.numbers]
    return lambda estimates: float(_cholesky([[estimates[label] for label in row] for row in labels])[a, b])
