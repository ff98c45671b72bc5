"""CMLE and its baselines other than HFT, as Zhang et al. train them."""

from fastrev.models.recipes.zhang.baselines import ZhangItemKNN, ZhangPMF
from fastrev.models.recipes.zhang.bmf import ZhangMF
from fastrev.models.recipes.zhang.cmle import ZhangCMLE
from fastrev.models.recipes.zhang.jmars import ZhangJMARS
from fastrev.models.recipes.zhang.topic_mf import ZhangTopicMF

__all__ = ["ZhangCMLE", "ZhangItemKNN", "ZhangJMARS", "ZhangMF", "ZhangPMF", "ZhangTopicMF"]
