"""Makes a `Network` of an `nn.Module` that encodes all the users and items from their graph."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import NEEDS_FORMAT, ArrayReader, prefixed
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side
from fastrev.data.ids import UNKNOWN
from fastrev.errors import SettingError
from fastrev.models.neural.engine import graph as graphs
from fastrev.models.neural.engine.explaining import EVIDENCE_SHOWN, ExplainedPair, review_heading
from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.engine.known_side import KnownSide
from fastrev.models.neural.engine.module_adapter import ModuleAdapter, one_score_each
from fastrev.models.neural.engine.network import Batch, Corpora, TrainingBatch
from fastrev.models.neural.engine.review_vectors import ReviewEmbedder
from fastrev.models.neural.layers.embeddings import Entries, SparseEmbedding

GraphBuilder = Callable[[ReviewGraph], nn.Module]
"""A model's `build_graph_network`."""


class GraphAdapter(ModuleAdapter):
    """Keeps the graph for a module that has `encode(graph)` and `rate(users, items)`.

    The module is asked about the ids of the graph. That grows in `fold_in` only if the module sets
    `encodes_new_ids`. If it sets `reads_known_side`, `KnownSide` corrects the bias of a pair's
    only known id.

    Parameters
    ----------
    build : callable
        Makes the module from the training graph.
    graph : ReviewGraph
        The training rows, and after them any that were folded in.
    embedder : ReviewEmbedder or None
        What gave the edges their vectors, if they have any.
    module_sizes, sizes : pair of int
        As for `ModuleAdapter`.
    """

    module: Any

    def __init__(
        self,
        build: GraphBuilder,
        graph: ReviewGraph,
        embedder: ReviewEmbedder | None,
        *,
        module_sizes: tuple[int, int],
        sizes: tuple[int, int],
    ) -> None:
        module = build(graphs.before_fold_in(graph, module_sizes))
        has_methods = all(callable(getattr(module, name, None)) for name in ("encode", "rate"))
        if not isinstance(module, nn.Module) or not has_methods:
            raise SettingError(
                "build_graph_network must return an nn.Module that has the methods encode(graph) "
                f"and rate(users, items), and {type(module).__name__} is not one."
            )
        super().__init__(module, module_sizes=module_sizes, sizes=sizes, word_vectors=None)
        self._graph = graph
        self._embedder = embedder
        self.known_side: KnownSide | None = None
        if embedder is not None and getattr(module, "reads_known_side", False):
            self.known_side = KnownSide(sizes, embedder.width)

    @classmethod
    def for_training(
        cls, build: GraphBuilder, training: Training, *, reads_vectors: bool, width: int | None
    ) -> Self:
        """A new module on the graph of these rows. `width` is as for `ReviewEmbedder.learn`."""
        embedder = None
        vectors = np.zeros((len(training.ratings), 0), np.float32)
        if reads_vectors:
            embedder, vectors = ReviewEmbedder.learn(training, width)
        graph = graphs.graph_of(training, vectors)
        return cls(build, graph, embedder, module_sizes=training.sizes, sizes=training.sizes)

    @classmethod
    def for_loading(
        cls,
        build: GraphBuilder,
        stored: ArrayReader,
        *,
        reads_vectors: bool,
        module_sizes: tuple[int, int],
        sizes: tuple[int, int],
    ) -> Self:
        """A new module on the graph that `stored_inputs` gave."""
        embedder = ReviewEmbedder.restored(stored.under("embedder")) if reads_vectors else None
        width = 0 if embedder is None else embedder.width
        graph = graphs.restored_graph(stored.under("graph"), most_ids=sizes, width=width)
        adapter = cls(build, graph, embedder, module_sizes=module_sizes, sizes=sizes)
        if NEEDS_FORMAT not in stored:
            adapter.known_side = None
        return adapter

    @property
    def graph(self) -> ReviewGraph:
        """The graph, which follows the weights to their device."""
        self._graph = graphs.moved(self._graph, self.device)
        return self._graph

    @property
    def own_sizes(self) -> tuple[int, int]:
        """The numbers of users and of items in the graph."""
        return self._graph.n_users, self._graph.n_items

    @property
    def needs_format_4(self) -> bool:
        """Whether it reads the known side."""
        return self.known_side is not None

    def before_epochs(self) -> None:
        """Learn what an id's reviews add to its bias."""
        if self.known_side is not None:
            self.known_side.learn(self._graph, self.biases)

    def predict(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """As for any module, but that the reviews correct the bias of a pair's only known id."""
        scores = super().predict(corpora, encodings, ids)
        if self.known_side is not None:
            scores += self.known_side(*ids)
        return scores

    def explain(self, pair: ExplainedPair) -> ScoreTerms:
        """As for any module, with that correction as a term of its own."""
        n_known = sum(int(ids) != UNKNOWN for ids in pair.ids)
        if self.known_side is None or n_known != 1:
            return super().explain(pair)
        return ScoreTerms(self.bias_terms(pair) | {"reviews": float(self.known_side(*pair.ids))})

    def grow(self, sizes: tuple[int, int]) -> None:
        """Make room in the biases and in their corrections."""
        super().grow(sizes)
        if self.known_side is not None:
            self.known_side.corrections.grow(sizes)

    def stored(self) -> Entries:
        """The entries of the model file."""
        entries = super().stored()
        if self.known_side is not None:
            entries |= prefixed("known_side", self.known_side.stored())
        return entries

    def stored_inputs(self) -> dict[str, Any]:
        """The graph and the embedder of its reviews, as entries of the model file."""
        entries = prefixed("graph", graphs.stored_graph(self._graph))
        if self._embedder is not None:
            entries |= prefixed("embedder", self._embedder.stored())
        return entries

    def plain_batch(self, corpora: Corpora, batch: Batch) -> TrainingBatch:
        """The batch, with the graph."""
        return super().plain_batch(corpora, batch)._replace(graph=self.graph)

    def encode_sides(self, corpora: Corpora) -> list[Tensor]:
        """The module's encodings. An id outside the graph has zeros, which nothing rates."""
        encodings = graph_encodings(self.module, self.graph)
        return [_padded(encodings[side], self.sizes[side] + 1) for side in SIDES]

    def encoding_width(self, side: int, corpora: Corpora) -> None:
        """None, as only a pass over the whole graph would tell."""

    def encode_added(self, side: int, corpora: Corpora, earlier: Tensor) -> Tensor:
        """Zeros for the new ids, until `with_new_rows` has their edges."""
        return _padded(earlier, self.sizes[side] + 1)

    def with_new_rows(self, new: FoldInData, encodings: list[Tensor]) -> list[Tensor]:
        """Add the rows to the graph and encode their new ids, if the module can."""
        if not getattr(self.module, "encodes_new_ids", False):
            return encodings
        vectors = np.zeros((len(new.ratings), 0), np.float32)
        if self._embedder is not None:
            vectors = self._embedder.encode(new.reviews)
        added = graphs.moved(graphs.graph_of(new, vectors), self.device)
        self._graph = graphs.joined(self.graph, added)
        if self.known_side is not None:
            self.known_side.read(self.graph, self.biases, first_ids=new.known)
        fresh = self.encode_sides(())
        for side in SIDES:
            n_known = new.known[side]
            fresh[side][:n_known] = encodings[side][:n_known]
        return fresh

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The module's scores for pairs of ids of the graph."""
        return graph_scores(self.module, encodings, ids)

    def evidence(self, pair: ExplainedPair) -> Iterator[Evidence]:
        """The user's and the item's reviews whose vectors move the prediction most.

        A review's weight is its vector times the prediction's gradient with respect to it.
        """
        if self._embedder is None:
            return
        graph = self.graph
        vectors = graph.vectors.detach().requires_grad_()
        with torch.enable_grad():
            encodings = graph_encodings(self.module, dataclasses.replace(graph, vectors=vectors))
            score = graph_scores(self.module, encodings, pair.ids)
        for layer in self.modules():
            if isinstance(layer, SparseEmbedding):
                layer.take_gradients()  # forgets the lookups, which no optimiser will take
        if not score.requires_grad:
            return
        [gradient] = torch.autograd.grad(score, vectors, materialize_grads=True)
        ends = graph.users, graph.items
        for side in SIDES:
            [edges] = torch.where(ends[side] == pair.ids[side])
            weights = (gradient[edges] * vectors[edges]).sum(1) * pair.rating_unit
            for place in weights.abs().argsort(descending=True, stable=True)[:EVIDENCE_SHOWN]:
                if weights[place]:
                    other = int(ends[other_side(side)][edges[place]])
                    heading = review_heading(side, pair.id_names[other_side(side)][other])
                    yield Evidence(heading, "", float(weights[place]))


def graph_encodings(module: Any, graph: ReviewGraph) -> Sequence[Tensor]:
    """What a module's `encode` gives, once it is found to be a table for each side."""
    encodings = module.encode(graph)
    is_sequence = isinstance(encodings, tuple | list)
    parts = encodings if is_sequence else [encodings]
    shapes = [tuple(getattr(part, "shape", ())) for part in parts]
    if [shape[:-1] for shape in shapes] != [(graph.n_users,), (graph.n_items,)]:
        raise SettingError(
            f"{type(module).__name__}.encode must return two tensors, of the shapes "
            f"({graph.n_users}, width) for the users and ({graph.n_items}, width) for the items, "
            f"but it returned {' and '.join(map(str, shapes))}."
        )
    return parts


def graph_scores(module: Any, encodings: Sequence[Tensor], ids: Sequence[Tensor]) -> Tensor:
    """What a module's `rate` gives for pairs of ids, as one score for each."""
    scores = module.rate(encodings[USERS][ids[USERS]], encodings[ITEMS][ids[ITEMS]])
    return one_score_each(scores, len(ids[USERS]), f"{type(module).__name__}.rate")


def _padded(table: Tensor, n_rows: int) -> Tensor:
    return nn.functional.pad(table, (0, 0, 0, n_rows - len(table)))
