"""A table as LaTeX, for a document that loads booktabs."""

from collections.abc import Sequence

from fastrev._utils.display import is_text, spelled
from fastrev.studies.report.table import Table

_WITH_BACKSLASH = {character: "\\" + character for character in "#$%&_{}"}
# After the \\ that ends a row, a bare [ or * would be read as its option.
_IN_BRACES = {character: "{" + character + "}" for character in "[]*`"}
_REPLACED = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}
_ESCAPES = str.maketrans(_WITH_BACKSLASH | _IN_BRACES | _REPLACED)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cell.translate(_ESCAPES) for cell in cells) + r" \\"


def _caption(table: Table) -> str:
    """The table's caption as a sentence, and then its footnotes."""
    sentence = table.caption.rstrip(".")
    if table.caption[-1].isalnum():
        sentence += "."
    return " ".join([sentence, *table.footnotes]).translate(_ESCAPES)


def as_latex(table: Table) -> str:
    """A `table` environment, with text aligned to the left and numbers to the right."""
    header, *rows = spelled([table.columns, *table.rows])
    alignments = "".join("l" if text else "r" for text in is_text(table.rows, len(table.columns)))
    lines = [
        r"\begin{table}[h]",
        r"\centering\footnotesize",
        r"\caption{" + _caption(table) + "}",
        r"\begin{tabular}{" + alignments + "}",
        r"\toprule",
        _line(header),
        r"\midrule",
        *map(_line, rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
