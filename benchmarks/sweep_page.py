"""Writes the times that `sweep.py` stored as a page of the manual."""

import json

from publishing import DOCS, machine_line
from sweep_data import N_LISTS, SHAPES, Files
from sweep_operations import DATA

from fastrev.core.registry import MODELS

SIZES = SMALL, LARGE = 10_000, 1_000_000
WAYS = {"python": "Through Python", "command": "Through the command line"}
OPENING = f"""# The time of every operation

Each cell gives the seconds of one call on two threads with {LARGE:,} generated training rows. In
brackets is its growth: how many times as long it takes as with {SMALL:,} rows. A growth near 100
is in step with the data, and a small one means that fixed costs rule. Each call is timed once, as
the first of its kind in its process, so small times are rough. "none" marks an operation that the
model refuses. A model that a table lacks was not run on that shape.

The models have their defaults, except that the networks train for one epoch, and CMLE and JMARS
for two. `predict` gets a tenth as many rows as `fit`. `evaluate`, `fold_in` and `update` get a
hundredth, which are also the validation rows of `fit`. `recommend` and `similar_items` get
{N_LISTS} ids. "recommend, one" comes after `recommend`, and so finds the model's tables built.
`compare` has Bias and MF, on five splits. A command's time includes starting Python, loading the
model and reading the file.

This command times everything and writes the page. FOLDER is for its files, and `--help` shows how
to repeat a part.

    python benchmarks/sweep.py FOLDER --publish
"""


def times_path(files, subject, through):
    return files.folder / f"{subject}-{through}.json"


def cell(small, large):
    if isinstance(large, str):
        return large
    seconds = f"{large:.0f}" if large >= 10 else f"{large:.2g}" if large >= 1e-4 else "0.0001"
    if not isinstance(small, float):
        return seconds
    growth = large / small
    return f"{seconds} ({growth:.0f})" if growth >= 2 else f"{seconds} ({growth:.1f})"


def cells(folder, shape, subject, through):
    """The cell of each operation that was timed at the large size."""
    paths = [times_path(Files(folder, shape, n_rows), subject, through) for n_rows in SIZES]
    small, large = (json.loads(path.read_text()) if path.exists() else {} for path in paths)
    return {label: cell(small.get(label), seconds) for label, seconds in large.items()}


def table(corner, rows):
    """Markdown for a dictionary of rows, each a dictionary of cells."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[corner, *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page(folder):
    blocks = [OPENING.strip(), machine_line()]
    data_rows = {}
    for name, shape in SHAPES.items():
        blocks.append(f"## {shape.title}")
        blocks.append(f"{shape.description} A review has {shape.words_a_review} words on average.")
        for through, heading in WAYS.items():
            rows = {
                model: found for model in MODELS if (found := cells(folder, name, model, through))
            }
            blocks.append(table(heading, rows) if rows else f"{heading}, this shape was not run.")
            for label, text in cells(folder, name, DATA, through).items():
                operation = label if through == "python" else f"`fastrev {label}`"
                data_rows.setdefault(operation, {})[shape.title] = text
    blocks += ["## Reading, splitting and comparing", table("Operation", data_rows)]
    return "\n\n".join(blocks) + "\n"


def write_page(text):
    (DOCS / "sweep.md").write_text(text, "utf-8")
