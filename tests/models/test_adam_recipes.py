"""Sachdeva & McAuley's Bias and MF, and their kernel, beside dense `torch.optim.Adam`."""

import functools

import numpy as np
import pytest

import fastrev as fr
from fastrev._kernels.models.dense_adam import AdamTable
from fastrev._utils.threads import ThreadPool
from fastrev.errors import DivergenceError, MissingMethodError, SettingError
from fastrev.models.recipes.adam.optimiser import DenseAdam

N_ROWS = 420
RATE = 0.002
# PyTorch's own float32 run is up to 1e-5 from its float64 one on these problems.
ROUNDING = 3e-6
each_model = pytest.mark.parametrize("kind", [fr.Bias, fr.MF])


def plain_adam(*arguments):
    pytest.importorskip("torch")
    from plain_adam import PlainAdam

    return PlainAdam(*arguments)


def problem(n_ratings, n_factors):
    """Skewed ids, so that some repeat within a batch, some come once and some never."""
    rng = np.random.default_rng(0)
    pairs = (rng.random((n_ratings, 2)) ** 3 * [300, 100] + [2, 302]).astype(np.int32)
    weights = rng.uniform(-0.1, 0.1, (N_ROWS, 1 + n_factors)).astype(np.float32)
    weights[0, 0] = 4
    return pairs, rng.integers(1, 6, n_ratings).astype(np.float32), weights


def masks():
    rng = np.random.default_rng(1)
    return lambda size: ((rng.random(size) > 0.4) / 0.6).astype(np.float32)


@functools.cache
def torchs_epochs(n_ratings, n_factors, batch_size, l2, n_epochs):
    pairs, ratings, weights = problem(n_ratings, n_factors)
    adam = plain_adam(weights, RATE, l2)
    draw_mask = masks()
    return [
        (adam.run_epoch(pairs, ratings, batch_size, draw_mask), adam.weights.copy())
        for _ in range(n_epochs)
    ]


@pytest.mark.parametrize(
    ("n_ratings", "n_factors", "batch_size", "l2", "n_epochs"),
    [
        pytest.param(100, 3, 128, 1e-4, 30, id="step for step"),
        pytest.param(1000, 10, 128, 1e-6, 5, id="a short last batch"),
        pytest.param(60, 300, 7, 1e-5, 2, id="rows wider than a tile"),
        pytest.param(2000, 0, 2, 1e-4, 1, id="biases that decay to rest"),
        pytest.param(1100, 2, 1, 0.0, 2, id="rows that rest and are used again"),
    ],
)
def test_every_epoch_equals_torchs(
    instruction_set, team, n_ratings, n_factors, batch_size, l2, n_epochs
):
    pairs, ratings, weights = problem(n_ratings, n_factors)
    settings = {"n_factors": n_factors, "batch_size": batch_size, "learning_rate": RATE, "l2": l2}
    adam = DenseAdam(pairs, ratings, n_rows=N_ROWS, **settings)
    adam.weights[:] = weights
    draw_mask = masks()
    for mse, expected in torchs_epochs(n_ratings, n_factors, batch_size, l2, n_epochs):
        assert adam.run_epoch(draw_mask, team) == pytest.approx(mse, rel=1e-6)
        np.testing.assert_allclose(adam.weights, expected, rtol=0, atol=ROUNDING)


def test_bias_predicts_as_torch_does_with_rows_for_the_held_out_ids():
    """One batch holds all the rows, so that their order does not matter."""
    reviews = fr.synthetic_reviews(400, 200, 150, words_per_review=1)
    users, items = (
        np.unique(ids, return_inverse=True)[1] for ids in (reviews.users, reviews.items)
    )
    pairs = np.c_[1 + users, 2 + users.max() + items]
    weights = np.full((pairs.max() + 1, 1), 0.1)
    weights[0] = 4
    adam = plain_adam(weights, RATE, 1e-6)
    for _ in range(25):
        adam.run_epoch(pairs[:120], reviews.ratings[:120], 128, np.ones)

    model = fr.Bias.from_paper(epochs=25, patience=None).fit(reviews[:120])
    is_unknown = np.stack(model.locate(reviews), axis=1) < 0
    assert len(np.unique(is_unknown, axis=0)) == 4
    expected = adam.predict(pairs).detach()
    np.testing.assert_allclose(model.predict(reviews, unknown="ignore"), expected, atol=1e-5)


def test_factors_start_xavier_uniform_in_stars(small):
    model = fr.MF.from_paper(epochs=1, learning_rate=1e-12).fit(small[0])
    for factors in model.user_factors_, model.item_factors_:
        bound = (6 / (len(factors) + 1 + 10)) ** 0.5
        assert np.abs(factors).max() == pytest.approx(bound, rel=0.01)
        assert factors.std() == pytest.approx(bound / 3**0.5, rel=0.05)
    assert model.mean_ == pytest.approx(4.2)


def test_mf_finds_planted_factors_and_dropout_holds_it_back():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(80 * 80)[:4000], 80)
    tastes = rng.choice([-1, 1], (2, 80))
    reviews = fr.Reviews.from_arrays(users, items, 3 + tastes[0, users] * tastes[1, items])
    train, validation, test = reviews.split()
    errors = [
        fr.evaluate(fr.MF.from_paper(dropout=dropout).fit(train, validation=validation), test).mse
        for dropout in (0.0, 0.8)
    ]
    assert errors[0] < 0.01
    assert 0.2 < errors[1] < 0.8


def test_threads_that_share_a_windows_legs_change_nothing():
    reviews = fr.synthetic_reviews(6000, 3000, 1000, words_per_review=1)
    one, three = (
        fr.MF.from_paper(epochs=2, patience=None, n_threads=n).fit(reviews) for n in (1, 3)
    )
    np.testing.assert_array_equal(one.user_factors_, three.user_factors_)
    np.testing.assert_array_equal(one.item_biases_, three.item_biases_)


def test_ctrl_c_takes_effect_within_an_epoch(small, monkeypatch):
    """Python sees a signal between two kernel calls, and each window of steps makes new ones."""
    windows = []

    def interrupt_the_third(pool, work, tasks):
        if "DenseAdam" in getattr(work, "__qualname__", ""):
            windows.append(work)
        if len(windows) == 3:
            raise KeyboardInterrupt
        return [work(task) for task in tasks]

    monkeypatch.setattr(ThreadPool, "map", interrupt_the_third)
    model = fr.Bias.from_paper(epochs=1, batch_size=4)
    with pytest.raises(KeyboardInterrupt):
        model.fit(small[0])
    assert not model.__sklearn_is_fitted__()


@each_model
def test_a_start_far_from_the_ratings_is_not_divergence_but_a_wild_rate_is(kind, small):
    train = small[0]
    low = fr.Reviews.from_arrays(train.users, train.items, 1 + train.ratings / 20)
    assert kind.from_paper(epochs=1).fit(low).history_[0].train_mse > 100 * low.ratings.var()
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        kind.from_paper(learning_rate=100).fit(train)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (fr.Bias, "user_l2", 5),
        (fr.Bias, "item_l2", 0),
        (fr.Bias, "solver", "als"),
        (fr.Bias, "l2", None),
        (fr.Bias, "batch_size", 0),
        (fr.MF, "bias_l2", 5),
        (fr.MF, "l2", None),
        (fr.MF, "dropout", 1),
    ],
)
def test_a_setting_that_it_cannot_use_is_refused(kind, name, value, small):
    with pytest.raises(SettingError, match=f"{name} must be"):
        kind.from_paper("sachdeva2020", **{name: value}).fit(small[0])


@each_model
def test_update_is_refused(kind, small):
    with pytest.raises(MissingMethodError, match="needs a refit"):
        kind.from_paper(epochs=1).fit(small[0]).update(small[1])


def test_the_kernel_refuses_what_lies_outside_its_table_or_its_epoch():
    table = AdamTable(4, 2, 0.0)
    table.start_epoch(RATE, 0, 5)
    for start, rows, stops in (0, [4], [1]), (0, [1], [6]), (2, [1], [2]), (0, [1, 2], [2, 3]):
        with pytest.raises(ValueError, match="legs are out of range"):
            table.coast(start, np.int32(rows), np.int32(stops))
    legs = np.int32([0]), np.int32([1])
    with pytest.raises(ValueError, match="pairs are out of range"):
        table.learn(0, *legs, np.int32([[1, 4]]), np.float32([3]), np.float32([1, 1]))
    with pytest.raises(ValueError, match="masks do not fit"):
        table.learn(0, *legs, np.int32([[1, 2]]), np.float32([3]), np.float32([1]))
