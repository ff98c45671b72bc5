"""TransNets (Catherine and Cohen, 2017), and the variant with user and item vectors."""

import dataclasses
from typing import TYPE_CHECKING

from fastrev.models.neural.text_models import DocumentModel

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclasses.dataclass(kw_only=True, eq=False)
class TransNets(DocumentModel):
    """TransNets: imitates the encoding of the review that a pair would have, and rates that.

    A target network reads a training pair's own review. A source network reads the user's and the
    item's documents without that review, as `DeepCoNN` does, and it alone predicts. With ratings
    standardised, Adam with weight decay minimises

        x_T   = CNN_T(the pair's own review)
        z     = Transform([CNN_user(the user's document); CNN_item(the item's document)])
        r_hat = FM_S(z)
        sum (r - FM_T(x_T))^2 + |z - x_T|^2 + (r - r_hat)^2

    The second term holds x_T constant and the third holds z constant, so each term trains layers
    of its own. Transform is a perceptron, and the factorisation machines FM have rank 8. Errors
    are squared, since an absolute error would estimate the median.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of a document's or a review's encoding.
    document_length : int, default 1000
        A document, or a pair's own review, is cut after this many tokens.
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
    dropout : float, default 0.2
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
        The documents' encodings, which Transform takes, in the order of `user_ids_` and
        `item_ids_`.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, word_vector_size)
        Their vectors.

    References
    ----------
    Catherine and Cohen, "TransNets: Learning to Transform for Recommendation", RecSys 2017.
    """

    dropout: float = 0.2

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
        from fastrev.models.neural.networks.transnets import TransNetsNetwork

        return TransNetsNetwork(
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
class TransNetsPlus(TransNets):
    """TransNets++: TransNets with user and item vectors beside the imitated review.

    The paper calls it TransNet-Ext. Each user and item has a vector omega of length 5. With x_T
    and z as in `TransNets`, and ratings standardised, Adam with weight decay minimises

        r_hat = FM_S([omega_u; omega_i; z])
        sum (r - FM_T(x_T))^2 + |z - x_T|^2 + (r - r_hat)^2

    The second term holds x_T constant and the third holds z constant.

    Parameters
    ----------
    n_factors : int, default 10
        K, the length of a document's or a review's encoding.
    document_length : int, default 1000
        A document, or a pair's own review, is cut after this many tokens.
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
    dropout : float, default 0.2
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
    user_encodings_, item_encodings_ : ndarray of shape (n_users, K + 5) and (n_items, K + 5)
        Each document's encoding followed by omega, in the order of `user_ids_` and `item_ids_`.
    vocabulary_ : ndarray of shape (n_words,)
        The words.
    word_vectors_ : ndarray of shape (n_words, word_vector_size)
        Their vectors.

    References
    ----------
    Catherine and Cohen, "TransNets: Learning to Transform for Recommendation", RecSys 2017.
    """

    _is_plus = True
