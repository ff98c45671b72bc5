"""The recipes of Zhang et al., against plain loops and formulas in stars."""

import copy

import numpy as np
import pytest
from scipy.special import log_expit, log_softmax, softmax

import fastrev as fr
from fastrev._utils.threads import ThreadPool
from fastrev.core.tasks import RatingScale
from fastrev.core.training import ITEMS, SIDES, USERS, Training
from fastrev.data.synthetic import synthetic_reviews
from fastrev.errors import DivergenceError, MissingMethodError, SettingError
from fastrev.models.jmars.word_counts import NEGATIVE, POSITIVE
from fastrev.models.words import noise

PAPER = "zhang2016"
SMALL = {"n_factors": 4, "n_threads": 1}


def recipe(kind, **settings):
    return kind.from_paper(PAPER, **SMALL | settings)


@pytest.fixture(scope="module")
def reviews():
    return synthetic_reviews(400, 30, 20, words_per_review=12)


@pytest.fixture
def training(reviews):
    """What a fit on `reviews` with the seed 0 hands to its trainer."""
    with ThreadPool(1) as team:
        yield Training(
            reviews=reviews,
            ids=tuple(fr.Bias().fit(reviews).locate(reviews)),
            sizes=(reviews.n_users, reviews.n_items),
            ratings=RatingScale.of(reviews.ratings).standardise(reviews.ratings),
            seed=0,
            team=team,
        )


def plain_descent(training, rates, *, biased):
    """The training rows' predictions after SGD from LIBMF's start. `rates` has a row an epoch."""
    rng = training.rng("ratings")
    p, q = (0.1 * rng.random((size, 4), np.float32).astype(float) for size in training.sizes)
    b_u, b_i = (np.zeros(size) for size in training.sizes)
    users, items = training.ids
    ratings = training.reviews.ratings
    g = ratings.mean() if biased else 0
    for epoch_rates in rates:
        for row, rate in zip(rng.permutation(len(ratings)), epoch_rates, strict=True):
            u = users[row]
            i = items[row]
            e = ratings[row] - g - b_u[u] - b_i[i] - p[u] @ q[i]
            step_of_p = rate * (e * q[i] - 0.1 * p[u])
            q[i] += rate * (e * p[u] - 0.1 * q[i])
            p[u] += step_of_p
            if biased:
                b_u[u] += rate * (e - 0.1 * b_u[u])
                b_i[i] += rate * (e - 0.1 * b_i[i])
                g += rate * e
    return g + b_u[users] + b_i[items] + np.sum(p[users] * q[items], axis=1)


@pytest.mark.parametrize("floats_per_call", [10**6, 1000])
def test_bmf_is_plain_descent_at_a_falling_rate(reviews, training, monkeypatch, floats_per_call):
    monkeypatch.setattr("fastrev.models.recipes.zhang.sgd._FLOATS_PER_CALL", floats_per_call)
    rates = np.linspace(0.2, 0, 3 * len(reviews), endpoint=False).reshape(3, -1)
    model = recipe(fr.MF, epochs=3).fit(reviews)
    expected = plain_descent(training, rates, biased=True)
    np.testing.assert_allclose(model.predict(reviews), expected, atol=1e-4)


def test_pmf_is_plain_descent_from_predictions_near_zero(reviews, training):
    model = recipe(fr.PMF, epochs=3, patience=None).fit(reviews)
    expected = plain_descent(training, np.full((3, len(reviews)), 0.01), biased=False)
    np.testing.assert_allclose(model.predict(reviews), expected, atol=1e-4)
    assert model.mean_ == pytest.approx(0, abs=1e-9)
    assert model.history_[0].train_mse > 2 * reviews.ratings.var()  # and yet it has not diverged


@pytest.mark.parametrize("variant", ["full", "random_d", "random_w", "equivalence"])
def test_cmle_is_bmf_at_alpha_zero_and_only_there(reviews, variant):
    bmf = recipe(fr.MF).fit(reviews).predict(reviews)
    muted = recipe(fr.CMLE, variant=variant, alpha=0).fit(reviews)
    np.testing.assert_array_equal(muted.predict(reviews), bmf)
    assert not np.array_equal(recipe(fr.CMLE, variant=variant).fit(reviews).predict(reviews), bmf)


def test_cmles_global_bias_offsets_the_direction_that_all_ids_share(reviews):
    model = recipe(fr.CMLE, alpha=0.5).fit(reviews)
    shared_product = model.user_factors_.mean(axis=0) @ model.item_factors_.mean(axis=0)
    assert shared_product > 0.3
    assert model.mean_ + shared_product == pytest.approx(reviews.ratings.mean(), abs=0.1)


def test_an_id_that_is_folded_in_gets_the_shared_direction_too(reviews):
    is_new = np.isin(reviews.users, np.unique(reviews.users)[:10])
    new_rows = reviews[is_new]
    _, first_rows = np.unique(new_rows.users, return_index=True)
    model = recipe(fr.CMLE, alpha=0.5).fit(reviews[~is_new])
    shift = new_rows.ratings.mean() - model.mean_
    model.fold_in(new_rows[first_rows])
    errors = model.predict(new_rows, unknown="ignore") - new_rows.ratings
    assert abs(errors.mean()) < shift / 3


def test_nce_takes_the_normaliser_to_be_one(monkeypatch):
    monkeypatch.setattr(noise, "AliasTable", lambda weights, offsets: offsets)
    offsets = recipe(fr.CMLE, sampling="nce")._noise_of(np.array([1, 16, 81]))
    np.testing.assert_allclose(offsets, np.log(5 * np.array([1, 8, 27]) / 36), rtol=1e-6)


def test_equivalence_ties_reviews_to_the_factors_in_stars(reviews):
    model = recipe(fr.CMLE, variant="equivalence").fit(reviews)
    users, items = model.locate(reviews)
    expected = softmax(model.user_factors_[users] + model.item_factors_[items], axis=1)
    np.testing.assert_allclose(model.review_vectors_, expected, atol=1e-5)


def test_a_loaded_cmle_folds_in_as_the_fitted_one_does(reviews, tmp_path):
    is_new = reviews.users == reviews.users[0]
    model = recipe(fr.CMLE).fit(reviews[~is_new])
    model.save(tmp_path / "model.fastrev")
    loaded = fr.load(tmp_path / "model.fastrev").fold_in(reviews[is_new])
    model.fold_in(reviews[is_new])
    np.testing.assert_array_equal(loaded.predict(reviews), model.predict(reviews))


@pytest.mark.parametrize("transform", ["additive", "multiplicative"])
def test_topic_mf_reports_kappa_in_stars(reviews, transform):
    settings = {"transform": transform, "text_weight": 0, "initial_kappa": 7, "epochs": 1}
    np.testing.assert_allclose(recipe(fr.TopicMF, **settings).fit(reviews).kappa_, 7)


def test_topic_mfs_words_move_its_factors_once_they_weigh_enough(reviews):
    def predictions(**settings):
        return (
            recipe(fr.TopicMF, epochs=10, patience=None, **settings).fit(reviews).predict(reviews)
        )

    muted = predictions(text_weight=0)
    assert np.abs(predictions() - muted).max() < 1e-4
    assert np.abs(predictions(text_weight=100, initial_kappa=30) - muted).max() > 1e-3


def jmars_terms(objective, point, training, counts):
    """The predictions in stars, and the loss of the authors' code with diagonal matrices."""
    parameters = objective.view(point)
    users, items = training.ids
    global_bias = point[len(parameters.vector)]
    scales = 1 + parameters.scale_offsets
    products = parameters.factors(USERS)[users] * parameters.factors(ITEMS)[items]
    biases = global_bias + parameters.biases(USERS)[users] + parameters.biases(ITEMS)[items]
    by_aspect = biases[:, None] + products @ scales.T
    log_theta = log_softmax(parameters.logits(USERS)[users] + parameters.logits(ITEMS)[items], 1)
    overall = np.sum(np.exp(log_theta) * by_aspect, axis=1)

    log_odds = np.c_[by_aspect, overall] - 3
    loss = 5 * np.sum((overall - training.reviews.ratings) ** 2)
    loss -= np.sum(counts[:, POSITIVE] * log_expit(log_odds))
    loss -= np.sum(counts[:, NEGATIVE] * log_expit(-log_odds))
    loss -= np.sum(counts[:, :, :-1].sum(axis=1) * log_theta)
    squares = np.sum(scales**2) + sum(np.sum(parameters.rows(side) ** 2) for side in SIDES)
    return overall, loss + 0.1 / 2 * squares


def test_jmars_minimises_the_authors_loss_and_predicts_from_its_parameters(reviews, training):
    trainer = recipe(fr.JMARS)._trainer(training)
    trainer.initialize()
    trainer.run_epoch(0, 1)
    objective = trainer._objective
    counts = trainer._states.review_counts.reshape(len(reviews), 3, -1)[:, :, :6]
    point = trainer._point.astype(float)
    predictions, loss = jmars_terms(objective, point, training, counts)
    model = recipe(fr.JMARS, epochs=1).fit(reviews)
    np.testing.assert_allclose(model.predict(reviews), predictions, atol=1e-4)

    gradient = objective.zeros()
    assert 5 * objective(trainer._point, gradient) == pytest.approx(loss, rel=1e-5)
    for index in np.r_[np.flatnonzero(point)[::9], np.flatnonzero(point)[-3:]]:
        moved = point.copy()
        moved[index] += 1e-6
        slope = (jmars_terms(objective, moved, training, counts)[1] - loss) / 1e-6
        assert 5 * gradient[index] == pytest.approx(slope, abs=5e-3)


def test_jmars_starts_with_five_equally_likely_kinds_of_word(training):
    trainer = recipe(fr.JMARS)._trainer(training)
    trainer.initialize()
    counts = trainer._weights().counts
    by_state = counts.by_state.sum(axis=2)
    with_sentiment = by_state[[POSITIVE, NEGATIVE]].sum(axis=0)
    kinds = [with_sentiment[:-1].sum(), with_sentiment[-1], by_state[-1, -1], counts.of_items.sum()]
    np.testing.assert_allclose(kinds / counts.totals.sum(), 0.2, atol=0.03)
    assert not counts.is_sentiment_word.any()


def test_jmars_does_not_fit_a_new_users_one_rating_exactly(reviews):
    model = recipe(fr.JMARS, epochs=2).fit(reviews)
    row = fr.Reviews.from_arrays(["new"], reviews.items[:1], [1.0])
    before = model.predict(row, unknown="ignore")[0]
    assert (1 + before) / 2 < copy.copy(model).fold_in(row).predict(row)[0] < before


@pytest.mark.parametrize("kind", [fr.MF, fr.CMLE, fr.TopicMF, fr.JMARS])
def test_fastrevs_own_penalties_and_update_are_refused(reviews, kind):
    for name in "l2", "bias_l2":
        with pytest.raises(SettingError, match=name):
            recipe(kind, **{name: None}).fit(reviews)
    with pytest.raises(MissingMethodError, match="refit"):
        recipe(kind, epochs=1).fit(reviews).update(reviews)


@pytest.mark.parametrize("kind", [fr.MF, fr.PMF, fr.CMLE, fr.TopicMF])
def test_a_rate_that_is_too_high_is_reported(reviews, kind):
    with pytest.raises(DivergenceError, match="learning_rate"):
        recipe(kind, learning_rate=3.0).fit(reviews)
