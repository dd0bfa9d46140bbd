"""`exp` and `log` in plain arithmetic, for back ends that have no vector library."""

import math
import sys
from collections.abc import Callable

from kinfold.jit.functions import floor, polynomial
from kinfold.jit.values import Value, apply, where

# log(2) in two parts; the first has so few bits that its product with any exponent is exact.
_LOG2_HIGH = 0.6931471803691238
_LOG2_LOW = 1.9082149292705877e-10


def _exp(x: Value) -> Value:
    x = where(x > 710, 710, where(x < -746, -746, x))
    exponent = floor(x * (1 / math.log(2)) + 0.5)
    rest = x - exponent * _LOG2_HIGH - exponent * _LOG2_LOW
    series = 1 + (rest + rest * rest * polynomial([1 / math.factorial(k) for k in range(2, 14)], rest))
    # Two factors, since one could not reach the subnormal numbers.
    half = floor(exponent * 0.5)
    return series * apply("power_of_two", half) * apply("power_of_two", exponent - half)


def _log(x: Value) -> Value:
    subnormal = x < sys.float_info.min
    scaled = where(subnormal, x * 2.0**54, x)
    mantissa = apply("mantissa", scaled)
    high = mantissa > math.sqrt(2)
    exponent = apply("exponent", scaled) + where(high, 1, 0) - where(subnormal, 54, 0)
    offset = where(high, mantissa * 0.5, mantissa) - 1
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), arranged so that the leading term is exact.
    s = offset / (2 + offset)
    tail = s * s * polynomial([2 / (2 * k + 3) for k in range(10)], s * s)
    result = exponent * _LOG2_HIGH + (offset - (s * (offset - tail) - exponent * _LOG2_LOW))
    special = where(x.equals(0), -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), result, special)


EXPANSIONS: dict[str, Callable[[Value], Value]] = {"exp": _exp, "log": _log}
