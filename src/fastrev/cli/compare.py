"""`fastrev compare`."""

import json
from typing import Annotated, Any

import typer

from fastrev.cli import options
from fastrev.core.registry import MODELS
from fastrev.data.synthetic import synthetic_reviews
from fastrev.io.read import read
from fastrev.studies import compare as study


@options.reads_files
def compare(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="A file of reviews, or its parts.")
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help=f"Any of {', '.join(MODELS)}.  [default: bias, mf and, given text, hft and cmle]",
        ),
    ] = None,
    k_core: options.KCore = 0,
    seeds: options.Seeds = 5,
    tune: options.Tune = "1",
    synthetic: Annotated[
        bool, typer.Option("--synthetic", help="Use generated reviews in place of FILE.")
    ] = False,
    threads: options.Threads = None,
    device: options.Device = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare models' test errors with Bias's over repeated random splits."""
    if synthetic == bool(files):
        raise typer.BadParameter("give either FILE or --synthetic.")
    # Refuse a mistyped setting before a long read.
    study.seed_list(seeds)
    if models is not None:
        study.named_models(models, threads)
    reviews = synthetic_reviews() if synthetic else read(files, **reading)
    if k_core:
        reviews = reviews.k_core(k_core)
    result = study.compare(
        reviews,
        models,
        seeds,
        tune=options.budget(tune),
        n_threads=threads,
        device=device,
        progress=not quiet,
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
