"""Rebuilds a fitted model from its file."""

import os

import numpy as np

from fastrev._utils.files import Pathlike
from fastrev._utils.settings import SEED, IntRange, check_fields
from fastrev.core import model_file
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.model import Model
from fastrev.core.registry import registered
from fastrev.core.tasks import RatingScale
from fastrev.data.ids import IdIndex
from fastrev.errors import MissingMethodError, ModelFileError


def load(path: Pathlike) -> Model:
    """Open a model that `Model.save` wrote. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    Model
        The fitted model. It needs no training data.

    Raises
    ------
    ModelFileError
        If the file is missing, damaged or from a newer fastrev, or if it holds a model of your
        own that has not been passed to `register`.
    """
    try:
        return _read_model(path)
    except (ModelFileError, MissingMethodError) as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from None
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        problem = f"{type(error).__name__}: {error}"[:400]
        raise ModelFileError(f"{os.fspath(path)}: It is inconsistent ({problem}).") from None


def _read_model(path: Pathlike) -> Model:
    header, stored = model_file.read(path)
    name = header["model"]
    kind = registered(name)
    if kind is None:
        raise ModelFileError(
            f"There is no model {str(name)[:60]!r} here. A model of one's own must be passed to "
            "fastrev.register before its file is loaded."
        )
    model = kind(**header["settings"])
    check_fields(model)

    users = IdIndex(stored.strings("users"))
    items = IdIndex(stored.strings("items"))
    rated_users = stored.within("rated_users", np.int32, None, below=len(users))
    rated_items = stored.within("rated_items", np.int32, len(rated_users), below=len(items))

    ratings = None
    if stored.format == 2 or (stored.format > 2 and model._keeps_ratings):
        ratings = stored.array("ratings", np.float64, len(rated_users))
        ratings[stored.within("only_seen", np.int64, None, below=len(ratings))] = np.nan
        stored.require(not np.isnan(ratings).all(), "only_seen")

    scale = RatingScale(*stored.array("scale", np.float64, 4).tolist())
    stored.require(scale.deviation >= 0 and scale.low <= scale.high, "scale")

    history = [Epoch(*line) for line in header["history"]]
    IntRange(1, len(history)).check("best_epoch", header["best_epoch"])
    SEED.check("seed", header["seed"])

    weights = model._restore(stored.under("weights"), (len(users), len(items)))
    model._fitted = Fitted(
        users=users,
        items=items,
        rated=(rated_users, rated_items),
        scale=scale,
        weights=weights,
        settings=model.settings(),
        history=history,
        best_epoch=header["best_epoch"],
        seed=header["seed"],
        ratings=ratings,
    )
    return model
