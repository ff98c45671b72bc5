"""Each model's colour and marker, which are the same in every figure."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple


class Style(NamedTuple):
    """A colour and a Matplotlib marker. The marker tells models apart in a print without colour."""

    colour: str
    marker: str


# These never change, so figures from separate reports can stand in one paper. Models that share
# a paper's table differ in both colour and marker.
_BY_NAME = {
    "bias": Style("#4d4d4d", "o"),
    "mf": Style("#0072b2", "s"),
    "hft": Style("#e69f00", "^"),
    "cmle": Style("#009e73", "D"),
    "blend": Style("#7b3294", "P"),
    "topicmf": Style("#56b4e9", "v"),
    "jmars": Style("#cc79a7", "<"),
    "itemknn": Style("#8c510a", ">"),
    "pmf": Style("#9a9a00", "X"),
    "globalmean": Style("#a6a6a6", "p"),
    "popular": Style("#708090", "h"),
    "ease": Style("#00a6b8", "v"),
    "ranker": Style("#d55e00", "<"),
    "neumf": Style("#17becf", "v"),
    "deepconn": Style("#74c476", "<"),
    "deepconn++": Style("#00682c", ">"),
    "transnets": Style("#b39ddb", "p"),
    "transnets++": Style("#3f2b96", "h"),
    "narre": Style("#a0522d", "X"),
    "mpcn": Style("#f781bf", "d"),
    "rgcl": Style("#b8006b", "H"),
}
_FOR_OTHER_LABELS = (
    Style("#e41a1c", "*"),
    Style("#001f6b", "d"),
    Style("#66a61e", "H"),
    Style("#000000", "X"),
)


def styles_of(labels: Iterable[str]) -> dict[str, Style]:
    """A style for each of a report's labels. A user's own take theirs in order of appearance."""
    distinct = dict.fromkeys(labels)
    unused = [style for name, style in _BY_NAME.items() if name not in distinct]
    spare = itertools.cycle([*_FOR_OTHER_LABELS, *unused])
    return {label: _BY_NAME.get(label) or next(spare) for label in distinct}
