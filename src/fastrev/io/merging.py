"""Says so when the files that are read as one data set look like the parts of a split."""

import os
import re
import warnings
from collections.abc import Sequence

from fastrev.errors import DataWarning

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PART_OF_A_SPLIT = re.compile(
    r"(train|base|val|valid|validation|dev|test|eval|holdout|heldout)(?:ing)?(?:set|data)?"
)
_NAMES_SHOWN = 5


def merged_note(names: Sequence[str]) -> str:
    """Like "Merged 2 files into one data set: a.csv, b.csv."."""
    shown = ", ".join(names[:_NAMES_SHOWN])
    rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return f"Merged {len(names):,} files into one data set: {shown}{rest}."


def without_shared_folder(names: Sequence[str]) -> list[str]:
    """The paths from the deepest folder that holds them all."""
    paths = [os.path.abspath(name) for name in names]
    try:
        folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    except ValueError:  # they are on different drives
        return paths
    return [os.path.relpath(path, folder) for path in paths]


def _split_words(name: str) -> frozenset[str]:
    matches = (_PART_OF_A_SPLIT.fullmatch(word.lower()) for word in _WORD.findall(name))
    return frozenset(match[1] for match in matches if match)


def warn_of_a_merged_split(names: Sequence[str]) -> None:
    """Parts of one training file are all named alike, so they get no warning."""
    if len(set(map(_split_words, names))) > 1:
        warnings.warn(
            f"{merged_note(names)} Their names look like the parts of a split, and that split is "
            "lost: any new one mixes their rows. To keep it, read each file on its own, fit on the "
            "training file and score the test file with fastrev.evaluate.",
            DataWarning,
            stacklevel=4,
        )
