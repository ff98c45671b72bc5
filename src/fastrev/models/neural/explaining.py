"""The phrases and reviews behind one of a network's predictions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.threads import ThreadPool
from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.fitted import Fitted
from fastrev.core.training import SIDE_NAMES, SIDES
from fastrev.models.neural.corpus import FIRST_WORD, Query, Shelf, Texts
from fastrev.models.neural.deepconn import DocumentTowers
from fastrev.models.neural.mpcn import MPCNNetwork
from fastrev.models.neural.narre import NARRENetwork
from fastrev.models.neural.runtime import computing
from fastrev.models.neural.text_layers import PaddedWords
from fastrev.models.neural.weights import NeuralWeights

_SHOWN, _WORDS_SHOWN = 5, 30


def _spelled(weights: NeuralWeights, tokens: Tensor) -> str:
    return " ".join(
        weights.words[t - FIRST_WORD] if t >= FIRST_WORD else "?" for t in tokens.tolist() if t
    )


def _within_one_review(shelf: Shelf, document: Texts, end: int) -> Tensor:
    """The tokens of the window that ends here, less any from the review before or after."""
    start, length = document.spans[0, :2].tolist()
    places = start + torch.arange(max(end - 2, 0), min(end + 1, length), device=shelf.tokens.device)
    reviews = torch.searchsorted(shelf.first_token, places, right=True)
    return shelf.tokens[places[reviews == reviews.median()]]


def _phrases(
    weights: NeuralWeights, network: DocumentTowers, ids: Sequence[Tensor], unit: float
) -> Iterator[Evidence]:
    """Each filter's winning window, weighted by its feature times the score's slope in that."""
    encoded = [weights.encoded()[side][ids[side]].requires_grad_() for side in SIDES]
    with torch.enable_grad():
        slopes = torch.autograd.grad(network.rate(*encoded).sum(), encoded)
    for side in SIDES:
        texts, tower = weights.shelves[side].documents(Query.whole(ids[side])), network.tower(side)
        words = PaddedWords(network.words, texts)
        effects = (
            unit
            * tower.features(words)[0]
            * (slopes[side][0, : tower.output.out_features] @ tower.output.weight)
        )
        found: dict[str, float] = defaultdict(float)
        for start, effect in zip(
            words.responses(tower.filters)[0].argmax(0).tolist(), effects.tolist(), strict=True
        ):
            window = _within_one_review(weights.shelves[side], texts, start)
            found[_spelled(weights, window)] += effect
        for phrase in sorted(filter(None, found), key=lambda x: -abs(found[x]))[:_SHOWN]:
            yield Evidence(f"phrase in the {SIDE_NAMES[side]}'s reviews", phrase, found[phrase])


def _review(
    weights: NeuralWeights,
    fitted: Fitted,
    side: int,
    review: Tensor,
    verb: str,
    weight: float | None,
) -> Evidence:
    shelf = weights.shelves[side]
    partner = (fitted.items, fitted.users)[side].ids[int(shelf.partners[review]) - 1]
    text = _spelled(weights, shelf.reviews(review[None]).padded()[0, :_WORDS_SHOWN])
    return Evidence(f"{verb} review {('of', 'by')[side]} {partner}", text, weight)


def _evidence(weights: NeuralWeights, fitted: Fitted, ids: Sequence[Tensor]) -> Iterator[Evidence]:
    network, shelves = weights.network, weights.shelves
    if isinstance(network, DocumentTowers):
        yield from _phrases(weights, network, ids, fitted.scale.deviation)
    elif isinstance(network, NARRENetwork):
        for side in SIDES:
            slots = shelves[side].slots(Query.whole(ids[side]))
            attention = network.attend(side, shelves, slots)[1][0]
            for slot in attention.argsort(descending=True, stable=True)[:_SHOWN]:
                if slots[0, slot]:
                    yield _review(
                        weights, fitted, side, slots[0, slot], "attended", float(attention[slot])
                    )
    elif isinstance(network, MPCNNetwork):
        sides = network.encoded_sides(shelves, weights.encoded(), ids)
        for pointer in range(len(network.word_keys)):
            for side, logits in enumerate(network.point(pointer, sides)):
                if review := sides[side].slots[0, logits.argmax()]:
                    yield _review(weights, fitted, side, review, "pointed", None)


def account(weights: NeuralWeights, fitted: Fitted, pair: tuple[int, int]) -> ScoreTerms:
    score, terms = float(weights.score(*np.array(pair, np.int32)[:, None])[0]), {}
    with ThreadPool(1) as team, computing(team):
        ids = (torch.tensor(pair, device=weights.device) + 1)[:, None].unbind()
        if (biases := weights.network.biases) is not None:
            terms = {
                f"{SIDE_NAMES[s]} bias": float(biases.values[s](ids[s]))
                for s in SIDES
                if pair[s] >= 0
            }
            if min(pair) < 0:
                return ScoreTerms(terms)
        return ScoreTerms(
            terms | {"network": score - sum(terms.values())}, tuple(_evidence(weights, fitted, ids))
        )
