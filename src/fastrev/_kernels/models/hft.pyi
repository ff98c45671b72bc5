"""HFT's loss and its gradient, computed together."""

from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float32s

class SideTerms:
    """The terms of the loss that involve one side's rows.

    With x and b for a row's factors and bias, the loss is

          sum over ratings of  (x_u . x_i + b_u + b_i - r)^2
        + sum over rows of     penalty_scale * penalty * |x|^2 + bias_penalty * b^2
        - sum over documents of  counts . log softmax(x)

    A parameter vector starts with the user factors, item factors, user biases and item biases,
    in that order. Each row of factors is padded with zeros to `width = padded(n_topics)`.

    Parameters
    ----------
    grid : Grid
    side : int
    n_topics : int
        The number of factors, and of topics.
    penalties : ndarray of shape (grid.sizes[side],)
        The penalty on each row's factors.
    bias_penalty : float
    counts : ndarray of shape (grid.sizes[side], width), or None
        If this side's rows are the documents, their topic counts times the weight of the text.
        The array is not copied, so each evaluation reads its latest values.
    """

    def __init__(
        self,
        grid: Grid,
        side: int,
        n_topics: int,
        penalties: Float32s,
        bias_penalty: float,
        counts: Float32s | None,
    ) -> None: ...
    def evaluate(
        self, group: int, point: Float32s, gradient: Float32s, penalty_scale: float
    ) -> tuple[float, float, float]:
        """Write the gradient of one group's rows, and return their terms of the loss.

        Calls for different groups or sides write different entries, so they can run at once.

        Parameters
        ----------
        group : int
        point : ndarray of shape (size,)
            The parameters, of which there are at least `(n_users + n_items) * (width + 1)`.
        gradient : ndarray of shape (size,)
            Written: the entries for the factors and biases of the group's rows.
        penalty_scale : float
            Multiplies `penalties`.

        Returns
        -------
        squared_error : float
            Of the group's ratings. Each side sees every rating, so the loss takes one side's sum.
        row_terms : float
            The rows' penalties on factors and biases, plus their topic terms.
        factor_penalty : float
            The part of `row_terms` that is the penalty on the factors.
        """
