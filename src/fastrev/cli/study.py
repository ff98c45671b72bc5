"""`fastrev study` and `fastrev reproduce`, which share most of their options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fastrev.cli import options
from fastrev.cli.output import print_result, print_status
from fastrev.studies.papers.catalogue import PAPERS, STUDIES
from fastrev.studies.report.report import Report
from fastrev.studies.study import reproduce as reproduce_paper
from fastrev.studies.study import study as run_study

DataSets = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="A file of reviews, a folder, or a name from `fastrev datasets`. Each is a data set "
        "of its own, with its own tables.",
    ),
]
ModelNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The models to run, joined by commas; `fastrev compare --help` lists them. Bias is "
        "always included.  [default: the study's or the paper's own]",
    ),
]
MetricNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The ranking study's metrics, joined by commas; `fastrev compare --help` lists them.  "
        "[default: ndcg@10,recall@10]",
    ),
]
MinTrainingRows = Annotated[
    int,
    typer.Option(
        metavar="N",
        help="In Zhang et al.'s studies, drop the users and items with fewer training rows.",
    ),
]
OutFolder = Annotated[
    str,
    typer.Option(
        metavar="FOLDER",
        help="Where to write the report. Finished fits are recorded there too, so the same "
        "command resumes after an interruption.",
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="How many fits run at once.  [default: one for each core, as far as memory allows]",
    ),
]
RayAddress = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Run the fits on this Ray cluster, already started."),
]

_STUDY_HELP = """Test whether text helps, or run one of the papers' experiments.

\b
text            Does a model do better with real texts than shuffled ones?
ranking         Do the models with lower MSE make better top-N lists?
sachdeva-table  Sachdeva & McAuley's Table 1: each model's test MSE.
k-core          Test MSE on ever denser subsets of the data.
coldness        The gain on Bias, by how many training ratings an item has.
masking         Test MSE as more and more training reviews are blanked.
hit-rate        How often a user's top-rated item ranks first among six.
zhang-table     Zhang et al.'s Table 1: each model against CMLE.
ablations       CMLE with parts of it replaced.
alpha           CMLE at several weights of its text.
"""
_REPRODUCE_HELP = """Make a paper's tables and figures from your data.

\b
sachdeva2020  Sachdeva & McAuley, on how useful reviews are.
zhang2016     Zhang et al., the paper of CMLE.

This runs the paper's studies (see `fastrev study --help`), and tests whether text helps its
models. The neural models can take hours on a large file, so start with --seeds 2 or with --models.
"""


def _command(run: Callable[..., Report], name_argument: Any, help_text: str) -> Callable[..., None]:
    """A command that passes its first argument, its files and its options to `run`."""

    def command(
        name: Annotated[str, name_argument],
        files: DataSets,
        models: ModelNames = None,
        seeds: options.Seeds = 5,
        metrics: MetricNames = None,
        min_rating: options.MinRating = None,
        tune: options.Tune = "1",
        k_core: options.KCore = 0,
        min_training_rows: MinTrainingRows = 10,
        out: OutFolder = "fastrev-results",
        workers: Workers = None,
        ray: RayAddress = None,
        device: options.Device = None,
        as_json: options.Json = False,
        quiet: options.Quiet = False,
        *,
        reading: dict[str, Any],
    ) -> None:
        of_ranking = {"metrics": metrics, "min_rating": min_rating}
        report = run(
            name,
            files,
            models=models,
            seeds=seeds,
            tune=options.budget(tune),
            k_core=k_core,
            min_training_rows=min_training_rows,
            out=out,
            workers=workers,
            ray=ray,
            device=device,
            progress=not quiet,
            reading=reading,
            **{option: value for option, value in of_ranking.items() if value is not None},
        )
        print_result(report, as_json=as_json)
        print_status(f"The report is {out}/report.html", quiet=quiet)

    command.__doc__ = help_text
    # The command shows the options of ranking only if `run` takes them.
    hidden = {"metrics", "min_rating"} - inspect.signature(run).parameters.keys()
    shown = [p for name, p in inspect.signature(command).parameters.items() if name not in hidden]
    vars(command)["__signature__"] = inspect.Signature(shown)
    return options.reads_files(command)


study = _command(
    run_study,
    typer.Argument(metavar="STUDY", help=f"Any of {', '.join(STUDIES)}, joined by commas."),
    _STUDY_HELP,
)
reproduce = _command(
    reproduce_paper,
    typer.Argument(metavar="PAPER", help=f"Either {' or '.join(PAPERS)}."),
    _REPRODUCE_HELP,
)
