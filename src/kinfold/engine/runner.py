"""Runs kernels over a schedule, and gives the lanes that need it another solver or more room."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Indices
from kinfold.data.schedule import Schedule
from kinfold.engine.distributions import NOISES
from kinfold.engine.effects import layout_of
from kinfold.engine.plan import plan_for
from kinfold.engine.status import MOST_OPEN_DOSES, Status
from kinfold.engine.structure import Solver
from kinfold.model.equations import Equations

# Per step. It keeps the predictions of a non-linear model within 1e-5.
TOLERANCE = 1e-6
# The size that a status asks to be raised, its first value and its highest. Unused tape costs no memory.
_ROOM = {Status.CROWDED: ("slots", 8, MOST_OPEN_DOSES), Status.TAPE_FULL: ("tape", 2**18, 2**24)}


@dataclass(frozen=True)
class Outcome:
    """Per job: its `Status`, the step at which it failed, and whether it took the second solver."""

    status: Indices
    step: Indices
    fell_back: Flags


class Engine:
    """A model's equations with the schedule to solve them on.

    `solver` overrides the automatic choice, for tests and benchmarks.
    """

    def __init__(
        self,
        equations: Equations,
        schedule: Schedule,
        machine: jit.Machine = jit.Machine(),  # noqa: B008
        *,
        tolerance: float = TOLERANCE,
        solver: Solver | None = None,
    ) -> None:
        self.equations, self.schedule, self.machine = equations, schedule, machine
        self.layout = layout_of(equations, schedule)
        plan = plan_for(equations, schedule)
        self.plans = [
            replace(plan, solver=s) for s in ((solver, solver) if solver else plan.structure.solvers)
        ]
        self.everyone = np.arange(len(schedule.subjects), dtype=np.int32)
        self._lengths = np.diff(schedule.starts)
        self._longest_first = self._order(self.everyone)
        self._kernels: dict[Hashable, jit.Kernel] = {}
        self._arguments: dict[str, Any] = {
            **{name: getattr(schedule, name) for name in ("starts", "time", "reset", "dose", "held", "own")},
            **{f"dose_{name}": column for name, column in vars(schedule.doses).items()},
            **vars(schedule.contexts),
            **{f"occasions_{level}": most for level, most in enumerate(self.layout.occasions)},
            "effect_count": len(self.layout),
            "tolerance": np.array([tolerance]),
            **{name: first for name, first, _ in _ROOM.values()},
        }

    @property
    def logged(self) -> Flags:
        """Per scored row: whether its noise is added to the logarithm."""
        by_endpoint = np.array([NOISES[each.distribution].logarithmic for each in self.equations.endpoints])
        return by_endpoint[self.schedule.observations.endpoint]

    def _order(self, subjects: Indices) -> Indices:
        """Lanes run in step, so like goes with like; the longest go first, to keep all threads busy."""
        return np.argsort(-self._lengths[subjects], kind="stable").astype(np.int32)

    def run(
        self,
        source: Callable[..., None],
        settings: tuple[Hashable, ...],
        subjects: Indices,
        arguments: dict[str, Any],
        fell_back: Flags | None = None,
    ) -> Outcome:
        """Run `source(plan, *settings)` with one job per entry of `subjects`.

        Jobs in `fell_back` go straight to the second solver.
        """
        second = np.zeros(len(subjects), bool) if fell_back is None else fell_back.copy()
        arguments = self._completed(arguments, subjects)
        status, step = arguments["status"], arguments["failed_step"]
        jobs = self._longest_first if subjects is self.everyone else self._order(subjects)
        while len(jobs):
            for choice, chosen in enumerate(
                (jobs[~second[jobs]], jobs[second[jobs]]) if second.any() else (jobs,)
            ):
                if len(chosen):
                    self._kernel(source, settings, choice)(lanes=len(chosen), jobs=chosen, **arguments)
            if not status.any():
                break
            again = (status == Status.WRONG_SOLVER) & ~second & (self.plans[0] != self.plans[1])
            second |= again
            for reason, (name, _, most) in _ROOM.items():
                if arguments[name] < most and (cramped := status == reason).any():
                    arguments[name] = self._arguments[name] = 4 * arguments[name]
                    again |= cramped
            jobs = jobs[again[jobs]]
        return Outcome(status.astype(np.int32), step.astype(np.int32), second)

    def first_try(
        self, source: Callable[..., None], settings: tuple[Hashable, ...], arguments: dict[str, Any]
    ) -> jit.Call:
        """What `run` does for `everyone` as long as no job needs a second try."""
        arguments = self._completed(arguments, self.everyone)
        kernel = self._kernel(source, settings, 0)
        return kernel.bound(lanes=len(self.everyone), jobs=self._longest_first, **arguments)

    def _completed(self, arguments: dict[str, Any], subjects: Indices) -> dict[str, Any]:
        status, step = np.zeros((2, len(subjects)))
        return self._arguments | arguments | {"subjects": subjects, "status": status, "failed_step": step}

    def _kernel(self, source: Callable[..., None], settings: tuple[Hashable, ...], choice: int) -> jit.Kernel:
        # Hashing the equations on every call would take as long as a small fit's kernel.
        key = (source, settings, choice)
        if key not in self._kernels:
            self._kernels[key] = jit.compiled(source, (self.plans[choice], *settings), self.machine)
        return self._kernels[key]
