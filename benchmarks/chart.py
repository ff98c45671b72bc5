"""The README's chart, which takes its figures from the tables of docs/benchmarks.md."""

from typing import NamedTuple

from matplotlib.figure import Figure

# The work as the tables name it, and as the chart does.
JOBS = {
    "MF, whole fit, 20 epochs, 1.5M ratings, K=8": "Train MF (8 factors) on 1.5M ratings",
    "MF, whole fit, 20 epochs, 1.5M ratings, K=40": "Train MF (40 factors) on 1.5M ratings",
    "HFT, whole fit, K=8, 5,000 words, 20x20, imdb_5_core": "Train HFT on film reviews",
    "CBOW, 2 passes, size 64, window 5, 5 negatives, imdb_5_core": (
        "Train word vectors on film reviews"
    ),
    "ItemKNN, fit and predict, 30 neighbours, toys": "Train ItemKNN and predict Amazon ratings",
    "deepconn, training epoch, musical_instruments, cpu": "One DeepCoNN epoch on Amazon reviews",
    "mpcn, training epoch, musical_instruments, cpu": "One MPCN epoch on Amazon reviews",
    "Top 10 for 100,000 users over 50,000 items, K=40": "Recommend 10 items to 100,000 users",
}


class Bar(NamedTuple):
    ratio: float
    peer: str
    has_like_error: bool


def fastest_peers(page):
    """For each work in the tables of times, the bar of its fastest peer."""
    bars = {}
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) != 5:
            continue
        name, who, _, _, ratio = cells
        if name:
            work = name
        elif ratio and not who.startswith("fastrev"):
            library = who.partition(",")[0]
            bar = Bar(float(ratio.strip("()")), library, not ratio.startswith("("))
            bars[work] = min(bars.get(work, bar), bar)
    return bars


def draw_chart(page, path):
    peers = fastest_peers(page)
    bars = {label: peers[work] for work, label in JOBS.items() if peers[work].has_like_error}
    labels = sorted(bars, key=bars.get)
    ratios = [bars[label].ratio for label in labels]

    figure = Figure((10, 0.9 + 0.42 * len(bars)), layout="constrained")
    figure.suptitle("How many times faster fastrev is than the fastest peer, on two CPU cores")
    axes = figure.subplots()
    drawn = axes.barh(labels, ratios, height=0.65, color="#3f51b5")
    captions = [f"{bars[label].ratio:g}x the speed of {bars[label].peer}" for label in labels]
    axes.bar_label(drawn, captions, padding=5)
    axes.set(xlim=(0, 1.8 * max(ratios)), xticks=[])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=130)
