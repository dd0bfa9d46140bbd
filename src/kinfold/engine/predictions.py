"""The values of chosen nodes at every step, for any pairs of subject and parameter values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats, Indices
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.runner import Engine, Outcome
from kinfold.engine.status import Status
from kinfold.errors import AnalysisError


@dataclass(frozen=True)
class Predictions:
    """Job j's steps lie at `starts[j]:starts[j + 1]`; with each subject once, as in the schedule.

    A job that failed is NaN from that step on. A node that is undefined at a step, such as a logarithm
    before the first dose, is not finite there without the job failing: the caller knows where it matters.
    """

    # (nodes, steps of all jobs)
    values: Floats
    # (nodes, steps of all jobs, directions): the random effects if asked for, then the chosen parameters.
    slopes: Floats
    starts: Indices
    outcome: Outcome


def predict(
    engine: Engine,
    nodes: Sequence[int],
    parameters: Floats,
    effects: Floats | None = None,
    subjects: Indices | None = None,
    *,
    slopes: bool = False,
    along: Indices | None = None,
) -> Predictions:
    """One job per entry of `subjects`, by default each subject once.

    `parameters` and `effects` are one vector for all jobs, or have a row for each. Effects are laid out
    as `engine.layout` says, and are 0 by default. `slopes` asks for derivatives in the effects, and `along`
    for those in the parameters at these positions.
    """
    subjects = engine.everyone if subjects is None else np.ascontiguousarray(subjects, np.int32)
    count = len(engine.layout)
    starts = np.concatenate([[0], np.cumsum(np.diff(engine.schedule.starts)[subjects])])
    values = np.empty((len(nodes), starts[-1]))
    chosen = np.array([] if along is None else along, np.int32)
    derivatives = np.empty((*values.shape, count * slopes + len(chosen)))
    arguments = {
        **job_rows("parameters", parameters, len(subjects), engine.equations.parameter_count),
        **job_rows("effects", np.zeros(count) if effects is None else effects, len(subjects), count),
        "output_starts": starts.astype(np.int32),
        "output_length": int(starts[-1]),
        "values": values,
        "derivatives": derivatives,
        "along": chosen,
        "effect_directions": count * slopes,
        "direction_count": derivatives.shape[-1],
    }
    outcome = engine.run(_kernel, (tuple(nodes), slopes or along is not None), subjects, arguments)
    for job in np.flatnonzero(outcome.status):
        lost = slice(starts[job] + outcome.step[job] - engine.schedule.starts[subjects[job]], starts[job + 1])
        values[:, lost] = derivatives[:, lost] = np.nan
    return Predictions(values, derivatives, starts.astype(np.int32), outcome)


def require_solved(outcome: Outcome, locate: Callable[[int], str]) -> None:
    """Raise an error that names the first failure's row, which `locate` gives for a step."""
    failed = np.flatnonzero(outcome.status)
    if len(failed):
        others = f" {len(failed) - 1:,} more failed too." if len(failed) > 1 else ""
        reason = Status(outcome.status[failed[0]]).reason
        raise AnalysisError(f"{locate(int(outcome.step[failed[0]]))}: {reason}.{others}")


def job_rows(name: str, values: Floats, jobs: int, width: int) -> dict[str, object]:
    """The kernel arguments for a vector that the jobs share or have one each of."""
    if values.shape not in ((width,), (jobs, width)):
        raise ValueError(f"{name} has shape {values.shape}; expected {(width,)} or {(jobs, width)}")
    return {name: np.ascontiguousarray(values, float), f"{name}_stride": width if values.ndim == 2 else 0}


def read_row(name: str, job: jit.Value, width: jit.Value | int) -> jit.Array:
    """A job's row of what `job_rows` passed."""
    row = jit.Array(width)
    for position in jit.count(width):
        row[position] = jit.Buffer(name)[job * jit.size(f"{name}_stride") + position]
    return row


def _kernel(plan: Plan, nodes: tuple[int, ...], slopes: bool) -> None:
    job, count = current_job(), jit.size("effect_count")
    in_effects, directions = (
        (jit.size("effect_directions"), jit.size("direction_count")) if slopes else (0, 0)
    )
    with jit.differentiating(jit.Directions(directions, 0, directions, 0)):
        effects = read_row("effects", job, count)
        for direction in jit.count(in_effects):
            jit.seed(effects, direction, direction, 1.0)
        parameters = read_row("parameters", job, plan.equations.parameter_count)
        if slopes:
            for direction in jit.count(in_effects, directions):
                chosen = jit.highest(jit.Buffer("along", "int32")[direction - in_effects])
                jit.seed(parameters, chosen, direction, 1.0)
        walk = Walk(plan, job, parameters, effects, nodes, order=int(slopes))
        shift = jit.Buffer("output_starts", "int32")[job] - walk.first
        for step in walk.steps():
            for position, value in enumerate(walk.evaluate(nodes)):
                place = jit.size("output_length") * position + shift + step
                jit.Buffer("values")[place] = value
                if slopes:
                    result = jit.Cell(value)
                    for direction in jit.count(directions):
                        slope = jit.derivative(result.array, 0, direction)
                        jit.Buffer("derivatives")[place * directions + direction] = slope
        walk.failure.report(job)
