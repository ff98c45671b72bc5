"""fastrev's own models. Listing one here registers it, and puts it under the contract tests."""

from fastrev.core.registry import register
from fastrev.models import recipes as recipes
from fastrev.models.baselines import Bias, GlobalMean
from fastrev.models.blend.model import Blend
from fastrev.models.cmle.model import CMLE
from fastrev.models.hft.model import HFT
from fastrev.models.item_knn import ItemKNN
from fastrev.models.jmars.model import JMARS
from fastrev.models.mf import MF
from fastrev.models.neural.deepconn import DeepCoNN, DeepCoNNPlus
from fastrev.models.neural.mpcn import MPCN
from fastrev.models.neural.narre import NARRE
from fastrev.models.neural.neumf import NeuMF
from fastrev.models.neural.rgcl import RGCL
from fastrev.models.neural.transnets import TransNets, TransNetsPlus
from fastrev.models.pmf import PMF
from fastrev.models.ranking.ease.model import EASE
from fastrev.models.ranking.popular import Popular
from fastrev.models.ranking.ranker.model import Ranker
from fastrev.models.topic_mf.model import TopicMF

_BUILT_IN = (
    GlobalMean,
    Bias,
    ItemKNN,
    PMF,
    MF,
    NeuMF,
    HFT,
    TopicMF,
    JMARS,
    CMLE,
    DeepCoNN,
    DeepCoNNPlus,
    TransNets,
    TransNetsPlus,
    NARRE,
    MPCN,
    RGCL,
    Blend,
    Popular,
    EASE,
    Ranker,
)
for _kind in _BUILT_IN:
    register(_kind)
