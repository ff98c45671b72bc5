"""Multi-Pointer Co-Attention Networks (Tay, Luu and Hui, 2018)."""

import dataclasses
import os
from typing import TYPE_CHECKING, ClassVar

from fastrev._utils.settings import IntRange, Rules
from fastrev.models.neural.engine.text_options import (
    LONGEST_REVIEW,
    MOST_REVIEWS,
    Limits,
    TextLimits,
)
from fastrev.models.neural.text_models import TextModel

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclasses.dataclass(kw_only=True, eq=False)
class MPCN(TextModel):
    """MPCN: pointers pick one review from each side, and co-attention compares their words.

    A training pair's own review is left out. With ratings standardised, Adam with weight decay
    minimises

        y_j   = ReLU(W * (the sum of review j's word vectors) + c)
        S_jl  = F(y_j) . F(y_l), for the user's review j and the item's review l
        a, b  = the user's review and the item's review with the largest S
        a'    = the sum of G(word) over a, under a softmax of each word's mean product with b's
        a_f   = ReLU(W_f [sum over j of y_j; each pointer's a'] + c_f)
        r_hat = FM([a_f; b_f])
        sum (r - r_hat)^2

    The item's b' and b_f mirror a' and a_f. Each pointer has layers F and G of its own, and the
    factorisation machine FM has rank 10. In training, a pointer is a straight-through Gumbel
    softmax. In prediction it has no noise, and `explain` lists the reviews that it picks.

    Parameters
    ----------
    n_pointers : int, default 1
        n_p, the number of pointers.
    n_factors : int, default 50
        K, the width of y, F and G.
    n_reviews : int, default 20
        The most reviews that are read for a user or an item. They are its first in the training
        rows.
    review_length : int, default 30
        A review is cut after this many tokens.
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "random"
        "word2vec" trains them on the training text, and "random" draws them. Anything else is the
        path of a word2vec or GloVe file.
    word_vector_size : int, default 50
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default True
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.1
        The chance that training presents a row's user as an unknown one, and likewise its item. An
        id with a single review is always presented so. 0 hides no id at all.
    dropout : float, default 0.2
        The share of units that is dropped in training.
    learning_rate : float, default 0.001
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
        Training stops after this many epochs without a better one. Without validation rows, a tenth
        of the training rows chooses the epoch and is then folded in. None trains on every row and
        keeps the last epoch.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    user_encodings_, item_encodings_ : ndarray of shape (n_users, K) and (n_items, K)
        The mean of y over each id's reviews, in the order of `user_ids_` and `item_ids_`.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, word_vector_size)
        Their vectors.

    References
    ----------
    Tay, Luu and Hui, "Multi-Pointer Co-Attention Networks for Recommendation", KDD 2018.
    """

    overfits = True

    epochs: int = 5
    n_factors: int = 50
    learning_rate: float = 0.001
    dropout: float = 0.2
    word_vectors: str | os.PathLike[str] = "random"
    word_vector_size: int = 50
    train_word_vectors: bool = True
    n_pointers: int = 1
    n_reviews: int = 20
    review_length: int = 30

    _setting_rules: ClassVar[Rules] = {
        "n_pointers": IntRange(1, 16),
        "n_reviews": IntRange(1, MOST_REVIEWS),
        "review_length": IntRange(1, LONGEST_REVIEW),
    }

    def build_network(
        self, n_users: int, n_items: int, word_vectors: "Tensor | None"
    ) -> "nn.Module":
        """Build the network from the settings.

        Parameters
        ----------
        n_users, n_items : int
            The numbers of users and of items.
        word_vectors : Tensor or None
            A row for each token.
        """
        from fastrev.models.neural.networks.mpcn import MPCNNetwork
        from fastrev.models.neural.networks.mpcn_kernels import FusedMPCNNetwork

        kind = FusedMPCNNetwork if self._has_fastrevs_network() else MPCNNetwork
        return kind(
            (n_users, n_items),
            word_vectors,
            train_word_vectors=self.train_word_vectors,
            n_factors=self.n_factors,
            n_pointers=self.n_pointers,
            dropout=self.dropout,
        )

    def _text_limits(self) -> Limits:
        return TextLimits(max_length=self.review_length, n_reviews=self.n_reviews)
