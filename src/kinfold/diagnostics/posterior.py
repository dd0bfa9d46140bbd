"""The diagnostics of a Bayesian fit: those of any fit, at the posterior medians, and those of its chains."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kinfold.arrays import Floats
from kinfold.diagnostics.parameters import parameter_table
from kinfold.diagnostics.result import Diagnostics
from kinfold.estimate.bayes.convergence import Convergence
from kinfold.estimate.bayes.summary import Marginal, marginals, pooled
from kinfold.simulation.parameters import quantity
from kinfold.simulation.priors import prior_draws

if TYPE_CHECKING:
    import pandas as pd

_KEYS = ("max_rhat", "min_ess", "divergences", "population_max_rhat", "population_min_ess", "chains", "draws")
_PRIOR_DRAWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorDiagnostics(Diagnostics, Mapping[str, Any]):
    """As a mapping it holds the numbers that go into JSON."""

    convergence: Convergence

    def __getitem__(self, key: str) -> Any:
        return {name: getattr(self, name) for name in _KEYS}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_KEYS)

    def __len__(self) -> int:
        return len(_KEYS)

    def __repr__(self) -> str:
        return f"<Diagnostics {dict(self)}>"

    @property
    def max_rhat(self) -> float:
        """Over the population's quantities and all subjects' effects, like `min_ess`."""
        return float(max(self.convergence.measures.rhat))

    @property
    def min_ess(self) -> float:
        """In the bulk."""
        return float(min(self.convergence.measures.ess_bulk))

    @property
    def population_max_rhat(self) -> float:
        return float(max(self.convergence.population.rhat))

    @property
    def population_min_ess(self) -> float:
        return float(min(self.convergence.population.ess_bulk))

    @property
    def divergences(self) -> int:
        return int(self.convergence.diverging.sum())

    @property
    def chains(self) -> int:
        return len(self.convergence.diverging)

    @property
    def draws(self) -> int:
        """Of each chain, after its warm-up."""
        return int(self.convergence.diverging.shape[1])

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        return marginals(self.estimation.model, self.convergence)

    @cached_property
    def priors(self) -> list[tuple[str, str | None, str]]:
        """What each is on, its text, and "model" or "default". A block's prior is listed once."""
        blocks = {
            name: prior for prior in self.convergence.posterior.model.block_priors for name in prior.effects
        }
        rows = []
        for name, each in self.marginals.items():
            block = blocks.get(name.partition(",")[0])
            shared = block and (each.prior or "").startswith(block.kind)
            on = ", ".join(block.effects) if block and shared else name
            rows.append((on, each.prior, "default" if each.prior_is_default else "model"))
        return list(dict.fromkeys(rows))

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        """With the draws' own intervals, their convergence, and the priors."""
        import pandas as pd

        table = parameter_table(self.estimation)
        sampled = pd.DataFrame(list(self.marginals.values()), list(self.marginals), list(Marginal._fields))
        sampled = sampled.reindex(table["name"]).reset_index(drop=True)
        return table.assign(**{name: sampled[name] for name in Marginal._fields})

    @cached_property
    def posterior(self) -> "pd.DataFrame":
        """A row per draw: `chain` and `draw`, from 0, then the population's quantities."""
        import pandas as pd

        found = self.convergence.posterior
        counters = np.indices(found.draws.shape[:2]).reshape(2, -1).T
        parts = (counters, ["chain", "draw"]), (pooled(found.draws), list(found.names))
        return pd.concat([pd.DataFrame(values, columns=names) for values, names in parts], axis=1)

    @cached_property
    def prior(self) -> dict[str, Floats]:
        """Draws of each of the population's quantities, before any `order` line."""
        found = self.convergence.posterior
        sets = prior_draws(found.model, _PRIOR_DRAWS, self.seed)
        return {name: quantity(found.model, sets, name).copy() for name in found.names}

    @property
    def over_posterior(self) -> bool:
        return True
