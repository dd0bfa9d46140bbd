"""Every dosing scenario through every propagator, against NONMEM's five digits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kinfold.model import read_model
from tests.engine.oracle import states_at_rows
from tests.support import at_rows

MODELS = Path(__file__).parent / "models"
every_solver = pytest.mark.parametrize(
    "solver", ["closed form", "matrix exponential", "Dormand-Prince", "Rodas4"]
)


@every_solver
@pytest.mark.parametrize(("file", "name"), [("data", "dosing_events"), ("time_varying_weight",) * 2])
def test_scenarios_match_nonmem(shared, file, name, solver):
    table = pd.read_csv(shared / "reference/dosing_events" / f"{file}.csv")
    model = read_model(MODELS / f"{name}.kin")
    found = at_rows(model, table.drop(columns="CP"), model.endpoints[0].name, solver=solver)
    wrong = (table.EVID == 0) & ~(abs(found - table.CP) <= 1e-4 * np.maximum(table.CP, 0.001))
    assert sorted(set(table.ID[wrong])) == []


@pytest.fixture(scope="module")
def long_lags(shared):
    doses = pd.read_csv(shared / "reference/dosing_events/lag_beyond_interval.csv")
    matrix = np.array([[-1.5, 0], [1.5, -1.1 / 20]])
    rows, expected = [], []
    for _, group in doses.groupby("ID"):
        given = group.to_dict("records")
        quiet = given[0] | dict.fromkeys(["EVID", "AMT", "RATE", "II", "ADDL", "SS"], 0)
        own = sorted(
            given + [quiet | {"TIME": t} for t in np.arange(0.37, 130, 9)], key=lambda row: row["TIME"]
        )
        states = states_at_rows(lambda t, x: matrix @ x, [0, 0], own, [0, quiet["LAGT"]], [1, quiet["BIOAV"]])
        rows, expected = rows + own, [*expected, *(50 * states[:, 1])]
    return pd.DataFrame(rows), np.array(expected)


@every_solver
def test_steady_state_with_a_lag_beyond_the_interval_is_the_superposition(long_lags, solver):
    table, expected = long_lags
    model = read_model(MODELS / "dosing_events.kin")
    found = at_rows(model, table, model.endpoints[0].name, solver=solver)
    np.testing.assert_allclose(found[table.EVID == 0], expected[table.EVID == 0], rtol=1e-5)
