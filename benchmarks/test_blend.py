"""Blend

Mean test MSE over five splits, beside a Bias with both penalties tuned on validation rows.
"Next best" is the best of fastrev's other models without a network that reads text, with the 95%
interval of its difference from Blend. An ablation blanks one group of features.
"""

import dataclasses

import numpy as np
import pytest
from helpers import mse
from real_data import real_path, real_set, tuned_bias_error
from workloads import THREADS, peak_gigabytes, real_split

import fastrev as fr
from fastrev.evaluation.paired import paired_difference

SEEDS = range(5)
SETS = [
    "imdb_5_core",
    "instant_video",
    "toys",
    "musical_instruments",
    "subscription_boxes",
    "imdb",
    "beer",
]
GROUPS = ["rating habits", "company kept", "own slopes", "alike by raters"]
TEXT_GROUPS = ["subject of the text", "alike by text"]


@dataclasses.dataclass(kw_only=True, eq=False)
class Ablated(fr.Blend):
    without: str = ""

    def _chosen(self, groups, rows):
        rows[:, 1:] *= np.array(groups[1:]) != self.without
        return rows


def errors(name, model):
    parts = (real_set(name).split(seed) for seed in SEEDS)
    return np.array([mse(model.fit(train, validation=rows), test) for train, rows, test in parts])


def beside_bias(name, found):
    bias = np.mean([tuned_bias_error(name, seed) for seed in SEEDS])
    return f"{found.mean():.4f}, {found.mean() / bias - 1:+.1%} on Bias"


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_accuracy(report, name):
    ours, kinds = errors(name, fr.Blend()), [fr.Bias, fr.ItemKNN, fr.PMF, fr.MF, fr.NeuMF]
    kinds += [fr.HFT, fr.TopicMF, fr.JMARS, fr.CMLE] * real_set(name).has_text
    rival, theirs = min(
        ((kind.__name__, errors(name, kind())) for kind in kinds), key=lambda x: x[1].mean()
    )
    _, low, high = paired_difference((theirs - ours).tolist(), 1 / 8)
    interval = f"{low:+.4f} to {high:+.4f}"
    report(
        name,
        f"{beside_bias(name, ours)}; next best {rival}, {theirs.mean():.4f} ({interval})",
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS[:2])
def test_ablation(report, name):
    models = {
        group: Ablated(without=group) for group in GROUPS + TEXT_GROUPS * real_set(name).has_text
    }
    if real_set(name).has_text:
        models["any text"] = fr.Blend(use_text=False)
    for group, model in models.items():
        report(f"{name} without {group}", beside_bias(name, errors(name, model)))


def test_fit(race, report):
    model, train = fr.Blend(n_threads=THREADS), real_split("imdb_5_core")[0]
    race("Blend, whole fit, imdb_5_core", "fastrev", lambda: model.fit(train), rounds=3)
    peak = peak_gigabytes(
        f"fr.Blend().fit(fr.read({str(real_path('imdb'))!r}).k_core(5).split()[0])"
    )
    report("Peak memory, read + split + Blend on the IMDb 5-core", f"{peak:.2f} GB")


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_growth(race, rows):
    train, model = fr.synthetic_reviews(rows, rows // 10, rows // 20), fr.Blend(n_threads=THREADS)
    who = "fastrev" if rows == 20_000 else "fastrev, ten times the size"
    race(
        "Blend, whole fit, as rows, users and items grow tenfold",
        who,
        lambda: model.fit(train),
        rounds=1,
    )
