"""The table of reviews that every model trains on."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastrev._kernels.common import codes
from fastrev._utils.arrays import Float64s, Int64s, Strings
from fastrev._utils.display import as_frame
from fastrev._utils.settings import SEED, Flag, IntRange
from fastrev.data import splits
from fastrev.data.duplicates import latest_of_each_pair, twin_leaders
from fastrev.data.ids import IdColumn
from fastrev.data.outliers import OUTLIER_REMEDY, UsualRange, usual_range
from fastrev.data.text.texts import TextColumn
from fastrev.data.times import as_times
from fastrev.data.values import as_ratings
from fastrev.errors import DataError

Step = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reviews:
    """One row for each user-item pair. Build it with `fastrev.read` or `from_arrays`.

    It never changes: filters and splits return new tables that share the text.
    """

    user_column: IdColumn
    item_column: IdColumn
    ratings: Float64s
    text_column: TextColumn | None = None
    time_column: Float64s | None = None
    time_problem: str | None = None
    """Why the source's times could not be read. It is an error only to whatever needs them."""
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)
    """How many rows of the source were left out, by reason."""
    repaired: dict[str, int] = dataclasses.field(default_factory=dict)
    """How many rows were kept with a value mended or left out, by reason."""
    protocol: tuple[Step, ...] = ()
    """The steps that led from the source to these rows."""
    original_digests: Int64s | None = None
    """A hash of each row's own text, where that text is left out, blanked or shuffled."""
    usual_range: UsualRange | None = None
    """Where the source had outliers, the range of its other ratings."""

    def __post_init__(self) -> None:
        columns: dict[str, np.ndarray | None] = {
            "users": self.user_column.codes,
            "items": self.item_column.codes,
            "ratings": self.ratings,
            "texts": self.text_column.rows if self.text_column else None,
            "times": self.time_column,
        }
        present = {name: column for name, column in columns.items() if column is not None}
        if any(len(column) != len(self.ratings) for column in present.values()):
            found = ", ".join(f"{len(column):,} {name}" for name, column in present.items())
            raise DataError(f"The columns differ in length: {found}.")
        for column in present.values():
            column.flags.writeable = False

    @classmethod
    def from_arrays(
        cls,
        users: Any,
        items: Any,
        ratings: Any,
        texts: Any = None,
        times: Any = None,
        *,
        allow_outliers: bool = False,
    ) -> Self:
        """Of a repeated user-item pair the latest row is kept, and `dropped` counts the others.

        Models refuse a rating that lies far off the others' scale, unless `allow_outliers` is set.
        """
        Flag().check("allow_outliers", allow_outliers)
        ratings = as_ratings(ratings)
        return cls(
            IdColumn.of(users, "user"),
            IdColumn.of(items, "item"),
            ratings,
            None if texts is None else TextColumn.of(texts),
            None if times is None else as_times(times),
            usual_range=None if allow_outliers else usual_range(ratings),
        ).without_repeats()

    def without_repeats(self) -> Self:
        if not len(self):
            raise DataError("The data set is empty: it has no ratings.")
        keep = latest_of_each_pair(self.user_column.codes, self.item_column.codes, self.time_column)
        if keep.all():
            return self
        if self.time_problem:
            raise DataError(
                f"Keeping the latest of each repeated pair needs times. {self.time_problem}"
            )
        dropped = self.dropped | {"repeated pair": int((~keep).sum())}
        return dataclasses.replace(self.take(keep), dropped=dropped)

    def refuse_outliers(self) -> None:
        """Raise a DataError that names the first rating far off the others' scale, if any is."""
        if self.usual_range is None:
            return
        outliers = self.take(self.usual_range.excludes(self.ratings))
        if len(outliers):
            raise DataError(
                f"{len(outliers):,} of {len(self):,} ratings lie far outside the others, which run "
                f"from {self.usual_range} (first: {outliers.ratings[0]:g}, by the user "
                f"{outliers.users[0]!r} for the item {outliers.items[0]!r}). {OUTLIER_REMEDY}"
            )

    def __len__(self) -> int:
        return len(self.ratings)

    def __repr__(self) -> str:
        text = "with" if self.text_column else "no"
        counts = f"{len(self):,} rows, {self.n_users:,} users, {self.n_items:,} items"
        return f"<Reviews: {counts}, {text} text{', synthetic' * self.is_synthetic}>"

    def __getitem__(self, rows: Any) -> Self:
        """The rows chosen by a slice, a mask or positions."""
        return self.take(np.atleast_1d(np.arange(len(self))[rows]), {"step": "select"})

    def take(self, rows: Any, *steps: Step) -> Self:
        return dataclasses.replace(
            self,
            user_column=self.user_column.take(rows),
            item_column=self.item_column.take(rows),
            ratings=self.ratings[rows],
            text_column=self.text_column.take(rows) if self.text_column else None,
            time_column=None if self.time_column is None else self.time_column[rows],
            protocol=(*self.protocol, *steps),
            original_digests=None if self.original_digests is None else self.original_digests[rows],
        )

    def with_texts(self, texts: TextColumn, *steps: Step) -> Self:
        """The same rows, and so the same twins, with other texts."""
        return dataclasses.replace(
            self,
            text_column=texts,
            original_digests=self.twin_keys(),
            protocol=(*self.protocol, *steps),
        )

    @functools.cached_property
    def users(self) -> Strings:
        return _read_only(self.user_column.raw())

    @functools.cached_property
    def items(self) -> Strings:
        return _read_only(self.item_column.raw())

    @functools.cached_property
    def texts(self) -> Strings | None:
        """None if there is no text column; a missing text is the empty string."""
        return _read_only(self.text_column.raw()) if self.text_column else None

    @property
    def times(self) -> Float64s | None:
        """Seconds since 1970, NaN where missing; None if there is no time column."""
        if self.time_problem:
            raise DataError(self.time_problem)
        return self.time_column

    @property
    def n_users(self) -> int:
        return len(self.user_column.used())

    @property
    def n_items(self) -> int:
        return len(self.item_column.used())

    @functools.cached_property
    def has_text(self) -> bool:
        """Whether any row has a word."""
        return self.text_column is not None and not np.array_equal(*self.text_column.bounds())

    @property
    def merged_files(self) -> list[str]:
        """The files that these rows were read from, if there were several."""
        return [name for step in self.protocol for name in step.get("merged", [])]

    @property
    def is_synthetic(self) -> bool:
        return any(step["step"] == "synthetic" for step in self.protocol)

    def twin_keys(self) -> Int64s | None:
        """A hash of the text that each row was written with; None if there never was any."""
        if self.original_digests is None and self.text_column is not None:
            return self.text_column.digests()
        return self.original_digests

    @functools.cached_property
    def twin_groups(self) -> Int64s:
        """For each row, the first row in which its user wrote the same text."""
        keys = self.twin_keys()
        return np.arange(len(self)) if keys is None else twin_leaders(self.user_column.codes, keys)

    @functools.cached_property
    def n_twins(self) -> int:
        """Rows whose text their user also wrote in an earlier row."""
        return int((self.twin_groups != np.arange(len(self))).sum())

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the rows' ids, ratings, texts, times and twins, in order."""
        digest = hashlib.sha256(self.ratings.astype("<f8").data)
        for column in self.user_column, self.item_column:
            used = column.used()
            place = np.zeros(len(column.names), "<i4")
            place[used] = np.arange(len(used))
            digest.update(json.dumps(column.names[used].tolist()).encode())
            digest.update(place[column.codes].data)
        if self.text_column:
            digest.update(b"texts" + self.text_column.digests().tobytes())
        if self.time_column is not None:
            digest.update(
                b"times" + np.nan_to_num(self.time_column, nan=-np.inf).astype("<f8").tobytes()
            )
        if self.original_digests is not None and self.n_twins:
            digest.update(b"twins" + self.twin_groups.astype("<i8").tobytes())
        return digest.hexdigest()[:16]

    def to_frame(self) -> Any:
        """As a pandas frame that `fastrev.read` takes back."""
        names = "user", "item", "rating", "text", "time"
        columns = self.users, self.items, self.ratings, self.texts, self.time_column
        return as_frame({k: v for k, v in zip(names, columns, strict=True) if v is not None})

    def k_core(self, k: int) -> Self:
        """The largest subset in which every user and every item has at least k rows."""
        IntRange(0).check("k", k)
        users, items = self.user_column, self.item_column
        keep = codes.k_core(users.codes, items.codes, len(users.names), len(items.names), k)
        if not keep.any():
            raise DataError(f"The {k}-core of these {len(self):,} rows is empty. Use a smaller k.")
        return self.take(keep, {"step": "k_core", "k": int(k)})

    def split(
        self,
        seed: int = 0,
        *,
        fractions: Sequence[float] = splits.DEFAULT_FRACTIONS,
        group_twins: bool = True,
    ) -> tuple[Self, ...]:
        """Random parts: train, validation and test by default. Twins stay in one part."""
        SEED.check("seed", seed)
        shares = splits.checked_fractions(fractions)
        parts = splits.random_parts(self._leaders(group_twins), shares, seed)
        return self._parts(parts, shares, step="split", seed=int(seed), group_twins=group_twins)

    def split_by_time(
        self, *, fractions: Sequence[float] = splits.DEFAULT_FRACTIONS, group_twins: bool = True
    ) -> tuple[Self, ...]:
        """Parts from earliest to latest. Rows with equal times stay in one part, as do twins."""
        shares = splits.checked_fractions(fractions)
        if self.times is None:
            raise DataError("A split by time needs times, and these reviews have none.")
        if missing := int(np.isnan(self.times).sum()):
            raise DataError(
                f"A split by time needs a time in every row, and {missing:,} of {len(self):,} have "
                "none. Leave them out with reviews[~numpy.isnan(reviews.times)]."
            )
        parts = splits.time_parts(self._leaders(group_twins), shares, self.times)
        return self._parts(parts, shares, step="split_by_time", group_twins=group_twins)

    def _leaders(self, group_twins: bool) -> Int64s:
        Flag().check("group_twins", group_twins)
        return self.twin_groups if group_twins else np.arange(len(self))

    def _parts(self, parts: Int64s, shares: list[float], **step: Any) -> tuple[Self, ...]:
        return tuple(
            self.take(np.flatnonzero(parts == part), step | {"fractions": shares, "part": part})
            for part in range(len(shares))
        )

    def shuffle_texts(self, seed: int = 0) -> Self:
        """The same ratings with the texts dealt out at random: a control that text cannot help.

        Twins get one text between them, so the control differs in nothing but what texts say.
        """
        SEED.check("seed", seed)
        if self.text_column is None:
            raise DataError("These reviews have no text to shuffle.")
        leaders, group = np.unique(self.twin_groups, return_inverse=True)
        order = np.random.default_rng([seed, 1]).permutation(leaders)[group]
        step = {"step": "shuffle_texts", "seed": int(seed)}
        return self.with_texts(self.text_column.take(order), step)


def _read_only(values: Strings) -> Strings:
    values.flags.writeable = False
    return values
