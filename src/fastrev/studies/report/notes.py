"""The sentences in which a comparison and a study's report say how their figures were made."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fastrev._utils.terminal import printable
from fastrev.data.reading import merged_note
from fastrev.data.reviews import Reviews


class SearchSummary(NamedTuple):
    """One model's tuning on one split: its number of trials, and the settings left at an edge."""

    label: str
    n_trials: int
    at_edge: Mapping[str, str]


def listed(words: Iterable[str]) -> str:
    """The distinct words in a sentence: "a", "a and b", or "a, b and c"."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def by_place(phrases: Iterable[tuple[str, str]]) -> str:
    """From pairs of a place and a phrase, the one that they share, or "x for a; y for b and c"."""
    places = defaultdict(list)
    for place, phrase in phrases:
        places[phrase].append(place)
    if len(places) == 1:
        return next(iter(places))
    return "; ".join(f"{phrase} for {listed(own)}" for phrase, own in places.items())


def as_ratio(fractions: Iterable[float]) -> str:
    """A split's shares in percent: "80:10:10"."""
    return ":".join(f"{100 * share:g}" for share in fractions)


def core_taken(reviews: Reviews) -> int:
    """The largest k for which these rows were cut to their k-core; 0 if they never were."""
    return max((step["k"] for step in reviews.protocol if step["step"] == "k_core"), default=0)


def describe(reviews: Reviews) -> dict[str, Any]:
    """The facts about a data set that go with every result on it."""
    return {
        "fingerprint": reviews.fingerprint,
        "synthetic": reviews.is_synthetic,
        "has_ratings": reviews.has_ratings,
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
    notes = []
    if facts["merged"]:
        notes.append(merged_note(facts["merged"]))
    for reason, count in facts["dropped"].items():
        notes.append(f"Dropped {count:,}: {reason}.")
    if facts["k_core"]:
        notes.append(f"These rows are the source's {facts['k_core']}-core.")
    return [printable(note) for note in notes]


def _trial_counts(searches: list[SearchSummary]) -> str:
    """The number of trials in one model's searches, or the range of those numbers."""
    fewest = min(search.n_trials for search in searches)
    most = max(search.n_trials for search in searches)
    if most == 1:
        return "1 (nothing to tune)"
    return str(most) if fewest == most else f"{fewest} to {most}"


def _edge_phrases(label: str, searches: list[SearchSummary]) -> list[str]:
    """How often each of one model's settings ended at each edge."""
    counts: Counter[tuple[str, str]] = Counter()
    for search in searches:
        counts.update(search.at_edge.items())
    return [
        f"{label}'s {setting} at its {edge} in {count} of {len(searches)} searches"
        for (setting, edge), count in counts.items()
    ]


def tuning_notes(budget: int | str, searches: Iterable[SearchSummary]) -> list[str]:
    """The trials that each model had, and the settings whose best values lay at an edge."""
    by_label: dict[str, list[SearchSummary]] = defaultdict(list)
    for search in searches:
        by_label[search.label].append(search)
    counts = []
    edges = []
    for label, own_searches in by_label.items():
        counts.append(f"{label} {_trial_counts(own_searches)}")
        edges += _edge_phrases(label, own_searches)

    grid = "Sachdeva & McAuley's grid or, where that does not fit it, a grid over its search space"
    space = grid if budget == "grid" else "its search space"
    notes = [
        f"Tuned on each split's validation rows, among each model's given settings and {space}.",
        f"Trials on each split: {'; '.join(counts)}.",
    ]
    if edges:
        notes.append(
            f"Best at the edge of its range, so a better value may lie beyond: {'; '.join(edges)}."
        )
    return [printable(note) for note in notes]
