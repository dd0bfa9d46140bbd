"""Runs the code records once, in the order in which NONMEM calls them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kinfold.interop.algebra import ONE, TWO, ZERO, apply, name
from kinfold.interop.nonmem.code import without
from kinfold.interop.nonmem.compartments import System, scaled_amount
from kinfold.interop.nonmem.work import Work
from kinfold.interop.sequence import Assign, Scope, Statement, assignments, flattened, reads
from kinfold.model.trees import Expression

# Before a variable's name: what it held when the record before was done.
EARLIER = "<"


@dataclass(frozen=True)
class Code:
    pk: Sequence[Statement]
    des: Sequence[Statement]
    # Or $PRED.
    error: Sequence[Statement]

    @property
    def statements(self) -> list[Statement]:
        return [*self.pk, *self.des, *self.error]

    def without(self, variables: Sequence[str]) -> "Code":
        return Code(*(without(each, variables) for each in (self.pk, self.des, self.error)))


@dataclass
class Run:
    """What each record leaves set. `first` is $PK's call at which amounts start."""

    first: Scope = field(default_factory=dict)
    pk: Scope = field(default_factory=dict)
    des: Scope = field(default_factory=dict)
    error: Scope = field(default_factory=dict)
    # Where each variable is first found without a value.
    unset: dict[str, int] = field(default_factory=dict)
    # The variables that are read above any line that sets them.
    recursive: set[str] = field(default_factory=set)


def run_code(work: Work, system: System, code: Code, given: Scope) -> Run:
    program, run = work.program, Run()
    targets = {each.name for each in assignments(code.statements)}

    def unset(word: str, line: int) -> Expression:
        if word.startswith(("A_0(", "DADT(", "!")) or word == "F_FLAG":
            return ZERO
        if word not in targets:
            construct = "a name that is not defined, or has no translation"
            return program.gap(line, "an amount that $PK reads" if word.startswith("A(") else construct, word)
        run.unset.setdefault(word, line)
        return name(EARLIER + word)

    met = set(given)
    for statement in flattened(code.statements):
        run.recursive |= set(reads(statement)) - met
        met |= {statement.name} if isinstance(statement, Assign) else set()
    # ICALL is 2 in estimation, and the others are not 0 only for tables.
    given = {**given, "ICALL": TWO, "COMACT": ZERO, "NPDE_MODE": ZERO}
    run.first = program.run(code.pk, {**given, "A_0FLG": ONE}, unset)
    run.pk = program.run(code.pk, {**given, "A_0FLG": ZERO, **_past(work, code, run.first)}, unset)
    amounts = {f"A({k})": name(state) for k, state in system.numbered}
    amounts[f"A({len(amounts) + 1})"] = program.gap(
        work.stream.line("ERROR"), "the output compartment", "read as an amount"
    )
    run.des = program.run(code.des, {**run.pk, **amounts, "T": name("t")}, unset)
    scope = {**run.des, **run.pk, **amounts}
    if system.states:
        scope["F"] = program.define("F", scaled_amount(work, system, run.pk), work.stream.line("ERROR"))
    scope.pop("CALLFL", None)
    run.error = program.run(code.error, scope, unset)
    return run


def _past(work: Work, code: Code, first: Scope) -> dict[str, Expression]:
    """MPAST(i) turns 1 just after MTIME(i), provided that this stays where it is."""
    found = {}
    for each in assignments(code.pk):
        if each.name.startswith("MTIME("):
            moves = any(
                word in ("TIME", "AMT", "EVID") or word[0] == EARLIER
                for word in work.program.inputs(first[each.name])
            )
            gap = work.program.gap(each.line, "a model event time that moves", each.name)
            found[each.name.replace("MTIME", "MPAST")] = (
                gap if moves else apply(">", name("t"), first[each.name])
            )
    return found
