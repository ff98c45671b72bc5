"""HFT's weights where the constant term is learned."""

import dataclasses

from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float64s, Int32s
from fastrev.models.hft.weights import TopicFactors


@dataclasses.dataclass(frozen=True, eq=False)
class OffsetTopicFactors(TopicFactors):
    """Weights whose `offset` is a learned alpha less the mean rating, and so is in every score."""

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for pairs of rows. An unknown id, -1, adds nothing."""
        return mf.score(*self.rows, users, items) + self.offset
