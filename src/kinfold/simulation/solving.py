"""A population's jobs through the engine, with failures told in terms of the user's rows."""

from collections.abc import Callable, Iterable, Sequence

from kinfold.arrays import Floats, Indices
from kinfold.engine import Engine, predict, require_solved
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.simulation.population import Population

# Numbers that one call of the engine may return. It bounds memory, and the wait after Ctrl-C.
BATCH_VALUES = 500_000


def nodes_named(model: Model, names: Iterable[str]) -> dict[str, int]:
    known = model.nodes_by_name
    for name in names:
        if name not in known:
            raise InputError(f"Model {model.name} has nothing named '{name}'.{suggestion(name, known)}")
    return {name: known[name] for name in names}


def solve(
    engine: Engine,
    nodes: Sequence[int],
    population: Population,
    subject: Indices,
    replicate: Indices,
    locate: Callable[[int], str],
    schedules: Indices | None = None,
) -> Floats:
    """(nodes, steps of all jobs). `schedules` gives each job's place in the engine's, by default in turn."""
    effects = population.effects(engine.layout, subject, replicate)
    solved = predict(engine, nodes, population.parameters(replicate), effects, schedules)
    failed = solved.outcome.status != 0
    require_solved(solved.outcome, lambda step: locate(step) + population.label(replicate[failed.argmax()]))
    return solved.values
