"""What acts in NONMEM by being set, and not by being read: each is refused, or noted as left out."""

from collections.abc import Sequence

from kinfold.data.runs import changes
from kinfold.interop.algebra import ONE, ZERO, number
from kinfold.interop.nonmem.code import EXIT, OBSTACLE
from kinfold.interop.nonmem.items import ROLES_OF_PREDPP
from kinfold.interop.nonmem.plans import NEWIND, SCORED
from kinfold.interop.nonmem.running import Code, Run
from kinfold.interop.nonmem.work import AT_SAMPLES, Work
from kinfold.interop.sequence import Branch, Statement, assignments, flattened, reads
from kinfold.interop.writing import Roots

# With the value, if any, at which each does nothing.
_RESERVED = {
    "YLO": ("a truncated likelihood", None),
    "YUP": ("a truncated likelihood", None),
    "CTLO": ("a likelihood of intervals", None),
    "CTUP": ("a likelihood of intervals", None),
    "XSCALE": ("a scale of time", ONE),
    "TSCALE": ("a scale of time", ONE),
    "I_SS": ("a compartment that starts or stays at equilibrium", ZERO),
    "A_UFLG": ("amounts that the code replaces", ZERO),
    "PRED_IGNORE_DATA": ("records that the code leaves out", ZERO),
    "RPTO": ("records that the code repeats", ZERO),
}
_SIMULATING = number(4)


def check_code(work: Work, code: Code, run: Run, roots: Roots) -> None:
    _check_statements(work, code, run)
    _check_targets(work, code.statements)
    _check_reads(work, code, roots)
    _check_calls(work, run)
    if work.plan.layout.has("L2") and not _has_single_samples(work):
        work.refuse(work.stream.line("INPUT"), "residual errors that several samples share", "L2")


def _check_statements(work: Work, code: Code, run: Run) -> None:
    program = work.program
    for each in assignments(code.statements):
        if (value := run.error.get(each.name)) is None:
            continue
        if each.name == EXIT:
            work.notes.append(f"EXIT at line {each.line} is left out, so a fit may go where NONMEM's cannot.")
        elif each.name.startswith(OBSTACLE):
            program.refusals.found += [program.gaps[x] for x in program.inputs(value) & program.gaps.keys()]
        elif each.name in _RESERVED and value != _RESERVED[each.name][1]:
            work.refuse(each.line, _RESERVED[each.name][0], each.name)
        elif each.name.startswith("CORRL2"):
            work.refuse(each.line, "residual errors that several samples share", each.name)
    for branch in (each for each in flattened(code.statements) if isinstance(each, Branch)):
        if "ICALL" in reads(branch) and _SIMULATING in branch.condition.walk() and assignments([branch]):
            work.notes.append(f"The code for simulation at line {branch.line} is left out.")


def _check_targets(work: Work, statements: Sequence[Statement], *, lasting: bool = False) -> None:
    """Under ICALL 0 or 1, an assignment rewrites the data set. So may any to an item that PREDPP reads."""
    for each in statements:
        if isinstance(each, Branch):
            on_call = "ICALL" in reads(each)
            if not (on_call and _SIMULATING in each.condition.walk()):
                _check_targets(work, each.then, lasting=lasting or on_call)
            _check_targets(work, each.otherwise, lasting=lasting)
        elif (column := work.plan.layout.columns.get(each.name)) and (lasting or column in ROLES_OF_PREDPP):
            work.refuse(each.line, "a data item that the code changes", each.name)


def _check_reads(work: Work, code: Code, roots: Roots) -> None:
    program = work.program
    if any("DV" in program.inputs(root) for root in roots.values()):
        versions = [program.versions[word] for word in program.behind(roots.values())]
        lines = [each.line for each in versions if "DV" in each.expression.names]
        work.refuse(min(lines, default=work.stream.line("ERROR", "PRED")), "a prediction that depends on DV")
    observed = program.behind(root for (kind, _), root in roots.items() if kind in AT_SAMPLES)
    shared = {each.name for each in assignments(code.des)} & {program.versions[x].variable for x in observed}
    shared &= {word for each in flattened(code.error) for word in reads(each)}
    if shared := shared - {each.name for each in assignments([*code.pk, *code.error])}:
        work.notes.append(
            f"$ERROR reads {', '.join(sorted(shared))} from $DES: here at the sample's time, and in NONMEM "
            "at the solver's last step."
        )


def _check_calls(work: Work, run: Run) -> None:
    program = work.program
    if "CALLFL" in run.pk and work.in_full(run.pk["CALLFL"]) not in (number(-1), number(-2)):
        read = {
            word for each in run.pk.values() if each.word in program.versions for word in program.inputs(each)
        }
        work.plan.constant = sorted(read & work.columns)
    if run.error.get("CALLFL") == ONE:
        work.refuse(work.stream.line("ERROR"), "$ERROR that is called once for each subject")


def _has_single_samples(work: Work) -> bool:
    if work.data is None:
        return False
    group = (changes(work.data["L2"]) | (work.data[NEWIND] < 2)).cumsum()
    return bool(changes(group[work.data[SCORED] == 1]).all())
