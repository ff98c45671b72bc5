"""NARRE as Sachdeva & McAuley train it."""

import dataclasses

from fastrev.core.recipes import PaperRecipe
from fastrev.models.neural.engine.text_options import Limits, PercentileLimits
from fastrev.models.neural.narre import NARRE
from fastrev.models.recipes.networks.shared import ConvolutionalRecipe


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaNARRE(PaperRecipe, ConvolutionalRecipe, NARRE, paper="sachdeva2020"):
    """`NARRE` as Sachdeva & McAuley train it.

    It learns in stars, by dense Adam with weight decay, from Xavier's weights. A learned mu starts
    at 4. The biases start at 0.1, and have no penalty but the weight decay. The limits on the text
    are the paper's. Its code reads 10 reviews of 100 tokens instead.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper tunes it.
    n_reviews : int or None, default None
        The most reviews of an id. None is the 98th percentile of its side, up to 1,000.
    review_length : int or None, default None
        The most tokens of a review. None is their 98th percentile, up to 10,000.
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

    n_reviews: int | None = None  # type: ignore[assignment]
    review_length: int | None = None  # type: ignore[assignment]
    patience: int | None = 10  # its error wavers by more than its biases gain in a few epochs

    def _text_limits(self) -> Limits:
        return PercentileLimits(max_length=self.review_length, n_reviews=self.n_reviews)
