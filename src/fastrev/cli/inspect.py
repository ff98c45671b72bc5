"""`fastrev inspect` and `fastrev datasets`."""

import json
from collections.abc import Mapping
from typing import Any

from fastrev._utils.display import aligned
from fastrev._utils.terminal import printable
from fastrev.cli import options
from fastrev.data.reading import columns_taken, merged_note, quoted, some_of
from fastrev.data.summary import summary
from fastrev.io.catalogue.published import CATALOGUE
from fastrev.io.read import read

_LONGEST_BAR = 40


def _listed(counts: Mapping[str, int] | None) -> str:
    if not counts:
        return "none"
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items())


def _overview(facts: Mapping[str, Any]) -> str:
    lines = []
    if facts["merged"]:
        lines.append(f"Files:    {merged_note(facts['merged'])}")
    if facts["passed_over"]:
        lines.append(f"Not read: {some_of(facts['passed_over'])}")
    lines += [
        f"Layout:   {facts['layout']}",
        f"Columns:  {columns_taken(facts['columns'])}",
        f"Not used: {some_of(list(map(quoted, facts['unused']))) or 'none'}",
        f"Assumed:  {'; '.join(facts['assumed']) or 'nothing'}",
        f"Counts:   {facts['rows']:,} rows, {facts['users']:,} users, {facts['items']:,} items",
        f"Sparsity: {facts['sparsity']:.4%} of the pairs have no rating",
        f"Words:    {_listed(facts['words'])}",
        f"Dropped:  {_listed(facts['dropped'])}",
        f"Repaired: {_listed(facts['repaired'])}",
        f"Twins:    {facts['twins']:,} rows repeat a text that their user wrote for another item",
    ]
    if facts["vector_width"]:
        lines.append(f"Vectors:  {facts['vector_width']:,} numbers for each review")
    if facts["time_problem"]:
        lines.append(f"Times:    {facts['time_problem']}")
    return "\n".join(lines)


def _ratings_histogram(facts: Mapping[str, Any]) -> str:
    if not facts["ratings"]:
        return "There are no ratings."
    out_of = facts["ratings_out_of"]
    heading = f"Rating out of {out_of:g}" if out_of else "Rating"
    largest_count = max(facts["ratings"].values())
    rows = [
        (rating, count, "#" * round(_LONGEST_BAR * count / largest_count))
        for rating, count in facts["ratings"].items()
    ]
    return aligned([heading, "Rows", ""], rows)


def _k_cores_table(facts: Mapping[str, Any]) -> str:
    if not facts["k_cores"]:
        return "The 2-core is empty."
    rows = [
        (int(k), size["rows"], size["users"], size["items"]) for k, size in facts["k_cores"].items()
    ]
    return aligned(["k-core", "Rows", "Users", "Items"], rows)


@options.reads_files
def inspect(
    files: options.Files, as_json: options.Json = False, *, reading: dict[str, Any]
) -> None:
    """Show how a file is read, and what is in it."""
    facts = summary(read(files, **reading))
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        sections = [_overview(facts), _ratings_histogram(facts), _k_cores_table(facts)]
        print(printable("\n\n".join(sections)))


def datasets() -> None:
    """List the published data sets that fastrev can download.

    Any of these names can stand in place of FILE in the other commands.
    """
    rows = [(name, source.citation) for name, source in CATALOGUE.items()]
    print(aligned(["Name", "Cite"], rows))
