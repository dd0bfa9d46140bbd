"""One subject's deviance and expected information, summed over its observations inside a kernel."""

import math
from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.engine import Engine, Status
from kinfold.engine.distributions import NOISES
from kinfold.engine.events import Walk
from kinfold.engine.structure import closure
from kinfold.estimate.matrices import Square
from kinfold.model.equations import Endpoint, Node

_LOCATION, _LOG_SCALE = 0, 1
# Somewhat below these, a power and a square root go flat, and would pass for a minimum.
_LEAST_POWER, _LEAST_ROOT = 1e-19, 1e-45


def observation_arguments(engine: Engine) -> dict[str, object]:
    """The scored rows as `Scorer` reads them: each an interval, which a measured value's closes."""
    observations = engine.schedule.observations
    of_step = np.full(len(engine.schedule.time), -1, np.int32)
    of_step[observations.step] = np.arange(len(observations.step))
    (lower, upper), logged = observations.intervals(), engine.logged
    with np.errstate(divide="ignore"):
        lower[logged], upper[logged] = np.log(np.maximum(lower[logged], 0)), np.log(upper[logged])
    return {"observation": of_step, "endpoint": observations.endpoint, "lower": lower, "upper": upper}


class Scorer:
    """Adds rows to a deviance. `terms` and `weights` are the latest row's share of the information.

    A job with observations of its own finds them `shift` places on in `lower` and `upper`.
    """

    def __init__(self, deviance: jit.Array, censored: bool, shift: jit.Value | int = 0) -> None:
        self.deviance, self.censored, self.shift = deviance, censored, shift
        self.terms = jit.Array(2)
        self.weights = jit.Cells(2)

    def add(self, walk: Walk, step: jit.Value) -> jit.Value:
        """Score the step where it has an observation, and say where that is."""
        number = jit.Buffer("observation", "int32")[step]
        endpoints = walk.plan.equations.endpoints
        with jit.when(number >= 0):
            bounds = jit.Buffer("lower")[number + self.shift], jit.Buffer("upper")[number + self.shift]
            chosen = jit.Buffer("endpoint", "int32")[number]
            for position, endpoint in enumerate(endpoints):
                with jit.when(chosen.equals(position) if len(endpoints) > 1 else jit.TRUE):
                    self._score(walk, endpoint, *bounds)
        return number >= 0

    def _score(self, walk: Walk, endpoint: Endpoint, lower: jit.Value, upper: jit.Value) -> None:
        noise, require = NOISES[endpoint.distribution], walk.failure.require
        nodes = [
            endpoint.prediction,
            endpoint.scale,
            endpoint.scale if endpoint.degrees is None else endpoint.degrees,
        ]
        prediction, scale, degrees = walk.evaluate(nodes)
        location = jit.log(prediction) if noise.logarithmic else prediction
        measured = lower.equals(upper) if self.censored else jit.TRUE
        # With no drug yet, a value below the limit is certain, and says nothing.
        certain = ~measured & (scale.equals(0) | location.equals(-math.inf))
        certain &= (lower <= location) & (location <= upper)
        if noise.logarithmic:
            require(certain | ~(prediction <= 0), Status.NOT_POSITIVE)
        # A row that is far off keeps its vast deviance, from which a search can still recover.
        collapsed = measured & (abs(upper - location) < _LEAST_POWER)
        collapsed &= abs(scale) < _least_scale(walk.plan.equations.nodes, endpoint)
        require(certain | (scale.differs(0) & ~collapsed), Status.ZERO_VARIANCE)
        require(certain | ~((scale < 0) | (degrees <= 0)), Status.BAD_NOISE)

        log_scale, precision = jit.log(scale), 1 / scale
        deviance = noise.shape.deviance((upper - location) * precision, degrees) + 2 * log_scale
        share = jit.real(1.0)
        if self.censored:
            either = jit.Cell(deviance)
            with jit.when(~measured):
                scores = (
                    jit.where(jit.finite(end), (end - location) * precision, end) for end in (lower, upper)
                )
                either.value = noise.censored_deviance(next(scores), next(scores), degrees)
            deviance, location, log_scale = (
                jit.where(certain, 0, x) for x in (either.value, location, log_scale)
            )
            # No objective uses this weight: a row that was expected to be censored tells little.
            share = jit.where(measured, 1, 1 - jit.exp(-deviance / 2))
        require(jit.finite(deviance), Status.NOT_FINITE)
        self.deviance[0] += deviance
        self.terms[_LOCATION], self.terms[_LOG_SCALE] = location, log_scale
        of_location, of_scale = noise.shape.information(degrees)
        weights = [share * of_location * precision * precision, share * of_scale]
        self.weights.set([jit.where(certain, 0, weight) for weight in weights])


def _least_scale(nodes: tuple[Node, ...], endpoint: Endpoint) -> float:
    """Below this, the scale's own formula may have lost its derivatives."""
    least = 0.0
    for node in set(closure(nodes, [endpoint.scale], [endpoint.prediction])) - {endpoint.prediction}:
        operation, operands, _ = nodes[node]
        if operation == "log" or (operation == "pow" and nodes[operands[1]] != Node("number", (), 2)):
            return _LEAST_POWER
        if operation == "sqrt":
            least = _LEAST_ROOT
    return least


@dataclass(frozen=True)
class Sums:
    """What a pass adds to. Directions are the random effects, then the parameters."""

    # One entry: the deviance, with its derivatives.
    deviance: jit.Array
    # Half the deviance's expected Hessian; only its lower triangle is kept.
    information: Square
    # The gradient of log det H, where H is the random effects' information with the prior's.
    log_determinant_slopes: jit.Array


class Likelihood:
    def __init__(self, sums: Sums, directions: jit.Directions, censored: bool, shift: jit.Value) -> None:
        self.sums, self.directions = sums, directions
        self.scorer = Scorer(sums.deviance, censored, shift)
        self.terms, self.weights = self.scorer.terms, self.scorer.weights
        self.slopes = [jit.Array(directions.first_capacity) for _ in range(2)]

    def add(self, walk: Walk, step: jit.Value, inverse: Square | None) -> None:
        """Score the step, if it has an observation. `inverse` is that of H, for passes of second order."""
        with jit.when(self.scorer.add(walk, step)):
            self._add_information()
            if inverse is not None:
                with jit.when(jit.real(self.directions.paired) > 0):
                    self._add_log_determinant_slopes(inverse)

    def _add_information(self) -> None:
        weights = list(self.weights.get())
        weights[_LOG_SCALE] *= jit.real(jit.size("scale_informs"))
        for a in jit.count(self.directions.first):
            for term, slopes in enumerate(self.slopes):
                slopes[a] = jit.derivative(self.terms, term, a)
            weighted = [weight * slopes[a] for weight, slopes in zip(weights, self.slopes, strict=True)]
            for b in jit.count(a + 1):
                self.sums.information[a, b] += jit.dot(weighted, [slopes[b] for slopes in self.slopes])

    def _add_log_determinant_slopes(self, inverse: Square) -> None:
        """tr(inv(H) dH) for this row's part of H, which is w g g' + 2 s s' with w = exp(-2 log scale)."""
        effects, directions, totals = (
            self.directions.paired,
            self.directions.first,
            self.sums.log_determinant_slopes,
        )
        solved = [jit.Array(self.directions.first_capacity) for _ in self.slopes]
        forms = [
            inverse.multiply(slopes, product) for slopes, product in zip(self.slopes, solved, strict=True)
        ]
        weights = [2 * weight for weight in self.weights.get()]
        for b in jit.count(directions):
            totals[b] -= weights[_LOCATION] * forms[_LOCATION] * self.slopes[_LOG_SCALE][b]
            for product, weight in zip(solved, weights, strict=True):
                product[b] = jit.where(b < effects, weight * product[b], 0)
        for a in jit.count(effects):
            mirrored = jit.Cell()
            for b in jit.count(a, directions):
                seconds = [jit.derivative(self.terms, term, a, b) for term in (_LOCATION, _LOG_SCALE)]
                totals[b] += jit.dot(seconds, [product[a] for product in solved])
                mirrored.value += jit.where(b > a, jit.dot(seconds, [product[b] for product in solved]), 0)
            totals[a] += mirrored.value
