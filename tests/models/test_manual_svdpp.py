"""The manual's SVD++ is correct, repeatable, and a full member of fastrev's comparisons."""

import numpy as np
import pytest
from helpers import mse, numeric_gradient, run_python, training_of
from manual_svdpp import NOISE, SOURCE, choosy_users, imported_from

import fastrev as fr
from fastrev.studies.engine.user_code import digest_of


@pytest.fixture(scope="module")
def svdpp(tmp_path_factory):
    with imported_from(tmp_path_factory.mktemp("manual")) as module:
        yield module


def test_a_short_step_follows_the_gradient_of_the_stated_loss(svdpp, team):
    rate, l2 = 2.0**-24, 0.25
    training = training_of(choosy_users(7, 6, 4)[:-3], team)
    trainer = svdpp.SVDppTrainer(training, svdpp.SVDpp(n_factors=2, learning_rate=rate, l2=l2))
    trainer.initialize()
    # So short a step needs float64 weights.
    rng = np.random.default_rng(0)
    trainer.p, trainer.q, trainer.y = (
        rng.normal(size=(n, 2)) for n in (*training.sizes, len(trainer.y))
    )
    trainer.z = trainer.rated @ trainer.y
    tables = tuple(rng.normal(size=rows.shape) for rows in trainer.weights.rows)
    trainer.weights = fr.Factors(tables, 2, trainer.weights.penalties, 0.0)
    weights = [trainer.weights.biases(0), trainer.weights.biases(1)]
    weights += [trainer.p, trainer.q, trainer.y]
    b_u, b_i, p, q, y = before = [weight.copy() for weight in weights]
    users, items = training.ids

    def loss():
        total = 0.0
        for u, i, rating in zip(users, items, training.ratings, strict=True):
            rated = items[users == u]
            z = y[rated].sum(axis=0) / np.sqrt(len(rated))
            error = rating - b_u[u] - b_i[i] - q[i] @ (p[u] + z)
            squares = b_u[u] ** 2 + b_i[i] ** 2 + p[u] @ p[u] + q[i] @ q[i] + y[i] @ y[i]
            total += (error**2 + l2 * squares) / 2
        return total

    trainer.run_epoch(0, 1)
    for old, new in zip(before, weights, strict=True):
        assert (old - new) / rate == pytest.approx(numeric_gradient(loss, old), abs=1e-3)


def test_results_are_identical_at_any_thread_count(svdpp, team):
    reviews = choosy_users(9000, 100, 30)
    assert training_of(reviews, team).grid.n_groups == 8
    one, *others = (svdpp.SVDpp(epochs=3, n_threads=n).fit(reviews) for n in (1, 2, 4))
    for other in others:
        assert np.array_equal(other.predict(reviews), one.predict(reviews))
        assert other.history_[-1].train_mse == one.history_[-1].train_mse


def test_it_gains_on_mf_just_where_the_choice_of_items_shows_taste(svdpp):
    def share_of_mfs_excess_error_removed(choosiness):
        train, _, test = choosy_users(8000, 100, 6, choosiness=choosiness).split()
        mfs = mse(fr.MF().fit(train), test)
        return (mfs - mse(svdpp.SVDpp().fit(train), test)) / (mfs - NOISE**2)

    assert share_of_mfs_excess_error_removed(1.5) > 0.2
    assert share_of_mfs_excess_error_removed(0) < 0.05


@pytest.mark.parametrize("shape", [(100, 2000, 1500), (5000, 40, 30)], ids=["users", "items"])
def test_the_step_on_y_is_stable_where_ids_have_many_ratings(svdpp, shape):
    model = svdpp.SVDpp(epochs=10).fit(choosy_users(*shape))
    assert np.all(np.diff([epoch.train_mse for epoch in model.history_]) < 0)


def test_it_stops_early_is_saved_and_reports_divergence(svdpp, small, tmp_path):
    train, validation, test = small
    model = svdpp.SVDpp(epochs=200, patience=2, l2=0.0).fit(train, validation=validation)
    assert len(model.history_) == model.best_epoch_ + 2 < 200
    assert mse(model, validation) == pytest.approx(model.history_[-3].validation_mse)
    model.save(tmp_path / "model")
    assert mse(fr.load(tmp_path / "model"), test) == mse(model, test)
    with pytest.raises(fr.DivergenceError):
        svdpp.SVDpp(learning_rate=50.0).fit(train)


def test_stored_trials_are_keyed_on_the_kernels_source(svdpp):
    def digest(source):
        names = {"__name__": "svdpp"}
        exec(source, names)
        return digest_of(names["SVDpp"])

    edited = SOURCE.replace("error * q_ik - l2", "error * q_ik - 2 * l2")
    assert digest(SOURCE) == digest(SOURCE) != digest(edited)


STUDY = """
import warnings
warnings.simplefilter("error", fr.FastrevWarning)  # as when workers lack the model's code
reviews = fr.synthetic_reviews(900, 40, 40)
print(fr.study("sachdeva-table", reviews, models=[SVDpp()], seeds=2, workers=2).tables[0].rows)
"""


def test_a_script_that_defines_it_gets_the_same_figures_from_workers(svdpp):
    reviews = fr.synthetic_reviews(900, 40, 40)
    report = fr.study("sachdeva-table", reviews, models=[svdpp.SVDpp()], seeds=2, workers=1)
    assert run_python(SOURCE + STUDY).strip() == str(report.tables[0].rows)
