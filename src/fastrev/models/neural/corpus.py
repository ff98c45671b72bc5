"""The training text as the networks read it: each side's reviews end to end, by owner.

A user's twins lie next to each other, so a document that leaves out a pair's own review and its
twins is one run of tokens with one hole in it. Building a batch copies no text.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s
from fastrev.core.model_file import ArrayReader

PADDING, UNKNOWN_WORD, FIRST_WORD = 0, 1, 2


class Limits(NamedTuple):
    """How much text a network reads for one user or item."""

    review_length: int
    n_reviews: int | None
    """None joins the reviews into one document of `review_length` tokens."""


class Texts(NamedTuple):
    """Text n has spans[n] = (start, length, hole, skip): it jumps `skip` tokens after `hole`."""

    tokens: Tensor
    spans: Tensor
    longest: int

    def padded(self) -> Tensor:
        start, length, hole, skip = self.spans[:, :, None].unbind(1)
        position = torch.arange(self.longest, device=self.tokens.device)
        inside = position < length
        at = (start + position + skip * (position >= hole)) * inside
        return self.tokens[at].long() * inside


class Query(NamedTuple):
    """Users or items, counted from 1 as 0 is an unknown id, and the reviews to leave out."""

    ids: Tensor
    holes: Tensor
    """For each id, the first review to leave out and the one after the last."""

    @classmethod
    def whole(cls, ids: Tensor) -> Self:
        return cls(ids, ids.new_zeros(len(ids), 2))


@dataclasses.dataclass(frozen=True, eq=False)
class Shelf:
    """Owner n has the reviews from first_review[n] up to first_review[n + 1].

    Review 0 is empty. Review r has the tokens from first_token[r] up to first_token[r + 1].
    """

    tokens: Tensor
    first_token: Tensor
    first_review: Tensor
    partners: Tensor
    """The other side's id for each review."""
    limits: Limits

    def to(self, device: torch.device) -> Self:
        return dataclasses.replace(self, **{k: v.to(device) for k, v in self.arrays().items()})

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def joined(self, later: Self) -> Self:
        """With another shelf's owners after these."""
        return dataclasses.replace(
            self,
            tokens=torch.cat([self.tokens[:-1], later.tokens]),
            first_token=torch.cat([self.first_token, later.first_token[2:] + self.first_token[-1]]),
            first_review=torch.cat(
                [self.first_review, later.first_review[2:] + self.first_review[-1] - 1]
            ),
            partners=torch.cat([self.partners, later.partners[1:]]),
        )

    @classmethod
    def restored(
        cls, stored: ArrayReader, n_owners: int, n_partners: int, n_words: int, limits: Limits
    ) -> Self:
        tokens = stored.within("tokens", np.int32, None, below=n_words)
        partners = stored.within("partners", np.int64, None, below=n_partners + 1)
        first_token = stored.within("first_token", np.int64, len(partners) + 1, below=len(tokens))
        first_review = stored.within(
            "first_review", np.int64, n_owners + 2, low=1, below=len(partners) + 1
        )
        lengths = np.diff(first_token)
        stored.require(
            tokens[:-1].all() and (lengths >= 0).all() and (lengths <= limits.review_length).all(),
            "tokens",
        )
        stored.require(
            (np.diff(first_review) >= 0).all() and first_review[-1] == len(partners), "first_review"
        )
        arrays = [torch.from_numpy(x) for x in (tokens, first_token, first_review, partners)]
        return cls(arrays[0], arrays[1], arrays[2], arrays[3], limits)

    def documents(self, query: Query) -> Texts:
        start, stop = (self.first_token[self.first_review[query.ids + n]] for n in (0, 1))
        hole, after = self.first_token[query.holes].unbind(1)
        skip = after - hole
        length = (stop - start - skip).clamp(max=self.limits.review_length)
        spans = torch.stack([start, length, (hole - start).clamp(min=0), skip], 1)
        return Texts(self.tokens, spans, self.limits.review_length)

    def slots(self, query: Query) -> Tensor:
        """Each id's first reviews, filled up with review 0."""
        assert self.limits.n_reviews
        start, stop = (self.first_review[query.ids + n, None] for n in (0, 1))
        hole, after = query.holes[:, :, None].unbind(1)
        reviews = start + torch.arange(self.limits.n_reviews, device=start.device)
        reviews = reviews + (after - hole) * (reviews >= hole)
        return reviews * (reviews < stop)

    def reviews(self, reviews: Tensor) -> Texts:
        start = self.first_token[reviews]
        length, none = self.first_token[reviews + 1] - start, torch.zeros_like(start)
        return Texts(
            self.tokens, torch.stack([start, length, none, none], 1), self.limits.review_length
        )


def _running(sizes: np.ndarray) -> Int64s:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def shelve(
    spans: Spans, owners: Int32s, partners: Int32s, groups: Int64s, n_owners: int, limits: Limits
) -> tuple[Shelf, Tensor]:
    """One side's shelf, and for each row the hole that its group of twins makes in it.

    Reviews keep the rows' order. Those that no document can reach are not stored.
    """
    order = np.lexsort((groups, owners))
    owner, lengths = owners[order], np.minimum(spans.lengths[order], limits.review_length)
    sizes = lengths if limits.n_reviews is None else lengths > 0
    before, first_of_owner = _running(sizes), np.searchsorted(owner, np.arange(n_owners + 1))
    opens = np.r_[True, (np.diff(groups[order]) != 0) | (np.diff(owner) != 0)]
    edges = np.r_[np.flatnonzero(opens), len(order)]
    largest_hole = np.zeros(n_owners, np.int64)
    np.maximum.at(largest_hole, owner[edges[:-1]], np.diff(before[edges]))
    reach = (limits.n_reviews or limits.review_length) + largest_hole[owner]
    kept = (lengths > 0) & (before[:-1] - before[first_of_owner[owner]] < reach)

    number, group = 1 + _running(kept), np.cumsum(opens) - 1
    holes = np.empty((len(order), 2), np.int64)
    holes[order] = np.stack([number[edges[group]], number[edges[group + 1]]], axis=1)
    tokens = spans.gather(order[kept], limits.review_length) + np.int32(FIRST_WORD)
    shelf = Shelf(
        tokens=torch.from_numpy(np.append(tokens, np.int32(PADDING))),  # so that it is never empty
        first_token=torch.from_numpy(_running(np.r_[0, lengths[kept]])),
        first_review=torch.from_numpy(np.r_[1, number[first_of_owner]]),
        partners=torch.from_numpy(np.r_[0, partners[order[kept]] + 1].astype(np.int64)),
        limits=limits,
    )
    return shelf, torch.from_numpy(holes)
