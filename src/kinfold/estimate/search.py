"""Each lane's search for its subject's mode, in standardised random effects.

Far from the mode it scores with the expected information. Near it, BFGS learns the true curvature,
also from rejected trials, which lets it slide along the kink that a lag makes at a sampling time.
"""

from kinfold import jit
from kinfold.estimate.matrices import Square

MOST_TRIALS = 300
# In prior standard deviations.
_LONGEST_STEP = 2.0
# A larger fall in deviance shows that the curvature learnt so far belongs to another place.
_FAR = 1.0


class Search:
    """Evaluate at `trial` and call `update`, for as long as `going`; the mode is then in `trial`."""

    def __init__(self, start: jit.Array, size: jit.Value) -> None:
        self.trial, self.size = start, size
        self.point, self.gradient, self.step, self.change, self.image = (jit.Array(size) for _ in range(5))
        # The expected information at `point`, and the curvature that steps are taken with.
        self.information, self.curvature, self.inverse = Square(size), Square(size), Square(size)
        self.deviance, self.expected_fall = jit.Cell(float("inf")), jit.Cell()
        self.radius, self.length = jit.Cell(_LONGEST_STEP), jit.Cell()
        self.going = jit.Cell(1)
        self.tolerance, self.noise = jit.Buffer("search_limits")[0], jit.Buffer("search_limits")[1]

    @property
    def started(self) -> jit.Value:
        return jit.finite(self.deviance.value)

    def update(self, deviance: jit.Value, gradient: jit.Array, information: Square, last: jit.Value) -> None:
        """`deviance` is NaN where the trial failed; `gradient` and `information` are for half of it."""
        fall = self.deviance.value - deviance
        accepted = fall >= -self.noise * (1 + abs(deviance) / 100)
        far = fall > _FAR
        # A trial that went badly wrong would teach a curvature so large that the search stopped.
        with jit.when(~far & (fall > -_FAR - 10 * self.expected_fall.value)):
            self._learn(gradient)
        with jit.when(far):
            self.curvature.copy_from(information)
        with jit.when(accepted):
            self.deviance.value = deviance
            self.information.copy_from(information)
            for a in jit.count(self.size):
                self.point[a], self.gradient[a] = self.trial[a], gradient[a]
        grown = jit.minimum(jit.maximum(self.radius.value, 2 * self.length.value), _LONGEST_STEP)
        shrunk = self.length.value * jit.where(fall > -_FAR, 0.5, 0.25)
        self.radius.value = jit.where(fall > 0, grown, shrunk)
        self._propose(last)

    def _learn(self, gradient: jit.Array) -> None:
        """The BFGS update, with Powell's damping to keep the curvature positive."""
        assumed, found = self.curvature.multiply(self.step, self.image), jit.Cell()
        for a in jit.count(self.size):
            self.change[a] = gradient[a] - self.gradient[a]
            found.value += self.change[a] * self.step[a]
        trust = jit.where(found.value < 0.2 * assumed, 0.8 * assumed / (assumed - found.value), 1)
        over_found, over_assumed = 1 / (trust * found.value + (1 - trust) * assumed), 1 / assumed
        for a in jit.count(self.size):
            self.change[a] = trust * self.change[a] + (1 - trust) * self.image[a]
        for a in jit.count(self.size):
            for b in jit.count(self.size):
                added = self.change[a] * self.change[b] * over_found
                self.curvature[a, b] += added - self.image[a] * self.image[b] * over_assumed

    def _propose(self, last: jit.Value) -> None:
        self.inverse.copy_from(self.curvature)
        sound = jit.finite(self.inverse.invert())
        decrement, squares = self.inverse.multiply(self.gradient, self.step), jit.Cell()
        for a in jit.count(self.size):
            squares.value += jit.where(
                sound, self.step[a] * self.step[a], self.gradient[a] * self.gradient[a]
            )
        # Rounding spoils the inverse where the fit is very bad; steepest descent leads out of there.
        length, decrement = jit.sqrt(squares.value), jit.where(sound, decrement, squares.value)
        fraction = jit.minimum(self.radius.value / length, 1)
        self.length.value, self.expected_fall.value = fraction * length, fraction * decrement
        going = self.going.value = self.started & (self.expected_fall.value > self.tolerance) & ~last
        for a in jit.count(self.size):
            self.step[a] = -fraction * jit.where(sound, self.step[a], self.gradient[a])
            self.trial[a] = self.point[a] + jit.where(going, self.step[a], 0)
