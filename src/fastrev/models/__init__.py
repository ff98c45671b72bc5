"""fastrev's own models. Listing one here registers it, and puts it under the contract tests."""

from fastrev.core.registry import register
from fastrev.models.baselines import Bias, GlobalMean
from fastrev.models.blend.model import Blend
from fastrev.models.cmle.model import CMLE
from fastrev.models.hft.model import HFT
from fastrev.models.item_knn import ItemKNN
from fastrev.models.jmars.model import JMARS
from fastrev.models.mf import MF
from fastrev.models.neural import models as neural
from fastrev.models.pmf import PMF
from fastrev.models.topic_mf.model import TopicMF

_BUILT_IN = (
    GlobalMean,
    Bias,
    ItemKNN,
    PMF,
    MF,
    neural.NeuMF,
    HFT,
    TopicMF,
    JMARS,
    CMLE,
    neural.DeepCoNN,
    neural.DeepCoNNPlus,
    neural.TransNets,
    neural.TransNetsPlus,
    neural.NARRE,
    neural.MPCN,
    Blend,
)
for _kind in _BUILT_IN:
    register(_kind)
