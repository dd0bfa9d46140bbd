"""How a step's error is weighed. It is relative, down to a floor that each state takes from its own peak."""

from kinfold import jit
from kinfold.engine.system import System, Vector

# An output, or a term such as conc / (ec50 + conc), can magnify what is left of a state.
_FLOOR_IF_OBSERVED = 1e-10
_FLOOR_OTHERWISE = 1e-4
# A state that has only just left 0 has no peak yet; the dose stands in, or else the largest state.
# Their units may be far from its own: so that is capped, and a state with a baseline does without.
_FLOOR_OF_DOSE, _HIGHEST_STAND_IN = 1e-14, 1e-11
_LEAST = 1e-100
# Shares of an interval. Only an input into next to nothing asks for an instant, so the stand-in applies.
_BRIEF, _INSTANT = 1e-8, 1e-20
# A state that undershoots 0 by less than this many times its floor's error is at 0.
_UNDERSHOOT = 1000


class Accuracy:
    def __init__(self, system: System, observed: frozenset[int]) -> None:
        self.system = system
        self.tolerance = jit.Buffer("tolerance")[0]
        self.peaks = jit.Cells(system.size)
        structure = system.plan.structure
        # A population can grow back from any depth, so it has no floor.
        self.floors = [
            0.0
            if state in structure.populations
            else _FLOOR_IF_OBSERVED
            if state in observed or state in structure.sensed
            else _FLOOR_OTHERWISE
            for state in range(system.size)
        ]

    def judge(
        self, old: Vector, new: Vector, errors: Vector, blur: Vector, may_cross: jit.Value, share: jit.Value
    ) -> tuple[Vector, Vector, jit.Value, jit.Value]:
        """The states to keep, and which are at rest; the worst error and change, over the error allowed.

        `share` is the step's share of its interval.
        """
        peaks = [jit.detach(jit.maximum(abs(x), peak)) for x, peak in zip(old, self.peaks.get(), strict=True)]
        self.peaks.set(peaks)
        doses = jit.largest(self.system.subject.last_amount.get())
        scale = jit.where(doses > 0, doses, jit.largest(peaks))
        stand_in = jit.minimum(_FLOOR_OF_DOSE * scale, _HIGHEST_STAND_IN)
        least_of_all = _LEAST + jit.where(share < _INSTANT, stand_in, 0)
        kept, resting, ratios, changes = [], [], [], []
        for state, (before, after, error) in enumerate(zip(old, new, errors, strict=True)):
            least = least_of_all
            if self.floors[state] or state not in self.system.plan.dosed:
                least += stand_in * self.system.began_empty.cells[state].value
            floor = self.floors[state] * peaks[state] + least + blur[state]
            weight = 1 / (0.5 * (abs(before) + abs(after)) + floor)
            ratios.append(abs(error) * weight)
            changes.append(abs(after - before) * weight)
            resting.append(abs(after - before) < self.tolerance * (abs(before) - least))
            # A root or a fractional power of such an amount would be NaN.
            undershoots = (before >= 0) & (after < 0) & (after > -_UNDERSHOOT * self.tolerance * floor)
            kept.append(after - jit.detach(jit.where(undershoots & ~may_cross, after, 0)))
        worst, most = (jit.detach(jit.largest(each) / self.tolerance) for each in (ratios, changes))
        # From nothing, an input such as t^0.3 has the same relative error however short the step is.
        from_nothing = (share < _BRIEF) & stand_in.equals(0) & jit.finite(worst)
        return kept, resting, jit.where(from_nothing, 0, worst), most
