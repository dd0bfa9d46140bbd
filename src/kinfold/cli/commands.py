"""Each command's parameters are the keywords of the Python function of the same name."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

from kinfold.cli import options as shared
from kinfold.cli.running import run
from kinfold.version import VERSION

# Plain help, since loading Rich would double the time that it takes.
app = Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"kinfold {VERSION}")
        raise Exit


@app.callback()
def _start(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Population pharmacokinetics, from model to dose. Start with `kinfold demo`."""


@app.command()
def demo(
    out: Annotated[str | None, Option(metavar="FOLDER", help="In place of kinfold-demo.")] = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
) -> None:
    """Fit a bundled study, with a report in kinfold-demo/."""
    run("demo", locals(), has_progress=True)


@app.command()
def check(
    model: shared.Model,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="An event table.")] = None,
    set: shared.Set = None,
    columns: shared.Columns = None,
    levels: shared.Levels = None,
    units: shared.Units = None,
    where: shared.Where = None,
    missing: shared.Missing = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    names: shared.Names = None,
    options: shared.Options = None,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
) -> None:
    """Say how a model and a table are understood."""
    run("check", locals())


@app.command()
def simulate(
    model: shared.Model,
    data: shared.Data,
    typical: Annotated[bool, Option("--typical", help="No random effects and no noise.")] = False,
    replicates: Annotated[int, Option(metavar="N", help="Simulate each subject this many times.")] = 1,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Draw each replicate's parameters from a fit's uncertainty.")
    ] = False,
    times: Annotated[
        shared.Texts, shared.repeated("--times", "0..48h:30min", "Add rows at these times.")
    ] = None,
    output: Annotated[
        shared.Texts, shared.repeated("--output", "NAME", "Add a column for a name in the model.")
    ] = None,
    exposure: Annotated[
        shared.Texts,
        shared.repeated("--exposure", "0..24h", "Find the AUC, peak and trough over this window."),
    ] = None,
    exposure_of: Annotated[
        shared.Texts, shared.repeated("--exposure-of", "NAME", "For this name, in place of the endpoints.")
    ] = None,
    set: shared.Set = None,
    columns: shared.Columns = None,
    levels: shared.Levels = None,
    units: shared.Units = None,
    where: shared.Where = None,
    missing: shared.Missing = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    names: shared.Names = None,
    options: shared.Options = None,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
) -> None:
    """Predict every row of a table, for typical or virtual subjects."""
    run("simulate", locals())


@app.command()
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
    set: shared.Set = None,
    columns: shared.Columns = None,
    levels: shared.Levels = None,
    units: shared.Units = None,
    where: shared.Where = None,
    missing: shared.Missing = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    names: shared.Names = None,
    options: shared.Options = None,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
) -> None:
    """Estimate a model's parameters and variability from a table."""
    run("fit", locals(), has_progress=True)
