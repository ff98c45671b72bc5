"""How a trial's training, validation and test rows come from a data set."""

import itertools
from typing import NamedTuple

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS
from fastrev.errors import DataError


class Design(NamedTuple):
    seed: int = 0
    k_core: int = 0
    fractions: tuple[float, ...] = DEFAULT_FRACTIONS
    group_twins: bool = True
    min_words: int = 0
    """Reviews with fewer words are dropped before the split."""
    min_training_rows: int = 0
    """Ids with fewer training rows are dropped from every part."""
    masked: float = 0.0
    """The share of training reviews whose text is blanked."""
    shuffled: bool = False

    def parts(self, reviews: Reviews) -> tuple[Reviews, ...]:
        if self.min_words and reviews.text_column:
            starts, stops = reviews.text_column.bounds()
            reviews = reviews.take(stops - starts >= self.min_words)
        reviews = reviews.k_core(self.k_core) if self.k_core else reviews
        train, *held_out = reviews.split(
            self.seed, fractions=self.fractions, group_twins=self.group_twins
        )
        if self.min_training_rows:
            train, held_out = self._warm(train, held_out)
        if self.masked and train.text_column:
            # One order for all levels, so that each blanks all that a lower one does.
            order = np.random.default_rng([self.seed, 2]).permutation(len(train))
            blank = order[: round(self.masked * len(train))]
            train = train.with_texts(train.text_column.blanked(blank))
        return train.shuffle_texts(self.seed) if self.shuffled else train, *held_out

    def _warm(self, train: Reviews, held_out: list[Reviews]) -> tuple[Reviews, list[Reviews]]:
        if warm := _warm_parts(train, held_out, self.min_training_rows):
            return warm
        most = next(k for k in itertools.count(1) if not _warm_parts(train, held_out, k)) - 1
        raise DataError(
            f"Too few users and items have {self.min_training_rows} training rows each. Ask for "
            f"fewer with min_training_rows=N (--min-training-rows N): this split allows {most}."
        )


def _warm_parts(
    train: Reviews, held_out: list[Reviews], k: int
) -> tuple[Reviews, list[Reviews]] | None:
    """Only the ids that have k training rows, or None if that leaves a part empty."""
    try:
        train = train.k_core(k)
    except DataError:
        return None
    held_out = [
        part.take(
            np.isin(part.user_column.codes, train.user_column.codes)
            & np.isin(part.item_column.codes, train.item_column.codes)
        )
        for part in held_out
    ]
    return (train, held_out) if all(map(len, held_out)) else None


def twins_in_training(train: Reviews, test: Reviews) -> int:
    """Test rows whose user wrote the same text in a training row."""
    known, keys = train.twin_keys(), test.twin_keys()
    if known is None or keys is None:
        return 0
    shared = np.isin(keys + test.user_column.codes, known + train.user_column.codes)
    return int((shared & (keys != 0)).sum())
