"""Blend

Each figure is a mean test MSE over five splits. It is compared with a Bias whose two penalties are
tuned on validation rows. "Next best" is the best of fastrev's other models, leaving aside the
networks that read text, with the 95% interval of its difference from Blend. A row that says
"without" blanks one [group of features](blend.md#the-features). The joint model's sum is in the
group of tastes, and stays when another group is blanked. Blend is fitted without its Ranker, which
changes no prediction, except in the rows that say "default". A first fit is timed in a fresh
process, and so includes the imports that it needs.
"""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from helpers import mse
from real_data import real_path, real_set, tuned_bias_error
from workloads import THREADS, peak_and_output, peak_gigabytes, real_split

import fastrev as fr
from fastrev.evaluation.paired import paired_difference
from fastrev.models.blend.features import BIAS_SUM, Group, PairFeatures

SEEDS = range(5)
# The test rows of a split over its training rows.
TEST_TO_TRAIN = 1 / 8
ABLATED_SETS = ["imdb_5_core", "instant_video"]
SETS = [*ABLATED_SETS, "toys", "musical_instruments", "subscription_boxes", "imdb", "beer"]
RIVALS = [fr.Bias, fr.ItemKNN, fr.PMF, fr.MF, fr.NeuMF]
TEXT_RIVALS = [fr.HFT, fr.TopicMF, fr.JMARS, fr.CMLE]
GROUPS = [Group.RATINGS, Group.OTHERS, Group.REGRESSIONS, Group.RATER_NEIGHBOURS]
TEXT_GROUPS = [Group.TEXT, Group.TEXT_NEIGHBOURS]


def blanking(blanked_group):
    """A context in which one group's features are zero. The biases are still what is corrected."""
    whole_table = PairFeatures.table

    def table_without_group(features, users, items, team):
        table = whole_table(features, users, items, team)
        for column, group in enumerate(table.groups):
            if group is blanked_group and column != BIAS_SUM:
                table.values[:, column] = 0
        return table

    return mock.patch.object(PairFeatures, "table", table_without_group)


def errors(name, model, **blanked):
    """The model's test MSE on each split. `blanked` replaces columns of the training rows."""
    found = []
    for seed in SEEDS:
        train, validation, test = real_set(name).split(seed)
        train = dataclasses.replace(train, **blanked)
        found.append(mse(model.fit(train, validation=validation), test))
    return np.array(found)


def beside_bias(name, found):
    bias = np.mean([tuned_bias_error(name, seed) for seed in SEEDS])
    return f"{found.mean():.4f}, {found.mean() / bias - 1:+.1%} on Bias"


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_accuracy(report, name):
    ours = errors(name, fr.Blend(ranker=False))
    rivals = RIVALS + TEXT_RIVALS if real_set(name).has_text else RIVALS
    by_rival = {kind.__name__: errors(name, kind()) for kind in rivals}
    best = min(by_rival, key=lambda rival: by_rival[rival].mean())
    theirs = by_rival[best]
    _, low, high = paired_difference((theirs - ours).tolist(), TEST_TO_TRAIN)
    interval = f"{low:+.4f} to {high:+.4f}"
    report(name, f"{beside_bias(name, ours)}; next best {best}, {theirs.mean():.4f} ({interval})")


@pytest.mark.slow
@pytest.mark.parametrize("name", ABLATED_SETS)
def test_ablation(report, name):
    has_text = real_set(name).has_text
    groups = GROUPS + TEXT_GROUPS if has_text else GROUPS
    for group in groups:
        with blanking(group):
            found = errors(name, fr.Blend(ranker=False))
        report(f'{name} without "{group.value}"', beside_bias(name, found))
    if has_text:
        found = errors(name, fr.Blend(use_text=False, ranker=False))
        report(f"{name} without any text", beside_bias(name, found))
    if real_set(name).times is not None:
        found = errors(name, fr.Blend(ranker=False), time_column=None)
        report(f"{name} without any times", beside_bias(name, found))


def test_fit(race, report):
    model = fr.Blend(ranker=False, n_threads=THREADS)
    train = real_split("imdb_5_core")[0]
    race("Blend, whole fit, imdb_5_core", "fastrev", lambda: model.fit(train), rounds=3)
    path = str(real_path("imdb"))
    peak = peak_gigabytes(f"fr.Blend(ranker=False).fit(fr.read({path!r}).k_core(5).split()[0])")
    report("Peak memory, read + split + Blend on the IMDb 5-core", f"{peak:.2f} GB")


@pytest.mark.parametrize("name", ["musical_instruments", "imdb_5_core", "beer", "toys"])
def test_default_fit(race, name):
    model = fr.Blend(n_threads=THREADS)
    train = real_split(name)[0]
    race(f"Blend, default fit, {name}", "fastrev", lambda: model.fit(train), rounds=1)


def test_first_fit(report):
    _, seconds = peak_and_output(
        f"import time; train = fr.read({str(real_path('musical_instruments'))!r}).split()[0]\n"
        f"started = time.perf_counter(); fr.Blend(n_threads={THREADS}).fit(train)\n"
        "print(time.perf_counter() - started)"
    )
    report("Blend, default first fit, musical_instruments", f"{float(seconds):.2f} s")


def test_predict(race):
    train = real_split("imdb_5_core")[0]
    model = fr.Blend(ranker=False, n_threads=THREADS).fit(train)
    work = f"Blend's predict, {len(train):,} pairs, imdb_5_core"
    race(work, "fastrev", lambda: model.predict(train), rounds=3)


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_growth(race, rows):
    train = fr.synthetic_reviews(rows, rows // 10, rows // 20)
    model = fr.Blend(ranker=False, n_threads=THREADS)
    work = "Blend, whole fit, as rows, users and items grow tenfold"
    who = "fastrev" if rows == 20_000 else "fastrev, ten times the size"
    race(work, who, lambda: model.fit(train), rounds=1)
