"""Decides how one table is read: which column holds what, and which rows are left out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.data.column_names import simplify
from fastrev.data.columns import (
    ID_ROLES,
    Choice,
    MissingColumnError,
    choose_columns,
    filled_columns,
    holds_vectors,
    is_named,
    likeliest_columns,
    missing_error,
    named_column,
    usual_column_of_vectors,
)
from fastrev.data.reading import quoted
from fastrev.errors import DataError
from fastrev.io.layouts import UNRATED, DropRule, Layout, recognise
from fastrev.io.positions import columns_by_position
from fastrev.io.records import ReadContext, RecordSource, Wanted

VECTORS = "vectors"
"""The role of a column of vectors. It is among the caller's choices only if they named one."""

# Two more roles, which are read but never become columns of `Reviews`.
LEFT_OUT_TEXT = "left-out text"
"""The text, if the caller left it out. Its hashes are still needed to find the twins."""
OTHER_ITEM = "other item"
"""A second name of the item, for the rows that lack the first."""

NO_HEADER = Layout(name="no header; columns by position")


class ColumnMapping(NamedTuple):
    """How to read one table. Column names here are spelled as in its header."""

    layout: Layout
    columns: dict[str, str]
    """The column of each role that has one."""
    helpers: dict[str, str]
    """The columns of `LEFT_OUT_TEXT` and `OTHER_ITEM`, where there are any."""
    drop_rules: list[DropRule]
    """Those of the layout's rules that apply to this table."""
    blank_means: Mapping[str, str]
    """The layout's `blank_means`, if its rules apply."""

    def names(self) -> list[str]:
        """Every column that has to be read, once."""
        of_rules = [rule.column for rule in self.drop_rules]
        return list(dict.fromkeys([*self.columns.values(), *self.helpers.values(), *of_rules]))


class Mapper:
    """Keeps the mapping of one table, and extends it if later records bring new keys.

    Parameters
    ----------
    records : RecordSource
        The table.
    context : ReadContext
    may_lack_ratings : bool
        Whether a table in which no column could be a rating is read as purchases or clicks.
    is_movielens : bool
        Whether the file is one of MovieLens's, whose order of columns is known.
    """

    def __init__(
        self,
        records: RecordSource,
        context: ReadContext,
        *,
        may_lack_ratings: bool,
        is_movielens: bool,
    ) -> None:
        self._records = records
        self._context = context
        self._options = context.options
        self._width = len(records.header)
        if records.has_header:
            self._mapping = self._by_name(taken={})
        else:
            self._mapping = self._by_position(is_movielens)

        columns = self._mapping.columns
        self._lacks_ratings = self._options.choices.get("rating", False) is None and (
            "rating" not in columns
        )
        taken = set(self._mapping.names())
        others = (column for column in records.header if column not in taken)
        if self._lacks_ratings and not (may_lack_ratings and all(map(self._holds_vectors, others))):
            raise missing_error(records.header, "rating")
        is_guessed = "text" in columns and self._options.choices["text"] is None
        if is_guessed and self._holds_vectors(columns["text"]):
            raise DataError(
                f"The column {quoted(columns['text'])} cannot be the text, since each cell is a "
                "vector of numbers. Read it with vectors=NAME (--vectors NAME), or leave it out "
                "with text=False (--text '')."
            )

    def current(self) -> ColumnMapping:
        """The mapping for the columns that have been seen so far."""
        if len(self._records.header) > self._width:
            self._width = len(self._records.header)
            self._mapping = self._by_name(taken=self._mapping.columns)
            if self._lacks_ratings and "rating" in self._mapping.columns:
                raise DataError(
                    f"Only the later records have {self._mapping.columns['rating']!r}. Name it "
                    "with rating=NAME (--rating NAME), or leave it out with rating=False."
                )
        return self._mapping

    def wanted(self) -> Wanted:
        """The columns to read for the next batch."""
        mapping = self.current()
        found = {*mapping.columns, *(["text"] if LEFT_OUT_TEXT in mapping.helpers else [])}
        sought = {
            role
            for role, choice in self._options.choices.items()
            if choice is not False or role == "text"
        }
        return Wanted(mapping.names(), is_complete=sought <= found)

    def final(self) -> ColumnMapping:
        """The mapping once all rows are read. By then every named column must have appeared."""
        mapping = self.current()
        for role, choice in self._options.choices.items():
            if is_named(choice) and role not in mapping.columns:
                named_column(self._records.header, role, choice)
        return mapping

    def _by_position(self, is_movielens: bool) -> ColumnMapping:
        records = self._records
        order_is_known = is_movielens or records.separator == "::"
        found = columns_by_position(
            records.header, records.sample, self._context, order_is_known=order_is_known
        )
        choices = self._options.choices
        columns = {role: column for role, column in found.items() if choices[role] is not False}
        is_left_out = "text" in found and "text" not in columns
        helpers = {LEFT_OUT_TEXT: found["text"]} if is_left_out else {}
        return ColumnMapping(NO_HEADER, columns, helpers, drop_rules=[], blank_means={})

    def _by_name(self, taken: Mapping[str, str]) -> ColumnMapping:
        """By the caller's choice, the layout, or else the names. A role keeps what it has taken."""
        header = self._records.header
        layout = recognise(header)
        preferred = self._preferred_columns(layout)
        choices: dict[str, Choice] = {}
        for role, choice in self._options.choices.items():
            if role in taken:
                choice = taken[role]
            elif choice is None and preferred.get(role):
                choice = preferred[role][0]
            elif self._may_come_later(role, choice):
                choice = False
            choices[role] = choice
        required = [role for role in self._options.required if role in ID_ROLES]
        columns = choose_columns(header, choices, required, self._records.sample)
        if self._options.finds_vectors:
            columns |= self._unnamed_vectors(columns)

        helpers: dict[str, str] = {}
        if self._options.choices.get("text") is False:
            helpers |= self._left_out_text(preferred.get("text", []), columns)
        if self._options.choices.get("item") is None and len(preferred.get("item", [])) > 1:
            helpers[OTHER_ITEM] = preferred["item"][1]
        if self._options.drop_rules is False:
            return ColumnMapping(layout, columns, helpers, drop_rules=[], blank_means={})
        return ColumnMapping(layout, columns, helpers, self._rules(layout), layout.blank_means)

    def _holds_vectors(self, column: str) -> bool:
        return holds_vectors(column, self._records.sample)

    def _unnamed_vectors(self, columns: Mapping[str, str]) -> dict[str, str]:
        unclaimed = [column for column in self._records.header if column not in columns.values()]
        column = usual_column_of_vectors(unclaimed, self._records.sample)
        return {} if column is None else {VECTORS: column}

    def _may_come_later(self, role: str, choice: Choice) -> bool:
        """Whether the caller named a key that no record has had yet."""
        if not self._records.header_may_grow or role in ID_ROLES or not is_named(choice):
            return False
        try:
            named_column(self._records.header, role, choice)
        except MissingColumnError:
            return True
        return False

    def _preferred_columns(self, layout: Layout) -> dict[str, list[str]]:
        """For each role that the layout speaks of, the columns that the table has, best first."""
        column_of_name = {simplify(column): column for column in self._records.header}
        preferred = {}
        for role, names in layout.columns.items():
            present = [column_of_name[name] for name in names if name in column_of_name]
            preferred[role] = filled_columns(present, self._records.sample)
        return preferred

    def _left_out_text(
        self, preferred: Sequence[str], columns: Mapping[str, str]
    ) -> dict[str, str]:
        unclaimed = [column for column in self._records.header if column not in columns.values()]
        matches = preferred or likeliest_columns(unclaimed, "text", self._records.sample)
        matches = [column for column in matches if not self._holds_vectors(column)]
        return {LEFT_OUT_TEXT: matches[0]} if matches else {}

    def _rules(self, layout: Layout) -> list[DropRule]:
        column_of_name = {simplify(column): column for column in self._records.header}
        options = self._options
        keeps_unrated = options.unrated is False or options.choices.get("rating") is False
        return [
            rule._replace(column=column_of_name[rule.column])
            for rule in layout.drop_rules
            if rule.column in column_of_name and not (rule.reason == UNRATED and keeps_unrated)
        ]
