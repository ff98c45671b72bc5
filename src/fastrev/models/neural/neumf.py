"""Neural Matrix Factorisation (He et al., 2017)."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from fastrev.core.tasks import Task
from fastrev.models.neural.torch_model import FROM_SMALL_WEIGHTS, TorchModel

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclasses.dataclass(kw_only=True, eq=False)
class NeuMF(TorchModel):
    """Neural Matrix Factorisation: biases, a product of id vectors, and a perceptron over two more.

    It reads no text. Each user has two vectors p and each item two vectors q, one for each branch.
    With ratings standardised and `*` taken entry by entry, Adam with weight decay minimises

        r_hat = b_u + b_i + h . [p_u^G * q_i^G; MLP([p_u^M; q_i^M])] + c
        sum (r - r_hat)^2 + lambda_user * sum b_u^2 + lambda_item * sum b_i^2

    The biases start at those of `Bias` and keep its penalties lambda. A pair with an unknown id
    gets the biases alone. Unlike in the paper, both branches are trained together from the start.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of each vector, and the width of the perceptron's layers.
    dropout : float, default 0.5
        The share of units that is dropped in training.
    learning_rate : float, default 0.002
        Adam's step size.
    l2 : float, default 1e-06
        The weight decay: this times a weight is added to its gradient.
    batch_size : int, default 128
        The number of rows in a step.
    device : str, default "cpu"
        "cpu", "cuda", "cuda:1", "mps", or "auto" for CUDA where there is one. Change it after a fit
        to predict elsewhere.
    epochs : int, default 5
        The most passes over the training rows.
    patience : int or None, default 3
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        b_u and b_i, in the ratings' units.
    user_encodings_, item_encodings_ : ndarray of shape (n_users, 2K) and (n_items, 2K)
        `[p_u^G; p_u^M]` and `[q_i^G; q_i^M]`, in the order of `user_ids_` and `item_ids_`.

    References
    ----------
    He, Liao, Zhang, Nie, Hu and Chua, "Neural Collaborative Filtering", WWW 2017.
    """

    _task: ClassVar[Task] = FROM_SMALL_WEIGHTS

    epochs: int = 5

    def build_network(
        self, n_users: int, n_items: int, word_vectors: "Tensor | None"
    ) -> "nn.Module":
        """Build the network from the settings.

        Parameters
        ----------
        n_users, n_items : int
            The numbers of users and of items.
        word_vectors : Tensor or None
            None, since this model reads no text.
        """
        from fastrev.models.neural.networks.neumf import NeuMFNetwork

        return NeuMFNetwork((n_users, n_items), n_factors=self.n_factors, dropout=self.dropout)
