"""The Ranker that makes a Blend's lists."""

import dataclasses

from fastrev._utils.arrays import Float64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.training import ITEMS, USERS, Training, Weights
from fastrev.data.ids import IdColumn
from fastrev.data.reviews import Reviews
from fastrev.models.ranking.ranker.model import Ranker


def learn_ranker(training: Training, *, use_text: bool) -> Weights:
    """The weights that a Ranker with its defaults learns from these rows."""
    reviews = training.reviews
    if not use_text:
        reviews = dataclasses.replace(
            reviews, text_column=None, vector_column=None, original_digests=reviews.twin_keys()
        )
    [(_, weights)] = Ranker()._train(dataclasses.replace(training, reviews=reviews))
    return weights


def learn_ranker_of_pairs(fitted: Fitted, ratings: Float64s, n_threads: int | None) -> Weights:
    """The same from a fit's own pairs, for a file of format 1. They have no text and no times."""
    reviews = Reviews(
        user_column=IdColumn(fitted.users.ids, fitted.rated[USERS]),
        item_column=IdColumn(fitted.items.ids, fitted.rated[ITEMS]),
        ratings=ratings,
    ).without_repeats()
    with ThreadPool(n_threads) as team:
        training = Training(
            reviews=reviews,
            ids=(reviews.user_column.codes, reviews.item_column.codes),
            sizes=fitted.sizes,
            ratings=fitted.scale.standardise(reviews.ratings),
            seed=fitted.seed,
            team=team,
        )
        return learn_ranker(training, use_text=False)


def as_ranker(fitted: Fitted, weights: Weights) -> Ranker:
    """A fitted Ranker with these weights, which shares a Blend's ids and pairs."""
    ranker = Ranker()
    ranker._fitted = dataclasses.replace(
        fitted, weights=weights, settings=ranker.settings(), ratings=None
    )
    return ranker
