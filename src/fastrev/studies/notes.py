"""The sentences in which a comparison and a study's report say how their figures were made."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fastrev._utils.terminal import printable
from fastrev.data.reviews import Reviews
from fastrev.io.merging import merged_note


class Tuned(NamedTuple):
    """What one model's search on one split came to."""

    label: str
    trials: int
    at_edge: Mapping[str, str]


def core_taken(reviews: Reviews) -> int:
    """The largest k for which these rows were cut to their k-core; 0 if they never were."""
    return max((step["k"] for step in reviews.protocol if step["step"] == "k_core"), default=0)


def describe(reviews: Reviews) -> dict[str, Any]:
    """The facts about a data set that go with every result on it."""
    return {
        "fingerprint": reviews.fingerprint,
        "synthetic": reviews.is_synthetic,
        "rows": len(reviews),
        "users": reviews.n_users,
        "items": reviews.n_items,
        "twins": reviews.n_twins,
        "dropped": dict(reviews.dropped),
        "merged": reviews.merged_files,
        "k_core": core_taken(reviews),
    }


def origin_notes(facts: Mapping[str, Any]) -> list[str]:
    """What was done to the source, from the facts that `describe` gave."""
    notes = [merged_note(facts["merged"])] if facts["merged"] else []
    notes += [f"Dropped {count:,}: {reason}." for reason, count in facts["dropped"].items()]
    if facts["k_core"]:
        notes.append(f"These rows are the source's {facts['k_core']}-core.")
    return list(map(printable, notes))


def _trial_counts(searches: list[Tuned]) -> str:
    fewest, most = min(x.trials for x in searches), max(x.trials for x in searches)
    if most == 1:
        return "1 (nothing to tune)"
    return str(most) if fewest == most else f"{fewest} to {most}"


def tuning_notes(budget: int | str, searches: Iterable[Tuned]) -> list[str]:
    """The trials that each model had, and the settings whose best values lay at an edge."""
    by_label: dict[str, list[Tuned]] = {}
    for search in searches:
        by_label.setdefault(search.label, []).append(search)
    others = "Sachdeva & McAuley's grid" if budget == "grid" else "its search space"
    counts = "; ".join(f"{label} {_trial_counts(found)}" for label, found in by_label.items())
    notes = [
        f"Tuned on each split's validation rows, among each model's given settings and {others}.",
        f"Trials on each split: {counts}.",
    ]
    edges = [
        f"{label}'s {setting} at its {end} in {n} of {len(found)} searches"
        for label, found in by_label.items()
        for (setting, end), n in Counter(x for run in found for x in run.at_edge.items()).items()
    ]
    if edges:
        notes.append(
            f"Best at the edge of its range, so a better value may lie beyond: {'; '.join(edges)}."
        )
    return list(map(printable, notes))
