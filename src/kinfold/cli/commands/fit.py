from typing import Annotated

from typer import Option

from kinfold.cli import options as shared


def fit(
    model: shared.Model,
    data: shared.Data,
    method: Annotated[
        str, Option(metavar="focei|laplace", help="How the likelihood is approximated.")
    ] = "focei",
    start_from: Annotated[
        str | None, Option(metavar="FIT", help="Take initial values from this fit.")
    ] = None,
    fix: Annotated[shared.Texts, shared.repeated("--fix", "NAME", "Do not estimate this.")] = None,
    estimate: Annotated[bool, Option(help="Or only evaluate at the model's values.")] = True,
    standard_errors: Annotated[bool, Option(help="And the estimates' joint uncertainty.")] = True,
    covariance: Annotated[
        str, Option(metavar="KIND", help="Of the estimates: sandwich, hessian or score.")
    ] = "sandwich",
    use_priors: Annotated[bool, Option("--use-priors", help="Add the model's priors to the search.")] = False,
) -> None:
    """Estimate a model's parameters and variability from a table."""
