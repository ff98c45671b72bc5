"""Finds the choices that another reading could have made differently, to warn of each.

Every warning names the option that settles it, and is not given once that option is.
"""

from collections.abc import Iterator, Mapping, Sequence

from fastrev.data.column_names import precision, simplify, suggests, words_of
from fastrev.data.columns import ID_ROLES, option_of, suggested_columns
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.data.kinds import NUMERIC, TIMES, Kind, is_prose, kind_of_column, mean_words
from fastrev.data.reading import quoted, some_of
from fastrev.errors import DataError
from fastrev.io.dates import same_days
from fastrev.io.formats.header import HEADER_WITHIN
from fastrev.io.layouts import BY_NAME, NOT_PUBLISHED
from fastrev.io.mapping import ColumnMapping
from fastrev.io.options import ReadOptions
from fastrev.io.records import RecordSource

# A rule removes many rows if it takes this share of them, and at least this number.
_MANY_SHARE = 0.1
_FEWEST_OF_MANY = 10
# Of a very wide table, only this many unused columns are looked into.
_MOST_COLUMNS_JUDGED = 100


def column_doubts(
    records: RecordSource, mapping: ColumnMapping, options: ReadOptions
) -> Iterator[str]:
    """Warnings of second candidates for a role, and of unused columns of prose or dates."""
    unused = unused_columns(records, mapping)[:_MOST_COLUMNS_JUDGED]
    is_published = bool(mapping.layout.signatures)
    for role, choice in options.choices.items():
        if choice is not None:
            continue
        column = mapping.columns.get(role)
        if column is None:
            yield from _unused_column_doubts(role, unused, records)
        elif is_published:
            if role == "user" and mapping.blank_means and not _is_of_addresses(column):
                yield (
                    f"There are no e-mail addresses, so {quoted(column)} was taken as the user, "
                    "and customers of one name count as one. Confirm that, or choose another "
                    f"column, with {option_of(role)}."
                )
        elif rivals := _rivals(role, column, unused, records):
            if role == "user":
                _refuse_display_names(column, rivals, records)
            yield (
                f"{quoted(column)} was taken as the {role}, but so could {_listed(rivals)} be. "
                f"Choose with {option_of(role)}."
            )


def unused_columns(records: RecordSource, mapping: ColumnMapping) -> list[str]:
    """The columns that were not read."""
    used = set(mapping.names())
    return [column for column in records.header if column not in used]


def _listed(columns: Sequence[str]) -> str:
    return some_of(list(map(quoted, columns)))


def _unused_column_doubts(role: str, unused: list[str], records: RecordSource) -> Iterator[str]:
    if role == "text":
        what = "is prose"
        fitting = [column for column in unused if is_prose(records.sample(column))]
    elif role == "time":
        what = "are dates"
        fitting = [column for column in unused if _holds_times(column, records)]
    else:
        return
    if fitting:
        yield (
            f"No column was taken as the {role}, but there {what} in {_listed(fitting)}. Name "
            f"one with {option_of(role)}, or read none with {role}=False (--{role} '')."
        )


def _holds_times(column: str, records: RecordSource) -> bool:
    kind = kind_of_column(records.sample(column))
    if kind is Kind.WORDS:  # The dates may be in another language.
        return suggests(column, "time")
    is_an_id = precision(column) == precision("id")
    return kind is Kind.DATE or (kind in TIMES and not is_an_id)


def _rivals(role: str, column: str, unused: list[str], records: RecordSource) -> list[str]:
    """The unused columns that suit the role too, and would give another result."""
    sample = records.sample
    named = suggested_columns(unused, role, sample)
    named = [rival for rival in named if kind_of_column(sample(rival)) is not Kind.BLANK]
    if role in ID_ROLES:
        # An id beats a name. An author, however, may be the book's and not the review's.
        is_an_author = "author" in words_of(column)
        strong = [
            rival
            for rival in named
            if precision(rival) >= precision(column)
            or (is_an_author and "author" not in words_of(rival))
        ]
        # Two people of one name may first meet far below the sample.
        is_partial = len(sample(column)) >= SAMPLE_ROWS - HEADER_WITHIN
        return [
            rival
            for rival in strong
            if not _one_to_one(sample(column), sample(rival))
            or (is_partial and _may_be_a_display_name(column) and _is_of_addresses(rival))
        ]
    if role == "rating":
        numeric = [rival for rival in named if kind_of_column(sample(rival)) in NUMERIC]
        return [rival for rival in numeric if list(sample(rival)) != list(sample(column))]
    if role == "time":
        return [rival for rival in named if not same_days(sample(column), sample(rival))]
    longer = [
        rival
        for rival in unused
        if mean_words(sample(rival)) > mean_words(sample(column))
        and is_prose(sample(rival))
        and not {"title", "name"} & set(words_of(rival))
    ]
    rivals = dict.fromkeys([*named, *longer])
    return [rival for rival in rivals if list(sample(rival)) != list(sample(column))]


def _may_be_a_display_name(column: str) -> bool:
    return simplify(column) in ("reviewer", "customer")


def _is_of_addresses(column: str) -> bool:
    return precision(column) == precision("email")


def _refuse_display_names(column: str, rivals: list[str], records: RecordSource) -> None:
    """Raise a `DataError` if the user's column gives one name to several e-mail addresses."""
    for rival in filter(_is_of_addresses, rivals if _may_be_a_display_name(column) else []):
        pairs = zip(records.sample(column), records.sample(rival), strict=False)
        people = {(str(name), str(address).lower()) for name, address in pairs if address}
        if len(people) > len({name for name, _ in people}):
            raise DataError(
                f"One name in {quoted(column)} has several addresses in {quoted(rival)}, so "
                f"either could be the user. Choose with {option_of('user')}."
            )


def _one_to_one(cells: Sequence[object], other_cells: Sequence[object]) -> bool:
    """Whether two columns of ids group the rows alike."""
    pairs = {(str(cell), str(other)) for cell, other in zip(cells, other_cells, strict=False)}
    return len(pairs) == len({cell for cell, _ in pairs}) == len({other for _, other in pairs})


def _are_many(count: int, n_rows: int) -> bool:
    return count >= _FEWEST_OF_MANY and count > _MANY_SHARE * n_rows


def rule_doubts(
    dropped: Mapping[str, int], n_rows: int, layout_name: str, options: ReadOptions
) -> Iterator[str]:
    """Warnings of rules that removed many of `n_rows`, or that belong to no published layout."""
    if options.drop_rules is not None:
        return
    for reason, count in dropped.items():
        is_a_guess = layout_name == BY_NAME.name and reason == NOT_PUBLISHED
        if is_a_guess or _are_many(count, n_rows):
            rule = "their status" if is_a_guess else f"a rule for {layout_name}"
            yield (
                f"{count:,} of {n_rows:,} rows were dropped by {rule} ({reason}). Confirm that "
                "with drop_rules=True (--drop-rules), or keep them with drop_rules=False "
                "(--no-drop-rules)."
            )


def repeat_doubts(
    n_repeats: int, n_rows: int, columns: Mapping[str, str], options: ReadOptions
) -> Iterator[str]:
    """A warning if many rows repeat a pair, as they do when a wrong column is the user or item."""
    is_settled = all(options.choices[role] is not None for role in ID_ROLES)
    if _are_many(n_repeats, n_rows) and not is_settled:
        yield (
            f"{n_repeats:,} of {n_rows:,} rows repeat a pair of {quoted(columns['user'])} and "
            f"{quoted(columns['item'])}, and only the latest of each was kept. Confirm or change "
            f"those columns with {option_of('user')} and {option_of('item')}."
        )
