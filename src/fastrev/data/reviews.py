"""The table of reviews that every model trains on."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from fastrev._kernels.common import codes
from fastrev._utils.arrays import Float32s, Float64s, Int64s, Strings
from fastrev._utils.display import as_frame
from fastrev._utils.settings import SEED, Flag, IntRange
from fastrev.data import splits
from fastrev.data.duplicates import first_twins
from fastrev.data.ids import IdColumn
from fastrev.data.outliers import OUTLIER_REMEDY, UsualRange, usual_range
from fastrev.data.reading import describe_reading
from fastrev.data.text.texts import TextColumn
from fastrev.data.times import as_times
from fastrev.data.values import as_ratings
from fastrev.data.vectors import VectorColumn
from fastrev.errors import DataError

Step = dict[str, Any]
"""One entry of `Reviews.protocol`: its name under the key "step", and its arguments."""

_FINGERPRINT_LENGTH = 16


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reviews:
    """A table of ratings with one row for each user-item pair, and any texts, vectors and times.

    Make one with `fastrev.read` or `Reviews.from_arrays`, rather than by calling the class. Its
    columns are `users`, `items`, `ratings`, `texts`, `vectors` and `times`. `len(reviews)` is the
    number of rows, and `reviews[rows]` chooses some by a slice, a mask or positions.

    A table never changes. Filters and splits return new tables, which share its text.

    *Twins* are rows in which one user wrote the identical text under several items, as when a shop
    shows a review on each variant of a product. Training on one twin and testing on another would
    leak the rating, so splits keep twins in one part.

    Attributes
    ----------
    ratings : ndarray of float64, shape (n_rows,)
        Each row's rating. It is read-only.
    has_ratings : bool
        False for purchases or clicks, which came without ratings. `ratings` is then all ones.
    dropped : dict of str to int
        How many rows of the source were left out, by reason.
    repaired : dict of str to int
        How many rows were kept with a value mended or left out, by reason.
    protocol : tuple of dict
        The steps that led from the source to these rows, such as reading, a k-core and a split.
        Each has its name under the key `"step"`, and its arguments.
    time_problem : str or None
        Why the source's times could not be read. It is an error only to whatever needs them.
    usual_range : UsualRange or None
        If the source had outliers, the `low` and `high` ends of its other ratings.
    user_column : IdColumn
        The users as integer codes, the form in which models read them. `users` gives strings.
    item_column : IdColumn
        The items as integer codes. `items` gives strings.
    text_column : TextColumn or None
        The texts as tokens. `texts` gives strings.
    vector_column : VectorColumn or None
        The reviews' vectors, in a form that subsets share. `vectors` gives an array.
    time_column : ndarray of float64 or None
        The same as `times`, but None where `times` would raise an error.
    original_digests : ndarray of int64 or None
        A hash of the text that each row was written with. It is kept only if that text has been
        left out, blanked or shuffled, so that the twins are still known.
    """

    user_column: IdColumn
    item_column: IdColumn
    ratings: Float64s
    text_column: TextColumn | None = None
    time_column: Float64s | None = None
    time_problem: str | None = None
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)
    repaired: dict[str, int] = dataclasses.field(default_factory=dict)
    protocol: tuple[Step, ...] = ()
    original_digests: Int64s | None = None
    usual_range: UsualRange | None = None
    has_ratings: bool = True
    vector_column: VectorColumn | None = None

    def __post_init__(self) -> None:
        columns: dict[str, np.ndarray] = {
            "users": self.user_column.codes,
            "items": self.item_column.codes,
            "ratings": self.ratings,
        }
        if self.text_column is not None:
            columns["texts"] = self.text_column.rows
        if self.vector_column is not None:
            columns["vectors"] = self.vector_column.rows
        if self.time_column is not None:
            columns["times"] = self.time_column
        if any(len(column) != len(self.ratings) for column in columns.values()):
            found = ", ".join(f"{len(column):,} {name}" for name, column in columns.items())
            raise DataError(f"The columns differ in length: {found}.")
        for column in columns.values():
            column.flags.writeable = False

    @classmethod
    def from_arrays(
        cls,
        users: Any,
        items: Any,
        ratings: Any = None,
        texts: Any = None,
        times: Any = None,
        *,
        vectors: Any = None,
        allow_outliers: bool = False,
    ) -> Self:
        """Make a table from columns that are already in memory.

        The columns are copied. Of a repeated user-item pair the latest row is kept, and `dropped`
        counts the others.

        Parameters
        ----------
        users : array-like of shape (n_rows,)
            User ids. Each becomes a string, so `196` and `"196"` are one id.
        items : array-like of shape (n_rows,)
            Item ids, which become strings in the same way.
        ratings : array-like of shape (n_rows,), optional
            Finite numbers, on any scale. Leave them out for purchases or clicks.
        texts : array-like of shape (n_rows,), optional
            The reviews as they were written. A missing one becomes the empty string, and a list of
            words or sentences is joined by spaces.
        times : array-like of shape (n_rows,), optional
            Dates, datetimes, ISO 8601 strings, or epoch times in seconds, milliseconds,
            microseconds or nanoseconds. Some may be missing.
        vectors : array-like of shape (n_rows, width), optional
            A vector for each review, as `with_vectors` takes them.
        allow_outliers : bool, default False
            Whether models accept a rating that lies far off the scale of the others, such as 55
            among five stars.

        Returns
        -------
        Reviews
            The new table.

        Raises
        ------
        DataError
            If the columns are empty or differ in length, an id is missing, a rating is not a
            finite number, a time is not a date, or the texts are numbers.
        """
        Flag().check("allow_outliers", allow_outliers)
        has_ratings = ratings is not None
        user_column = IdColumn.of(users, "user")
        ratings = as_ratings(ratings) if has_ratings else np.ones(len(user_column.codes))
        every_row = cls(
            user_column=user_column,
            item_column=IdColumn.of(items, "item"),
            ratings=ratings,
            text_column=None if texts is None else TextColumn.of(texts),
            vector_column=None if vectors is None else VectorColumn.of(vectors),
            time_column=None if times is None else as_times(times),
            usual_range=None if allow_outliers else usual_range(ratings),
            has_ratings=has_ratings,
        )
        return every_row.without_repeats()

    def __len__(self) -> int:
        return len(self.ratings)

    def __repr__(self) -> str:
        facts = [f"{len(self):,} rows", f"{self.n_users:,} users", f"{self.n_items:,} items"]
        if not self.has_ratings:
            facts.append("no ratings")
        facts.append("no text" if self.text_column is None else "with text")
        if self.vector_column is not None:
            facts.append(f"vectors of {self.vector_column.width:,}")
        if self.is_synthetic:
            facts.append("synthetic")
        return f"<Reviews: {', '.join(facts)}>"

    # Columns

    @functools.cached_property
    def users(self) -> Strings:
        """Each row's user id, as a read-only array of strings."""
        return _read_only(self.user_column.raw())

    @functools.cached_property
    def items(self) -> Strings:
        """Each row's item id, as a read-only array of strings."""
        return _read_only(self.item_column.raw())

    @functools.cached_property
    def texts(self) -> Strings | None:
        """Each row's text as it was written, as a read-only array of strings.

        A missing text is the empty string. This is None if the table has no text column.
        """
        if self.text_column is None:
            return None
        return _read_only(self.text_column.raw())

    @functools.cached_property
    def vectors(self) -> Float32s | None:
        """Each review's vector, as a read-only array of float32 with a row for each review.

        This is None unless the table was given vectors, as by `with_vectors`.
        """
        if self.vector_column is None:
            return None
        vectors = self.vector_column.values()
        vectors.flags.writeable = False
        return vectors

    @property
    def times(self) -> Float64s | None:
        """Each row's time in seconds since 1970 (UTC), as a read-only array of floats.

        A missing time is NaN. This is None if the table has no time column.

        Raises
        ------
        DataError
            If the source has times that could not be read, such as ambiguous dates.
        """
        if self.time_problem:
            raise DataError(self.time_problem)
        return self.time_column

    def to_frame(self) -> Any:
        """Give the table as a pandas frame, which `fastrev.read` can take back.

        Returns
        -------
        pandas.DataFrame
            The columns `user` and `item`, and `rating`, `text`, `time` and `vector` if the table
            has them. Each cell of `vector` is an array. Parquet keeps those exactly, while CSV
            rounds them, and cuts short any of over 1,000 numbers.

        Raises
        ------
        MissingExtraError
            If pandas is not installed.
        """
        columns: dict[str, Any] = {"user": self.users, "item": self.items}
        if self.has_ratings:
            columns["rating"] = self.ratings
        if self.texts is not None:
            columns["text"] = self.texts
        if self.time_column is not None:
            columns["time"] = self.time_column
        if self.vector_column is not None:
            columns["vector"] = list(self.vector_column.values())
        return as_frame(columns)

    # Facts about the table

    @property
    def n_users(self) -> int:
        """The number of distinct users in these rows."""
        return len(self.user_column.used())

    @property
    def n_items(self) -> int:
        """The number of distinct items in these rows."""
        return len(self.item_column.used())

    @functools.cached_property
    def has_text(self) -> bool:
        """Whether any row's text has at least one word."""
        if self.text_column is None:
            return False
        starts, stops = self.text_column.bounds()
        return not np.array_equal(starts, stops)

    @property
    def has_vectors(self) -> bool:
        """Whether the table has a vector for each review."""
        return self.vector_column is not None

    @property
    def merged_files(self) -> list[str]:
        """The files that these rows were read from if there were several, or else an empty list."""
        return [name for step in self.protocol for name in step.get("merged", [])]

    @property
    def reading(self) -> str:
        """How the source was read: which columns were taken, and what was assumed and dropped.

        The commands print this. The same facts are in `protocol[0]`, `dropped` and `repaired`.
        """
        step = next((step for step in self.protocol if step["step"] == "read"), {})
        return describe_reading(step, self.dropped, self.repaired, self.time_problem)

    @property
    def is_synthetic(self) -> bool:
        """Whether these rows come from `fastrev.synthetic_reviews`."""
        return any(step["step"] == "synthetic" or step.get("synthetic") for step in self.protocol)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the content, as 16 hexadecimal digits, for telling whether two tables match.

        It covers the ids, ratings, texts, vectors and times, the order of the rows, and which rows
        are twins (one user's identical text under several items). It does not depend on the
        source's format.
        """
        digest = hashlib.sha256(self.ratings.astype("<f8").data)
        for column in (self.user_column, self.item_column):
            _hash_ids(column, digest.update)
        if not self.has_ratings:
            digest.update(b"no ratings")
        if self.text_column is not None:
            digest.update(b"texts")
            digest.update(self.text_column.digests().tobytes())
        if self.vector_column is not None:
            digest.update(b"vectors")
            for block in self.vector_column.blocks():
                digest.update(block.astype("<f4", copy=False).data)
        if self.time_column is not None:
            digest.update(b"times")
            digest.update(np.nan_to_num(self.time_column, nan=-np.inf).astype("<f8").tobytes())
        # While the original texts are present, they already determine the twins.
        if self.original_digests is not None and self.n_twins:
            digest.update(b"twins")
            digest.update(self.twin_groups.astype("<i8").tobytes())
        return digest.hexdigest()[:_FINGERPRINT_LENGTH]

    def refuse_outliers(self) -> None:
        """Check that no rating lies far off the scale of the others.

        Fitting and evaluating call this. It always passes for a table that was made with
        `allow_outliers=True`.

        Raises
        ------
        DataError
            If there is such a rating. The message names the first, with its user and item.
        """
        if self.usual_range is None:
            return
        outliers = self.take(self.usual_range.excludes(self.ratings))
        if len(outliers):
            raise DataError(
                f"{len(outliers):,} of {len(self):,} ratings lie far outside the others, which run "
                f"from {self.usual_range} (first: {outliers.ratings[0]:g}, by the user "
                f"{outliers.users[0]!r} for the item {outliers.items[0]!r}). {OUTLIER_REMEDY}"
            )

    # Twins

    def twin_keys(self) -> Int64s | None:
        """Give a hash of the text that each row was written with.

        Rows with the same user and the same hash are twins: one user's identical text under
        several items. The hashes stay the same when the text is left out, blanked or shuffled.

        Returns
        -------
        ndarray of int64, shape (n_rows,), or None
            The hashes, with zero for a blank text. None if the source had no text.
        """
        if self.original_digests is None and self.text_column is not None:
            return self.text_column.digests()
        return self.original_digests

    @functools.cached_property
    def twin_groups(self) -> Int64s:
        """For each row, the position of the first row in which its user wrote the same text.

        So twins, which are one user's identical text under several items, have equal values, and
        any other row has its own position. It can be passed to scikit-learn as `groups`.
        """
        keys = self.twin_keys()
        if keys is None:
            return np.arange(len(self))
        return first_twins(self.user_column.codes, keys)

    @functools.cached_property
    def n_twins(self) -> int:
        """The number of rows whose text their user also wrote in an earlier row.

        Twins are one user's identical text under several items. The first of a group is not
        counted.
        """
        is_later_twin = self.twin_groups != np.arange(len(self))
        return int(is_later_twin.sum())

    # Choosing rows

    def __getitem__(self, rows: Any) -> Self:
        """The rows chosen by a slice, a mask or positions. One position gives a one-row table."""
        positions = np.atleast_1d(np.arange(len(self))[rows])
        return self.take(positions, {"step": "select"})

    def take(self, rows: Any, *steps: Step) -> Self:
        """Choose rows, as `reviews[rows]` does, and say what `protocol` should record.

        Parameters
        ----------
        rows : ndarray of bool, ndarray of int or slice
            A mask, or the positions of the rows.
        *steps : dict
            Entries to append to `protocol`, each with its name under the key `"step"`.

        Returns
        -------
        Reviews
            The chosen rows.
        """
        return dataclasses.replace(
            self,
            user_column=self.user_column.take(rows),
            item_column=self.item_column.take(rows),
            ratings=self.ratings[rows],
            text_column=None if self.text_column is None else self.text_column.take(rows),
            vector_column=None if self.vector_column is None else self.vector_column.take(rows),
            time_column=None if self.time_column is None else self.time_column[rows],
            protocol=(*self.protocol, *steps),
            original_digests=None if self.original_digests is None else self.original_digests[rows],
        )

    def without_repeats(self) -> Self:
        """Keep only the latest row of each user-item pair.

        `fastrev.read` and `from_arrays` already do this. If there are no times, or they are equal,
        the last row is kept.

        Returns
        -------
        Reviews
            The remaining rows, in order. `dropped["repeated pair"]` counts the others, if any.

        Raises
        ------
        DataError
            If the table is empty, or if a pair is repeated and the times could not be read.
        """
        if not len(self):
            raise DataError("The data set is empty: it has no ratings.")
        users = self.user_column
        items = self.item_column
        keep = codes.latest_rows(
            np.ascontiguousarray(users.codes),
            np.ascontiguousarray(items.codes),
            None if self.time_column is None else np.ascontiguousarray(self.time_column),
            n_users=len(users.names),
            n_items=len(items.names),
        )
        if keep.all():
            return self
        if self.time_problem:
            raise DataError(
                f"Keeping the latest of each repeated pair needs times. {self.time_problem}"
            )
        n_repeats = self.dropped.get("repeated pair", 0) + int((~keep).sum())
        dropped = self.dropped | {"repeated pair": n_repeats}
        return dataclasses.replace(self.take(keep), dropped=dropped)

    def k_core(self, k: int) -> Self:
        """Keep the largest subset in which every user and every item has at least `k` rows.

        Users and items with fewer rows are removed again and again, until none is left.

        Parameters
        ----------
        k : int
            The fewest rows that a user or an item may have. 0 and 1 keep every row.

        Returns
        -------
        Reviews
            The k-core, with its rows in their original order.

        Raises
        ------
        DataError
            If the k-core is empty.
        """
        IntRange(0).check("k", k)
        users = self.user_column
        items = self.item_column
        keep = codes.k_core(users.codes, items.codes, len(users.names), len(items.names), k)
        if not keep.any():
            raise DataError(f"The {k}-core of these {len(self):,} rows is empty. Use a smaller k.")
        return self.take(keep, {"step": "k_core", "k": int(k)})

    # Splitting

    def split(
        self,
        seed: int = 0,
        *,
        fractions: Sequence[float] = splits.DEFAULT_FRACTIONS,
        group_twins: bool = True,
    ) -> tuple[Self, ...]:
        """Split the rows at random, by default into training, validation and test parts.

        A held-out row stays in its part even if its user or item is not in the training part.

        Parameters
        ----------
        seed : int, default 0
            The same seed and rows give the same parts.
        fractions : sequence of float, default (0.8, 0.1, 0.1)
            The relative sizes of two or more parts. They need not sum to one.
        group_twins : bool, default True
            Whether twins, which are one user's identical text under several items, stay in one
            part. If they do not, test ratings can leak into training.

        Returns
        -------
        tuple of Reviews
            One table for each fraction. None is empty, and each keeps the order of its rows.

        Raises
        ------
        SettingError
            If `fractions` is not two or more numbers above zero, or `seed` is negative.
        DataError
            If there are fewer distinct reviews than parts.
        """
        SEED.check("seed", seed)
        shares = splits.checked_fractions(fractions)
        part_of_row = splits.random_parts(self._split_groups(group_twins), shares, seed)
        step = {"step": "split", "seed": int(seed), "group_twins": group_twins, "fractions": shares}
        return self._take_parts(part_of_row, step)

    def split_by_time(
        self, *, fractions: Sequence[float] = splits.DEFAULT_FRACTIONS, group_twins: bool = True
    ) -> tuple[Self, ...]:
        """Split the rows from earliest to latest, so that a model is tested on the future.

        The cuts are at the same moments for all users. Rows with equal times stay in one part, so
        the sizes follow `fractions` only as closely as the times allow.

        Parameters
        ----------
        fractions : sequence of float, default (0.8, 0.1, 0.1)
            The relative sizes of two or more parts, earliest first. They need not sum to one.
        group_twins : bool, default True
            Whether twins, which are one user's identical text under several items, stay in one
            part. They then go by the time of the latest of them.

        Returns
        -------
        tuple of Reviews
            One table for each fraction. None is empty, and each keeps the order of its rows.

        Raises
        ------
        SettingError
            If `fractions` is not two or more numbers above zero.
        DataError
            If any row has no time, or there are fewer distinct times than parts.
        """
        shares = splits.checked_fractions(fractions)
        times = self._every_time("A split by time")
        part_of_row = splits.time_parts(self._split_groups(group_twins), shares, times)
        step = {"step": "split_by_time", "group_twins": group_twins, "fractions": shares}
        return self._take_parts(part_of_row, step)

    def leave_last_out(self, *, group_twins: bool = True) -> tuple[Self, ...]:
        """Hold out each user's last review for the test, and the one before it for validation.

        A user with fewer than three reviews stays wholly in training. Of reviews with equal times,
        the later row counts as the later review. One user's training rows can be later than
        another's test row, which `split_by_time` does not allow.

        Parameters
        ----------
        group_twins : bool, default True
            Whether twins, which are one user's identical text under several items, count as one
            review. They then go by the time of the latest of them.

        Returns
        -------
        tuple of Reviews
            The training, validation and test rows. Each keeps the order of its rows.

        Raises
        ------
        DataError
            If any row has no time, or no user has three reviews.
        """
        times = self._every_time("Leave-last-out")
        groups = self._split_groups(group_twins)
        part_of_row = splits.last_parts(groups, self.user_column.codes, times)
        return self._take_parts(part_of_row, {"step": "leave_last_out", "group_twins": group_twins})

    def k_fold(
        self, k: int = 5, seed: int = 0, *, group_twins: bool = True
    ) -> list[tuple[Self, ...]]:
        """Split the rows at random `k` times, so that every row is tested exactly once.

        Each split tests one fold. A ninth of its other rows are for validation, as in an 80:10:10
        split, so five folds give 71:9:20.

        Parameters
        ----------
        k : int, default 5
            The number of folds, from 2 to 100.
        seed : int, default 0
            The same seed and rows give the same folds.
        group_twins : bool, default True
            Whether twins, which are one user's identical text under several items, stay in one
            part.

        Returns
        -------
        list of tuple of Reviews
            For each fold, the training, validation and test rows.

        Raises
        ------
        SettingError
            If `k` or `seed` is not a whole number in its range.
        DataError
            If there are too few distinct reviews to fill every part.
        """
        splits.N_FOLDS.check("k", k)
        SEED.check("seed", seed)
        groups = self._split_groups(group_twins)
        step = {"step": "k_fold", "k": int(k), "seed": int(seed), "group_twins": group_twins}
        return [
            self._take_parts(splits.fold_parts(groups, k, fold, seed), step | {"fold": fold})
            for fold in range(k)
        ]

    def _every_time(self, protocol: str) -> Float64s:
        """The times, for a protocol that needs one in every row."""
        times = self.times
        if times is None:
            raise DataError(f"{protocol} needs times, and these reviews have none.")
        n_missing = int(np.isnan(times).sum())
        if n_missing:
            raise DataError(
                f"{protocol} needs a time in every row, and {n_missing:,} of {len(self):,} "
                "have none. Leave them out with reviews[~numpy.isnan(reviews.times)]."
            )
        return times

    def _split_groups(self, group_twins: bool) -> Int64s:
        """The groups of rows that a split must keep together."""
        Flag().check("group_twins", group_twins)
        return self.twin_groups if group_twins else np.arange(len(self))

    def _take_parts(self, part_of_row: Int64s, step: Step) -> tuple[Self, ...]:
        return tuple(
            self.take(np.flatnonzero(part_of_row == part), step | {"part": part})
            for part in range(part_of_row.max() + 1)
        )

    # Changing the texts and the vectors

    def with_vectors(self, vectors: Any) -> Self:
        """Give the same rows with a vector for each review, such as an embedding of its text.

        The vectors follow their rows through every filter and split, and change no split. Blend,
        Ranker and RGCL learn from those of the training rows.

        Parameters
        ----------
        vectors : array-like of shape (n_rows, width), or None
            Finite numbers, in the order of this table's rows. They are copied, as float32. A row of
            zeros stands for a review without text. None removes the table's vectors.

        Returns
        -------
        Reviews
            The same users, items, ratings, texts and times, with the vectors.

        Raises
        ------
        DataError
            If there is not one vector of finite numbers for each row.
        """
        if vectors is None:
            return dataclasses.replace(self, vector_column=None)
        column = VectorColumn.of(vectors)
        if len(column.rows) != len(self):
            raise DataError(
                f"There are {len(column.rows):,} vectors for {len(self):,} reviews. Reading and "
                "filtering can drop rows, so make the vectors from this table's own `texts`. If "
                "there is one for each row of a file, pass them to fastrev.read as vectors=."
            )
        step = {"step": "with_vectors", "width": column.width}
        return dataclasses.replace(self, vector_column=column, protocol=(*self.protocol, step))

    def with_texts(self, texts: TextColumn, *steps: Step) -> Self:
        """Give the same rows with other texts.

        Which rows are twins (one user's identical text under several items) still follows the
        original texts, so the new table splits exactly as this one does.

        Parameters
        ----------
        texts : TextColumn
            One text for each row, such as `reviews.text_column.blanked(rows)`.
        *steps : dict
            Entries to append to `protocol`, each with its name under the key `"step"`.

        Returns
        -------
        Reviews
            The same users, items, ratings and times, with the new texts.
        """
        return dataclasses.replace(
            self,
            text_column=texts,
            original_digests=self.twin_keys(),
            protocol=(*self.protocol, *steps),
        )

    def shuffle_texts(self, seed: int = 0) -> Self:
        """Give each row another row's text at random, as a control in which text cannot help.

        Twins, which are one user's identical text under several items, get one text between them.
        So the control differs from this table in nothing but what the texts say. A review's vector
        moves with its text.

        Parameters
        ----------
        seed : int, default 0
            The same seed and rows give the same shuffle.

        Returns
        -------
        Reviews
            The same users, items, ratings and times, with the texts shuffled.

        Raises
        ------
        DataError
            If the table has neither a text column nor vectors.
        """
        SEED.check("seed", seed)
        if self.text_column is None and self.vector_column is None:
            raise DataError("These reviews have no text to shuffle.")
        first_rows, group_of_row = np.unique(self.twin_groups, return_inverse=True)
        # The 1 makes these draws independent of those of a split with the same seed.
        rng = np.random.default_rng([seed, 1])
        source_rows = rng.permutation(first_rows)[group_of_row]
        sources = self.take(source_rows)
        return dataclasses.replace(
            self,
            text_column=sources.text_column,
            vector_column=sources.vector_column,
            original_digests=self.twin_keys(),
            protocol=(*self.protocol, {"step": "shuffle_texts", "seed": int(seed)}),
        )


def _read_only(values: Strings) -> Strings:
    values.flags.writeable = False
    return values


def _hash_ids(column: IdColumn, update: Callable[[bytes | memoryview], None]) -> None:
    """Feed a column's ids to a hash, in a form that does not depend on the table they came from.

    That form is the distinct ids in order of first appearance, and each row's place among them.
    """
    used = column.used()
    place_of_code = np.zeros(len(column.names), "<i4")
    place_of_code[used] = np.arange(len(used))
    update(json.dumps(column.names[used].tolist()).encode())
    update(place_of_code[column.codes].data)
