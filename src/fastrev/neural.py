"""All that a PyTorch model of your own may use, under one short name. It imports PyTorch."""

from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.engine.network import Network, TrainingBatch
from fastrev.models.neural.engine.review_vectors import ReviewEmbedder
from fastrev.models.neural.engine.text_options import TextLimits, TextOptions
from fastrev.models.neural.layers import (
    Dropout,
    FactorisationMachine,
    IdEmbeddings,
    Perceptron,
    RatingLevels,
    SparseEmbedding,
    TextCNN,
    Texts,
    embed,
    uses_kernels,
)

__all__ = [
    "Dropout",
    "FactorisationMachine",
    "IdEmbeddings",
    "Network",
    "Perceptron",
    "RatingLevels",
    "ReviewEmbedder",
    "ReviewGraph",
    "SparseEmbedding",
    "TextCNN",
    "TextLimits",
    "TextOptions",
    "Texts",
    "TrainingBatch",
    "embed",
    "uses_kernels",
]
