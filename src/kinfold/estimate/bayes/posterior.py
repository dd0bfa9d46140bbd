"""What sampling leaves: the draws, and what was learnt on the way to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from kinfold.arrays import Floats
from kinfold.engine import Engine
from kinfold.model import Model

# A peak with less of the mass than this is listed, but no chain starts there.
REAL_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Peak:
    """A local maximum of the population's posterior, with the random effects integrated out by Laplace."""

    # In the order of `Posterior.names`.
    values: Floats
    # Roughly, its share of the mass of all peaks that were found.
    share: float
    # How many of the searches ended here, and which chains started here.
    searches: int
    chains: tuple[int, ...]
    # Whether the search from the model's own values ended here.
    is_nearest: bool = False


@dataclass(frozen=True, eq=False)
class Posterior:
    # The model that was sampled: the user's, with a default for each prior that it lacks.
    model: Model
    engine: Engine
    # What was estimated, named as in `Uncertainty`: parameters, SDs of effects, and correlations "a,b".
    names: tuple[str, ...]
    # (chains, draws, names), on the natural scale.
    draws: Floats
    # (chains, draws, subjects, entries of `engine.layout`)
    effects: Floats
    # Each (chains, draws), under ArviZ's names: diverging, energy, lp, n_steps, step_size, tree_depth.
    statistics: Mapping[str, NDArray[Any]]
    # The highest first.
    peaks: tuple[Peak, ...]
