"""The warnings that a fit's outcome calls for."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from kinfold.arrays import Indices
from kinfold.data import Events
from kinfold.engine import Engine
from kinfold.estimate import laplace
from kinfold.estimate.descent import Descent, Ending
from kinfold.estimate.identifiability import Identifiability
from kinfold.estimate.jumps import Jumps
from kinfold.estimate.objective import Evaluation
from kinfold.estimate.search import MOST_TRIALS
from kinfold.estimate.space import Space
from kinfold.text import some_of


def verdict(descent: Descent, space: Space) -> Iterator[str]:
    ending, best = descent.ending, descent.best
    # Each row that is predicted exactly adds 2 to the slope in the logarithm of its SD.
    collapsed = space.leaves_bound(best.x, best.gradient) & (best.x < space.start - 20) & (best.gradient > 1)
    if ending is Ending.KINK:
        yield (
            f"The objective is not smooth at the estimates: {ending.value}. This happens where a lag or an "
            "infusion's end falls on a sampling time, or a subject has two modes. Standard errors are "
            "rough, and another start may end lower."
        )
    elif not descent.converged and collapsed.any():
        yield (
            "The fit did not converge: the objective falls without limit towards the bound of "
            f"{', '.join(compress(space.labels, collapsed))}. This happens where rows are predicted exactly, "
            "such as levels of 0 before any drug arrives. Censor or drop those, or fix the error."
        )
    elif ending is not Ending.MINIMUM:
        yield f"The fit did not converge: {ending.value}. Bound the parameters, or try other initial values."


def undetermined(known: Identifiability, space: Space) -> Iterator[str]:
    for flags, sentence in (
        (known.on_bound, "On a bound, so without a standard error: {}. Consider a simpler model."),
        (
            known.without_influence,
            "Not identifiable: the data say next to nothing about {}. Fix or remove it.",
        ),
        (known.confounded, "Not identifiable: the data determine only a combination of {}. Fix one of them."),
    ):
        if flags.any():
            yield sentence.format(", ".join(compress(space.labels, flags)))


def unseen_jumps(engine: Engine, space: Space) -> Iterator[str]:
    compares = any(node.operation in ("lt", "le") for node in engine.equations.nodes)
    if compares and Jumps(engine, space).has_level:
        yield (
            "A prediction or its noise changes form where a state crosses a level. If it jumps there, this "
            "method's gradients cannot see it, and the estimates may be biased. Use --method saem."
        )


def doubtful_subjects(best: Evaluation, method: str, events: Events) -> Iterator[str]:
    def named(subjects: Indices) -> str:
        return "ID " + some_of([events.schedule.subjects[subject] for subject in subjects], 10)

    if len(unfinished := np.flatnonzero(best.modes.trials >= MOST_TRIALS).astype(np.int32)):
        yield (
            f"The search for the random effects did not finish for {named(unfinished)}, so their estimates "
            "and their share of the objective may be off. Check their rows."
        )
    if method == "laplace" and len(flat := laplace.doubtful(best.modes)):
        yield (
            f"Laplace's approximation is poor for {named(flat)}, where the likelihood is nearly flat or not "
            "smooth at the mode. The objective may be several points too low."
        )
