"""Notes that several files were read as one data set, and warns if they look like a split."""

import os
import re
from collections.abc import Iterator, Sequence

from fastrev.data.reading import merged_note

# A word of a file's name, which may be in snake_case or in camelCase.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PART_OF_A_SPLIT = re.compile(
    r"(?P<part>train|base|val|valid|validation|dev|test|eval|holdout|heldout)"
    r"(?:ing)?(?:set|data)?"
)


def without_shared_folder(names: Sequence[str]) -> list[str]:
    """The files' paths, relative to the deepest folder that holds them all."""
    paths = [os.path.abspath(name) for name in names]
    try:
        folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    except ValueError:  # They are on different drives.
        return paths
    return [os.path.relpath(path, folder).replace(os.sep, "/") for path in paths]


def _split_words(name: str) -> frozenset[str]:
    """The words of a file's name that stand for a part of a split, such as "train"."""
    matches = (_PART_OF_A_SPLIT.fullmatch(word.lower()) for word in _WORD.findall(name))
    return frozenset(match["part"] for match in matches if match)


def merged_split_doubts(names: Sequence[str]) -> Iterator[str]:
    """A warning if the files' names differ in words such as "train" and "test".

    The pieces of one training file are all named alike, so they get no warning.
    """
    kinds_of_name = set(map(_split_words, names))
    if len(kinds_of_name) > 1:
        yield (
            f"{merged_note(names)} Their names look like the parts of a split, and that split is "
            "lost: any new one mixes their rows. To keep it, name the files with --train, "
            "--validation and --test, or read each on its own and pass them to compare as splits=."
        )
