"""Variables that the code leaves unset on some records.

NM-TRAN starts a random variable at 0 on each record, unless it is defined by itself. Any other keeps what
it held on the record before. That is harmless where no record can be left out, and it is a column of the
table where it follows from the data alone.
"""

from kinfold.interop.algebra import ONE, ZERO, apply, either, name, number, substituted
from kinfold.interop.conditions import possible
from kinfold.interop.evaluating import evaluated, is_evaluable
from kinfold.interop.nonmem.items import DOSING
from kinfold.interop.nonmem.plans import NEWIND, SCORED, Guard
from kinfold.interop.nonmem.running import EARLIER, Code, Run
from kinfold.interop.nonmem.work import AT_SAMPLES, Work
from kinfold.interop.sequence import assignments, reads
from kinfold.interop.writing import Roots
from kinfold.model.trees import Expression

_MOST_LEVELS, _LARGEST = 50, 20_000
_RANDOM = ("ETA(", "EPS(", "ERR(", "A(")


def zeros(work: Work, code: Code, run: Run) -> dict[str, Expression]:
    """For the random variables. Y is left, since a record without it cannot be scored."""
    # What is assigned makes a variable random, and not the condition under which it is.
    random, lines = {"F"} if work.stream.all("PK") else set(), assignments(code.statements)
    while more := {
        each.name
        for each in lines
        if each.name not in random and any(x in random or x.startswith(_RANDOM) for x in reads(each))
    }:
        random |= more
    doubted = {"Y", *run.recursive}
    for variable, formula, _ in work.program.versions.values():
        # Whoever tests NEWIND means the value to last.
        if formula.word == "if" and NEWIND in formula.operands[0].names:
            doubted |= {variable} if EARLIER + variable in work.program.inputs(formula) else set()
    return {EARLIER + word: ZERO for word in random - doubted}


def settled(work: Work, run: Run, roots: Roots) -> Roots:
    """Without any value from the record before."""
    program, meanings = work.program, {}
    tested = work.tested(roots.values())
    for word in sorted(
        {word for root in roots.values() for word in program.inputs(root) if word[0] == EARLIER}
    ):
        reach = _reach(work, roots, word)
        if not possible([reach], {}) or _by_levels(work, reach, tested):
            meanings[word] = ZERO
        elif column := as_columns(work, run, name(word)):
            meanings[word] = column
        else:
            meanings[word] = _absent_from_data(work, reach, word[1:], run.unset[word[1:]])
    return {key: program.substituted(root, meanings) for key, root in roots.items()}


def as_columns(work: Work, run: Run, expression: Expression) -> Expression | None:
    """In full, if it follows from the data. What it needs from the record before joins the plan."""
    formulas: dict[str, Expression] = {}
    pending = set(work.program.inputs(expression) - work.columns)
    while pending:
        word = pending.pop()
        final = run.error.get(word[1:])
        if word[0] != EARLIER or final is None or "DV" in work.program.inputs(final):
            return None
        # $DES runs at every step of the solver.
        if run.des.get(word[1:]) != run.pk.get(word[1:]):
            return None
        # CALLFL leaves out some records, or adds calls between them.
        calls = run.pk.get("CALLFL") if final == run.pk.get(word[1:]) else run.error.get("CALLFL")
        if calls and work.in_full(calls) != number(-1):
            return None
        formulas[word] = work.in_full(final)
        pending |= set(formulas[word].names) - work.columns - formulas.keys()
    columns = {word: name(f"{word[1:]}_before") for word in formulas}
    if not all(
        each.word.isidentifier() and (each.word in work.plan.carried or each.word not in work.names)
        for each in columns.values()
    ):
        return None
    if not all(map(is_evaluable, (*formulas.values(), work.in_full(expression)))):
        return None
    for word, formula in formulas.items():
        work.plan.carried[columns[word].word] = substituted(formula, columns)
        work.columns.add(columns[word].word)
    return substituted(work.in_full(expression), columns)


def _reach(work: Work, roots: Roots, word: str) -> Expression:
    """The condition under which a root comes to read `word`."""
    known = {word: ONE}

    def reach(node: Expression, operands: list[Expression]) -> Expression:
        if node.kind == "name":
            return known.get(node.word, ZERO)
        if node.word != "if" or set(operands) == {ZERO}:
            return either(*operands)
        test = node.operands[0]
        if all(each in work.columns or each[0] == EARLIER for each in work.program.inputs(test)):
            test = work.in_full(test)
        return either(
            operands[0], apply("and", test, operands[1]), apply("and", apply("not", test), operands[2])
        )

    for version in work.program.behind(roots.values()):
        if word in work.program.inputs(name(version)):
            known[version] = work.program.versions[version].expression.folded(reach)
            # It can double with every line. Always is the safe answer.
            if len(list(known[version].walk())) > _LARGEST:
                return ONE
    found = {key: root.folded(reach) for key, root in roots.items()}
    observed = either(*(each for (kind, _), each in found.items() if kind in AT_SAMPLES))
    always = either(*(each for (kind, _), each in found.items() if kind not in AT_SAMPLES))
    return always if always == observed else either(always, apply("and", name(SCORED), observed))


def _by_levels(work: Work, reach: Expression, tested: dict[str, list[float]]) -> bool:
    """Conditions such as SEX.EQ.0 and SEX.EQ.1 leave nothing out, once other values are refused."""
    levels = {
        column: values
        for column in work.tested([reach])
        if column not in (*DOSING, NEWIND, "TIME", "ID", "MDV", "DV")
        if (values := sorted({*tested.get(column, ()), *(work.seen(column) or ())}))
        if (work.data or len(values) > 1) and len(values) <= _MOST_LEVELS
    }
    if possible([reach], levels):
        return False
    work.levels |= levels
    return True


def _absent_from_data(work: Work, reach: Expression, variable: str, line: int) -> Expression:
    if work.data and set(reach.names) <= work.data.keys() and not evaluated(reach, work.data).any():
        work.plan.guards.append(Guard(reach, f"The control stream gives {variable} no value on this row."))
        condition = substituted(reach, {SCORED: ONE}).to_text()
        work.notes.append(
            f"{variable} is not set if {condition}. The data have no such row; the model has 0 there."
        )
        return ZERO
    return work.program.gap(line, "a variable that keeps its value from the record before", variable)
