"""The loss of a plain module: the usual one, and the checks on a model's own."""

from typing import Any

import torch
from torch import Tensor, nn

from fastrev.errors import SettingError
from fastrev.models.neural.engine.graph_adapter import graph_encodings, graph_scores
from fastrev.models.neural.engine.module_adapter import module_scores
from fastrev.models.neural.engine.network import Losses, TrainingBatch


def usual_losses(module: nn.Module, batch: TrainingBatch) -> Losses:
    """The mean squared error of a module's scores, which is also the loss."""
    if batch.graph is None:
        scores = module_scores(module, batch.users, batch.items, batch.texts)
    else:
        encodings = graph_encodings(module, batch.graph)
        scores = graph_scores(module, encodings, (batch.users, batch.items))
    # PyTorch 2.11 has no gradient for this loss if the scores are in float64 and the ratings not.
    mse = nn.functional.mse_loss(scores.float(), batch.ratings)
    return Losses(total=mse, mse=mse)


def checked_losses(result: Any) -> Losses:
    """What a model's `training_loss` returned, once it is found to be a loss and an error."""
    parts = result if isinstance(result, tuple | list) else [result]
    if len(parts) != 2 or not all(isinstance(x, Tensor) and x.numel() == 1 for x in parts):
        found = [
            f"a tensor of shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
            for x in parts
        ]
        raise SettingError(
            "training_loss must return two tensors of one number each: the loss to descend, and "
            f"the mean squared error of the scores. It returned {' and '.join(found)}."
        )
    total, mse = parts
    if torch.is_grad_enabled() and not total.requires_grad:
        raise SettingError(
            "The training loss depends on no weight that can be trained. Look for a frozen "
            "parameter, or for detach(), item() or numpy() between the weights and the loss."
        )
    return Losses(total.reshape(()), mse.reshape(()))
