"""Review text as words: markup dropped, case folded, negations kept."""

import functools
import html
import re
import unicodedata

from fastrev._kernels.text.tokenizer import Tokenizer, pack

# A tag's attributes need an equals sign, which spares "a <b and c> d" and "<3".
_TAG = re.compile(r"<(?:/?[a-zA-Z][a-zA-Z0-9:]*+(?:\s[^<>=]*+=[^<>]*+|\s*+/?)|!--[^<>]*+)>")
_AMAZON_MARKER = re.compile(r"\[\[(?:VIDEOID|ASIN):\w*+")
# Only closed entities: html.unescape alone would also turn "&notes" into "¬es".
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
# Normalising takes quadratic time in a run of combining marks; no script stacks this many.
_LONGEST_RUN = 256


@functools.cache
def _for_kernel(character: str) -> str:
    """The kernel takes whatever is not ASCII for a letter, so all else is replaced here."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in "\u2019\u02bc\u00b4":
        return "'"
    if name.startswith("VARIATION SELECTOR") or (category == "Cf" and character != "\u200b"):
        return ""
    if category == "Lo" and name.startswith(("CJK", "HIRAGANA LETTER")):
        return f" {character} "  # written without spaces, so each stands as a word
    if category[0] not in "LNM":
        return " "
    return unicodedata.normalize("NFKC", character).casefold()


def _fold(run: re.Match[str]) -> str:
    folded = "".join(map(_for_kernel, run[0]))
    pieces = (folded[n : n + _LONGEST_RUN] for n in range(0, len(folded), _LONGEST_RUN))
    return folded if len(folded) <= _LONGEST_RUN else " ".join(pieces)


def clean(text: str) -> str:
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "[" in text:
        text = _AMAZON_MARKER.sub(" ", text)
    if not text.isascii():
        text = _BEYOND_ASCII.sub(_fold, text)
    return text if text.isascii() else unicodedata.normalize("NFC", text.lower())


def tokenize(text: str) -> list[str]:
    """The words that the text models see in `text`."""
    tokenizer = Tokenizer()
    numbers, _ = tokenizer.encode(*pack([text], clean))
    words = tokenizer.words()
    return [words[number] for number in numbers]
