"""A model as a NONMEM control stream."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from kinfold.data import Events
from kinfold.interop.algebra import ZERO, apply, call, name, number, product, total
from kinfold.interop.export import shared
from kinfold.interop.export.dataset import Dataset, dataset_of
from kinfold.interop.export.flat import Flat
from kinfold.interop.export.fortran import Code
from kinfold.interop.export.naming import Namer
from kinfold.interop.export.nonmem_data import derived_columns, nonmem_dataset
from kinfold.interop.export.nonmem_error import observe
from kinfold.interop.export.nonmem_values import Eta, eta_blocks, omega_records, theta_records
from kinfold.interop.export.references import mu_referenced
from kinfold.interop.refusals import Refusals
from kinfold.model import Model
from kinfold.model.trees import Expression

# Data items, PREDPP's and NONMEM's own variables, functions, and what the code below uses.
_RESERVED = """
    ID L1 L2 DV MDV TIME DATE DAT[123] EVID AMT RATE SS II ADDL CMT PCMT CALL CONT DROP SKIP XVID[1-5] DVID
    CENS LIMIT BOUNDED INFDUR RAW MRG RPT REPL [ABEFGHPTWY] HH GG DA DP DT IR DADT S[C0-9]+ FO [FRDPA][0-9]+
    ALAG[0-9]* [XT]SCALE MU(_[0-9]+)? A_[0U].* I_SS ISSMOD F_FLAG THETA[0-9]* ETA?[0-9]* ETAS EPS[0-9]* ERR
    OMEGA SIGMA MTIME MNOW MPAST MNEXT MTDIFF NEWIND NEWL2 ICALL CALLFL DOSTIM DOSREC COM COMACT COMSAV
    COMRES MIX(NUM|EST|P) IDEF IREV EVTREC DATREC NVNT INDXS NETAS NEPS N[ID]REC IERPRD NETEXT TSTATE ISFINL
    MSEC MFIRST YLO YUP CTLO CTUP PR_Y OBJI IREP NREP [CNEI]*W?(PRED|RES)I? NPDE?
    P?(EXP|LOG|LOG10|SQRT|A?SIN|A?COS|A?TAN) D(EXP|LOG|SQRT|ABS) ABS INT MIN MAX MOD PHI GAMLN PDZ PZR PNP
    PHE PNG IF THEN ELSE ELSEIF END ENDIF DO WHILE ENDDO EXIT RETURN WRITE PRINT OPEN CLOSE AND OR NOT EQ NE
    LT LE GT GE INF FILE FORMAT LAST BY OUTPUT
"""
_MODIFIERS = {"lag": "ALAG", "bioavailability": "F", "duration": "D", "rate": "R"}
_LONGEST_NAME = 20
# PREDPP's default limit, with the output compartment.
_MOST_COMPARTMENTS = 30
RESIDUALS = ("RES", "IRES", "IWRES", "CWRES", "NPDE")


@dataclass(frozen=True)
class ControlStream(shared.Exported):
    data: Dataset | None
    etas: list[list[Eta]]
    # By file, the columns of each $TABLE: the heading, and the name in `flat` or the column of `data`.
    tables: Mapping[str, Mapping[str, str]]


def to_nonmem(model: Model, events: Events | None, stem: str, data_file: str) -> ControlStream:
    """`stem` names the run, and so its tables."""
    refusals = Refusals(f"Model {model.name}")
    flat = shared.checked(model, refusals)
    data = nonmem_dataset(flat, events, dataset_of(flat, events, refusals)) if events else None
    for effect in model.effects:
        if effect.per and not data:
            detail = f"{effect.name}: NONMEM needs an ETA for each, so give DATA"
            refusals.add(shared.line_of(model, "random", effect.name), "occasions of unknown number", detail)
    warnings = [*shared.omissions(model), *(data.warnings if data else _demands(flat))]
    thetas = theta_records(model, refusals, warnings)
    if data and "@CENS" in data.columns:
        shared.check_censoring(flat, data.columns, refusals)
    refusals.raise_any()
    return _Writer(flat, data).stream(stem, data_file, thetas, warnings)


def _demands(flat: Flat) -> list[str]:
    """Where a table that kinfold reads would silently mean something else to NONMEM."""
    model = flat.model
    demands = [f"DV must be the logarithm of {need.name}" for need in model.endpoints if need.positive]
    demands += [
        f"{need.name} is carried forward, so each change needs a record with EVID 2 and the old value first"
        for need in model.covariates
        if need.between == "previous"
    ]
    if derived_columns(flat) or "t" in flat.reach(flat.dosing.values()):
        demands.append("doses must be written out without ADDL, with the columns that the file's top lists")
    demands += shared.renumbering(model)
    return [f"In NONMEM's data, {'; '.join(demands)}. Give DATA to have such a file written."] * bool(demands)


class _Writer:
    def __init__(self, flat: Flat, data: Dataset | None) -> None:
        self.model, self.data = flat.model, data
        self.namer = Namer("|".join(_RESERVED.split()), _LONGEST_NAME, upper=True)
        self.derived = derived_columns(flat)
        self.columns = list(data.columns) if data else self._usual_columns(flat)
        self.spelt = {key: self.namer.take(*shared.wishes(key)) for key in self.columns if key[0] != "@"}
        # Other programs would give a column DUR its usual meaning.
        self.spelt["@DUR"] = "INFDUR"
        counts = {
            per: int(data.columns[f"{per}#occasion"].max()) for per in self.model.needs.occasions if data
        }
        self.blocks = eta_blocks(self.model, counts)
        self.etas = [eta for block in self.blocks for eta in block]
        self.flat, self.references = mu_referenced(self._with_clocks(flat))
        self.moving = self.flat.resting_on(["t", *flat.derivatives])
        # These are the names of the model, so they choose before what is made up.
        for word in (*self.flat.definitions, *self.flat.parameters):
            if word not in self.references and not (word in self.moving and flat.derivatives):
                self.spelt[word] = self.namer.take(*shared.wishes(word))
        self.spelt |= {state: f"A({k})" for k, state in enumerate(flat.derivatives, 1)}

    def _usual_columns(self, flat: Flat) -> list[str]:
        doses = ["@AMT", "@CMT", "@RATE", "@SS", "@II", "@ADDL"] * bool(flat.derivatives)
        samples = ["@DV", "@MDV", *["@DVID"] * (len(flat.endpoints) > 1)]
        covariates = [need.name for need in self.model.covariates]
        return ["@ID", "@TIME", "@EVID", *doses, *samples, *covariates, *self.derived]

    def _with_clocks(self, flat: Flat) -> Flat:
        """With formulas, in the derived columns, for what moves between records."""
        clocks, moved = {}, {}
        for need in self.model.covariates:
            if (slope := f"{need.name}#slope") in self.derived:
                change = product(name(slope), apply("-", name("t"), name("time#row")))
                clocks[f"{need.name}#now"] = total(name(need.name), change)
                moved[need.name] = name(f"{need.name}#now")
        for state in flat.derivatives:
            if f"{state}#time" in self.derived:
                elapsed = apply("-", name("t"), name(f"{state}#time"))
                clocks[f"{state}#since"] = product(name(f"{state}#given"), elapsed)
        return replace(
            flat,
            definitions=clocks | {word: each.substituted(moved) for word, each in flat.definitions.items()},
            derivatives={state: each.substituted(moved) for state, each in flat.derivatives.items()},
        )

    def stream(self, stem: str, data_file: str, thetas: list[str], warnings: list[str]) -> ControlStream:
        model, flat = self.model, self.flat
        code, tables = self._code(), self._tables(stem)
        laplace = "@CENS" in self.columns or any(noise.degrees for noise in flat.endpoints.values())
        method = " LAPLACIAN NUMERICAL SLOW" * laplace
        meanings = {self.spelt[key]: text for key, text in self.derived.items()}
        meanings |= shared.occasion_meanings(model, self.spelt)
        if "@DUR" in self.columns:
            meanings["INFDUR"] = "the length of an infusion with RATE -2, or 0 for the model's own"
        if logged := [need.name for need in model.endpoints if need.positive]:
            meanings["DV and IPRED"] = f"the natural logarithm, for {', '.join(logged)}"
        notes = [*shared.preamble(flat, self.spelt, meanings), *shared.omissions(model)]
        headings = [self.spelt.get(key, key[1:]) for key in self.columns]
        file = data_file if re.fullmatch(r"[\w.-]+", data_file) else f'"{data_file}"'
        lines = [
            *([f"$SIZES PC={len(model.states) + 1}"] if len(model.states) >= _MOST_COMPARTMENTS else []),
            f"$PROBLEM {shared.plain_text(model.name)[:60].replace('$', '')}".rstrip("& "),
            *shared.comments(";", notes),
            *_record("$INPUT", headings),
            f"$DATA {file} IGNORE=@",
            *code,
            "",
            *thetas,
            *omega_records(model, self.blocks),
            "$SIGMA 1 FIX ; standardised",
            "",
            f"$ESTIMATION METHOD=1 INTERACTION{method} MAXEVAL=9999 NSIG=3 SIGL=9 PRINT=5",
            "$COVARIANCE PRINT=E" + " SLOW" * laplace,
        ]
        for table, columns in tables.items():
            lines += _record("$TABLE", [*columns, "NOAPPEND", "NOPRINT", "ONEHEADER", f"FILE={table}"])
        table_text = self.data.csv(self.spelt, ".") if self.data else None
        return ControlStream("\n".join(lines) + "\n", table_text, warnings, self.data, self.blocks, tables)

    def _code(self) -> list[str]:
        flat, states = self.flat, list(self.flat.derivatives)
        settled = self._settled()
        if not states:
            observe(settled, flat, self.data)
            return ["", "$PRED", *settled.lines]
        error = self._block(flat.noise_formulas, "TIME", "ERR")
        observe(error, flat, self.data)
        equations = self._block(flat.derivatives.values(), "T", "DES")
        for k, (state, formula) in enumerate(flat.derivatives.items(), 1):
            equations.assign(f"DADT({k})", formula, state)
        dosing = self._dosing()
        doses = self._block([*dosing.values(), *flat.initial.values()], "TIME", "PK")
        for (state, key), formula in dosing.items():
            doses.assign(f"{_MODIFIERS[key]}{states.index(state) + 1}", formula)
        for state, formula in flat.initial.items():
            doses.assign(f"A_0({states.index(state) + 1})", formula)
        labels, observed = Namer("OUTPUT|DEF.*|NO(OFF|DOSE)", _LONGEST_NAME, upper=True), self.model.states
        shown = next((need.name for need in observed if need.observed), states[0])
        compartments = [
            f"  COMP=({labels.take(state)}{' DEFDOSE' * (state == states[0])}{' DEFOBS' * (state == shown)})"
            for state in states
        ]
        return [
            *("$SUBROUTINES ADVAN13 TOL=9", "$MODEL", *compartments),
            *("", "$PK", *settled.lines, *doses.lines),
            *("", "$DES", *equations.lines),
            *("", "$ERROR", *error.lines),
        ]

    def _settled(self) -> Code:
        """The parameters, and all that depends neither on the states nor on time."""
        flat, effects = self.flat, self.model.effects
        self.spelt["t"] = "TIME"
        code = Code(self.namer, self.spelt)
        numbers = {effects[eta.effect].name: k for k, eta in enumerate(self.etas, 1)}
        for k, word in enumerate(flat.parameters, 1):
            theta, reference = name(f"THETA({k})"), self.references.get(word)
            if reference:
                self.spelt[word] = f"MU_{numbers[reference.effect]}"
            formula = call("log", theta) if reference and reference.logged else theta
            code.assign(self.spelt[word], formula, self.model.parameters[k - 1].name if reference else "")
        # $DES cannot read an ETA.
        in_equations = flat.reach(flat.derivatives.values(), flat.definitions.keys() - self.moving)
        for k, (position, occasion) in enumerate(self.etas, 1):
            effect, eta = effects[position], name(f"ETA({k})")
            if occasion <= 0:
                own = effect.per or effect.name in in_equations
                self.spelt[effect.name] = self.namer.take(effect.name) if own else eta.word
                if own:
                    code.assign(self.spelt[effect.name], ZERO if effect.per else eta)
            if effect.per:
                condition = apply("==", name(f"{effect.per}#occasion"), number(occasion + 1))
                code.branch(condition, {self.spelt[effect.name]: eta}, {})
        for word, formula in flat.definitions.items():
            if word not in self.moving or not flat.derivatives:
                code.assign(self.spelt[word], formula, self.model.units_by_name.get(word) or "")
        return code

    def _block(self, roots: Iterable[Expression], clock: str, suffix: str) -> Code:
        """What moves, and these need. No variable may be set in two records, so each has its own copy."""
        spelt, needed = self.spelt | {"t": clock}, self.flat.reach(roots) & self.moving
        code = Code(self.namer, spelt)
        for word, formula in self.flat.definitions.items():
            if word in needed:
                (wish,) = shared.wishes(word)
                spelt[word] = self.namer.take(wish, f"{wish[:15]}_{suffix}")
                code.assign(spelt[word], formula, self.model.units_by_name.get(word) or "")
        return code

    def _dosing(self) -> dict[tuple[str, str], Expression]:
        dosing, written = dict(self.flat.dosing), name("@DUR")
        if self.data and "@DUR" in self.columns:
            for k, state in enumerate(self.flat.derivatives, 1):
                if self.data.columns["@DUR"][self.data.columns["@CMT"] == k].any():
                    modelled = dosing.get((state, "duration"), written)
                    dosing[state, "duration"] = apply("if", apply(">", written, ZERO), written, modelled)
        return dosing

    def _tables(self, stem: str) -> dict[str, dict[str, str]]:
        model = self.model
        individual = self.flat.resting_on(effect.name for effect in model.effects) - self.moving
        roles = [
            key for key in ("@TIME", "@AMT", "@EVID", "@MDV", "@DVID", "@CENS", "@DV") if key in self.columns
        ]
        groups = {
            "sdtab": [*roles, *(f"@{word}" for word in ("PRED", "IPRED", *RESIDUALS))],
            "patab": [
                *(word for word in self.flat.definitions if word in individual and "#" not in word),
                *(f"@ETA{k}" for k in range(1, len(self.etas) + 1)),
            ],
            "cotab": [need.name for need in model.covariates if not need.levels],
            "catab": [
                *(need.name for need in model.covariates if need.levels),
                *(f"{level}#occasion" for level in model.needs.occasions),
            ],
        }
        run = (
            found[1]
            if (found := re.fullmatch(r"run(\d+)", stem))
            else "_" + re.sub(r"\W", "_", stem, flags=re.ASCII)
        )
        return {
            kind + run: {self.spelt.get(key, key[1:]): key for key in ("@ID", *keys)}
            for kind, keys in groups.items()
            if keys
        }


def _record(keyword: str, words: Iterable[str]) -> list[str]:
    return textwrap.wrap(
        " ".join([keyword, *words]), shared.WIDTH, subsequent_indent="  ", break_long_words=False
    )
