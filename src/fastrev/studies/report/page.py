"""A report as one HTML page that loads nothing and runs nothing."""

import base64
from collections.abc import Mapping, Sequence
from html import escape

from fastrev.studies.report.figures import Image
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
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .88rem;
  margin: .5rem 0; border-top: 2px solid #1c2128; border-bottom: 2px solid #1c2128; }
th, td { padding: .2rem .7rem; vertical-align: bottom; }
th { border-bottom: 1px solid #57606a; }
td { vertical-align: baseline; }
td:first-child { white-space: nowrap; }
tbody tr:nth-child(even) { background: #f6f8fa; }
figure { display: inline-block; vertical-align: top; margin: 1rem 1.5rem 1rem 0; max-width: 100%; }
figure.column { width: 30rem; }
figure.wide { width: 63rem; }
img { width: 100%; }
.summary { font-size: 1.15rem; background: #eef4fb; padding: .6rem .9rem; }
.note, figcaption { color: #57606a; font-size: .88rem; margin: .3rem 0; }
</style>"""


def _figure_html(caption: str, image: Image) -> str:
    source = f"data:image/png;base64,{base64.b64encode(image.png).decode()}"
    css_class = "wide" if image.is_wide else "column"
    return (
        f'<figure class="{css_class}"><img alt="{escape(caption)}" src="{source}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def as_page(
    title: str,
    tables: Sequence[Table],
    images: Sequence[tuple[str, Image]],
    appendices: Mapping[str, Sequence[Table]],
) -> str:
    """The whole page: the verdicts, the other tables, the captioned figures, and the appendices."""
    pieces_by_heading = {
        "Verdict": [table._repr_html_() for table in tables if table.summary],
        "Tables": [table._repr_html_() for table in tables if not table.summary],
        "Figures": [_figure_html(caption, image) for caption, image in images],
    }
    for heading, appendix in appendices.items():
        pieces_by_heading[heading] = [table._repr_html_() for table in appendix]
    sections = [
        "\n".join([f"<h2>{heading}</h2>", *pieces])
        for heading, pieces in pieces_by_heading.items()
        if pieces
    ]
    body = "\n".join(sections)
    head = f"{_HEAD}\n<title>{escape(title)}</title></head>"
    return f"{head}\n<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
