"""A report as one HTML page that loads nothing and runs nothing."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape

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


def table_html(table: Table) -> str:
    summary = f'<p class="summary">{escape(printable(table.summary))}</p>' if table.summary else ""
    notes = "".join(f'<p class="note">{escape(printable(note))}</p>' for note in table.footnotes)
    grid = as_html(table.columns, table.rows)
    return f"<h3>{escape(table.caption)}</h3>{summary}<div>{grid}</div>{notes}"


def _image(table: Table, png: bytes) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<p><img alt="{escape(table.caption)}" src="{source}"></p>'


def as_page(
    title: str,
    tables: Sequence[Table],
    images: Iterable[tuple[Table, bytes]],
    closing: Mapping[str, Sequence[Table]],
) -> str:
    sections = {
        "Verdict": [table_html(table) for table in tables if table.summary],
        "Tables": [table_html(table) for table in tables if not table.summary],
        "Figures": [_image(*image) for image in images],
    } | {name: list(map(table_html, parts)) for name, parts in closing.items()}
    body = "\n".join(
        f"<h2>{name}</h2>\n" + "\n".join(parts) for name, parts in sections.items() if parts
    )
    head = f"{_HEAD}\n<title>{escape(title)}</title></head>"
    return f"{head}\n<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
