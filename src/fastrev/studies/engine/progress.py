"""A progress display for a series of fits, on standard error."""

import datetime
import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Self

from fastrev._utils.terminal import printable


class FitProgress:
    """A live bar on a terminal, and a line for each fit anywhere else. Use it in a `with` block.

    Parameters
    ----------
    show : bool
        Whether to display anything at all.
    n_stored : int, default 0
        The number of stored trials that are reused, which is announced first.
    """

    def __init__(self, *, show: bool, n_stored: int = 0) -> None:
        from rich import progress as rich
        from rich.console import Console

        console = Console(stderr=True)
        self._n_started = 0
        self._n_finished = 0
        self._seconds_by_model: dict[str, list[float]] = defaultdict(list)
        self._prints_lines = show and not console.is_terminal
        self._bar = rich.Progress(
            rich.BarColumn(bar_width=20),
            rich.TimeElapsedColumn(),
            rich.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not show or self._prints_lines,
        )
        self._task = self._bar.add_task("Preparing", total=None)
        if show and n_stored:
            print(f"Reusing {n_stored:,} stored trials.", file=sys.stderr)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start(self, label: str, fits_left: Mapping[str, int], n_workers: int = 1) -> None:
        """Announce a fit.

        Parameters
        ----------
        label : str
            What to call this fit.
        fits_left : mapping of str to int
            Each model's number of unfinished fits, this one included.
        n_workers : int, default 1
            The number of fits that run at once.
        """
        self._n_started += 1
        total = max(self._n_finished + sum(fits_left.values()), self._n_started)
        text = f"Fit {self._n_started:,} of {total:,}: {printable(label)}"
        if self._seconds_by_model:
            text += f" ({self._time_left(fits_left, n_workers)} left)"
        self._bar.update(self._task, description=text, total=total, completed=self._n_finished)
        if self._prints_lines:
            print(text, file=sys.stderr, flush=True)

    def advance(self, share: float) -> None:
        """Say what share of the current fit is done."""
        self._bar.update(self._task, completed=self._n_finished + share)

    def finish(self, model: str, seconds: float) -> None:
        """Count a fit as finished. `model` is its model's name in `fits_left`."""
        self._n_finished += 1
        self._seconds_by_model[model].append(seconds)

    def _time_left(self, fits_left: Mapping[str, int], n_workers: int) -> str:
        """An estimate in words. A model not yet timed is taken to be as slow as the slowest."""
        means = {model: statistics.fmean(times) for model, times in self._seconds_by_model.items()}
        slowest = max(means.values())
        seconds = sum(n_fits * means.get(model, slowest) for model, n_fits in fits_left.items())
        duration = datetime.timedelta(seconds=round(seconds / n_workers))
        all_are_timed = all(model in means for model in fits_left)
        return f"about {duration}" if all_are_timed else f"perhaps {duration}"
