"""Joins the lines that give a model's numbers: declarations, `prior` lines and `value` lines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from kinfold.model.clauses import PRIORS, literal, prior_of
from kinfold.model.declarations import BlockPrior, Correlation, Editable, Effect, Parameter, name_key
from kinfold.model.faults import Fault, Located, suggestion
from kinfold.model.syntax import Distribution, Name, Span, Statements
from kinfold.model.variability import check_link, check_positive_definite, check_same_level, check_whole_block


@dataclass(frozen=True)
class Numbers:
    parameters: tuple[Parameter, ...]
    effects: tuple[Effect, ...]
    correlations: tuple[Correlation, ...]
    # As written, with the effects that are switched off.
    block_priors: tuple[BlockPrior, ...]
    # Each declaration with its prior, before any `value` line; and each `value` line with its result.
    declared: Mapping[str, Editable]
    overridden: list[tuple[Span, Editable]]


def settle(statements: Statements, is_generated: Callable[[int], bool]) -> Numbers:
    """`is_generated` says whether a position lies in a statement that a loop or a module wrote."""
    declared: dict[str, Editable] = {name.word: p for name, p in statements.parameters}
    declared |= {name.word: effect for name, effect in statements.effects}
    met: set[tuple[str, ...]] = set()
    for first, second, link in statements.correlations:
        for name in (first, second):
            _effect(name, declared)
        if name_key(link.name) in met:
            raise Fault(f"{first.word} and {second.word} are linked twice.", first.position)
        met.add(name_key(link.name))
        declared[link.name] = link
    for names, written in statements.priors:
        if written.name.word in PRIORS:
            _add_prior(declared, names, written)
    overridden = _overridden(statements, declared)
    replaced = {each.name: each for _, each in overridden}
    current = declared | replaced
    links = []
    for first, second, link in statements.correlations:
        pair = _effect(first, current), _effect(second, current)
        # An edit that switches an effect off removes its correlations, but cannot remove these lines.
        if any(e.sd == 0 and (e.name in replaced or is_generated(first.position)) for e in pair):
            continue
        with Located(first.position):
            check_link(*pair)
        links.append(cast("Correlation", current[link.name]))
    effects = tuple(each for each in current.values() if isinstance(each, Effect))
    if links:
        with Located(statements.correlations[-1][0].position):
            check_positive_definite(effects, links)
    parameters = tuple(each for each in current.values() if isinstance(each, Parameter))
    block_priors = _block_priors(statements, current, links)
    return Numbers(parameters, effects, tuple(links), block_priors, declared, overridden)


def _effect(name: Name, known: Mapping[str, Editable]) -> Effect:
    if isinstance(found := known.get(name.word), Effect):
        return found
    effects = [word for word, each in known.items() if isinstance(each, Effect)]
    raise Fault(f"'{name.word}' is not a random effect.{suggestion(name.word, effects)}", name.position)


def _add_prior(declared: dict[str, Editable], names: list[Name], written: Distribution) -> None:
    (word, position), *others = names
    if others:
        raise Fault(
            f"A {written.name.word} prior is on one name. Give each a line of its own, or use lkj or "
            "inverse_wishart for a block of random effects.",
            others[0].position,
        )
    found = declared.get(word)
    if not isinstance(found, Parameter | Effect):
        raise Fault(f"'{word}' is not a param or a random effect.{suggestion(word, declared)}", position)
    if found.prior:
        raise Fault(f"{word} has a prior already.", position)
    prior = prior_of(written, found.unit if isinstance(found, Parameter) else None)
    if isinstance(found, Effect) and prior.support[1] <= 0:
        raise Fault("This prior is on an SD, so it must allow values above 0.", written.name.position)
    declared[word] = replace(found, prior=prior)


def _overridden(statements: Statements, declared: Mapping[str, Editable]) -> list[tuple[Span, Editable]]:
    by_key = {name_key(name): each for name, each in declared.items()}
    done: dict[str, tuple[Span, Editable]] = {}
    for (word, position), value, fixed, span in statements.overrides:
        found = by_key.get(name_key(word))
        if found is None:
            raise Fault(
                f"No param, random or correlation line declares '{word}'.{suggestion(word, declared)}",
                position,
            )
        if found.name in done:
            raise Fault(f"'{word}' has a value line already.", position)
        number: dict[str, Any] = {"sd" if isinstance(found, Effect) else "value": value}
        with Located(position):
            done[found.name] = span, replace(found, fixed=found.fixed or fixed, **number)
    return list(done.values())


def _block_priors(
    statements: Statements, known: Mapping[str, Editable], links: list[Correlation]
) -> tuple[BlockPrior, ...]:
    priors: list[BlockPrior] = []
    covered: set[str] = set()
    for names, (kind, arguments) in statements.priors:
        if kind.word in PRIORS:
            continue
        for name in names:
            effect = _effect(name, known)
            if name.word in covered:
                raise Fault(f"{name.word} is in a prior on a block already.", name.position)
            covered.add(name.word)
            if effect.prior and kind.word == "inverse_wishart":
                raise Fault(
                    f"{name.word} has a prior on its SD, and inverse_wishart gives it another. "
                    "Remove one, or use lkj, which is on the correlations alone.",
                    name.position,
                )
            with Located(name.position):
                check_same_level(_effect(names[0], known), effect)
        numbers = {key: literal(argument, None) for key, argument in arguments.items()}
        with Located(kind.position):
            priors.append(BlockPrior(tuple(name.word for name in names), cast("Any", kind.word), numbers))
            check_whole_block(priors[-1], links)
    return tuple(priors)
