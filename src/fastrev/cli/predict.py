"""`fastrev predict` and `fastrev explain`."""

from typing import Annotated, Any

import typer

from fastrev.cli import options
from fastrev.cli.output import RowOutput, print_result, print_status
from fastrev.core.loading import load
from fastrev.io.read import read_pairs

PairFiles = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="A table with a user and an item in each row, or its parts. It needs no ratings.",
        show_default=False,
    ),
]
UserId = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]
ItemId = Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")]


@options.reads_files
def predict(
    model: options.ModelFile,
    files: PairFiles,
    out: options.RowsOut = None,
    as_json: options.RowsAsJson = False,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Predict a rating for each row's user and item."""
    output = RowOutput(out, as_json=as_json, model=model, sources=files)
    loaded = load(model)
    pairs = read_pairs(files, **reading)
    output.require_room(len(pairs))
    predictions = loaded.predict(pairs).tolist()
    rows = zip(pairs.users, pairs.items, predictions, strict=True)
    output.write(["user", "item", "prediction"], rows)
    print_status(pairs.reading, quiet=quiet)
    if not loaded.predicts_ratings:
        note = f"{type(loaded).__name__} predicts scores that order the items, and not ratings."
        print_status(note, quiet=quiet)


def explain(
    model: options.ModelFile,
    user: UserId,
    item: ItemId,
    out: options.RowsOut = None,
    as_json: options.Json = False,
) -> None:
    """Show the terms that add up to one prediction and, for Blend and Ranker, a reason in words."""
    output = RowOutput(out, as_json=as_json, model=model)
    explanation = load(model).explain(user, item)
    if out:
        columns = explanation.to_columns()
        output.write(list(columns), zip(*columns.values(), strict=True))
    else:
        print_result(explanation, as_json=as_json)
