"""A model's states and flows, laid out as whole-body models are drawn: organs between bars of blood."""

import base64
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kinfold.report.page import Panel, render
from kinfold.report.wording import shortened

# In pixels.
_WIDTH, _ROW, _BAR, _BOX, _HEIGHT = 440, 30, 28, 150, 22
_LEFT, _RIGHT = 10, _WIDTH - 10 - _BAR
_MIDDLE = 100
# Up to two states are drawn as bars, if they exchange with so many others, and the second with more.
_HUB = 3


@dataclass(frozen=True)
class _Shape:
    label: str
    colour: str
    x: float
    y: float
    width: float
    height: float


def diagram(
    title: str,
    names: Sequence[str],
    colours: Sequence[str],
    links: Collection[tuple[int, int]],
    eliminating: Collection[int],
) -> Panel:
    """States are drawn from the top in the order given. `links` are pairs of positions in it."""
    partners = Counter(state for pair in {frozenset(link) for link in links} for state in pair)
    hubs = [state for rank, (state, count) in enumerate(partners.most_common(2)) if count >= _HUB + rank]
    # The bar that feeds most goes on the left, so that the drawing reads from left to right.
    hubs.sort(key=lambda hub: -sum(source == hub for source, _ in links))
    bars = dict(zip(hubs, (_LEFT, _RIGHT), strict=False))
    boxes = [state for state in range(len(names)) if state not in bars]
    level = {state: 25 + _ROW * row for row, state in enumerate(boxes)}
    between_bars = any(source in bars and target in bars for source, target in links)
    bottom = max(10 + _ROW * (len(boxes) + between_bars), 130)
    shapes = [
        *(_Shape(shortened(names[s], 16), colours[s], x, 10, _BAR, bottom - 10) for s, x in bars.items()),
        *(
            _Shape(shortened(names[s], 21), colours[s], _MIDDLE, y - _HEIGHT / 2, _BOX, _HEIGHT)
            for s, y in level.items()
        ),
    ]

    def edge(state: int, other: int) -> float:
        """Where a level arrow meets a state on its way to or from the other."""
        if state in bars:
            return _LEFT + _BAR if bars[state] == _LEFT else _RIGHT
        return _MIDDLE if bars[other] == _LEFT else _MIDDLE + _BOX

    arrows, exits = [], []
    for source, target in sorted(links):
        if source in bars or target in bars:
            y = level.get(source, level.get(target, bottom - _ROW / 2))
            y += (4 if (source in bars and source != hubs[-1]) or target not in bars else -4) * (
                (target, source) in links
            )
            arrows.append(f"M{edge(source, target)},{y} H{edge(target, source)}")
        else:
            x, start, end = _MIDDLE + _BOX, level[source], level[target]
            reach = x + min(25 + abs(end - start) / 4, 90) + 8 * (end < start)
            shift = 6 if end > start else -6
            arrows.append(
                f"M{x},{start + shift} C{reach},{start + shift} {reach},{end - shift} {x},{end - shift}"
            )
    for state in eliminating:
        if state in bars:
            exits.append(f"M{bars[state] + _BAR / 2},{bottom} v22")
        else:
            exits.append(f"M{_MIDDLE + _BOX},{level[state] + 7} l34,11")
    text = render("diagram.svg", width=_WIDTH, height=bottom + 28, shapes=shapes, arrows=arrows, exits=exits)
    image = "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()
    return Panel(title, image, f"The flows between {', '.join(names)}")
