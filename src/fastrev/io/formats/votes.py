"""Reads the votes files of HFT's authors: lines of user, item, rating, time, length and words."""

import re
from collections.abc import Iterator

from fastrev.io.formats.lines import numbered_lines
from fastrev.io.records import BrokenRows, NumberedRecord, RecordSource, dict_source

_VOTE = re.compile(
    r"(?P<user>[^\s,;]+) +"
    r"(?P<item>[^\s,;]+) +"
    r"(?P<rating>-?[\d.]+) +"
    r"(?P<time>-?\d+) +"
    r"\d{1,9}"  # the number of words
    r"(?: +(?P<text>.*)|\s*)"
)


def is_vote_line(line: str) -> bool:
    """Whether this line is a vote."""
    return _VOTE.fullmatch(line) is not None


def votes_source(blocks: Iterator[str], broken: BrokenRows) -> RecordSource:
    """The records of a votes file, with the columns user, item, rating, time and text."""
    return dict_source(_records(blocks, broken))


def _records(blocks: Iterator[str], broken: BrokenRows) -> Iterator[NumberedRecord]:
    for number, line in numbered_lines(blocks):
        line = line.strip()
        vote = _VOTE.fullmatch(line)
        if vote:
            user, item, rating, time, text = vote.groups(default="")
            yield number, {"user": user, "item": item, "rating": rating, "time": time, "text": text}
        elif line:
            broken.add("not a line of votes", number)
