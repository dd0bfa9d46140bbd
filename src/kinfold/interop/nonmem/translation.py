"""A control stream as `.kin` text, with the plan for its data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kinfold.data.options import DataOptions, Dialect
from kinfold.errors import InputError
from kinfold.interop.algebra import ZERO, name
from kinfold.interop.names import Names
from kinfold.interop.nonmem.abbreviations import read_replacements
from kinfold.interop.nonmem.carrying import settled, zeros
from kinfold.interop.nonmem.checks import check_code
from kinfold.interop.nonmem.code import Reader
from kinfold.interop.nonmem.compartments import System, dynamics, read_system
from kinfold.interop.nonmem.endpoints import Endpoint, Observer
from kinfold.interop.nonmem.items import read_layout
from kinfold.interop.nonmem.methods import Estimation, read_estimation
from kinfold.interop.nonmem.occasions import with_effects
from kinfold.interop.nonmem.parameters import Declaration, Parameters
from kinfold.interop.nonmem.plans import FREE_TIME, NEWIND, SUPPLIED, Plan, numbers_of
from kinfold.interop.nonmem.printing import model_text, table_notes
from kinfold.interop.nonmem.priors import read_priors
from kinfold.interop.nonmem.records import read_records
from kinfold.interop.nonmem.running import Code, Run, run_code
from kinfold.interop.nonmem.stream import read_stream
from kinfold.interop.nonmem.tables import read_table
from kinfold.interop.nonmem.values import read_blocks, read_thetas
from kinfold.interop.nonmem.work import AT_SAMPLES, Work
from kinfold.interop.refusals import Refusals
from kinfold.interop.sequence import Branch, Program, Statement, assignments, flattened
from kinfold.interop.writing import Roots, written


@dataclass(frozen=True)
class Translation:
    text: str
    # Where the model does something else than NONMEM, or rests on an assumption.
    notes: tuple[str, ...]
    # What the text cannot say of the table, and `plan` does to it.
    table_notes: tuple[str, ...]
    plan: Plan
    estimation: Estimation
    declarations: tuple[Declaration, ...]
    # How many THETAs, ETAs and EPSs there are, used or not.
    counts: tuple[int, int, int]

    def dialect(self, options: DataOptions) -> Dialect:
        return Dialect(**vars(options), reader=partial(read_table, self.plan))


def translate(text: str, path: Path) -> Translation:
    """`path` names the file in messages, and the data are found from its folder."""
    work = _start(text, path)
    program, refusals, stream = work.program, work.program.refusals, work.stream
    system, before = read_system(work), len(refusals.found)
    code, thetas = _code(work, system), read_thetas(stream, refusals)
    omegas, sigmas = (read_blocks(stream, record, refusals) for record in ("OMEGA", "SIGMA"))
    is_broken, priors = len(refusals.found) > before, read_priors(stream, refusals)
    if is_broken:
        # What could not be read would make a flood of undefined names.
        read_estimation(work, interacts=False)
        refusals.raise_any()

    parameters = Parameters(work, {each.name for each in assignments(code.statements)})
    code = code.without(parameters.add_thetas(thetas, priors, code.statements))
    parameters.add_sigmas(sigmas)
    parameters.add_etas(omegas)
    run = _run(work, system, code, parameters)
    roots, endpoints = _roots(work, system, code, run, parameters)
    noise = {word for each in endpoints for word in program.inputs(each.noise.sd)}
    estimation = read_estimation(
        work, interacts=any(x.startswith("ETA(") or x in system.states for x in noise)
    )
    found = written(program, with_effects(work, parameters, omegas, roots), work.names, work.levels)
    refusals.raise_any()

    _finish_plan(work, found.names)
    declarations = parameters.used(found.names)
    of_table = table_notes(work)
    return Translation(
        text=model_text(work, path, system, declarations, found, endpoints, of_table),
        notes=tuple(dict.fromkeys(work.notes)),
        table_notes=tuple(of_table),
        plan=work.plan,
        estimation=estimation,
        declarations=tuple(declarations),
        counts=(len(thetas), sum(len(b.numbers) for b in omegas), sum(len(b.numbers) for b in sigmas)),
    )


def _start(text: str, path: Path) -> Work:
    refusals = Refusals(str(path))
    stream = read_stream(text, refusals)
    layout = read_layout(stream, path.parent, refusals)
    columns = {*layout.columns.values(), *SUPPLIED, FREE_TIME}
    work = Work(stream, Program(refusals), Plan(layout), Names(columns), columns, None)
    if not layout.has("ID"):
        work.refuse(stream.line("INPUT"), "no subjects", "$INPUT lacks ID")
    elif stream.all("PK") and not layout.has("TIME"):
        work.refuse(stream.line("INPUT"), "compartments without times", "$INPUT lacks TIME")
    elif layout.file and layout.has_file:
        try:
            table = read_records(layout.file, layout)
            work.data = numbers_of(table.columns, len(table), layout.null)
        except InputError as error:
            work.notes.append(f"The model was translated without its data. {error}")
    if stream.all("PRED"):
        work.plan.counts_time = not layout.has("TIME")
        time = (work.data or {}).get("TIME")
        if work.data and time is not None and (time[1:] < time[:-1])[work.data[NEWIND][1:] == 2].any():
            work.plan.counts_time, work.data[FREE_TIME] = True, time
    if line := stream.later_problem:
        work.notes.append(f"Only the first problem is translated, and not the one at line {line}.")
    return work


def _code(work: Work, system: System) -> Code:
    replacements = {
        f"{array}({label})": name(f"{array}({k})")
        for k, label in enumerate(system.labels, 1)
        for array in ("A", "A_0", "DADT")
        if label.isidentifier()
    }
    replacements |= read_replacements(work.stream, work.plan.layout.columns, work.program.refusals)

    def read(*names: str) -> list[Statement]:
        readers = (Reader(record, work.program, replacements) for record in work.stream.all(*names))
        return [each for reader in readers for each in reader.statements()]

    for each in assignments(read("INFN")):
        if each.name in work.plan.layout.columns or each.name.startswith(("THETA", "OMEGA", "SIGMA")):
            work.refuse(each.line, "data or values that $INFN changes", each.name)
    return Code(read("PK"), read("DES"), read("ERROR", "PRED"))


def _run(work: Work, system: System, code: Code, parameters: Parameters) -> Run:
    items = {word: word for word in SUPPLIED} | work.plan.layout.columns
    given = {
        label: name(FREE_TIME if column == "TIME" and work.plan.counts_time else column)
        for label, column in items.items()
    } | parameters.scope
    return run_code(work, system, code, given)


def _roots(
    work: Work, system: System, code: Code, run: Run, parameters: Parameters
) -> tuple[Roots, list[Endpoint]]:
    program, unset = work.program, zeros(work, code, run)
    roots = dynamics(work, system, run.pk, run.first, run.des)
    roots = {key: program.substituted(root, unset) for key, root in roots.items()}
    lines = [each.line for each in assignments(code.error) if each.name == "Y"]
    named = work.tested(each.condition for each in flattened(code.error) if isinstance(each, Branch))
    known = unset | dict.fromkeys(("EVID", "MDV", "AMT"), ZERO)
    line = max(lines, default=work.stream.line("ERROR", "PRED"))
    endpoints = Observer(work, system, parameters, run, known, line, named.get("CMT", [])).endpoints()
    for each in endpoints:
        roots |= {("prediction", each.name): each.noise.prediction, ("sd", each.name): each.noise.sd}
    roots = settled(work, run, roots)
    check_code(work, code, run, roots)
    # These are evaluated at a record, where TIME is the time.
    for key in (key for key in roots if key[0] in (*AT_SAMPLES, "state")):
        roots[key] = program.substituted(roots[key], {"TIME": name("t")})
    return roots, endpoints


def _finish_plan(work: Work, read: set[str]) -> None:
    plan = work.plan
    plan.covariates = sorted(work.columns & (read | work.levels.keys()))
    plan.constant = [column for column in plan.constant if column in plan.covariates]
    if timed := [column for column in plan.covariates if column in ("TIME", "AMT", "EVID", *plan.carried)]:
        work.notes.append(
            f"The model reads {', '.join(timed)} from the table, each row's value over the interval that "
            "ends there. As in NONMEM, predictions therefore depend on which rows there are, and an ADDL "
            "repeat is not a row."
        )
