"""NARRE's attention over each id's reviews, and its gradient.

`reviews` has shape (n_ids * n_slots, width), with each id's slots next to each other.
"""

from fastrev._utils.arrays import Bools, Float32s, Int64s

def attend(logits: Float32s, is_read: Bools, reviews: Float32s) -> tuple[Float32s, Float32s]:
    """Weigh each id's reviews by the softmax of `logits`, (n_ids, n_slots), where `is_read`.

    Returns
    -------
    sums : ndarray of shape (n_ids, width)
    weights : ndarray of shape (n_ids, n_slots)
        A slot that is not read has none.
    """

def attend_gradient(
    slope: Float32s, weights: Float32s, reviews: Float32s
) -> tuple[Float32s, Float32s]:
    """The slopes in the reviews and in the logits, from the slope in the sums."""

def sum_by_place(rows: Float32s, places: Int64s, n_places: int) -> Float32s:
    """For each place, the sum of the rows that have it. That is the gradient of a lookup."""
