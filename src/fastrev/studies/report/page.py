"""A report as one HTML page that loads nothing and runs nothing."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from fastrev._utils.display import as_html
from fastrev._utils.terminal import printable
from fastrev.studies.report.table import Table

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto;
  padding: 0 1rem; color: #1c2128; background: #fff; }
h2 { border-bottom: 1px solid #d0d7de; margin-top: 2.5rem; }
h3 { margin: 1.6rem 0 .4rem; overflow-wrap: anywhere; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e4e8ec; vertical-align: top; }
th { border-bottom-color: #57606a; }
img { width: 46rem; max-width: 100%; }
.summary { font-size: 1.15rem; background: #eef4fb; padding: .6rem .9rem; }
.note { color: #57606a; font-size: .88rem; margin: .3rem 0; }
</style>"""


class Image(NamedTuple):
    """A table's figure: its caption, and the bytes of its PNG file."""

    caption: str
    png: bytes


def _paragraph(text: str, css_class: str) -> str:
    return f'<p class="{css_class}">{escape(printable(text))}</p>'


def table_html(table: Table) -> str:
    """A table with its caption, summary and footnotes, as a piece of a page."""
    summary = _paragraph(table.summary, "summary") if table.summary else ""
    cells = as_html(table.columns, table.rows)
    notes = "".join(_paragraph(note, "note") for note in table.footnotes)
    return f"<h3>{escape(table.caption)}</h3>{summary}<div>{cells}</div>{notes}"


def _image_html(image: Image) -> str:
    source = f"data:image/png;base64,{base64.b64encode(image.png).decode()}"
    return f'<p><img alt="{escape(image.caption)}" src="{source}"></p>'


def as_page(
    title: str,
    tables: Sequence[Table],
    images: Sequence[Image],
    appendices: Mapping[str, Sequence[Table]],
) -> str:
    """The whole page: the verdicts, the other tables, the figures, and the appendices."""
    pieces_by_heading = {
        "Verdict": [table_html(table) for table in tables if table.summary],
        "Tables": [table_html(table) for table in tables if not table.summary],
        "Figures": [_image_html(image) for image in images],
    }
    for heading, appendix in appendices.items():
        pieces_by_heading[heading] = [table_html(table) for table in appendix]
    sections = [
        "\n".join([f"<h2>{heading}</h2>", *pieces])
        for heading, pieces in pieces_by_heading.items()
        if pieces
    ]
    body = "\n".join(sections)
    head = f"{_HEAD}\n<title>{escape(title)}</title></head>"
    return f"{head}\n<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
