"""Review text as words: markup is dropped, case is folded, and negations are kept.

The tokenizer kernel cuts the words. It knows only ASCII, and takes every other character for a
letter, so `clean` first deals with markup and with the rest of Unicode.
"""

import functools
import html
import re
import unicodedata

from fastrev._kernels.text.tokenizer import Tokenizer, pack

_TAG = re.compile(
    r"""
    <(?:
        /?[a-zA-Z][a-zA-Z0-9:]*+
        # Attributes need an equals sign, which spares "a <b and c> d".
        (?: \s[^<>=]*+=[^<>]*+ | \s*+/? )
      | !--[^<>]*+      # a comment
    )>
    """,
    re.VERBOSE,
)
_AMAZON_MARKER = re.compile(r"\[\[(?:VIDEOID|ASIN):\w*+")
# An entity must end in a semicolon. html.unescape alone would also turn "&notes" into "¬es".
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_APOSTROPHES = "\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}\N{ACUTE ACCENT}"
# Normalising takes quadratic time in a run of combining marks, so longer runs are cut. No script
# stacks this many.
_LONGEST_RUN = 256


@functools.cache
def _fold_character(character: str) -> str:
    """What the kernel should see in place of a character that is not ASCII."""
    if character in _APOSTROPHES:
        return "'"
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    is_formatting = category == "Cf" and character != "\N{ZERO WIDTH SPACE}"
    if is_formatting or name.startswith("VARIATION SELECTOR"):
        return ""
    if category == "Lo" and name.startswith(("CJK", "HIRAGANA LETTER")):
        return f" {character} "  # These are written without spaces, so each stands as a word.
    is_letter_number_or_mark = category.startswith(("L", "N", "M"))
    if not is_letter_number_or_mark:
        return " "
    return unicodedata.normalize("NFKC", character).casefold()


@functools.lru_cache(1024)
def _unescape(entity: str) -> str:
    return html.unescape(entity)


def _fold_run(run: re.Match[str]) -> str:
    folded = "".join(map(_fold_character, run[0]))
    if len(folded) <= _LONGEST_RUN:
        return folded
    starts = range(0, len(folded), _LONGEST_RUN)
    return " ".join(folded[start : start + _LONGEST_RUN] for start in starts)


def clean(text: str) -> str:
    """Prepare a text for the kernel: drop its markup, and fold what is not ASCII."""
    # Looking for one character is much faster than running the pattern on a text without it.
    if "&" in text:
        text = _ENTITY.sub(lambda entity: _unescape(entity[0]), text)
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "[" in text:
        text = _AMAZON_MARKER.sub(" ", text)
    if not text.isascii():
        text = _BEYOND_ASCII.sub(_fold_run, text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.lower())


def tokenize(text: str) -> list[str]:
    """Cut a text into the words that the text models see.

    A word is a run of letters and digits, which may have apostrophes inside it. HTML tags and
    punctuation are dropped, and case is folded. No word is stemmed or left out, so negations such
    as "not" and "don't" are kept. Each Chinese character and each hiragana is a word of its own.

    Parameters
    ----------
    text : str
        A review as it was written.

    Returns
    -------
    list of str
        Its words, in order.

    Examples
    --------
    >>> tokenize("It's NOT good.<br />Don't buy!")
    ["it's", 'not', 'good', "don't", 'buy']
    """
    tokenizer = Tokenizer()
    packed, offsets = pack([clean(text)])
    tokens, _ = tokenizer.encode(packed, offsets)
    words = tokenizer.words()
    return [words[token] for token in tokens]
