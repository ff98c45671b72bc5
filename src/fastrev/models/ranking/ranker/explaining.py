"""Why Ranker gives an item its score: in terms that add up, and in a sentence for the customer."""

from typing import NamedTuple

import numpy as np

from fastrev._kernels.models.rerank import N_FEATURES
from fastrev._utils.arrays import Strings
from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker.catalogue import SHARED
from fastrev.models.ranking.ranker.features import POPULARITY, TERM_OF_FEATURE
from fastrev.models.ranking.ranker.item_texts import N_REVIEWS, WEIGHT
from fastrev.models.ranking.ranker.links import links_of
from fastrev.models.ranking.ranker.rows import LIKING
from fastrev.models.ranking.ranker.weights import NOT_SHORTLISTED, UNKNOWN_ITEM, RankerWeights

# As in shortlist.h, only the latest rows of a longer history count.
_LATEST_ROWS = 200
_ITEMS_SHOWN = 3
_WORDS_SHOWN = 5
# An item of the user's is named only if its link has this share of the strongest one's strength.
_WEAKEST_SHOWN = 0.3
# An item counts as liked if its rating is at least as high as this share of all ratings.
_LIKED = 0.3
_POPULAR_SHARE = 0.1
_FEWEST_POPULAR = 10


class _Source(NamedTuple):
    """One of the user's items, and what links it to the item that is being explained."""

    item: int
    strength: float
    is_liked: bool
    n_shared_users: int
    word_weights: dict[int, float]


def account(weights: RankerWeights, user: int, item: int, item_ids: Strings) -> ScoreTerms:
    """The terms of one pair's score, with the user's items and the words that led to it."""
    if item == UNKNOWN:
        return ScoreTerms({"unknown item": UNKNOWN_ITEM})
    if user == UNKNOWN:
        score = weights.signals.catalogue.popularity_now[item]
        return ScoreTerms({POPULARITY: score}, reason=_reason_of_popularity(weights, item))

    terms = _terms(weights, user, item)
    sources = _sources(weights, user, item)
    words = _shared_words(weights, sources)
    evidence = [
        Evidence("item of the user's", item_ids[source.item], source.strength) for source in sources
    ]
    if words:
        evidence.append(Evidence("shared words", " ".join(words)))
    if sources:
        reason = _reason(sources, words, item_ids, weights.row_encoder.has_ratings)
    elif "not shortlisted" in terms:
        reason = ""
    else:
        reason = _reason_of_popularity(weights, item) or "It is close to what you chose as a whole."
    return ScoreTerms(terms, tuple(evidence), reason)


def _reason_of_popularity(weights: RankerWeights, item: int) -> str:
    """Nothing, unless the item is above the average and among the most popular."""
    scores = weights.signals.catalogue.popularity_now
    n_ahead = np.count_nonzero(scores > scores[item])
    if scores[item] < 0 or n_ahead > max(_FEWEST_POPULAR, _POPULAR_SHARE * len(scores)):
        return ""
    return "It is popular now." if weights.signals.has_times else "It is popular."


def _terms(weights: RankerWeights, user: int, item: int) -> dict[str, float]:
    """Shapley values of the groups of features, against the median item of the shortlist."""
    users = np.array([user], np.int32)
    features = np.zeros((1, N_FEATURES), np.float32)
    _, [is_listed] = weights.scorer.score_pairs(users, np.array([item], np.int32), features)
    [items], [shortlist] = weights.scorer.shortlists(users, with_features=True)
    usual = np.median(shortlist[items >= 0], axis=0) if (items >= 0).any() else features[0]

    # Subset s takes the item's own features for the groups whose bits are set in s.
    groups = list(dict.fromkeys(TERM_OF_FEATURE.values()))
    subsets = np.arange(2 ** len(groups))
    has_group = (subsets[:, None] >> np.arange(len(groups))) & 1 == 1
    rows = np.repeat(features, len(subsets), axis=0)
    for column, term in enumerate(TERM_OF_FEATURE.values()):
        rows[~has_group[:, groups.index(term)], column] = usual[column]
    scores = weights.scorer.score_features(user, rows)

    terms = {"baseline": scores[0]}
    for bit, group in enumerate(groups):
        without = subsets[~has_group[:, bit]]
        gains = scores[without + 2**bit] - scores[without]
        sizes = has_group[without].sum(axis=1)
        terms[group] = np.mean(np.bincount(sizes, gains) / np.bincount(sizes))
    if not is_listed:
        terms["not shortlisted"] = NOT_SHORTLISTED
    return terms


def _sources(weights: RankerWeights, user: int, item: int) -> list[_Source]:
    """The user's items with the strongest links to this one, through their users or their words."""
    signals = weights.signals
    degrees = signals.catalogue.degrees
    own_words = _keywords(weights, item)
    history, values = links_of(signals.histories, user)
    sources = []
    for source, liking in zip(history[-_LATEST_ROWS:], values[-_LATEST_ROWS:, LIKING], strict=True):
        neighbours, sums = links_of(signals.catalogue.neighbours, source)
        n_shared = sums[neighbours == item, SHARED].sum()
        word_weights = {
            word: weight * own_words[word]
            for word, weight in _keywords(weights, source).items()
            if word in own_words
        }
        cosine = n_shared / np.sqrt((degrees[source] + 3) * (degrees[item] + 3))
        strength = float(liking * (cosine + sum(word_weights.values()) / 2))
        if strength > 0 and source != item:
            sources.append(_Source(source, strength, liking >= _LIKED, int(n_shared), word_weights))
    sources.sort(key=lambda source: -source.strength)
    strong = [each for each in sources if each.strength >= _WEAKEST_SHOWN * sources[0].strength]
    return strong[:_ITEMS_SHOWN]


def _keywords(weights: RankerWeights, item: int) -> dict[int, float]:
    """An item's keywords with their weights. Of several reviews, one alone is not enough."""
    texts = weights.signals.item_texts
    if not len(texts.n_texts):
        return {}
    words, values = links_of(texts.keywords, item)
    is_agreed = values[:, N_REVIEWS] >= min(2, texts.n_texts[item])
    return dict(zip(words[is_agreed].tolist(), values[is_agreed, WEIGHT].tolist(), strict=True))


def _shared_words(weights: RankerWeights, sources: list[_Source]) -> list[str]:
    if weights.text_encoder is None:
        return []
    totals: dict[int, float] = {}
    for source in sources:
        for word, weight in source.word_weights.items():
            totals[word] = totals.get(word, 0) + weight
    shown: list[str] = []
    for word in weights.text_encoder.words[sorted(totals, key=lambda word: -totals[word])]:
        # "tuners" adds nothing to "tuner", and a number or a letter alone says nothing.
        is_variant = any(word.startswith(other) or other.startswith(word) for other in shown)
        if len(word) > 1 and not word.isdigit() and not is_variant:
            shown.append(word)
    return shown[:_WORDS_SHOWN]


def _reason(sources: list[_Source], words: list[str], item_ids: Strings, has_ratings: bool) -> str:
    verb = "chose"
    if has_ratings:
        verb = "liked" if all(source.is_liked for source in sources) else "rated"
    names = [item_ids[source.item] for source in sources]
    sentences = [f"Because you {verb} {_quoted(names)}."]
    is_single = len(sources) == 1
    if any(source.n_shared_users > 1 for source in sources):
        which = "that" if is_single else "one of those"
        sentences.append(f"Other people who chose {which} also chose this.")
    if words:
        which = "both" if is_single else "this and of those"
        sentences.append(f"Reviews of {which} mention {_quoted(words)}.")
    return " ".join(sentences)


def _quoted(names: list[str]) -> str:
    *others, last = [f'"{name}"' for name in names]
    return f"{', '.join(others)} and {last}" if others else last
