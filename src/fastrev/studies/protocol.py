"""The options `split`, `seeds` and `folds`: which runs each model gets, and how they are told."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

from fastrev._utils.display import counted
from fastrev._utils.settings import OneOf
from fastrev.data.splits import N_FOLDS
from fastrev.errors import SettingError
from fastrev.evaluation.paired import Design
from fastrev.studies.arguments import seed_list
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.report.notes import as_ratio

KINDS = "random", "time", "last", "k-fold"
_DEFAULT_RANDOM_SPLITS = 5
_DEFAULT_FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How a data set is split, and how often.

    Attributes
    ----------
    kind : str
        One of `KINDS`, or "given".
    seeds : list of int
        Each seed draws a random split or a set of folds. Other splits are fixed, and each seed
        fits the models on them again.
    n_folds : int
        The number of folds for "k-fold", and otherwise 0.
    """

    kind: str
    seeds: list[int]
    n_folds: int = 0

    @classmethod
    def chosen(
        cls, split: str, seeds: int | Iterable[int] | None, folds: int | None, *, is_given: bool
    ) -> Self:
        """Check a caller's options. `is_given` says whether they have splits of their own."""
        OneOf(*KINDS).check("split", split)
        if is_given and split != "random":
            raise SettingError(f"The splits are given, so leave out split={split!r} (--split).")
        N_FOLDS.check("folds", folds, optional=True)
        if folds is not None and split != "k-fold":
            raise SettingError('folds is only for split="k-fold" (--split k-fold).')
        kind = "given" if is_given else split
        if seeds is None:
            seeds = _DEFAULT_RANDOM_SPLITS if kind == "random" else 1
        n_folds = int(folds or _DEFAULT_FOLDS) if kind == "k-fold" else 0
        return cls(kind, seed_list(seeds), n_folds)

    @property
    def takes_fractions(self) -> bool:
        """Whether the shares of the three parts can be chosen."""
        return self.kind in ("random", "time")

    def specs(self, base: SplitSpec, given: Sequence[tuple[int, ...]]) -> list[SplitSpec]:
        """A spec for each run. `given` has the bounds of each split that the caller gave."""
        base = base._replace(kind=self.kind, n_folds=self.n_folds)
        if self.kind == "given":
            return [
                base._replace(seed=seed, fold=number, bounds=bounds)
                for number, bounds in enumerate(given)
                for seed in self.seeds
            ]
        folds = range(self.n_folds or 1)
        return [base._replace(seed=seed, fold=fold) for seed in self.seeds for fold in folds]


def splits_phrase(specs: Sequence[SplitSpec]) -> str:
    """What these runs are, such as "5 random 80:10:10 splits" or "5-fold cross-validation"."""
    first = specs[0]
    n_seeds = len({spec.seed for spec in specs})
    n_folds = len({spec.fold for spec in specs})
    ratio = as_ratio(first.fractions)
    if first.kind == "random":
        return counted(n_seeds, f"random {ratio} split")
    if first.kind == "k-fold":
        if n_folds == 1:
            return f"1 fold of {first.n_folds}"
        repeats = "" if n_seeds == 1 else f", repeated {n_seeds} times"
        return f"{n_folds}-fold cross-validation{repeats}"
    phrase = {
        "time": f"1 split by time, {ratio}",
        "last": "1 leave-last-out split",
        "given": counted(n_folds, "given split"),
    }[first.kind]
    return phrase if n_seeds == 1 else f"{phrase}, fitted with {n_seeds} seeds"


def interval_phrase(design: Design) -> str:
    """How `Design.estimate` makes its intervals."""
    if design.n_splits == 1:
        seeds = ", with the spread over seeds added" if len(design.split_of_run) > 1 else ""
        return f"95% paired t from a jackknife over users{seeds}"
    return "95% paired t over splits, corrected for their overlap, or over users if that is wider"
