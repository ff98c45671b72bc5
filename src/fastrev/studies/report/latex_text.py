"""Text as LaTeX that pdflatex can set, and how wide it will be."""

import re
import unicodedata

from fastrev.studies.report.grid import DASH, MINUS, one_line

_WITH_BACKSLASH = {character: "\\" + character for character in "#$%&_{}"}
# After the \\ that ends a row, a bare [ or * would be read as its option.
_IN_BRACES = {character: "{" + character + "}" for character in "[]*`"}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True)
}
_REPLACED = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "\N{DAGGER}": r"$\dagger$",
    MINUS: "$-$",
    DASH: "--",
}
_ESCAPES = str.maketrans(_WITH_BACKSLASH | _IN_BRACES | _GREEK | _REPLACED)
# TeX would join two of these into a dash or a quotation mark.
_LIGATURE = re.compile(r"([-,'])(?=\1)")

# Widths in ems, rounded up from those of Libertine, which is the font of ACM's papers.
_WIDTHS = {
    **dict.fromkeys(" .,:;'!|fijlrtI()[]-/", 0.32),
    **dict.fromkeys("0123456789", 0.47),
    **dict.fromkeys("mwMW%@&", 0.9),
    **dict.fromkeys(f"+<=>±{MINUS}", 0.66),
}
_CAPITAL_WIDTH = 0.68
_OTHER_WIDTH = 0.51
# A character that pdflatex lacks is shown as its code, such as [U+4E2D].
_CODE_WIDTH = 4.2
_FIRST_BEYOND_LATIN = "\u0250"


def escaped(text: str) -> str:
    """The text as LaTeX in which no character has a meaning of its own."""
    composed = unicodedata.normalize("NFC", one_line(text))
    pieces = _LIGATURE.sub("\\1\n", composed).split("\n")
    return "{}".join(piece.translate(_ESCAPES) for piece in pieces)


def _stand_in(character: str) -> str:
    without_accents = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return escaped(without_accents or f"[U+{ord(character):04X}]")


def stand_ins(source: str) -> list[str]:
    """Lines that give pdflatex something to set for each character that it would stop at.

    They change nothing where the document can set the character, or under XeTeX and LuaTeX.
    """
    return [
        rf"\expandafter\providecommand\csname u8:\detokenize{{{character}}}\endcsname"
        f"{{{_stand_in(character)}}}"
        for character in sorted(set(source))
        if not character.isascii()
    ]


def _character_width(character: str) -> float:
    if character >= _FIRST_BEYOND_LATIN and ord(character) not in _ESCAPES:
        return _CODE_WIDTH
    return _WIDTHS.get(character, _CAPITAL_WIDTH if character.isupper() else _OTHER_WIDTH)


def width_in_ems(text: str) -> float:
    """About how wide the text is set, erring on the wide side."""
    return sum(map(_character_width, text))
