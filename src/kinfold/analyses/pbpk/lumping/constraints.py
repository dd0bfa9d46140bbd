"""From what the user asks for, by name, to the partitions that are allowed."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kinfold.analyses.pbpk.lumping.balance import Balance
from kinfold.analyses.pbpk.lumping.partitions import Allowed, Lump, partition_of
from kinfold.analyses.pbpk.lumping.scenario import Scenario, read_by, timed_states
from kinfold.analyses.pbpk.terms import Anatomy
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.units import parse_unit

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_RESERVED = ("t", "out", "if", "then", "else", "and", "or", "not")
_WHY_UNLIKE = "they differ in unit or in their dose lines, or the model reads the last dose into one"


@dataclass(frozen=True)
class Constraints:
    alone: Sequence[str] = ()
    only_together: Sequence[Sequence[str]] = ()
    # Lumps that are imposed, by name.
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def check(self, model: Model) -> None:
        names, met = [state.name for state in model.states], dict[str, str]()
        if len(names) < 2:
            raise InputError(f"Model {model.name} has fewer than two states, so there is nothing to lump.")
        options = [
            ("--alone", self.alone),
            *((f"--only-together {','.join(group)}", group) for group in self.only_together),
            *((f"--merge {name}={','.join(lump)}", lump) for name, lump in self.merge.items()),
        ]
        for option, states in options:
            for state in states:
                if state not in names:
                    raise InputError(
                        f"{option}: '{state}' is not a state.{suggestion(state, names)} "
                        f"The states are {', '.join(names)}."
                    )
                if state in met:
                    raise InputError(
                        f"{state} is in both {met[state]} and {option}. A state can be alone, in one group "
                        "or in one imposed lump: keep one of them."
                    )
                met[state] = option
        for name, lump in self.merge.items():
            if not _NAME.fullmatch(name) or name in _RESERVED or name in model.nodes_by_name:
                raise InputError(
                    f"--merge: '{name}' cannot name a lump. Choose a name that the model does not use, "
                    "of letters, digits and underscores."
                )
            if len(lump) < 2:
                raise InputError(f"--merge {name} needs two or more states. For one, use --alone.")
            if len(parts := _alike(model, _positions(model, lump))) > 1:
                raise InputError(
                    f"--merge {name}: {_WHY_UNLIKE}. These could be lumps: {_listed(model, parts)}."
                )

    def renamed(self, names: Mapping[str, str]) -> "Constraints":
        return Constraints(
            [names[state] for state in self.alone],
            [[names[state] for state in group] for group in self.only_together],
            {name: [names[state] for state in lump] for name, lump in self.merge.items()},
        )

    def imposed(self, model: Model) -> dict[Lump, str]:
        return {_positions(model, lump): name for name, lump in self.merge.items()}


def allowed_by(
    constraints: Constraints, anatomy: Anatomy, scenario: Scenario, balance: Balance, *, searching: bool
) -> tuple[Allowed, list[str]]:
    """With the warnings. Unless `searching`, the imposed lumps are the only ones."""
    model = anatomy.model
    settled = [*constraints.imposed(model), *((state,) for state in _positions(model, constraints.alone))]
    groups, warnings = list[Lump](), []
    for names in constraints.only_together:
        groups += (parts := _alike(model, _positions(model, names)))
        if len(parts) > 1:
            warnings.append(f"--only-together was split into {_listed(model, parts)}, as {_WHY_UNLIKE}.")
    rest = set(range(len(model.states))).difference(*settled, *groups)
    # Merging states that the scenario never reaches would look free, and spoil every other route.
    spared = {state for state in rest if not (searching and balance.reached[state])}
    spared |= rest & anatomy.followers()
    if not (constraints.alone or constraints.only_together):
        spared |= rest & _special(model, scenario, balance)
    groups += [*_alike(model, rest - spared), *((state,) for state in spared)]
    return Allowed(partition_of(settled), partition_of(groups)), warnings


def check_size(allowed: Allowed, model: Model, balance: Balance, size: int | None) -> None:
    most = min(allowed.largest, len(model.states) - 1)
    if allowed.smallest <= (most if size is None else size) <= most:
        return
    apart = [lump for lump in allowed.settled + allowed.groups if len(lump) == 1]
    said = [f"These stay alone: {', '.join(model.states[state].name for (state,) in sorted(apart))}."] * bool(
        apart
    )
    idle = [model.states[state].name for (state,) in sorted(apart) if not balance.reached[state]]
    said += [f"No dose in the table reaches {', '.join(idle)}."] * bool(idle)
    said += [f"States merge only within {_listed(model, allowed.merging)}."] * bool(allowed.merging)
    if allowed.smallest > most:
        problem = f"No two states of model {model.name} may merge."
    else:
        sizes = f"from {allowed.smallest} to {most}" if allowed.smallest < most else str(most)
        problem = f"--states {size} cannot be reached: of the {len(model.states)} states, {sizes} can remain."
    raise InputError(f"{problem} {' '.join(said)} Change that with --alone, --only-together or --merge.")


def is_concentration(unit: str | None) -> bool:
    length = parse_unit("m").dimension[0][0]
    return unit is not None and dict(parse_unit(unit).dimension).get(length, 0) < 0


def _special(model: Model, scenario: Scenario, balance: Balance) -> set[int]:
    """Dosed, observed, eliminating and collecting states, and those that are not amounts."""
    return {
        *scenario.events.schedule.doses.state.tolist(),
        *read_by(model, scenario.outputs),
        *(balance.eliminating | balance.sinks).nonzero()[0].tolist(),
        *(position for position, state in enumerate(model.states) if is_concentration(state.unit)),
    }


def _alike(model: Model, states: Collection[int]) -> list[Lump]:
    equations, kinds = model.equations, dict[object, list[int]]()
    timed = timed_states(model)
    for state in sorted(states):
        unit = parse_unit(model.states[state].unit or "1")
        kind = state if state in timed else (unit.scale, unit.dimension, equations.dosing[state])
        kinds.setdefault(kind, []).append(state)
    return list(map(tuple, kinds.values()))


def _positions(model: Model, names: Collection[str]) -> Lump:
    return tuple(position for position, state in enumerate(model.states) if state.name in names)


def _listed(model: Model, lumps: Iterable[Lump]) -> str:
    return ", ".join(f"{{{', '.join(model.states[state].name for state in lump)}}}" for lump in lumps)
