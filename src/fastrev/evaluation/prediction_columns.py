"""Tells which columns of a table of predictions hold them, and which holds the true rating."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from fastrev.data.column_names import simplify, suggests, usual_rank, words_of
from fastrev.data.columns import (
    Choice,
    MissingColumnError,
    Sample,
    is_named,
    likeliest_columns,
    named_column,
)
from fastrev.data.kinds import Kind, kind_of_column
from fastrev.data.reading import quoted, some_of
from fastrev.errors import DataError

_PREDICTION_WORDS = {"prediction", "predicted", "predict", "pred", "est", "estimate", "estimated"}
_PREDICTION_NAMES = {"yhat", "rhat", "ypred", "predictedrating"}
# As `simplify` spells them. "rui" is Surprise's.
_TRUTH_NAMES = {"rating", "rui", "ytrue", "y", "true", "truth", "groundtruth", "actual", "label"}
_TRUTH_NAMES |= {"target", "observed", "truerating", "actualrating"}
# What pandas, R and databases call the numbers of the rows.
_INDEX_NAMES = {"", "unnamed0", "index", "indexlevel0", "id", "row", "rowid"}
# Columns that number the parts of an experiment.
_RUN_NAMES = {"run", "fold", "seed", "split"}


class PredictionColumns(NamedTuple):
    """The columns of predictions, of which there is at least one, and that of the true rating."""

    predictions: list[str]
    rating: str | None


def is_an_index(column: str) -> bool:
    """Whether the name is one that the numbers of a table's rows go by."""
    return simplify(column) in _INDEX_NAMES


def names_a_prediction(column: str) -> bool:
    """Whether the name says that the column holds predictions."""
    is_usual = simplify(column) in _PREDICTION_NAMES
    return is_usual or not _PREDICTION_WORDS.isdisjoint(words_of(column))


def prediction_columns(
    header: Sequence[str],
    sample: Sample,
    ids: Collection[str],
    *,
    predictions: Sequence[Choice] = (),
    rating: Choice = None,
) -> PredictionColumns:
    """Choose the columns. The caller's choices come first, and then the usual names.

    Failing those, every other column of numbers holds some model's predictions. If there is none,
    the predictions are what would else be the ratings, as in a submission to a contest.

    Parameters
    ----------
    header : sequence of str
        The names of the table's columns.
    sample : callable
        Gives a column's first cells.
    ids : collection of str
        The columns of the user and the item, if there are any.
    predictions : sequence of Choice
        The columns of predictions, if the caller has named any.
    rating : Choice
        What the caller said about the column of true ratings.
    """
    chosen = [named_column(header, "prediction", choice) for choice in predictions]
    free = [name for name in header if name not in (*ids, *chosen) and not is_an_index(name)]
    truth = None
    if is_named(rating):
        truth = named_column(header, "rating", rating)
    elif rating is None:
        truth = _truth_column(free, sample)
    free = [name for name in free if name != truth]

    found = chosen or list(filter(names_a_prediction, free))
    found = found or [name for name in free if _could_be_a_model(name, sample)]
    for name in found:
        named_column(header, "prediction", name)  # It refuses a name that two columns have.
    if found:
        return PredictionColumns(list(dict.fromkeys(found)), truth)
    if truth is None:
        raise MissingColumnError(
            "No column looks like predictions. Call it 'prediction', or name it with "
            f"--prediction NAME. The columns are: {some_of(list(map(quoted, header)))}."
        )
    return PredictionColumns([truth], rating=None)


def _truth_column(columns: list[str], sample: Sample) -> str | None:
    columns = [name for name in columns if not names_a_prediction(name)]
    # Surprise leaves its column empty if it was not told the ratings.
    columns = [name for name in columns if kind_of_column(sample(name)) is not Kind.BLANK]
    matches = [name for name in columns if simplify(name) == "rating"]
    matches = matches or [name for name in columns if simplify(name) in _TRUTH_NAMES]
    # Beside another name for the rating, "score" is a model's.
    without_score = [name for name in columns if simplify(name) != "score"]
    matches = matches or likeliest_columns(without_score, "rating", sample)
    matches = matches or likeliest_columns(columns, "rating", sample)
    if len(matches) > 1:
        raise DataError(
            f"Columns {' and '.join(map(quoted, matches))} could each be the true rating. Call it "
            "'rating', or name it with --rating NAME."
        )
    return matches[0] if matches else None


def _could_be_a_model(column: str, sample: Sample) -> bool:
    is_a_time = usual_rank(column, "time") is not None or suggests(column, "time")

    is_an_id = "id" in words_of(column) or simplify(column) in _RUN_NAMES
    return kind_of_column(sample(column)) is Kind.NUMBER and not is_a_time and not is_an_id
