"""DeepCoNN and DeepCoNN++ as Sachdeva & McAuley train them."""

import dataclasses

from fastrev.core.recipes import PaperRecipe
from fastrev.models.neural.deepconn import DeepCoNN, DeepCoNNPlus
from fastrev.models.recipes.networks.shared import ConvolutionalRecipe


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaDeepCoNN(PaperRecipe, ConvolutionalRecipe, DeepCoNN, paper="sachdeva2020"):
    """`DeepCoNN` as Sachdeva & McAuley train it.

    It learns in stars, by dense Adam with weight decay, from Xavier's weights. A learned mu, which
    starts at 4, is added to the factorisation machine.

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
    word_vectors : str or path, default "word2vec"
        "word2vec" has gensim's own settings, and "random" is the Xavier noise of the paper's code.
    word_vector_size : int, default 64
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default False
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.0
        The chance that training presents an id as an unknown one.
    dropout : float, default 0.6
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
    patience : int or None, default 10
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """

    patience: int | None = 10  # its error can stand still for several epochs before it falls


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaDeepCoNNPlus(PaperRecipe, ConvolutionalRecipe, DeepCoNNPlus, paper="sachdeva2020"):
    """`DeepCoNNPlus` as Sachdeva & McAuley train it.

    It learns in stars, by dense Adam with weight decay, from Xavier's weights. A learned mu starts
    at 4. The biases start at 0.1, and have no penalty but the weight decay.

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
    word_vectors : str or path, default "word2vec"
        "word2vec" has gensim's own settings, and "random" is the Xavier noise of the paper's code.
    word_vector_size : int, default 64
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default False
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.0
        The chance that training presents an id as an unknown one.
    dropout : float, default 0.6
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
    patience : int or None, default 3
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """
