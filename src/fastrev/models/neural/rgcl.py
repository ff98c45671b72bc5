"""Review-aware Graph Contrastive Learning (Shuai et al., 2022).

This file and its network use only what the manual offers to any `TorchModel`.
"""

import dataclasses
import math
import numbers
from typing import TYPE_CHECKING, Any, ClassVar

from fastrev.core.training import Size
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError
from fastrev.models.neural.torch_model import TorchModel

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

    from fastrev.models.neural.engine.graph import ReviewGraph
    from fastrev.models.neural.engine.network import TrainingBatch

_EPOCHS_BEFORE_HALVING = 20
_LOWEST_RATE_SHARE = 0.1
_MOST_LEVELS = 100


@dataclasses.dataclass(kw_only=True, eq=False)
class RGCL(TorchModel):
    """Review-aware Graph Contrastive Learning: messages along the reviews, and two contrasts.

    Each training review is an edge between its user and its item, with a fixed vector e. That is
    the one from `Reviews.with_vectors` or else LSA of the text, whitened by PCA of the training
    rows and scaled to a length of 1. Each rating level and direction k has its own table E, gates a
    and b, and matrix W:

        message from j to i = (sigmoid(a_k . e) * E_kj + sigmoid(b_k . e) * W_k e) / sqrt(n_i * n_j)
        x_i   = linear(GELU(the sum of i's messages))
        h     = W_2 ReLU(W_1 [x_user; x_item])
        r_hat = the expected rating under softmax(P h)

    Here n is a node's number of edges. Over two passes with independent dropout, Adam minimises

        cross-entropy + edge_weight * contrast(h, e) + node_weight * contrast(x in each pass)

    A contrast is the logistic loss of telling the true partner from a random one by a bilinear
    score. The gradient's norm is clipped to 1. A pair with an unknown id gets the other id's bias,
    corrected by a linear function of its reviews' e. `fold_in` computes x for a new id from its own
    reviews.

    Without validation rows, it chooses the epoch on a tenth of the training rows, and then trains
    again on all of them. `patience=None` trains once, and keeps the last epoch.

    Parameters
    ----------
    n_factors : int, default 64
        The width of e, x and h.
    dropout : float, default 0.7
        The share of the messages, and of the nodes' units, that is dropped in training.
    edge_weight : float, default 1.0
        The weight of the contrast between a pair's h and its review.
    node_weight : float, default 0.3
        The weight of the contrast between a node's two passes.
    n_levels : int, default 10
        The most rating levels. With more distinct ratings than this, the levels are quantiles, and
        the cross-entropy shares a rating between the two beside it.
    hide_own_edge : bool, default False
        Whether a pass trains only on the pairs whose own messages it has dropped. The authors' code
        trains on all, so in training a pair's rating can reach its own prediction.
    learning_rate : float, default 0.01
        Adam's first step size. It halves after more than 20 epochs without a lower validation MSE,
        down to a tenth of this. If no rows are held out, it follows the training MSE.
    l2 : float, default 0.0
        The weight decay: this times a weight is added to its gradient.
    batch_size : int or None, default None
        The number of rows in a step, where None is all of them. Each step reads the whole graph.
    device : str, default "cpu"
        "cpu", "cuda", "cuda:1", "mps", or "auto" for CUDA where there is one. Change it after a fit
        to predict elsewhere.
    epochs : int, default 400
        The most passes over the training rows.
    patience : int or None, default 50
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        The threads that prepare the text, where None is every available core. Training takes one.
        Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    user_encodings_, item_encodings_ : ndarray of shape (n_users, K) and (n_items, K)
        x, in the order of `user_ids_` and `item_ids_`. K is `n_factors`.

    References
    ----------
    Shuai, Zhang, Wu, Sun, Hong, Wang and Li, "A Review-aware Graph Contrastive Learning Framework
    for Recommendation", SIGIR 2022.
    """

    needs_text = True
    reads_vectors = True
    overfits = True
    refits = True
    max_gradient_norm = 1.0
    l2_form = None
    search_space: ClassVar[dict[str, Any]] = {
        "dropout": [0.5, 0.7, 0.8, 0.9],
        "edge_weight": [0.2, 1.0, 2.0],
        "node_weight": [0.1, 0.3, 1.0],
        "hide_own_edge": [False, True],
    }

    epochs: int = 400
    patience: int | None = 50
    n_factors: int = 64
    learning_rate: float = 0.01
    l2: float = 0.0
    dropout: float = 0.7
    batch_size: int | None = None
    edge_weight: float = 1.0
    node_weight: float = 0.3
    n_levels: int = 10
    hide_own_edge: bool = False

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, if a setting is bad or these rows do not suit.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        super().check(train)
        for name in "edge_weight", "node_weight":
            weight = getattr(self, name)
            is_sound = isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
            _require(self, name, is_sound, "a finite number of at least 0")
        is_sound = (
            isinstance(self.n_levels, numbers.Integral) and 2 <= self.n_levels <= _MOST_LEVELS
        )
        _require(self, "n_levels", is_sound, f"a whole number from 2 to {_MOST_LEVELS}")
        _require(self, "hide_own_edge", self.hide_own_edge in (True, False), "True or False")
        is_sound = self.dropout > 0 or not self.hide_own_edge
        _require(self, "dropout", is_sound, "above 0 unless hide_own_edge is False")

    def memory_needed(self, size: Size) -> float:
        """Estimate the memory that a fit takes.

        Parameters
        ----------
        size : Size
            The numbers of rows, of users and items together, and of words.

        Returns
        -------
        float
            The number of bytes.
        """
        n_table_rows = min(2 * size.rows, self.n_levels * size.ids)
        share_rated = self.dropout**2 if self.hide_own_edge else 1
        n_rated = 2 * share_rated * min(size.rows, self.batch_size or size.rows)
        # E has its gradient, Adam's two moments, the best epoch's copy and the messages' sums.
        n_vectors = 8 * n_table_rows + 3 * n_rated + 10 * size.ids
        for_levels = 32 * self.n_levels * n_rated
        return super().memory_needed(size) + 4 * self.n_factors * n_vectors + for_levels

    def vector_width(self) -> int:
        """The width to which the reviews' vectors are whitened, which is `n_factors`."""
        return self.n_factors

    def build_graph_network(self, graph: "ReviewGraph") -> "nn.Module":
        """Build the network from the settings.

        Parameters
        ----------
        graph : fastrev.neural.ReviewGraph
            The training rows.
        """
        from fastrev.models.neural.networks.rgcl import RGCLNetwork

        return RGCLNetwork(
            graph, width=self.n_factors, n_levels=self.n_levels, dropout=self.dropout
        )

    def training_loss(self, module: Any, batch: "TrainingBatch") -> tuple["Tensor", "Tensor"]:
        """The cross-entropy plus both contrasts, and the mean squared error.

        Parameters
        ----------
        module : nn.Module
            The network.
        batch : fastrev.neural.TrainingBatch
            The step's rows.
        """
        parts = module.losses(batch.graph, batch.rows, hide_own_edge=self.hide_own_edge)
        loss = parts.rating + self.edge_weight * parts.edge + self.node_weight * parts.node
        return loss, parts.mse

    def build_optimizer(self, module: "nn.Module") -> "Optimizer":
        """Make Adam, in the form that updates a large table in one pass.

        Parameters
        ----------
        module : nn.Module
            The network.
        """
        import torch

        from fastrev.models.neural.layers import uses_kernels

        weights = list(module.parameters())
        rate: float | Tensor = self.learning_rate
        if not uses_kernels(weights[0].device):
            # The schedule changes a tensor in place, so every step stays the same program.
            rate = torch.tensor(rate, dtype=torch.float32, device=weights[0].device)
        return torch.optim.Adam(weights, rate, weight_decay=self.l2, fused=True)

    def build_scheduler(self, optimizer: "Optimizer") -> "LRScheduler":
        """Make the schedule, which halves the rate when the error stops falling.

        Parameters
        ----------
        optimizer : torch.optim.Optimizer
            Adam.
        """
        from torch.optim.lr_scheduler import ReduceLROnPlateau

        return ReduceLROnPlateau(
            optimizer,
            factor=0.5,
            patience=_EPOCHS_BEFORE_HALVING,
            threshold=0,
            min_lr=_LOWEST_RATE_SHARE * self.learning_rate,
        )


def _require(model: RGCL, name: str, is_sound: bool, rule: str) -> None:
    if not is_sound:
        value = getattr(model, name)
        raise SettingError(f"{type(model).__name__}: {name} must be {rule}, not {value!r}.")
