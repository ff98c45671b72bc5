"""How a trial's training, validation and test rows come from a data set."""

from typing import NamedTuple

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS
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
        Seeds the split, the blanking and the shuffling.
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
    """

    seed: int = 0
    k_core: int = 0
    fractions: tuple[float, ...] = DEFAULT_FRACTIONS
    group_twins: bool = True
    min_words: int = 0
    min_training_rows: int = 0
    masked: float = 0.0
    shuffled: bool = False

    @property
    def test_to_train(self) -> float:
        """The test share over the training share, which an interval over splits depends on."""
        train_share, _, test_share = self.fractions
        return test_share / train_share

    def apply(self, reviews: Reviews) -> Split:
        """Filter the rows, split them, and alter the training texts."""
        if self.min_words and reviews.text_column:
            reviews = reviews.take(reviews.text_column.lengths() >= self.min_words)
        if self.k_core:
            reviews = reviews.k_core(self.k_core)
        split = Split(
            *reviews.split(self.seed, fractions=self.fractions, group_twins=self.group_twins)
        )
        if self.min_training_rows:
            split = _require_warm_ids(split, self.min_training_rows)
        return split._replace(train=self._with_altered_texts(split.train))

    def _with_altered_texts(self, train: Reviews) -> Reviews:
        if self.masked and train.text_column:
            # One order serves every share, so a higher share blanks all that a lower one does.
            order = np.random.default_rng([self.seed, _BLANKING_STREAM]).permutation(len(train))
            n_blanked = round(self.masked * len(train))
            train = train.with_texts(train.text_column.blanked(order[:n_blanked]))
        if self.shuffled:
            train = train.shuffle_texts(self.seed)
        return train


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


def twins_in_training(train: Reviews, test: Reviews) -> int:
    """The number of test rows whose user wrote the same text in a training row."""
    train_keys = train.twin_keys()
    test_keys = test.twin_keys()
    if train_keys is None or test_keys is None:
        return 0
    is_repeated = np.isin(test_keys + test.user_column.codes, train_keys + train.user_column.codes)
    can_have_twin = test_keys != 0
    return int((is_repeated & can_have_twin).sum())
