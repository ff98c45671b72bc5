"""Deep Cooperative Neural Networks (Zheng, Noroozi and Yu, 2017), and the variant with biases."""

import dataclasses
from typing import TYPE_CHECKING

from fastrev.models.neural.text_models import DocumentModel

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNN(DocumentModel):
    """DeepCoNN: a factorisation machine over CNN encodings of the user's and the item's reviews.

    All the training reviews of a user form one document, and so do those of an item. A training
    pair's own review is left out of both. With ratings standardised, Adam with weight decay
    minimises

        x_u   = CNN_user(the user's document)
        y_i   = CNN_item(the item's document)
        r_hat = FM([x_u; y_i])
        sum (r - r_hat)^2

    A CNN takes each filter's largest response, and ends in a linear layer. The factorisation
    machine FM has rank 8. No weight belongs to any one user or item.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of a document's encoding.
    document_length : int, default 1000
        A document is cut after this many tokens.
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
        x_u and y_i, in the order of `user_ids_` and `item_ids_`.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, word_vector_size)
        Their vectors.

    References
    ----------
    Zheng, Noroozi and Yu, "Joint Deep Modeling of Users and Items Using Reviews for
    Recommendation", WSDM 2017.
    """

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
        from fastrev.models.neural.networks.deepconn import DeepCoNNNetwork

        return DeepCoNNNetwork(
            (n_users, n_items),
            word_vectors,
            plus=self._is_plus,
            train_word_vectors=self.train_word_vectors,
            n_filters=self.n_filters,
            n_factors=self.n_factors,
            standardize=self.standardize,
            dropout=self.dropout,
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNNPlus(DeepCoNN):
    """DeepCoNN++: DeepCoNN's encoders under a perceptron, plus user and item biases.

    With x_u and y_i as in `DeepCoNN`, and ratings standardised, Adam with weight decay minimises

        r_hat = b_u + b_i + MLP([x_u; y_i])
        sum (r - r_hat)^2 + lambda_user * sum b_u^2 + lambda_item * sum b_i^2

    The biases start at those of `Bias` and keep its penalties lambda. An unknown id has no bias and
    an empty document. The perceptron replaces the factorisation machine, as it does in Sachdeva and
    McAuley's code.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of a document's encoding, and the width of the perceptron's hidden layer.
    document_length : int, default 1000
        A document is cut after this many tokens.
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
    Zheng, Noroozi and Yu, "Joint Deep Modeling of Users and Items Using Reviews for
    Recommendation", WSDM 2017.

    Sachdeva and McAuley, "How Useful are Reviews for Recommendation? A Critical Review and
    Potential Improvements", SIGIR 2020.
    """

    overfits = False  # its biases hold it steady, so it gains more from having every row
    _is_plus = True
