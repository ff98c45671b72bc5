"""Makes users' text safe to show on a terminal."""

import re

_UNPRINTABLE = re.compile(
    "["
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # control characters, apart from tab and newline
    r"\u202a-\u202e\u2066-\u2069"  # marks that change the direction of the text
    r"\ud800-\udfff"  # lone surrogates, which cannot be encoded
    "]"
)


def _escaped(character: re.Match[str]) -> str:
    return ascii(character[0]).strip("'")


def printable(text: object) -> str:
    """The text with its control characters escaped, so that none of them can steer the terminal."""
    return _UNPRINTABLE.sub(_escaped, str(text))
