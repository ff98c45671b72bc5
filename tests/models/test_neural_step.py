"""On a device without kernels, a training step is one fixed program that never waits for the host.

A step is traced on fake tensors, which have no values, so nothing in the trace can depend on any.
The trace is then run in place of the Python code, as a CUDA graph would be.
"""

import contextlib
import dataclasses
import functools

import numpy as np
import pytest
from helpers import started_trainer
from pinning import with_new_ids

import fastrev as fr
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Epoch
from fastrev.core.registry import MODELS
from fastrev.testing import using
from fastrev.testing.case import Case

torch = pytest.importorskip("torch")

import second_device  # noqa: E402
from plain_path import plain_path  # noqa: E402
from torch._subclasses import fake_tensor  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402

from fastrev.models.neural.engine.optimiser import Adam  # noqa: E402
from fastrev.models.neural.engine.runtime import CPU, computing, seeded  # noqa: E402
from fastrev.models.neural.engine.stepping import clip_gradients  # noqa: E402
from fastrev.neural import (  # noqa: E402
    IdEmbeddings,
    Network,
    SparseEmbedding,
    TextCNN,
    TextLimits,
    TextOptions,
    embed,
)

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")


def uneven_reviews(n_rows=150):
    """Rare and frequent ids and words, empty and long texts, and some twins."""
    rng = np.random.default_rng(0)
    users, items = rng.zipf(1.3, (2, n_rows)) % 40
    lengths = rng.integers(0, 14, n_rows)
    texts = [" ".join(f"w{x}" for x in rng.zipf(1.3, n) % 90) for n in lengths]
    users[-10:] = users[:10]
    texts[-10:] = texts[:10]
    ratings = rng.integers(1, 6, n_rows)
    return fr.Reviews.from_arrays(users.astype(str), items.astype(str), ratings, texts)


REVIEWS = uneven_reviews()
WITH_VECTORS = REVIEWS.with_vectors(np.random.default_rng(0).normal(size=(len(REVIEWS), 5)))
BATCH_SIZE = 16


class OwnModule(torch.nn.Module):
    """Both fastrev's layers and PyTorch's."""

    def __init__(self, sizes, word_vectors):
        super().__init__()
        self.users = IdEmbeddings.normal(sizes, 3).users
        self.items = torch.nn.Embedding(sizes[1], 3)
        self.words = SparseEmbedding(word_vectors)
        self.cnn = TextCNN(self.words.width, 4, 3)

    def forward(self, users, items, user_texts, item_texts):
        from_text = self.cnn(embed(self.words, item_texts))
        return (self.users(users) * (self.items(items) + from_text)).sum(1)


@dataclasses.dataclass(kw_only=True, eq=False)
class OwnModel(fr.TorchModel):
    """Its tables are clipped with its parameters, and follow its optimiser's schedule."""

    needs_text = True
    max_gradient_norm = 0.1

    def text_options(self):
        return TextOptions(word_vectors="random", word_vector_size=6, limits=TextLimits(20))

    def build_network(self, n_users, n_items, word_vectors):
        return OwnModule((n_users, n_items), word_vectors)

    def build_optimizer(self, module):
        rate = torch.tensor(self.learning_rate, device=module.items.weight.device)
        return torch.optim.Adam(module.parameters(), rate, fused=True)

    def build_scheduler(self, optimizer):
        return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


def models():
    """Each network as it is by default and in its recipe, and the settings that change its step."""
    words = {"word_vectors": "random", "word_vector_size": 6}
    documents = words | {"n_filters": 5, "document_length": 30}
    settings = {
        "neumf": {},
        "deepconn": documents,
        "deepconn++": documents,
        "transnets": documents,
        "transnets++": documents,
        "narre": words | {"n_filters": 5},
        "mpcn": words | {"n_factors": 4},
    }
    found = {"own": OwnModel}
    for name, small in settings.items():
        found[name] = functools.partial(MODELS[name], **small)
        found[f"{name} recipe"] = functools.partial(MODELS[name].from_paper, **small)
    for name in "transnets++", "narre":
        found[f"{name}, trained words"] = functools.partial(found[name], train_word_vectors=True)
    found["mpcn, two pointers"] = functools.partial(found["mpcn"], n_pointers=2)
    found["rgcl"] = functools.partial(fr.RGCL, n_factors=4)
    found["rgcl, given vectors"] = functools.partial(found["rgcl"], hide_own_edge=True)
    return found


MAKERS = models()
each_model = pytest.mark.parametrize("name", MAKERS)


def rows_for(name):
    return WITH_VECTORS if name.endswith("given vectors") else REVIEWS


@contextlib.contextmanager
def training():
    with ThreadPool(1) as team, computing(team, training=True):
        yield


# The trace.


class WithoutValues(fake_tensor.FakeTensorMode):
    """Makes every input fake. PyTorch's own mode would really add a number to a real tensor."""

    def dispatch(self, operation, types, args=(), kwargs=None):
        def faked(tensor):
            return tensor if self.is_our_fake(tensor) else self.from_tensor(tensor)

        args, kwargs = tree_map_only(torch.Tensor, faked, (args, kwargs))
        return super().dispatch(operation, types, args, kwargs)


def traced(step, rows):
    """The operations of a step on this many rows. They work in place on the real weights."""
    with WithoutValues(allow_non_fake_inputs=True) as mode:
        graph = make_fx(lambda rows: step(rows))(mode.from_tensor(rows))
    return torch.no_grad()(graph)


def lower_the_rate(trainer):
    """By the model's schedule, after epochs that bring no gain, or else by hand."""
    stepper = trainer._stepper
    if stepper._scheduler is None:
        stepper._adam.set_learning_rate(1e-4)
        return
    for _ in range(25):
        stepper.after_epoch(Epoch(1, 1.0, 1.0, 0.0))
    assert stepper._optimizer.param_groups[0]["lr"] < 0.6 * stepper._first_rate


def check_that_the_trace_trains_as_the_code_does(model, reviews):
    order = torch.from_numpy(np.random.default_rng(0).permutation(4 * BATCH_SIZE + 5))
    first, *batches = order.split(BATCH_SIZE)
    with plain_path():
        eager, captured = (started_trainer(model, reviews) for _ in range(2))
        with training():
            for trainer in eager, captured:
                trainer.network.train()
                with seeded(0, CPU):
                    trainer.step(first)
            weights = captured.network.state_dict()
            replay = traced(captured.step, first)

            # The short batch runs as code between the replays, as it would at an epoch's end.
            for n, rows in enumerate(batches * 2):
                if n == len(batches):
                    lower_the_rate(eager)
                    lower_the_rate(captured)
                with seeded(n, CPU):
                    expected = eager.step(rows)
                with seeded(n, CPU):
                    found = replay(rows) if len(rows) == BATCH_SIZE else captured.step(rows)
                assert found.isfinite()
                torch.testing.assert_close(
                    (found, weights), (expected, eager.network.state_dict()), atol=0, rtol=0
                )


@each_model
def test_one_trace_without_values_takes_every_step(name):
    check_that_the_trace_trains_as_the_code_does(MAKERS[name](), rows_for(name))


class Flawed(Network):
    """A sound network but for one line, which `flaw` names."""

    def __init__(self, sizes, flaw):
        super().__init__(sizes)
        self.flaw = flaw
        self.id_vectors = IdEmbeddings.normal(sizes, 2)
        self.register_buffer("total", torch.zeros(()))
        self.n_calls = 0

    def encode(self, side, corpora, query):
        vectors = self.id_vectors[side](query.ids)
        match self.flaw:
            case "unique":
                return vectors / len(query.ids.unique())
            case "mask":
                return vectors - vectors[query.ids > 0].mean(0)
            case "item":
                return vectors / (1 + query.ids.max().item())
            case "branch":
                return vectors if query.ids.any() else -vectors
            case "counter":
                self.n_calls += 1
                return vectors / self.n_calls
            case "rebound buffer":
                self.total = self.total + query.ids.sum()
            case "copy from the host":
                return vectors * torch.from_numpy(np.float32([1, 2])).to(vectors.device)
            case "wrong device":
                return vectors * torch.ones(2)
            case "float64":
                return vectors.double().float()
        return vectors

    def rate(self, users, items):
        return (users * items).sum(1)


def flawed(flaw, **settings):
    class Model(fr.TorchModel):
        def build_network(self, n_users, n_items, word_vectors):
            return Flawed((n_users, n_items), flaw)

    return Model(**settings)


@pytest.mark.parametrize(
    ("flaw", "outcome"),
    [
        (None, contextlib.nullcontext()),
        ("unique", pytest.raises(fake_tensor.DynamicOutputShapeException)),
        ("mask", pytest.raises(fake_tensor.DynamicOutputShapeException)),
        ("item", pytest.raises(fake_tensor.DataDependentOutputException)),
        ("branch", pytest.raises(fake_tensor.DataDependentOutputException)),
        ("counter", pytest.raises(AssertionError, match="not equal")),
        ("rebound buffer", pytest.raises(AssertionError, match=r"(?s)not equal.*total")),
    ],
)
def test_that_check_finds_a_planted_flaw(flaw, outcome):
    with outcome:
        check_that_the_trace_trains_as_the_code_does(flawed(flaw), REVIEWS)


def test_a_step_makes_nothing_as_large_as_a_table():
    n_ids = 100_000
    table = IdEmbeddings.normal((n_ids, 1), 2).users
    with plain_path(), training():
        adam = Adam(table, learning_rate=0.1, l2=0.1, max_norm=1)

        def step(rows):
            table(rows).square().sum().backward()
            clip_gradients(table, 1)
            adam.step()

        graph = traced(step, torch.arange(BATCH_SIZE)).__wrapped__.graph
    results = [(x.target, x.meta.get("val")) for x in graph.nodes if x.op == "call_function"]
    large = {op for op, x in results if isinstance(x, torch.Tensor) and x.numel() >= n_ids}
    assert large == {torch.ops.aten.index_put_.default}


def test_a_sparse_gradient_is_clipped_without_counting_its_rows(monkeypatch):
    layer = torch.nn.Embedding(9, 2, sparse=True)
    layer(torch.tensor([7, 0, 7, 7, 2])).square().sum().backward()
    monkeypatch.setattr(torch.Tensor, "coalesce", None)
    with plain_path():
        clip_gradients(layer, 0.01)
    assert layer.weight.grad.to_dense().norm() == pytest.approx(0.01)


@each_model
def test_fixed_shapes_train_to_the_same_model_as_the_cpus_own(name, monkeypatch):
    monkeypatch.setattr("fastrev.models.neural.fused.choice.fuse", lambda *_: None)  # it rounds
    # A Standardiser cancels its filters' biases, whose gradients are then rounding errors. With the
    # usual epsilon, Adam would turn those into whole steps.
    monkeypatch.setattr("fastrev.models.neural.engine.optimiser._EPSILON", 1e-3)
    train, test = rows_for(name)[:-20], rows_for(name)[-20:]
    model = MAKERS[name](epochs=1, batch_size=2 * BATCH_SIZE)
    expected = model.fit(train, validation=test).predict(REVIEWS)
    with plain_path(kernels_dropout=True):
        found = model.fit(train, validation=test).predict(REVIEWS)
    np.testing.assert_allclose(found, expected, atol=1e-5)


# The second device.


def waits_in_an_epoch(model, reviews):
    """Where the device and the host meet in an epoch after the first, which has a short batch."""
    with second_device.second_device() as device:
        model.set_params(device=second_device.NAME, batch_size=BATCH_SIZE)
        trainer = started_trainer(model, reviews)
        with training():
            rows = torch.arange(BATCH_SIZE + 5, device=second_device.NAME)
            trainer.train_on(rows[:3])
            device.waits.clear()
            trainer.train_on(rows)
    return device.waits


@each_model
def test_an_epoch_waits_only_for_its_sum_of_errors(name):
    waits = waits_in_an_epoch(MAKERS[name](), rows_for(name))
    assert waits == [torch.ops.aten._local_scalar_dense.default]


@pytest.mark.parametrize("flaw", ["unique", "mask", "item", "branch", "copy from the host"])
def test_the_second_device_counts_a_planted_wait(flaw):
    assert len(waits_in_an_epoch(flawed(flaw), REVIEWS)) > 1


@pytest.mark.parametrize(("flaw", "message"), [("wrong device", "two"), ("float64", "float64")])
def test_the_second_device_refuses_a_planted_tensor(flaw, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        waits_in_an_epoch(flawed(flaw), REVIEWS)


def uses_of(name, device):
    """The numbers from a fit and from each use of it."""
    train, test = rows_for(name)[:-20], rows_for(name)[-20:]
    model = MAKERS[name](device=device, epochs=1, n_threads=1).fit(train, validation=test)
    assert model.fitted_.weights.device.type == device
    explanation = model.explain(train.users[0], train.items[0])
    numbers = [
        model.predict(test),
        model.recommend(train.users[:2], 3).scores,
        model.similar_items(train.items[:2], 3).scores,
        [*explanation.terms.values(), *(each.weight or 0 for each in explanation.evidence)],
    ]
    new = with_new_ids(test)
    if test.has_vectors:
        new = new.with_vectors(test.vectors)
    numbers.append(model.fold_in(new).predict(new))
    numbers += [x for x in model.fitted_.weights.stored().values() if x.dtype == np.float32]
    return np.concatenate([np.ravel(x) for x in numbers])


@pytest.mark.parametrize(
    "name",
    [
        *("own", "neumf recipe", "deepconn++", "transnets++", "narre"),
        *("mpcn", "mpcn recipe", "rgcl", "rgcl, given vectors"),
    ],
)
def test_a_fit_and_every_use_of_it_give_the_same_on_a_second_device(name):
    with plain_path():
        expected = uses_of(name, "cpu")
    with second_device.second_device():
        found = uses_of(name, second_device.NAME)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_shipped_check_of_saving_compares_on_the_models_own_device():
    with second_device.second_device():
        using.saving(Case(MAKERS["narre"](device=second_device.NAME, epochs=1)))


@pytest.mark.parametrize("rate", [1, np.float64(0.01)])
def test_rgcls_rate_on_a_device_is_float32_whatever_the_setting_is(rate):
    with plain_path():
        optimiser = fr.RGCL(learning_rate=rate).build_optimizer(torch.nn.Linear(1, 1))
    assert optimiser.param_groups[0]["lr"].dtype == torch.float32
