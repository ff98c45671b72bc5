"""`fastrev inspect` and `fastrev datasets`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fastrev._utils.display import aligned
from fastrev._utils.terminal import printable
from fastrev.cli import options
from fastrev.data.summary import summary
from fastrev.io.catalogue.published import CATALOGUE
from fastrev.io.merging import merged_note
from fastrev.io.read import read

_BAR = 40


def _listed(counts: Mapping[str, int] | None) -> str:
    return "; ".join(f"{name}: {n:,}" for name, n in (counts or {}).items()) or "none"


def _lines(facts: Mapping[str, Any]) -> Iterator[str]:
    if facts["merged"]:
        yield f"Files:    {merged_note(facts['merged'])}"
    yield f"Layout:   {facts['layout']}"
    yield "Columns:  " + ", ".join(f"{role}={name!r}" for role, name in facts["columns"].items())
    yield "Counts:   {rows:,} rows, {users:,} users, {items:,} items".format_map(facts)
    yield f"Sparsity: {facts['sparsity']:.4%} of the pairs have no rating"
    yield f"Words:    {_listed(facts['words'])}"
    yield f"Dropped:  {_listed(facts['dropped'])}"
    yield f"Repaired: {_listed(facts['repaired'])}"
    yield f"Twins:    {facts['twins']:,} rows repeat a text that their user wrote for another item"
    if facts["time_problem"]:
        yield f"Times:    {facts['time_problem']}"
    tallest, scale = max(facts["ratings"].values()), facts["ratings_out_of"]
    bars = [(rating, n, "#" * round(_BAR * n / tallest)) for rating, n in facts["ratings"].items()]
    yield "\n" + aligned([f"Rating out of {scale:g}" if scale else "Rating", "Rows", ""], bars)
    cores = [(int(k), *sizes.values()) for k, sizes in facts["k_cores"].items()]
    yield "\n" + (
        aligned(["k-core", "Rows", "Users", "Items"], cores) if cores else "The 2-core is empty."
    )


@options.reads_files
def inspect(
    files: options.Files, as_json: options.Json = False, *, reading: dict[str, Any]
) -> None:
    """Show how a file is read, and what is in it."""
    facts = summary(read(files, **reading))
    print(json.dumps(facts, indent=2) if as_json else printable("\n".join(_lines(facts))))


def datasets() -> None:
    """List the published data sets, whose names can stand in place of FILE."""
    print(
        aligned(["Name", "Cite"], [(name, source.citation) for name, source in CATALOGUE.items()])
    )
