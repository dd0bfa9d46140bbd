"""The kernel behind `ModeFinder`. It writes the fields of `Modes`, with the jobs running fastest."""

from collections.abc import Callable

from kinfold import jit
from kinfold.engine import Status
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import read_row
from kinfold.engine.status import curable
from kinfold.estimate.likelihood import Likelihood, Sums
from kinfold.estimate.matrices import Square
from kinfold.estimate.search import MOST_TRIALS, Search


def mode_kernel(plan: Plan, censored: bool, use_expected: bool) -> None:
    """First-order passes until no lane searches, then one of second order; all through the same code."""
    job, n, everything = current_job(), jit.size("effect_count"), jit.size("direction_count")
    root, inverse, exact = Square(n), Square(n), Square(n)
    for a in jit.count(n):
        for b in jit.count(n):
            root[a, b] = jit.Buffer("root")[a * n + b]
    values = read_row("parameters", job, plan.equations.parameter_count)
    search = Search(read_row("start", job, n), n)
    sums = Sums(jit.Array(1), Square(everything), jit.Array(everything))
    gradient = jit.Array(everything)
    status, failed_step, obstacle, finished = (jit.Cell() for _ in range(4))

    def write(name: str, number: jit.Number, position: jit.Number = 0) -> None:
        jit.Buffer(name)[jit.size("output_stride") * position + job] = number

    for trial in jit.repeat_while(lambda: finished.value.equals(0), MOST_TRIALS + 1):
        last_pass = 1 - jit.highest(search.going.value)
        paired = n * last_pass * jit.size("second_order")
        directions = jit.Directions(n + (everything - n) * last_pass, paired, everything, n)
        with jit.when((search.going.value > 0) | ((last_pass > 0) & search.started)):
            with jit.when(last_pass > 0):
                inverse.copy_from(search.information)
                write("expected_log_determinant", inverse.invert())
            deviance, fault, step = jit.Cell(), jit.Cell(), jit.Cell()
            with jit.differentiating(directions):
                parameters, effects = _start_pass(plan, job, values, search.trial, root, sums, directions)
                walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=2)
                likelihood = Likelihood(sums, directions, censored, jit.Buffer("shifts", "int32")[job])
                for position in walk.steps():
                    likelihood.add(walk, position, inverse if use_expected else None)
                deviance.value = sums.deviance[0]
                slopes = jit.Cell()
                for a in jit.count(directions.first):
                    gradient[a] = jit.derivative(sums.deviance, 0, a) / 2
                    slopes.value += gradient[a] + sums.information[a, a]
                    for b in jit.count(a):
                        sums.information[b, a] = sums.information[a, b]
                for a in jit.count(directions.paired):
                    for b in jit.count(a, n):
                        exact[a, b] = exact[b, a] = jit.derivative(sums.deviance, 0, a, b) / 2 + a.equals(b)
                    for b in jit.count(n, everything):
                        second = jit.derivative(sums.deviance, 0, a, b) / 2
                        write("mixed", second, a * (everything - n) + b - n)
                walk.failure.require(jit.finite(slopes.value), Status.NOT_FINITE)
                fault.value, step.value = walk.failure.status.value, walk.failure.step.value
            for a in jit.count(n):
                deviance.value += search.trial[a] * search.trial[a]
                gradient[a] += search.trial[a]
                sums.information[a, a] += 1

            # A trial that fails is only rejected; but a search that such trials hem in may need more means.
            with jit.when(~search.started | (last_pass > 0) | (fault.value > 0)):
                status.value, failed_step.value = fault.value, step.value
            obstacle.value = jit.where(curable(fault.value), fault.value, obstacle.value)
            with jit.when(last_pass.equals(0)):
                write("trials", trial + 1)
                tried = jit.where(fault.value > 0, float("nan"), deviance.value)
                search.update(tried, gradient, sums.information, trial >= MOST_TRIALS - 1)
            with jit.when(last_pass > 0):
                hemmed_in = (obstacle.value > 0) & (inverse.multiply(gradient, search.step) > 1e-4)
                status.value = jit.where(hemmed_in, obstacle.value, status.value)
                write("deviance", deviance.value)
                log_determinant = exact.invert()
                write("exact_log_determinant", log_determinant)
                for a in jit.count(n):
                    write("point", search.trial[a], a)
                    for b in jit.count(n):
                        write("expected_inverse", inverse[a, b], a * n + b)
                        entry = jit.where(jit.finite(log_determinant), exact[a, b], inverse[a, b])
                        write("exact_inverse", entry, a * n + b)
                for a in jit.count(everything):
                    write("gradient", 2 * gradient[a], a)
                    write("log_determinant_slopes", sums.log_determinant_slopes[a], a)
                    for b in jit.count(everything):
                        write("information", sums.information[a, b], a * everything + b)
                with jit.when(jit.real(jit.size("second_order")) > 0):
                    _write_unexplained(sums.information, inverse, write)
        finished.value = last_pass
    write("status", status.value)
    write("failed_step", failed_step.value)


def _write_unexplained(information: Square, inverse: Square, write: Callable[..., None]) -> None:
    """The Schur complement of H, whose inverse is given."""
    n, everything = inverse.size, information.size
    cross, solved = jit.Array(n), jit.Array(n)
    for a in jit.count(n, everything):
        for c in jit.count(n):
            cross[c] = information[a, c]
        inverse.multiply(cross, solved)
        for b in jit.count(n, everything):
            left = jit.Cell(information[a, b])
            for c in jit.count(n):
                left.value -= solved[c] * information[b, c]
            write("unexplained", left.value, (a - n) * (everything - n) + b - n)


def _start_pass(
    plan: Plan,
    job: jit.Value,
    values: jit.Array,
    point: jit.Array,
    root: Square,
    sums: Sums,
    directions: jit.Directions,
) -> tuple[jit.Array, jit.Array]:
    """Empty the sums; return the parameters and random effects, with their directions seeded."""
    n = root.size
    sums.deviance[0] = 0
    for a in jit.count(directions.first):
        sums.log_determinant_slopes[a] = 0
        for b in jit.count(a + 1):
            sums.information[a, b] = 0
    parameters, effects, product = jit.Array(values.length), jit.Array(n), jit.Array(n)
    root.multiply(point, product)
    for a in jit.count(n):
        effects[a] = product[a]
        for b in jit.count(n):
            jit.seed(effects, a, b, root[a, b])
    for position in jit.count(values.length):
        parameters[position] = values[position]
    for direction in jit.count(n, directions.first):
        position = jit.highest(jit.Buffer("directions", "int32")[direction - n])
        jit.seed(parameters, position, direction, 1.0)
    return parameters, effects
