"""A table's columns under the names of their roles and covariates, with the user's options applied."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from kinfold.data.cells import FAILED_FORMULA, Texts, with_colon
from kinfold.data.constants import with_constants
from kinfold.data.decimals import may_have_thousands_points, with_decimal_points
from kinfold.data.field import Field
from kinfold.data.guesses import likely_columns
from kinfold.data.headers import DATE_ROLES, ROLES, Headers, name_and_unit
from kinfold.data.needs import PER_DOSE, Needs
from kinfold.data.options import DataOptions
from kinfold.data.table import Table, counted
from kinfold.data.where import rows_meeting
from kinfold.units import recased


class Fields:
    """Keeps the wanted rows, and finds the column for each role and for each variable of the model."""

    def __init__(self, table: Table, needs: Needs, options: DataOptions) -> None:
        self.table = table = with_constants(table, options.columns)
        self.headers = Headers(table.columns, options.columns)
        self.units = {name.upper(): recased(unit) for name, unit in options.units.items()}
        self._model_units = {need.name: need.unit for need in needs.covariates}
        self._model_units["DV"] = needs.endpoints[0].unit if len(needs.endpoints) == 1 else None
        self._levels = {name.upper(): codes for name, codes in options.levels.items()}
        declared = [need.name for need in needs.covariates]
        declared += [name for name in needs.occasions if name != PER_DOSE]

        roles = self._find_roles(declared)
        variables = {name: self._require(name, declared) for name in declared}
        # In a table without IDs, another column stands in for both.
        self.table = replace(table, subject_header=None if roles["ID"] == roles["TIME"] else roles["ID"])
        self._keep_rows(options.where, roles)
        self._blank(options.missing, roles)
        self._check_options(needs, declared)

        self.roles = {role: self._field(role, header) for role, header in roles.items()}
        self.variables = {name: self._field(name, header) for name, header in variables.items()}
        # These two take any text, which would make a subject or an occasion of the error.
        for field in (
            self.roles["ID"],
            *(self.variables[name] for name in declared[len(needs.covariates) :]),
        ):
            if isinstance(field.cells, Texts):
                field.refuse(
                    field.cells.matching(FAILED_FORMULA.fullmatch), "a spreadsheet's error. Correct it."
                )
        used = [*self.roles.values(), *self.variables.values()]
        self._warn_of_encoding(used)
        if doubtful := may_have_thousands_points(self.table):
            for field in (each for each in used if each.header != self.table.subject_header):
                field.refuse(
                    field.cells.texts.matching(doubtful.__contains__),
                    "whose point could mark thousands or decimals. Write 1250 or 1.25, and not 1.250.",
                )

    def others(self) -> list[Field]:
        """The columns that neither play a role nor are used by the model."""
        used = {field.header for field in (*self.roles.values(), *self.variables.values())}
        declared = {name.upper() for name in self.variables}
        renamed = {
            header: name
            for name in self.headers.mapping
            for header in self.headers.playing(name)
            if name not in ROLES
        }
        others = []
        for header in self.table.columns:
            name = name_and_unit(header)[0]
            name = renamed.get(header, name if len(self.headers.called(name)) == 1 else header)
            replaced = header not in renamed and name.upper() in (*declared, *renamed.values())
            if header not in used and not replaced:
                others.append(self._field(name, header))
        return others

    def optional(self, name: str) -> Field | None:
        header = self._find(name, ())
        return self._field(name, header) if header else None

    def _find(self, name: str, declared: Iterable[str]) -> str | None:
        found = self.headers.playing(name, declared)
        if len(found) > 1:
            self.table.fail(
                f"{' and '.join(found)} could each be {name}. Choose with --column {name}=COLUMN."
            )
        return found[0] if found else None

    def _require(self, name: str, declared: Iterable[str]) -> str:
        # A covariate may share its name with a role that the user has switched off.
        header = self._find(name, declared) or next(iter(self.headers.called(name)), None)
        if header is None:
            likely = likely_columns(self.table.columns, self.headers.mapping, [*ROLES, *declared])
            constant = f" For one value on every row, give --column {name}==VALUE." * (name not in ROLES)
            self.table.fail(
                f"{self._lacks(name)} If another holds it, give --column {name}=COLUMN.{constant}{likely}"
            )
        return header

    def _lacks(self, name: str) -> str:
        by_upper = {header.upper(): header for header in self.table.columns}
        near = get_close_matches(name.upper(), by_upper, 1)
        hint = f" (the nearest is {by_upper[near[0]]})" if near else ""
        return f"has no column {name}{hint}. Its columns are {', '.join(self.table.columns)[:1000]}."

    def _find_roles(self, declared: list[str]) -> dict[str, str]:
        mapping = self.headers.mapping
        for name, column in mapping.items():
            if column and not self.headers.called(column):
                self.table.fail(
                    f"{self._lacks(column)} Correct --column {name}={column}. If it is a value for every "
                    f"row, write {name}=={column}."
                )
        roles = {role: header for role in ROLES if (header := self._find(role, declared))}
        for role in ("ID", "TIME"):
            roles[role] = roles.get(role) or self._require(role, declared)
        dates = [role for role in DATE_ROLES if role in roles]
        chosen = [role for role in dates if role in mapping] or [
            r for r in dates if roles[r] != roles["TIME"]
        ]
        if len(chosen) > 1:
            self.table.fail(
                f"has both {chosen[0]} and {chosen[1]}. Leave one unread, as in --column {chosen[1]}="
            )
        return {role: header for role, header in roles.items() if role not in dates or role in chosen}

    def _keep_rows(self, condition: str | None, roles: dict[str, str]) -> None:
        table = with_decimal_points(self.table)
        times = table.columns[roles["TIME"]]
        if isinstance(times, Texts) and roles["TIME"] in times.labels:
            row = int(times.matching(roles["TIME"].__eq__).argmax())
            table.fail("the header is repeated. If tables were joined, remove it or start it with #.", row)
        if condition:
            kept = rows_meeting(condition, table, self.headers)
            if not kept.any():
                table.fail(f"no row meets --where {condition[:200]!r}.")
            if dropped := int((~kept).sum()):
                # A condition meant for samples can take the doses with it.
                doses = int((table.columns[roles["AMT"]].floats[~kept] > 0).sum()) if "AMT" in roles else 0
                table.warnings.append(
                    f"--where left out {counted(dropped, 'row')}, {doses:,} of them with a dose."
                )
                table = with_decimal_points(table.take(kept.nonzero()[0]))
        self.table = table

    def _blank(self, missing: Sequence[str], roles: dict[str, str]) -> None:
        columns = dict(self.table.columns)
        for entry in missing:
            name, _, code = (part.strip() for part in str(entry).rpartition("="))
            headers = (
                self._named(name, "--missing") if name else columns.keys() - {roles["ID"], roles["TIME"]}
            )
            for header in headers:
                columns[header] = columns[header].blanked([code])
        if missing:
            self.table = replace(self.table, columns=columns)

    def _named(self, name: str, option: str) -> list[str]:
        found = self.headers.playing(name) or self.headers.called(name)
        return found or self.table.fail(f"{self._lacks(name)} Correct the name given to {option}.")

    def _check_options(self, needs: Needs, declared: list[str]) -> None:
        """A misspelt option must not be passed over: its column would be read in the wrong unit."""
        for name in self._levels:
            self._named(name, "--level")
        for name in self.units.keys() - {f"DV:{endpoint.name.upper()}" for endpoint in needs.endpoints}:
            self._named(name, "--unit")
        known = {*ROLES, *map(str.upper, declared)}
        for name in self.headers.mapping:
            if name not in known:
                self.table.warnings.append(
                    f"--column names {name}, which is no role or covariate of this model."
                )

    def _field(self, name: str, header: str) -> Field:
        bare, unit = name_and_unit(header)
        keys = [header.upper(), bare.upper(), name.upper()]
        players = self.headers.playing(bare) if keys[1] != keys[2] else []
        # An option by the column's own name is not ours if another column has been given that name.
        if players and header not in players:
            keys = [key for key in keys if key != bare.upper()]
        like = self._model_units.get(name)
        written = unit and recased(unit, like)
        for key in keys:
            unit = self.units.get(key, unit)
        unit = unit and recased(unit, like)
        if written and unit and unit != written:
            overruled = f"The column {header} is read in {unit}, as --unit says, and not in {written}."
            self.table.warnings.extend({overruled}.difference(self.table.warnings))
        # A column that plays two roles has one unit, but its codes have a meaning in each.
        if players and bare.upper() in ROLES:
            keys = keys[-1:]
        meanings = {
            str(code): str(meaning) for key in keys for code, meaning in self._levels.get(key, {}).items()
        }
        cells = self.table.columns[header]
        if meanings:
            cells = cells.texts.recoded(meanings)
        if unit and unit.lower() in ("hh.mm", "hhmm"):
            cells, unit = cells.texts.relabelled(partial(with_colon, layout=unit)), "h"
        return Field(name, header, cells, unit or None, self.table)

    def _warn_of_encoding(self, fields: list[Field]) -> None:
        if encoding := self.table.guessed_encoding:
            foreign = [field.cells.texts.matching(lambda label: not label.isascii()) for field in fields]
            self.table.warn(
                np.logical_or.reduce(foreign) | any(not field.header.isascii() for field in fields),
                f"The text of {{rows}} depends on the file being {encoding}; if it is not, set --encoding.",
            )
