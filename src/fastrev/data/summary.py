"""What a data set holds, for a look before any model is fitted."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.errors import DataError

_MOST_LEVELS = 20
_N_BINS = 10
_CORES = (2, 3, 5, 10, 20, 50)


def _rating_counts(reviews: Reviews) -> dict[str, int]:
    """How many rows have each rating or, if there are many different ratings, each range."""
    levels, counts = np.unique(reviews.ratings, return_counts=True)
    if len(levels) <= _MOST_LEVELS:
        labels = [f"{level:.12g}" for level in levels]
    else:
        counts, edges = np.histogram(reviews.ratings, _N_BINS)
        labels = [f"{low:.8g} to {high:.8g}" for low, high in pairwise(edges)]
    return dict(zip(labels, counts.tolist(), strict=True))


def _text_lengths(reviews: Reviews) -> dict[str, int] | None:
    """Figures about the number of words in a review, or None if there is no text."""
    if reviews.text_column is None:
        return None
    lengths = reviews.text_column.lengths()
    percentiles = np.percentile(lengths, [50, 98, 100], method="nearest")
    median, percentile_98, longest = percentiles.tolist()
    return {
        "total": int(lengths.sum()),
        "empty": int((lengths == 0).sum()),
        "median": median,
        "98th percentile": percentile_98,
        "longest": longest,
    }


def _core_sizes(reviews: Reviews) -> dict[str, dict[str, int]]:
    """The sizes of the usual k-cores, up to the first that is empty."""
    sizes = {}
    core = reviews
    for k in _CORES:
        try:
            core = core.k_core(k)
        except DataError:
            break
        sizes[str(k)] = {"rows": len(core), "users": core.n_users, "items": core.n_items}
    return sizes


def summary(reviews: Reviews) -> dict[str, Any]:
    """The figures that `fastrev inspect` prints, as values that JSON can hold."""
    read_step = next((step for step in reviews.protocol if step["step"] == "read"), {})
    n_users = reviews.n_users
    n_items = reviews.n_items
    return {
        "layout": read_step.get("layout"),
        "merged": reviews.merged_files,
        "columns": read_step.get("columns", {}),
        "unused": read_step.get("unused", []),
        "passed_over": read_step.get("passed_over", []),
        "assumed": read_step.get("assumed", []),
        "ratings_out_of": read_step.get("ratings_out_of"),
        "rows": len(reviews),
        "users": n_users,
        "items": n_items,
        "sparsity": 1 - len(reviews) / (n_users * n_items),
        "ratings": _rating_counts(reviews) if reviews.has_ratings else {},
        "words": _text_lengths(reviews),
        "vector_width": reviews.vector_column.width if reviews.vector_column else None,
        "dropped": dict(reviews.dropped),
        "repaired": dict(reviews.repaired),
        "time_problem": reviews.time_problem,
        "twins": reviews.n_twins,
        "k_cores": _core_sizes(reviews),
        "fingerprint": reviews.fingerprint,
    }
