"""The $THETA and $OMEGA records, and the numbering of the ETAs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from kinfold.interop.export.shared import NEARLY_ZERO, block_matrix, line_of, plain_text
from kinfold.interop.refusals import Refusals
from kinfold.interop.writing import rounded
from kinfold.model import Model
from kinfold.model.printing import number_text
from kinfold.units import bracketed

# NONMEM's infinity.
_HUGE = 1e6


class Eta(NamedTuple):
    # A position in `Model.effects`, and the occasion from 0, or -1 for a subject's own.
    effect: int
    occasion: int


def eta_blocks(model: Model, occasions: Mapping[str, int]) -> list[list[Eta]]:
    """The subject's own come first, as mu-referencing needs; a block's occasions follow each other."""
    blocks = sorted(model.blocks, key=lambda block: model.effects[block[0]].per is not None)
    ranges: dict[str | None, range] = {level: range(count) for level, count in occasions.items()}
    ranges[None] = range(-1, 0)
    return [
        [Eta(effect, occasion) for effect in block]
        for block in blocks
        for occasion in ranges[model.effects[block[0]].per]
    ]


def theta_records(model: Model, refusals: Refusals, warnings: list[str]) -> list[str]:
    lines = []
    for parameter in model.parameters:
        value, lower, upper = parameter.value, parameter.lower, parameter.upper
        if abs(value) >= _HUGE:
            detail = f"{parameter.name}: NONMEM's limit; give it a larger unit, or estimate its logarithm"
            refusals.add(line_of(model, "param", parameter.name), "a value of a million or more", detail)
        if value == 0 and not parameter.fixed:
            value = min(NEARLY_ZERO, upper / 2)
            warnings.append(
                f"NONMEM cannot start from 0, so {parameter.name} starts at {value:g}. It scales its search "
                "by that value: give a likelier one with --set before you estimate."
            )
        numbers = [number_text(lower) if lower > -_HUGE else "-INF", number_text(value), number_text(upper)]
        if parameter.fixed or (math.isinf(lower) and math.isinf(upper)):
            text = numbers[1] + " FIX" * parameter.fixed
        else:
            text = f"({', '.join(numbers[: 3 if upper < _HUGE else 2])})"
        lines.append(f"$THETA {text.upper()} ; {plain_text(parameter.name + bracketed(parameter.unit))[:70]}")
    return lines


def omega_records(model: Model, blocks: list[list[Eta]]) -> list[str]:
    lines = []
    for block in blocks:
        members = [eta.effect for eta in block]
        first, occasion = model.effects[members[0]], block[0].occasion
        labels = [plain_text(model.effects[k].name)[:70] for k in members]
        fix, matrix = " FIX" * first.fixed, block_matrix(model, members)
        rows = [" ".join(map(rounded, row[: k + 1])).upper() for k, row in enumerate(matrix)]
        if occasion > 0:
            lines.append(f"$OMEGA BLOCK({len(block)}) SAME ; {' '.join(labels)[:70]}")
        elif len(block) == 1:
            lines.append(f"$OMEGA {'BLOCK(1) ' * (occasion == 0)}{rows[0]}{fix} ; {labels[0]}")
        else:
            lines.append(f"$OMEGA BLOCK({len(block)}){fix}")
            for row, label in zip(rows, labels, strict=True):
                numbers = row.split()
                lines += ["  " + " ".join(numbers[k : k + 4]) for k in range(0, len(numbers), 4)]
                lines[-1] += f" ; {label[:50]}"
    # NONMEM takes data without an ETA for those of a single subject.
    return lines or ["$OMEGA 0 FIX ; none"]
