"""Derivatives of loop-free arithmetic, as more traced arithmetic, which can be differentiated again."""

import sys
from collections.abc import Callable, Sequence

from kinfold.jit.values import Number, Value, real, tracer, where

# The partial derivatives of each operation, from its result and its arguments.
PARTIALS: dict[str, Callable[..., tuple[Number, ...]]] = {
    "variable": lambda y, x: (1.0,),
    "add": lambda y, a, b: (1.0, 1.0),
    "sub": lambda y, a, b: (1.0, -1.0),
    "neg": lambda y, x: (-1.0,),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y * (1 / b)),
    "abs": lambda y, x: (where(x < 0, -1.0, 1.0),),
    "exp": lambda y, x: (y,),
    "log": lambda y, x: (1 / x,),
    # Near 0 the derivatives overflow, and would turn a direction that hardly moves x into NaN.
    "sqrt": lambda y, x: (where(y < 1e-60, 0.0, 0.5 / y),),
}


def variable(number: Number) -> Value:
    """The same number as an input for `jacobian`: distinct from every other value, and never folded."""
    return tracer().record("variable", "real", (real(number),))


def jacobian(outputs: Sequence[Number], inputs: Sequence[Value]) -> list[list[Value]]:
    """One row per output. Inputs are `variable`s of the current block; absent terms are the constant 0."""
    zero = real(0.0)
    gradients = {value: {value: real(1.0)} for value in inputs}
    for value in _since(inputs):
        if value in gradients or not any(arg in gradients for arg in value.args):
            continue
        if value.op == "where":
            condition, (left, right) = value.args[0], (gradients.get(arg, {}) for arg in value.args[1:])
            gradients[value] = {
                key: where(condition, left.get(key, zero), right.get(key, zero)) for key in left | right
            }
        elif value.op in PARTIALS:
            gradient = gradients[value] = {}
            for arg, partial in zip(value.args, PARTIALS[value.op](value, *value.args), strict=True):
                for key, slope in gradients.get(arg, {}).items():
                    gradient[key] = gradient.get(key, zero) + slope * partial
    return [[gradients.get(real(output), {}).get(key, zero) for key in inputs] for output in outputs]


def rounding_errors(outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Value]:
    """First-order bounds, from the last digit of the inputs and of all that is made of them."""
    zero, last_digit = real(0.0), sys.float_info.epsilon
    later = _since(inputs)
    errors = {value: last_digit * abs(value) for value in inputs}
    for value in later:
        if value in errors or not any(arg in errors for arg in value.args):
            continue
        if value.op == "where":
            errors[value] = where(value.args[0], *(errors.get(arg, zero) for arg in value.args[1:]))
        elif value.op in PARTIALS:
            partials = zip(value.args, PARTIALS[value.op](value, *value.args), strict=True)
            passed_on = (abs(real(partial)) * errors[arg] for arg, partial in partials if arg in errors)
            errors[value] = sum(passed_on, last_digit * abs(value))
    return [errors.get(output, zero) for output in outputs]


def _since(inputs: Sequence[Value]) -> list[Value]:
    """The current block, from the first of these on."""
    block, wanted = tracer().block, set(inputs)
    start = len(block)
    while wanted:
        start -= 1
        wanted.discard(block[start])
    return block[start:]
