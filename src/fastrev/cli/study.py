"""`fastrev study` and `fastrev reproduce`, which share most of their options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fastrev.cli import options, protocol
from fastrev.cli.output import print_result, print_status
from fastrev.studies.out_folder import OutFolder
from fastrev.studies.papers.catalogue import PAPERS
from fastrev.studies.report.report import Report
from fastrev.studies.study import STUDY_NAMES
from fastrev.studies.study import reproduce as reproduce_paper
from fastrev.studies.study import study as run_study

DataSets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="A file of reviews, a folder, or a name from `fastrev datasets`. Each is a data set "
        "of its own.",
    ),
]
ModelNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The models to run, joined by commas; `fastrev compare --help` lists them, and "
        "module:Class names one of your own. Bias is always included.  "
        "[default: the study's or the paper's own]",
    ),
]
Recipe = Annotated[
    str,
    typer.Option(
        metavar="default|paper|both",
        help="How the models are trained: with fastrev's defaults, as the paper and its code do, "
        "or both ways, side by side.",
    ),
]
MetricNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The metrics of the studies compare and ranking, joined by commas; `fastrev compare "
        "--help` lists them.  [default: mse,mae for compare; ndcg@10,recall@10 for ranking]",
    ),
]
MinTrainingRows = Annotated[
    int,
    typer.Option(
        metavar="N",
        help="In Zhang et al.'s studies, drop the users and items with fewer training rows.",
    ),
]
OutFolderName = Annotated[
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

_STUDY_HELP = """Compare on several data sets, test whether text helps, or run an experiment.

\b
compare         One table of models by data sets, ready for a paper.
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
        files: DataSets = None,
        models: ModelNames = None,
        recipe: Recipe = "default",
        reference: protocol.Reference = None,
        split: protocol.Split = "random",
        folds: protocol.Folds = None,
        train: protocol.Train = None,
        validation: protocol.Validation = None,
        test: protocol.Test = None,
        seeds: protocol.Seeds = None,
        metrics: MetricNames = None,
        min_rating: options.MinRating = None,
        tune: options.Tune = "1",
        k_core: options.KCore = 0,
        encoder: options.Encoder = None,
        min_training_rows: MinTrainingRows = 10,
        out: OutFolderName = "fastrev-results",
        export: protocol.Export = None,
        workers: Workers = None,
        ray: protocol.RayAddress = None,
        device: options.Device = None,
        as_json: options.Json = False,
        quiet: options.Quiet = False,
        *,
        reading: dict[str, Any],
    ) -> None:
        given = protocol.GivenFiles.of(train, validation, test)
        if bool(files) == (given is not None):
            raise typer.BadParameter("give either FILE, or --train and --test.")
        splits = None
        if given:
            OutFolder.chosen(out, export).refuse_to_overwrite(given.paths, [])
            splits = {given.name: given.read(reading, quiet=quiet)}
        of_ranking = {"metrics": metrics, "min_rating": min_rating}
        report = run(
            name,
            files or None,
            models=models,
            recipe=recipe,
            seeds=seeds,
            split=split,
            splits=splits,
            folds=folds,
            reference=reference,
            tune=options.budget(tune),
            k_core=k_core,
            encoder=encoder,
            min_training_rows=min_training_rows,
            out=out,
            export=export,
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
    typer.Argument(metavar="STUDY", help=f"Any of {', '.join(STUDY_NAMES)}, joined by commas."),
    _STUDY_HELP,
)
reproduce = _command(
    reproduce_paper,
    typer.Argument(metavar="PAPER", help=f"Either {' or '.join(PAPERS)}."),
    _REPRODUCE_HELP,
)
