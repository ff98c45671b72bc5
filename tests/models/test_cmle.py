"""CMLE's levels, its ablations and the vectors that it exposes, on planted words."""

import copy
import itertools
import tracemalloc

import numpy as np
import pytest
from helpers import mse, numeric_gradient, rebuilt
from plain_spans import spans_of
from quick_models import quick

import fastrev as fr
from fastrev.core.training import ITEMS, USERS
from fastrev.data.synthetic import ASPECTS
from fastrev.data.text.stop_words import is_stop_word
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.cmle.ablations import review_topics, reviews_tied_to_factors
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax
from fastrev.models.words.level import WordLevel
from fastrev.models.words.shards import WordShards

ASPECT_OF = {word: aspect for aspect, words in ASPECTS.items() for word in words.split()}


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews()


@pytest.fixture(scope="module")
def model(reviews):
    return fr.CMLE().fit(reviews)


def reloaded(model, folder):
    model.save(folder / "model")
    return fr.load(folder / "model")


def aspects_in(text):
    return [ASPECT_OF[word] for word in text.split() if word in ASPECT_OF]


def unit_rows(vectors):
    centred = vectors - vectors.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


# The levels.


def test_cmle_without_alpha_is_mf(small):
    train, validation, test = small
    cmle = fr.CMLE(alpha=0).fit(train, validation=validation)
    mf = fr.MF().fit(train, validation=validation)
    np.testing.assert_array_equal(cmle.predict(test), mf.predict(test))


def test_merged_shards_learn_as_well_as_one_serial_run(reviews, team):
    vocabulary = Vocabulary.of(reviews.text_column, 1000)
    shares = [
        [aspects_in(text).count(aspect) / len(text) for aspect in ASPECTS] for text in reviews.texts
    ]

    def unexplained(n_shards):
        level = WordLevel(
            vocabulary.spans(reviews.text_column),
            vocabulary.counts,
            np.random.default_rng(0),
            n_factors=16,
            window=5,
            negatives=5,
            subsample=None,
        )
        level.initialize()
        shards = WordShards(level, n_shards)
        for start, stop in itertools.pairwise(np.linspace(0, 1, 7)):
            shards.run_epoch(0.1, start, stop, team)
        features = np.c_[level.reviews, np.ones(len(reviews))]
        _, squared_errors, *_ = np.linalg.lstsq(features, shares)
        return squared_errors.sum()

    assert max(unexplained(2), unexplained(8)) < 1.1 * unexplained(1)


@pytest.mark.parametrize("hold_reviews", [False, True])
def test_rows_without_text_cost_little_where_they_are_nearly_all(hold_reviews):
    n_rows = 20_000
    spans = spans_of([np.arange(30) % 7] * 10 + [np.arange(0)] * (n_rows - 10), 7)
    settings = {"n_factors": 8, "window": 20, "negatives": 5, "subsample": None}
    rng = np.random.default_rng(0)
    level = WordLevel(spans, np.ones(7, np.int64), rng, hold_reviews=hold_reviews, **settings)
    level.initialize()
    before = level.reviews.copy()

    tracemalloc.start()
    level.learn(np.arange(n_rows), level.inputs, level.outputs, rate=0.1, seed=0)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 50 * n_rows
    assert (level.reviews[:10] != before[:10]).any(axis=1).all()
    np.testing.assert_array_equal(level.reviews[10:], 0 if hold_reviews else before[10:])


# Words for people.


@pytest.mark.parametrize("side", ["user", "item"])
def test_the_nearest_words_are_the_aspect_written_about(side, model, reviews):
    ids = getattr(reviews, f"{side}s")
    hits = []
    for raw_id in ids[:60]:
        written = aspects_in(" ".join(reviews.texts[ids == raw_id]))
        main_aspect = max(ASPECTS, key=written.count)
        nearest = model.nearest_words(**{side: raw_id}, n=3)
        hits += [ASPECT_OF.get(word) == main_aspect for word in nearest]
    assert np.mean(hits) > 0.75
    with pytest.raises(fr.DataError, match="not in the training data"):
        model.nearest_words(**{side: "nobody"})


def test_the_nearest_words_are_ranked_by_output_vectors_without_stop_words(model):
    words = model.vocabulary_
    assert is_stop_word(words).any()
    cosines = unit_rows(model.output_word_vectors_) @ unit_rows(model.item_factors_)[0]
    ranked = words[np.argsort(-cosines)]
    expected = list(ranked[~is_stop_word(ranked)])

    item = model.item_ids_[0]
    listed = model.nearest_words(item=item, n=len(words))
    assert sorted(listed) == sorted(expected)
    assert listed[:10] == expected[:10]
    assert model.explain(model.user_ids_[0], item).evidence[1].text.split() == expected[:10]


def test_a_text_of_stop_words_alone_gives_no_evidence(small):
    train = rebuilt(small[0], texts=["it is what it is"] * len(small[0]))
    assert quick("cmle").fit(train).explain(train.users[0], train.items[0]).evidence == []


# The vectors.


def test_a_review_vector_predicts_its_own_words_user_and_item(model, reviews):
    """The logits of Eq. 6 and Eq. 8 favour what belongs to the review, row by row."""
    w_d = model.review_vectors_
    assert w_d.shape == (len(reviews), 40)
    w_d -= w_d.mean(axis=0)
    e_hat = dict(zip(model.vocabulary_, model.output_word_vectors_, strict=True))
    mean_e_hat = [np.mean([e_hat[w] for w in fr.tokenize(text)], axis=0) for text in reviews.texts]
    users, items = model.locate(reviews)
    for own in np.array(mean_e_hat), model.user_factors_[users], model.item_factors_[items]:
        own_logits = np.sum(w_d * own, axis=1)
        others_logits = np.sum(w_d * np.roll(own, len(own) // 2, axis=0), axis=1)
        assert np.mean(own_logits > others_logits) > 0.7


def test_the_review_vectors_come_from_the_kept_epoch(small):
    train, validation, _ = small
    contrary = rebuilt(validation, ratings=6 - validation.ratings)

    def fit(patience):
        return fr.CMLE(epochs=12, patience=patience).fit(train, validation=contrary)

    stopped_early = fit(patience=2)
    run_to_the_end = fit(patience=None)
    assert stopped_early.best_epoch_ == run_to_the_end.best_epoch_
    assert len(stopped_early.history_) < len(run_to_the_end.history_)
    np.testing.assert_array_equal(stopped_early.review_vectors_, run_to_the_end.review_vectors_)


def test_the_word_vectors_are_copies_that_outlast_loading_and_folding_in(model, reviews, tmp_path):
    newcomers = rebuilt(reviews[:20], users=["new"] * 20)
    for other in reloaded(model, tmp_path), copy.copy(model).fold_in(newcomers):
        for name in "vocabulary_", "word_vectors_", "output_word_vectors_":
            np.testing.assert_array_equal(getattr(other, name), getattr(model, name))
            assert not np.shares_memory(getattr(other, name), getattr(other, name))


def test_the_word_vectors_are_those_that_gensim_gets(model):
    pytest.importorskip("gensim")
    keyed = model.keyed_vectors()
    np.testing.assert_array_equal(keyed[list(model.vocabulary_)], model.word_vectors_)


def test_folding_in_shares_the_table_of_review_vectors(model, reviews):
    folded = copy.copy(model).fold_in(rebuilt(reviews[:20], users=["new"] * 20))
    assert folded.fitted_.weights.review_vectors is model.fitted_.weights.review_vectors
    assert not np.shares_memory(folded.review_vectors_, folded.review_vectors_)


def test_a_loaded_model_has_no_review_vectors_but_infers_them(model, reviews, tmp_path):
    loaded = reloaded(model, tmp_path)
    assert not hasattr(loaded, "review_vectors_")
    with pytest.raises(AttributeError, match=r"infer_review_vectors\(reviews\)"):
        _ = loaded.review_vectors_

    some = reviews[:200]
    inferred = loaded.infer_review_vectors(some)
    cosines = unit_rows(inferred) @ unit_rows(model.review_vectors_[:200]).T
    assert np.mean(cosines.argmax(axis=1) == np.arange(200)) > 0.9
    np.testing.assert_array_equal(loaded.word_vectors_, model.word_vectors_)
    np.testing.assert_array_equal(model.infer_review_vectors(list(some.texts)), inferred)


def test_inference_keeps_to_the_settings_of_the_fit(model):
    changed = copy.copy(model).set_params(n_factors=3, window=1)
    texts = ["loud bass"]
    np.testing.assert_array_equal(
        changed.infer_review_vectors(texts), model.infer_review_vectors(texts)
    )


def test_inference_takes_texts_without_known_words_and_refuses_what_is_no_text(model, small):
    assert model.infer_review_vectors([]).shape == (0, 40)
    assert np.abs(model.infer_review_vectors(["", "zzz"])).max() <= 0.5 / 40
    with pytest.raises(fr.DataError, match="no text column"):
        model.infer_review_vectors(fr.Reviews.from_arrays([1], [2], [3]))
    with pytest.raises(fr.DataError):
        model.infer_review_vectors("one text")
    with pytest.raises(fr.SettingError, match="learns no word vectors"):
        quick("cmle-random_w").fit(small[0]).infer_review_vectors(["loud bass"])


# The ablations.


def test_the_ablations_learn_from_text_only_where_they_read_it(reviews):
    train, _, test = reviews.split()

    def fit(rows, **settings):
        return quick("cmle", epochs=20, **settings).fit(rows)

    predictions = {}
    for variant in "random_d", "random_w":
        predictions[variant] = fit(train, variant=variant).predict(test)
        from_shuffled = fit(train.shuffle_texts(), variant=variant).predict(test)
        np.testing.assert_array_equal(predictions[variant], from_shuffled)
    assert (predictions["random_d"] != predictions["random_w"]).any()

    baseline = mse(fr.MF().fit(train), test)
    for settings in (
        {"sampling": "nce"},
        {"variant": "equivalence", "alpha": 1},
        {"variant": "lda", "alpha": 0.3},  # last, since it skips without gensim
    ):
        assert mse(fit(train, **settings), test) < 0.99 * baseline


def test_prepare_fits_the_topics_that_the_lda_ablation_starts_from(small, monkeypatch):
    gensim = pytest.importorskip("gensim")
    train = small[0][:300]
    model = quick("cmle-lda", n_factors=4, alpha=0)
    model.prepare(train)
    monkeypatch.delattr(gensim.models, "LdaModel")
    topics = review_topics(train, vocabulary_size=model.vocabulary_size, n_topics=4, seed=0)
    np.testing.assert_array_equal(model.fit(train).review_vectors_, topics)


def test_equivalence_gives_the_softmax_of_the_factors_as_review_vectors(small):
    train = small[0]
    model = quick("cmle-equivalence").fit(train)
    model.fold_in(rebuilt(train[:20], users=["new"] * 20))
    users, items = model.locate(train)
    logits = (model.user_factors_[users] + model.item_factors_[items]) / train.ratings.std() ** 0.5
    np.testing.assert_allclose(model.review_vectors_, softmax(logits), atol=1e-6)


def test_equivalence_passes_the_reviews_steps_through_the_softmax():
    rng = np.random.default_rng(0)
    w_u = rng.normal(size=(2, 4))
    w_v = rng.normal(size=(3, 4))
    steps = rng.normal(size=(5, 4))
    users = np.int32([0, 0, 1, 1, 1])
    items = np.int32([0, 1, 0, 1, 2])
    alpha = 0.3
    weights = Factors.zeros((2, 3), 4)
    weights.factors(USERS)[:] = w_u
    weights.factors(ITEMS)[:] = w_v

    def w_d():
        return softmax(w_u[users] + w_v[items])

    table = np.zeros((5, 4), np.float32)
    with reviews_tied_to_factors(table, weights, (users, items), alpha):
        np.testing.assert_allclose(table, w_d(), atol=1e-6)
        table[:] = steps
    for side, start in (USERS, w_u), (ITEMS, w_v):
        gradient = numeric_gradient(lambda: (w_d() * steps).sum(), start)
        np.testing.assert_allclose(weights.factors(side), start + alpha * gradient, atol=1e-5)


def test_a_large_table_of_review_vectors_is_kept_only_where_that_needs_no_copy(small, monkeypatch):
    train, validation, test = small
    usual = fr.CMLE(epochs=2).fit(train, validation=validation)
    monkeypatch.setattr("fastrev.models.cmle.weights.LARGEST_SNAPSHOT_BYTES", 1000)
    model = fr.CMLE(epochs=2).fit(train, validation=validation)
    assert np.array_equal(model.predict(test), usual.predict(test))
    with pytest.raises(fr.NotFittedError, match="fit again without validation rows"):
        _ = model.review_vectors_
    assert fr.CMLE(epochs=2).fit(train).review_vectors_.shape == (len(train), 40)


def test_nearest_words_leave_out_words_that_hardly_occur(small):
    train = small[0]
    rng = np.random.default_rng(0)
    common = [" ".join(f"common{n}" for n in rng.integers(500, size=20)) for _ in train.texts]
    texts = [f"{text} {common[row]} typo{row}" for row, text in enumerate(train.texts)]
    reviews = fr.Reviews.from_arrays(train.users, train.items, train.ratings, texts)
    model = fr.CMLE(epochs=2).fit(reviews)
    assert "typo0" in model.vocabulary_
    listed = model.nearest_words(item=train.items[0], n=10_000)
    assert len(listed) > 450
    assert not [word for word in listed if word.startswith("typo")]
