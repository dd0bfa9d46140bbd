"""How to read a table without editing it, and the spellings in which users say so."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self

from kinfold.data.settings import read_toml
from kinfold.data.table import Table
from kinfold.errors import InputError

Pairs = str | Iterable[str] | Mapping[str, Any]


def one_or_many(given: object) -> list[Any]:
    """A text counts as one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _listed(given: object) -> list[str]:
    return [] if given is None else [str(item).strip() for item in one_or_many(given)]


@dataclass(frozen=True)
class DataOptions:
    """Names of roles, covariates and columns match without regard to case."""

    # Role or covariate -> column. An empty one says that nothing plays the role, and `=70` is a constant.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Role, covariate or column -> code -> meaning.
    levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Role, covariate or column -> unit. `DV:conc` is DV on the rows of one endpoint.
    units: Mapping[str, str] = field(default_factory=dict)
    # A condition on the rows to keep.
    where: str | None = None
    # Further codes for a missing value: `-99` in every column but ID and TIME, or `WT=0` in one.
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    delimiter: str | None = None
    # A workbook's sheet, by name or by position from 1.
    sheet: str | None = None
    # Column names for a file that has none, or in place of those that it has.
    names: tuple[str, ...] = ()
    # Whether a column that states no unit is in the model's. False refuses such columns. None leaves it
    # open: they are then read in the model's, unless `gather` finds that the model is the library's.
    model_units: bool | None = None

    def __post_init__(self) -> None:
        # Taken letter by letter, the text "-99" would make every 9 missing.
        object.__setattr__(self, "missing", tuple(_listed(self.missing)))

    def without(self, gone: Container[str]) -> Self:
        """`gone` holds names in capitals."""
        own: dict[str, Any] = {
            option: {name: value for name, value in getattr(self, option).items() if name.upper() not in gone}
            for option in ("columns", "levels", "units")
        }
        return replace(self, **own)


NO_OPTIONS = DataOptions()


@dataclass(frozen=True, kw_only=True)
class Dialect(DataOptions):
    """The options for a model whose own program has rules for tables. The reader applies those first."""

    # From a path, a frame, or None for the file that the model names. It returns None for a table that
    # is not its to read.
    reader: Callable[[Any, DataOptions], Table | None]


_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_PLURALS = {"column": "columns", "level": "levels", "unit": "units"}


def data_options(
    base: DataOptions = NO_OPTIONS,
    /,
    *,
    columns: Pairs | None = None,
    levels: Pairs | None = None,
    units: Pairs | None = None,
    where: str | Iterable[str] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    names: str | Iterable[str] | None = None,
    model_units: bool = False,
) -> DataOptions:
    """Add options to `base`, spelt as on the command line or as dictionaries.

    For example `columns="DV=CONC"`, `levels=["SEX:M=male"]` or `levels={"SEX": {"M": "male"}}`, and
    `units={"SCR": "umol/L"}`. Rows must meet every `where`.
    """
    # The text "false" in a TOML file would be true.
    if model_units not in (True, False):
        raise InputError(f"model_units is true or false, without quotes, not {model_units!r}.")
    conditions = [text for text in (base.where, *_listed(where)) if text]
    if len(conditions) > 1:
        conditions = [f"({text})" for text in conditions]
    if isinstance(names, str):
        names = names.split("," if "," in names else None)
    if delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(str(delimiter).lower(), str(delimiter))
    return DataOptions(
        columns=_merged(base.columns, _pairs(columns, "--column DV=CONC")),
        levels=_levels(base.levels, levels),
        units=_merged(base.units, _pairs(units, "--unit SCR=umol/L")),
        where=" and ".join(conditions) or None,
        missing=(*base.missing, *_listed(missing)),
        encoding=str(encoding) if encoding else base.encoding,
        delimiter=delimiter or base.delimiter,
        sheet=base.sheet if sheet is None else str(sheet),
        names=tuple(_listed(names)) or base.names,
        model_units=bool(model_units) or base.model_units,
    )


def read_options(path: str | PathLike[str]) -> DataOptions:
    """Read a TOML file whose keys are the keywords of `data_options`, or their singulars."""
    settings, _ = read_toml(path)
    options = NO_OPTIONS
    for key, value in settings.items():
        keyword = _PLURALS.get(key, key)
        if keyword not in vars(options):
            raise InputError(f"{path}: {key!r} is no option. The options are {', '.join(vars(options))}.")
        try:
            options = data_options(options, **{keyword: value})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return options


def _pairs(given: Pairs | None, example: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(name).strip(), value) for name, value in given.items()]
    pairs = []
    for text in _listed(given):
        # A code may hold a comparison: `CLASS:>=50=normal`.
        name, *value = re.split(r"(?<![<>])=", text, maxsplit=1)
        if not value or not name.strip():
            raise InputError(f"{text!r} is not of the form {example}.")
        pairs.append((name.strip(), value[0]))
    return pairs


def _merged(base: Mapping[str, str], pairs: list[tuple[str, Any]]) -> dict[str, str]:
    """New pairs override the base, but may not contradict each other."""
    added: dict[str, tuple[str, str]] = {}
    for name, value in pairs:
        text = "" if value is None else str(value).strip()
        _, earlier = added.setdefault(name.upper(), (name, text))
        if earlier != text:
            raise InputError(f"{name} is given both as {earlier!r} and as {text!r}. Keep one.")
    return {name: text for name, text in base.items() if name.upper() not in added} | dict(added.values())


def _levels(base: Mapping[str, Mapping[str, str]], given: Pairs | None) -> dict[str, dict[str, str]]:
    example = "--level SEX:M=male"
    added: dict[str, dict[str, str]] = {}
    for key, value in _pairs(given, example):
        name, colon, code = key.partition(":")
        if isinstance(value, Mapping) == bool(colon):
            raise InputError(f"'{key}={value}' is not of the form {example}.")
        codes = added.setdefault(name.strip().upper(), {})
        for written, meaning in _pairs({code: value} if colon else value, example):
            if codes.setdefault(written, str(meaning).strip()) != str(meaning).strip():
                raise InputError(f"{name}:{written} is given two meanings. Keep one.")
    levels = {name.upper(): dict(codes) for name, codes in base.items()}
    return levels | {name: levels.get(name, {}) | codes for name, codes in added.items()}
