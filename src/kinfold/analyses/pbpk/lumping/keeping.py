"""Which of the full model's lines, and of the new ones, the reduced model needs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from kinfold.analyses.pbpk.lumping.formulas import Formulas
from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.terms import reached
from kinfold.model.lines import Line

_DYNAMICS = ("state", "flow", "derivative", "dose", "observe")


@dataclass(frozen=True)
class Kept:
    # The `use` lines, and the names that they declare.
    modules: list[str]
    in_modules: set[str | None]
    # The full model's other lines that stay as they are, but for its flows.
    lines: list[Line]
    # Each state's line and definitions; and the dose lines and flows.
    blocks: dict[Lump, list[Line]]
    flows: list[Line]
    # Parameters that were free, and are now constants or gone.
    fixed: list[str]
    removed: list[str]
    lost_orders: list[Line]
    idle_effects: list[str]


def kept_of(formulas: Formulas, own: Collection[str], outputs: Sequence[str], *, keep_modules: bool) -> Kept:
    """`own` are the parameters that belong to merged states alone."""
    anatomy, model = formulas.anatomy, formulas.anatomy.model
    modules = _untouched_modules(formulas) if keep_modules else []
    lines = [line for line in anatomy.lines if line.module not in modules]
    inside = [line for line in anatomy.lines if line.module in modules]

    def of(*kinds: str) -> list[Line]:
        return [line for line in lines if line.kind in kinds]

    declared = {line.name: line for line in of("state")}
    blocks = {
        lump: [formulas.state(lump, declared), *formulas.definitions(lump)]
        for lump in formulas.names
        if anatomy.states[lump[0]] in declared
    }
    flows = [*_doses(formulas, of("dose")), *formulas.flows(of("flow", "derivative"))]
    added = [line for block in blocks.values() for line in block]
    uses = anatomy.uses | {line.name or "": line.uses for line in added if line.kind == "definition"}

    before = anatomy.behind(_acting(anatomy.lines))
    active = reached(uses, _acting([*added, *flows, *of("observe"), *inside]))
    idle = {p.name for p in model.parameters if not p.fixed and p.name in before - active}.union(own)
    lost_orders = [line for line in of("order") if anatomy.behind(line.uses) & idle]
    # What leaves a member now follows the lump's rate, and no longer the member's own parameters.
    replaced = {name for rate in formulas.rates.values() for name in rate.replaces}
    for_users = [
        name
        for name in anatomy.definitions
        if not anatomy.behind([name]) & (replaced if anatomy.is_moving(name) else idle)
        and (anatomy.is_moving(name) or name not in before)
    ]
    steps = {formulas.own("physiological", lump) for lump in formulas.rates}
    readers = [line for line in (*of("order", "random"), *inside) if line not in lost_orders]
    wanted = [*active, *outputs, *model.ranges, *for_users, *(name for line in readers for name in line.uses)]
    needed = reached(uses, [*wanted, *(line.name for line in added if line.name and line.name not in steps)])

    unused = [line for line in of("param", "definition") if line.name not in needed]
    gone = {str(line.name) for line in unused if line.kind == "definition" or line.name in before}
    in_modules = {line.name for line in inside}
    staying = [
        line
        for line in lines
        if line.kind not in ("state", "flow", "derivative", "dose")
        and line.name not in idle | gone
        and line not in lost_orders
        and (line.kind != "value" or line.name in in_modules)
    ]
    return Kept(
        modules,
        in_modules,
        staying,
        {lump: [line for line in block if line.name in needed] for lump, block in blocks.items()},
        flows,
        [p.name for p in model.parameters if p.name in idle and p.name not in gone],
        [p.name for p in model.parameters if p.name in idle and p.name in gone],
        lost_orders,
        [effect.name for effect in model.effects if effect.name in before - active],
    )


def _acting(lines: Iterable[Line]) -> list[str]:
    return [name for line in lines if line.kind in _DYNAMICS for name in line.uses]


def _untouched_modules(formulas: Formulas) -> list[str]:
    """The `use` lines that can stay. A module's states take the last CMT numbers, and must have had them."""
    lines = formulas.anatomy.lines
    touched = {line.module for line in lines if formulas.touches(line)}
    kept = list(dict.fromkeys(line.module for line in lines if line.module and line.module not in touched))
    theirs = [line for line in lines if line.kind == "state" and line.module in kept]
    positions = {each.name: each.position for each in formulas.anatomy.model.needs.compartments}
    last = max(positions.values())
    if [positions[line.name or ""] for line in theirs] == list(range(last - len(theirs) + 1, last + 1)):
        return kept
    return [module for module in kept if all(line.module != module for line in theirs)]


def _doses(formulas: Formulas, lines: Iterable[Line]) -> Iterator[Line]:
    """The members of a lump have the same modifiers, so the first one's serve."""
    for line in lines:
        lump = formulas.lump_of[line.name or ""]
        if formulas.anatomy.states[lump[0]] == line.name:
            modifiers = ", ".join(f"{key}={value.to_text()}" for key, value in line.arguments.items())
            yield Line("dose", formulas.names[lump], f"dose {formulas.names[lump]} : {modifiers}", line.uses)
