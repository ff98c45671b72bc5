"""The two formats that no library reads: SNAP's blocks and HFT's votes."""

import re
from collections.abc import Iterator
from typing import Any

from fastrev.io.parts import LONGEST_RECORD, numbered_lines, too_long
from fastrev.io.records import BrokenRows

SNAP_FIELD = re.compile(r"((?:product|review|beer|wine|user)/\w+):(.*)")
VOTE = re.compile(r"([^\s,;]+) +([^\s,;]+) +(-?[\d.]+) +(-?\d+) +(\d{1,9})(?: +(.*)|\s*)")


def snap_records(blocks: Iterator[str], broken: BrokenRows) -> Iterator[tuple[int, dict[str, Any]]]:
    """`key: value` lines. A keyless line continues a value; a key seen again opens a record."""
    fields: dict[str, list[str]] = {}
    last: list[str] | None = None
    first, size, gap = 0, 0, False
    for number, line in numbered_lines(blocks):
        if not (line := line.strip()):
            gap = True
            continue
        if field := SNAP_FIELD.match(line.removeprefix("ï»¿")):
            if fields and (gap or field[1] in fields):
                yield first, {key: " ".join(value) for key, value in fields.items()}
                fields = {}
            if not fields:
                first, size = number, 0
            last = fields[field[1]] = [field[2].strip()]
        elif last is None:
            broken.add("outside any record", number)
        else:
            last.append(line)
        gap, size = False, size + len(line)
        if size > LONGEST_RECORD:
            raise too_long(first)
    if fields:
        yield first, {key: " ".join(value) for key, value in fields.items()}


def vote_records(blocks: Iterator[str], broken: BrokenRows) -> Iterator[tuple[int, dict[str, Any]]]:
    """Lines of user, item, rating, time, word count and words."""
    for number, line in numbered_lines(blocks):
        if vote := VOTE.fullmatch(line.strip()):
            user, item, rating, time, _, text = vote.groups("")
            yield number, {"user": user, "item": item, "rating": rating, "time": time, "text": text}
        elif line.strip():
            broken.add("not a line of votes", number)
