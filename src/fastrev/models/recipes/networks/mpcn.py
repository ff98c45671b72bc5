"""MPCN as Sachdeva & McAuley run its authors' code."""

import dataclasses
import os
from typing import Any

from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import Training
from fastrev.models.neural.engine.text_options import Limits, PercentileLimits
from fastrev.models.neural.mpcn import MPCN
from fastrev.models.recipes.networks.shared import TextRecipe


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaMPCN(PaperRecipe, TextRecipe, MPCN, paper="sachdeva2020"):
    """`MPCN` as Sachdeva & McAuley run its authors' code.

    It learns in stars, by dense Adam with weight decay, from Xavier's weights. There is no mu but
    the machine's own, and each tensor's gradient is clipped to a norm of 1. The limits on the text
    are the paper's. Its code reads 20 reviews of 30 tokens instead.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper tunes it.
    n_pointers : int, default 1
        The number of pointers.
    n_reviews : int or None, default None
        The most reviews of an id. None is the 98th percentile of its side, up to 1,000.
    review_length : int or None, default None
        The most tokens of a review. None is their 98th percentile, up to 10,000.
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "random"
        "word2vec" has gensim's own settings, and "random" is the Xavier noise of the paper's code.
    word_vector_size : int, default 50
        The length of a word vector, unless they come from a file.
    train_word_vectors : bool, default True
        Whether the word vectors are trained with the rest of the network.
    hide_ids : float, default 0.0
        The chance that training presents an id as an unknown one.
    dropout : float, default 0.2
        The share of units that is dropped. The paper tunes it.
    learning_rate : float, default 0.001
        Adam's step size, for ratings in stars.
    l2 : float, default 1e-08
        The weight decay of every weight at every step. The paper tunes it.
    batch_size : int, default 128
        The number of rows in a step.
    device : str, default "cpu"
        Where to compute.
    epochs : int, default 25
        The most passes over the training rows.
    patience : int or None, default 3
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """

    _learns_mu = False

    epochs: int = 25
    learning_rate: float = 0.001
    l2: float = 1e-8
    dropout: float = 0.2
    clip: bool = True
    word_vectors: str | os.PathLike[str] = "random"
    word_vector_size: int = 50
    train_word_vectors: bool = True
    n_reviews: int | None = None  # type: ignore[assignment]
    review_length: int | None = None  # type: ignore[assignment]

    def before_training(self, module: Any, training: Training) -> None:
        """Set the weights as MPCN's authors do.

        Parameters
        ----------
        module : nn.Module
            The network, newly built.
        training : Training
            The training rows.
        """
        from fastrev.models.neural.reviews4rec.starting_weights import set_mpcn_constants

        super().before_training(module, training)
        set_mpcn_constants(module)

    def _text_limits(self) -> Limits:
        return PercentileLimits(max_length=self.review_length, n_reviews=self.n_reviews)
