from typing import Annotated

from typer import Option


def demo(
    out: Annotated[str | None, Option(metavar="FOLDER", help="In place of kinfold-demo.")] = None,
) -> None:
    """Fit a bundled study, with a report in kinfold-demo/."""
