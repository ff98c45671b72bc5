"""MPCN's kernels beside its plain PyTorch form, with the same random draws."""

import copy
import functools

import numpy as np
import pytest
from helpers import training_of

import fastrev as fr
from fastrev._kernels.models.mpcn_layers import Weights
from fastrev._kernels.models.mpcn_scoring import Owners, gate_reviews
from fastrev._kernels.models.mpcn_text import PairReviews
from fastrev._kernels.models.mpcn_training import Step
from fastrev._utils.threads import ThreadPool

torch = pytest.importorskip("torch")

from fastrev.models.neural.engine.runtime import CPU, computing, seeded  # noqa: E402
from fastrev.models.neural.networks.mpcn import MPCNNetwork  # noqa: E402

MODELS = {
    "default": fr.MPCN(),
    "narrow": fr.MPCN(n_factors=5, word_vector_size=3, n_pointers=3, n_reviews=3, dropout=0),
    "whole vectors": fr.MPCN(n_factors=16, word_vector_size=72, train_word_vectors=False),
    "one word": fr.MPCN(n_factors=9, n_reviews=1, review_length=1),
    "recipe": fr.MPCN.from_paper(n_pointers=2),
}
each_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def started(name):
    """A trainer on uneven ids and texts, with weights at which every path has a gradient."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{x}" for x in rng.zipf(1.3, n) % 300) for n in rng.integers(0, 80, 300)]
    ids = rng.zipf(1.4, (2, 300)) % 60
    reviews = fr.Reviews.from_arrays(*ids, rng.integers(1, 6, 300), texts)
    with ThreadPool(1) as team:
        trainer = MODELS[name]._trainer(training_of(reviews, team))
        trainer.initialize()
    with seeded(0, CPU):
        torch.nn.init.normal_(trainer.network.words.weight[1:], std=0.1)
        torch.nn.init.normal_(trainer.network.head.linear.weight)
    return trainer


def fused_and_plain(name):
    fused, plain = (copy.deepcopy(started(name).network) for _ in range(2))
    plain.__class__ = MPCNNetwork
    return fused, plain


def loss_and_gradients(network, trainer, n_threads):
    batch = trainer.batch(torch.arange(61))
    batch.ratings.requires_grad_()
    for side, query in enumerate(batch.queries):  # unknown users, items, and both
        query.ids[side :: 7 + side] = -1
        query.excluded[side :: 7 + side] = 0
    network.train().zero_grad()
    with ThreadPool(n_threads) as team, computing(team, training=True), seeded(1, CPU):
        loss = network.losses(trainer.corpora, batch).total
        (3 * loss).backward()
    results = {name: x.grad for name, x in network.named_parameters() if x.requires_grad}
    results["words"] = torch.zeros_like(network.words.weight)
    if lookups := network.words.take_gradients():
        results["words"].index_add_(0, *network.words.summed(lookups))
    return results | {"loss": loss.detach(), "ratings": batch.ratings.grad}


@each_model
def test_the_loss_and_every_gradient_equal_autograds(instruction_set, name):
    fused, plain = fused_and_plain(name)
    ours = loss_and_gradients(fused, started(name), 1)
    theirs = loss_and_gradients(plain, started(name), 1)
    assert theirs["words"].any() == MODELS[name].train_word_vectors
    assert theirs["review_keys.0.weight"].any() == (name != "one word")
    for key, wanted in theirs.items():
        tolerance = 1e-4 * float(wanted.abs().max())
        torch.testing.assert_close(ours[key], wanted, atol=tolerance, rtol=0, msg=key)
    torch.testing.assert_close(loss_and_gradients(fused, started(name), 3), ours, atol=0, rtol=0)


@each_model
def test_encodings_pointers_and_scores_equal_the_plain_forms(instruction_set, team, name):
    fused, plain = (network.eval() for network in fused_and_plain(name))
    corpora = started(name).corpora
    users, items = (torch.arange(-1, size) for size in fused.sizes)
    ids = torch.cartesian_prod(users[::4], items).unbind(1)
    with computing(team):
        encodings = fused.encode_sides(corpora)
        torch.testing.assert_close(encodings, plain.encode_sides(corpora))
        chosen = [network.pointed_reviews(corpora, encodings, ids) for network in (fused, plain)]
        assert torch.equal(*chosen)
        scores = fused.rate_ids(corpora, encodings, ids)
        wanted = plain.rate_ids(corpora, encodings, ids)
        torch.testing.assert_close(scores, wanted, atol=1e-5 * float(wanted.abs().max()), rtol=0)
        for part in slice(0), slice(300, 301):
            alone = fused.rate_ids(corpora, encodings, [side_ids[part] for side_ids in ids])
            assert torch.equal(alone, scores[part])


def test_a_subclass_that_changes_a_layer_trains_and_predicts_with_it(small):
    class Flat(fr.MPCN):
        def build_network(self, *arguments):
            network = super().build_network(*arguments)
            network.summary = torch.nn.Sequential(network.summary, torch.nn.Threshold(9e9, 0))
            return network

    assert np.ptp(Flat(epochs=1).fit(small[0]).predict(small[2])) < 1e-6


def test_bad_input_is_refused(team):
    network = started("narrow").network
    parameters = [x.detach().numpy() for x in network._parameters_in_order()]
    weights = Weights(parameters)
    words = np.zeros((4, 3), np.float32)
    tokens = np.int32([1, 2, 3])
    slots = np.int64([[0, -1]])

    def reviews(first_token=(0, 3), slots=slots, n_words=4):
        return PairReviews([(tokens, np.int64(first_token), slots)] * 2, n_words)

    def step(words=words, n_ratings=1, **changes):
        noise = [side._replace(**changes) for side in network._draw_noise([slots, slots])]
        return Step(weights, words, reviews(), np.ones(n_ratings, np.float32), noise, 0.5)

    step().run(True, team)
    for call in (
        lambda: Weights(parameters[:-1]),
        lambda: Weights([parameters[0].T, *parameters[1:]]),
        lambda: reviews(first_token=(0, 4)),
        lambda: reviews(first_token=(2, 1)),
        lambda: reviews(slots=slots + 1),
        lambda: reviews(n_words=3),
        lambda: step(words=words[:3]),
        lambda: step(n_ratings=2),
        lambda: step(places=slots + 2),
        lambda: step(final_masks=words[0]),
        lambda: step(gumbel=[]),
        lambda: gate_reviews(weights, words[:3], tokens, np.int64([0]), np.int64([3]), team),
        lambda: gate_reviews(weights, words, tokens, np.int64([0]), np.int64([4]), team),
        lambda: Owners(np.int64([1]), slots, words),
        lambda: Owners(np.int64([0]), slots + 4, words),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
