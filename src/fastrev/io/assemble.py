"""Turns collected columns into `Reviews`, and finds the rows that cannot be used."""

import re

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev.data.ids import IdColumn
from fastrev.data.numbering import factorize
from fastrev.data.reading import quoted
from fastrev.data.reviews import Reviews, Step
from fastrev.data.values import LARGEST_RATING
from fastrev.errors import DataError
from fastrev.io.bad_rows import NOT_FINITE, TOO_LARGE
from fastrev.io.collector import Collector
from fastrev.io.dates import parse_times
from fastrev.io.mapping import LEFT_OUT_TEXT, OTHER_ITEM, VECTORS, ColumnMapping
from fastrev.io.number_cells import BLANK, NumberCells
from fastrev.io.ratings import spelled_ratings
from fastrev.io.records import BrokenRow, ReadContext
from fastrev.io.vector_collector import CollectedVectors, Status

_ROUNDED = "id was rounded by a spreadsheet"
# A spreadsheet writes a number of twelve or more digits as 9.78014E+12, and the rest is lost.
_SCIENTIFIC = re.compile(r"\d(?:[.,](?P<decimals>\d+))?[Ee]\+(?P<exponent>\d\d)")
_LOWEST_ROUNDED_EXPONENT = 11


def assemble(
    collector: Collector, mappings: list[ColumnMapping], context: ReadContext, step: Step
) -> tuple[Reviews, Bools]:
    """Make `Reviews` of every collected row, and mark the rows that are usable.

    The others are counted in `collector.dropped` or logged as broken. `step` describes the reading
    for `Reviews.protocol`.
    """
    users = IdColumn.from_factors(collector.users.finish())
    items = IdColumn.from_factors(collector.items.finish())
    if collector.has(OTHER_ITEM):
        other_items = IdColumn.from_factors(collector.other_items.finish())
        items = _with_other_names(items, other_items, mappings, context)
    checks = _RowChecks(collector, context)
    blank_means = {role: why for mapping in mappings for role, why in mapping.blank_means.items()}
    checks.check_ids({"item": items, "user": users}, blank_means)

    has_ratings = collector.has("rating")
    if has_ratings:
        cells = collector.ratings.finish()
        parsed, out_of = spelled_ratings(cells.spellings)
        ratings = cells.numbers
        ratings[cells.spelled_rows] = parsed[cells.codes]
        checks.check_ratings(cells)
        if out_of:
            step["ratings_out_of"] = out_of
    else:
        ratings = np.ones(collector.n_rows)

    times: Float64s | None = None
    n_unreadable = 0
    time_problem = None
    if collector.has("time"):
        try:
            times, n_unreadable = parse_times(collector.times.finish(), context)
        except DataError as error:
            time_problem = str(error)

    repaired = {"time is not a date": n_unreadable}
    vector_column = None
    if collector.has(VECTORS) or context.options.vector_array is not None:
        vectors = collector.vectors.finish()
        checks.check_vectors(vectors)
        vector_column = vectors.column
        is_missing = checks.usable & (vectors.statuses == Status.MISSING)
        repaired["no vector, so zeros"] = int(np.count_nonzero(is_missing))

    digests = collector.left_out_digests.finish() if collector.has(LEFT_OUT_TEXT) else None
    reviews = Reviews(
        user_column=users,
        item_column=items,
        ratings=ratings,
        has_ratings=has_ratings,
        text_column=collector.texts.finish() if collector.has("text") else None,
        vector_column=vector_column,
        time_column=times,
        time_problem=time_problem,
        dropped=dict(collector.dropped + context.broken.counts),
        repaired={reason: count for reason, count in repaired.items() if count},
        protocol=(step,),
        original_digests=digests,
    )
    return reviews, checks.usable


def _with_other_names(
    items: IdColumn, others: IdColumn, mappings: list[ColumnMapping], context: ReadContext
) -> IdColumn:
    """Give a row that has only its item's other name the id that goes with that name elsewhere.

    If no row has both, the other name is itself the id.
    """
    has_item = ~items.missing()
    has_other = ~others.missing()
    takes_other = has_other & ~has_item
    if not takes_other.any():
        return items
    code_of_other = len(items.names) + np.arange(len(others.names), dtype=np.int32)
    has_both = has_item & has_other
    code_of_other[others.codes[has_both]] = items.codes[has_both]
    codes = np.where(takes_other, code_of_other[others.codes], items.codes)

    mapping = next(mapping for mapping in mappings if OTHER_ITEM in mapping.helpers)
    first = quoted(mapping.columns["item"])
    second = quoted(mapping.helpers[OTHER_ITEM])
    context.assume(f"a row with no {first} names its item in {second}")
    if (codes >= len(items.names)).any() and (has_item & ~has_other).any():
        context.doubt(
            f"Some rows name their item only in {first} and others only in {second}, so one "
            "product may count as two. Fill in one of them, and choose it with item=NAME "
            "(--item NAME)."
        )
    names = factorize(np.concatenate([items.names, others.names]))
    return IdColumn(names.distinct, names.codes[codes])


def _is_rounded(name: str) -> bool:
    match = _SCIENTIFIC.fullmatch(name)
    if match is None:
        return False
    exponent = int(match["exponent"])
    return exponent >= _LOWEST_ROUNDED_EXPONENT and len(match["decimals"] or "") < exponent


class _RowChecks:
    """Marks the rows that have both ids and a rating, and logs the others by their first fault.

    Attributes
    ----------
    usable : ndarray of bool
        The rows in which no fault has been found.
    """

    def __init__(self, collector: Collector, context: ReadContext) -> None:
        self._collector = collector
        self._broken = context.broken
        self.usable = np.ones(collector.n_rows, bool)

    def check_ids(self, columns: dict[str, IdColumn], blank_means: dict[str, str]) -> None:
        """Check the column of each role. `blank_means` is as in a `Layout`."""
        missing = {role: column.missing() for role, column in columns.items()}
        for role, reason in blank_means.items():
            n_blank = int(np.count_nonzero(missing[role] & self.usable))
            if n_blank:
                self._collector.dropped[reason] += n_blank
                self.usable &= ~missing[role]
        for role in ("user", "item"):
            self._log(f"no {role}", missing[role])

        for column in columns.values():
            names = column.names.tolist()
            if "+" in "".join(names):
                is_rounded = np.array(list(map(_is_rounded, names)))[column.codes]
                example = names[column.codes[np.argmax(is_rounded & self.usable)]]
                remedy = "export the ids again as text, since their last digits are lost"
                self._log(_ROUNDED, is_rounded, f"{example!r}; {remedy}")

    def check_ratings(self, cells: NumberCells) -> None:
        """Check ratings whose spelled cells have been parsed into `cells.numbers`."""
        ratings = cells.numbers
        if not len(ratings) or -LARGEST_RATING <= ratings.min() <= ratings.max() <= LARGEST_RATING:
            return
        is_blank = np.zeros(len(ratings), bool)
        is_blank[cells.spelled_rows] = cells.codes == BLANK
        self._log("no rating", is_blank)
        is_spelled = np.zeros(len(ratings), bool)
        is_spelled[cells.spelled_rows] = True
        faults = {
            "rating is not a number": is_spelled & np.isnan(ratings),
            NOT_FINITE: ~np.isfinite(ratings),
            TOO_LARGE: np.abs(ratings) > LARGEST_RATING,
        }
        for reason, has_fault in faults.items():
            first = int(np.argmax(has_fault & self.usable))
            self._log(reason, has_fault, cells.cell(first))

    def check_vectors(self, vectors: CollectedVectors) -> None:
        """Check that each row's vector, unless it is missing, is as many numbers as the others."""
        column, statuses = vectors
        if not len(statuses):
            return
        if column is None:
            raise DataError(
                f"{self._collector.parts[0].name}: No row has a vector of finite numbers in one "
                "cell, such as [0.5, -0.25]. Check the choice of vectors= (--vectors). If each "
                "number has a column, give them as an array or a .npy file."
            )
        self._log("vector is not a list of finite numbers", statuses == Status.NOT_NUMBERS)
        self._log(f"vector does not have {column.width:,} numbers", statuses == Status.OTHER_LENGTH)

    def _log(self, reason: str, has_fault: Bools, example: str | None = None) -> None:
        if not has_fault.any():
            return
        newly_broken = has_fault & self.usable
        count = int(np.count_nonzero(newly_broken))
        if count:
            location = self._collector.locate(int(np.argmax(newly_broken)))
            problem = f"{reason}, {example}" if example else reason
            self._broken.add_example(reason, BrokenRow(location, problem), count)
            self.usable &= ~newly_broken
