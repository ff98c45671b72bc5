"""The layers that the networks share. They work in a module of your own under `TorchModel` too."""

from fastrev.models.neural.layers.dense import Dropout, FactorisationMachine, Perceptron
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import IdEmbeddings, SparseEmbedding
from fastrev.models.neural.layers.rating_levels import RatingLevels
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.layers.words import Texts, embed

__all__ = [
    "Dropout",
    "FactorisationMachine",
    "IdEmbeddings",
    "Perceptron",
    "RatingLevels",
    "SparseEmbedding",
    "TextCNN",
    "Texts",
    "embed",
    "uses_kernels",
]
