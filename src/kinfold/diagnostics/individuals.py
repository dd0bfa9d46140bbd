"""The table with one row per subject."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.data import PER_DOSE
from kinfold.diagnostics.columns import moved_aside
from kinfold.diagnostics.fitted import Fitted, finite_or_nan
from kinfold.estimate import Estimation

if TYPE_CHECKING:
    import pandas as pd

# More labels than this are dates or the like, which the subjects do not share.
_MOST_LABELS = 120


class _Occasion(NamedTuple):
    """One column's worth: the subjects that have the occasion, its number for each, and its first step."""

    suffix: str
    subjects: Indices
    numbers: Indices
    steps: Indices


def individual_table(fitted: Fitted, estimation: Estimation) -> "pd.DataFrame":
    import pandas as pd

    schedule = fitted.events.schedule
    engine, model = estimation.engine, estimation.model
    levels = engine.equations.effect_levels
    occasions: dict[int | None, list[_Occasion]] = {
        None: [_Occasion("", engine.everyone, np.full_like(engine.everyone, -1), schedule.starts[:-1])]
    }
    occasions |= {level: list(_occasions(fitted, level)) for level in range(len(model.needs.occasions))}

    def column(occasion: _Occasion, values: Floats) -> Floats:
        spread = np.full(len(schedule.subjects), np.nan)
        spread[occasion.subjects] = values
        return spread

    sds = np.sqrt(estimation.effect_covariances.diagonal(axis1=1, axis2=2))
    columns: dict[str, Any] = {}
    for pattern, values in (("{}", estimation.effects), ("sd({})", sds)):
        for position, effect in enumerate(model.effects):
            entries = np.flatnonzero(engine.layout.effect == position)
            for occasion in occasions[levels[position]]:
                own = values[occasion.subjects, entries[occasion.numbers]]
                columns[pattern.format(effect.name + occasion.suffix)] = column(occasion, own)
    for definition in fitted.definitions:
        if definition.effects:
            reached = sorted(
                levels[effect] or 0 for effect in definition.effects if levels[effect] is not None
            )
            finest = max(reached, key=engine.layout.occasions.__getitem__, default=None)
            values = finite_or_nan(fitted.individual.values[fitted.nodes.index(definition.node)])
            for occasion in occasions[finest]:
                columns[definition.name + occasion.suffix] = column(occasion, values[occasion.steps])
    first = {"ID": list(schedule.subjects), "OBJ": estimation.shares}
    moved = moved_aside(columns, first, "_model")
    return pd.DataFrame(first | {moved.get(name, name): values for name, values in columns.items()})


def _occasions(fitted: Fitted, level: int) -> Iterator[_Occasion]:
    import pandas as pd

    events, schedule = fitted.events, fitted.events.schedule
    name = fitted.model.needs.occasions[level]
    steps = pd.DataFrame(
        {
            "subject": fitted.subject_of_step,
            "number": schedule.contexts.occasions[schedule.own, level],
            "step": np.arange(len(schedule.time)),
        }
    )
    if name != PER_DOSE:
        steps["label"] = events.frame[events.headers[name]].reset_index(drop=True).reindex(schedule.row).array
    firsts = steps.groupby(["subject", "number"], as_index=False).first()
    labelled = (
        name != PER_DOSE
        and firsts["label"].notna().all()
        and firsts["label"].nunique() <= _MOST_LABELS
        and not firsts.duplicated(["subject", "label"]).any()
    )
    for key, group in firsts.groupby("label" if labelled else firsts["number"] + 1):
        label = f"{key:.15g}" if isinstance(key, float) else str(key)
        suffix = f"[{name}={label}]" if labelled else f"[{name} #{label}]"
        yield _Occasion(suffix, *(group[part].to_numpy(np.int32) for part in ("subject", "number", "step")))
