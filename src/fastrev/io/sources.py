"""Reads all the parts of a source into a collector, and notes how each was read."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from fastrev.data.columns import MissingColumnError
from fastrev.data.frames import frame_header
from fastrev.data.reading import columns_taken, some_of
from fastrev.errors import DataError
from fastrev.io.collector import Collector
from fastrev.io.doubts import column_doubts, unused_columns
from fastrev.io.formats.data_frames import frame_source
from fastrev.io.formats.detect import open_part
from fastrev.io.mapping import VECTORS, ColumnMapping, Mapper
from fastrev.io.options import ReadOptions
from fastrev.io.parts import Need, Part, find_parts
from fastrev.io.records import ReadContext, RecordSource

OpenPart = tuple[Part, contextlib.AbstractContextManager[RecordSource]]
"""A file or a frame, and a context that opens it."""

_MOVIELENS_100K = "u.data"
_NAME_THE_FILES = "To settle which files are read, name each, as in DIR/a.csv or FILE.zip:a.csv."


@dataclasses.dataclass
class Findings:
    """What the parts of a source turned out to be."""

    mappings: list[ColumnMapping] = dataclasses.field(default_factory=list)
    """One for each part that was read and is not empty."""
    first_part: Part | None = None
    """The first of those parts."""
    unused: list[str] = dataclasses.field(default_factory=list)
    """The columns that were not read."""
    passed_over: list[str] = dataclasses.field(default_factory=list)
    """The files that were not read."""


def open_parts(source: Any, context: ReadContext) -> Iterator[OpenPart]:
    """Each file of the source, or the frame."""
    for part in _parts_of(source):
        yield part, _opened(part, source, context)


def _is_paths(source: Any) -> bool:
    paths = source if isinstance(source, list | tuple) else [source]
    return len(paths) > 0 and all(isinstance(path, str | os.PathLike) for path in paths)


def _parts_of(source: Any) -> list[Part]:
    return find_parts(source) if _is_paths(source) else [Part("The data frame")]


def _opened(
    part: Part, source: Any, context: ReadContext
) -> contextlib.AbstractContextManager[RecordSource]:
    if _is_paths(source):
        return open_part(part, context)
    header = frame_header(source)
    if header is None:
        kind = type(source).__name__
        raise DataError(f"Expected a path, a list of paths or a data frame, not this {kind}.")
    return contextlib.nullcontext(frame_source(source, header))


def collect(source: Any, context: ReadContext, collector: Collector) -> Findings:
    """Read the source's parts. In a folder or an archive, files without reviews are passed over."""
    findings = Findings()
    parts = _parts_of(source)
    refusals: dict[Part, MissingColumnError] = {}
    for part in parts:
        if part.need is Need.SPARE:
            findings.passed_over.append(part.file_name)
            if _could_hold_ratings(part, context.options):
                found = f"Passed over {part.file_name}, which could hold more ratings."
                context.doubt(f"{found} {_NAME_THE_FILES}")
            continue
        context.broken.current_part = len(collector.parts)
        previous_header = context.previous_header
        broken_before = context.broken.copy()
        try:
            with _opened(part, source, context) as records:
                _read_part(part, records, context, collector, findings, is_alone=len(parts) == 1)
        except MissingColumnError as error:
            has_begun = len(collector.parts) > context.broken.current_part
            if part.need is not Need.FOUND or has_begun:
                raise
            context.previous_header = previous_header
            context.broken = broken_before
            findings.passed_over.append(part.file_name)
            refusals[part] = error

    if refusals and not findings.mappings:
        raise next(iter(refusals.values()))
    if refusals:
        context.doubt(
            f"Passed over {some_of([part.file_name for part in refusals])}, for want of the "
            f"columns of reviews. {_NAME_THE_FILES} {next(iter(refusals.values()))}"
        )
    collector.end()
    _compare_parts(findings.mappings, context)
    return findings


def _read_part(
    part: Part,
    records: RecordSource,
    context: ReadContext,
    collector: Collector,
    findings: Findings,
    *,
    is_alone: bool,
) -> None:
    if not records.header:
        collector.start_part(part.name, records.unit)
        return
    is_movielens = part.file_name == _MOVIELENS_100K
    mapper = Mapper(records, context, may_lack_ratings=is_alone, is_movielens=is_movielens)
    collector.start_part(part.name, records.unit)
    with contextlib.closing(records.batches(mapper.wanted)) as batches:
        for batch in batches:
            collector.add(batch, mapper.current())

    mapping = mapper.final()
    findings.mappings.append(mapping)
    first = findings.first_part or part
    findings.first_part = first
    has_no_names = records.header_is_borrowed or not records.has_header
    if part.need is Need.FOUND and has_no_names and not part.is_named_like(first):
        context.doubt(
            f"{part.file_name} has no header, and was read as more rows of {first.file_name}. "
            f"{_NAME_THE_FILES}"
        )
    findings.unused += map(str, unused_columns(records, mapping))
    for doubt in column_doubts(records, mapping, context.options):
        context.doubt(doubt)


def _could_hold_ratings(part: Part, options: ReadOptions) -> bool:
    trial = ReadContext(options)
    try:
        with open_part(part, trial) as records:
            if records.header:
                Mapper(records, trial, may_lack_ratings=False, is_movielens=False)
            return bool(records.header)
    except DataError:
        return False


def _compare_parts(mappings: list[ColumnMapping], context: ReadContext) -> None:
    """Note the parts that were read by other columns than the first, and warn if any lacks one."""
    for mapping in mappings[1:]:
        if mapping.columns != mappings[0].columns:
            context.assume(f"other files have {columns_taken(mapping.columns)}")
    for role in ("text", "time", VECTORS):
        n_lacking = sum(role not in mapping.columns for mapping in mappings)
        if 0 < n_lacking < len(mappings):
            context.doubt(
                f"{n_lacking:,} of {len(mappings):,} files have no column for the {role}, so their "
                f"rows have none. To read it from no file, pass {role}=False (--{role} '')."
            )
