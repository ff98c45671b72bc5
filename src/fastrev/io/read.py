"""`fastrev.read`: one path from any source to Reviews."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from fastrev._utils.settings import Flag, OneOf
from fastrev.data.columns import REQUIRED, Choice
from fastrev.data.frames import frame_header
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextBuilder
from fastrev.errors import DataError
from fastrev.io.merging import warn_of_a_merged_split, without_shared_folder
from fastrev.io.records import Reading, Table

OpenTable = contextlib.AbstractContextManager[Table]


def read(
    source: Any,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    text: Choice = None,
    time: Choice = None,
    encoding: str | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    on_bad_rows: str = "auto",
    allow_outliers: bool = False,
) -> Reviews:
    """Read reviews from a file, several parts of one, or a pandas, Polars or Arrow frame.

    Columns are recognised by name. The keywords name one that is not; `text=False` and
    `time=False` leave that column out. A few broken rows are skipped with a warning and many are
    an error; `on_bad_rows` can be "skip" or "error" to treat any number alike. A rating far
    off the others' scale is named, and models refuse it unless `allow_outliers` is set.
    """
    choices = {"user": user, "item": item, "rating": rating, "text": text, "time": time}
    reading = Reading(choices, REQUIRED, encoding, sheet)
    return read_rows(source, reading, day_first, on_bad_rows, allow_outliers).without_repeats()


def read_pairs(source: Any, **options: Any) -> Reviews:
    """Every row's user and item, in order, from a table that needs no other column."""
    choices = {role: options.get(role) for role in ("user", "item")}
    reading = Reading(choices, list(choices), options.get("encoding"), options.get("sheet"))
    return read_rows(source, reading, None, options.get("on_bad_rows", "auto"), allow_outliers=True)


def read_rows(
    source: Any, reading: Reading, day_first: bool | None, on_bad_rows: str, allow_outliers: bool
) -> Reviews:
    """The source's sound rows in order, repeated pairs included."""
    from fastrev.io.assemble import assemble, judge, with_outliers_judged
    from fastrev.io.collector import Collector
    from fastrev.io.layouts import plan

    OneOf("auto", "skip", "error").check("on_bad_rows", on_bad_rows)
    Flag().check("day_first", day_first, optional=True)
    Flag().check("allow_outliers", allow_outliers)
    step: dict[str, Any] = {"step": "read"}
    places: list[tuple[str, str]] = []
    with TextBuilder() as texts:
        collector = Collector(texts)
        for name, opening in open_tables(source, reading):
            reading.broken.part = len(places)
            with opening as table:
                places.append((name, table.unit))
                if not table.header:
                    collector.part_sizes.append(0)
                    continue
                chosen = plan(table.header, reading.choices, reading.required, table.blank)
                collector.add(table, chosen)
                step |= {
                    "layout": table.assumption or chosen.layout.name,
                    "columns": chosen.columns,
                }
        if len(places) > 1:
            step["merged"] = without_shared_folder([name for name, _ in places])
        reviews, sound = assemble(collector, reading.broken, day_first, step)
    judge(reading.broken, int(sound.sum()), places, on_bad_rows)
    if not len(reviews):
        dropped = f" once these are dropped: {reviews.dropped}" if reviews.dropped else ""
        raise DataError(f"{places[0][0]} is empty: it has no ratings{dropped}.")
    if not allow_outliers:
        reviews, sound = with_outliers_judged(reviews, sound, collector, places, on_bad_rows)
    if "rating" in reading.required:
        warn_of_a_merged_split(reviews.merged_files)
    return reviews if sound.all() else reviews.take(sound)


def open_tables(source: Any, reading: Reading) -> Iterator[tuple[str, OpenTable]]:
    """Each of the source's parts: its name, and a context that opens it."""
    from fastrev.io.formats.columnar import frame_table
    from fastrev.io.formats.detect import open_table
    from fastrev.io.parts import find_parts

    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        for part in find_parts(paths):
            yield part.name, open_table(part, reading)
    elif (header := frame_header(source)) is not None:
        yield "The data frame", contextlib.nullcontext(frame_table(source, header))
    else:
        kind = type(source).__name__
        raise DataError(f"Expected a path, a list of paths or a data frame, not this {kind}.")
