"""Where repeating a map leads, by Newton's method, without repeating it.

Plain Newton would find fixed points that repetition never reaches. So the matrix is shifted, to
(1 + shift) I - J: that keeps any total which the map conserves, and with a shift above the fastest
growth it leads away from an unstable point. J is not differentiated; instead each further step at the
fixed point makes one more order of derivative right.
"""

from kinfold import jit
from kinfold.engine.elimination import Elimination
from kinfold.engine.system import Vector

MOST_STEPS = 120
_FIRST_SHIFT, _LEAST_SHIFT = 1e-3, 1e-8
# A map that grows or shrinks by less than this may conserve a total.
_NEUTRAL = 1e-6
# What holds this many repetitions' worth, and gains no less for it, is taken to grow without end.
MOST_ACCUMULATION = 1e8
# Squarings of J, after which the root of its norm is its spectral radius to about 1e-8.
_SQUARINGS = 30


class FixedPoint:
    """Set `image` to the map's value at `guess`, fill `jacobian` if asked, and call `improve`."""

    def __init__(self, size: int, tolerance: jit.Value, linear: bool) -> None:
        self.size, self.tolerance, self.linear = size, tolerance, linear
        self.guess, self.image, self.greatest, self.last_residuals = (jit.Cells(size) for _ in range(4))
        self.jacobian = jit.Array(size * size)
        self.endless = jit.Cell()
        self.steps, self.settled, self.shift, self.growth, self.last_change = (jit.Cell() for _ in range(5))

    def begin(self, start: Vector) -> None:
        self.guess.set(start)
        self.greatest.set([0.0] * self.size)
        self.steps.value, self.settled.value = 0, 0
        self.shift.value, self.last_change.value = _FIRST_SHIFT, float("inf")
        self.last_residuals.set([0.0] * self.size)

    @property
    def needs_jacobian(self) -> jit.Value:
        return (self.steps if self.linear else self.settled).value.equals(0)

    def improve(self, typical: jit.Value) -> None:
        """`typical` is an amount beside which a billionth does not matter. `settled` counts final steps."""
        with jit.when(self.needs_jacobian):
            self.growth.value = self._spectral_radius() - 1
        span, guess, image = range(self.size), self.guess.get(), self.image.get()
        unstable = 2 * self.growth.value > jit.maximum(self.shift.value, _NEUTRAL)
        # A shift would hold back the derivatives of slow states, even where their values are at rest.
        exact = (self.growth.value < -_NEUTRAL) & (jit.TRUE if self.linear else self.settled.value > 0)
        diagonal = 1 + jit.where(unstable, 2 * self.growth.value, jit.where(exact, 0, self.shift.value))
        matrix = [[diagonal * (i == j) - self.jacobian[i * self.size + j] for j in span] for i in span]
        residuals = [image[i] - guess[i] for i in span]
        moves = Elimination(matrix).solve(residuals)

        greatest = [
            jit.detach(jit.maximum(abs(x), y)) for x, y in zip(image, self.greatest.get(), strict=True)
        ]
        floors = [1e-9 * (peak + typical) for peak in greatest]
        # Far from the answer Newton can overshoot into negative amounts; one more repetition never does.
        overshoots = jit.total((guess[i] + moves[i] < -floors[i]) & (image[i] >= 0) for i in span) > 0
        plain = ~(self.growth.value < 1) | (jit.FALSE if self.linear else overshoots)
        moves = [jit.where(plain, residuals[i], moves[i]) for i in span]
        improved = [guess[i] + moves[i] for i in span]
        change = jit.detach(jit.largest(abs(moves[i]) / (abs(improved[i]) + floors[i]) for i in span))
        # After many steps, what is left is the solver's own error, magnified by slow accumulation.
        tolerance = self.tolerance * jit.where(self.steps.value < MOST_STEPS / 2, 1, 10)
        # Under instability a short step proves nothing, unless what could grow is exactly 0.
        self.settled.value += (self.settled.value > 0) | (
            change <= jit.where(unstable | plain, 1e-13, tolerance)
        )
        self._note_gains(guess, residuals, moves)
        slow = change > 0.02 * self.last_change.value
        self.shift.value = jit.where(slow, jit.maximum(self.shift.value / 10, _LEAST_SHIFT), self.shift.value)
        self.last_change.value = change
        self.guess.set(improved)
        self.greatest.set(greatest)
        self.steps.value += 1

    def _note_gains(self, guess: Vector, residuals: Vector, moves: Vector) -> None:
        """`endless` is where a vast amount gains what it did before, and only the shift bounds its move."""
        self.endless.value = jit.total(
            (held / gain > MOST_ACCUMULATION)
            & (abs(last / gain - 1) < 1e-3)
            & (abs(move * _LEAST_SHIFT / gain - 1) < 1e-2)
            & (move / held > 0.1)
            for held, gain, last, move in zip(guess, residuals, self.last_residuals.get(), moves, strict=True)
        )
        self.last_residuals.set([jit.detach(gain) for gain in residuals])

    def _spectral_radius(self) -> jit.Value:
        size = self.size
        power, square = jit.Array(size * size, scratch=True), jit.Array(size * size, scratch=True)
        logarithm, weight = jit.Cell(0), jit.Cell(1)
        for place in jit.count(size * size):
            square[place] = self.jacobian[place]
        # Once a power's norm is below 1, so is the radius.
        for _ in jit.repeat_while(lambda: logarithm.value >= 0, _SQUARINGS):
            norm = jit.Cell(0)
            for place in jit.count(size * size):
                norm.value += abs(square[place])
            logarithm.value += weight.value * jit.log(norm.value)
            weight.value /= 2
            for place in jit.count(size * size):
                power[place] = square[place] / norm.value
            for row in jit.count(size):
                for column in jit.count(size):
                    products = (power[row * size + k] * power[column + k * size] for k in range(size))
                    square[row * size + column] = jit.total(products)
        return jit.exp(logarithm.value)
