"""Both text paths against plain PyTorch, and the documents that they read."""

import numpy as np
import pytest
from helpers import training_of
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev._kernels.models.textcnn import Documents
from fastrev._utils.threads import ThreadPool

torch = pytest.importorskip("torch")

from fastrev.models.neural import corpus, mpcn, network, tables, text_layers  # noqa: E402
from fastrev.models.neural.runtime import computing  # noqa: E402
from fastrev.models.neural.tables import Adam, Table  # noqa: E402
from fastrev.models.neural.trainer import Trainer  # noqa: E402

PATHS = [text_layers.PackedWords, text_layers.PaddedWords]


@pytest.fixture(autouse=True)
def _computing(team):
    torch.manual_seed(0)
    with computing(team, training=True):
        yield


def documents(depth, n_long=1):
    """Empty, one-word and two-word documents, one with a hole, and long ones."""
    tokens = torch.randint(1, 40, (400,), dtype=torch.int32)
    spans = [[5, 0, 0, 0], [7, 1, 0, 0], [9, 2, 0, 0], [20, 30, 11, 25], [0, 0, 0, 0]]
    spans += [[n, 300, 0, 0] for n in range(n_long)]
    plain = [torch.cat([tokens[s : s + h], tokens[s + h + k : s + n + k]]) for s, n, h, k in spans]
    weight = torch.cat([torch.zeros(1, depth), torch.randn(39, depth)])
    return corpus.Texts(tokens, torch.tensor(spans), 310), plain, weight


def dense_gradient(table):
    [(rows, parts)] = table.take_uses()
    return torch.zeros_like(table.weight).index_add(0, rows, parts * (rows > 0)[:, None])


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("depth", "n_filters", "n_long"), [(64, 100, 1), (5, 3, 1), (19, 300, 70)])
def test_the_convolution_and_all_its_gradients_equal_conv1d(
    instruction_set, path, depth, n_filters, n_long
):
    texts, plain, weight = documents(depth, n_long)
    encoder, table = text_layers.Encoder(depth, n_filters, 4, False), Table(weight)
    torch.nn.init.normal_(encoder.bias)
    convolution, vectors = (
        torch.nn.Conv1d(depth, n_filters, 3, padding=2),
        weight.clone().requires_grad_(),
    )
    convolution.load_state_dict({"weight": encoder.filters.transpose(1, 2), "bias": encoder.bias})
    pooled = [
        convolution(vectors[d].T).relu().max(1).values if len(d) else torch.zeros(n_filters)
        for d in plain
    ]
    got, want = encoder.features(path(table, texts)), torch.stack(pooled)
    upstream = torch.randn_like(want)
    torch.autograd.backward([got, want], [upstream, upstream])
    for ours, theirs in [
        (got, want),
        (encoder.filters.grad, convolution.weight.grad.transpose(1, 2)),
        (encoder.bias.grad, convolution.bias.grad),
        (dense_gradient(table), vectors.grad),
    ]:
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("path", PATHS)
def test_sums_and_the_pointers_gradient_equal_autograd(instruction_set, path):
    texts, _, weight = documents(11)
    table, vectors = Table(weight), weight.clone().requires_grad_()
    words, padded = path(table, texts), torch.nn.functional.embedding(texts.padded(), vectors, 0)
    slots, chances = torch.tensor([[0, 3, 5], [2, 1, 1]]), torch.rand(2, 3, requires_grad=True)
    mixed, probes, upstream = (
        (chances[:, :, None, None] * padded.detach()[slots]).sum(1),
        torch.randn(2, 310, 11),
        torch.randn(6, 11),
    )
    got, want = words.sums(), padded.sum(1)
    torch.autograd.backward([got, want, mixed], [upstream, upstream, probes])
    for ours, theirs in (
        (got, want),
        (dense_gradient(table), vectors.grad),
        (words.align(slots, probes), chances.grad),
    ):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_dropout_keeps_the_mean_and_drops_the_share_asked(instruction_set):
    dropped = network.Dropout(0.3)(torch.ones(301, 211))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert (dropped[:, 1:] * dropped[:, :-1]).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kernel", [True, False])
def test_adam_equals_torchs_on_used_rows_and_leaves_the_others(
    instruction_set, kernel, monkeypatch
):
    if not kernel:
        monkeypatch.setattr(tables, "row_state", lambda weight: torch.zeros(2, *weight.shape))
    layer, table = torch.nn.Linear(3, 1), Table(torch.randn(5, 3))
    start = table.weight.clone()
    twins = [x.detach().clone().requires_grad_() for x in (layer.weight, layer.bias, start[1:3])]
    ours, theirs = (
        Adam(torch.nn.ModuleList([layer, table]), 0.1, 0.01, None),
        torch.optim.Adam(twins, 0.1, weight_decay=0.01),
    )
    for _ in range(5):
        layer(table(torch.tensor([1, 2, 1]))).square().sum().backward()
        (twins[2][[0, 1, 0]] @ twins[0].T + twins[1]).square().sum().backward()
        ours.step(), theirs.step(), theirs.zero_grad()
    torch.testing.assert_close([layer.weight, layer.bias, table.weight[1:3]], twins)
    assert torch.equal(table.weight[[0, 3, 4]], start[[0, 3, 4]])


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
        joined = Trainer(fr.TransNets(document_length=length, **options), training)
        apart = Trainer(fr.NARRE(n_reviews=count, review_length=length, **options), training)

    def spelled(texts):
        return [
            [joined.words[t - corpus.FIRST_WORD] for t in row if t]
            for row in texts.padded().tolist()
        ]

    groups, words = reviews.twin_groups, [text.split() for text in reviews.texts]
    for row in range(len(rows)):
        assert spelled(joined.batch(torch.tensor([row])).own_reviews) == [words[row][:length]]
        for side, owners in enumerate(training.ids):
            same = np.flatnonzero((owners == owners[row]) & (groups != groups[row]))
            others = [n for n in sorted(same, key=groups.__getitem__) if words[n]]
            document = joined.shelves[side].documents(
                joined.batch(torch.tensor([row])).queries[side]
            )
            assert spelled(document) == [[word for n in others for word in words[n]][:length]]
            shelf = apart.shelves[side]
            slots = shelf.slots(apart.batch(torch.tensor([row])).queries[side])[0]
            slots, others = slots[slots > 0], others[:count]
            assert spelled(shelf.reviews(slots)) == [words[n][:length] for n in others]
            assert shelf.partners[slots].tolist() == (training.ids[1 - side][others] + 1).tolist()


def test_mpcns_pointers_receive_gradient(small, team):
    trainer = Trainer(fr.MPCN(n_pointers=2, device="cpu"), training_of(small[0], team))
    assert isinstance(trainer.network, mpcn.MPCNNetwork)
    trainer.network.losses(trainer.shelves, trainer.batch(torch.arange(64)))[0].backward()
    assert all(keys.weight.grad.abs().sum() > 0 for keys in trainer.network.review_keys)


def test_bad_input_is_refused(team):
    tokens, vectors = np.int32([1, 2, 3]), np.zeros((3, 4), np.float32)
    packed, one = Documents(tokens, np.int64([[0, 2, 0, 0]]), 4), np.ones((1, 1), np.float32)
    for call in (
        lambda: Documents(tokens, np.int64([[0, 3, 1, 1]]), 4),
        lambda: Documents(tokens, np.int64([[0, 3, 0, 0]]), 3),
        lambda: packed.pool(vectors[:2], np.zeros((1, 3, 4), np.float32), team),
        lambda: packed.filter_gradient(vectors, one, np.int32([[4]]), team),
        lambda: packed.align(vectors, np.int64([[1]]), np.zeros((1, 2, 4), np.float32), team),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
