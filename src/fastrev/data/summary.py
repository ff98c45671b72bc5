"""What a data set holds, for a look before any model is fitted."""

from typing import Any

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.errors import DataError

_MOST_BARS = 20
_CORES = 2, 3, 5, 10, 20, 50


def _histogram(reviews: Reviews) -> dict[str, int]:
    values, counts = np.unique(reviews.ratings, return_counts=True)
    labels = [f"{value:.12g}" for value in values[: _MOST_BARS + 1]]
    if len(values) > _MOST_BARS:
        counts, edges = np.histogram(reviews.ratings, 10)
        labels = [f"{edges[n]:.8g} to {edges[n + 1]:.8g}" for n in range(10)]
    return dict(zip(labels, counts.tolist(), strict=True))


def _words(reviews: Reviews) -> dict[str, int] | None:
    if reviews.text_column is None:
        return None
    lengths = np.diff(reviews.text_column.bounds(), axis=0)
    median, long, longest = np.percentile(lengths, [50, 98, 100], method="nearest").tolist()
    totals = {"total": int(lengths.sum()), "empty": int((lengths == 0).sum())}
    return totals | {"median": median, "98th percentile": long, "longest": longest}


def _cores(reviews: Reviews) -> dict[str, dict[str, int]]:
    sizes = {}
    for k in _CORES:
        try:
            reviews = reviews.k_core(k)
        except DataError:
            break
        sizes[str(k)] = {"rows": len(reviews), "users": reviews.n_users, "items": reviews.n_items}
    return sizes


def summary(reviews: Reviews) -> dict[str, Any]:
    source = next((step for step in reviews.protocol if step["step"] == "read"), {})
    n_users, n_items = reviews.n_users, reviews.n_items
    return {
        "layout": source.get("layout"),
        "merged": reviews.merged_files,
        "columns": source.get("columns", {}),
        "ratings_out_of": source.get("ratings_out_of"),
        "rows": len(reviews),
        "users": n_users,
        "items": n_items,
        "sparsity": 1 - len(reviews) / (n_users * n_items),
        "ratings": _histogram(reviews),
        "words": _words(reviews),
        "dropped": dict(reviews.dropped),
        "repaired": dict(reviews.repaired),
        "time_problem": reviews.time_problem,
        "twins": reviews.n_twins,
        "k_cores": _cores(reviews),
        "fingerprint": reviews.fingerprint,
    }
