"""Event tables: reading, checking, and turning rows into schedules."""

from kinfold.data.events import Events
from kinfold.data.needs import PER_DOSE, CovariateNeed, EndpointNeed, Needs, StateNeed
from kinfold.data.options import DataOptions, data_options, read_options
from kinfold.data.reading import read_events
from kinfold.data.schedule import Schedule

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
