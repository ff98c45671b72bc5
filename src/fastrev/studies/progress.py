"""A progress display for a series of fits, on standard error."""

import datetime
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from fastrev._utils.terminal import printable


class FitProgress:
    """A live bar on a terminal, and a line for each fit anywhere else."""

    def __init__(self, *, show: bool, n_stored: int = 0) -> None:
        from rich import progress as rich
        from rich.console import Console

        console = Console(stderr=True)
        self._started = self._finished = 0
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._lines = show and not console.is_terminal
        self._bar = rich.Progress(
            rich.BarColumn(20),
            rich.TimeElapsedColumn(),
            rich.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not show or self._lines,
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

    def start(self, label: str, left: Sequence[tuple[str, int]], at_once: int = 1) -> None:
        """`left` has model names and their numbers of unfinished fits, this one included."""
        self._started += 1
        total = max(self._finished + sum(n for _, n in left), self._started)
        text = f"Fit {self._started:,} of {total:,}: {printable(label)}"
        if self._seconds:
            means = {name: statistics.fmean(seconds) for name, seconds in self._seconds.items()}
            seconds = sum(n * means.get(name, max(means.values())) for name, n in left) / at_once
            hedge = "about" if all(name in means for name, _ in left) else "perhaps"
            text += f" ({hedge} {datetime.timedelta(seconds=round(seconds))} left)"
        self._bar.update(self._task, description=text, total=total, completed=self._finished)
        if self._lines:
            print(text, file=sys.stderr, flush=True)

    def advance(self, share: float) -> None:
        """Say how much of the current fit is done."""
        self._bar.update(self._task, completed=self._finished + share)

    def finish(self, name: str, seconds: float) -> None:
        self._finished += 1
        self._seconds[name].append(seconds)
