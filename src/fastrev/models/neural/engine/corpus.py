"""The training text as the networks read it: one side's reviews end to end, id by id.

A user's twins lie next to each other, so a document that leaves out a pair's own review and its
twins is one run of tokens with one part skipped. Building a batch copies no text.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools, Int32s, Int64s
from fastrev.core.model_file import ArrayReader
from fastrev.data.ids import UNKNOWN
from fastrev.models.neural.engine.text_options import (
    LONGEST_REVIEW,
    MOST_REVIEWS,
    Limits,
    PercentileLimits,
    TextLimits,
)
from fastrev.models.neural.layers.distinct import distinct_rows
from fastrev.models.neural.layers.embeddings import PADDING
from fastrev.models.neural.layers.words import Texts

FIRST_WORD = 2
"""The token of the vocabulary's first word. 0 is PADDING, and 1 is any word outside it."""

NO_REVIEW = UNKNOWN
"""What fills an empty slot. As an unknown id does, it finds the last row of a table."""


class Query(NamedTuple):
    """Some users or some items, with the reviews that must be left out of their text.

    Attributes
    ----------
    ids : Tensor of shape (n,)
        The ids, or UNKNOWN.
    excluded : Tensor of shape (n, 2)
        For each id, the first review to leave out and the one after the last.
    """

    ids: Tensor
    excluded: Tensor

    @classmethod
    def whole(cls, ids: Tensor) -> Self:
        """These ids, with no review left out."""
        return cls(ids, excluded=ids.new_zeros(len(ids), 2))


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewCorpus:
    """The reviews of every user, or of every item.

    After the real ids and reviews comes an empty one of each, which UNKNOWN and NO_REVIEW find.

    Attributes
    ----------
    tokens : Tensor of shape (n_tokens + 1,)
        All the text, and one PADDING so that it is never empty.
    first_token : Tensor of shape (n_reviews + 2,)
        Review r has the tokens from first_token[r] up to first_token[r + 1].
    first_review : Tensor of shape (n_ids + 2,)
        Id n has the reviews from first_review[n] up to first_review[n + 1].
    other_ids : Tensor of shape (n_reviews + 1,)
        The item of each of the users' reviews, or the user of each of the items' reviews.
    limits : TextLimits
        How much is read for one id.
    is_measured : bool
        Whether those limits came from `PercentileLimits`, so that a model file must hold them.
    """

    tokens: Tensor
    first_token: Tensor
    first_review: Tensor
    other_ids: Tensor
    limits: TextLimits
    is_measured: bool = False

    @property
    def n_reviews(self) -> int:
        """The number of reviews that are kept."""
        return len(self.other_ids) - 1

    def documents(self, query: Query) -> Texts:
        """Each id's reviews, joined into one text."""
        first_review, end_review = _ranges(self.first_review, query.ids)
        starts = self.first_token[first_review]
        ends = self.first_token[end_review]
        excluded_starts, excluded_ends = self.first_token[query.excluded].unbind(1)
        n_skipped = excluded_ends - excluded_starts
        return Texts(
            tokens=self.tokens,
            starts=starts,
            lengths=(ends - starts - n_skipped).clamp(max=self.limits.max_length),
            skip_at=(excluded_starts - starts).clamp(min=0),
            n_skipped=n_skipped,
            max_length=self.limits.max_length,
        )

    def slots(self, query: Query) -> Tensor:
        """Each id's first reviews, of shape (n, limits.n_reviews), filled up with NO_REVIEW."""
        assert self.limits.n_reviews
        first, end = _ranges(self.first_review, query.ids[:, None])
        first_excluded, end_excluded = query.excluded[:, :, None].unbind(1)
        reviews = first + torch.arange(self.limits.n_reviews, device=first.device)
        reviews = reviews + (end_excluded - first_excluded) * (reviews >= first_excluded)
        return reviews.masked_fill_(reviews >= end, NO_REVIEW)

    def distinct(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct reviews in some slots, and each slot's place among them.

        On a device without kernels, NO_REVIEW fills them up to a number that no data can change.
        """
        return distinct_rows(slots, n_rows=self.n_reviews + 1, filler=NO_REVIEW)

    def reviews(self, reviews: Tensor) -> Texts:
        """Single reviews, by their numbers."""
        starts, ends = _ranges(self.first_token, reviews)
        zeros = torch.zeros_like(starts)
        return Texts(
            tokens=self.tokens,
            starts=starts,
            lengths=ends - starts,
            skip_at=zeros,
            n_skipped=zeros,
            max_length=self.limits.max_length,
        )

    def to(self, device: torch.device) -> Self:
        """The same corpus on a device."""
        return dataclasses.replace(
            self,
            tokens=self.tokens.to(device),
            first_token=self.first_token.to(device),
            first_review=self.first_review.to(device),
            other_ids=self.other_ids.to(device),
        )

    def joined(self, later: Self) -> Self:
        """A corpus that has another's ids after these."""
        n_tokens = len(self.tokens) - 1
        return dataclasses.replace(
            self,
            tokens=torch.cat([self.tokens[:-1], later.tokens]),
            first_token=torch.cat([self.first_token[:-2], later.first_token + n_tokens]),
            first_review=torch.cat([self.first_review[:-2], later.first_review + self.n_reviews]),
            other_ids=torch.cat([self.other_ids[:-1], later.other_ids]),
        )

    def stored(self) -> dict[str, Any]:
        """The entries of the model file.

        A file has the empty id and the empty review first, so it counts the others from 1.
        """
        entries = {
            "tokens": self.tokens.cpu().numpy(),
            "first_token": np.r_[0, self.first_token[:-1].cpu().numpy()],
            "first_review": np.r_[0, self.first_review[:-1].cpu().numpy()] + 1,
            "partners": np.r_[UNKNOWN, self.other_ids[:-1].cpu().numpy()] + 1,
        }
        if self.is_measured:
            entries["max_length"] = np.array(self.limits.max_length, np.int64)
            entries["n_reviews"] = np.array(self.limits.n_reviews, np.int64)
        return entries

    @classmethod
    def restored(
        cls, stored: ArrayReader, *, n_ids: int, n_other_ids: int, n_words: int, limits: Limits
    ) -> Self:
        """Read back what `stored` gave. `n_words` is the size of the vocabulary."""
        is_measured = isinstance(limits, PercentileLimits)
        if isinstance(limits, PercentileLimits):
            limits = _restored_limits(stored)
        tokens = stored.within("tokens", np.int32, None, below=FIRST_WORD + n_words)
        other_ids = stored.within("partners", np.int64, None, below=n_other_ids + 1)
        n_reviews = len(other_ids)  # with the empty one
        first_token = stored.within("first_token", np.int64, n_reviews + 1, below=len(tokens))
        first_review = stored.within(
            "first_review", np.int64, n_ids + 2, low=1, below=n_reviews + 1
        )
        lengths = np.diff(first_token)
        lengths_fit = (lengths >= 0).all() and (lengths <= limits.max_length).all()
        stored.require(tokens[:-1].all() and lengths_fit, "tokens")
        is_sorted = (np.diff(first_review) >= 0).all()
        stored.require(is_sorted and first_review[-1] == n_reviews, "first_review")
        corpus = cls._of(tokens, first_token[1:], first_review[1:] - 1, other_ids[1:] - 1, limits)
        return dataclasses.replace(corpus, is_measured=is_measured)

    @classmethod
    def build(
        cls,
        spans: Spans,
        *,
        row_ids: Int32s,
        other_ids: Int32s,
        twin_groups: Int64s,
        n_ids: int,
        limits: Limits,
    ) -> tuple[Self, Tensor]:
        """Gather the text of some rows, in their order, but for reviews that no query can reach.

        Parameters
        ----------
        spans : Spans
            Each row's text.
        row_ids, other_ids : ndarray of shape (n_rows,)
            Each row's id on this side, which is below `n_ids`, and its id on the other.
        twin_groups : ndarray of shape (n_rows,)
            Rows that are copies of one review share a number.

        Returns
        -------
        corpus : ReviewCorpus
        excluded : Tensor of shape (n_rows, 2)
            For each row, the `Query.excluded` that leaves out its review and that review's twins.
        """
        is_measured = isinstance(limits, PercentileLimits)
        if isinstance(limits, PercentileLimits):
            limits = limits.measured(spans.lengths, row_ids)

        # From here on, rows are sorted by id and then by group of twins.
        order = np.lexsort((twin_groups, row_ids))
        ids = row_ids[order]
        lengths = np.minimum(spans.lengths[order], limits.max_length)
        id_starts = np.searchsorted(ids, np.arange(n_ids + 1))
        starts_group = np.r_[True, (np.diff(twin_groups[order]) != 0) | (np.diff(ids) != 0)]
        group_starts = np.r_[np.flatnonzero(starts_group), len(order)]

        is_kept = _within_reach(ids, lengths, id_starts, group_starts, limits)
        n_kept_before = _offsets(is_kept)
        group = np.cumsum(starts_group) - 1
        excluded = np.empty((len(order), 2), np.int64)
        excluded[order, 0] = n_kept_before[group_starts[group]]
        excluded[order, 1] = n_kept_before[group_starts[group + 1]]

        kept_rows = order[is_kept]
        tokens = spans.gather(kept_rows, limits.max_length) + np.int32(FIRST_WORD)
        corpus = cls._of(
            tokens=np.append(tokens, np.int32(PADDING)),
            first_token=_offsets(lengths[is_kept]),
            first_review=n_kept_before[id_starts],
            other_ids=other_ids[kept_rows],
            limits=limits,
        )
        return dataclasses.replace(corpus, is_measured=is_measured), torch.from_numpy(excluded)

    @classmethod
    def _of(
        cls,
        tokens: Int32s,
        first_token: Int64s,
        first_review: Int64s,
        other_ids: Int32s | Int64s,
        limits: TextLimits,
    ) -> Self:
        """Add the empty id and the empty review to arrays that have only the real ones."""
        return cls(
            tokens=torch.from_numpy(tokens),
            first_token=torch.from_numpy(np.r_[first_token, first_token[-1]]),
            first_review=torch.from_numpy(np.r_[first_review, first_review[-1]]),
            other_ids=torch.from_numpy(np.r_[other_ids, UNKNOWN].astype(np.int64)),
            limits=limits,
        )


def _restored_limits(stored: ArrayReader) -> TextLimits:
    return TextLimits(
        max_length=int(stored.within("max_length", np.int64, low=1, below=LONGEST_REVIEW + 1)),
        n_reviews=int(stored.within("n_reviews", np.int64, low=1, below=MOST_REVIEWS + 1)),
    )


def _ranges(offsets: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
    """The starts and the ends of some of the ranges between offsets. -1 is the last range."""
    return offsets[:-1][at], offsets[1:][at]


def _offsets(sizes: np.ndarray) -> Int64s:
    """Where each of some things starts if they lie end to end, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _within_reach(
    ids: Int32s, lengths: Int64s, id_starts: Int64s, group_starts: Int64s, limits: TextLimits
) -> Bools:
    """Which of the sorted rows have words, and would be read if the largest group were left out."""
    has_words = lengths > 0
    if limits.n_reviews is None:
        limit = limits.max_length
        used_before = _offsets(lengths)
    else:
        limit = limits.n_reviews
        used_before = _offsets(has_words)
    largest_group = np.zeros(len(id_starts) - 1, np.int64)
    np.maximum.at(largest_group, ids[group_starts[:-1]], np.diff(used_before[group_starts]))
    used_by_same_id = used_before[:-1] - used_before[id_starts[ids]]
    is_reached: Bools = used_by_same_id < limit + largest_group[ids]
    return has_words & is_reached
