"""The options with which `compare`, `study` and `reproduce` choose their splits and output."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from fastrev.cli.output import print_status
from fastrev.data.reviews import Reviews
from fastrev.io.read import read
from fastrev.studies.out_folder import EXPORT_FORMATS
from fastrev.studies.protocol import KINDS


def _part_option(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=help_text, show_default=False)


Split = Annotated[
    str,
    typer.Option(
        metavar="|".join(KINDS),
        help="How to split the rows: 80:10:10 at random or by time, by holding out each user's "
        "last two reviews, or into folds that are each tested once.",
    ),
]
Folds = Annotated[
    int | None, typer.Option(metavar="K", help="The number of folds for k-fold.  [default: 5]")
]
Seeds = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="How many random splits to average over, or how often to repeat any other protocol "
        "with new seeds.  [default: 5 for random splits, and otherwise 1]",
    ),
]
Train = Annotated[
    list[str] | None,
    _part_option(
        "The training rows of a split of your own, in place of FILE. For several splits, repeat "
        "--train, --validation and --test."
    ),
]
Validation = Annotated[
    list[str] | None, _part_option("Its validation rows.  [default: a ninth of the training rows]")
]
Test = Annotated[list[str] | None, _part_option("Its test rows.")]
Reference = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="The model that the others are tested against. It is added if it is not among "
        "--models.  [default: the baseline]",
    ),
]
Export = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT",
        help="Also write each split's parts, and each test row's rating and predictions, to the "
        f"folder --out. One of: {', '.join(EXPORT_FORMATS)}.",
    ),
]
RayAddress = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Run the fits on this Ray cluster, already started."),
]


class GivenFiles(NamedTuple):
    """The files of the splits that the user has made, split by split."""

    by_split: list[tuple[str, ...]]

    @classmethod
    def of(
        cls, train: list[str] | None, validation: list[str] | None, test: list[str] | None
    ) -> "GivenFiles | None":
        """Pair the options up, or give None if none of them was used."""
        if not (train or validation or test):
            return None
        if not (train and test):
            raise typer.BadParameter("a split of your own needs both --train and --test.")
        parts = [train, validation, test] if validation else [train, test]
        if len(set(map(len, parts))) > 1:
            raise typer.BadParameter(
                "give --train, --test and any --validation equally often, once for each split. A "
                "part that is in several files can be a folder, or a pattern in quotes."
            )
        return cls(list(zip(*parts, strict=True)))

    @property
    def paths(self) -> list[str]:
        """Every file."""
        return [path for paths in self.by_split for path in paths]

    @property
    def name(self) -> str:
        """The data set's name: that of the folder, if the file's own says only "train"."""
        train = Path(self.by_split[0][0]).resolve()
        return train.parent.name if train.name.lower().startswith("train") else train.name

    def read(self, reading: Mapping[str, Any], *, quiet: bool) -> list[tuple[Reviews, ...]]:
        """Read each file once, on its own, and say how it was read."""
        tables = {}
        for path in dict.fromkeys(self.paths):
            tables[path] = read(path, **reading)
            print_status(f"{path}: {tables[path].reading}", quiet=quiet)
        return [tuple(tables[path] for path in paths) for paths in self.by_split]
