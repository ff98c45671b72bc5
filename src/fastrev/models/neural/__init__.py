"""The PyTorch models.

The modules here hold the settings classes, and import torch only when a model is made. Below them:

    reviews4rec/  the starting weights and the training of Sachdeva and McAuley's code
    networks/     one `nn.Module` for each paper, with its equations
    engine/       training, prediction, fold-in and files, for any network
    layers/       embeddings, the text CNN, the factorisation machine and other parts

Each of those imports only from the ones listed after it.
"""

from fastrev.models.neural.engine.text_options import TextLimits, TextOptions

__all__ = ["TextLimits", "TextOptions"]
