"""An estimated input as a formulation: a model whose doses are released as that input was."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinfold.analyses.absorption.condensing import Condensed, condense
from kinfold.analyses.absorption.disposition import amount_unit, require_input
from kinfold.arrays import Floats
from kinfold.errors import AnalysisError
from kinfold.model import Model, Uncertainty, parse_model
from kinfold.model.inputs import with_input
from kinfold.model.syntax import DEFAULT_PLACE
from kinfold.units import bracketed

_LEAST_SPREAD = 0.005


def formulation_of(
    model: Model, times: Floats, fractions: Floats, spread: float = 0.0, parameters: Floats | None = None
) -> Model:
    """`fractions`, of shape (draws, times), are the amounts absorbed by `times` after a dose, over that dose.

    `spread` is the SD of the log extent between patients, and `parameters` are the model's in each draw.
    Doses without a CMT go to the formulation, and the model's own states keep their positions.
    """
    times, fractions = np.asarray(times, float), np.atleast_2d(np.asarray(fractions, float))
    later = times > 0
    times, fractions = np.append(0, times[later]), np.pad(fractions[:, later], ((0, 0), (1, 0)))
    if not (np.isfinite(fractions).all() and (fractions[:, -1] > 0).all() and (np.diff(times) > 0).all()):
        raise AnalysisError("A formulation needs rising times, and draws in which something is absorbed.")
    require_input(model)
    causes, links = _causes(model, len(fractions), parameters)
    release = condense(times, fractions, causes)
    # The new names must be free.
    stem = "release"
    while any(name.startswith(f"{stem}_") for name in model.units_by_name):
        stem += "d"
    modes = [f"{stem}_mode_{k + 1}" for k in range(len(release.total_modes))]
    (name,) = model.inputs
    extended = parse_model(
        "\n".join([model.to_text(), *_lines(model, release, stem, modes, spread)]), model.name
    )
    known = with_input(
        extended, f"{name}{bracketed(model.units_by_name[name])} = release_rate({stem}_absorbed)"
    )
    return replace(known, uncertainty=_uncertainty(model, modes, links))


def _lines(model: Model, release: Condensed, stem: str, modes: list[str], spread: float) -> Iterator[str]:
    (name,), state, table = model.inputs, f"{stem}_absorbed", f"{stem}_curve"
    yield f"# The formulation: each dose is released along the curve below, and their rates add up to {name}."
    yield f"state {state}{bracketed(amount_unit(model)[0])} holds {DEFAULT_PLACE}, {name}"
    yield ""
    if modes:
        yield "# The curve's uncertainty, as independent standard normal scores."
        yield from (f"param {mode} = 0 fixed" for mode in modes)
        yield ""
    yield "# The share of a dose that is absorbed by the end of the curve."
    yield f"param {stem}_fraction = {release.total:.6g} > 0 fixed"
    shift = _factor([f"{size:.4f}" for size in release.total_modes], modes)
    if spread >= _LEAST_SPREAD:
        yield "# How that share differs between patients."
        yield f"random {stem}_eta ~ normal(sd={spread:.4g}) fixed"
        shift += f" * exp({stem}_eta)"
    yield f"dose {state} : bioavailability={stem}_fraction{shift}"
    yield ""
    yield "# Each piece of the curve: its end, and its share of all that is absorbed."
    if modes:
        yield "# The other columns say how far each score moves the logarithm of that share."
    columns = [f"m{k + 1}" for k in range(len(modes))]
    yield from _table(table, release, columns)
    yield f"for {table}"
    yield f"  {stem}_share_{{piece}} = {{share}}{_factor([f'{{{each}}}' for each in columns], modes)}"
    yield f"  dose {state} : after={{until}}{bracketed(model.time_unit)}, released=("
    yield f"    sum({stem}_share_{{piece}} for {table} where piece <= {{piece}}) / {stem}_shares)"
    yield "end"
    yield f"{stem}_shares = sum({stem}_share_{{piece}} for {table})"
    yield ""


def _factor(sizes: list[str], modes: list[str]) -> str:
    terms = [f"{size} * {mode}" for size, mode in zip(sizes, modes, strict=True)]
    rows = (" + ".join(terms[first : first + 3]) for first in range(0, len(terms), 3))
    return " * exp(\n    {})".format("\n    + ".join(rows).replace("+ -", "- ")) if terms else ""


def _table(name: str, release: Condensed, columns: list[str]) -> Iterator[str]:
    yield f"table {name}"
    yield f"  piece {'until':>12} {'share':>13}" + "".join(f" {each:>7}" for each in columns)
    rows = zip(release.ends, release.shares, release.share_modes, strict=True)
    for piece, (end, share, sizes) in enumerate(rows, 1):
        yield f"  {piece:5} {end:12.8g} {share:13.7g}" + "".join(f" {size:7.4f}" for size in sizes)
    yield "end"


def _causes(model: Model, count: int, parameters: Floats | None) -> tuple[Floats, Floats]:
    """The drawn parameters as independent standard scores, and their covariance with all that is uncertain.

    A higher clearance means that more was absorbed. Drawn apart, the two errors would add and not cancel.
    """
    known, places = model.uncertainty, {each.name: k for k, each in enumerate(model.parameters)}
    names = known.names if known else ()
    drawn = [
        k
        for k, name in enumerate(names)
        if parameters is not None and name in places and np.ptp(parameters[:, places[name]])
    ]
    if not drawn or known is None or parameters is None:
        return np.zeros((count, 0)), np.zeros((0, len(names)))
    values = parameters[:, [places[names[k]] for k in drawn]]
    positive = (values > 0).all(0)
    values[:, positive] = np.log(values[:, positive])
    standard, sds = (values - values.mean(0)) / values.std(0), np.sqrt(known.covariance.diagonal()[drawn])
    # Symmetric roots, so that each score stands for the same parameter in the draws and in the model.
    whitening = _inverse_root(known.covariance[np.ix_(drawn, drawn)] / np.outer(sds, sds))
    causes = standard @ _inverse_root(standard.T @ standard / count)
    return causes, whitening @ (known.covariance[drawn] / sds[:, None])


def _inverse_root(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    return np.asarray((vectors / np.sqrt(np.maximum(values, 1e-6))) @ vectors.T)


def _uncertainty(model: Model, modes: list[str], links: Floats) -> Uncertainty | None:
    """The scores, beside whatever the model had."""
    before = model.uncertainty or Uncertainty((), np.zeros((0, 0)))
    names, count = (*before.names, *modes), len(before.names)
    covariance = np.eye(len(names))
    covariance[:count, :count] = before.covariance
    covariance[count : count + len(links), :count] = links
    return Uncertainty(names, covariance) if names else None
