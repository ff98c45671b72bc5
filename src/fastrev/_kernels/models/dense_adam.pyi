"""Dense Adam on biases and factors, a leg at a time. dense_adam.h has the equations."""

from fastrev._utils.arrays import Float32s, Int32s

class AdamTable:
    """Weights with Adam's moments, all zero at first. The betas and epsilon are PyTorch's.

    A leg is a run of one row's steps, of which only the first may have a gradient. The caller
    sees to it that each row's legs cover every step once, and that a batch's rows have reached it.

    Parameters
    ----------
    n_rows, width : int
        The shape of `weights`.
    l2 : float
        The weight decay, which is added to every gradient.
    """

    def __init__(self, n_rows: int, width: int, l2: float) -> None: ...
    @property
    def weights(self) -> Float32s:
        """A writable view. Each row is a bias and then factors. The bias of row 0 is mu."""

    def start_epoch(self, learning_rate: float, n_earlier_steps: int, n_steps: int) -> None:
        """Prepare the next `n_steps` steps, which the other methods count from 0."""

    def coast(self, start: int, rows: Int32s, stops: Int32s) -> None:
        """Run legs that have no gradient. Threads may do so at once, on different rows.

        Parameters
        ----------
        start : int
            The first step of every leg.
        rows : ndarray of shape (n_legs,)
            Distinct rows.
        stops : ndarray of shape (n_legs,)
            The step before which each leg ends, in falling order.
        """

    def learn(
        self,
        step: int,
        rows: Int32s,
        stops: Int32s,
        pairs: Int32s,
        ratings: Float32s,
        masks: Float32s,
    ) -> float:
        """Run the legs that start with one batch, and return the sum of its squared errors.

        Parameters
        ----------
        step, rows, stops
            As for `coast`. The rows are row 0 and those in `pairs`.
        pairs : ndarray of shape (n_ratings, 2)
            The rows of each rating's user and item.
        ratings : ndarray of shape (n_ratings,)
            The targets.
        masks : ndarray of shape (n_ratings * 2 * (width - 1),)
            What dropout multiplies the factors by: each rating's user's, and then its item's.
        """
