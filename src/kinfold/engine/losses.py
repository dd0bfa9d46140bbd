"""How fast each state empties, read from the equations without solving them."""

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.engine.events import current_job
from kinfold.engine.formulas import Subject
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.engine.runner import Engine
from kinfold.engine.status import Failure
from kinfold.engine.system import System


def loss_rates(engine: Engine, parameters: Floats) -> Floats:
    """(rows of `parameters`, states): at small amounts, for a typical subject on the table's first row."""
    jobs, count = len(parameters), len(engine.layout)
    rates = np.empty((jobs, len(engine.equations.derivatives)))
    arguments = {
        **job_rows("parameters", parameters, jobs, engine.equations.parameter_count),
        **job_rows("effects", np.zeros(count), jobs, count),
        "rates": rates,
    }
    engine.run(_kernel, (), np.zeros(jobs, np.int32), arguments)
    return rates


def _kernel(plan: Plan) -> None:
    job = current_job()
    parameters = read_row("parameters", job, plan.equations.parameter_count)
    system = System(
        plan,
        Subject(plan.equations, parameters, read_row("effects", job, jit.size("effect_count"))),
        Failure(),
    )
    system.formulas.load(jit.Buffer("own", "int32")[0])
    for state, row in enumerate(system.linear_form()[0]):
        jit.Buffer("rates")[job * system.size + state] = -row[state]
