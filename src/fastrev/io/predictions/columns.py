"""Decides how a table of predictions is read, with or without its users and items."""

from collections.abc import Sequence
from typing import NamedTuple

from fastrev.data.column_names import simplify
from fastrev.data.columns import (
    ID_ROLES,
    Choice,
    MissingColumnError,
    choose_columns,
    is_named,
    missing_error,
    position_of,
)
from fastrev.data.id_spellings import canonical_id
from fastrev.data.reading import quoted, some_of
from fastrev.errors import DataError
from fastrev.evaluation.prediction_columns import (
    is_an_index,
    names_a_prediction,
    prediction_columns,
)
from fastrev.io.positions import columns_by_position
from fastrev.io.records import ReadContext, RecordSource

_FEWEST_COLUMNS_WITH_IDS = 3


class Columns(NamedTuple):
    """The columns of a table of predictions.

    Attributes
    ----------
    roles : dict of str to str
        The column of the user, the item and the true rating, where the table has them.
    predictions : list of str
        The columns to score.
    unused : list of str
        The others.
    """

    roles: dict[str, str]
    predictions: list[str]
    unused: list[str]


def choices_that_fit(records: RecordSource, choices: dict[str, Choice]) -> dict[str, Choice]:
    """Those of the choices, made for the test file, that suit this table too."""
    names = set(map(simplify, records.header))
    has_positions = not records.has_header and len(records.header) >= _FEWEST_COLUMNS_WITH_IDS

    def fits(choice: Choice) -> bool:
        if not is_named(choice) or simplify(str(choice)) not in names:
            return False
        return position_of(choice) is None or has_positions

    return {role: choice if fits(choice) else None for role, choice in choices.items()}


def find_columns(
    records: RecordSource, context: ReadContext, rating: Choice, predictions: Sequence[str]
) -> Columns:
    """Find the columns. The caller's choices of the user and the item are in the context."""
    ids = _id_columns(records, context, is_settled=bool(predictions))
    found = prediction_columns(
        records.header, records.sample, ids.values(), predictions=predictions, rating=rating
    )
    roles = ids if found.rating is None else ids | {"rating": found.rating}
    used = {*roles.values(), *found.predictions}
    columns = Columns(roles, found.predictions, [n for n in records.header if n not in used])
    if not roles:
        _check_row_order(records, columns, context, is_settled=bool(predictions))
    return columns


def _id_columns(records: RecordSource, context: ReadContext, *, is_settled: bool) -> dict[str, str]:
    """Both the user's and the item's column, or neither."""
    if records.has_header:
        ids = choose_columns(records.header, context.options.choices, (), records.sample)
        if len(ids) == 1:
            raise missing_error(records.header, next(role for role in ID_ROLES if role not in ids))
        return ids
    if len(records.header) >= _FEWEST_COLUMNS_WITH_IDS:
        return columns_by_position(records.header, records.sample, context, order_is_known=False)
    if not is_settled:
        raise DataError(
            "There are two columns and no header. Give the predictions' position, as in "
            "--prediction 2. If this is one column with decimal commas, write it with points."
        )
    return {}


def _check_row_order(
    records: RecordSource, columns: Columns, context: ReadContext, *, is_settled: bool
) -> None:
    """Nothing can confirm the order of such rows, so no other column may look like their key."""
    is_plain = len(columns.predictions) == 1 or all(map(names_a_prediction, columns.predictions))
    if not is_settled and not (is_plain and all(map(is_an_index, columns.unused))):
        raise MissingColumnError(
            "No columns look like the user and the item. Name them with --user NAME and --item "
            "NAME or, if the rows are in the test file's order, name the predictions with "
            f"--prediction NAME. The columns are: {some_of(list(map(quoted, records.header)))}."
        )
    keys = [name for name in columns.unused if not _only_counts_the_rows(name, records)]
    if keys:
        context.doubt(
            "The predictions have no user and item, so they were taken in the test file's order, "
            f"whatever column {some_of(list(map(quoted, keys)))} says."
        )


def _only_counts_the_rows(column: str, records: RecordSource) -> bool:
    """Whether this is the nameless column 0, 1, 2 that pandas writes, or R's 1, 2, 3."""
    cells = list(map(canonical_id, records.sample(column)))
    first = 1 if cells[:1] == ["1"] else 0
    return not column and cells == [str(first + row) for row in range(len(cells))]
