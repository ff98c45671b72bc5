"""JMARS's weights, and how new ids join them."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.common.arrays import padded
from fastrev._kernels.models import jmars
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s, Int64s, Strings
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, SIDES, USERS
from fastrev.data.text.bags import row_sums, word_counts
from fastrev.models.factorization.fold_in import PenaltiesBySide, restored_penalties, solve_rows
from fastrev.models.factorization.topics import softmax, topic_evidence
from fastrev.models.jmars.objective import columns
from fastrev.models.jmars.start import NEUTRAL

_PARTS = "factors", "logits", "biases"
_PSEUDO_MENTIONS = 2.0


@dataclasses.dataclass(frozen=True, eq=False)
class AspectWeights:
    rows: tuple[Float32s, Float32s]
    """Each side's rows as the kernel reads them, after a row of zeros for the unknown id."""
    tilts: Float32s
    n_factors: int
    words: Strings
    word_totals: Int64s
    tables: Int32s
    """Tokens by (POSITIVE, NEGATIVE or NEUTRAL; aspect, or last for none; word)."""
    flags: Bools
    penalties: PenaltiesBySide
    """For folding in, as in `Factors`."""

    def columns(self, side: int) -> tuple[Float32s, Float32s, Float32s]:
        return columns(self.rows[side], self.n_factors, len(self.tilts))

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        return jmars.score((*self.rows, self.tilts), users + 1, items + 1)

    def copy(self) -> Self:
        return self

    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in (*self.rows, self.tilts))

    def stored(self) -> dict[str, Any]:
        contents = {k: v for k, v in vars(self).items() if k not in ("rows", "n_factors")}
        for side, name in enumerate(SIDE_NAMES):
            contents |= {
                f"{name}_{part}": x[1:] for part, x in zip(_PARTS, self.columns(side), strict=True)
            }
        return contents | {"tilts": self.tilts[:, : self.n_factors]}

    @classmethod
    def restored(cls, stored: ArrayReader, sizes: tuple[int, int], k: int, n_aspects: int) -> Self:
        rows, words = [], stored.strings("words")
        for name, size in zip(SIDE_NAMES, sizes, strict=True):
            stored.array(f"{name}_factors", np.float32, size, k)
            rows.append(np.zeros((size + 1, padded(k) + padded(n_aspects + 1)), np.float32))
            for part, x in zip(_PARTS, columns(rows[-1][1:], k, n_aspects), strict=True):
                x[:] = stored.array(f"{name}_{part}", np.float32, *x.shape)
        return cls(
            (rows[USERS], rows[ITEMS]),
            np.pad(stored.array("tilts", np.float32, n_aspects, k), ((0, 0), (0, padded(k) - k))),
            k,
            words,
            stored.within("word_totals", np.int64, len(words), low=1),
            stored.within("tables", np.int32, 3, n_aspects + 1, len(words)),
            stored.array("flags", np.bool_, len(words)),
            restored_penalties(stored),
        )

    def _theta(self, users: Any, items: Any) -> Float32s:
        return softmax(self.columns(USERS)[1][users + 1] + self.columns(ITEMS)[1][items + 1])

    def folded_in(self, new: FoldInData) -> Self:
        """Aspect logits come from the words, and then the factors and bias from the ratings."""
        users, items = (np.pad(self.rows[s], ((0, new.n_new(s)), (0, 0))) for s in SIDES)
        grown, sides = (
            dataclasses.replace(self, rows=(users, items)),
            [s for s in (ITEMS, USERS) if new.n_new(s)],
        )
        mentions = (
            word_counts(new.spans(self.words), new.team)
            @ (self.tables[:, :-1].sum(axis=0) / self.word_totals).T
        )
        for side in sides:
            rows, owners = new.new_ids(side).rows, new.new_ids(side).row_ids
            expected = grown._theta(*(ids[rows] for ids in new.ids)) * mentions[rows].sum(
                axis=1, keepdims=True
            )
            found, usual = (
                row_sums(owners, new.n_new(side), x) + _PSEUDO_MENTIONS
                for x in (mentions[rows], expected)
            )
            grown.columns(side)[1][new.known[side] + 1 :] = np.log(found / usual)
        scales = 1 + grown._theta(*new.ids) @ self.tilts[:, : self.n_factors]
        for side in sides * 2:
            rows, owners = new.new_ids(side).rows, new.new_ids(side).row_ids
            others, _, their_biases = (
                x[new.ids[1 - side][rows] + 1] for x in grown.columns(1 - side)
            )
            factors, _, biases = (x[new.known[side] + 1 :] for x in grown.columns(side))
            targets = (new.ratings[rows] - their_biases).astype(np.float64)
            factors[:], biases[:] = solve_rows(
                owners, others * scales[rows], targets, self.penalties[side]
            )
        return grown

    def account(self, user: int, item: int) -> ScoreTerms:
        (p, _, user_bias), (q, _, item_bias) = (
            [x[row + 1] for x in self.columns(s)] for s, row in enumerate((user, item))
        )
        theta = self._theta(np.array([user]), np.array([item]))[0]
        by_aspect = theta * ((1 + self.tilts[:, : self.n_factors]) @ (p * q))
        terms = {"user bias": user_bias, "item bias": item_bias} | {
            f"aspect {n}": x for n, x in enumerate(by_aspect)
        }
        return ScoreTerms(
            terms, tuple(topic_evidence(self.words, self.tables[NEUTRAL, :-1], theta, "aspect"))
        )
