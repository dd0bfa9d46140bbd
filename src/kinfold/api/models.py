"""Finds the model that the user means, and applies the options that change its values."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from kinfold import catalog
from kinfold.api.as_read import AsRead
from kinfold.api.draws import with_stored_draws
from kinfold.api.folders import (
    AS_READ,
    FINAL,
    FITTED,
    FORMULATIONS,
    POSTERIOR,
    REDUCED,
    RESULT,
    earlier_files,
    read_result,
    require_intact,
)
from kinfold.api.foreign import read_foreign
from kinfold.api.provenance import Source
from kinfold.api.records import plain
from kinfold.api.results import PathName, Result
from kinfold.errors import InputError
from kinfold.model import Model, parse_model, read_model
from kinfold.simulation.parameters import DrawKind
from kinfold.units import unit_factor

if TYPE_CHECKING:
    from kinfold.api.absorption.release_result import Release
    from kinfold.interop.nonmem.translation import Translation

ModelLike = PathName | Model | Result
Settings = str | Iterable[str] | Mapping[str, float] | None


@dataclass(frozen=True)
class Found:
    model: Model
    source: Source
    warnings: tuple[str, ...] = ()
    # Named from the library, so nothing may be guessed about the table's units.
    published: bool = False
    # Of a NONMEM control stream, which also says how its data are read.
    translation: "Translation | None" = None
    # Of a fit that came from one.
    as_read: AsRead | None = None


def find_model(given: ModelLike) -> Found:
    """A file or folder comes before a bundled model of the same name."""
    if isinstance(given, Result) and {FITTED, FINAL, REDUCED}.intersection(files := given._contents.files):
        found = _of_fit(find_model(given.model), getattr(given, "converged", None), files)
        table = given._origin.as_read
        return replace(found, as_read=AsRead.of(table, plain(given.provenance))) if table else found
    if isinstance(given, Result) and given._contents.command == "release":
        release = cast("Release", given)
        return _of_fit(find_model(release.formulation()), release.converged, [])
    if isinstance(given, str) and "\n" in given.strip():
        given = parse_model(given)
    if isinstance(given, Model):
        return Found(given, Source(given.name, lambda: _digest(given.to_text().encode())))
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"The model must be a path, a name, a Model or a fit's result, not a {type(given).__name__}."
        )
    path, name = Path(given), os.fspath(given)
    if os.path.isdir(path):
        if name in catalog.published_names() + catalog.example_names() and not (path / RESULT).exists():
            raise InputError(
                f"The folder {name} holds no fit, and hides the bundled model {name}. Rename it."
            )
        result = read_result(path)
        if result.keys() & {"dose_proportionality", "ofv"}:
            require_intact(path, result)
        if "dose_proportionality" in result:
            found = _read(_only_formulation(path, result), name, path / RESULT)
            return _of_fit(found, result.get("converged"), [])
        if "groups" in result:
            return _read(path / REDUCED, name, path / RESULT)
        if "ofv" not in result:
            raise InputError(f"{path} holds a result, but not that of a fit.")
        found = _read(path / (FINAL if "selected" in result else FITTED), name, path / RESULT)
        files = earlier_files(path)
        if result.get("method") == "bayes":
            found = _with_draws(found, path / f"{POSTERIOR}.csv", result, "posterior")
        elif "draws.csv" in files:
            found = _with_draws(found, path / "draws.csv", result, "sir" if "ess" in result else "bootstrap")
        if AS_READ in files:
            try:
                found = replace(found, as_read=AsRead.of(path / AS_READ, result["provenance"]))
            except (LookupError, TypeError, AttributeError):
                raise InputError(f"{path / RESULT} is damaged: it does not say what was fitted.") from None
        return _of_fit(found, result.get("converged"), files)
    if os.path.exists(path) or path.suffix or name != path.name:
        return _read(path, name)
    try:
        return replace(_read(catalog.model_path(name), name), published=name in catalog.published_names())
    except InputError as error:
        raise InputError(f"{name}: no such file or folder. {error}") from None


def settings_of(given: Settings) -> dict[str, float]:
    if isinstance(given, Mapping):
        pairs: list[tuple[str, str | float]] = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given or ()
        pairs = [(name.strip(), value) for name, _, value in (text.partition("=") for text in texts)]
    settings: dict[str, float] = {}
    for name, value in pairs:
        if name in settings:
            raise InputError(f"--set gives {name} twice. Keep one.")
        try:
            settings[name] = float(value)
        except (TypeError, ValueError):
            raise InputError(
                f"--set {name}={value} is not of the form cl_pop=3, with a number in the parameter's unit."
            ) from None
    return settings


def started_from(model: Model, earlier: Model) -> tuple[Model, list[str]]:
    """What `model` estimates starts at the value that `earlier` has for the same name. With the warnings."""
    # A number with a caveat would lose it on the way.
    doubted = {caveat.name: caveat.kind for caveat in earlier.caveats}
    known = {parameter.name: parameter for parameter in earlier.parameters if parameter.name not in doubted}
    values = {}
    warnings = [
        f"--start-from leaves {name} at the model's own value: it is {doubted[name]} in {earlier.name}."
        for name in [p.name for p in model.parameters] + [e.name for e in model.effects]
        if name in doubted
    ]
    for parameter in model.parameters:
        if not parameter.fixed and (found := known.get(parameter.name)):
            try:
                factor = unit_factor(found.unit, parameter.unit)
                values[parameter.name] = replace(parameter, value=found.value * factor).value
            except InputError as error:
                # A changed model may give an old name new bounds or a new meaning.
                warnings.append(f"--start-from leaves {parameter.name} at the model's own value: {error}")
    place = {e.name: k for k, e in enumerate(earlier.effects) if e.sd > 0 and e.name not in doubted}
    sds = {
        e.name: earlier.effects[place[e.name]].sd for e in model.effects if not e.fixed and e.name in place
    }
    if not (values or sds or warnings):
        raise InputError(f"Model {earlier.name} has none of the names that model {model.name} estimates.")
    known_correlation, correlations = earlier.effect_correlation(), {}
    for block in model.blocks:
        names = [model.effects[k].name for k in block]
        # Correlations from two sources need not be possible together, so only whole blocks are taken.
        if all(name in place for name in names):
            for count, second in enumerate(names):
                for first in names[:count]:
                    correlations[first, second] = known_correlation[place[first], place[second]]
    return model.with_estimates(values, sds, correlations), warnings


def _read(path: Path, name: str, *companions: Path) -> Found:
    foreign = read_foreign(path)
    model, translation = (foreign.model, foreign.translation) if foreign else (read_model(path), None)
    warnings = translation.notes if translation else ()
    if translation and (ext := path.with_suffix(".ext")).is_file():
        warnings += (
            f"The values are the initial ones of {path.name}. For the estimates in {ext.name}, first run: "
            f"kinfold import {path.name} --estimates --out FILE.kin",
        )
    # Hashed now: the file may have been edited by the time that anyone asks.
    digest = _digest(path.read_bytes() if path.is_file() else model.to_text().encode())
    source = Source(name, lambda: digest, (path.absolute(), *map(Path.absolute, companions)))
    return Found(model, source, warnings, translation=translation)


def _only_formulation(folder: Path, result: Mapping[str, Any]) -> Path:
    files = earlier_files(folder)
    if FORMULATIONS[0] not in files:
        raise InputError(f"{folder} holds a release without a formulation. Its warnings say why.")
    if FORMULATIONS[1] in files:
        each = ", ".join(
            f"{file} for {group}"
            for file, group in zip(FORMULATIONS, result.get("groups") or (), strict=False)
        )
        raise InputError(f"{folder} holds a formulation for each group. Name one of its files: {each}.")
    return folder / FORMULATIONS[0]


def _with_draws(found: Found, path: Path, result: Mapping[str, Any], kind: DrawKind) -> Found:
    source = replace(found.source, files=(*found.source.files, path.absolute()))
    try:
        return Found(with_stored_draws(found.model, path, result, kind), source)
    except InputError as error:
        outcome = f"The draws are not used: any uncertainty is the normal one in {FITTED}."
        return Found(found.model, source, (f"{error} {outcome}",))


def _of_fit(found: Found, converged: object, files: list[str]) -> Found:
    if converged is not False:
        return found
    warning = f"The values of {found.source.name} come from a fit that did not converge."
    if "intervals.csv" in files:
        warning = f"The intervals that {found.source.name} comes with were marked as not reliable."
    return replace(found, warnings=(warning, *found.warnings))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
