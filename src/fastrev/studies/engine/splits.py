"""How a trial's training, validation and test rows come from a data set."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.common import codes
from fastrev._utils.arrays import Bools
from fastrev._utils.settings import IntRange
from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS, fold_parts
from fastrev.errors import DataError

# Keeps the draws for blanking apart from the others that are made from the split's seed.
_BLANKING_STREAM = 2


class Split(NamedTuple):
    """The three parts of a data set."""

    train: Reviews
    validation: Reviews
    test: Reviews


class SplitSpec(NamedTuple):
    """A recipe for a split. A report's runs and the stored trials hold it under "design".

    Attributes
    ----------
    seed : int
        Seeds the model, the blanking, the shuffling, and a split that is drawn at random.
    k_core : int
        The data is cut to its k-core before the split. 0 keeps every row.
    fractions : tuple of float
        The shares of training, validation and test rows.
    group_twins : bool
        Whether rows in which one user repeats a text stay in one part.
    min_words : int
        Reviews with fewer words are dropped before the split.
    min_training_rows : int
        Users and items with fewer training rows are dropped from every part.
    masked : float
        The share of training reviews whose text is blanked.
    shuffled : bool
        Whether the training texts are shuffled among the rows.
    kind : str
        "random", "time", "last", "k-fold" or "given".
    fold : int
        The number of the tested fold, or of the given split, counted from 0.
    n_folds : int
        The number of folds of a k-fold split.
    bounds : tuple of int
        Given splits lie end to end in one table. These are the rows at which this one's three
        parts start, and the row at which the last of them stops.
    """

    seed: int = 0
    k_core: int = 0
    fractions: tuple[float, ...] = DEFAULT_FRACTIONS
    group_twins: bool = True
    min_words: int = 0
    min_training_rows: int = 0
    masked: float = 0.0
    shuffled: bool = False
    kind: str = "random"
    fold: int = 0
    n_folds: int = 0
    bounds: tuple[int, ...] = ()

    @property
    def is_drawn(self) -> bool:
        """Whether the seed decides which rows go to which part."""
        return self.kind in ("random", "k-fold")

    @property
    def of_rows(self) -> Self:
        """The spec without what leaves each row in its part. Specs of one split have the same."""
        return self._replace(seed=self.seed if self.is_drawn else 0, masked=0.0, shuffled=False)

    @property
    def name(self) -> str:
        """What tells this run from the others of its protocol, such as "seed 0, fold 2"."""
        if self.kind == "k-fold":
            return f"seed {self.seed}, fold {self.fold + 1}"
        if self.kind == "given":
            return f"split {self.fold + 1}, seed {self.seed}"
        return f"seed {self.seed}"

    def apply(self, reviews: Reviews) -> Split:
        """Filter the rows, split them, and alter the training texts."""
        if self.kind == "given":
            split = Split(*given_parts(reviews, self.bounds, self.k_core, self.min_words))
        else:
            split = self._new_split(reviews)
        if self.min_training_rows:
            split = _require_warm_ids(split, self.min_training_rows)
        return split._replace(train=self._with_altered_texts(split.train))

    def _new_split(self, reviews: Reviews) -> Split:
        if self.min_words and reviews.text_column:
            reviews = reviews.take(reviews.text_column.lengths() >= self.min_words)
        if self.k_core:
            reviews = reviews.k_core(self.k_core)
        twins = self.group_twins
        if self.kind == "time":
            return Split(*reviews.split_by_time(fractions=self.fractions, group_twins=twins))
        if self.kind == "last":
            return Split(*reviews.leave_last_out(group_twins=twins))
        if self.kind == "k-fold":
            # This is one entry of `Reviews.k_fold`, without the work of making the others.
            groups = reviews.twin_groups if twins else np.arange(len(reviews))
            part_of_row = fold_parts(groups, self.n_folds, self.fold, self.seed)
            return Split(*(reviews.take(np.flatnonzero(part_of_row == part)) for part in range(3)))
        return Split(*reviews.split(self.seed, fractions=self.fractions, group_twins=twins))

    def _with_altered_texts(self, train: Reviews) -> Reviews:
        if self.masked:
            # One order serves every share, so a higher share blanks all that a lower one does.
            order = np.random.default_rng([self.seed, _BLANKING_STREAM]).permutation(len(train))
            blanked = order[: round(self.masked * len(train))]
            if train.text_column:
                train = train.with_texts(train.text_column.blanked(blanked))
            if train.vector_column:
                train = dataclasses.replace(
                    train, vector_column=train.vector_column.blanked(blanked)
                )
        if self.shuffled:
            train = train.shuffle_texts(self.seed)
        return train


def given_parts(
    reviews: Reviews, bounds: Sequence[int], k_core: int = 0, min_words: int = 0
) -> list[Reviews]:
    """The parts that lie between these rows. The filters see all of them as one data set."""
    parts = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
    is_kept = np.zeros(len(reviews), bool)
    for part in parts:
        is_kept[part] = True
        if min_words and reviews.text_column:
            lengths = reviews.text_column.take(part).lengths()
            if lengths.any():  # held-out rows often come without their text
                is_kept[part] = lengths >= min_words
    if k_core:
        IntRange(0).check("k_core", k_core)
        users = reviews.user_column.take(is_kept)
        items = reviews.item_column.take(is_kept)
        in_core = codes.k_core(users.codes, items.codes, len(users.names), len(items.names), k_core)
        is_kept[np.flatnonzero(is_kept)] = in_core
    if not all(is_kept[part].any() for part in parts):
        kept = f"the {k_core}-core" if k_core else f"reviews of {min_words} words or more"
        raise DataError(f"Keeping only {kept} leaves a part of the given split empty.")
    return [reviews.take(part.start + np.flatnonzero(is_kept[part])) for part in parts]


def _rows_with_ids_in(part: Reviews, train: Reviews) -> Reviews:
    """The part's rows whose user and item both occur in the training rows."""
    knows_user = np.isin(part.user_column.codes, train.user_column.codes)
    knows_item = np.isin(part.item_column.codes, train.item_column.codes)
    return part.take(knows_user & knows_item)


def _warm_ids_only(split: Split, min_rows: int) -> Split | None:
    """Only the ids that have this many training rows, or None if that leaves a part empty."""
    try:
        train = split.train.k_core(min_rows)
    except DataError:
        return None
    validation = _rows_with_ids_in(split.validation, train)
    test = _rows_with_ids_in(split.test, train)
    if len(validation) == 0 or len(test) == 0:
        return None
    return Split(train, validation, test)


def _require_warm_ids(split: Split, min_rows: int) -> Split:
    """As `_warm_ids_only`, but an empty part is an error that says how many rows would do."""
    warm = _warm_ids_only(split, min_rows)
    if warm is not None:
        return warm
    most_allowed = 0
    while _warm_ids_only(split, most_allowed + 1) is not None:
        most_allowed += 1
    raise DataError(
        f"Too few users and items have {min_rows} training rows each. Ask for fewer with "
        f"min_training_rows=N (--min-training-rows N): this split allows {most_allowed}."
    )


def has_twin_in(rows: Reviews, others: Reviews) -> Bools:
    """Mark the rows whose user wrote the same text in the other part of the same table."""
    keys = rows.twin_keys()
    other_keys = others.twin_keys()
    if keys is None or other_keys is None:
        return np.zeros(len(rows), bool)
    is_repeated = np.isin(keys + rows.user_column.codes, other_keys + others.user_column.codes)
    can_have_twin: Bools = keys != 0
    return is_repeated & can_have_twin


def twins_in_training(train: Reviews, test: Reviews) -> int:
    """The number of test rows whose user wrote the same text in a training row."""
    return int(has_twin_in(test, train).sum())
