"""A user's own module, from `fit` to a model file."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from helpers import mse, rebuilt

import fastrev as fr
from fastrev.core import model_file
from fastrev.core.registry import MODELS
from fastrev.models.neural import TextLimits, TextOptions

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from fastrev.models.neural.engine.network import Network  # noqa: E402
from fastrev.models.neural.layers import IdEmbeddings, SparseEmbedding, TextCNN, embed  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")
model_class = dataclasses.dataclass(kw_only=True, eq=False)


class IdModule(nn.Module):
    """Only PyTorch's own layers, with their default weights."""

    def __init__(self, n_users, n_items, width, dropout):
        super().__init__()
        self.users = nn.Embedding(n_users, width)
        self.items = nn.Embedding(n_items, width, sparse=True)
        self.head = nn.Sequential(
            nn.Linear(2 * width, 32),
            nn.BatchNorm1d(32),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(32, 1),
        )

    def forward(self, users, items):
        return self.head(torch.cat([self.users(users), self.items(items)], 1))


@model_class
class OfIds(fr.TorchModel):
    dropout: float = 0.1
    learning_rate: float = 0.02

    def build_network(self, n_users, n_items, word_vectors):
        return IdModule(n_users, n_items, self.n_factors, self.dropout)


class TextModule(nn.Module):
    """fastrev's CNN for the item's text, and a frozen `nn.Embedding` for the user's."""

    def __init__(self, word_vectors, width):
        super().__init__()
        depth = word_vectors.shape[1]
        self.frozen_words = nn.Embedding.from_pretrained(word_vectors.clone())
        self.user_layer = nn.Linear(depth, width)
        self.words = SparseEmbedding(word_vectors)
        self.item_cnn = TextCNN(depth, 16, width)
        self.head = nn.Sequential(nn.Linear(2 * width, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, users, items, user_texts, item_texts):
        user = self.user_layer(self.frozen_words(user_texts.padded()).mean(1))
        item = self.item_cnn(embed(self.words, item_texts))
        return self.head(torch.cat([user, item], 1)).squeeze()


@model_class
class OfText(fr.TorchModel):
    needs_text = True
    learning_rate: float = 0.02

    def text_options(self):
        return TextOptions(word_vectors="random", word_vector_size=16, limits=TextLimits(12))

    def build_network(self, n_users, n_items, word_vectors):
        return TextModule(word_vectors, self.n_factors)


class TwoTowers(Network):
    def __init__(self, sizes, word_vectors, width):
        super().__init__(sizes, word_vectors)
        self.cnn = TextCNN(self.words.width, 16, width)
        self.id_vectors = IdEmbeddings.normal(sizes, width)

    def encode(self, side, corpora, query):
        text = self.cnn(embed(self.words, corpora[side].documents(query)))
        return text + self.id_vectors[side](query.ids)

    def rate(self, users, items):
        return (users * items).sum(1)


@model_class
class OfTowers(OfText):
    learning_rate: float = 0.005

    def build_network(self, n_users, n_items, word_vectors):
        return TwoTowers((n_users, n_items), word_vectors, self.n_factors)


def planted(n_users=60, n_items=40):
    """Even users like even items and odd ones odd items, so biases explain nothing.

    The words of a review tell whether its user and its item are even. The model number keeps a
    user's reviews from being twins.
    """
    users, items = np.divmod(np.arange(n_users * n_items), n_items)
    noise = np.random.default_rng(0).normal(0, 0.2, len(users))
    ratings = np.where(users % 2 == items % 2, 4.5, 1.5) + noise
    texts = [
        f"{['rock', 'jazz'][user % 2]} on this {['guitar', 'trumpet'][item % 2]} model{item}"
        for user, item in zip(users, items, strict=True)
    ]
    return fr.Reviews.from_arrays(users, items, ratings, texts)


TRAIN, VALIDATION, TEST = planted().split()
_LARGER = planted(n_users=64, n_items=44)
_IS_NEW = (_LARGER.users.astype(int) >= 60) | (_LARGER.items.astype(int) >= 40)
NEWCOMERS = _LARGER[_IS_NEW]


@pytest.fixture(params=[OfIds, OfText, OfTowers], scope="module")
def fitted(request):
    return request.param(clip=False).fit(TRAIN, validation=VALIDATION)


@pytest.fixture(params=[OfIds, OfText], scope="module")
def plain(request):
    return request.param(epochs=2, clip=False).fit(TRAIN)


@pytest.fixture
def _registered(monkeypatch):
    for kind in OfIds, OfText, OfTowers:
        monkeypatch.setitem(MODELS, kind.name(), None)  # so that the name is taken out again
        fr.register(kind)


def test_it_learns_what_biases_cannot_and_recommends_by_it(fitted):
    assert mse(fitted, TEST) < 0.1 * mse(fr.Bias().fit(TRAIN), TEST)
    assert mse(fitted, VALIDATION) == pytest.approx(
        min(epoch.validation_mse for epoch in fitted.history_)
    )
    for user, items in enumerate(fitted.recommend(range(6), 10, exclude_seen=False)):
        assert {int(item) % 2 for item in items} == {user % 2}
    assert len(fitted.similar_items("0", 3)[0]) == 3


@pytest.mark.usefixtures("_registered")
def test_a_loaded_model_has_the_same_state_and_bits_before_and_after_fold_in(fitted, tmp_path):
    for model in fitted, copy.copy(fitted).fold_in(NEWCOMERS):
        model.save(tmp_path / "model")
        for other in fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            np.testing.assert_array_equal(other.predict(_LARGER), model.predict(_LARGER))
            assert other.explain("1", "2") == model.explain("1", "2")
            torch.testing.assert_close(
                other.network_.state_dict(), model.network_.state_dict(), rtol=0, atol=0
            )


def test_a_seed_repeats_a_fit_and_leaves_torchs_generator_alone(plain):
    state = torch.get_rng_state()
    again = copy.copy(plain).fit(TRAIN)
    np.testing.assert_array_equal(again.predict(TEST), plain.predict(TEST))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.usefixtures("_registered")
def test_integer_buffers_are_saved(tmp_path):
    OfIds(epochs=2, batch_size=len(TRAIN) // 3).fit(TRAIN).save(tmp_path / "model")
    n_batches = fr.load(tmp_path / "model").network_.head[1].num_batches_tracked
    assert (n_batches.dtype, int(n_batches)) == (torch.int64, 6)


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("sizes", [[60, 41], [59, 40], [0, 40], [60.0, 40.0], [60]])
def test_a_file_with_wrong_sizes_for_its_module_is_refused(sizes, tmp_path):
    OfIds(epochs=1).fit(TRAIN).save(tmp_path / "model")
    header, stored = model_file.read(tmp_path / "model")
    entries = stored._arrays | {"weights.network.module_sizes": sizes}
    model_file.write(tmp_path / "model", header, entries)
    with pytest.raises(fr.ModelFileError, match="inconsistent"):
        fr.load(tmp_path / "model")


def test_a_last_batch_of_one_row_joins_the_one_before():
    model = OfIds(epochs=1, batch_size=10).fit(TRAIN[:21])
    assert model.network_.head[1].num_batches_tracked == 2
    assert model.predict(TRAIN[:1]).shape == (1,)


def test_a_plain_module_leaves_unknown_and_folded_in_ids_to_the_biases(plain):
    pairs = [("nobody", "3"), ("3", "nothing"), ("nobody", "nothing")]
    bias = fr.Bias(clip=False).fit(TRAIN)
    np.testing.assert_allclose(plain.predict(pairs), bias.predict(pairs), atol=1e-3)

    fan = fr.Reviews.from_arrays(["fan"] * 20, range(20), [5] * 20)
    grown = copy.copy(plain).fold_in(fan)
    np.testing.assert_array_equal(grown.predict(TEST), plain.predict(TEST))
    assert grown.predict([("fan", "3")]) > plain.predict([("fan", "3")])
    assert list(grown.explain("fan", "3").terms) == ["mean", "user bias", "item bias"]
    assert list(grown.explain("3", "3").terms) == ["mean", "network"]
    for pair in [("fan", "3"), ("3", "3"), *pairs]:
        explanation = grown.explain(*pair)
        assert sum(explanation.terms.values()) == pytest.approx(explanation.prediction, abs=1e-5)
    assert not hasattr(plain, "user_encodings_")


def test_a_network_folds_in_new_ids_from_their_text():
    model = OfTowers().fit(TRAIN)
    with_text = copy.copy(model).fold_in(NEWCOMERS)
    without_text = copy.copy(model).fold_in(rebuilt(NEWCOMERS, texts=None))
    assert mse(with_text, NEWCOMERS) < 0.5 * mse(without_text, NEWCOMERS)
    assert mse(with_text, NEWCOMERS) < 0.2 * mse(model, NEWCOMERS)
    assert with_text.user_encodings_.shape == (64, 10)


def test_frozen_weights_stay_and_trainable_word_vectors_move():
    model = OfText(epochs=1, l2=0.01).fit(TRAIN)
    module = model.network_
    np.testing.assert_array_equal(module.frozen_words.weight[2:], model.word_vectors_)
    assert (module.words.weight[2:].numpy() != model.word_vectors_).any(axis=1).all()


def test_a_module_can_ask_for_single_reviews():
    shapes = set()

    class Reader(nn.Linear):
        def forward(self, users, items, user_texts, item_texts):
            shapes.add(user_texts.padded().view(len(users), 3, -1).shape[1:])
            return self.bias.expand(len(users))

    class OfReviews(OfText):
        def text_options(self):
            return TextOptions(word_vectors="random", limits=TextLimits(7, n_reviews=3))

        def build_network(self, n_users, n_items, word_vectors):
            return Reader(1, 1)

    OfReviews(epochs=1).fit(TRAIN).predict(TEST)
    assert shapes == {(3, 7)}


def model_of(build):
    class Mine(fr.TorchModel):
        def build_network(self, n_users, n_items, word_vectors):
            return build(n_users, n_items)

    return Mine


class Product(nn.Module):
    def __init__(self, n_users, n_items):
        super().__init__()
        self.users = nn.Embedding(n_users, 10)
        self.items = nn.Embedding(n_items, 10)

    def forward(self, users, items):
        return (self.users(users) * self.items(items)).sum(1)


def test_a_poor_start_is_no_divergence_but_overflow_is():
    model = model_of(Product)(learning_rate=0.05).fit(TRAIN)
    assert model.history_[0].train_mse > 3 * TRAIN.ratings.var()
    assert mse(model, TEST) < 0.2 * TEST.ratings.var()
    with pytest.raises(fr.DivergenceError):
        model.set_params(learning_rate=1e20).fit(TRAIN)


def test_misuse_names_the_cause():
    class Wide(Product):
        def forward(self, users, items):
            return self.users(users)

    for model, cause in [
        (fr.TorchModel(), "no build_network method"),
        (model_of(lambda *_: None)(), "must return an nn.Module, not NoneType"),
        (model_of(Wide)(), r"Wide.forward must return one score .* \(128, 10\)"),
    ]:
        with pytest.raises(fr.FastrevError, match=cause):
            model.fit(TRAIN)
    with pytest.raises(fr.DataError, match="needs review text"):
        OfText().fit(rebuilt(TRAIN, texts=None))


def test_a_module_may_give_its_scores_in_float64(small):
    class Doubled(TextModule):
        def forward(self, *pair):
            return super().forward(*pair).double()

    @model_class
    class InFloat64(OfText):
        def build_network(self, n_users, n_items, word_vectors):
            return Doubled(word_vectors, self.n_factors)

    found, expected = (
        kind(epochs=1).fit(small[0]).predict(small[2]) for kind in (InFloat64, OfText)
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)
