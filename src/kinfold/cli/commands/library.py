from typing import Annotated

from typer import Argument, Option


def library(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this model's .kin text.")] = None,
    out: Annotated[str | None, Option(metavar="FILE.kin", help="Save a copy of that model.")] = None,
) -> None:
    """List the published models, or print one."""
