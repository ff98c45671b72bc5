"""Looks for what the parts of a given split share, and so could leak from one to another."""

from typing import Any

import numpy as np

from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Int32s
from fastrev.data.reviews import Reviews
from fastrev.studies.engine.splits import Split, has_twin_in

Finding = dict[str, Any]
"""Of the `rows` of one `part`, how many have their pair or a twin in the part `shared_with`."""

_PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}
_PAIRS_OF_PARTS = ("validation", "train"), ("test", "train"), ("test", "validation")
# A part with more than this share of its ratings beyond the training range is on another scale.
_MOST_OUT_OF_RANGE = 0.1


def audit(split: Split, number: int) -> list[Finding]:
    """A finding for each two parts of one table. `twins` is None if either has no text."""
    findings = []
    for name, other_name in _PAIRS_OF_PARTS:
        part = getattr(split, name)
        other = getattr(split, other_name)
        is_shared = find_pairs(_pairs(other), _pairs(part)) >= 0
        n_twins = None
        if _has_twin_keys(part) and _has_twin_keys(other):
            n_twins = int(np.sum(has_twin_in(part, other) & ~is_shared))
        findings.append(
            {
                "split": number,
                "part": name,
                "shared_with": other_name,
                "rows": len(part),
                "pairs": int(is_shared.sum()),
                "twins": n_twins,
            }
        )
    return findings


def _pairs(part: Reviews) -> tuple[Int32s, Int32s]:
    return part.user_column.codes, part.item_column.codes


def _has_twin_keys(part: Reviews) -> bool:
    keys = part.twin_keys()
    return keys is not None and bool(keys.any())


def leaks(findings: list[Finding]) -> list[str]:
    """A sentence for each kind of row that two parts share, counted over all the splits."""
    sentences = []
    for name, other_name in _PAIRS_OF_PARTS:
        own = [
            each for each in findings if (each["part"], each["shared_with"]) == (name, other_name)
        ]
        n_rows = sum(each["rows"] for each in own)
        for key, what in ("pairs", "their user-item pair"), ("twins", "a twin"):
            count = sum(each[key] or 0 for each in own)
            if count:
                sentences.append(
                    f"{count:,} of {n_rows:,} {_PART_NAMES[name]} rows have {what} in the "
                    f"{_PART_NAMES[other_name]} set."
                )
    return sentences


def audit_note(findings: list[Finding], source: Reviews) -> str:
    """What the audit found in the splits of this table, for a report."""
    sentences = leaks(findings) or ["The parts share no user-item pair."]
    n_twins = {each["twins"] for each in findings}
    if n_twins == {0}:
        sentences.append("They share no twin.")
    elif None in n_twins and _has_twin_keys(source):
        sentences.append("Twins could not be looked for in a part without text.")
    return f"Audit: {' '.join(sentences)}"


def id_doubts(split: Split) -> list[str]:
    """A sentence for the users, and one for the items, if no test row has a known one."""
    columns = {
        "user": (split.test.user_column, split.train.user_column),
        "item": (split.test.item_column, split.train.item_column),
    }
    return [
        f"No {side} of the test set is in the training set. Unless that is meant, check that both "
        f"spell their {side} ids alike."
        for side, (test, train) in columns.items()
        if not np.isin(test.used(), train.used()).any()
    ]


def scale_doubts(split: Split) -> list[str]:
    """A sentence for each held-out part whose ratings seem to be on another scale."""
    low = split.train.ratings.min()
    high = split.train.ratings.max()
    sentences = []
    for name in "validation", "test":
        ratings = getattr(split, name).ratings
        if np.mean((ratings < low) | (ratings > high)) > _MOST_OUT_OF_RANGE:
            sentences.append(
                f"The {name} ratings run from {ratings.min():g} to {ratings.max():g}, and the "
                f"training ratings from {low:g} to {high:g}. Check that they are on one scale."
            )
    return sentences
