"""All that Blend knows of each user, or of each item. `profiling.py` computes it.

Both sides are treated alike. A user's "others" are the items that the user rated, and an item's
are the users who rated it.
"""

import dataclasses
import enum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.arrays import LANES
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev.core.model_file import ArrayReader, unknown_first, unknown_last

# The prior's deviation for each coefficient of an id's own regression.
_INTERCEPT_DEVIATION = 0.45
_BIAS_DEVIATION = 0.18
_POPULARITY_DEVIATION = 0.1
TEXT_DEVIATION = 0.45


class Statistic(enum.IntEnum):
    """The columns of `Profiles.statistics`, in the order that the model file has them.

    A residual is a standardised rating less its two biases. Popularity is the standardised
    logarithm of one plus an id's count, for a user as well as for an item.
    """

    BIAS = 0
    TOP_BIAS = 1  # the same as BIAS, for whether a rating is a top one
    LOW_BIAS = 2  # and for whether it is low
    COUNT = 3
    NOISE = 4  # the mean squared residual
    MEAN = 5
    VARIANCE = 6
    OTHERS_BIAS = 7  # the mean over the id's others
    OTHERS_POPULARITY = 8
    PEERS_BIAS = 9  # the mean over its peers, the ids on its own side that share one of its others
    BIAS_SLOPE = 10  # of its residuals, on the others' standardised biases
    POPULARITY_SLOPE = 11  # and on their popularity
    TEXT_BIAS = 12  # the part of the bias that the text predicts and the penalty holds back


RESPONSE_BIASES = slice(Statistic.BIAS, Statistic.LOW_BIAS + 1)
"""The columns that hold an id's bias on each of `ShuffledRows.responses`."""


class _Regressor(enum.IntEnum):
    """The columns of `Profiles.regressors`. Those before the text are padded to a whole vector."""

    INTERCEPT = 0
    BIAS = 1
    POPULARITY = 2
    FIRST_OF_TEXT = LANES


class Scales(NamedTuple):
    """What is typical of one side in the fit. The model file holds the fields in this order.

    They are NumPy's floats, because those make arithmetic with float32 arrays run in float64.

    Attributes
    ----------
    bias_penalty : numpy.float64
        The ridge penalty on each bias.
    bias_deviation : numpy.float64
        The standard deviation of the biases, over the training rows.
    log_count_mean, log_count_deviation : numpy.float64
        The mean and the standard deviation of log(1 + count), over the training rows.
    noise : numpy.float64
        The mean squared residual.
    """

    bias_penalty: np.float64
    bias_deviation: np.float64 = np.float64(1)
    log_count_mean: np.float64 = np.float64(0)
    log_count_deviation: np.float64 = np.float64(1)
    noise: np.float64 = np.float64(1)


class Histories(NamedTuple):
    """A sample of each known id's rows, among which its neighbours are found.

    Attributes
    ----------
    starts : ndarray of shape (n_ids + 1,)
        Id n has the entries from `starts[n]` up to `starts[n + 1]`.
    other_ids : ndarray of shape (n_entries,)
        Each entry's id on the other side.
    residuals : ndarray of shape (n_entries,)
        Its rating less its two biases.
    """

    starts: Int64s
    other_ids: Int32s
    residuals: Float32s


def with_room_for(n_new: int, table: Float32s) -> Float32s:
    """A table's known ids, followed by rows of zeros for the new ids and for UNKNOWN."""
    # Unlike np.pad, this takes no memory for the zeros until they are written over.
    extended = np.zeros((len(table) + n_new, table.shape[1]), np.float32)
    extended[: len(table) - 1] = table[:-1]
    return extended


@dataclasses.dataclass(eq=False)
class Profiles:
    """One side's profiles. Each table's last row, which UNKNOWN finds, is an id with no ratings.

    Attributes
    ----------
    statistics : ndarray of shape (n_ids + 1, 13)
        A column for each `Statistic`.
    vectors : ndarray of shape (n_ids + 1, width)
        The direction of each id's text. It is shorter where the id has few reviews.
    text_lengths : ndarray of shape (n_ids + 1,)
        The length of the sum of each id's reviews' vectors, to which an update adds. It is zero
        in profiles from a file of format 1.
    coefficients : ndarray of shape (n_ids + 1, LANES + width)
        Each id's own regression of its ratings on its others' `regressors`.
    histories : Histories
        Some of each id's rows.
    scales : Scales
        What is typical of this side.
    text_weights : ndarray of shape (width,)
        The regression of the ids' biases on their `vectors`.
    """

    statistics: Float32s
    vectors: Float32s
    text_lengths: Float32s
    coefficients: Float32s
    histories: Histories
    scales: Scales
    text_weights: Float64s

    @classmethod
    def empty(cls, width: int, bias_penalty: float) -> Self:
        """Profiles in which no id is known, from which a fit starts."""
        return cls(
            statistics=np.zeros((1, len(Statistic)), np.float32),
            vectors=np.zeros((1, width), np.float32),
            text_lengths=np.zeros(1, np.float32),
            coefficients=np.zeros((1, _Regressor.FIRST_OF_TEXT + width), np.float32),
            histories=Histories(
                starts=np.zeros(1, np.int64),
                other_ids=np.zeros(0, np.int32),
                residuals=np.zeros(0, np.float32),
            ),
            scales=Scales(np.float64(bias_penalty)),
            text_weights=np.zeros(width),
        )

    def extended(self, n_new: int) -> Self:
        """A copy of the known ids, followed by rows of zeros for the new ids and for UNKNOWN."""
        return dataclasses.replace(
            self,
            statistics=with_room_for(n_new, self.statistics),
            vectors=with_room_for(n_new, self.vectors),
            text_lengths=np.pad(self.text_lengths[:-1], (0, n_new + 1)),
            coefficients=with_room_for(n_new, self.coefficients),
        )

    def column(self, statistic: Statistic) -> Float32s:
        """A view of one statistic for every id."""
        return self.statistics[:, statistic]

    @property
    def biases(self) -> Float32s:
        """A view of every id's bias."""
        return self.column(Statistic.BIAS)

    @property
    def counts(self) -> Float32s:
        """A view of every id's number of ratings."""
        return self.column(Statistic.COUNT)

    def standardised_biases(self, ids: Int32s) -> Float64s:
        """These ids' biases, in deviations of this side's biases."""
        return self.biases[ids] / self.scales.bias_deviation

    def popularity(self, ids: Int32s) -> Float64s:
        """These ids' log(1 + count), standardised."""
        log_counts = np.log1p(self.counts[ids])
        return (log_counts - self.scales.log_count_mean) / self.scales.log_count_deviation

    def leading_regressors(self, ids: Int32s) -> Float32s:
        """The columns of `regressors` that come before the text."""
        table = np.zeros((len(ids), _Regressor.FIRST_OF_TEXT), np.float32)
        table[:, _Regressor.INTERCEPT] = _INTERCEPT_DEVIATION
        table[:, _Regressor.BIAS] = _BIAS_DEVIATION * self.standardised_biases(ids)
        table[:, _Regressor.POPULARITY] = _POPULARITY_DEVIATION * self.popularity(ids)
        return table

    def regressors(self, ids: Int32s) -> Float32s:
        """What an id of the other side regresses its ratings on: a row for each of these ids.

        Each column is scaled by its coefficient's prior deviation, so one penalty suits them all.
        """
        return np.hstack([self.leading_regressors(ids), TEXT_DEVIATION * self.vectors[ids]])

    def float_arrays(self) -> list[NDArray[Any]]:
        """Every array of floats. Unlike `stored`, this copies no table."""
        return [
            self.statistics,
            self.vectors,
            self.coefficients,
            self.histories.residuals,
            np.array(self.scales),
            self.text_weights,
        ]

    def stored(self) -> dict[str, Any]:
        """The entries of the model file, in which the unknown id is 0 and the rest count from 1."""
        return {
            "facts": unknown_first(self.statistics),
            "vectors": unknown_first(self.vectors),
            "lines": unknown_first(self.coefficients),
            "starts": np.r_[0, self.histories.starts],
            "partners": self.histories.other_ids + 1,
            "residuals": self.histories.residuals,
            "scales": np.array(self.scales),
            "text_weights": self.text_weights,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, n_ids: int, *, n_others: int, width: int) -> Self:
        """Read back what `stored` gave."""

        def table(name: str, n_columns: int) -> Float32s:
            """With the unknown id's row moved from the top to the end."""
            return unknown_last(stored.array(name, np.float32, n_ids + 1, n_columns))

        other_ids = stored.within("partners", np.int32, None, low=1, below=n_others + 1) - 1
        starts = stored.within("starts", np.int64, n_ids + 2, below=len(other_ids) + 1)
        statistics = table("facts", len(Statistic))
        scales = Scales(*stored.within("scales", np.float64, len(Scales._fields)))
        stored.require((np.diff(starts) >= 0).all(), "starts")
        stored.require(statistics[:, Statistic.COUNT].min() >= 0, "facts")
        stored.require(statistics[:, Statistic.NOISE].min() > 0, "facts")
        stored.require(scales.bias_deviation > 0 and scales.log_count_deviation > 0, "facts")
        text_lengths = np.zeros(n_ids + 1, np.float32)
        if stored.format >= 2:
            text_lengths = unknown_last(stored.within("text_lengths", np.float32, n_ids + 1))
        return cls(
            statistics=statistics,
            vectors=table("vectors", width),
            text_lengths=text_lengths,
            coefficients=table("lines", _Regressor.FIRST_OF_TEXT + width),
            histories=Histories(
                starts=starts[1:],
                other_ids=other_ids,
                residuals=stored.array("residuals", np.float32, len(other_ids)),
            ),
            scales=scales,
            text_weights=stored.array("text_weights", np.float64, width),
        )
