"""The arguments and options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from kinfold.cli.running import run

_MODEL, _TABLE, _RUN = "Changing the model", "Reading the table", "Output and running"


def single(example: str, text: str, heading: str) -> Any:
    return Option(metavar=example, help=text, rich_help_panel=heading)


def repeated(flag: str, example: str, text: str, heading: str | None = None) -> Any:
    text, bracket, default = text.partition("  [")
    text = f"{text} May be repeated.{bracket}{default}"
    return Option(flag, metavar=example, help=text, rich_help_panel=heading)


def switch(flag: str, text: str, heading: str | None = None) -> Any:
    return Option(flag, help=text, rich_help_panel=heading, show_default=False)


def out(text: str, example: str = "PATH") -> Any:
    return single(example, text, _RUN)


Texts = list[str] | None

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A .kin, NONMEM or nlmixr2 file, a fit's folder, or a name from `kinfold library`.",
    ),
]
Data = Annotated[
    str | None,
    Argument(
        metavar="DATA",
        help="An event table: CSV, other delimited text, or Excel. A NONMEM MODEL may leave it to $DATA.",
    ),
]
Method = Annotated[
    str | None, Option(metavar="focei|laplace", help="The approximation to the likelihood.  [default: focei]")
]
Fix = Annotated[Texts, repeated("--fix", "NAME", "Do not estimate this parameter, SD or correlation a,b.")]
UsePriors = Annotated[bool, switch("--use-priors", "Add the model's priors to the objective.")]
Stratify = Annotated[str | None, Option(metavar="COLUMN", help="Resample subjects within its groups.")]
AverageWith = Annotated[
    Texts, repeated("--average-with", "MODEL", "Another model, weighed by each patient's levels.")
]
Weights = Annotated[
    str | None,
    Option(metavar="marginal|ll|aic|select", help="How the models are weighed.  [default: marginal]"),
]
Out = Annotated[str | None, out("A folder for the report and tables, or a .csv file for the main table.")]
OutWithModel = Annotated[
    str | None, out("A folder for the report, tables and model, or a .csv or .kin file for just that.")
]
Json = Annotated[bool, switch("--json", "Print the result as one JSON document.", _RUN)]
Seed = Annotated[int | None, single("N", "The seed of all random numbers.  [default: 1]", _RUN)]
Threads = Annotated[int | None, single("N", "Cores to use; no result depends on it.  [default: all]", _RUN)]
Cluster = Annotated[str | None, single("ADDRESS", "Run on this Dask scheduler's workers.", _RUN)]


def _of_analyses(
    add: Annotated[Texts, repeated("--add", "FILE.kin", "More lines for the model.", _MODEL)] = None,
    set: Annotated[
        Texts, repeated("--set", "NAME=VALUE", "Another value for a parameter, or SD for an effect.", _MODEL)
    ] = None,
    columns: Annotated[
        Texts, repeated("--column", "DV=CONC", "Which column plays a role, or a constant: WT==70.", _TABLE)
    ] = None,
    levels: Annotated[Texts, repeated("--level", "SEX:M=male", "What a code means.", _TABLE)] = None,
    units: Annotated[
        Texts, repeated("--unit", "SCR=umol/L", "A column's unit, to convert from.", _TABLE)
    ] = None,
    model_units: Annotated[
        bool, switch("--model-units", "Columns without a unit are in a library model's own.", _TABLE)
    ] = False,
    where: Annotated[
        Texts, repeated("--where", "CONDITION", "Keep only these rows, as in 'OCC == 1'.", _TABLE)
    ] = None,
    missing: Annotated[
        Texts, repeated("--missing", "CODE", "A code for missing values, as -99 or WT=0.", _TABLE)
    ] = None,
    encoding: Annotated[str | None, single("NAME", "The text's encoding, such as cp1252.", _TABLE)] = None,
    delimiter: Annotated[
        str | None, single("CHARACTER", "What separates cells: a character, tab or space.", _TABLE)
    ] = None,
    sheet: Annotated[str | None, single("NAME", "A workbook's sheet, by name or position.", _TABLE)] = None,
    names: Annotated[
        str | None, single("ID,TIME,...", "Column names for a table without them.", _TABLE)
    ] = None,
    options: Annotated[str | None, single("FILE.toml", "Any of these options, from a file.", _TABLE)] = None,
) -> None:
    """The options of every command that takes a model."""


def _of_all(
    out: Out = None,
    force: Annotated[bool, switch("--force", "Replace an earlier result.", _RUN)] = False,
    json: Json = False,
    seed: Seed = None,
    threads: Threads = None,
) -> None:
    """The options of every command."""


def completed(declared: Callable[..., None]) -> Callable[..., None]:
    """The command that a function declares by its name, parameters and docstring, with the shared options."""
    takes_model = bool({"model", "models", "plasma"} & inspect.signature(declared).parameters.keys())
    groups = (declared, _of_analyses, _of_all) if takes_model else (declared, _of_all)
    # A command's own wording of a shared option comes first.
    found = [each for group in groups for each in inspect.signature(group).parameters.values()]
    parameters = [each for k, each in enumerate(found) if each.name not in (x.name for x in found[:k])]
    parameters.sort(
        key=lambda each: {"out": 1, "force": 2, "json": 2, "seed": 2, "threads": 2, "cluster": 3}.get(
            each.name, 0
        )
    )
    # DATA after MODEL may be left to a control stream.
    if [each.annotation for each in parameters[:2]] == [Model, Data]:
        parameters[1] = parameters[1].replace(default=None)
        parameters[2:] = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters[2:]]

    @functools.wraps(declared)
    def command(**keywords: object) -> None:
        run(declared.__name__, keywords)

    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command
