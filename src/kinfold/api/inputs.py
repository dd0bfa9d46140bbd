"""The model, table and options that every command starts from, checked once."""

import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from kinfold import jit
from kinfold.api.caveats import caveat_warnings
from kinfold.api.models import ModelLike, Settings, find_model, settings_of
from kinfold.api.provenance import Origin, Source, file_source, files_of
from kinfold.api.results import PathName
from kinfold.data import DataOptions, Events, data_options, read_events, read_options
from kinfold.data.options import NO_OPTIONS, Dialect
from kinfold.errors import InputError
from kinfold.model import Model, extend_model
from kinfold.model.formulations import release_warnings
from kinfold.simulation.parameters import with_draws_of

if TYPE_CHECKING:
    import pandas as pd

    from kinfold.interop.nonmem.translation import Translation

# None stands for the file that a control stream names.
DataLike: TypeAlias = "PathName | pd.DataFrame | None"
Names = str | Iterable[str] | None
Additions = PathName | Iterable[PathName] | None
Codes = str | float | Iterable[str | float] | None

SEED = 1
MOST_THREADS = 1024


@dataclass(frozen=True)
class Inputs:
    # As found, before `settings`.
    model: Model
    settings: Mapping[str, float]
    reading: DataOptions
    machine: jit.Machine
    seed: int
    sources: Mapping[str, Source]
    warnings: tuple[str, ...]
    translation: "Translation | None" = None

    @property
    def own_data(self) -> Path | None:
        """The file that a control stream names."""
        return self.translation.plan.layout.file if self.translation else None

    @property
    def own_method(self) -> Literal["focei", "laplace"]:
        return "laplace" if self.translation and self.translation.estimation.method == "LAPLACE" else "focei"

    @property
    def own_priors(self) -> bool:
        """A control stream's priors count without being asked for."""
        return bool(self.translation and self.translation.estimation.has_priors)

    def method_warnings(self, method: str, estimate: bool) -> list[str]:
        """Where a fit by `method` does something else than a control stream asks for."""
        return self.translation.estimation.warnings(method, estimate) if self.translation else []

    def after_fit(self, fitted: Model, warnings: Iterable[str]) -> list[str]:
        """What the fit has estimated is no longer in doubt."""
        earlier = caveat_warnings(self.model, self.settings)
        return [*caveat_warnings(fitted), *(each for each in warnings if each not in earlier)]

    def with_settings(self, model: Model) -> Model:
        """What is set is no longer drawn from a posterior."""
        return (
            with_draws_of(model, model.with_values(self.settings), self.settings) if self.settings else model
        )

    def read(self, data: DataLike, *, scored: bool | None) -> Events:
        return read_events(data, self.model.needs, self.reading, scored=scored)

    def origin(
        self, data: DataLike, events: Events | None, options: Mapping[str, Any], **others: Source
    ) -> Origin:
        sources = {**self.sources, **others}
        if events is not None:
            table = self.reading.reader(data, self.reading) if isinstance(self.reading, Dialect) else None
            data = self.own_data if data is None else data
            sources["data"] = Source(events.name, lambda: events.digest, files_of(data), table)
        given = {"set": self.settings, **{key: getattr(self.reading, key) for key in vars(NO_OPTIONS)}}
        return Origin(
            self.seed, {**options, **{key: value for key, value in given.items() if value}}, sources
        )


def gather(
    model: ModelLike,
    additions: Additions,
    settings: Settings,
    options: PathName | None,
    seed: int,
    threads: int | None,
    **reading: Any,
) -> Inputs:
    """`reading` holds the keywords of `data_options`, which add to those in the file `options`."""
    found = find_model(model)
    sources, base = {"model": found.source}, DataOptions()
    extended = found.model
    for count, path in enumerate(
        [additions] if isinstance(additions, str | os.PathLike) else additions or ()
    ):
        extended = with_draws_of(extended, extend_model(extended, path))
        sources[f"add_{count + 1}"] = file_source(path)
    if options is not None:
        base = read_options(options)
        sources["options"] = file_source(options)
    if found.published and not base.model_units:
        base = replace(base, model_units=False)
    values, chosen = settings_of(settings), data_options(base, **reading)
    for need in (each for each in extended.covariates if each.name in values):
        raise InputError(
            f"--set {need.name}: it is a covariate. If the table lacks it, give --column "
            f"{need.name}=={values[need.name]:g}."
        )
    if found.as_read:
        chosen = Dialect(**vars(chosen), reader=found.as_read)
    return Inputs(
        model=extended,
        settings=values,
        reading=found.translation.dialect(chosen) if found.translation else chosen,
        machine=machine_of(threads),
        seed=checked_seed(seed),
        sources=sources,
        warnings=(*found.warnings, *caveat_warnings(extended, values), *release_warnings(extended)),
        translation=found.translation,
    )


def machine_of(threads: int | None) -> jit.Machine:
    return jit.Machine(None if threads is None else whole("--threads", threads, 1, MOST_THREADS))


def checked_seed(seed: int) -> int:
    return whole("--seed", seed, 0, 2**63 - 1)


def whole(option: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{option} must be a whole number from {lowest} to {highest:,}, not {value}.")
    return int(value)


def paired(
    option: str, given: str | Iterable[str] | Mapping[str, Any] | None, example: str
) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    pairs: dict[str, Any] = {}
    for text in listed(given):
        name, equals, value = map(str.strip, str(text).partition("="))
        if not equals:
            raise InputError(f"{option} {text} is not of the form {example}.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} twice. Keep one.")
    return pairs


def listed(given: Names) -> list[str]:
    return list(dict.fromkeys([given] if isinstance(given, str) else () if given is None else given))
