"""`fastrev compare`."""

from typing import Annotated, Any

import typer

from fastrev.cli import options
from fastrev.cli.output import print_result
from fastrev.core.registry import MODELS
from fastrev.data.synthetic import synthetic_reviews
from fastrev.io.read import read
from fastrev.studies.arguments import labelled_models, seed_list
from fastrev.studies.compare import compare as compare_models

OptionalFiles = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help=options.FILES_HELP)
]
ModelNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help=f"The models to compare, joined by commas. Any of: {', '.join(MODELS)}. Bias is "
        "always included.  [default: bias, mf and, if there is text, hft and cmle]",
    ),
]
Synthetic = Annotated[
    bool, typer.Option("--synthetic", help="Try it on generated reviews, in place of FILE.")
]


@options.reads_files
def compare(
    files: OptionalFiles = None,
    models: ModelNames = None,
    k_core: options.KCore = 0,
    seeds: options.Seeds = 5,
    tune: options.Tune = "1",
    synthetic: Synthetic = False,
    threads: options.Threads = None,
    device: options.Device = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Find which model predicts your ratings best.

    Each model is fitted on several random 80:10:10 splits. The table gives its test error, and its
    difference from Bias (a baseline of user and item biases) with a 95% interval.
    """
    if synthetic == bool(files):
        raise typer.BadParameter("give either FILE or --synthetic.")
    # Refuse a mistyped setting before a long read.
    seed_list(seeds)
    if models is not None:
        labelled_models(models, threads)

    reviews = synthetic_reviews() if synthetic else read(files, **reading)
    if k_core:
        reviews = reviews.k_core(k_core)
    comparison = compare_models(
        reviews,
        models,
        seeds,
        tune=options.budget(tune),
        n_threads=threads,
        device=device,
        progress=not quiet,
    )
    print_result(comparison, as_json=as_json)
