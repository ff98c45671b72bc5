"""RGCL against its plain equations, on planted structure, and as a user could have written it."""

import ast
import contextlib
import copy
import dataclasses
import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import mse, rebuilt, run_python
from quick_models import quick

import fastrev as fr
from fastrev._utils import memory

torch = pytest.importorskip("torch")

import plain_rgcl  # noqa: E402
from plain_path import plain_path  # noqa: E402

from fastrev import neural  # noqa: E402
from fastrev.models.neural.networks import edge_products  # noqa: E402
from fastrev.models.neural.networks.rgcl import RGCLNetwork  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")
DOCS = Path(__file__).parents[2] / "docs"
OWN_MODULES = [
    f"fastrev.models.neural.{name}"
    for name in ("rgcl", "networks.rgcl", "networks.edge_products", "networks.review_convolution")
]


def random_graph(ratings, n_users=9, n_items=7):
    """In float64, with some twins and some reviews without text."""
    generator = torch.Generator().manual_seed(0)
    edges = torch.arange(len(ratings))
    vectors = torch.randn(len(edges), 5, generator=generator, dtype=torch.float64)
    vectors[::7] = 0
    return neural.ReviewGraph(
        n_users,
        n_items,
        users=edges % n_users,
        items=edges * edges // 11 % n_items,
        ratings=torch.tensor(ratings, dtype=torch.float64),
        vectors=vectors,
        twin_groups=torch.where(edges >= len(edges) - 5, edges - n_users, edges),
    )


STARS = np.random.default_rng(0).integers(-1, 3, 60)
HUNDREDTHS = np.random.default_rng(0).integers(-200, 200, 60) / 128


def network_for(graph):
    torch.manual_seed(0)
    return RGCLNetwork(graph, width=6, n_levels=6, dropout=0.5).double()


@pytest.fixture(params=[contextlib.nullcontext, plain_path])
def _each_path(request):
    with request.param():
        yield


@pytest.mark.usefixtures("_each_path")
@pytest.mark.parametrize("hide_own_edge", [True, False])
@pytest.mark.parametrize("ratings", [STARS, HUNDREDTHS], ids=["stars", "hundredths"])
def test_each_loss_and_its_gradients_equal_the_plain_equations(ratings, hide_own_edge, monkeypatch):
    monkeypatch.setattr(edge_products, "_FLOATS_PER_BLOCK", 42)  # blocks of 7 edges
    monkeypatch.setattr(edge_products, "_FLOATS_PER_BLOCK_ON_A_GPU", 42)
    graph = random_graph(ratings)
    network = network_for(graph)
    edges = torch.randperm(len(graph))[:50]
    torch.manual_seed(1)
    found = network.losses(graph, edges, hide_own_edge=hide_own_edge)
    torch.manual_seed(1)
    expected = plain_rgcl.losses(network, graph, edges, hide_own_edge)
    torch.testing.assert_close(tuple(found), expected)

    weights = list(network.parameters())
    gradients, plain_gradients = (
        torch.autograd.grad(rating + 2 * edge + 3 * node, weights)
        for rating, edge, node, _ in (found, expected)
    )
    torch.testing.assert_close(gradients, plain_gradients)
    assert all(gradient.any() for gradient in gradients)


@pytest.mark.usefixtures("_each_path")
def test_predictions_equal_the_plain_equations_also_on_a_graph_with_new_ids():
    network = network_for(random_graph(STARS)).eval()
    for graph in random_graph(STARS), random_graph(np.tile(STARS, 2), n_users=12, n_items=8):
        users, items = network.encode(graph)
        scales = torch.ones(1, 2, len(graph))
        [plain_users], [plain_items] = plain_rgcl.encodings(network, graph, scales)
        torch.testing.assert_close((users, items), (plain_users, plain_items))
        pairs = users[graph.users], items[graph.items]
        torch.testing.assert_close(network.rate(*pairs), plain_rgcl.decoded(network, *pairs)[2])


@pytest.mark.usefixtures("_each_path")
@pytest.mark.parametrize("hide_own_edge", [True, False])
def test_neither_a_pairs_review_nor_its_twin_reaches_its_rating_loss(hide_own_edge):
    graph = random_graph(STARS)
    network = network_for(graph)
    edge = len(graph) - 1
    twin = int(graph.twin_groups[edge])
    reached = torch.zeros(len(graph), dtype=torch.bool)
    for _ in range(12):
        vectors = graph.vectors.clone().requires_grad_()
        watched = dataclasses.replace(graph, vectors=vectors)
        loss = network.losses(watched, torch.tensor([edge]), hide_own_edge=hide_own_edge).rating
        reached |= torch.autograd.grad(loss, vectors)[0].any(1)
    assert reached.sum() > 5
    assert reached[[edge, twin]].tolist() == [not hide_own_edge] * 2


def planted(n_users=500, n_items=30, n_each=4):
    """Users of one kind like the even items, and the others the odd ones.

    A user's few noisy ratings hardly tell the kind, and the vectors of their reviews do.
    """
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(n_users), n_each)
    items = np.concatenate([rng.choice(n_items, n_each, replace=False) for _ in range(n_users)])
    ratings = np.where(users % 2 == items % 2, 3.6, 2.4) + rng.normal(0, 0.8, len(users))
    vectors = np.c_[users % 2, items % 2, np.zeros(len(users))] + rng.normal(
        2, 0.1, (len(users), 3)
    )
    return fr.Reviews.from_arrays(users, items, ratings.round(2)).with_vectors(vectors)


BRISK = {"n_factors": 16, "n_levels": 4, "dropout": 0.4, "learning_rate": 0.03, "epochs": 60}
TRAIN, VALIDATION, TEST = planted().split(fractions=(0.7, 0.1, 0.2))


@pytest.fixture(scope="module")
def fitted():
    return fr.RGCL(**BRISK).fit(TRAIN, validation=VALIDATION)


def test_it_learns_from_vectors_without_text_and_less_from_shuffled_ones(fitted):
    shuffled = fr.RGCL(**BRISK).fit(TRAIN.shuffle_texts(), validation=VALIDATION)
    assert mse(fitted, TEST) < 0.8 * mse(fr.Bias().fit(TRAIN), TEST)
    assert mse(fitted, TEST) < 0.85 * mse(shuffled, TEST)


def test_it_learns_the_same_from_text_and_without_validation_rows():
    rng = np.random.default_rng(0)
    words = [["loud", "rock", "amp"], ["soft", "jazz", "swing"]]
    texts = [
        " ".join([*rng.choice(words[user % 2], 6), ["guitar", "horn"][item % 2]])
        for user, item in zip(TRAIN.users.astype(int), TRAIN.items.astype(int), strict=True)
    ]
    model = fr.RGCL(**BRISK).fit(rebuilt(TRAIN, texts=texts))
    assert mse(model, TEST) < 0.85 * mse(fr.Bias().fit(TRAIN), TEST)


def test_an_outlier_among_the_rows_that_it_holds_out_does_not_spoil_the_fit():
    rows = TRAIN[:200]
    held_out = rows.split(0, fractions=(0.9, 0.1))[1]
    is_outlier = (rows.users == held_out.users[0]) & (rows.items == held_out.items[0])
    rows = rebuilt(rows, ratings=is_outlier).with_vectors(rows.vectors)
    model = fr.RGCL(n_factors=4, patience=3).fit(rows)
    assert model.best_epoch_ == 1
    assert np.mean((model.predict(rows) - rows.ratings) ** 2) < 1.1 * rows.ratings.var()


def biases_alone(model, pairs):
    explanations = [model.explain(*pair) for pair in pairs]
    return [each.prediction - each.terms.get("reviews", 0) for each in explanations]


def test_a_new_user_is_encoded_from_their_reviews(fitted):
    larger = planted(n_users=650)
    known, asked = larger[larger.users.astype(int) >= 500].split(fractions=(0.6, 0.4))
    bias = fr.Bias().fit(TRAIN)
    pairs = [("nobody", "3"), ("3", "nothing")]
    np.testing.assert_allclose(biases_alone(fitted, pairs), bias.predict(pairs), atol=1e-3)

    grown = copy.copy(fitted).fold_in(known)
    assert mse(grown, asked) < 0.8 * mse(bias.fold_in(known), asked)
    # With an unknown item, the new user has the same bias as in Bias.
    pairs = [(user, "nothing") for user in known.users]
    np.testing.assert_allclose(biases_alone(grown, pairs), bias.predict(pairs), atol=1e-2)


def test_further_rows_need_vectors_like_the_fits_unless_they_have_no_text(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    row = fr.Reviews.from_arrays(["new"], ["3"], [4], ["fine"])
    with pytest.raises(fr.DataError, match=r"width 3, and these have none"):
        model.fold_in(row)
    with pytest.raises(fr.DataError, match=r"width 3, and these have vectors of width 2"):
        model.fold_in(row.with_vectors([[1, 2]]))
    assert model.fold_in(rebuilt(row, texts=None)).predict(row, unknown="error").shape == (1,)


def test_the_evidence_names_reviews_of_the_pairs_user_and_item(fitted):
    user, item = TEST.users[0], TEST.items[0]
    own = {f"review of {other}" for other in TRAIN.items[TRAIN.users == user]}
    others = {f"review by {other}" for other in TRAIN.users[TRAIN.items == item]}
    headings = {each.kind for each in fitted.explain(user, item).evidence}
    assert headings & others
    assert own <= headings <= own | others


def test_vectors_outside_the_training_rows_change_nothing():
    reviews = planted(n_users=40)
    vectors = reviews.vectors.copy()
    vectors[100:] *= -50
    first, second = (quick("rgcl").fit(x[:100]) for x in (reviews, reviews.with_vectors(vectors)))
    np.testing.assert_array_equal(first.predict(reviews), second.predict(reviews))


def test_a_fit_that_cannot_work_is_refused_at_once(monkeypatch):
    with pytest.raises(fr.DataError, match="needs review text"):
        fr.RGCL().fit(TRAIN.with_vectors(None))
    with pytest.raises(fr.SettingError, match="dropout must be above 0 unless hide_own_edge"):
        fr.RGCL(dropout=0, hide_own_edge=True).fit(TRAIN)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e9)
    large = fr.Reviews.from_arrays(range(300_000), np.arange(300_000) % 999, np.ones(300_000))
    with pytest.raises(fr.NotEnoughMemoryError, match="Fitting RGCL needs about"):
        fr.RGCL().fit(large.with_vectors(np.ones((300_000, 1))), validation=large[:9])


def test_the_class_is_there_without_torch_and_names_its_extra():
    code = """
import sys; sys.modules["torch"] = None
import fastrev as fr
try: fr.RGCL()
except fr.MissingExtraError as error: print(error)
"""
    assert "neural" in run_python(code)


@pytest.mark.parametrize("name", OWN_MODULES)
def test_it_imports_only_documented_names_and_touches_nothing_private(name):
    public = [getattr(package, x) for package in (fr, neural) for x in package.__all__]
    reference = "".join(page.read_text("utf-8") for page in DOCS.glob("reference/*.md"))
    tree = ast.parse(Path(importlib.import_module(name).__file__).read_text("utf-8"))
    nodes = list(ast.walk(tree))
    own_methods = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("fastrev") for alias in node.names)
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"_[^_]\w*", node.attr):
            assert node.attr in own_methods
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("fastrev"):
            for alias in node.names * (node.module not in OWN_MODULES):
                found = getattr(importlib.import_module(node.module), alias.name)
                assert found in public or f"::: {node.module}.{alias.name}\n" in reference


def test_it_overrides_only_what_the_manual_names():
    assert fr.RGCL.__bases__ == (fr.TorchModel,)
    page = (DOCS / "torch-models.md").read_text("utf-8")
    overridden = {x for x in vars(fr.RGCL) if hasattr(fr.TorchModel, x) and x[:2] != "__"}
    overridden -= fr.TorchModel().get_params().keys()
    assert {"training_loss", "build_graph_network"} <= overridden
    assert [name for name in overridden if not re.search(rf"`{name}\b", page)] == []
