"""`fit`: estimate a model's values from an event table."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from kinfold import estimate as estimation_layer
from kinfold.api.caveats import require_known
from kinfold.api.fitting.result import Fit
from kinfold.api.fitting.sampler_options import saem_options, sampler_options
from kinfold.api.folders import FITTED, INFERENCE_DATA, POSTERIOR
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed
from kinfold.api.models import ModelLike, Settings, find_model, started_from
from kinfold.api.overlap import was_fitted_to
from kinfold.api.results import Contents, PathName, saved
from kinfold.data.options import Pairs
from kinfold.diagnostics.orders import order_warnings
from kinfold.errors import InputError, one_of
from kinfold.estimate import CovarianceKind
from kinfold.estimate.methods import FitMethod
from kinfold.estimate.saem.search import Settings as SaemSettings
from kinfold.simulation import extrapolation_warnings, validity_warnings

Progress = Callable[[int, float], None]

FIT_CONTENTS = Contents("fit", ("rows", "parameters", "individuals", "vpc"), has_model=True, others=(FITTED,))
_BAYES_CONTENTS = Contents(
    "fit", (*FIT_CONTENTS.tables, POSTERIOR), has_model=True, others=(FITTED, INFERENCE_DATA)
)


def fit(
    model: ModelLike,
    data: DataLike = None,
    *,
    method: FitMethod | Literal["bayes"] | None = None,
    start_from: ModelLike | None = None,
    prior_from: ModelLike | None = None,
    add: Additions = None,
    set: Settings = None,
    fix: Names = None,
    estimate: bool = True,
    standard_errors: bool = True,
    covariance: CovarianceKind | None = None,
    use_priors: bool = False,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    target_accept: float | None = None,
    burn_in: int | None = None,
    iterations: int | None = None,
    dose_normalised: bool = False,
    columns: Pairs | None = None,
    levels: Pairs | None = None,
    units: Pairs | None = None,
    model_units: bool = False,
    where: Names = None,
    missing: Codes = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    names: Names = None,
    options: PathName | None = None,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit a population model by maximum likelihood, or with `method="bayes"` sample its posterior.

    `model` is a .kin file, a fit's folder, a bundled model's name, a Model or a Fit; `data` is a file or a
    frame. `start_from`, `set` and `fix` apply in that order; `prior_from` then makes priors of an earlier
    fit's estimates and standard errors, and uses them. With `estimate=False` the model is evaluated at its
    own values. `columns` to `options` say how to read the table, as on the command line or as dictionaries.
    `progress` is called with each step's number and objective. `chains` to `target_accept` are for the
    sampler, whose result is a `BayesianFit`; `chains`, `burn_in` and `iterations` are for SAEM.
    A NONMEM control stream as `model` brings its own `data`, and its LAPLACE replaces the default `method`,
    "focei". `dose_normalised` divides the VPC by dose.

    A fit that does not converge raises nothing: look at `converged` and `warnings`.
    """
    one_of("--method", method or "focei", (*get_args(FitMethod), "bayes"))
    one_of("--covariance", covariance or "sandwich", get_args(CovarianceKind))
    sampling = sampler_options(method or "focei", estimate, covariance, chains, draws, warmup, target_accept)
    lengths = saem_options(method or "focei", chains, burn_in, iterations)
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    initial, fixed, warnings, others = inputs.model, listed(fix), list(inputs.warnings), {}
    method, use_priors = method or inputs.own_method, use_priors or inputs.own_priors
    warnings += inputs.method_warnings(method, estimate)
    if start_from is not None:
        earlier = find_model(start_from)
        (initial, left), others = started_from(initial, earlier.model), {"start_from": earlier.source}
        warnings += [*earlier.warnings, *left]
    initial = inputs.with_settings(initial)
    initial = initial.with_fixed(fixed) if fixed else initial
    if prior_from is not None:
        from kinfold.api.fitting.earlier_priors import with_priors_from

        earlier, use_priors = find_model(prior_from), True
        initial, left = with_priors_from(initial, earlier.model, sampled=bool(sampling))
        others["prior_from"], warnings = earlier.source, [*warnings, *earlier.warnings, *left]
    require_known(initial, "estimation" if estimate else "everything")
    if sampling and not standard_errors:
        warnings.append("Posterior SDs come with the draws, so --no-standard-errors changes nothing.")
    if use_priors and not sampling and not any(parameter.prior for parameter in initial.parameters):
        warnings.append("The model has no priors, so --use-priors changes nothing.")
    events = inputs.read(data, scored=True)
    if prior_from is not None and was_fitted_to(prior_from, inputs, events):
        warnings.append(
            "--prior-from is a fit of these rows, which now count twice: standard errors are too small."
        )
    if dose_normalised and not events.schedule.doses.amount.any():
        raise InputError(f"{events.name} has no doses to divide by. Drop --dose-normalised.")
    covariance = covariance or "sandwich"
    searching = {
        "estimate": bool(estimate),
        "standard_errors": bool(standard_errors and estimate),
        "covariance": covariance,
        "use_priors": bool(use_priors),
    }
    chosen = {"method": method, **(sampling or searching), **lengths, "fix": fixed}
    origin = inputs.origin(
        data, events, chosen | ({"dose_normalised": True} if dose_normalised else {}), **others
    )
    contents = _BAYES_CONTENTS if sampling else FIT_CONTENTS
    if out is not None:
        contents.destination(out, force, origin)

    progress = progress or (lambda step, objective: None)
    own: dict[str, Any]
    kind: type[Fit] = Fit
    if method == "bayes":
        # Loading the sampler takes longer than most other fits.
        from kinfold.api.fitting.bayesian_result import BayesianFit
        from kinfold.estimate.bayes.sampling import sample
        from kinfold.estimate.bayes.summary import summarise

        kind = BayesianFit
        convergence = sample(initial, events, inputs.machine, **sampling, seed=inputs.seed, progress=progress)
        found = summarise(initial, convergence, events)
        own = {"method": method, "covariance": "posterior", "_convergence": convergence}
    else:
        found = estimation_layer.estimate(
            initial,
            events,
            inputs.machine,
            method=method,
            optimise=estimate,
            covariance=covariance if standard_errors else None,
            use_priors=use_priors,
            progress=progress,
            sampling=SaemSettings(inputs.seed, **lengths),
        )
        warnings += order_warnings(found)
        own = {"method": found.method, "covariance": found.covariance_kind}
    warnings = inputs.after_fit(found.model, warnings)
    warnings += [*found.warnings, *events.warnings, *validity_warnings(found.model, events, inputs.machine)]
    if not estimate:
        warnings += extrapolation_warnings(initial, events)
    result = kind(
        model=found.model,
        warnings=warnings,
        converged=found.converged,
        ofv=found.ofv,
        aic=found.aic,
        bic=found.bic,
        condition_number=found.condition_number,
        _origin=origin,
        _contents=contents,
        _estimation=found,
        _events=events,
        _dose_normalised=bool(dose_normalised),
        **own,
    )
    return saved(result, out, force)
