"""How a step's error is weighed. It is relative, down to a floor that each state takes from its own peak."""

from kinfold import jit
from kinfold.engine.system import System, Vector

_FLOOR_IF_OBSERVED = 1e-10
_FLOOR_OTHERWISE = 1e-4
# A state that has only just left 0 has no peak yet; the dose stands in, or else the largest state.
_FLOOR_OF_DOSE = 1e-14
_LEAST = 1e-100
# A state that undershoots 0 by less than this many times its floor's error is at 0.
_UNDERSHOOT = 1000


class Accuracy:
    def __init__(self, system: System, observed: frozenset[int]) -> None:
        self.system = system
        self.tolerance = jit.Buffer("tolerance")[0]
        self.peaks = jit.Cells(system.size)
        # A population can grow back from any depth, so it has no floor.
        self.floors = [
            0.0
            if state in system.plan.structure.populations
            else _FLOOR_IF_OBSERVED
            if state in observed
            else _FLOOR_OTHERWISE
            for state in range(system.size)
        ]

    def judge(
        self, old: Vector, new: Vector, errors: Vector, may_cross: jit.Value, brief: jit.Value
    ) -> tuple[Vector, jit.Value, jit.Value]:
        """The states to keep; the worst error and the largest change, as multiples of the error allowed."""
        peaks = [jit.detach(jit.maximum(abs(x), peak)) for x, peak in zip(old, self.peaks.get(), strict=True)]
        self.peaks.set(peaks)
        doses = jit.largest(self.system.subject.last_amount.get())
        stand_in = _FLOOR_OF_DOSE * jit.where(doses > 0, doses, jit.largest(peaks))
        kept, ratios, changes = [], [], []
        for before, after, error, share, peak in zip(old, new, errors, self.floors, peaks, strict=True):
            floor = share * peak + stand_in + _LEAST if share else jit.real(_LEAST)
            weight = 1 / (0.5 * (abs(before) + abs(after)) + floor)
            ratios.append(abs(error) * weight)
            changes.append(abs(after - before) * weight)
            # A root or a fractional power of such an amount would be NaN.
            undershoots = (before >= 0) & (after < 0) & (after > -_UNDERSHOOT * self.tolerance * floor)
            kept.append(after - jit.detach(jit.where(undershoots & ~may_cross, after, 0)))
        worst, most = (jit.detach(jit.largest(each) / self.tolerance) for each in (ratios, changes))
        # From nothing, an input such as t^0.3 has the same relative error however short the step is.
        return kept, jit.where(brief & stand_in.equals(0) & jit.finite(worst), 0, worst), most
