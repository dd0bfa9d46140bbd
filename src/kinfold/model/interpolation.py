"""Lowers `interpolate(x, x1, y1, x2, y2, ...)` to comparisons and arithmetic."""

from itertools import pairwise

from kinfold.errors import InputError
from kinfold.model.converter import Converter
from kinfold.model.quantities import Quantity, merged


def interpolated(converter: Converter, operands: list[Quantity]) -> Quantity:
    graph, apply = converter.graph, converter.graph.apply
    if len(operands) < 5 or len(operands) % 2 == 0:
        raise InputError("interpolate takes x and two or more points: interpolate(x, x1, y1, x2, y2, ...).")
    x, *knots = (each.node for each in _in_one_unit(converter, [operands[0], *operands[1::2]], "a knot"))
    values = _in_one_unit(converter, operands[2::2], "a value")
    if any(knot not in graph.numbers for knot in knots):
        raise InputError("The knots x1, x2, ... of interpolate must be numbers.")
    if any(graph.numbers[low] >= graph.numbers[high] for low, high in pairwise(knots)):
        raise InputError("Each knot of interpolate must be above the one before it.")
    segments = []
    for (low, first), (high, second) in pairwise(zip(knots, (value.node for value in values), strict=True)):
        share = apply("div", apply("sub", x, low), apply("sub", high, low))
        segments.append((high, apply("add", first, apply("mul", apply("sub", second, first), share))))
    # An x that is not a number fails every comparison, and so reaches a segment and not a constant.
    _, node = segments.pop()
    node = apply("if", apply("le", knots[-1], x), values[-1].node, node)
    for high, segment in reversed(segments):
        node = apply("if", apply("lt", x, high), segment, node)
    node = apply("if", apply("lt", x, knots[0]), values[0].node, node)
    return Quantity(
        node, values[0].unit, values[0].doubt, factors=merged(*(value.factors for value in values))
    )


def _in_one_unit(converter: Converter, values: list[Quantity], what: str) -> list[Quantity]:
    lead = min(values, key=lambda value: (value.zero, value.bare, value.doubt))
    return [converter.convert(value, lead.unit, f"{what} of interpolate", lead.doubt) for value in values]
