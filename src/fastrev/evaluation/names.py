"""The metrics by name, such as "mse" and "ndcg@10"."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from fastrev._utils.settings import IntRange
from fastrev.errors import SettingError

MetricNames = str | Iterable[str]
"""Names of metrics, in a list or joined by commas."""

_RATING_TITLES = {"mse": "MSE", "mae": "MAE", "rmse": "RMSE"}
_RANKING_TITLES = {
    "ndcg": "NDCG",
    "recall": "Recall",
    "precision": "Precision",
    "hit_rate": "HR",
    "map": "MAP",
    "mrr": "MRR",
    "coverage": "Coverage",
}
_OTHER_SPELLINGS = {"hr": "hit_rate", "hit": "hit_rate", "hitrate": "hit_rate"}
_DEFAULT_K = 10


class Metric(NamedTuple):
    """A metric. Its `str` is its name.

    Attributes
    ----------
    kind : str
        Its name without the length, such as "ndcg".
    k : int
        The length of the lists that a ranking metric judges. It is 0 for a rating metric.
    """

    kind: str
    k: int = 0

    @classmethod
    def named(cls, name: object) -> Self:
        """The metric of this name, whatever its case. Raises a SettingError if there is none."""
        spelling = re.sub(r"[- ]", "_", str(name).strip().lower())
        kind, at_sign, length = spelling.partition("@")
        kind = _OTHER_SPELLINGS.get(kind, kind)
        if kind in _RATING_TITLES and not at_sign:
            return cls(kind)
        if kind not in _RANKING_TITLES:
            choices = [*_RATING_TITLES, *(f"{kind}@K" for kind in _RANKING_TITLES)]
            raise SettingError(
                f"There is no metric {name!r}. Choose from: {', '.join(choices)}, where K is the "
                "length of the lists."
            )
        if not at_sign:
            return cls(kind, _DEFAULT_K)
        is_number = re.fullmatch(r"[0-9]{1,18}", length)
        IntRange(1).check(f"K in {kind}@K", int(length) if is_number else length)
        return cls(kind, int(length))

    def __str__(self) -> str:
        return f"{self.kind}@{self.k}" if self.is_ranking else self.kind

    @property
    def is_ranking(self) -> bool:
        """Whether it judges lists, so that higher is better. Otherwise it is an error."""
        return self.k > 0

    @property
    def title(self) -> str:
        """Its name as a paper would print it."""
        if self.is_ranking:
            return f"{_RANKING_TITLES[self.kind]}@{self.k}"
        return _RATING_TITLES[self.kind]


MSE = Metric("mse")
MAE = Metric("mae")
RMSE = Metric("rmse")
RATING_METRICS = MSE, MAE, RMSE
DEFAULT_RANKING_METRICS = Metric("ndcg", _DEFAULT_K), Metric("recall", _DEFAULT_K)


class ValuesByName:
    """A result that gives the value of a metric under any of its spellings: `result["HR@5"]`."""

    values: dict[str, float]

    def __contains__(self, name: object) -> bool:
        try:
            return str(Metric.named(name)) in self.values
        except SettingError:
            return False

    def __getitem__(self, name: str) -> float:
        if name not in self:
            raise KeyError(f"{name!r} is not among the metrics: {', '.join(self.values)}.")
        return self.values[str(Metric.named(name))]

    @property
    def coverage(self) -> float | None:
        """The share of the catalogue that is in some user's list, or None without lists."""
        names = [name for name in self.values if Metric.named(name).kind == "coverage"]
        return self.values[names[0]] if names else None


def named_metrics(names: MetricNames) -> list[Metric]:
    """The distinct metrics of these names, in order. Raises a SettingError for a bad name."""
    if isinstance(names, str):
        names = [name for name in names.split(",") if name.strip()]
    if not isinstance(names, Iterable):
        raise SettingError(f"metrics must be names such as ['ndcg@10', 'mse'], not {names!r}.")
    metrics = list(dict.fromkeys(map(Metric.named, names)))
    if not metrics:
        raise SettingError("No metric was named.")
    return metrics


def with_coverage(metrics: Iterable[Metric]) -> list[Metric]:
    """The metrics, with the coverage of the first ranking metric's lists if none is among them."""
    metrics = list(metrics)
    ranking = [metric for metric in metrics if metric.is_ranking]
    if not ranking or any(metric.kind == "coverage" for metric in ranking):
        return metrics
    return [*metrics, Metric("coverage", ranking[0].k)]
