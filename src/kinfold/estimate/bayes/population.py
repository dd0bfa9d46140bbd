"""The population's part of the log posterior: its priors, and the numbers that all subjects share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.estimate.bayes.orders import bend
from kinfold.estimate.priors import prior_deviance
from kinfold.estimate.space import Space
from kinfold.estimate.transforms import Bounds, Unpacked, Variances, row_product
from kinfold.model import BlockPrior, Model, Prior


@dataclass(frozen=True)
class Priors:
    """What the kernel is compiled for.

    The shared numbers are x's entries for the free parameters, those parameters, and the entries of the
    random effects' precision matrix at `places`.
    """

    bounds: tuple[Bounds, ...]
    of_parameters: tuple[Prior | None, ...]
    variances: Variances
    of_sds: tuple[Prior | None, ...]
    blocks: tuple[tuple[tuple[int, ...], BlockPrior | None], ...]

    @property
    def places(self) -> list[tuple[int, int]]:
        return [(i, j) for block, _ in self.blocks for i in block for j in block if j <= i]

    @property
    def size(self) -> int:
        return len(self.bounds) + len(self.variances.free_sds) + len(self.variances.free_pairs)

    @property
    def shared_size(self) -> int:
        return 2 * len(self.bounds) + len(self.places)


def priors_of(model: Model, space: Space) -> Priors:
    by_member = {name: prior for prior in model.block_priors for name in prior.effects}
    return Priors(
        space.bounds,
        tuple(model.parameters[k].prior for k in space.free),
        space.variances,
        tuple(effect.prior for effect in model.effects),
        tuple((block, by_member.get(model.effects[block[0]].name)) for block in model.blocks),
    )


def log_priors(priors: Priors, points: Floats, machine: jit.Machine) -> tuple[Floats, Floats]:
    """The log density of x at each row of `points`, up to a constant, and its gradient."""
    outcome, slopes = np.zeros((len(points), 2)), np.zeros(points.shape)
    jit.compiled(population_kernel, (priors,), machine)(
        lanes=len(points),
        unbent=np.ascontiguousarray(points),
        wall_count=0,
        walls=np.zeros(0),
        draws_of_effect=np.zeros(len(priors.of_sds)),
        pulls=np.zeros(2 + priors.shared_size),
        shared=np.zeros(priors.shared_size),
        extras=np.zeros(priors.size),
        outcome=outcome,
        unbent_slopes=slopes,
    )
    return outcome[:, 0], slopes


def population_kernel(priors: Priors) -> None:
    """`pulls` holds the subjects' log density, their wish for another try, and its slopes in `shared`.

    So the kernel runs twice for a gradient: before the subjects for `shared`, and after them for the rest.
    """
    lane, size, pulls = jit.lane(), priors.size, jit.Buffer("pulls")
    x, results = jit.Array(size), jit.Array(1 + priors.shared_size)
    for k in jit.count(size):
        x[k] = jit.Buffer("unbent")[lane * size + k]
    with jit.taping([x], [results], jit.size("wall_count") * (2 * size + 16) + _tape_length(priors)) as tape:
        log_slope = _bend_at_walls(x, size)
        point = [x[k] for k in range(size)]
        deviance, shared, natural = _unpack(priors, point)
        for place, number in enumerate([log_slope - deviance / 2, *shared]):
            results[place] = number
        with jit.when(lane.equals(0)):
            for place, number in enumerate(natural):
                jit.Buffer("extras")[place] = number
    with jit.when(lane.equals(0)):
        for k in jit.count(priors.shared_size):
            jit.Buffer("shared")[k] = results[k + 1]
    jit.Buffer("outcome")[2 * lane] = jit.where(tape.fits, results[0] + pulls[0], float("nan"))
    jit.Buffer("outcome")[2 * lane + 1] = pulls[1]
    with jit.when(tape.fits):
        tape.slopes(results)[0] = 1
        for k in jit.count(priors.shared_size):
            tape.slopes(results)[k + 1] = pulls[k + 2]
        tape.rewind()
        for k in jit.count(size):
            jit.Buffer("unbent_slopes")[lane * size + k] = tape.slopes(x)[k]


def _tape_length(priors: Priors) -> int:
    """No coordinate or entry of a matrix takes as many as this of logarithms, divisions and stores."""
    return 64 * (1 + priors.size + priors.shared_size)


def _bend_at_walls(x: jit.Array, size: int) -> jit.Value:
    """A row of `walls` is a gap's offset, its width, its slopes and its direction."""
    walls, log_slope = jit.Buffer("walls"), jit.Cell()
    for wall in jit.count(jit.size("wall_count")):
        row = wall * (2 + 2 * size)
        gap = jit.Cell(walls[row])
        for k in jit.count(size):
            gap.value += walls[row + 2 + k] * x[k]
        lift, term = bend(gap.value, walls[row + 1])
        log_slope.value += term
        for k in jit.count(size):
            x[k] += lift * walls[row + 2 + size + k]
    return log_slope.value


def _unpack(priors: Priors, x: list[jit.Value]) -> tuple[jit.Value, list[Any], list[Any]]:
    """The deviance of x, the shared numbers, and the natural values in the order of `Space.names`."""
    free, terms, parameters = len(priors.bounds), [], []
    for bounds, prior, coordinate in zip(priors.bounds, priors.of_parameters, x, strict=False):
        value, slope = bounds.value(coordinate, jit)
        parameters.append(value)
        terms.append(prior_deviance(prior, value, jit) - 2 * jit.log(abs(slope)))
    unpacked, variances = priors.variances.unpack(x[free:], jit), priors.variances
    terms += [prior_deviance(priors.of_sds[k], unpacked.sds[k], jit) for k in variances.free_sds]
    terms += [-2 * jit.log(slope) for slope in unpacked.slopes]
    precision: dict[tuple[int, int], Any] = {}
    for block, joint in priors.blocks:
        precision |= _precision(block, unpacked)
        terms += _block_terms(block, joint, unpacked, precision)
    natural = [
        *parameters,
        *(unpacked.sds[effect] for effect in variances.free_sds),
        *(row_product(unpacked.factor, i, j, j + 1) for j, i in variances.free_pairs),
    ]
    return jit.total(terms), [*x[:free], *parameters, *(precision[place] for place in priors.places)], natural


def _frame_sd(unpacked: Unpacked, effect: int) -> Any:
    """An effect that is switched off is sampled as a standard normal, and never reaches the model."""
    sd = unpacked.sds[effect]
    return sd if isinstance(sd, jit.Value) else sd or 1.0


def _precision(block: tuple[int, ...], unpacked: Unpacked) -> dict[tuple[int, int], Any]:
    factor, inverse = unpacked.factor, dict[tuple[int, int], Any]()
    for row, i in enumerate(block):
        reciprocal = 1 / factor[i, i]
        inverse[i, i] = reciprocal / _frame_sd(unpacked, i)
        for column, j in enumerate(block[:row]):
            inverse[i, j] = -reciprocal * sum(factor[i, k] * inverse[k, j] for k in block[column:row])
    return {
        (i, j): sum(inverse[k, i] * inverse[k, j] for k in block[row:])
        for row, i in enumerate(block)
        for j in block[: row + 1]
    }


def _block_terms(
    block: tuple[int, ...],
    prior: BlockPrior | None,
    unpacked: Unpacked,
    precision: dict[tuple[int, int], Any],
) -> Iterator[jit.Value]:
    """The block's prior, on its SDs and correlations, and the constant of its effects' normal density."""
    for k in block:
        log_sd, log_left = jit.log(_frame_sd(unpacked, k)), jit.log(unpacked.factor[k, k])
        yield 2 * (log_sd + log_left) * jit.Buffer("draws_of_effect")[k]
        if prior and prior.kind == "lkj":
            yield -4 * (prior.arguments["shape"] - 1) * log_left
        elif prior:
            yield 2 * (prior.arguments["df"] + len(block) + 1) * (log_sd + log_left)
            # The second term is the Jacobian from the variance matrix to SDs and correlations.
            yield prior.arguments["scale"] * precision[k, k] - 2 * len(block) * log_sd
