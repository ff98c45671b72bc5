"""Makes a `Network` of any `nn.Module` that scores pairs of ids."""

import inspect
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastrev.core.explanation import ScoreTerms
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.errors import ModelFileError, SettingError
from fastrev.models.neural.engine.corpus import Query, ReviewCorpus
from fastrev.models.neural.engine.explaining import ExplainedPair
from fastrev.models.neural.engine.network import Batch, Corpora, Network, TrainingBatch
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.embeddings import Entries
from fastrev.models.neural.layers.words import Texts


class ModuleAdapter(Network):
    """Trains a user's module on its own, and asks it only about the ids that it was built for.

    Nothing can be assumed of the module's tables, so it never sees an unknown id or one that was
    folded in. Such a pair is predicted by ridge biases, which take no part in training.

    Parameters
    ----------
    module : nn.Module
        Its `forward` takes the users and the items, and then their texts if there is text.
    module_sizes : pair of int
        The numbers of users and of items that it was built for.
    sizes : pair of int
        The same numbers, with the ids that were folded in since.
    word_vectors : Tensor or None
        The vectors that it was built from, which are kept so that loading can build it again.
    """

    biases: Biases
    smallest_batch = 2  # batch normalisation refuses a single row

    def __init__(
        self,
        module: nn.Module,
        *,
        module_sizes: tuple[int, int],
        sizes: tuple[int, int],
        word_vectors: Tensor | None,
    ) -> None:
        super().__init__(sizes, word_vectors)
        self.module = module
        self.module_sizes = module_sizes
        self.biases = Biases(sizes, trainable=False)

    @property
    def own_sizes(self) -> tuple[int, int]:
        """The module is asked about the ids below these numbers of users and of items."""
        return self.module_sizes

    def plain_batch(self, corpora: Corpora, batch: Batch) -> TrainingBatch:
        """The batch, with the texts that the module's `forward` takes."""
        users, items = batch.queries
        texts = _texts(corpora, batch.queries)
        return TrainingBatch(users.ids, items.ids, batch.ratings, batch.rows, texts, graph=None)

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """Vectors of width zero: the module does not say how it encodes one side."""
        return torch.zeros(len(query.ids), 0, device=query.ids.device)

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The module's scores for pairs of its own ids."""
        texts = _texts(corpora, [Query.whole(ids[side]) for side in SIDES])
        return module_scores(self.module, ids[USERS], ids[ITEMS], texts)

    def predict(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The module's score for a pair of its own ids, and the biases for any other."""
        scores: Tensor = self.biases(ids[USERS], ids[ITEMS])
        is_own = self._is_own(ids)
        if is_own.any():
            own_scores = self.rate_ids(corpora, encodings, [x[is_own] for x in ids])
            scores[is_own] = own_scores.to(scores.dtype)
        return scores

    def pairs_per_call(self, corpora: Corpora) -> int:
        """Fewer with text, which is read again for each pair."""
        return min(super().pairs_per_call(corpora), self.ids_per_call(corpora))

    def explain(self, pair: ExplainedPair) -> ScoreTerms:
        """The module's score as one term, or else the biases."""
        if self._is_own(pair.ids):
            return ScoreTerms({"network": pair.score}, tuple(self.evidence(pair)))
        return ScoreTerms(self.bias_terms(pair))

    def grow(self, sizes: tuple[int, int]) -> None:
        """Make room in the biases only."""
        self.sizes = sizes
        self.biases.grow(sizes)

    def as_built(self) -> nn.Module:
        """The user's module."""
        return self.module

    def stored(self) -> Entries:
        """The entries of the model file. The module's keys are those of its `state_dict`."""
        return {
            "module_sizes": torch.tensor(self.module_sizes),
            **prefixed("module", self.module.state_dict()),
            **prefixed("biases", self.biases.stored()),
        }

    def _is_own(self, ids: Sequence[Tensor]) -> Tensor:
        """Which pairs have a user and an item that the module can be asked about."""
        users, items = ids
        is_own_user = (users != UNKNOWN) & (users < self.own_sizes[USERS])
        is_own_item = (items != UNKNOWN) & (items < self.own_sizes[ITEMS])
        return is_own_user & is_own_item


def as_network(
    module: nn.Module,
    *,
    module_sizes: tuple[int, int],
    sizes: tuple[int, int],
    word_vectors: Tensor | None,
) -> Network:
    """The module itself if it is a `Network`, and otherwise an adapter with these arguments."""
    if isinstance(module, Network):
        return module
    if not isinstance(module, nn.Module):
        raise SettingError(f"build_network must return an nn.Module, not {type(module).__name__}.")
    _require_arguments(module, has_text=word_vectors is not None)
    if word_vectors is not None:
        word_vectors = word_vectors.clone()  # the module may train the ones that it was given
    return ModuleAdapter(module, module_sizes=module_sizes, sizes=sizes, word_vectors=word_vectors)


def module_scores(
    module: nn.Module, users: Tensor, items: Tensor, texts: Sequence[Texts]
) -> Tensor:
    """What a module's `forward` gives, as one score for each pair."""
    scores = module(users, items, *texts)
    return one_score_each(scores, len(users), f"{type(module).__name__}.forward")


def one_score_each(scores: object, n_pairs: int, method: str) -> Tensor:
    """The result of a module's method in the shape (n_pairs,), or an error that names it."""
    if isinstance(scores, Tensor) and scores.numel() == n_pairs:
        return scores.reshape(-1)
    found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
    raise SettingError(
        f"{method} must return one score for each pair, but for {n_pairs:,} pairs it returned "
        f"{found}. What only the loss needs belongs in another method, for training_loss to call."
    )


def _require_arguments(module: nn.Module, *, has_text: bool) -> None:
    names = ["users", "items", "user_texts", "item_texts"] if has_text else ["users", "items"]
    try:
        inspect.signature(module.forward).bind(*names)
    except TypeError:
        raise SettingError(
            f"{type(module).__name__}.forward must take ({', '.join(names)}), since the model's "
            f"needs_text is {has_text}."
        ) from None
    except ValueError:
        pass  # a traced module has no signature


def sizes_to_build(stored: ArrayReader, sizes: tuple[int, int]) -> tuple[int, int]:
    """The sizes at which a file's module must be built. Only an adapter's may be below `sizes`."""
    try:
        n_users, n_items = stored.array("network.module_sizes", np.int64, 2).tolist()
    except ModelFileError:
        return sizes  # the file holds a `Network`, or else loading the adapter refuses it
    in_range = 0 < n_users <= sizes[USERS] and 0 < n_items <= sizes[ITEMS]
    stored.require(in_range, "network.module_sizes")
    return n_users, n_items


def _texts(corpora: Corpora, queries: Sequence[Query]) -> tuple[Texts, ...]:
    return tuple(_texts_of_side(corpus, queries[side]) for side, corpus in enumerate(corpora))


def _texts_of_side(corpus: ReviewCorpus, query: Query) -> Texts:
    """A document for each id, or `n_reviews` texts in a row for each."""
    if corpus.limits.n_reviews is None:
        return corpus.documents(query)
    return corpus.reviews(corpus.slots(query).flatten())
