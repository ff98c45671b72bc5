"""Pairs with one unknown id, which a text network rates from the side that it knows."""

import copy
import functools
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import mse, training_of
from quick_models import quick

import fastrev as fr
from fastrev._utils.threads import ThreadPool
from fastrev.core import model_file
from fastrev.data.ids import UNKNOWN

torch = pytest.importorskip("torch")

from fastrev.models.neural.engine.corpus import Query  # noqa: E402
from fastrev.models.neural.engine.hiding import IdHider  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")
NETWORKS = ["deepconn", "deepconn++", "transnets", "transnets++", "narre", "mpcn", "rgcl"]
HERE = Path(__file__).parent
# Written by format 4 from generated reviews. They must open for ever, so never write them again.
EXPECTED = json.loads((HERE / "format_4" / "networks.json").read_text())
N_IDS = 400


@functools.cache
def planted():
    """Training rows, and each side's ids with unknown partners and ratings free of noise.

    An id's three noisy ratings hardly tell its bias, and a word in each of its reviews does.
    """
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(N_IDS), 3)
    items = rng.permutation(users)
    mood, quality = rng.integers(2, size=(2, N_IDS))
    ratings = 2 + mood[users] + quality[items] + rng.normal(0, 1, len(users))
    texts = [
        f"{['grumpy', 'cheerful'][mood[user]]} {['flimsy', 'sturdy'][quality[item]]} w{row % 7}"
        for row, (user, item) in enumerate(zip(users, items, strict=True))
    ]
    ids = np.arange(N_IDS)
    return (
        fr.Reviews.from_arrays(users, items, ratings, texts),
        fr.Reviews.from_arrays(["nobody"] * N_IDS, ids, 2.5 + quality),
        fr.Reviews.from_arrays(ids, ["nothing"] * N_IDS, 2.5 + mood),
    )


@functools.cache
def fitted(name, shuffled=False):
    train = planted()[0]
    settings = {"epochs": 1}
    if name != "rgcl":
        settings = {"epochs": 4, "word_vectors": "random", "word_vector_size": 16}
        settings |= {"dropout": 0.1, "learning_rate": 0.01}
        settings |= {"n_factors": 16, "n_reviews": 3} if name == "mpcn" else {"n_filters": 16}
    model = quick(name, patience=None, n_threads=1, **settings)
    return model.fit(train.shuffle_texts() if shuffled else train)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_known_sides_text_beats_its_bias(name):
    train, *cold = planted()
    bias = fr.Bias().fit(train)
    for rows in cold:
        assert mse(fitted(name), rows) < 0.7 * mse(bias, rows)


@pytest.mark.parametrize("name", ["deepconn++", "narre", "rgcl"])
def test_shuffled_text_does_not(name):
    train, *cold = planted()
    bias = fr.Bias().fit(train)
    for rows in cold:
        assert mse(fitted(name, shuffled=True), rows) > 0.95 * mse(bias, rows)


@pytest.mark.parametrize("name", ["deepconn++", "narre", "rgcl"])
def test_explanations_lists_fold_in_and_files_agree_with_predictions(name, tmp_path):
    texts = ["cheerful sturdy w1", "cheerful flimsy w1"]
    added = fr.Reviews.from_arrays(["1", "1"], ["good", "bad"], [3, 3], texts)
    model = copy.copy(fitted(name)).fold_in(added)
    for rows in planted()[1:]:
        np.testing.assert_allclose(model.predict(rows), fitted(name).predict(rows), atol=1e-5)

    pairs = [("nobody", "good"), ("nobody", "bad"), ("3", "nothing"), ("nobody", "nothing")]
    predictions = model.predict(pairs)
    assert predictions[0] > predictions[1] + 0.2
    sums = [sum(model.explain(*pair).terms.values()) for pair in pairs]
    np.testing.assert_allclose(sums, predictions, atol=1e-5)

    best = model.predict([("nobody", item) for item in model.item_ids_]).max()
    [first] = model.recommend("nobody", 1)[0]
    assert model.predict([("nobody", first)])[0] == pytest.approx(best, abs=1e-5)

    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fr.load(tmp_path / "model").predict(pairs), predictions)


@pytest.mark.parametrize("name", ["deepconn++", "narre"])
def test_without_hiding_no_id_is_hidden_and_the_known_side_is_still_read(name, monkeypatch):
    monkeypatch.delattr(IdHider, "hide")
    model = quick(name, hide_ids=0, epochs=1, word_vectors="random").fit(planted()[0][:200])
    terms = [model.explain("nobody", item).terms["network"] for item in model.item_ids_[:10]]
    assert np.ptp(terms) > 1e-4


def test_an_id_with_one_review_is_always_hidden_and_any_other_by_chance():
    users = ["once", "twin", "twin", "twice", "twice"]
    texts = [f"the {word} review of this fine thing" for word in ("a", "b", "b", "c", "d")]
    reviews = fr.Reviews.from_arrays(users, list("ababc"), [1, 2, 2, 4, 5], texts)
    with ThreadPool(1) as team:
        hider = IdHider(training_of(reviews, team), 0.25, torch.device("cpu"))
    rows = torch.arange(5).repeat(2000)
    torch.manual_seed(0)
    shown = hider.hide([Query(rows, torch.ones(len(rows), 2, dtype=torch.int64))] * 2, rows)
    expected = [1, 1, 1, 0.25, 0.25], [0.25, 0.25, 0.25, 0.25, 1]
    for query, shares in zip(shown, expected, strict=True):
        is_hidden = query.ids == UNKNOWN
        np.testing.assert_allclose(is_hidden.view(-1, 5).float().mean(0), shares, atol=0.04)
        assert torch.equal(query.excluded.any(1), ~is_hidden)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("format", [1, 4])
def test_a_file_keeps_its_rule_and_its_format_when_it_is_saved_again(name, format, tmp_path):
    model = fr.load(HERE / f"format_{format}" / f"{name}.fastrev")
    model.save(tmp_path / "model")
    again = fr.load(tmp_path / "model")
    assert model_file.read(tmp_path / "model")[0]["format"] == format
    predictions = again.predict(EXPECTED["pairs"])
    np.testing.assert_array_equal(predictions, model.predict(EXPECTED["pairs"]))
    if format == 4:
        np.testing.assert_allclose(predictions, EXPECTED[name], atol=1e-4)
    elif name in ("deepconn++", "narre", "rgcl"):
        assert list(again.explain("new", "item3").terms) == ["mean", "item bias"]
    if name != "rgcl":
        assert again.hide_ids == (0.1 if format == 4 else 0)
