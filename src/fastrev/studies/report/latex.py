"""A table as LaTeX, for a document that loads booktabs."""

from fastrev._utils.display import is_text, spelled
from fastrev.studies.report.table import Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # after \\ these would be options
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
    }
)


def as_latex(table: Table) -> str:
    lines = spelled([table.columns, *table.rows])
    header, *rows = (
        " & ".join(cell.translate(_ESCAPES) for cell in line) + r" \\" for line in lines
    )
    sides = "".join("l" if text else "r" for text in is_text(table.rows, len(table.columns)))
    caption = " ".join(
        [table.caption.rstrip(".") + "." * table.caption[-1].isalnum(), *table.footnotes]
    ).translate(_ESCAPES)
    opening = [r"\begin{table}[h]", r"\centering\footnotesize", rf"\caption{{{caption}}}"]
    body = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
    ]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])
