"""The neural recipes against plain PyTorch: padded convolutions, dense tables and its own Adam."""

import contextlib
import dataclasses

import numpy as np
import pytest
from helpers import training_of

import fastrev as fr
from fastrev._utils.threads import ThreadPool
from fastrev.models.neural.engine.text_options import PercentileLimits, TextLimits, TextOptions
from fastrev.models.neural.engine.word_vectors import word_vectors
from fastrev.models.recipes.stars import Stars

torch = pytest.importorskip("torch")
F = torch.nn.functional

from plain_path import plain_path  # noqa: E402

from fastrev.models.neural.engine import optimiser  # noqa: E402
from fastrev.models.neural.engine.runtime import computing, seeded  # noqa: E402
from fastrev.models.neural.layers import SparseEmbedding  # noqa: E402
from fastrev.models.neural.reviews4rec import pretraining  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")

REVIEWS = fr.synthetic_reviews(48, 12, 8, words_per_review=6)
STEPS = {"learning_rate": 0.01, "l2": 1e-3, "dropout": 0, "batch_size": 12, "n_factors": 4}
TEXT = {"word_vectors": "random", "word_vector_size": 8}
CNN = TEXT | {"n_filters": 6}
DOCUMENT_LENGTH = 15


@pytest.fixture
def training():
    with ThreadPool(1) as team, computing(team, training=True):
        yield training_of(REVIEWS, team)


def started(model, training):
    trainer = model._trainer(training)
    trainer.initialize()
    return trainer


class Plain:
    """reviews4rec's equations, one pair at a time, from a copy of a trainer's first weights."""

    def __init__(self, trainer, training):
        state = trainer.network.state_dict()
        self.words = state.pop("words.weight").clone()
        self.w = {name: weight.clone().requires_grad_() for name, weight in state.items()}
        self.ids = training.ids
        tokens = {word: 2 + n for n, word in enumerate(trainer.vocabulary)}
        store = REVIEWS.text_column.store
        self.texts = [
            [tokens[word] for word in store.words[store.tokens[start:stop]]]
            for start, stop in zip(*REVIEWS.text_column.bounds(), strict=True)
        ]

    def linear(self, name, x):
        return F.linear(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def perceptron(self, name, x):
        return self.linear(f"{name}.output", self.linear(f"{name}.hidden", x).relu())

    def machine(self, name, x):
        v = self.w[f"{name}.factors"]
        pairs = (torch.outer(x, x) * (v @ v.T)).triu(1).sum()
        return self.w["mu"] + self.linear(f"{name}.linear", x)[0] + pairs

    def cnn(self, name, tokens):
        features = torch.zeros(CNN["n_filters"])
        if tokens:
            filters = self.w[f"{name}.filters"].transpose(1, 2)
            responses = F.conv1d(self.words[tokens].T, filters, self.w[f"{name}.bias"], padding=2)
            features = responses.relu().amax(1)
        return self.linear(f"{name}.output", features)

    def rows(self, side, pair, own_row):
        return [row for row in np.flatnonzero(self.ids[side] == pair[side]) if row != own_row]

    def documents(self, pair, own_row):
        encodings = []
        for side, tower in enumerate(["user_tower", "item_tower"]):
            tokens = [token for row in self.rows(side, pair, own_row) for token in self.texts[row]]
            encodings.append(self.cnn(tower, tokens[:DOCUMENT_LENGTH]))
        return torch.cat(encodings)

    def vector(self, side, id_, table="id_vectors"):
        return self.w[f"{table}.{['users', 'items'][side]}.weight"][id_]

    def biases(self, pair):
        return self.w["mu"] + sum(self.vector(n, pair[n], "biases.values")[0] for n in (0, 1))

    def deepconn(self, pair, own_row):
        return self.machine("head", self.documents(pair, own_row))

    def deepconn_plus(self, pair, own_row):
        return self.biases(pair) + self.perceptron("head", self.documents(pair, own_row))[0]

    def narre(self, pair, own_row):
        product = 1
        for side, name in enumerate(["user", "item"]):
            rows = self.rows(side, pair, own_row)[:3]
            reviews = [self.cnn(f"{name}_tower", self.texts[row][:5]) for row in rows]
            reviews = torch.stack(reviews or [self.cnn(f"{name}_tower", [])])
            others = self.vector(1 - side, list(self.ids[1 - side][rows]) or [-1])
            logits = self.perceptron(f"{name}_attention", torch.cat([reviews, others], 1))
            attended = (logits.softmax(0) * reviews).sum(0)
            product = product * (self.vector(side, pair[side]) + attended)
        return self.biases(pair) + self.perceptron("head", product)[0]

    def imitation(self, pair, own_row):
        return self.perceptron("transform", self.documents(pair, own_row))

    def source(self, pair, z):
        inputs = torch.cat([self.vector(0, pair[0]), self.vector(1, pair[1]), z])
        return self.machine("source_head", inputs)

    def transnets_plus(self, pair, own_row):
        return self.source(pair, self.imitation(pair, own_row))

    def loss(self, name, row, stars):
        pair = self.ids[0][row], self.ids[1][row]
        if name != "transnets_plus":
            return (getattr(self, name)(pair, row) - stars) ** 2
        x = self.cnn("target_tower", self.texts[row][:DOCUMENT_LENGTH])
        z = self.imitation(pair, row)
        target = (self.machine("target_head", x) - stars) ** 2
        source = (self.source(pair, z.detach()) - stars) ** 2
        return target + (z - x.detach()).square().sum() + source


DOCUMENTS = CNN | {"document_length": DOCUMENT_LENGTH}
CASES = {
    "deepconn": (fr.DeepCoNN, DOCUMENTS),
    "deepconn_plus": (fr.DeepCoNNPlus, DOCUMENTS),
    "transnets_plus": (fr.TransNetsPlus, DOCUMENTS),
    "narre": (fr.NARRE, CNN | {"n_reviews": 3, "review_length": 5}),
}


@pytest.mark.parametrize("name", list(CASES))
def test_two_epochs_equal_dense_adam_on_the_same_batches(training, name):
    kind, settings = CASES[name]
    trainer = started(kind.from_paper(**STEPS, **settings), training)
    plain = Plain(trainer, training)
    adam = torch.optim.Adam(plain.w.values(), STEPS["learning_rate"], weight_decay=STEPS["l2"])
    batches = training.rng("batches").permutation(len(REVIEWS)).reshape(-1, STEPS["batch_size"])
    for epoch in range(2):
        _, weights = trainer.run_epoch(epoch, 2)
        for rows in batches:
            adam.zero_grad()
            losses = [plain.loss(name, row, REVIEWS.ratings[row]) for row in rows]
            torch.stack(losses).mean().backward()
            adam.step()

    pairs = [(0, 0), (3, 5), (7, 2), (-1, 1), (4, -1), (-1, -1)]
    stars = Stars.of(training)
    ours = stars.mean + stars.deviation * weights.score(*np.array(pairs, np.int32).T)
    theirs = [getattr(plain, name)(pair, None).item() for pair in pairs]
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("path", [contextlib.nullcontext, plain_path])
def test_rows_that_no_batch_uses_move_as_in_torchs_adam(instruction_set, team, path):
    with path(), computing(team, training=True), seeded(0, torch.device("cpu")):
        weight = torch.randn(40_001, 3)  # more than one thread's run
        weight[0] = 0
        table = SparseEmbedding(weight.clone())
        ours = optimiser.Adam(table, learning_rate=0.1, l2=0.01, max_norm=1, every_row=True)
        theirs = torch.optim.Adam([weight.requires_grad_()], 0.1, weight_decay=0.01)
        for rows in torch.tensor([[1, 1, 40_000], [2, 3, 4], [1, 5, 5]]):
            table(rows).square().sum().backward()
            ours.step()
            theirs.zero_grad()
            weight[rows].square().sum().backward()
            torch.nn.utils.clip_grad_norm_(weight, 1)
            theirs.step()
    torch.testing.assert_close(table.weight, weight.detach())


def test_the_first_weights_are_reviews4recs(training):
    network = started(fr.NARRE.from_paper(word_vectors="random"), training).network
    convolution = torch.nn.init.xavier_uniform_(torch.nn.Conv2d(1, 100, (3, 64)).weight)
    words = torch.nn.init.xavier_uniform_(network.words.weight[2:].clone())
    linear = torch.nn.init.xavier_uniform_(torch.empty(10, 100))
    for ours, theirs in (
        (network.user_tower.filters, convolution),
        (network.words.weight, words),
        (network.item_tower.output.weight, linear),
    ):
        assert ours.abs().max().item() == pytest.approx(theirs.abs().max().item(), rel=0.02)
    assert network.mu == 4
    assert (network.biases.values.users.weight == 0.1).all()
    assert not network.biases.row_penalties.users.weight.any()


def test_neumf_starts_from_its_two_trained_branches(monkeypatch):
    joins = []
    join = pretraining.join_branches

    def watched_join(network, gmf, mlp):
        join(network, gmf, mlp)
        ids = torch.arange(5), torch.arange(5)

        def scores(part):
            vectors = [part.id_vectors[side].weight[ids[side]] for side in (0, 1)]
            return part.eval().rate(*vectors) - part.output.bias

        torch.testing.assert_close(scores(network), scores(gmf) + scores(mlp))
        joins.append(network.biases.of_side(0).clone())

    monkeypatch.setattr(pretraining, "join_branches", watched_join)
    model = fr.NeuMF.from_paper(epochs=2, batch_size=None).fit(REVIEWS)
    assert len(model.history_) == 2
    # In each branch, Adam's two steps have moved a bias by at most twice the rate.
    [biases] = joins
    assert 0.003 < (biases - 0.1).abs().max() < 0.0041


def test_mpcn_has_the_same_gradients_on_packed_words_as_on_padded_ones(training):
    trainer = started(fr.MPCN.from_paper(**TEXT, n_pointers=2), training)
    network = trainer.network
    torch.nn.init.normal_(network.head.linear.weight)
    padded = [dataclasses.replace(corpus, is_measured=False) for corpus in trainer.corpora]
    results = []
    for corpora in trainer.corpora, padded:
        network.zero_grad()
        with seeded(0, torch.device("cpu")):
            network(corpora, trainer.batch(torch.arange(20)).queries).square().mean().backward()
        rows, sums = network.words.summed(network.words.take_gradients())
        gradients = [weight.grad for weight in network.parameters() if weight.requires_grad]
        results.append([sums[rows > 0], *gradients])
    assert network.review_keys[0].weight.grad.any()
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-4)


def test_transnets_drops_units_before_it_takes_the_distance(training):
    model = fr.TransNets.from_paper(**CNN, n_factors=50, dropout=0.5)
    trainer = started(model, training)
    inputs = []
    for machine in trainer.network.target_head, trainer.network.source_head:
        machine.register_forward_hook(lambda _, given, scores: inputs.append((given[0], scores)))
    batch = trainer.batch(torch.arange(48))
    with seeded(0, torch.device("cpu")):
        losses = trainer.network.losses(trainer.corpora, batch)
    (x, target_scores), (z, _) = inputs
    assert (x == 0).float().mean() == pytest.approx(0.75, abs=0.04)
    assert (z == 0).float().mean() == pytest.approx(0.5, abs=0.04)
    distance = losses.total - losses.mse - F.mse_loss(target_scores, batch.ratings)
    torch.testing.assert_close(distance, (z - x).square().sum(1).mean())


def test_the_limits_cover_98_percent_of_the_reviews_and_ids_that_have_text():
    lengths = np.r_[np.arange(1, 101), np.zeros(900, np.int64)]
    ids = np.r_[np.zeros(51), np.arange(1, 50), np.full(900, 50)].astype(np.int32)
    assert PercentileLimits(None, None).measured(lengths, ids) == TextLimits(98, 1)
    assert PercentileLimits(None, 7).measured(lengths * 1000, ids) == TextLimits(10_000, 7)


@pytest.mark.parametrize("kind", [fr.NARRE, fr.MPCN])
def test_each_sides_limits_and_the_unknown_id_outlast_a_file_and_a_fold_in(kind, tmp_path):
    model = kind.from_paper(**TEXT, epochs=1).fit(REVIEWS)
    most = [np.unique(ids, return_counts=True)[1].max() for ids in (REVIEWS.users, REVIEWS.items)]
    assert most[0] != most[1]
    pairs = [("stranger", REVIEWS.items[0]), (REVIEWS.users[0], REVIEWS.items[1])]
    expected = model.predict(pairs)

    model.fold_in(fr.Reviews.from_arrays(["new"], [REVIEWS.items[2]], [5], texts=["fine " * 99]))
    model.save(tmp_path / "model.fastrev")
    loaded = fr.load(tmp_path / "model.fastrev")
    assert [corpus.limits.n_reviews for corpus in loaded.fitted_.weights.corpora] == most
    np.testing.assert_allclose(loaded.predict(pairs), expected, atol=1e-6)


def test_plain_word2vec_has_gensims_own_settings_and_a_place_of_its_own_in_the_cache():
    gensim = pytest.importorskip("gensim.models")
    word_vectors(REVIEWS, TextOptions(), seed=0)
    vocabulary, ours = word_vectors(REVIEWS, TextOptions(plain_vectors=True), seed=0)
    store = REVIEWS.text_column.store
    bounds = zip(*REVIEWS.text_column.bounds(), strict=True)
    sentences = [store.words[store.tokens[start:stop]].tolist() for start, stop in bounds]
    theirs = gensim.Word2Vec(vector_size=64, min_count=1, workers=1, seed=0)
    theirs.build_vocab_from_freq(
        dict(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True))
    )
    theirs.train(sentences, total_words=int(vocabulary.counts.sum()), epochs=5)
    np.testing.assert_array_equal(ours, theirs.wv[vocabulary.words.tolist()])
