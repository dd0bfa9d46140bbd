"""Whether a fit's subjects obey the model's `order` lines, which only the sampler enforces."""

from collections.abc import Iterator

import numpy as np

from kinfold.engine import predict
from kinfold.estimate import Estimation
from kinfold.text import some_of

_MOST_NAMED = 5


def order_warnings(estimation: Estimation) -> Iterator[str]:
    model, schedule = estimation.model, estimation.engine.schedule
    if not model.orders:
        return
    nodes = [order.ratio for order in model.orders]
    ratios = predict(estimation.engine, nodes, model.parameter_values(), estimation.effects).values
    for order, ratio in zip(model.orders, ratios, strict=True):
        if len(broken := np.unique(schedule.subject_of(np.flatnonzero(ratio < 1)))):
            named = some_of([schedule.subjects[subject] for subject in broken], _MOST_NAMED)
            yield (
                f"The estimates break the order {order.smaller} < {order.larger} for {len(broken):,} of the "
                f"{len(schedule.subjects):,} subjects (ID {named}). "
                "Only --method bayes enforces an order; otherwise try other initial values."
            )
