"""The sentences that `evaluate` puts under its table."""

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.reviews import Reviews
from fastrev.evaluation.rating_errors import mean_squared
from fastrev.evaluation.scoring import relevance_note
from fastrev.evaluation.top_n import RankingBasis


def ranking_notes(model: str, basis: RankingBasis, n_rows: int) -> list[str]:
    """What the ranking metrics of a model assumed, on a test set of `n_rows`."""
    notes = [
        f"{model}'s lists for {basis.n_users:,} users, from all {basis.n_items:,} items but the "
        "user's own training items.",
        relevance_note(basis.min_rating, basis.n_relevant / n_rows, has_ratings=basis.has_ratings),
    ]
    if basis.n_new_users:
        notes.append(f"Unknown users, who get the list for a newcomer: {basis.n_new_users:,}.")
    if basis.n_new_item_rows:
        notes.append(
            "Relevant rows with an unknown item, which count as misses: "
            f"{basis.n_new_item_rows:,} of {basis.n_relevant:,}."
        )
    return notes


def seen_relevant_rows_note(basis: RankingBasis) -> str:
    """That lists were judged on training rows."""
    return (
        f"The model was trained on {basis.n_seen_rows:,} of the {basis.n_relevant:,} relevant "
        "rows. It never lists those items, so they count as misses."
    )


def seen_rows_note(n_seen: int, n_rows: int) -> str:
    """That errors were measured on training rows."""
    return (
        f"The model was trained on the pairs of {n_seen:,} of the {n_rows:,} test rows, so these "
        "errors are likely to be lower than on new rows. Score it on rows that were held out."
    )


def clipping_notes(predictions: Float64s, test: Reviews, train: Reviews | None) -> list[str]:
    """If any prediction is off the ratings' scale, what clipping would make of the MSE."""
    ratings = train.ratings if train is not None and train.has_ratings else test.ratings
    low = ratings.min()
    high = ratings.max()
    clipped = np.clip(predictions, low, high)
    n_outside = np.count_nonzero(clipped != predictions)
    if not n_outside:
        return []
    return [
        f"{n_outside:,} of {len(test):,} predictions lie outside the ratings' range, {low:g} to "
        f"{high:g}, and were scored as given. fastrev's models clip theirs, which would make this "
        f"MSE {mean_squared(clipped - test.ratings):.5g}."
    ]
