"""The benchmarks' tables, and the chart that is drawn from them."""

import dataclasses
import platform
import re
from collections import Counter, defaultdict
from pathlib import Path

from cpuinfo import get_cpu_info
from matplotlib.figure import Figure

from fastrev._kernels.common import cpu
from fastrev._utils.threads import usable_cores

DOCS = Path(__file__).parents[1] / "docs"
OPENING = """# Benchmarks

    FASTREV_DATA=FOLDER pytest benchmarks --publish

writes this page and its chart, given the extras `bench` and `neural`; `-m "not slow"` is a shorter
run. FOLDER holds the [real data sets](development.md#real-data). Times are medians on two threads,
with each peer in the same run. A ratio is that row's time over fastrev's. It is in brackets
if the two errors differ by more than 5%, and then it stays out of the chart and the README.
[Performance](performance.md) says what bounds them.

![Speed beside each benchmark's fastest peer](speed.png)
"""
LIKE_ERROR = 0.05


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
        machine = f"{get_cpu_info().get('brand_raw', platform.machine())}, {usable_cores()} cores"
        blocks = [f"## {method.strip()}", f"Measured on {machine}, {cpu.selected()} kernels."]
        if self.times:
            heading = ["| Work | Who | Seconds | MSE | Ratio |", "|---|---|--:|--:|--:|"]
            blocks.append("\n".join([*heading, *self._rows()]))
        if self.figures:
            rows = (f"| {label} | {value} |" for label, value in self.figures.items())
            blocks.append("\n".join(["| Measure | Result |", "|---|---|", *rows]))
        blocks += [f"Not run, {n} of these: {reason}." for reason, n in self.not_run.items()]
        return "\n\n".join(blocks) + "\n"


def _chart(page):
    fastest = {}
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == 5 and cells[0]:
            work = cells[0]
        elif len(cells) == 5 and cells[4] and not cells[1].startswith("fastrev"):
            found = float(cells[4].strip("()")), cells[1], cells[4].startswith("(")
            fastest[work] = min(fastest.get(work, found), found)
    ratios = {work: (ratio, who) for work, (ratio, who, unlike) in fastest.items() if not unlike}
    figure = Figure((11, 0.8 + 0.25 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio - 1 for ratio, _ in ratios.values()], left=1)
    axes.bar_label(bars, [f" {ratio:g}x {who}" for ratio, who in ratios.values()], fontsize=8)
    axes.set(xscale="log", xlim=(0.7, 1000), ylim=(len(ratios) - 0.4, -0.6))
    axes.set_xlabel("The fastest peer's time over fastrev's")
    axes.tick_params(labelsize=8)
    figure.savefig(DOCS / "speed.png", dpi=90)


def publish(texts):
    """Sections that were not run stay as they are."""
    path = DOCS / "benchmarks.md"
    old = re.split(r"\n(?=## )", path.read_text("utf-8"))[1:] if path.exists() else []
    sections = {text.partition("\n")[0]: text for text in [*old, *texts]}
    page = "\n".join([OPENING, *(sections[title] for title in sorted(sections))])
    path.write_text(page, "utf-8")
    _chart(page)
