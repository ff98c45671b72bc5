"""Neural Attentional Regression with Review-level Explanations (Chen et al., 2018)."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from fastrev._utils.settings import IntRange, Rules
from fastrev.models.neural.engine.text_options import (
    LONGEST_REVIEW,
    MOST_REVIEWS,
    Limits,
    TextLimits,
)
from fastrev.models.neural.text_models import ConvolutionalModel

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclasses.dataclass(kw_only=True, eq=False)
class NARRE(ConvolutionalModel):
    """NARRE: attention over CNN encodings of single reviews, plus id vectors and biases.

    Each user has a vector p and each item a vector q. A user's review j is about the item i(j),
    and a training pair's own review is left out. With ratings standardised, Adam with weight decay
    minimises

        o_j   = CNN_user(review j)
        a     = softmax over j of MLP_user([o_j; q_i(j)])
        x_u   = p_u + sum over j of a_j * o_j
        r_hat = b_u + b_i + MLP(x_u * y_i)
        sum (r - r_hat)^2 + lambda_user * sum b_u^2 + lambda_item * sum b_i^2

    An item's y_i mirrors x_u, and their product is taken entry by entry. `explain` lists the
    reviews that get the most attention a.

    The biases start at those of `Bias` and keep its penalties lambda. An unknown id has no bias and
    no vector, and reads one empty review.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of the id vectors and of a review's encoding.
    n_reviews : int, default 10
        The most reviews that are read for a user or an item. They are its first in the training
        rows.
    review_length : int, default 100
        A review is cut after this many tokens.
    n_filters : int, default 100
        The number of filters in each CNN. A filter covers three words.
    standardize : bool, default True
        Whether the CNNs' pooled features are centred and scaled. False gives the paper's encoder,
        which learns several times more slowly.
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "word2vec"
        "word2vec" trains them on the training text, and "random" draws them. Anything else is the
        path of a word2vec or GloVe file.
    word_vector_size : int, default 64
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default False
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.1
        The chance that training presents a row's user as an unknown one, and likewise its item. An
        id with a single review is always presented so. 0 hides no id at all.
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
    epochs : int, default 10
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
    user_encodings_, item_encodings_ : ndarray of shape (n_users, K) and (n_items, K)
        x_u and y_i, in the order of `user_ids_` and `item_ids_`.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, word_vector_size)
        Their vectors.

    References
    ----------
    Chen, Zhang, Liu and Ma, "Neural Attentional Rating Regression with Review-level Explanations",
    WWW 2018.
    """

    n_reviews: int = 10
    review_length: int = 100

    _setting_rules: ClassVar[Rules] = {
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
        from fastrev.models.neural.networks.narre import NARRENetwork

        return NARRENetwork(
            (n_users, n_items),
            word_vectors,
            train_word_vectors=self.train_word_vectors,
            n_filters=self.n_filters,
            n_factors=self.n_factors,
            standardize=self.standardize,
            dropout=self.dropout,
        )

    def _text_limits(self) -> Limits:
        return TextLimits(max_length=self.review_length, n_reviews=self.n_reviews)
