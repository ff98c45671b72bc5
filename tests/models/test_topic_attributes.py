"""What TopicMF and JMARS learn: their equations hold between their attributes."""

import numpy as np
import pytest
from helpers import rebuilt
from pinning import with_new_ids

import fastrev as fr
from fastrev.models.factorization.topics import softmax

TRANSFORMS = ["additive", "multiplicative"]


@pytest.fixture(scope="module")
def reviews():
    """On a scale of 100, where a wrong unit would show."""
    reviews = fr.synthetic_reviews(4000, 120, 80, words_per_review=30)
    return rebuilt(reviews, ratings=20 * reviews.ratings)


def used(model, reviews, path):
    """The model after fitting, loading and folding in, with rows of known and of new ids."""
    model.fit(reviews).save(path)
    rows = with_new_ids(reviews.take(np.arange(200)))
    return fr.load(path).fold_in(rows), rows


@pytest.mark.parametrize("l2", [None, 0.05])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_topicmfs_theta_is_the_transform_of_its_topic_factors(reviews, transform, l2, tmp_path):
    model, rows = used(fr.TopicMF(transform=transform, l2=l2), reviews, tmp_path / "model")
    users, items = model.locate(rows)
    gamma_u = model.user_topic_factors_[users]
    gamma_i = model.item_topic_factors_[items]
    assert np.array_equal(gamma_i, model.item_factors_[items]) == (l2 is not None)
    if transform == "additive":
        kappa_1, kappa_2 = model.kappa_
        logits = kappa_1 * abs(gamma_u) + kappa_2 * abs(gamma_i)
    else:
        logits = model.kappa_ * abs(gamma_u * gamma_i)
    theta = model.topic_shares(rows)
    np.testing.assert_allclose(theta, softmax(logits), atol=1e-5)
    assert theta.std() > 0.05
    assert model.explain(rows.users[0], rows.items[0]).evidence[0].weight == theta[0].max()


def test_topicmfs_theta_and_phi_fit_the_reviews_better_than_their_mean(reviews):
    model = fr.TopicMF(weighting="frequency", text_weight=10).fit(reviews)
    column_of = {word: column for column, word in enumerate(model.vocabulary_)}
    x = np.zeros((len(reviews), len(column_of)))
    for row, text in enumerate(reviews.texts):
        np.add.at(x[row], [column_of[word] for word in fr.tokenize(text)], 1)
    x /= x.sum(axis=1, keepdims=True)
    residuals = x - model.topic_shares(reviews) @ model.topic_words_
    assert model.topic_words_.min() >= 0
    assert np.square(residuals).sum() < 0.95 * np.square(x - x.mean(axis=0)).sum()


def test_jmars_predicts_the_mix_of_its_aspects_ratings(reviews, tmp_path):
    model, rows = used(fr.JMARS(clip=False, l2=1.0), reviews, tmp_path / "model")
    users, items = model.locate(rows)
    theta = softmax(model.user_aspect_logits_[users] + model.item_aspect_logits_[items])
    baseline = model.mean_ + model.user_biases_[users] + model.item_biases_[items]
    products = model.user_factors_[users] * model.item_factors_[items]
    aspect_ratings = baseline[:, None] + products @ model.aspect_scales_.T
    np.testing.assert_allclose(model.aspect_shares(rows), theta, atol=1e-6)
    np.testing.assert_allclose(model.predict(rows), (theta * aspect_ratings).sum(axis=1), atol=1e-3)
    assert abs(model.aspect_scales_ - 1).max() > 0.005


def test_jmars_word_distributions_are_those_that_top_words_describes(reviews):
    model = fr.JMARS().fit(reviews)
    phi = model.word_distributions_
    top_words = model.top_words(3)
    assert list(phi) == list(top_words)
    np.testing.assert_allclose([distribution.sum() for distribution in phi.values()], 1)

    def mass(name, words):
        return phi[name][np.isin(model.vocabulary_, words)].sum()

    assert mass("positive", model.sentiment_words_) > 0.9
    assert mass("background", model.sentiment_words_) < 0.1
    for name, other in ("positive", "negative"), ("negative", "positive"), ("aspect 0", "aspect 1"):
        assert mass(name, top_words[name]) > 3 * mass(other, top_words[name])


def test_an_unknown_id_adds_nothing_to_theta(reviews):
    topicmf = fr.TopicMF(epochs=2).fit(reviews)
    jmars = fr.JMARS(epochs=2).fit(reviews)
    pairs = [("nobody", jmars.item_ids_[0])]
    _, kappa_2 = topicmf.kappa_
    for theta_of, item_logits in (
        (topicmf.topic_shares, kappa_2 * abs(topicmf.item_topic_factors_[:1])),
        (jmars.aspect_shares, jmars.item_aspect_logits_[:1]),
    ):
        with pytest.warns(fr.UnknownIdWarning):
            np.testing.assert_allclose(theta_of(pairs), softmax(item_logits), atol=1e-6)
        with pytest.raises(fr.DataError, match="unknown user"):
            theta_of(pairs, unknown="error")


def test_jmars_explains_by_the_aspects_that_matter_and_sums_the_others(reviews):
    pair = reviews.users[0], reviews.items[0]
    shrunk = fr.JMARS(l2=30.0, epochs=2).fit(reviews).explain(*pair)
    assert set(shrunk.terms) <= {"mean", "user bias", "item bias", "all aspects"}
    free = fr.JMARS(l2=1.0, epochs=2).fit(reviews).explain(*pair)
    assert any(name.startswith("aspect ") for name in free.terms)
    assert sum(free.terms.values()) == pytest.approx(free.prediction)
