"""The steps from a source to `Reviews`, in order."""

import dataclasses
from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools
from fastrev.data.reviews import Reviews, Step
from fastrev.data.text.texts import TextBuilder
from fastrev.errors import DataError
from fastrev.io.assemble import assemble
from fastrev.io.bad_rows import report_broken_rows, report_outliers
from fastrev.io.collector import Collector
from fastrev.io.doubts import repeat_doubts, rule_doubts
from fastrev.io.layouts import UNRATED
from fastrev.io.merging import merged_split_doubts, without_shared_folder
from fastrev.io.records import ReadContext
from fastrev.io.sources import Findings, collect
from fastrev.io.unrated import unrated_marker
from fastrev.io.vector_arrays import collect_array


def read_reviews(source: Any, context: ReadContext, *, keep_repeats: bool) -> Reviews:
    """The source's usable rows, in order. The warnings about them are left in `context.doubts`."""
    options = context.options
    context.broken.lists_unparsed = options.vector_array is not None
    with TextBuilder() as texts:
        collector = Collector(texts)
        findings = collect(source, context, collector)
        step = _describe(findings, collector)
        if options.vector_array is not None:
            collect_array(options.vector_array, collector, context.broken)
        reviews, usable = assemble(collector, findings.mappings, context, step)

    n_usable = int(np.count_nonzero(usable))
    report_broken_rows(n_usable, collector, step["columns"], context)
    n_rows_read = n_usable + sum(reviews.dropped.values())
    if reviews.has_ratings and usable.any():
        reviews, usable = _without_unrated(reviews, usable, context)
    if not usable.any():
        dropped = f" once these are dropped: {reviews.dropped}" if reviews.dropped else ""
        raise DataError(f"{collector.parts[0].name} is empty: it has no ratings{dropped}.")
    if reviews.has_ratings and not options.allow_outliers:
        reviews, usable = report_outliers(reviews, usable, collector, context)
    if not reviews.has_ratings and options.choices.get("rating", False) is None:
        context.assume("the rows are purchases or clicks, as no column is left for a rating")
    if context.assumed:
        step["assumed"] = context.assumed

    context.doubts += rule_doubts(collector.dropped, n_rows_read, step["layout"], options)
    if not usable.all():
        reviews = reviews.take(usable)
    if keep_repeats:
        return reviews

    context.doubts += merged_split_doubts(reviews.merged_files)
    n_rows = len(reviews)
    reviews = reviews.without_repeats()
    if reviews.has_ratings:  # Buying or clicking again is no sign of a wrong column.
        context.doubts += repeat_doubts(n_rows - len(reviews), n_rows, step["columns"], options)
    return reviews


def _describe(findings: Findings, collector: Collector) -> Step:
    """The entry of `Reviews.protocol` for this reading, to which later steps add."""
    step: Step = {"step": "read", "layout": None, "columns": {}}
    if findings.mappings:
        step["layout"] = findings.mappings[0].layout.name
    for mapping in findings.mappings:
        for role, column in mapping.columns.items():
            step["columns"].setdefault(role, column)
    if findings.unused:
        step["unused"] = list(dict.fromkeys(findings.unused))
    if len(collector.parts) > 1:
        step["merged"] = without_shared_folder([part.name for part in collector.parts])
    if findings.passed_over:
        step["passed_over"] = findings.passed_over
    return step


def _without_unrated(
    reviews: Reviews, usable: Bools, context: ReadContext
) -> tuple[Reviews, Bools]:
    """Count the rows whose rating means "not rated", and take them out of the mask."""
    marker = unrated_marker(reviews.ratings if usable.all() else reviews.ratings[usable], context)
    if marker is None:
        return reviews, usable
    is_unrated = usable & (reviews.ratings == marker)
    count = reviews.dropped.get(UNRATED, 0) + int(np.count_nonzero(is_unrated))
    dropped = reviews.dropped | {UNRATED: count} if count else reviews.dropped
    return dataclasses.replace(reviews, dropped=dropped), usable & ~is_unrated
