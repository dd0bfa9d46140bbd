"""Mathematical functions of traced values. All pass NaN through."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from kinfold.jit.values import Number, Value, apply, real, where

# Beyond this, or below its reciprocal, the higher derivatives of a logarithm overflow.
VAST = 1e70


def exp(x: Number) -> Value:
    return apply("exp", real(x))


def log(x: Number) -> Value:
    return apply("log", real(x))


def sqrt(x: Number) -> Value:
    return apply("sqrt", real(x))


def floor(x: Number) -> Value:
    return apply("floor", real(x))


def detach(x: Number) -> Value:
    """The same number, treated as a constant by differentiation."""
    return apply("detach", real(x))


def finite(x: Value) -> Value:
    return abs(x) < math.inf


def minimum(first: Number, second: Number) -> Value:
    first = real(first)
    return where((first < second) | first.differs(first), first, second)


def maximum(first: Number, second: Number) -> Value:
    first = real(first)
    return where((first > second) | first.differs(first), first, second)


def total(terms: Iterable[Number]) -> Value:
    return functools.reduce(Value.__add__, terms, real(0.0))


def dot(left: Iterable[Number], right: Iterable[Number]) -> Value:
    return total(real(a) * b for a, b in zip(left, right, strict=True))


def largest(terms: Iterable[Number]) -> Value:
    """The greatest of some numbers that are not negative."""
    return functools.reduce(maximum, terms, real(0.0))


def polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """Coefficients run from the constant up. Estrin's scheme, whose chain of dependent steps is short."""
    terms = [real(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        paired = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def power(base: Number, exponent: Number) -> Value:
    """Good to about `2 + |exponent * log(base)|` ulp. At a base near 0 or infinity it is flat."""
    base, exponent = real(base), real(exponent)
    if exponent.op == "constant" and exponent.data in range(-8, 9):
        product = functools.reduce(Value.__mul__, [base] * abs(int(exponent.data)), real(1.0))
        return product if exponent.data >= 0 else 1 / product
    whole, even = floor(exponent).equals(exponent), (2 * floor(exponent / 2)).equals(exponent)
    sign = where(base < 0, where(even, 1.0, where(whole, -1.0, math.nan)), 1.0)
    limit = where(exponent > 0, 0.0, where(exponent < 0, math.inf, detach(exponent) + 1))
    logarithm = log(abs(base))
    result = sign * exp(exponent * logarithm)
    flat = where(exponent.equals(1), base, where(base.equals(0), limit, detach(result)))
    return where(base.equals(0) | power_at_limit(logarithm, exponent * logarithm), flat, result)


def power_at_limit(log_base: Value, log_result: Value) -> Value:
    """Both are as good as 0 or infinite. A vast base is not enough, as (a^20 + b^20)^0.05 shows."""
    return (abs(log_base) > math.log(VAST)) & (abs(log_result) > math.log(1e20))


def mean_decay(x: Value) -> Value:
    """(1 - exp(-x)) / x, with all its digits near 0."""
    series = polynomial([(-1) ** k / math.factorial(k + 1) for k in range(10)], x)
    return where(abs(x) < 0.1, series, (1 - exp(-x)) / x)


def log_gamma(x: Number) -> Value:
    """For x above 0, by Stirling's series at x + 8; the absolute error is near 1e-14."""
    x = real(x)
    shifted = x + 8
    bernoulli = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
    stirling = (shifted - 0.5) * log(shifted) - shifted + 0.5 * math.log(2 * math.pi)
    correction = polynomial(bernoulli, 1 / (shifted * shifted)) / shifted
    rising = functools.reduce(Value.__mul__, (x + k for k in range(8)))
    return where(x >= 0, stirling + correction - log(rising), math.nan)


def sin(x: Value) -> Value:
    """Like `cos`, it has an absolute error near 1e-16 times the greater of 1 and |x|."""
    sign, rest = _half_turns(x)
    return sign * rest * polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(12)], rest * rest)


def cos(x: Value) -> Value:
    sign, rest = _half_turns(x)
    return sign * polynomial([(-1) ** k / math.factorial(2 * k) for k in range(13)], rest * rest)


def _half_turns(x: Value) -> tuple[Value, Value]:
    """(-1)^k and x - k pi, for the nearest whole k."""
    turns = floor(x * (1 / math.pi) + 0.5)
    return 1 - 2 * (turns - 2 * floor(turns * 0.5)), x - turns * math.pi


def erf(x: Value) -> Value:
    terms = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(19)]
    tail = 1 - exp(-x * x) * _scaled_erfc(minimum(abs(x), 30))
    return where(abs(x) < 1, x * polynomial(terms, x * x), where(x < 0, -tail, tail))


def log_normal_cdf(z: Value) -> Value:
    """The logarithm of the standard normal distribution function, accurate far into the lower tail."""
    scaled_tail = 0.5 * _scaled_erfc(abs(z) * math.sqrt(0.5))
    exponent = -0.5 * z * z
    return where(z < 0, exponent + log(scaled_tail), log(1 - exp(exponent) * scaled_tail))


def _scaled_erfc(x: Value) -> Value:
    """exp(x^2) erfc(x) for x of 0 or more, in the variable of Shepherd and Laframboise (1981)."""
    return polynomial(_scaled_erfc_coefficients(), (x - 3.75) / (x + 3.75)) / (1 + 2 * x)


@functools.cache
def _scaled_erfc_coefficients() -> list[float]:
    from scipy.special import erfcx

    nodes = np.polynomial.chebyshev.chebpts1(400)
    x = 3.75 * (1 + nodes) / (1 - nodes)
    series = np.polynomial.chebyshev.chebfit(nodes, (1 + 2 * x) * erfcx(x), 22)
    return [float(coefficient) for coefficient in np.polynomial.chebyshev.cheb2poly(series)]
