"""Every registered model and its main variants, set to fit in a moment."""

import os

import pytest

from fastrev.core.registry import MODELS
from fastrev.errors import MissingExtraError

DEVICE = os.environ.get("FASTREV_DEVICE", "cpu")
"""Where the networks run, unless a test names a device. `.ci/platforms/gpu` sets it."""

VARIANTS = {
    "bias-sgd": {"solver": "sgd"},
    "hft-user": {"topics": "user"},
    "topicmf-multiplicative": {"transform": "multiplicative", "weighting": "frequency"},
    "cmle-nce": {"sampling": "nce"},
    **{f"cmle-{v}": {"variant": v} for v in ("random_d", "random_w", "lda", "equivalence")},
    "hft-paper": {"l2": 0.0, "text_weight": 0.1},
}
# An epoch of RGCL is a single step, and three of its usual steps would learn nothing.
_BRISK = {
    "rgcl": {"epochs": 8, "patience": None, "n_factors": 16, "dropout": 0.3, "learning_rate": 0.05}
}
EVERY_MODEL = [*MODELS, *VARIANTS]
TOP_N_MODELS = [name for name, kind in MODELS.items() if not kind.predicts_ratings]
RATING_MODELS = [name for name in EVERY_MODEL if name not in TOP_N_MODELS]


def quick(name, **settings):
    kind = MODELS[name.split("-")[0]]
    brief = {"epochs": 3} if kind.iterative else {}
    if hasattr(kind, "device"):
        brief["device"] = DEVICE
    settings = brief | _BRISK.get(name, {}) | VARIANTS.get(name, {}) | settings
    if settings.get("variant") == "lda":
        pytest.importorskip("gensim")
    try:
        return kind(**settings)
    except MissingExtraError as error:
        pytest.skip(str(error))
