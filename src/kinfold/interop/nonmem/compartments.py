"""PREDPP's compartments: the flows of each ADVAN and TRANS, dose modifiers, initial amounts and scales."""

import re
from dataclasses import dataclass

from kinfold.interop.algebra import ONE, ZERO, apply, name, number, product
from kinfold.interop.nonmem.stream import abbreviates
from kinfold.interop.nonmem.work import Work
from kinfold.interop.sequence import Scope
from kinfold.interop.writing import Roots
from kinfold.model.limits import NAMES
from kinfold.model.trees import Expression, parse_expression

_LIBRARY = {
    1: ("central",),
    10: ("central",),
    3: ("central", "peripheral"),
    11: ("central", "peripheral1", "peripheral2"),
}
_WITH_DEPOT = {2: 1, 4: 3, 12: 11}
_GENERAL_LINEAR, _DIFFERENTIAL = (5, 7), (6, 8, 9, 13, 14, 15, 16, 17, 18)
# By ADVAN and TRANS, the rate constants that $PK does not give.
# {c} is the number of the central compartment, and {p} and {q} are those of the peripheral ones.
_FROM_ROOTS = {"K": "ALPHA * BETA / K{p}{c}", "K{c}{p}": "ALPHA + BETA - K{p}{c} - K"}
_TRANSLATIONS = {
    **{(advan, 1): {} for advan in _LIBRARY},
    (1, 2): {"K": "CL / V"},
    (3, 3): {"K": "CL / V", "K{c}{p}": "Q / V", "K{p}{c}": "Q / (VSS - V)"},
    (3, 4): {"K": "CL / V{c}", "K{c}{p}": "Q / V{c}", "K{p}{c}": "Q / V{p}"},
    (3, 5): {"K{p}{c}": "(AOB * BETA + ALPHA) / (AOB + 1)", **_FROM_ROOTS},
    (3, 6): _FROM_ROOTS,
    (11, 4): {
        "K": "CL / V{c}", "K{c}{p}": "Q{p} / V{c}", "K{p}{c}": "Q{p} / V{p}",
        "K{c}{q}": "Q{q} / V{c}", "K{q}{c}": "Q{q} / V{q}",
    },
    (11, 6): {
        "K": "ALPHA * BETA * GAMMA / (K{p}{c} * K{q}{c})",
        "K{c}{q}": "(ALPHA * BETA + (ALPHA + BETA) * GAMMA + K{q}{c} * (K{q}{c} - ALPHA - BETA - GAMMA)"
        " - K * K{p}{c}) / (K{p}{c} - K{q}{c})",
        "K{c}{p}": "ALPHA + BETA + GAMMA - K - K{c}{q} - K{p}{c} - K{q}{c}",
    },
}  # fmt: skip
_MODIFIERS = {"lag": "ALAG", "bioavailability": "F", "duration": "D", "rate": "R"}
_COMPARTMENT = re.compile(
    r"""\bCOMP?[A-Z]*\b\s*=?\s*(?:\(([^)]*)\)|("[^"]*"|'[^']*'|(?!COMP(?:ARTMENT)?\b)[^\s,]+))?"""
)
_ATTRIBUTES = ("INITIALOFF", "NOOFF", "NODOSE", "EQUILIBRIUM", "EXCLUDE", "DEFOBSERVATION", "DEFDOSE")
_ROUTINES = ("CONTR", "CCONTR", "CRIT", "PRED", "PK", "ERROR", "DES", "AES", "MODEL", "INFN", "MIX", "PRIOR")


@dataclass(frozen=True)
class System:
    advan: int
    trans: int
    # In the `.kin` file, and in $MODEL.
    states: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    # Compartments are numbered from 1.
    default_dose: int = 1
    default_observation: int = 1
    initially_off: tuple[int, ...] = ()

    @property
    def numbered(self) -> list[tuple[int, str]]:
        return list(enumerate(self.states, 1))


def read_system(work: Work) -> System:
    line, chosen = work.stream.line("SUBROUTINES", "PK"), {"ADVAN": 0, "TRANS": 1}
    for record in work.stream.all("SUBROUTINES"):
        for key, value in re.findall(r"\b(ADVAN|TRAN)S?[\s=]*(\d{1,4})", record.bare):
            chosen[key.ljust(5, "S")] = int(value)
    for key, value in work.stream.options("SUBROUTINES"):
        if key in _ROUTINES or (key == "TRANS" and not re.fullmatch(r"(TRANS?)?\d*", value)):
            work.refuse(line, "a routine in Fortran", f"{key}={value}")
    advan, trans = chosen.values()
    if not work.stream.all("PK"):
        return System(0, 1)
    if (base := _WITH_DEPOT.get(advan, advan), trans) in _TRANSLATIONS:
        labels = ("depot",) * (advan in _WITH_DEPOT) + _LIBRARY[base]
        states = tuple(map(work.names.take, labels))
        return System(advan, trans, states, tuple(map(str.upper, labels)), 1, labels.index("central") + 1)
    if advan not in (*_GENERAL_LINEAR, *_DIFFERENTIAL) or trans != 1:
        work.refuse(line, "an ADVAN or TRANS that is not translated", f"ADVAN{advan} TRANS{trans}")
        work.program.refusals.raise_any()
    return _from_model(work, advan)


def _from_model(work: Work, advan: int) -> System:
    line, text = (
        work.stream.line("MODEL") or work.stream.line("SUBROUTINES"),
        " ".join(each.bare for each in work.stream.all("MODEL")),
    )
    labels, marked = [], {attribute: list[int]() for attribute in _ATTRIBUTES}
    for k, parts in enumerate(_COMPARTMENT.findall(text), 1):
        words = re.findall(r""""[^"]*"|'[^']*'|[^\s,]+""", "".join(parts))
        label = ""
        for position, word in enumerate(words):
            attribute = next((each for each in _ATTRIBUTES if abbreviates(word, each, 4)), None)
            if attribute and (position or word.startswith("DEF")):
                marked[attribute].append(k)
            elif position:
                work.refuse(line, "$MODEL that cannot be read", word)
            else:
                label = word.strip("\"'")
        labels.append(label or f"COMP{k}")
    for word in re.findall(r"\b(?:DEF[DO]|NODO|INIT|EQUI)\w*", _COMPARTMENT.sub("", text)):
        work.refuse(line, "$MODEL that cannot be read", f"{word} outside brackets")
    stated = re.search(r"\bNC(?:OM\w*|M)\s*=?\s*(\d{1,4})", text)
    labels += [f"COMP{k + 1}" for k in range(len(labels), int(stated[1]) if stated else 0)]
    if marked["EQUILIBRIUM"] or re.search(r"\bI_SS\s*=?\s*[1-9]", text):
        work.refuse(line, "a compartment that starts or stays at equilibrium")
    if not 0 < len(labels) <= NAMES["state"]:
        work.refuse(line, f"$MODEL without compartments, or with over {NAMES['state']}")
        work.program.refusals.raise_any()
    dosed = [k for k in range(1, len(labels) + 1) if k not in marked["NODOSE"]]
    dose, observation = (
        [*marked[attribute], *(k for k, each in enumerate(labels, 1) if each == usual), *others, 1][0]
        for attribute, usual, others in (("DEFDOSE", "DEPOT", dosed), ("DEFOBSERVATION", "CENTRAL", []))
    )
    states = tuple(work.names.take(re.sub(r"^(?=\d|default$)", "comp", label.lower())) for label in labels)
    return System(advan, 1, states, tuple(labels), dose, observation, tuple(marked["INITIALOFF"]))


def dynamics(work: Work, system: System, pk: Scope, first: Scope, des: Scope) -> Roots:
    """`pk`, `first` and `des` are what $PK sets, what it sets when amounts start, and what $DES sets."""
    roots: Roots = {("state", state): first.get(f"A_0({k})", ZERO) for k, state in system.numbered}
    for k, state in system.numbered:
        roots |= {(kind, state): pk[f"{word}{k}"] for kind, word in _MODIFIERS.items() if f"{word}{k}" in pk}
    elements = {f"{array}({k})" for array in ("A_0", "DADT") for k, _ in system.numbered}
    for word in {each for each in (*first, *des) if each.startswith(("A_0(", "DADT("))} - elements:
        line = work.stream.line("PK" if word in first else "DES")
        work.refuse(line, "a compartment that the model lacks", word)
    if system.advan in _DIFFERENTIAL:
        if not any(word.startswith("DADT(") for word in des):
            work.refuse(work.stream.line("SUBROUTINES"), "an ADVAN for differential equations, without any")
        roots |= {("derivative", state): des.get(f"DADT({k})", ZERO) for k, state in system.numbered}
    elif system.states:
        ends = ("out", *system.states, "out")
        rates = _general(work, system, pk) if system.advan in _GENERAL_LINEAR else _library(work, system, pk)
        for (a, b), rate in rates.items():
            roots["flow", f"{ends[a]} -> {ends[b]}"] = product(rate, name(ends[a]))
    for k in system.initially_off:
        state = system.states[k - 1]
        gain = work.program.substituted(roots.get(("derivative", state), ZERO), {state: ZERO})
        if gain != ZERO or any(owner.endswith(f"-> {state}") for _, owner in roots):
            work.refuse(
                work.stream.line("MODEL"),
                "a compartment that is switched on by the data",
                system.labels[k - 1],
            )
    return roots


def _library(work: Work, system: System, pk: Scope) -> dict[tuple[int, int], Expression]:
    base, c, line = (
        _WITH_DEPOT.get(system.advan, system.advan),
        system.default_observation,
        work.stream.line("PK"),
    )
    scope, numbers = {**pk, "A": name(system.states[0])}, {"c": c, "p": c + 1, "q": c + 2}

    def read(formula: str) -> Expression:
        return work.program.read(
            parse_expression(formula.format(**numbers)),
            scope,
            line,
            lambda word, at: work.program.gap(at, "a parameter that $PK does not set", word),
        )

    for constant, formula in _TRANSLATIONS[base, system.trans].items():
        word = constant.format(**numbers)
        scope[word] = work.program.define(word, read(formula), line) if system.trans > 4 else read(formula)
    rates = {(1, 2): read("KA")} if c == 2 else {}
    rates[c, 0] = read("VM / (KM + A)" if base == 10 else "K")
    for k in range(c + 1, len(system.states) + 1):
        rates |= {(c, k): read(f"K{c}{k}"), (k, c): read(f"K{k}{c}")}
    return rates


def _general(work: Work, system: System, pk: Scope) -> dict[tuple[int, int], Expression]:
    """K12 and K1T2. The output is compartment 0, or the one after the last."""
    count, rates = len(system.states), dict[tuple[int, int], Expression]()
    for word, rate in pk.items():
        if not re.fullmatch(r"K\d+T?\d+", word):
            continue
        splits = (
            [word[1:].split("T")] if "T" in word else [[word[1:k], word[k:]] for k in range(2, len(word))]
        )
        pairs = [
            (int(a), int(b) % (count + 1))
            for a, b in splits
            if (b == "0" or b[0] != "0") and 0 < int(a) <= count and int(b) <= count + 1 and int(a) != int(b)
        ]
        if len(pairs) > 1 or rates.keys() & pairs:
            work.refuse(work.stream.line("PK"), "a rate constant with two meanings", word)
        rates |= dict.fromkeys(pairs, rate)
    return rates


def scaled_amount(work: Work, system: System, pk: Scope) -> Expression:
    """F in $ERROR: the scaled amount in the compartment that CMT names, or else in the default one."""

    def scaled(k: int) -> Expression:
        is_central = k == system.default_observation and system.advan in (*_LIBRARY, *_WITH_DEPOT)
        scale = pk.get(f"S{k}") or (pk.get("SC", ONE) if is_central else ONE)
        return apply("/", name(system.states[k - 1]), scale)

    default = scaled(system.default_observation)
    if not work.plan.layout.has("CMT"):
        return default
    chosen = work.program.gap(work.stream.line("ERROR"), "the output compartment", "observed through CMT")
    for k in range(len(system.states), -1, -1):
        chosen = apply("if", apply("==", name("CMT"), number(k)), scaled(k) if k else default, chosen)
    return chosen
