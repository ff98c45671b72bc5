"""Factors whose constant term is learned, and so is not the mean rating."""

import dataclasses

from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float64s, Int32s
from fastrev.models.factorization.factors import Factors


@dataclasses.dataclass(frozen=True, eq=False)
class ShiftedFactors(Factors):
    """`Factors` whose `offset` is added to every score, even where an id is unknown."""

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for pairs of rows. An unknown id, -1, adds nothing."""
        return mf.score(*self.rows, users, items) + self.offset

    def offset_terms(self, *, are_both_known: bool) -> dict[str, float]:
        """The offset as it stands in the explanation of any pair."""
        return {"learned constant less the mean": self.offset}
