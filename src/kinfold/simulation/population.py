"""Who is simulated: the parameter values and random effects of any subject in any replicate."""

from functools import cached_property

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.engine.effects import EffectLayout
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.simulation.parameters import own_parameters, uncertain_parameters
from kinfold.simulation.streams import Keys, Purpose, normal, refined, root_keys

MOST_REPLICATES = 1_000_000


class Population:
    """`subjects` are the IDs. In a `typical` population every random effect is 0.

    The methods take one subject position and one replicate number, from 0, for each job.
    """

    def __init__(
        self,
        model: Model,
        subjects: tuple[str, ...],
        *,
        replicates: int,
        seed: int,
        uncertainty: bool,
        typical: bool,
    ) -> None:
        if not 1 <= replicates <= MOST_REPLICATES:
            raise InputError(f"Ask for 1 to {MOST_REPLICATES:,} replicates, not {replicates:,}.")
        self.model, self.replicates, self.typical = model, replicates, typical
        self._subjects, self._seed = subjects, seed
        self._sets = uncertain_parameters(model, replicates, seed) if uncertainty else own_parameters(model)
        self.warnings = self._sets.warnings

    def parameters(self, replicate: Indices) -> Floats:
        """One vector for all jobs, or a row for each."""
        values = self._sets.values
        return np.asarray(values[replicate] if len(values) > 1 else values[0])

    def effects(self, layout: EffectLayout, subject: Indices, replicate: Indices) -> Floats | None:
        """A row for each job. A draw belongs to its effect and occasion, wherever the layout puts them."""
        if self.typical:
            return None
        keys = refined(self.keys(subject, replicate), Purpose.EFFECTS)
        scores = normal(refined(keys[:, None], layout.effect, layout.occasion + 1))
        roots, chosen = self._roots, replicate if len(self._roots) > 1 else [0]
        effects = np.zeros_like(scores)
        for effect, source in zip(*np.nonzero(roots.any(0)), strict=True):
            weight = roots[chosen, effect, source]
            effects[:, layout.effect == effect] += weight[:, None] * scores[:, layout.effect == source]
        return effects

    def keys(self, subject: Indices, replicate: Indices) -> Keys:
        return refined(self._subject_keys[subject], replicate)

    def label(self, replicate: int) -> str:
        """What a message adds to a row's place."""
        return f", replicate {replicate + 1}" if self.replicates > 1 or not self.typical else ""

    @cached_property
    def _subject_keys(self) -> Keys:
        return root_keys(self._seed, self._subjects)

    @cached_property
    def _roots(self) -> Floats:
        return np.asarray(self._sets.sds[:, :, None] * np.linalg.cholesky(self._sets.correlations))
