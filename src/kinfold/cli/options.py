"""The arguments and options that several commands take."""

from typing import Annotated, Any

from typer import Argument, Option


def repeated(flag: str, example: str, text: str) -> Any:
    return Option(flag, metavar=example, help=f"{text} May be repeated.")


Texts = list[str] | None

Model = Annotated[
    str, Argument(metavar="MODEL", help="A .kin file, a fit's folder, or a bundled model's name.")
]
Data = Annotated[str, Argument(metavar="DATA", help="An event table: CSV, another delimited file, or Excel.")]
Set = Annotated[Texts, repeated("--set", "NAME=VALUE", "Another value for a parameter, or SD for an effect.")]

Columns = Annotated[Texts, repeated("--column", "DV=CONC", "Which column plays a role.")]
Levels = Annotated[Texts, repeated("--level", "SEX:M=male", "What a code means.")]
Units = Annotated[Texts, repeated("--unit", "SCR=umol/L", "A column's unit, to convert from.")]
Where = Annotated[Texts, repeated("--where", "CONDITION", "Keep only these rows, as in 'OCC == 1'.")]
Missing = Annotated[Texts, repeated("--missing", "CODE", "A code for missing values, as -99 or WT=0.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The table's text encoding.")]
Delimiter = Annotated[str | None, Option(metavar="CHARACTER", help="A character, or tab or space.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, by name or position.")]
Names = Annotated[str | None, Option(metavar="ID,TIME,...", help="Column names for a table without them.")]
Options = Annotated[
    str | None, Option(metavar="FILE.toml", help="A file of the options for reading the table.")
]

Out = Annotated[
    str | None, Option(metavar="PATH", help="A .csv or .kin file, or else a folder for everything.")
]
Force = Annotated[bool, Option("--force", help="Replace an earlier result.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Seed = Annotated[int | None, Option(metavar="N", help="Of all random numbers.  [default: 1]")]
Threads = Annotated[int | None, Option(metavar="N", help="Changes no result.  [default: every core]")]
