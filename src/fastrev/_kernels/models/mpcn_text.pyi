"""The reviews of some pairs, checked and without their empty slots."""

from collections.abc import Sequence

from fastrev._utils.arrays import Int32s, Int64s

class PairReviews:
    """The reviews in the filled slots of some pairs.

    Parameters
    ----------
    sides : pair of (tokens, first_token, slots)
        For the users and for the items. Review r is tokens[first_token[r] : first_token[r + 1]].
        `slots`, of shape (n_pairs, n_slots), has each pair's reviews and then -1.
    n_words : int
        Every token is below this.
    """

    def __init__(self, sides: Sequence[tuple[Int32s, Int64s, Int64s]], n_words: int) -> None: ...
