"""HFT's weights where the constant term is learned."""

import dataclasses

from fastrev.models.hft.weights import TopicFactors
from fastrev.models.recipes.shifted import ShiftedFactors


@dataclasses.dataclass(frozen=True, eq=False)
class ShiftedTopicFactors(ShiftedFactors, TopicFactors):
    """Weights whose `offset` is a learned alpha less the mean rating, and so is in every score."""
