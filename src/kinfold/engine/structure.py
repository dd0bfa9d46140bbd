"""What the equations' form allows: which nodes change with time, and which propagators apply."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kinfold.model.equations import Equations, Node

Solver = Literal["closed form", "matrix exponential", "Dormand-Prince", "Rodas4"]

_CLOCKS = ("time", "since_dose")


@dataclass(frozen=True)
class Structure:
    # Per node: the states that it reads, and whether it can change while the covariates do not.
    reads: tuple[frozenset[int], ...]
    dynamic: tuple[bool, ...]
    # The derivatives depend on time or on the last dose, and not only on the states.
    forced: bool
    # They depend on `t` itself.
    reads_clock: bool
    # The angles of their sines and cosines that turn with time.
    angles: tuple[int, ...]
    # The derivatives are affine in the states, with coefficients that are not forced.
    linear: bool
    # Comparisons in the derivatives that can flip while time passes.
    switches: tuple[int, ...]
    # States that feed others and are fed by none.
    depots: tuple[int, ...]
    # States that change only in proportion to themselves, other than by plain first-order loss.
    populations: tuple[int, ...]
    # States that the derivatives divide by, compare or take a function of.
    sensed: frozenset[int]
    # A depot, and an observed linear compartment that nothing else feeds, if there is just one such pair.
    oral_pair: tuple[int, int] | None
    # The first choice, and the one for the subjects that it cannot take.
    solvers: tuple[Solver, Solver]


def closure(nodes: tuple[Node, ...], roots: Iterable[int], known: Iterable[int] = ()) -> list[int]:
    """The roots and all that they need, in order, not looking behind `known` nodes."""
    found, stops = set(roots), set(known)
    pending = [node for node in found if node not in stops]
    while pending:
        for operand in nodes[pending.pop()].operands:
            if operand not in found:
                found.add(operand)
                if operand not in stops:
                    pending.append(operand)
    return sorted(found)


@functools.lru_cache(maxsize=256)
def structure_of(equations: Equations) -> Structure:
    nodes = equations.nodes
    reads: list[frozenset[int]] = []
    timed: list[bool] = []
    forced: list[bool] = []
    for operation, operands, constant in nodes:
        own = frozenset([int(constant)] if operation == "state" else [])
        reads.append(own.union(*(reads[operand] for operand in operands)))
        interpolated = operation == "covariate" and equations.covariates[int(constant)] == "linear"
        timed.append(operation in _CLOCKS or interpolated or any(timed[operand] for operand in operands))
        forced.append(timed[-1] or operation == "last_dose" or any(forced[operand] for operand in operands))

    affine = _affine(nodes, reads)
    needed = closure(nodes, equations.derivatives)
    switches = tuple(n for n in needed if nodes[n].operation in ("lt", "le") and (timed[n] or reads[n]))
    is_forced = any(forced[node] for node in equations.derivatives)
    linear = not is_forced and all(affine[node] for node in equations.derivatives)
    sources = [reads[node] - {state} for state, node in enumerate(equations.derivatives)]
    depots = tuple(s for s in range(len(sources)) if not sources[s] and any(s in fed for fed in sources))
    plain = [affine[node] and not forced[node] for node in equations.derivatives]
    observed = frozenset[int]().union(*(reads[endpoint.prediction] for endpoint in equations.endpoints))
    pairs = [(d, s) for d in depots for s in observed if sources[s] == {d} and plain[d] and plain[s]]
    oral_pair = pairs[0] if len(pairs) == 1 else None
    solvers: tuple[Solver, Solver] = ("Dormand-Prince", "Rodas4")
    if linear:
        closed = _is_small_exchange({s: fed for s, fed in enumerate(sources) if s not in depots})
        solvers = ("closed form" if closed else "matrix exponential", "matrix exponential")
    dynamic = tuple(bool(read) or moved for read, moved in zip(reads, forced, strict=True))
    curved = [nodes[n] for n in needed if nodes[n].operation not in ("add", "sub", "neg", "mul", "if")]
    sensed = frozenset[int]().union(
        *(reads[n] for operation, operands, _ in curved for n in operands[operation == "div" :])
    )
    reads_clock = any(nodes[node].operation == "time" for node in needed)
    angles = tuple(nodes[n].operands[0] for n in needed if nodes[n].operation in ("sin", "cos") and timed[n])
    return Structure(
        tuple(reads),
        dynamic,
        is_forced,
        reads_clock,
        angles,
        linear,
        switches,
        depots,
        _populations(equations, sources, plain),
        sensed,
        oral_pair,
        solvers,
    )


def _affine(nodes: tuple[Node, ...], reads: list[frozenset[int]]) -> list[bool]:
    """Per node: whether it is a sum of terms with at most one state each, as a factor."""
    affine: list[bool] = []
    for position, (operation, operands, _) in enumerate(nodes):
        varying = [bool(reads[operand]) for operand in operands]
        keeps_form = (
            operation in ("add", "sub", "neg")
            or (operation == "mul" and not all(varying))
            or (operation == "div" and not varying[1])
            or (operation == "if" and not varying[0])
        )
        constant_or_leaf = not reads[position] or not operands
        affine.append(constant_or_leaf or (keeps_form and all(affine[operand] for operand in operands)))
    return affine


def _populations(equations: Equations, sources: list[frozenset[int]], plain: list[bool]) -> tuple[int, ...]:
    """Single states, and cycles such as that of infected cells and virus, which are there from the start."""
    nodes, size = equations.nodes, len(sources)
    found = {s for s in range(size) if not plain[s] and s in _stay_empty(equations, frozenset([s]))}
    group = frozenset(range(size))
    while (fewer := _stay_empty(equations, group)) != group:
        group = fewer
    upstream = {state: set(sources[state] & group) for state in group}
    for between in group:
        for reached in upstream.values():
            if between in reached:
                reached |= upstream[between]
    for state in group:
        if nodes[equations.initial[state]] != Node("number"):
            found |= {other for other in upstream[state] if state in upstream[other]}
    return tuple(sorted(found))


def _stay_empty(equations: Equations, empty: frozenset[int]) -> frozenset[int]:
    """Those of these states whose derivatives are 0 while all of them are."""
    zero: dict[int, bool] = {}
    for node in closure(equations.nodes, (equations.derivatives[state] for state in empty)):
        operation, operands, constant = equations.nodes[node]
        parts = [zero[operand] for operand in operands]
        match operation:
            case "state":
                zero[node] = int(constant) in empty
            case "add" | "sub" | "if":
                zero[node] = all(parts[-2:])
            case "mul":
                zero[node] = any(parts)
            case _:
                zero[node] = operation in ("neg", "div") and parts[0]
    return frozenset(state for state in empty if zero[equations.derivatives[state]])


def _is_small_exchange(sources: dict[int, frozenset[int]]) -> bool:
    """At most three states, each of which reaches every other."""
    return len(sources) <= 3 and all(
        source == state or source in fed or any(source in sources.get(between, ()) for between in fed)
        for state, fed in sources.items()
        for source in sources
    )


def leaves(nodes: tuple[Node, ...], roots: Iterable[int], kind: str, known: Iterable[int] = ()) -> list[int]:
    """The positions in the model of the parameters, effects or covariates that the roots read."""
    return [int(nodes[k].constant) for k in closure(nodes, roots, known) if nodes[k].operation == kind]
