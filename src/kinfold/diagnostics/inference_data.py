"""A Bayesian fit in ArviZ's form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kinfold.diagnostics.columns import moved_aside
from kinfold.diagnostics.posterior import PosteriorDiagnostics
from kinfold.estimate.bayes.convergence import import_arviz
from kinfold.text import printable
from kinfold.version import VERSION

_DRAWS = ("chain", "draw")


def inference_data(diagnostics: PosteriorDiagnostics) -> Any:
    """An effect's name is the subjects' values; the population's are `sd(NAME)` and `correlation(A,B)`."""
    import xarray

    posterior, schedule = diagnostics.convergence.posterior, diagnostics.events.schedule
    model, observations = posterior.model, schedule.observations
    subjects = np.array(list(map(printable, schedule.subjects)), object)
    titles = {p.name: p.name for p in model.parameters} | {e.name: f"sd({e.name})" for e in model.effects}
    names = [titles.get(name, f"correlation({name})") for name in posterior.names]

    def group(variables: dict[str, tuple[tuple[str, ...], Any]]) -> Any:
        sizes = {
            axis: size
            for axes, values in variables.values()
            for axis, size in zip(axes, values.shape, strict=True)
        }
        coordinates = {
            axis: subjects if axis == "subject" else np.arange(size) for axis, size in sizes.items()
        }
        moved = {name: new for name, new in moved_aside(variables, sizes, "_model").items() if name in sizes}
        return xarray.Dataset(
            {moved.get(name, name): variable for name, variable in variables.items()},
            coordinates,
            {"inference_library": "kinfold", "inference_library_version": VERSION},
        )

    observed = {
        "DV": observations.value,
        "ID": subjects[schedule.subject_of(observations.step)],
        "TIME": schedule.time[observations.step],
        "DVID": np.array([endpoint.name for endpoint in model.endpoints], object)[observations.endpoint],
        "CENS": observations.censoring,
    }
    population = {name: (_DRAWS, posterior.draws[:, :, k]) for k, name in enumerate(names)}
    prior = zip(names, diagnostics.prior.values(), strict=True)
    return import_arviz().InferenceData(
        posterior=group({**population, **dict(_effects(diagnostics))}),
        sample_stats=group({name: (_DRAWS, values) for name, values in posterior.statistics.items()}),
        prior=group({name: (_DRAWS, values[None]) for name, values in prior}),
        observed_data=group({name: (("observation",), values) for name, values in observed.items()}),
    )


def _effects(diagnostics: PosteriorDiagnostics) -> Iterator[tuple[str, tuple[tuple[str, ...], Any]]]:
    """NaN on the occasions that a subject does not have."""
    posterior = diagnostics.convergence.posterior
    layout = posterior.engine.layout
    for position, effect in enumerate(posterior.model.effects):
        own = layout.effect == position
        values = np.where(layout.present[:, own], posterior.effects[..., own], np.nan)
        if effect.sd and effect.per:
            yield effect.name, ((*_DRAWS, "subject", f"{effect.per}_occasion"), values)
        elif effect.sd:
            yield effect.name, ((*_DRAWS, "subject"), values[..., 0])
