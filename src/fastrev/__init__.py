"""Fast recommendation and rating prediction from past ratings and review text."""

import importlib
from typing import TYPE_CHECKING

from fastrev import datasets
from fastrev._version import __version__
from fastrev.core.explanation import Evidence, Explanation, ScoreTerms
from fastrev.core.loading import load
from fastrev.core.model import Model
from fastrev.core.rankings import Rankings
from fastrev.core.registry import register
from fastrev.core.training import Trainer
from fastrev.data.concat import concat
from fastrev.data.reviews import Reviews
from fastrev.data.synthetic import synthetic_reviews
from fastrev.data.text.tokens import tokenize
from fastrev.data.twin_folds import TwinKFold
from fastrev.errors import (
    DataError,
    DataWarning,
    DivergenceError,
    FastrevError,
    FastrevWarning,
    MissingExtraError,
    MissingMethodError,
    ModelFileError,
    NotEnoughMemoryError,
    NotFittedError,
    SettingError,
    StudyError,
    UnknownIdWarning,
)
from fastrev.evaluation.metrics import Metrics, evaluate
from fastrev.io.read import read
from fastrev.models.baselines import Bias, GlobalMean
from fastrev.models.blend.model import Blend
from fastrev.models.cmle.model import CMLE
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.factors import Factors
from fastrev.models.hft.model import HFT
from fastrev.models.item_knn import ItemKNN
from fastrev.models.jmars.model import JMARS
from fastrev.models.mf import MF
from fastrev.models.neural.deepconn import DeepCoNN, DeepCoNNPlus
from fastrev.models.neural.mpcn import MPCN
from fastrev.models.neural.narre import NARRE
from fastrev.models.neural.neumf import NeuMF
from fastrev.models.neural.rgcl import RGCL
from fastrev.models.neural.torch_model import TorchModel
from fastrev.models.neural.transnets import TransNets, TransNetsPlus
from fastrev.models.pmf import PMF
from fastrev.models.ranking.ease.model import EASE
from fastrev.models.ranking.popular import Popular
from fastrev.models.ranking.ranker.model import Ranker
from fastrev.models.topic_mf.model import TopicMF

# Notes the state of the source files now, so that a study can tell if they change after import.
from fastrev.studies.engine import own_code as _own_code  # noqa: F401

if TYPE_CHECKING:
    from fastrev import testing as testing
    from fastrev.io.embedding import embed
    from fastrev.studies.compare import compare
    from fastrev.studies.comparison import Comparison
    from fastrev.studies.report.report import Report
    from fastrev.studies.study import reproduce, study
    from fastrev.studies.tabulate import tabulate

__all__ = [
    "CMLE",
    "EASE",
    "HFT",
    "JMARS",
    "MF",
    "MPCN",
    "NARRE",
    "PMF",
    "RGCL",
    "Bias",
    "Blend",
    "Comparison",
    "DataError",
    "DataWarning",
    "DeepCoNN",
    "DeepCoNNPlus",
    "DivergenceError",
    "Evidence",
    "Explanation",
    "FactorModel",
    "Factors",
    "FastrevError",
    "FastrevWarning",
    "GlobalMean",
    "ItemKNN",
    "Metrics",
    "MissingExtraError",
    "MissingMethodError",
    "Model",
    "ModelFileError",
    "NeuMF",
    "NotEnoughMemoryError",
    "NotFittedError",
    "Popular",
    "Ranker",
    "Rankings",
    "Report",
    "Reviews",
    "ScoreTerms",
    "SettingError",
    "StudyError",
    "TopicMF",
    "TorchModel",
    "Trainer",
    "TransNets",
    "TransNetsPlus",
    "TwinKFold",
    "UnknownIdWarning",
    "__version__",
    "compare",
    "concat",
    "datasets",
    "embed",
    "evaluate",
    "load",
    "read",
    "register",
    "reproduce",
    "study",
    "synthetic_reviews",
    "tabulate",
    "tokenize",
]

# These load at their first use, which spares a program that only fits or predicts their import.
_LOADED_ON_USE = {
    "Comparison": "fastrev.studies.comparison",
    "Report": "fastrev.studies.report.report",
    "compare": "fastrev.studies.compare",
    "embed": "fastrev.io.embedding",
    "reproduce": "fastrev.studies.study",
    "study": "fastrev.studies.study",
    "tabulate": "fastrev.studies.tabulate",
}
_MODULES_LOADED_ON_USE = ("testing",)

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _MODULES_LOADED_ON_USE:
            return importlib.import_module(f"fastrev.{name}")
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'fastrev' has no attribute {name!r}")
        return getattr(importlib.import_module(_LOADED_ON_USE[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LOADED_ON_USE, *_MODULES_LOADED_ON_USE})
