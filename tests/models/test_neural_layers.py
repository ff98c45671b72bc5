"""Both text paths and the optimiser against plain PyTorch, and the documents that they read."""

import contextlib

import numpy as np
import pytest
from helpers import training_of
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev._kernels.models.adam import RowAdam
from fastrev._kernels.models.textcnn import Documents
from fastrev._utils.threads import ThreadPool
from fastrev.data.ids import UNKNOWN

torch = pytest.importorskip("torch")

from plain_path import plain_path  # noqa: E402

from fastrev.models.neural.engine import optimiser  # noqa: E402
from fastrev.models.neural.engine.corpus import FIRST_WORD, NO_REVIEW, Query  # noqa: E402
from fastrev.models.neural.engine.runtime import computing  # noqa: E402
from fastrev.models.neural.layers import Dropout, SparseEmbedding, TextCNN, Texts  # noqa: E402
from fastrev.models.neural.layers.embeddings import IdEmbedding  # noqa: E402
from fastrev.models.neural.layers.words import PackedWords, PaddedWords  # noqa: E402

each_text_path = pytest.mark.parametrize("path", [PackedWords, PaddedWords])


@pytest.fixture(autouse=True)
def _computing(team):
    torch.manual_seed(0)
    with computing(team, training=True):
        yield


@pytest.fixture(params=["kernel", "plain PyTorch"])
def _row_updates(request):
    with contextlib.nullcontext() if request.param == "kernel" else plain_path():
        yield


def documents(depth, n_long=1):
    """Empty, one-word and two-word documents, one that skips a part, and long ones."""
    tokens = torch.randint(1, 40, (400,), dtype=torch.int32)
    spans = [[5, 0, 0, 0], [7, 1, 0, 0], [9, 2, 0, 0], [20, 30, 11, 25], [0, 0, 0, 0]]
    spans += [[n, 300, 0, 0] for n in range(n_long)]
    plain = []
    for start, length, skip_at, n_skipped in spans:
        whole = tokens[start : start + length + n_skipped]
        plain.append(torch.cat([whole[:skip_at], whole[skip_at + n_skipped :]]))
    weight = torch.cat([torch.zeros(1, depth), torch.randn(39, depth)])
    return Texts(tokens, *torch.tensor(spans).T, max_length=310), plain, weight


def dense_gradient(table):
    [(rows, parts)] = table.take_gradients()
    return torch.zeros_like(table.weight).index_add(0, rows, parts * (rows > 0)[:, None])


def started_trainer(model, training):
    trainer = model._trainer(training)
    trainer.initialize()
    return trainer


@each_text_path
@pytest.mark.parametrize(("depth", "n_filters", "n_long"), [(64, 100, 1), (5, 3, 1), (19, 300, 70)])
def test_the_convolution_and_all_its_gradients_equal_conv1d(
    instruction_set, path, depth, n_filters, n_long
):
    texts, plain, weight = documents(depth, n_long)
    encoder = TextCNN(depth, n_filters, 4, standardize=False)
    torch.nn.init.normal_(encoder.bias)
    table = SparseEmbedding(weight)
    got = encoder.features(path(table, texts))

    convolution = torch.nn.Conv1d(depth, n_filters, 3, padding=2)
    convolution.load_state_dict({"weight": encoder.filters.transpose(1, 2), "bias": encoder.bias})
    vectors = weight.clone().requires_grad_()
    pooled = [
        convolution(vectors[d].T).relu().max(1).values if len(d) else torch.zeros(n_filters)
        for d in plain
    ]
    want = torch.stack(pooled)

    upstream = torch.randn_like(want)
    torch.autograd.backward([got, want], [upstream, upstream])
    for ours, theirs in [
        (got, want),
        (encoder.filters.grad, convolution.weight.grad.transpose(1, 2)),
        (encoder.bias.grad, convolution.bias.grad),
        (dense_gradient(table), vectors.grad),
    ]:
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@each_text_path
@pytest.mark.parametrize("depth", [50, 11, 5])
def test_sums_and_the_pointers_gradient_equal_autograd(instruction_set, path, depth):
    texts, _, weight = documents(depth)
    table = SparseEmbedding(weight)
    words = path(table, texts)
    vectors = weight.clone().requires_grad_()
    padded = torch.nn.functional.embedding(texts.padded(), vectors, padding_idx=0)
    got = words.sums()
    want = padded.sum(1)

    slots = torch.tensor([[0, 3, 5], [2, 1, 1]])
    chances = torch.rand(2, 3, requires_grad=True)
    mixed = (chances[:, :, None, None] * padded.detach()[slots]).sum(1)

    probes = torch.randn(2, 310, depth)
    upstream = torch.randn(6, depth)
    torch.autograd.backward([got, want, mixed], [upstream, upstream, probes])
    for ours, theirs in (
        (got, want),
        (dense_gradient(table), vectors.grad),
        (words.align(slots, probes), chances.grad),
    ):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_dropout_keeps_the_mean_and_drops_the_share_asked(instruction_set):
    dropped = Dropout(0.3)(torch.ones(301, 211))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert (dropped[:, 1:] * dropped[:, :-1]).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.usefixtures("_row_updates")
@pytest.mark.parametrize("max_norm", [None, 0.5])
def test_adam_equals_torchs_on_used_rows_and_leaves_the_others(instruction_set, max_norm):
    layer = torch.nn.Linear(3, 1)
    table = SparseEmbedding(torch.randn(5, 3))
    start = table.weight.clone()
    copies = [x.detach().clone().requires_grad_() for x in (layer.weight, layer.bias, start[1:3])]
    weight, bias, used_rows = copies
    network = torch.nn.ModuleList([layer, table])
    ours = optimiser.Adam(network, learning_rate=0.1, l2=0.01, max_norm=max_norm)
    theirs = torch.optim.Adam(copies, lr=0.1, weight_decay=0.01)
    for _ in range(5):
        layer(table(torch.tensor([1, 2, 1]))).square().sum().backward()
        ours.step()
        (used_rows[[0, 1, 0]] @ weight.T + bias).square().sum().backward()
        if max_norm:
            for tensor in copies:
                torch.nn.utils.clip_grad_norm_(tensor, max_norm)
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close([layer.weight, layer.bias, table.weight[1:3]], copies)
    assert torch.equal(table.weight[[0, 3, 4]], start[[0, 3, 4]])


@pytest.mark.usefixtures("_row_updates")
@pytest.mark.parametrize("kind", [SparseEmbedding, IdEmbedding])
def test_adam_never_moves_the_row_of_padding_or_of_an_unknown_id(kind):
    table = kind(torch.zeros(3, 2))
    adam = optimiser.Adam(table, learning_rate=0.1, l2=0.01, max_norm=None)
    table(torch.arange(3) + kind.fixed_row).sum().backward()
    adam.step()
    moved = table.weight.any(1).tolist()
    assert moved == ([True, True, False] if kind is IdEmbedding else [False, True, True])


ROWS = st.dictionaries(
    st.tuples(st.integers(0, 2), st.integers(0, 6)),
    st.sampled_from(["", "a", "b c", "d e f", "g h i j k l m"]),
    max_size=20,
)


@given(ROWS, st.integers(1, 9), st.integers(1, 3))
def test_a_pairs_review_and_its_twins_leave_both_documents_before_truncation(rows, length, count):
    rows |= {(9, 9): "z"}
    reviews = fr.Reviews.from_arrays(*zip(*rows, strict=True), range(len(rows)), rows.values())
    options = {"word_vectors": "random", "device": "cpu"}
    with ThreadPool(1) as team:
        training = training_of(reviews, team)
        joined = started_trainer(fr.TransNets(document_length=length, **options), training)
        apart = started_trainer(
            fr.NARRE(n_reviews=count, review_length=length, **options), training
        )

    def spelled(texts):
        return [
            [joined.vocabulary[token - FIRST_WORD] for token in row if token]
            for row in texts.padded().tolist()
        ]

    groups = reviews.twin_groups
    words = [text.split() for text in reviews.texts]
    for row in range(len(rows)):
        joined_batch = joined.batch(torch.tensor([row]))
        apart_batch = apart.batch(torch.tensor([row]))
        assert spelled(joined_batch.own_reviews) == [words[row][:length]]
        for side, ids in enumerate(training.ids):
            same_id = np.flatnonzero((ids == ids[row]) & (groups != groups[row]))
            others = [n for n in sorted(same_id, key=groups.__getitem__) if words[n]]
            document = joined.corpora[side].documents(joined_batch.queries[side])
            assert spelled(document) == [[word for n in others for word in words[n]][:length]]

            corpus = apart.corpora[side]
            [slots] = corpus.slots(apart_batch.queries[side])
            filled = slots[slots != NO_REVIEW]
            read = others[:count]
            assert spelled(corpus.reviews(filled)) == [words[n][:length] for n in read]
            assert corpus.other_ids[filled].tolist() == training.ids[1 - side][read].tolist()


def test_an_unknown_id_has_no_text(small, team):
    trainer = started_trainer(fr.NARRE(word_vectors="random"), training_of(small[0], team))
    unknown = Query.whole(torch.tensor([UNKNOWN]))
    for corpus in trainer.corpora:
        [slots] = corpus.slots(unknown)
        assert set(slots.tolist()) == {NO_REVIEW}
        assert set(corpus.other_ids[slots].tolist()) == {UNKNOWN}
        assert not corpus.reviews(slots).padded().any()
        assert not corpus.documents(unknown).padded().any()


def test_mpcns_pointers_receive_gradient(small, team):
    trainer = started_trainer(fr.MPCN(n_pointers=2, device="cpu"), training_of(small[0], team))
    trainer.network.losses(trainer.corpora, trainer.batch(torch.arange(64))).total.backward()
    assert all(keys.weight.grad.abs().sum() > 0 for keys in trainer.network.review_keys)


def test_bad_input_is_refused(team):
    tokens = np.int32([1, 2, 3])
    vectors = np.zeros((3, 4), np.float32)
    packed = Documents(tokens, np.int64([[0, 2, 0, 0]]), 4)
    one = np.ones((1, 1), np.float32)

    def adam_step(fixed_row, row, gradient=vectors[:1]):
        numbers = {"l2": 0, "beta1": 0.9, "beta2": 0.9, "rate": 1, "epsilon": 1}
        lookups = [(np.int64([row]), gradient)]
        RowAdam(vectors, fixed_row).step(lookups, max_norm=None, team=team, **numbers)

    for call in (
        lambda: Documents(tokens, np.int64([[0, 3, 1, 1]]), 4),
        lambda: Documents(tokens, np.int64([[0, 3, 0, 0]]), 3),
        lambda: packed.pool(vectors[:2], np.zeros((1, 3, 4), np.float32), team),
        lambda: packed.filter_gradient(vectors, one, np.int32([[4]]), team),
        lambda: packed.sums_gradient(vectors, one),
        lambda: packed.align(vectors, np.int64([[1]]), np.zeros((1, 2, 4), np.float32), team),
        lambda: adam_step(fixed_row=0, row=-1),
        lambda: adam_step(fixed_row=-1, row=-2),
        lambda: adam_step(fixed_row=-1, row=3),
        lambda: adam_step(fixed_row=-2, row=1),
        lambda: adam_step(fixed_row=0, row=1, gradient=one),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
