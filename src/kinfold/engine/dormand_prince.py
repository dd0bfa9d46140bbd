"""The explicit 5(4) pair of Dormand and Prince (1980)."""

from kinfold import jit
from kinfold.engine.adaptive import Attempt
from kinfold.engine.system import Slopes, Vector

_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
# Over many steps, and where a Hill term is not smooth, the true error outgrows the estimate.
_CAUTION = 5
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


def dormand_prince(slopes: Slopes, time: jit.Value, step: jit.Value, states: Vector) -> Attempt:
    # The last slope is not kept for the next step: it only feeds the error, so it needs no derivatives.
    states = [jit.variable(state) for state in states]
    found = [slopes(time, states)]
    jacobian = jit.jacobian(found[0], states)
    for weights, node in zip(_STAGES, _NODES, strict=True):
        columns = zip(*found, strict=True)
        stage = [x + step * jit.dot(column, weights) for x, column in zip(states, columns, strict=True)]
        found.append(slopes(time + node * step, stage))
    errors = [_CAUTION * step * jit.dot(column, _ERROR) for column in zip(*found, strict=True)]
    return Attempt(stage, errors, jacobian, explicit=True)
