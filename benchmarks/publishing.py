"""Writes the benchmarks' tables into the manual."""

import dataclasses
import platform
import re
from collections import Counter, defaultdict
from pathlib import Path

from chart import draw_chart
from cpuinfo import get_cpu_info

from fastrev._kernels.common import cpu
from fastrev._utils.threads import usable_cores

DOCS = Path(__file__).parents[1] / "docs"
OPENING = """# Benchmarks

![How many times faster fastrev is than the fastest peer, on eight jobs](speed.png)

Each time is a median on two threads, and each peer was timed in the same run as fastrev. A ratio
is that row's time divided by fastrev's. If the two errors differ by more than 5%, the ratio is in
brackets and stays out of the chart and the README. [Performance](performance.md) says what limits
the speed.

This command writes the page and its chart:

    FASTREV_DATA=FOLDER pytest benchmarks --publish

It needs the extras `bench` and `neural`, and a FOLDER that holds the
[real data sets](development.md#real-data). Add `-m "not slow"` for a shorter run.
"""
LIKE_ERROR = 0.05


def machine_line():
    processor = get_cpu_info().get("brand_raw", platform.machine())
    return f"Measured on {processor}, {usable_cores()} cores, {cpu.selected()} kernels."


def _ratio(theirs, ours):
    """From the seconds and the error of each."""
    ratio = f"{theirs[0] / ours[0]:.1f}"
    unlike = ours[1] and theirs[1] and abs(theirs[1] / ours[1] - 1) > LIKE_ERROR
    return f"({ratio})" if unlike else ratio


@dataclasses.dataclass
class Section:
    times: dict = dataclasses.field(default_factory=lambda: defaultdict(dict))
    figures: dict = dataclasses.field(default_factory=dict)
    not_run: Counter = dataclasses.field(default_factory=Counter)

    def record(self, work, who, seconds, error=None):
        self.times[work][who] = seconds, error

    def _rows(self):
        for work, entries in self.times.items():
            for n, (who, (seconds, error)) in enumerate(
                sorted(entries.items(), key=lambda x: x[0] != "fastrev")
            ):
                ours = entries.get("fastrev")
                ratio = _ratio((seconds, error), ours) if n and ours else ""
                reached = "" if error is None else f"{error:.4f}"
                yield f"| {'' if n else work} | {who} | {seconds:.3g} | {reached} | {ratio} |"

    def markdown(self, method):
        blocks = [f"## {method.strip()}", machine_line()]
        if self.times:
            heading = ["| Work | Who | Seconds | MSE | Ratio |", "|---|---|--:|--:|--:|"]
            blocks.append("\n".join([*heading, *self._rows()]))
        if self.figures:
            rows = (f"| {label} | {value} |" for label, value in self.figures.items())
            blocks.append("\n".join(["| Measure | Result |", "|---|---|", *rows]))
        blocks += [f"Not run, {n} of these: {reason}." for reason, n in self.not_run.items()]
        return "\n\n".join(blocks) + "\n"


def publish(texts):
    """Write the page and its chart. Sections that were not run stay as they are."""
    path = DOCS / "benchmarks.md"
    old = re.split(r"\n(?=## )", path.read_text("utf-8"))[1:] if path.exists() else []
    sections = {text.partition("\n")[0]: text for text in [*old, *texts]}
    page = "\n".join([OPENING, *(sections[title] for title in sorted(sections))])
    path.write_text(page, "utf-8")
    draw_chart(page, DOCS / "speed.png")
