"""TransNets and TransNets++ as Sachdeva & McAuley train them."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, cast

from fastrev.core.recipes import PaperRecipe
from fastrev.models.neural.transnets import TransNets, TransNetsPlus
from fastrev.models.recipes.networks.shared import ConvolutionalRecipe

if TYPE_CHECKING:
    from fastrev.models.neural.networks.transnets import TransNetsNetwork


@dataclasses.dataclass(kw_only=True, eq=False)
class _TransNetsRecipe(ConvolutionalRecipe):
    """What the two variants share."""

    word_vectors: str | os.PathLike[str] = "random"
    dropout: float = 0.2
    patience: int | None = 5  # its error stays at the mean's for a few epochs before it falls

    def build_network(self, n_users: int, n_items: int, word_vectors: Any) -> "TransNetsNetwork":
        """Build the network, with dropout where reviews4rec has it.

        Parameters
        ----------
        n_users, n_items : int
            The numbers of users and of items.
        word_vectors : Tensor or None
            A row for each token.
        """
        network = cast("TransNetsNetwork", super().build_network(n_users, n_items, word_vectors))
        network.imitates_with_dropout = True
        return network


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaTransNets(PaperRecipe, _TransNetsRecipe, TransNets, paper="sachdeva2020"):
    """`TransNets` as Sachdeva & McAuley train it.

    It learns in stars, by dense Adam with weight decay, from Xavier's weights. Both machines get a
    learned mu that starts at 4, as the paper's other models do. Its code gives TransNets none, and
    then spends dozens of epochs on reaching the mean rating. Dropout acts on x_T and on z before
    their distance is taken. The paper's three optimisers hold separate weights, so one step on the
    sum of their losses is the same as a step of each.

    The word vectors are the code's noise. With gensim's, the first epochs make z a constant, and
    the text has no effect from then on. The dropout is the lowest of the paper's grid, since at
    its code's 0.6 the model hardly leaves the mean.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper tunes it.
    document_length : int, default 1000
        A document is cut after this many tokens.
    n_filters : int, default 100
        The number of filters in each CNN.
    standardize : bool, default False
        Whether the CNNs' pooled features are centred and scaled.
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "random"
        "word2vec" has gensim's own settings, and "random" is the Xavier noise of the paper's code.
    word_vector_size : int, default 64
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default False
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.0
        The chance that training presents an id as an unknown one.
    dropout : float, default 0.2
        The share of units that is dropped. The paper tunes it.
    learning_rate : float, default 0.002
        Adam's step size, for ratings in stars.
    l2 : float, default 1e-06
        The weight decay of every weight at every step. The paper tunes it.
    batch_size : int, default 128
        The number of rows in a step.
    device : str, default "cpu"
        Where to compute.
    epochs : int, default 40
        The most passes over the training rows.
    patience : int or None, default 5
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaTransNetsPlus(PaperRecipe, _TransNetsRecipe, TransNetsPlus, paper="sachdeva2020"):
    """`TransNetsPlus` as Sachdeva & McAuley train it.

    It is trained as `TransNets.from_paper()` is.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper tunes it.
    document_length : int, default 1000
        A document is cut after this many tokens.
    n_filters : int, default 100
        The number of filters in each CNN.
    standardize : bool, default False
        Whether the CNNs' pooled features are centred and scaled.
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "random"
        "word2vec" has gensim's own settings, and "random" is the Xavier noise of the paper's code.
    word_vector_size : int, default 64
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default False
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.0
        The chance that training presents an id as an unknown one.
    dropout : float, default 0.2
        The share of units that is dropped. The paper tunes it.
    learning_rate : float, default 0.002
        Adam's step size, for ratings in stars.
    l2 : float, default 1e-06
        The weight decay of every weight at every step. The paper tunes it.
    batch_size : int, default 128
        The number of rows in a step.
    device : str, default "cpu"
        Where to compute.
    epochs : int, default 40
        The most passes over the training rows.
    patience : int or None, default 5
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """
