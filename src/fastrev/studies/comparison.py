"""The result of `fastrev.compare`."""

import dataclasses
import statistics
from typing import Any

from fastrev._utils.display import Tabular
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.evaluation.paired import Difference
from fastrev.studies.notes import Tuned, origin_notes, tuning_notes


@dataclasses.dataclass(frozen=True)
class Run:
    """One fit on one split. The errors are on the test rows."""

    seed: int
    mse: float
    mae: float
    fit_seconds: float
    best_epoch: int
    tuned: dict[str, Any]
    """The settings that tuning changed."""
    diverged_trials: int
    trials: int
    """How many fits the search had. The first has the settings that were given."""
    validation_mse: float
    at_edge: dict[str, str]
    """The settings whose best value was the "lowest" or "highest" that could be tried."""


@dataclasses.dataclass(frozen=True)
class ModelResult:
    """Means over the seeds."""

    mse: float
    mae: float
    fit_seconds: float
    mse_vs_bias: Difference
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def mse_deviation(self) -> float | None:
        return statistics.stdev(run.mse for run in self.runs) if len(self.runs) > 1 else None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    models: dict[str, ModelResult]
    data: dict[str, Any]
    protocol: dict[str, Any]
    seeds: list[int]
    splits: list[dict[str, int]]
    machine: dict[str, Any]
    shared_seconds: float
    """For each split, the work that the models reuse: training word vectors."""
    version: str = __version__

    def __getitem__(self, name: str) -> ModelResult:
        return self.models[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for `json.dumps`."""
        record = dataclasses.asdict(self)
        for name, result in self.models.items():
            record["models"][name]["mse_vs_bias"] = result.mse_vs_bias._asdict()
        return record

    def to_columns(self) -> dict[str, list[Any]]:
        rows = [(k, r.mse, r.mae, *r.mse_vs_bias, r.fit_seconds) for k, r in self.models.items()]
        names = "model", "mse", "mae", "mse_vs_bias", "low", "high", "fit_seconds"
        return {name: [row[n] for row in rows] for n, name in enumerate(names)}

    def _heading(self) -> list[str]:
        data, n = self.data, len(self.seeds)
        kind = "synthetic reviews" if data["synthetic"] else "reviews"
        lines = [f"{data['rows']:,} {kind}, {data['users']:,} users, {data['items']:,} items."]
        lines += origin_notes(data)
        shares = ":".join(f"{100 * share:g}" for share in self.protocol["fractions"])
        twins = "kept with their copies" if self.protocol["group_twins"] else "split like any row"
        lines.append(f"{n} random {shares} split{'s' * (n > 1)}; {data['twins']:,} twins, {twins}.")
        tested = sum(split["test_rows"] for split in self.splits)
        users, items = (
            sum(split[f"test_unknown_{side}"] for split in self.splits) / tested
            for side in ("users", "items")
        )
        lines.append(
            f"Test rows with an unseen user: {users:.1%}; with an unseen item: {items:.1%}."
        )
        return lines

    def _table(self) -> list[str]:
        # Four decimals on a five-star scale, and as many digits on any other.
        exponent = int(f"{self.models['bias'].mse:e}".split("e")[1])
        places = max(0, min(4, 4 - exponent), 3 - exponent)
        rows = [["Model", "Test MSE", "SD", "Test MAE", "MSE - Bias", "95% interval", "Fit (s)"]]
        for name, result in self.models.items():
            mean, low, high = result.mse_vs_bias
            spread = result.mse_deviation
            interval = (
                "needs 2 seeds" if low is None else f"{low:+.{places}f} to {high:+.{places}f}"
            )
            rows.append(
                [
                    printable(name),
                    f"{result.mse:.{places}f}",
                    "" if spread is None else f"{spread:.{places}f}",
                    f"{result.mae:.{places}f}",
                    *(["", ""] if name == "bias" else [f"{mean:+.{places}f}", interval]),
                    f"{result.fit_seconds:.3f}",
                ]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]

    def _footing(self) -> list[str]:
        unclipped = [
            printable(n) for n, result in self.models.items() if not result.settings["clip"]
        ]
        exceptions = f", except for {', '.join(unclipped)}" if unclipped else ""
        lines = [
            "MAE is in rating points, and MSE, its SD and its interval in squared rating points.",
            "Lower is better. An interval that spans 0 does not show a difference from Bias.",
            f"Predictions are clipped to the training ratings' range{exceptions}.",
        ]
        if (budget := self.protocol["tune"]) != 1:
            n_failed = sum(run.diverged_trials for r in self.models.values() for run in r.runs)
            searches = [
                Tuned(label, run.trials, run.at_edge)
                for label, result in self.models.items()
                for run in result.runs
            ]
            lines += tuning_notes(budget, searches)
            lines.append(f"{n_failed} trials diverged. Times are the chosen fit's.")
        if self.shared_seconds >= 0.05:
            lines.append(f"Word vectors took another {self.shared_seconds:.1f} s a split, shared.")
        return [*lines, f"fastrev {self.version}, data fingerprint {self.data['fingerprint']}."]

    def __str__(self) -> str:
        return "\n".join([*self._heading(), "", *self._table(), "", *self._footing()])

    __repr__ = __str__
