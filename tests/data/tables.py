"""Small tables and models' needs for the tests of this folder."""

import io
from dataclasses import replace

import pandas as pd

from kinfold.data import CovariateNeed, EndpointNeed, Needs, StateNeed

DEPOT = StateNeed("depot", "mg")
CENTRAL = StateNeed("central", "mg", observed=True)
ORAL = Needs("h", (DEPOT, CENTRAL), (EndpointNeed("conc", "mg/L"),))
PKPD = replace(ORAL, endpoints=(EndpointNeed("conc", "mg/L"), EndpointNeed("effect", "%")))


def with_covariate(name, **settings):
    return replace(ORAL, covariates=(CovariateNeed(name, **settings),))


def lines(table):
    """Tables are written on one line, with ` / ` between rows."""
    return table.replace(" / ", "\n") + "\n"


def frame_of(table):
    return pd.read_csv(io.StringIO(lines(table)))


def values_at(schedule, contexts, column=0):
    """One covariate at each step's time, under `schedule.held` or `schedule.own`."""
    table = schedule.contexts
    elapsed = schedule.time - table.anchor[contexts]
    return (table.covariates[contexts, column] + table.slopes[contexts, column] * elapsed).tolist()


def dose_times(events):
    return events.schedule.time[events.schedule.dose >= 0].tolist()


def warning(events, words):
    (found,) = [sentence for sentence in events.warnings if words in sentence]
    return found
