"""`fastrev compare`."""

from typing import Annotated, Any

import typer

from fastrev.cli import options
from fastrev.cli.output import print_result, read_and_report
from fastrev.core.registry import MODELS
from fastrev.data.synthetic import synthetic_reviews
from fastrev.studies.arguments import seed_list
from fastrev.studies.compare import compare as compare_models
from fastrev.studies.compare import entered_models, scoring_for
from fastrev.studies.engine.tuning import check_budget

OptionalFiles = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help=options.FILES_HELP)
]
ModelNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help=f"The models to compare, joined by commas. Any of: {', '.join(MODELS)}. The "
        "baseline is always included.  [default: mf and, if there is text, hft and cmle; for "
        "ranking metrics, ease and ranker]",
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


@options.reads_files
def compare(
    files: OptionalFiles = None,
    models: ModelNames = None,
    metrics: MetricNames = None,
    min_rating: options.MinRating = None,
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
    """Find which model predicts your ratings best, or makes the best lists.

    Each model is fitted on several random 80:10:10 splits. The table gives its test metrics, and
    its difference from a baseline with a 95% interval. The baseline is Bias (user and item biases)
    for rating errors, and Popular (the items with the most rows) for ranking metrics.
    """
    if synthetic == bool(files):
        raise typer.BadParameter("give either FILE or --synthetic.")
    # Refuse a mistyped setting before a long read.
    seed_list(seeds)
    check_budget("tune", options.budget(tune))
    scoring = scoring_for(models, metrics, min_rating)
    if models is not None:
        entered_models(models, scoring, threads)

    reviews = (
        synthetic_reviews() if synthetic else read_and_report(files or [], reading, quiet=quiet)
    )
    if k_core:
        reviews = reviews.k_core(k_core)
    comparison = compare_models(
        reviews,
        models,
        seeds,
        metrics=metrics,
        min_rating=min_rating,
        tune=options.budget(tune),
        n_threads=threads,
        device=device,
        progress=not quiet,
    )
    print_result(comparison, as_json=as_json)
