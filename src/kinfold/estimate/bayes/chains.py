"""Runs nutpie's No-U-Turn sampler on compiled densities, a few chains at a time."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinfold.arrays import Floats
from kinfold.errors import AnalysisError
from kinfold.estimate.bayes.convergence import import_arviz
from kinfold.estimate.bayes.density import Density
from kinfold.jit.native import NativeFunction

_SECONDS_BETWEEN_REPORTS = 0.2
# In log density, beyond twice the fall of a standard normal.
_LEEWAY = 10.0
_MOST_RETREATS = 30
# ArviZ's names for nutpie's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


@dataclass(frozen=True)
class Stretch:
    warmup: int
    draws: int
    target_accept: float


@dataclass(frozen=True)
class Chain:
    # (draws, entries of the density's extras)
    extras: Floats
    statistics: dict[str, NDArray[Any]]

    def followed_by(self, later: "Chain") -> "Chain":
        joined = {name: np.append(own, later.statistics[name]) for name, own in self.statistics.items()}
        return Chain(np.vstack([self.extras, later.extras]), joined)


def scatter(density: Density, generator: np.random.Generator) -> None:
    """Move to a start as far out as the posterior should reach, or nearer in where it falls off much sooner.

    From the foot of a cliff a chain tunes its steps so short that it never recovers.
    """
    point = generator.uniform(-1.5, 1.5, len(density.ports.point))
    least = density(0 * point)[0] - point @ point - _LEEWAY
    for _ in range(_MOST_RETREATS):
        if density(point)[0] > least:
            return
        point *= 0.7


def run_chains(
    densities: Sequence[Density],
    stretch: Stretch,
    generator: np.random.Generator,
    cores: int,
    progress: Callable[[int, float], None],
) -> list[Chain]:
    """Each chain is a sampler of its own, since nutpie would give all of its threads the same buffers.

    A chain starts from the last point that its density was given.
    `progress` is given the number of draws so far, with those of the warm-up.
    """
    import_arviz()
    from nutpie.sample import sample

    seeds = generator.integers(2**62, size=len(densities)).tolist()
    waiting, running, chains = list(range(len(densities))), dict[int, Any](), dict[int, Chain]()
    functions, reported = [density.native() for density in densities], time.monotonic()
    try:
        while waiting or running:
            while waiting and len(running) < cores:
                chain = waiting.pop(0)
                running[chain] = sample(
                    _model(functions[chain], densities[chain].ports.point.copy()),
                    chains=1,
                    cores=1,
                    tune=stretch.warmup,
                    draws=stretch.draws,
                    seed=seeds[chain],
                    target_accept=stretch.target_accept,
                    progress_bar=False,
                    blocking=False,
                    return_raw_trace=True,
                )
            for chain, sampler in list(running.items()):
                with suppress(TimeoutError):
                    chains[chain] = _collect(sampler.wait(timeout=0.005), stretch.warmup)
                    del running[chain]
            if not running or time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
                progress(sum(function.extras_given for function in functions), math.nan)
                reported = time.monotonic()
    except RuntimeError as error:
        raise AnalysisError(f"The sampler stopped: {str(error).splitlines()[0]}") from None
    finally:
        # nutpie finishes the draw in hand, which may take a thousand gradients.
        for function in functions:
            function.stop()
        for sampler in running.values():
            with suppress(RuntimeError):
                sampler.cancel()
    return [chains[chain] for chain in sorted(chains)]


def _model(function: NativeFunction, start: Floats) -> Any:
    """nutpie's wrapper for PyMC models is the one that takes C functions; it needs nothing of PyMC."""
    from nutpie.compile_pymc import CompiledPyMCModel

    length = len(start)
    model: Any = CompiledPyMCModel
    return model(
        dims={},
        compiled_logp_func=SimpleNamespace(address=function.gradient),
        compiled_expand_func=SimpleNamespace(address=function.extras),
        initial_point_func=lambda seed: start,
        shared_data={},
        user_data=function.context,
        n_expanded=length,
        shape_info=(["extras"], None, [(length,)]),
        logp_func=function,
        expand_func=function,
        _n_dim=length,
        _shapes={"extras": (length,)},
        _coords=None,
    )


def _collect(trace: Any, warmup: int) -> Chain:
    import pyarrow

    draws, statistics = (
        pyarrow.record_batch(batches[0]).slice(warmup) for batches in trace.get_arrow_trace()
    )
    return Chain(
        np.array(draws["extras"].flatten()).reshape(len(draws), -1),
        {name: np.array(statistics[own].to_pylist()) for name, own in _STATISTICS.items()},
    )
