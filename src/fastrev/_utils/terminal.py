"""Shows users' text on a terminal as text."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text with its control characters spelled out, so that none can steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))
