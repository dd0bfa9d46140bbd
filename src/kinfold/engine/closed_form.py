"""One to three exchanging compartments, fed by any depots, as a sum of decaying modes."""

import itertools

from kinfold import jit
from kinfold.engine.status import Status
from kinfold.engine.system import Coefficients, Matrix, System, Vector

# Closer modes, or a fainter slow one, would cost digits; such a subject goes to the matrix exponential.
_LEAST_SEPARATION = 1e-3
_LEAST_SHARE = 1e-7


class ClosedForm:
    def __init__(self, system: System) -> None:
        self.system = system
        self.depots = system.plan.structure.depots
        self.core = [state for state in range(system.size) if state not in self.depots]
        size = len(self.core)
        self.offsets = Coefficients(system.size)
        self.decay = Coefficients(size)
        self.absorption = Coefficients(len(self.depots))
        # Rows of the projection onto each mode but the fastest, which takes what is left.
        self.projections = [[Coefficients(size) for _ in range(size)] for _ in range(size - 1)]
        # What a unit in each depot feeds into each mode, per time.
        self.feeds = [[Coefficients(size) for _ in range(size)] for _ in self.depots]

    def prepare(self) -> None:
        matrix, offsets = self.system.linear_form()
        core = [[matrix[row][column] for column in self.core] for row in self.core]
        decay = _decay_rates(core)
        projections = [_projection(core, decay, mode) for mode in range(len(core) - 1)]
        if projections:
            self._require_distinct_modes(decay, projections[0])
        self.offsets.set(offsets)
        self.decay.set(decay)
        self.absorption.set([-matrix[depot][depot] for depot in self.depots])
        for stored, projection in zip(self.projections, projections, strict=True):
            for cells, row in zip(stored, projection, strict=True):
                cells.set(row)
        for stored, depot in zip(self.feeds, self.depots, strict=True):
            column = [matrix[row][depot] for row in self.core]
            for cells, part in zip(stored, _split(column, projections), strict=True):
                cells.set(part)

    def _require_distinct_modes(self, decay: Vector, slowest: Matrix) -> None:
        require = self.system.failure.require
        for slow, fast in itertools.pairwise(decay):
            require(fast - slow > _LEAST_SEPARATION * abs(fast), Status.WRONG_SOLVER)
        for state, row in enumerate(slowest):
            require(row[state] * (decay[1] - decay[0]) > _LEAST_SHARE * decay[-1], Status.WRONG_SOLVER)

    def restart(self) -> None:
        pass

    def advance(self, start: jit.Value, span: jit.Value, rates: Vector) -> None:
        states = self.system.states.get()
        inflow = [rate + offset for rate, offset in zip(rates, self.offsets.get(), strict=True)]
        projections = [[row.get() for row in projection] for projection in self.projections]
        decay = self.decay.get()
        remaining = [jit.exp(-rate * span) for rate in decay]

        def filled(rate: jit.Value) -> jit.Value:
            """The content, after the span, of a compartment that loses at `rate` and gains 1 per time."""
            return span * jit.mean_decay(rate * span)

        # Each term is a weight, and the vector of the core's states that it multiplies.
        terms = list(zip(remaining, _split([states[s] for s in self.core], projections), strict=False))
        terms += zip(map(filled, decay), _split([inflow[s] for s in self.core], projections), strict=False)
        for depot, absorption, feeds in zip(self.depots, self.absorption.get(), self.feeds, strict=True):
            unabsorbed = jit.exp(-absorption * span)
            for rate, left, feed in zip(decay, remaining, feeds, strict=True):
                # Ordered so that nothing overflows or cancels, even where the two rates are equal.
                flip = absorption < rate
                slow, fast = jit.where(flip, absorption, rate), jit.where(flip, rate, absorption)
                passed = jit.where(flip, unabsorbed, left) * filled(fast - slow)
                a, b = slow * span, fast * span
                series = span * span * (1 / 2 - (a + b) / 6 + (a * a + a * b + b * b) / 24)
                infused = inflow[depot] * jit.where(
                    abs(a) + abs(b) < 1e-3, series, (filled(slow) - passed) / fast
                )
                terms.append((states[depot] * passed + infused, feed.get()))
            states[depot] = states[depot] * unabsorbed + inflow[depot] * filled(absorption)
        for position, state in enumerate(self.core):
            states[state] = jit.total(weight * vector[position] for weight, vector in terms)
        self.system.states.set(states)


def _split(vector: Vector, projections: list[Matrix]) -> list[Vector]:
    parts = [[jit.dot(row, vector) for row in projection] for projection in projections]
    return [*parts, [entry - jit.total(part[k] for part in parts) for k, entry in enumerate(vector)]]


def _projection(matrix: Matrix, decay: Vector, mode: int) -> Matrix:
    """Sylvester's formula."""
    span = range(len(matrix))
    product = [[jit.real(row == column) for column in span] for row in span]
    for other in decay[:mode] + decay[mode + 1 :]:
        scale = 1 / (other - decay[mode])
        factor = [[(matrix[row][col] + other * (row == col)) * scale for row in span] for col in span]
        product = [[jit.dot(row, column) for column in factor] for row in product]
    return product


def _decay_rates(matrix: Matrix) -> Vector:
    """Minus the eigenvalues, slowest first; NaN where they are not real."""
    span = range(len(matrix))
    if len(matrix) < 2:
        return [-matrix[k][k] for k in span]

    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> jit.Value:
        (top, bottom), (left, right) = rows, columns
        return matrix[top][left] * matrix[bottom][right] - matrix[top][right] * matrix[bottom][left]

    trace = -jit.total(matrix[k][k] for k in span)
    pairs = jit.total(minor(pair, pair) for pair in itertools.combinations(span, 2))
    if len(matrix) == 2:
        return _quadratic_roots(trace, pairs)
    product = -jit.dot(matrix[0], [minor((1, 2), (1, 2)), minor((1, 2), (2, 0)), minor((1, 2), (0, 1))])

    def newton_step(root: jit.Value) -> jit.Value:
        return (((root - trace) * root + pairs) * root - product) / ((3 * root - 2 * trace) * root + pairs)

    # From 0, Newton's method climbs to the smallest root. Two more steps there give it two derivatives.
    root, change = jit.Cell(0), jit.Cell(1)
    for _ in jit.repeat_while(lambda: abs(change.value) > 1e-8 * abs(root.value), 60):
        change.value = jit.detach(newton_step(root.value))
        root.value -= change.value
    slow = jit.where(abs(change.value) <= 1e-8 * abs(root.value), root.value, float("nan"))
    for _ in range(2):
        slow -= newton_step(slow)
    return [slow, *_quadratic_roots(trace - slow, pairs - slow * (trace - slow))]


def _quadratic_roots(added: jit.Value, multiplied: jit.Value) -> Vector:
    fast = (added + jit.sqrt(added * added - 4 * multiplied)) / 2
    return [multiplied / fast, fast]
