"""What becomes of the parameters of a lump's members."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.analyses.pbpk.terms import OUT, Anatomy, Term
from kinfold.arrays import Floats

# Members with up to this share of an observed lump have their parameters fixed, as the lungs' are in blood.
_MINOR = 1 / 3


@dataclass(frozen=True)
class Role:
    lump: Lump
    # Whether its efflux becomes a parameter. Then nothing but its own first-order outflows reads it.
    has_rate: bool
    # Free parameters that act only through this lump, and are fixed.
    own: tuple[str, ...]
    # Free parameters and random effects that act on its efflux, and stay as they are.
    shared: tuple[str, ...]
    effects: tuple[str, ...]
    # Free parameters of inflows that have become one flow.
    pooled: tuple[str, ...]


def role_of(lump: Lump, anatomy: Anatomy, shares: Shares, outputs: tuple[str, ...], weights: Floats) -> Role:
    model, members = anatomy.model, [anatomy.states[state] for state in lump]

    def free(names: set[str]) -> tuple[str, ...]:
        return tuple(p.name for p in model.parameters if p.name in names and not p.fixed)

    def is_outflow(term: Term) -> bool:
        stays = term.source in members or (term.source == OUT and term.target in members)
        return term.state in members and (stays or anatomy.is_transfer(term))

    # A flow within the lump is gone, whatever its form.
    kept = [term for term in anatomy.terms if not (term.source in members and term.target in members)]
    others = [term for term in kept if not is_outflow(term)]
    elsewhere = anatomy.behind(
        [
            *outputs,
            *(name for term in others for name in (*term.names, term.state or OUT)),
            *(
                name
                for line in anatomy.lines
                if line.kind in ("observe", "dose", "state")
                for name in line.uses
            ),
        ]
    )
    exits = [term for term in anatomy.transfers if term.state in members and term.target not in members]
    in_exits = anatomy.behind(name for term in exits for name in term.names)
    by_member = [anatomy.behind(weight.expression.names) for weight in shares.weights_of(lump)]
    in_weights = set[str]().union(*by_member)
    pooled = free(set[str]().union(*_differences(anatomy, others, members)))
    if not exits or not elsewhere.isdisjoint(members):
        own = free(in_weights - in_exits - elsewhere)
        held = sum(weights[s] for s, names in zip(lump, by_member, strict=True) if names.intersection(own))
        return Role(lump, False, own if held <= _MINOR * weights[list(lump)].sum() else (), (), (), pooled)
    in_efflux = in_exits if shares.equal else in_exits | in_weights
    own, shared = free(in_efflux - elsewhere), free(in_efflux & elsewhere)
    effects = tuple(effect.name for effect in model.effects if effect.name in in_efflux)
    # With nothing to stand for, a rate would only repeat the shared parameters.
    return Role(lump, bool(own or not shared), own, shared, effects, pooled)


def names_for(
    lumps: tuple[Lump, ...],
    anatomy: Anatomy,
    labels: Sequence[str],
    imposed: Mapping[Lump, str],
    observed: frozenset[int],
    weights: Floats,
) -> dict[Lump, str]:
    """A lump is `central` if it is observed; otherwise it takes its members' names, stem, or largest.

    `labels` are the user's names for the states. The names are taken from then on.
    """
    names = {lump: imposed.get(lump) or anatomy.states[lump[0]] for lump in lumps}
    for lump in lumps:
        if len(lump) > 1 and lump not in imposed:
            members = [labels[state] for state in lump]
            stems = {member.rstrip("0123456789_") for member in members}
            largest = labels[max(lump, key=lambda state: weights[state])]
            choices = [
                *["central"] * (not observed.isdisjoint(lump)),
                *["_".join(members)] * (len(lump) == 2 and observed.isdisjoint(lump)),
                *(stem for stem in stems if len(stems) == 1 and len(stem) > 2),
                f"{largest.removesuffix('_group')}_group",
            ]
            taken = {name.casefold() for name in (*anatomy.taken, *names.values())}
            names[lump] = anatomy.fresh(next((c for c in choices if c.casefold() not in taken), choices[-1]))
    anatomy.taken.update(names.values())
    return names


def _differences(anatomy: Anatomy, terms: list[Term], members: list[str]) -> Iterator[set[str]]:
    """For each state that feeds several members, the names that only some of those flows depend on."""
    feeds: dict[str, list[set[str]]] = {}
    for term in terms:
        if term.state and term.target in members and term.state not in members:
            feeds.setdefault(term.state, []).append(anatomy.behind(term.names))
    for flows in feeds.values():
        yield set.union(*flows) - set.intersection(*flows)
