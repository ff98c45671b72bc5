"""Reads the votes files of HFT's authors: lines of user, item, rating, time, length and words."""

import re
from collections.abc import Iterator

from fastrev.io.formats.dicts import NumberedRecord, dict_source
from fastrev.io.formats.lines import Block, numbered_lines
from fastrev.io.records import BrokenRows, RecordSource

_VOTE = re.compile(
    r"(?P<user>[^\s,;]+) +"
    r"(?P<item>[^\s,;]+) +"
    r"(?P<rating>-?[\d.]+) +"
    r"(?P<time>-?\d+) +"
    r"(?P<n_words>\d{1,9})"
    r"(?: +(?P<text>.*)|\s*)"
)


def is_vote_line(line: str) -> bool:
    """Whether this line is a vote, and not five or more columns that spaces separate."""
    vote = _VOTE.fullmatch(line)
    if vote is None:
        return False
    words = (vote["text"] or "").split()
    has_letters = any(word[0].isalpha() for word in words)
    return has_letters or len(words) == int(vote["n_words"])


def votes_source(blocks: Iterator[Block], broken: BrokenRows) -> RecordSource:
    """The records of a votes file, with the columns user, item, rating, time and text."""
    return dict_source(_records(blocks, broken))


def _records(blocks: Iterator[Block], broken: BrokenRows) -> Iterator[NumberedRecord]:
    for number, line in numbered_lines(blocks):
        line = line.strip()
        vote = _VOTE.fullmatch(line)
        if vote:
            user, item, rating, time, _, text = vote.groups(default="")
            yield number, {"user": user, "item": item, "rating": rating, "time": time, "text": text}
        elif line:
            broken.add("not a line of votes", number)
