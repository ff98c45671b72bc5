"""The topic models keep the factors that ratings have, and gain from text that carries some."""

import numpy as np
import pytest
from helpers import mse, rebuilt, training_of

import fastrev as fr
from fastrev._kernels.text import root_counts
from fastrev.core.training import ITEMS
from fastrev.data.synthetic import ASPECTS, COMPLAINTS, PRAISE
from fastrev.models.factorization import topic_start
from fastrev.models.factorization.anchors import AnchorScale
from fastrev.models.factorization.ridge import ridge_biases

ANCHORED = [fr.HFT, fr.TopicMF]
# Reviews, users, items, words in a review, and the rank and the noise of the ratings.
SHAPES = {
    "dense": (6000, 120, 80, 5, 3, 0.2),
    "sparse": (6000, 500, 300, 20, 1, 0.5),
    "as wide as the model": (9000, 150, 100, 3, 8, 0.5),
    "long texts": (3000, 150, 60, 100, 2, 0.8),
}


def with_own_factors(n_reviews, n_users, n_items, n_words, rank, noise, *, mixed=False):
    """Texts with clear topics, and ratings with strong factors that are unrelated to them."""
    reviews = fr.synthetic_reviews(n_reviews, n_users, n_items, words_per_review=n_words)
    rng = np.random.default_rng(1)
    p = rng.normal(size=(n_users, rank))[reviews.user_column.codes]
    q = rng.normal(size=(n_items, rank))[reviews.item_column.codes]
    ratings = (p * q).sum(axis=1) / rank**0.5 + rng.normal(0, noise, n_reviews)
    return rebuilt(reviews, ratings=ratings + (reviews.ratings if mixed else 3))


def aspects_found(model):
    topics = [set(words) for words in model.top_words(5)]
    return sum(any(len(set(words.split()) & t) >= 4 for t in topics) for words in ASPECTS.values())


@pytest.fixture(scope="module")
def planted():
    return fr.synthetic_reviews(8000, 500, 500, words_per_review=20)


@pytest.mark.parametrize(
    ("shape", "validated"), [*((shape, False) for shape in SHAPES), ("dense", True)]
)
def test_factors_that_the_text_does_not_carry_are_learned_as_well_as_by_mf(shape, validated):
    train, validation, test = with_own_factors(*SHAPES[shape]).split()
    validation = validation if validated else None
    baseline = mse(fr.MF(n_factors=8).fit(train, validation=validation), test)
    assert baseline < 0.95 * mse(fr.Bias().fit(train), test)
    for kind in fr.HFT, fr.TopicMF, fr.JMARS:
        model = kind().fit(train, validation=validation)
        assert mse(model, test) <= 1.002 * baseline, kind
        if kind in ANCHORED:
            assert aspects_found(model) >= 4, kind


@pytest.mark.parametrize("kind", ANCHORED)
def test_text_still_helps_beside_factors_that_it_does_not_carry(kind):
    train, _, test = with_own_factors(12_000, 500, 400, 20, 1, 0.1, mixed=True).split()
    error = mse(kind().fit(train), test)
    assert error < 0.95 * mse(fr.MF(n_factors=8).fit(train), test)
    assert error < 0.95 * mse(kind().fit(train.shuffle_texts()), test)


@pytest.mark.parametrize("kind", ANCHORED)
def test_praise_that_repeats_the_ratings_is_not_taken_for_taste(kind):
    reviews = with_own_factors(8000, 100, 3000, 4, 1, 20)  # nearly all noise
    rng = np.random.default_rng(0)
    is_praise = reviews.ratings[:, None] > rng.normal(0, 10, (8000, 20))
    praise, blame = (rng.choice(words.split(), is_praise.shape) for words in (PRAISE, COMPLAINTS))
    words = np.where(is_praise, praise, blame)
    texts = [f"{text} {' '.join(row)}" for text, row in zip(reviews.texts, words, strict=True)]
    train, _, test = rebuilt(reviews, texts=texts).split()
    assert mse(kind().fit(train), test) <= 1.002 * mse(fr.MF(n_factors=8).fit(train), test)


def test_ratings_shape_hfts_topics_only_once_kappa_is_set(planted):
    other = rebuilt(planted, ratings=planted.ratings[::-1])
    early, late = (
        [fr.HFT(epochs=epochs, lbfgs_iterations=3).fit(rows) for rows in (planted, other)]
        for epochs in (10, 13)
    )
    assert np.array_equal(early[0].topic_words_, early[1].topic_words_)
    assert not np.array_equal(late[0].topic_words_, late[1].topic_words_)
    assert early[0].kappa_ == late[0].kappa_ < 10 < 100 < late[1].kappa_


@pytest.mark.parametrize("kind", ANCHORED)
def test_text_weight_lengthens_the_anchors_from_nothing(kind, planted):
    train, _, test = planted.split()
    errors = [mse(kind(text_weight=weight).fit(train), test) for weight in (0, 0.1, 1)]
    assert errors[0] > errors[1] > errors[2]
    assert mse(kind(text_weight=0).fit(train.shuffle_texts()), test) == errors[0]


@pytest.mark.parametrize(
    ("kind", "method"), [(fr.HFT, "fold_in"), (fr.HFT, "update"), (fr.TopicMF, "fold_in")]
)
def test_a_new_item_is_placed_by_its_text(kind, method, planted, tmp_path):
    is_new = planted.item_column.codes % 5 == 0
    kind().fit(planted.take(~is_new)).save(tmp_path / "model")
    first, later = planted.take(is_new).split(fractions=(0.3, 0.7))
    errors = [
        mse(getattr(fr.load(tmp_path / "model"), method)(rows), later)
        for rows in (first, first.shuffle_texts())
    ]
    assert errors[0] < 0.93 * errors[1]


def test_an_item_without_words_has_no_anchor(planted):
    blank = planted.items[0]
    texts = np.where(planted.items == blank, "", planted.texts)
    model = fr.HFT(epochs=3).fit(rebuilt(planted, texts=texts))
    lengths = np.linalg.norm(model.anchors_, axis=1)
    assert lengths[list(model.item_ids_).index(blank)] < 1e-5 < 0.1 < np.median(lengths)


def test_the_anchors_scale_follows_the_planted_variance_and_is_zero_by_chance(team):
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(3000 * 400, 60_000, replace=False), 400)
    z = rng.standard_normal((400, 4), np.float32)
    signal = (rng.normal(size=(3000, 4))[users] * z[items]).sum(axis=1)
    noise = rng.normal(size=len(users))

    scales = []
    for deviation in 0, 0.08, 0.3, 1:
        training = training_of(
            fr.Reviews.from_arrays(users, items, deviation * signal + noise), team
        )
        estimator = AnchorScale(training, ITEMS, ridge_biases(training, None, None))
        in_order = np.empty_like(z)
        in_order[training.ids[ITEMS]] = z[items]
        scales.append(estimator.of(in_order))
    assert 0 == scales[0] < scales[1] < scales[2] < scales[3]
    # Three standard errors leave about one false alarm in a hundred, even beside strong factors.
    false_alarms = sum(estimator.of(rng.permutation(z)) > 0 for _ in range(200))
    assert false_alarms <= 6


@pytest.mark.parametrize("kind", ANCHORED)
def test_a_sample_of_the_documents_is_enough_to_start_the_topics(kind, planted, monkeypatch):
    monkeypatch.setattr(topic_start, "_MOST_TOKENS", 40_000)
    monkeypatch.setattr(root_counts, "TOKENS_PER_TASK", 10_000)
    models = [kind(n_threads=n).fit(planted) for n in (1, 3)]
    assert aspects_found(models[0]) >= 5
    assert models[0].predict(planted).tobytes() == models[1].predict(planted).tobytes()
