"""`fastrev compare`."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrev.cli import options, protocol
from fastrev.cli.output import print_result, print_status, read_and_report
from fastrev.core.registry import MODELS
from fastrev.data.synthetic import synthetic_reviews
from fastrev.io.embedding import embed_if_asked
from fastrev.studies.compare import compare as compare_models
from fastrev.studies.data_sets import k_core_of_splits
from fastrev.studies.engine.tuning import check_budget
from fastrev.studies.entrants import Entrants
from fastrev.studies.out_folder import OutFolder
from fastrev.studies.protocol import Protocol

OptionalFiles = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help=options.FILES_HELP)
]
ModelNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help=f"The models to compare, joined by commas. Any of: {', '.join(MODELS)}; or "
        "module:Class for one of your own. The baseline is always included.  [default: mf, with "
        "hft and cmle for text and blend for vectors; for ranking metrics, ease and ranker]",
    ),
]
MetricNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="Any of mse, mae, rmse, ndcg@K, recall@K, precision@K, hit_rate@K, map@K and mrr@K, "
        "joined by commas. Tuning goes by the first ranking metric, or else by the first.  "
        "[default: mse,mae; with a top-N model, no ratings or --min-rating, ndcg@10,recall@10]",
    ),
]
Synthetic = Annotated[
    bool, typer.Option("--synthetic", help="Try it on generated reviews, in place of FILE.")
]
Slices = Annotated[
    bool,
    typer.Option("--slices", help="Also show the main metric by how cold the user or the item is."),
]
OutFolderName = Annotated[
    str | None,
    typer.Option(
        "--out",
        metavar="FOLDER",
        help="Also write a report there, with its tables as LaTeX and CSV, and its figures.",
    ),
]
Workers = Annotated[
    int,
    typer.Option(metavar="N", help="How many fits run at once. More than 1 disturbs their times."),
]


@options.reads_files
def compare(
    files: OptionalFiles = None,
    models: ModelNames = None,
    metrics: MetricNames = None,
    min_rating: options.MinRating = None,
    reference: protocol.Reference = None,
    split: protocol.Split = "random",
    folds: protocol.Folds = None,
    train: protocol.Train = None,
    validation: protocol.Validation = None,
    test: protocol.Test = None,
    k_core: options.KCore = 0,
    encoder: options.Encoder = None,
    seeds: protocol.Seeds = None,
    tune: options.Tune = "1",
    slices: Slices = False,
    out: OutFolderName = None,
    export: protocol.Export = None,
    synthetic: Synthetic = False,
    threads: options.Threads = None,
    workers: Workers = 1,
    ray: protocol.RayAddress = None,
    device: options.Device = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Find which model predicts your ratings best, or makes the best lists.

    Each model is fitted on the same splits: by default, five random ones of 80:10:10. The table
    gives its test metrics, and its difference from a reference with a 95% interval. By default that
    is the baseline: Bias (user and item biases) for rating errors, and Popular (the items with the
    most rows) for ranking metrics.

    For one table of several data sets, use `fastrev study compare`.
    """
    given = protocol.GivenFiles.of(train, validation, test)
    if [bool(files), synthetic, given is not None].count(True) != 1:
        raise typer.BadParameter("give either FILE or --synthetic, or else --train and --test.")
    # Refuse a mistyped setting before a long read.
    Protocol.chosen(split, seeds, folds, is_given=given is not None)
    check_budget("tune", options.budget(tune))
    Entrants.chosen(models, reference, metrics, min_rating)
    OutFolder.chosen(out, export).refuse_to_overwrite(given.paths if given else files or [], [])

    embedded = functools.partial(embed_if_asked, encoder=encoder, device=device, progress=not quiet)
    reviews = None
    splits = None
    name = None
    if given:
        splits = given.read(reading, quiet=quiet)
        if k_core:
            splits = k_core_of_splits(splits, k_core)
        # Held-out rows may have no text, and their vectors would never be read.
        splits = [(embedded(parts[0]), *parts[1:]) for parts in splits]
        name = given.name
    else:
        reviews = read_and_report(files, reading, quiet=quiet) if files else synthetic_reviews()
        if k_core:
            reviews = reviews.k_core(k_core)
        reviews = embedded(reviews)
        if files:
            name = Path(files[0]).resolve().name
    comparison = compare_models(
        reviews,
        models,
        seeds,
        split=split,
        splits=splits,
        folds=folds,
        metrics=metrics,
        min_rating=min_rating,
        reference=reference,
        tune=options.budget(tune),
        name=name,
        out=out,
        export=export,
        workers=workers,
        ray=ray,
        n_threads=threads,
        device=device,
        progress=not quiet,
    )
    if slices and as_json:
        record = comparison.to_dict() | {"slices": comparison.slices().to_columns()}
        print(json.dumps(record, indent=2))
    else:
        print_result(comparison, as_json=as_json)
        if slices:
            print(f"\n{comparison.slices()}")
    if out is not None:
        print_status(f"The report is {out}/report.html", quiet=quiet)
