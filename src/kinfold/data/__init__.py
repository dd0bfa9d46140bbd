"""Event tables: reading, checking, and turning rows into schedules."""

from importlib import import_module
from typing import TYPE_CHECKING

from kinfold.data.needs import PER_DOSE, CovariateNeed, EndpointNeed, Needs, StateNeed
from kinfold.data.options import DataOptions, data_options, read_options
from kinfold.data.schedule import Schedule

if TYPE_CHECKING:
    from kinfold.data.events import Events
    from kinfold.data.reading import read_events
else:
    # Code that only states its needs should not pay for loading the reader.
    def __getattr__(name: str) -> object:
        if name not in ("Events", "read_events"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("kinfold.data.reading"), name)


__all__ = [
    "PER_DOSE",
    "CovariateNeed",
    "DataOptions",
    "EndpointNeed",
    "Events",
    "Needs",
    "Schedule",
    "StateNeed",
    "data_options",
    "read_events",
    "read_options",
]
