import numpy as np
import pytest
from helpers import low_rank_ratings, mse

import fastrev as fr
from fastrev.models.factorization.fold_in import FoldInPenalties, Prior, solve_rows
from fastrev.models.factorization.ridge import leave_one_out_penalty


def test_alternation_reaches_the_exact_ridge_solution(small):
    train = small[0]
    model = fr.Bias(user_l2=2, item_l2=7).fit(train)
    users, items = model.locate(train)
    design = np.c_[np.eye(train.n_users)[users], np.eye(train.n_items)[items]]
    penalties = np.diag([2] * train.n_users + [7] * train.n_items)
    exact = np.linalg.solve(design.T @ design + penalties, design.T @ (train.ratings - model.mean_))
    np.testing.assert_allclose(np.r_[model.user_biases_, model.item_biases_], exact, atol=1e-5)
    assert model.history_[-1].train_mse == pytest.approx(mse(model, train), rel=1e-4)
    descended = fr.Bias(user_l2=2, item_l2=7, solver="sgd").fit(train)
    np.testing.assert_allclose(descended.predict(train), model.predict(train), atol=0.02)


@pytest.mark.parametrize("spread", [0.25, 1.0])
def test_the_chosen_penalty_is_noise_over_signal(spread):
    rng = np.random.default_rng(0)
    ids = rng.integers(20_000, size=150_000)
    residuals = rng.normal(0, spread, 20_000)[ids] + rng.normal(size=len(ids))
    moments = np.bincount(ids), np.bincount(ids, residuals), np.bincount(ids, residuals**2)
    assert leave_one_out_penalty(*moments) == pytest.approx(1 / spread**2, rel=0.2)


@pytest.mark.parametrize("settings", [{}, {"n_factors": 3, "l2": 0.02}])
def test_mf_recovers_planted_factors(settings):
    train, _, test = low_rank_ratings().split()
    assert mse(fr.MF(**settings).fit(train), test) < 0.25 * mse(fr.Bias().fit(train), test)


@pytest.mark.parametrize("kind", [fr.Bias, fr.MF, fr.HFT, fr.CMLE])
def test_the_exported_terms_sum_to_the_prediction(kind, small):
    model = kind(clip=False, epochs=4).fit(small[0])
    users, items = model.locate(small[0])
    products = (model.user_factors_[users] * model.item_factors_[items]).sum(axis=1)
    total = model.mean_ + model.user_biases_[users] + model.item_biases_[items] + products
    np.testing.assert_allclose(model.predict(small[0]), total, atol=1e-5)
    cold = [("new", model.item_ids_[0]), (model.user_ids_[0], "new"), ("new", "new")]
    biases = np.array([model.item_biases_[0], model.user_biases_[0], 0])
    np.testing.assert_allclose(model.predict(cold, unknown="ignore"), model.mean_ + biases)


@pytest.mark.parametrize(
    "model",
    [
        fr.Bias(solver="sgd", learning_rate=50),
        fr.MF(learning_rate=2, l2=0.01),
        fr.MF(learning_rate=1e6),
        fr.MF(learning_rate=1e300),
        fr.CMLE(learning_rate=50),
        fr.CMLE(text_learning_rate=50),
    ],
)
def test_divergence_is_an_error_with_a_remedy(model, small):
    for validation in None, small[1]:
        with pytest.raises(fr.DivergenceError, match=r"diverged.*Lower learning_rate"):
            model.fit(small[0], validation=validation)
    with pytest.raises(fr.NotFittedError):
        model.predict(small[2])


def test_seeds_differ_and_a_fresh_one_is_recorded(small):
    train, _, test = small
    fresh = fr.MF(random_state=None).fit(train)
    seed = fr.evaluate(fresh, test).settings["random_state"]
    assert mse(fr.MF(random_state=seed).fit(train), test) == mse(fresh, test)
    assert mse(fr.MF(random_state=seed + 1).fit(train), test) != mse(fresh, test)


@pytest.mark.parametrize(
    "penalties",
    [FoldInPenalties(5, 1, 0.5, 0.1), FoldInPenalties(1e15, 2), FoldInPenalties(0, 0)],
)
@pytest.mark.parametrize("k", [0, 6])
def test_new_rows_solve_their_ridge_regressions_with_few_ratings_or_many(penalties, k):
    rng = np.random.default_rng(0)
    counts = np.array([3, 1, 6, 7, 3, 40, 1])
    ids = rng.permutation(np.repeat(np.arange(7, dtype=np.int32), counts))
    features = rng.normal(size=(len(ids), k)).astype(np.float32)
    targets = rng.normal(size=len(ids))
    pulls = rng.normal(size=(7, k)) * penalties.constant
    found = np.c_[solve_rows(ids, features, targets, penalties, Prior(pulls))]
    for id_, penalty in enumerate(penalties.on_factors(counts)):
        x = np.c_[features[ids == id_], np.ones(counts[id_])]
        ridge = np.diag([*[penalty + 1e-6] * k, penalties.bias + 1e-6])
        expected = np.linalg.solve(x.T @ x + ridge, x.T @ targets[ids == id_] + [*pulls[id_], 0])
        np.testing.assert_allclose(found[id_], expected, atol=1e-6)
