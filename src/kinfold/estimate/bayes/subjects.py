"""Each subject's part of the log posterior, with its gradient from one pass backwards.

A subject's likelihood is roughly normal in its random effects, with an information J and a pull h - C x.
Under a population with precision P, its effects are then roughly normal with precision J + P = L L'. The
sampler's coordinates are the standard scores z of that normal (Tan 2021, JRSS B 83:30):

    effects = inv(L') (inv(L) (h - C x) + z)

This is the centred form for a well-informed effect, the non-centred form for an uninformed one, and the
right blend between. It is an exact change of variables however rough J, h and C are.
"""

from dataclasses import dataclass

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.engine import Status
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.status import curable
from kinfold.estimate.bayes.orders import bend
from kinfold.estimate.likelihood import Scorer
from kinfold.estimate.matrices import Square


@dataclass(frozen=True)
class SubjectFrames:
    """The kernel's arguments of these names. All have a row per subject, of n effects and m parameters."""

    information: Floats  # J (n, n)
    pull: Floats  # h (n,)
    coupling: Floats  # C (n, m)
    # Per order: the gap's offset, the width of its bend, and the direction (n,) that moves it.
    gap_offsets: Floats
    gap_widths: Floats
    gap_directions: Floats


def subject_kernel(plan: Plan, censored: bool) -> None:
    """A subject's row of `rows` is its log density, whether it needs another try, and its slopes.

    Those are in x, in the free parameters, and in the lower triangle of P row by row.
    """
    job, n, m = current_job(), jit.size("effect_count"), jit.size("free_count")
    shared, own = jit.Buffer("shared"), jit.size("population_size") + job * n
    x, scores, precision, density = jit.Array(m), jit.Array(n), Square(n), jit.Array(1)
    parameters = jit.Array(plan.equations.parameter_count)
    for k in jit.count(parameters.length):
        parameters[k] = jit.Buffer("parameters")[k]
    for k in jit.count(m):
        x[k], parameters[_free(k)] = shared[k], shared[m + k]
    for a in jit.count(n):
        scores[a] = jit.Buffer("point")[own + a]
        for b in jit.count(a + 1):
            precision[a, b] = shared[jit.Buffer("places", "int32")[a * n + b]]

    with jit.taping([x, scores, precision.entries, parameters], [density], jit.size("tape")) as tape:
        effects, deviance = jit.Array(n), jit.Array(1)
        log_slope = _place_effects(job, x, scores, precision, effects) + _bend_at_walls(job, x, effects)
        deviance[0] = _quadratic_form(precision, effects)
        for a in jit.count(n):
            effects[a] *= jit.Buffer("switched_on")[a]
            jit.Buffer("extras")[own + a] = effects[a]
        walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=1)
        scorer = Scorer(deviance, censored)
        for step in walk.steps():
            scorer.add(walk, step)
        density[0] = log_slope - deviance[0] / 2

    walk.failure.require(tape.fits, Status.TAPE_FULL)
    walk.failure.report(job)
    rows, place = jit.Buffer("rows"), jit.Cell(job * jit.size("row_length"))

    def write(number: jit.Number) -> None:
        rows[place.value] = number
        place.value += 1

    write(jit.where(walk.failure.alive, density[0], float("nan")))
    write(curable(walk.failure.status.value))
    with jit.when(tape.fits):
        tape.slopes(density)[0] = 1
        tape.rewind()
        for k in jit.count(m):
            write(tape.slopes(x)[k])
        for k in jit.count(m):
            write(tape.slopes(parameters)[_free(k)])
        for a in jit.count(n):
            jit.Buffer("gradient")[own + a] = tape.slopes(scores)[a]
            for b in jit.count(a + 1):
                write(tape.slopes(precision.entries)[a * n + b])


def _free(k: jit.Value) -> jit.Value:
    return jit.highest(jit.Buffer("free", "int32")[k])


def _place_effects(
    job: jit.Value, x: jit.Array, scores: jit.Array, precision: Square, effects: jit.Array
) -> jit.Value:
    """Store the effects, and return the logarithm of their Jacobian in the scores."""
    n, m = precision.size, jit.size("free_count")
    factor, reciprocals, solved, log_slope = Square(n), jit.Array(n), jit.Array(n), jit.Cell()
    for a in jit.count(n):
        row = job * n + a
        rest = jit.Cell(jit.Buffer("pull")[row])
        for k in jit.count(m):
            rest.value -= jit.Buffer("coupling")[row * m + k] * x[k]
        for b in jit.count(a + 1):
            entry = jit.Cell(jit.Buffer("information")[row * n + b] + precision[a, b])
            for k in jit.count(b):
                entry.value -= factor[a, k] * factor[b, k]
            with jit.when(b < a):
                factor[a, b] = entry.value * reciprocals[b]
                rest.value -= factor[a, b] * solved[b]
            with jit.when(b.equals(a)):
                reciprocals[a] = 1 / jit.sqrt(entry.value)
        solved[a] = rest.value * reciprocals[a]
        log_slope.value += jit.log(reciprocals[a])
    for back in jit.count(n):
        a = n - back - 1
        rest = jit.Cell(solved[a] + scores[a])
        for b in jit.count(a + 1, n):
            rest.value -= factor[b, a] * effects[b]
        effects[a] = rest.value * reciprocals[a]
    return log_slope.value


def _bend_at_walls(job: jit.Value, x: jit.Array, effects: jit.Array) -> jit.Value:
    n, m, count = map(jit.size, ("effect_count", "free_count", "gap_count"))
    log_slope = jit.Cell()
    for wall in jit.count(count):
        row = job * count + wall
        gap = jit.Cell(jit.Buffer("gap_offsets")[row])
        for k in jit.count(m):
            gap.value += jit.Buffer("gap_by_parameter")[wall * m + k] * x[k]
        for a in jit.count(n):
            gap.value += jit.Buffer("gap_by_effect")[wall * n + a] * effects[a]
        lift, term = bend(gap.value, jit.Buffer("gap_widths")[row])
        log_slope.value += term
        for a in jit.count(n):
            effects[a] += lift * jit.Buffer("gap_directions")[row * n + a]
    return log_slope.value


def _quadratic_form(lower: Square, vector: jit.Array) -> jit.Value:
    form = jit.Cell()
    for a in jit.count(lower.size):
        for b in jit.count(a):
            form.value += 2 * lower[a, b] * vector[a] * vector[b]
        form.value += lower[a, a] * vector[a] * vector[a]
    return form.value
