"""Rodas4, the stiffly accurate Rosenbrock method of Hairer and Wanner (Solving ODEs II, section VI.4).

The stages here are the book's divided by the step, so that a step of 0 is regular.
"""

from kinfold import jit
from kinfold.engine.adaptive import Attempt
from kinfold.engine.elimination import Elimination
from kinfold.engine.system import Slopes, Vector

# The last stage is the error of the third-order result. The fourth-order one, which is kept, is far better.
_ERROR_SHARE = 0.125
_GAMMA = 0.25
_NODES = (0, 0.386, 0.21, 0.63, 1, 1)
_TIME_WEIGHTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_FIFTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_STAGES = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH,
    (*_FIFTH, 1),
)
_COUPLINGS = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
)


def rodas4(slopes: Slopes, time: jit.Value, step: jit.Value, states: Vector) -> Attempt:
    span = range(len(states))
    *states, time = inputs = [jit.variable(value) for value in (*states, time)]
    first = slopes(time, states)
    jacobian = jit.jacobian(first, inputs)
    solver = Elimination([[(i == j) / _GAMMA - step * jacobian[i][j] for j in span] for i in span])
    found: list[Vector] = []
    for node, time_weight, weights, couplings in zip(_NODES, _TIME_WEIGHTS, _STAGES, _COUPLINGS, strict=True):
        earlier = [[vector[i] for vector in found] for i in span]
        # Each sum ends on its newest term, so that the rest need not wait for it.
        shares = [jit.real(1.0), *(step * weight for weight in weights)]
        stage = [jit.dot([states[i], *earlier[i]], shares) for i in span]
        slope = slopes(time + node * step, stage) if found else first
        drift = [time_weight * step * row[-1] for row in jacobian]
        found.append(solver.solve([drift[i] + jit.dot(earlier[i], couplings) + slope[i] for i in span]))
    result = [stage[i] + step * found[-1][i] for i in span]
    return Attempt(result, [_ERROR_SHARE * step * last for last in found[-1]], jacobian, explicit=False)
