"""The names of models and data sets, as a paper would print them."""

import re
from collections import Counter
from collections.abc import Iterable

from fastrev.core.registry import registered

_SUFFIXES = re.compile(
    r"(?:\.(?:[ct]sv|txt|data?|inter|votes|jsonl?|ndjson|parquet|xlsx?|ods|gz|bz2|xz|zst|zip))+\Z",
    re.IGNORECASE,
)
# How the Amazon sets of 2014 are named: reviews_Baby.json.gz, or reviews_Baby_5.json.gz.
_AMAZON_FILE = re.compile(r"reviews_(?P<category>[A-Z].*?)(?:_(?P<k>5|10))?\.json(?:\.gz)?")


def model_title(label: str) -> str:
    """The proper name of the model that has this name. Any other label stays as it was given."""
    kind = registered(label)
    return label if kind is None else kind.title()


def data_title(name: str) -> str:
    """A file's name without its suffixes and underscores. Any other name stays as it was given."""
    stem = _SUFFIXES.sub("", name)
    if stem == name or not stem.strip("_"):
        return name
    if amazon := _AMAZON_FILE.fullmatch(name):
        stem = amazon["category"] + (f" {amazon['k']}-core" if amazon["k"] else "")
    words = stem.replace("_", " ").strip()
    return words.capitalize() if words.islower() else words


def data_titles(names: Iterable[str]) -> dict[str, str]:
    """Each name's title. Names that would share one are kept as they are."""
    titles = {name: data_title(name) for name in names}
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else name for name, title in titles.items()}
