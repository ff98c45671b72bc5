"""`fastrev study` and `fastrev reproduce`."""

import json
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fastrev._utils.terminal import printable
from fastrev.cli import options
from fastrev.studies import study as studies
from fastrev.studies.report.report import Report


def _command(run: Callable[..., Report], argument: Any) -> Callable[..., None]:
    @options.reads_files
    def command(
        name: Annotated[str, argument],
        files: Annotated[
            list[str], typer.Argument(metavar="FILE...", help="Each is one data set.")
        ],
        models: Annotated[
            str | None, typer.Option(metavar="A,B", help="In place of the usual ones.")
        ] = None,
        seeds: options.Seeds = 5,
        tune: options.Tune = "1",
        k_core: options.KCore = 0,
        min_training_rows: Annotated[
            int, typer.Option(help="Zhang et al. drop ids with fewer.")
        ] = 10,
        out: Annotated[
            str, typer.Option(metavar="FOLDER", help="For the report and the trials.")
        ] = "fastrev-results",
        workers: Annotated[
            int | None, typer.Option(help="Local processes.  [default: one a core]")
        ] = None,
        ray: Annotated[
            str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray cluster.")
        ] = None,
        device: options.Device = None,
        as_json: options.Json = False,
        quiet: options.Quiet = False,
        *,
        reading: dict[str, Any],
    ) -> None:
        report = run(
            name, files, models=models, seeds=seeds, tune=options.budget(tune), k_core=k_core,
            min_training_rows=min_training_rows, out=out, workers=workers, ray=ray,
            device=device, progress=not quiet, reading=reading,
        )  # fmt: skip
        print(json.dumps(report.to_dict(), indent=2) if as_json else report)
        if not quiet:
            print(f"The report is {printable(out)}/report.html", file=sys.stderr)

    return command


study = _command(
    studies.study,
    typer.Argument(metavar="STUDY", help=f"Any of {', '.join(studies.STUDIES)}, joined by commas."),
)
study.__doc__ = "Run one experiment of either paper, or ask whether text helps."
reproduce = _command(
    studies.reproduce, typer.Argument(metavar="PAPER", help=" or ".join(studies.PAPERS))
)
reproduce.__doc__ = "Produce a paper's tables and figures for your files."
