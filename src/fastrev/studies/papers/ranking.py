"""Does MSE track ranking? Sachdeva & McAuley's question, asked of lists from the whole catalogue.

They rank six of a user's own test items, and find that HR@1 mostly follows MSE. A shop has to rank
every item, so this study measures both.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from fastrev._utils.display import counted
from fastrev.evaluation.names import MSE, Metric
from fastrev.evaluation.paired import Design, Difference, Estimate, Sample
from fastrev.evaluation.scoring import relevance_note
from fastrev.studies.arguments import labelled_models
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Goal
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.grid import MINUS, Column
from fastrev.studies.report.marks import decimals_of, difference_cells, judged
from fastrev.studies.report.plots import Point, Scatter
from fastrev.studies.report.score import Score, Value
from fastrev.studies.report.summary import Summary
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table
from fastrev.studies.runs import Runs, intervals_note, splits_note
from fastrev.studies.scored import difference_layout, results_of, titles_of

_DEFAULT_MODELS = "bias", "itemknn", "pmf", "mf", "hft", "cmle", "ranker"
_SPLIT = SplitSpec()
# Clipping would tie the best predictions, and so blur HR@1.
_PROTOCOL = {"clip": False}
_CONFIDENCE = 0.95
_PAPERS_METRIC = "HR@1 of 6"
# With fewer users in a split, HR@1 takes so few values that splits agree by chance.
_MIN_HIT_USERS = 20


class Measure(NamedTuple):
    """One measure of the models whose fits all succeeded.

    Attributes
    ----------
    means : dict of str to float
        Each model's mean over the runs, by its label.
    difference : callable
        Takes two labels, and estimates the first model's value less the second's.
    """

    means: dict[str, float]
    difference: Callable[[str, str], Estimate]

    @classmethod
    def of_runs(cls, values: Mapping[str, Sequence[float]], design: Design) -> Self:
        """A measure of which only each run's value is known, and not each user's."""

        def difference(ours: str, theirs: str) -> Estimate:
            pairs = zip(values[ours], values[theirs], strict=True)
            return design.estimate([Sample(our - their) for our, their in pairs])

        return cls({label: statistics.fmean(own) for label, own in values.items()}, difference)


class Agreement(NamedTuple):
    """How a ranking metric orders the pairs of models that clearly differ in MSE.

    Attributes
    ----------
    n_pairs : int
        The number of such pairs.
    n_better, n_worse : int
        In how many the model with the lower MSE clearly ranks better, or clearly worse.
    """

    n_pairs: int
    n_better: int
    n_worse: int

    @property
    def verdict(self) -> str:
        """Whether MSE tracks the metric, in a word or two."""
        if self.n_better == 0 and self.n_worse == 0:
            return "not shown"
        if self.n_worse >= self.n_better:
            return "no"
        if self.n_worse == 0 and 2 * self.n_better > self.n_pairs:
            return "yes"
        return "partly"


def agreement(errors: Measure, scores: Measure) -> Agreement:
    """Compare every two models that have errors. Higher scores are better."""
    pairs = [
        (lower, higher)
        for lower, higher in itertools.permutations(errors.means, 2)
        if errors.difference(lower, higher).interval().sign < 0
    ]
    # One pair can decide the verdict, so by Bonferroni's correction all the intervals hold at once.
    level = 1 - (1 - _CONFIDENCE) / max(len(pairs), 1)
    signs = [scores.difference(lower, higher).interval(level).sign for lower, higher in pairs]
    return Agreement(n_pairs=len(pairs), n_better=signs.count(1), n_worse=signs.count(-1))


def _kendalls_tau(errors: Measure, scores: Measure) -> float | None:
    """1 if the means order the models alike, and -1 if in reverse. None if they order nothing."""
    from scipy.stats import kendalltau

    if len(errors.means) < 2:
        return None
    accuracies = [-error for error in errors.means.values()]
    mean_scores = [scores.means[label] for label in errors.means]
    tau = float(kendalltau(accuracies, mean_scores).statistic)
    return None if math.isnan(tau) else tau


def mse_and_ranking(plan: Plan) -> MakeTables:
    """Each model's test MSE beside its ranking metrics, and whether the two agree."""
    models = labelled_models(plan.models(_DEFAULT_MODELS), baselines=["popular", "bias"])
    by_label = {
        label: plan.add_runs(
            label,
            model,
            _SPLIT,
            protocol=_PROTOCOL if model.predicts_ratings else {},
            goal=Goal(plan.scoring),
        )
        for label, model in models.items()
    }
    raters = [label for label, model in models.items() if model.predicts_ratings]
    results = _Results(plan, by_label, raters)
    return lambda: [results.verdict_table(), results.models_table()]


class _Results(NamedTuple):
    """The study's runs. `raters` are the labels of the models that predict ratings."""

    plan: Plan
    by_label: dict[str, Runs]
    raters: list[str]

    def _succeeded(self, labels: Iterable[str]) -> dict[str, Runs]:
        return {label: self.by_label[label] for label in labels if not self.by_label[label].problem}

    def _measure(self, metric: Metric, labels: Iterable[str]) -> Measure:
        runs = self._succeeded(labels)
        means = {label: statistics.fmean(own.scores.values(metric)) for label, own in runs.items()}
        return Measure(means, lambda ours, theirs: runs[ours].estimate(metric, minus=runs[theirs]))

    def _errors(self) -> Measure:
        return self._measure(MSE, self.raters)

    def _scores(self, metric: Metric) -> Measure:
        return self._measure(metric, self.by_label)

    def _fewest_hit_users(self) -> int:
        outcomes = [
            each for runs in self._succeeded(self.raters).values() for each in runs.outcomes
        ]
        return min((outcome.hit_users for outcome in outcomes), default=0)

    def _hit_rates(self) -> Measure | None:
        """The paper's HR@1 for each rating model, or None if it rests on too few users."""
        if self._fewest_hit_users() < _MIN_HIT_USERS:
            return None
        rates = {
            label: [outcome.hit_rate for outcome in runs.outcomes]
            for label, runs in self._succeeded(self.raters).items()
        }
        return Measure.of_runs(rates, self.by_label["bias"].design)

    def _papers_note(self) -> str:
        if not self._hit_rates():
            return (
                f"The paper's HR@1 is left out: in some split, fewer than {_MIN_HIT_USERS} users "
                "have a top rating and five lower ones among the test rows."
            )
        return (
            f"{_PAPERS_METRIC} is the paper's metric: how often a user's top-rated test item comes "
            f"before five lower-rated ones. It rests on {self._fewest_hit_users():,} or more users "
            "a split."
        )

    def _against_popular(self, label: str) -> Difference | None:
        scores = self._scores(self.plan.scoring.main)
        if label == "popular" or not {label, "popular"} <= scores.means.keys():
            return None
        return scores.difference(label, "popular").interval()

    def verdict_table(self) -> Table:
        """For each ranking metric, how often the model with the lower MSE ranks better."""
        errors = self._errors()
        main = self.plan.scoring.main
        scores_by_title = {
            metric.title: self._scores(metric)
            for metric in self.plan.scoring.ranking
            if metric.kind != "coverage" or metric == main
        }
        if hit_rates := self._hit_rates():
            scores_by_title[_PAPERS_METRIC] = hit_rates

        rows: list[Row] = []
        for title, scores in scores_by_title.items():
            found = agreement(errors, scores)
            rows.append([title, found.verdict, *found, _kendalls_tau(errors, scores)])
        return Table(
            name="ranking-verdict",
            title="Does MSE track ranking?",
            columns=["Metric", "Tracked", "Pairs", "Better", "Worse", "Kendall's tau"],
            rows=rows,
            notes=[
                "Pairs are those of rating models that clearly differ in MSE: the pair's own 95% "
                "interval leaves out 0. Better and Worse count those in which the lower MSE goes "
                "with a clearly better or worse ranking, by intervals that hold together at 95%.",
                f"Tau is 1 if the models' means are in the same order, and {MINUS}1 if reversed.",
            ],
            summary=self._summary(agreement(errors, scores_by_title[main.title])),
            unit="pairs of models, but a correlation in the last column",
            details=[self._papers_note()],
            layout={"Kendall's tau": Column("Kendall's tau", decimals=2)},
        )

    def _summary(self, found: Agreement) -> str:
        labels = list(self._errors().means)
        if len(labels) < 2:
            return "The question needs the results of two or more rating models."
        title = self.plan.scoring.main.title
        sentences = [_answer(found, title)]
        differences = [self._against_popular(label) for label in labels]
        signs = [difference.sign for difference in differences if difference]
        if signs:
            sentences.append(
                f"Of the {len(signs)} rating models, {signs.count(1)} clearly beat Popular and "
                f"{signs.count(-1)} clearly lost to it."
            )
        return " ".join(sentences)

    def _hit_rate_cells(self) -> dict[str, Value]:
        cells: dict[str, Value] = dict.fromkeys(self.by_label)
        for label, runs in self._succeeded(self.raters).items():
            rates = [outcome.hit_rate for outcome in runs.outcomes]
            deviation = statistics.stdev(rates) if len(rates) > 1 else None
            cells[label] = Score(statistics.fmean(rates), deviation=deviation)
        return judged(cells, Metric("hit_rate", 1))

    def models_table(self) -> Table:
        """Each model's MSE and ranking metrics, and its difference from Popular."""
        scoring = self.plan.scoring
        name = self.plan.data.name
        titles = titles_of(self.by_label)
        errors = results_of(name, self.by_label, MSE, "bias")
        lists = {each: results_of(name, self.by_label, each, "popular") for each in scoring.ranking}
        columns = {"Test MSE": judged(errors.cells, MSE)}
        if self._hit_rates():
            columns[_PAPERS_METRIC] = self._hit_rate_cells()
        for metric, results in lists.items():
            columns[metric.title] = judged(results.cells, metric)
        main = columns[scoring.main.title]
        difference = difference_layout(scoring.main, "Popular")

        rows: list[Row] = []
        for label, runs in self.by_label.items():
            cells = [
                *(column[label] for column in columns.values()),
                *difference_cells(main[label]),
            ]
            if runs.problem:
                cells = [runs.problem, *[None] * (len(cells) - 1)]
            rows.append([label, *cells])
        all_runs = self.by_label.values()
        return Table(
            name="ranking",
            title="Rating error beside ranking",
            columns=["Model", *columns, *difference],
            rows=rows,
            notes=Summary([errors, *lists.values()], titles).notes(),
            plot=self._scatter(errors.cells, main),
            unit=f"MSE in {SQUARED_POINTS}, and ranking metrics from 0 to 1",
            details=[
                splits_note(all_runs),
                intervals_note(all_runs),
                *self._list_notes(),
            ],
            titles=titles,
            layout={"Test MSE": Column("Test MSE", decimals=decimals_of(MSE, errors.scores))}
            | difference,
            results=[lists[scoring.main], errors],
        )

    def _scatter(self, errors: Mapping[str, Value], scores: Mapping[str, Value]) -> Scatter:
        points = []
        for label, score in scores.items():
            error = errors[label]
            if isinstance(score, Score):
                x = float(error) if isinstance(error, Score) else None
                points.append(Point.paired(label, score, x))
        title = self.plan.scoring.main.title
        return Scatter(
            title=f"{title} against test MSE",
            note="A bar is the 95% interval of the difference from Popular. A top-N model has no "
            "MSE, and is drawn as a line.",
            value_label=title,
            points=points,
            x_label="Test MSE",
        )

    def _list_notes(self) -> list[str]:
        notes = [
            "A rating model lists items by their predicted ratings, unclipped, and any tuning goes "
            "by its MSE. A top-N model has no MSE, and is tuned by the first ranking metric."
        ]
        popular = self.by_label["popular"]
        if popular.problem:
            return notes
        n_users = statistics.fmean(outcome.ranked_users for outcome in popular.outcomes)
        share = statistics.fmean(outcome.relevant_share for outcome in popular.outcomes)
        return [
            f"Lists for {n_users:,.0f} users a split, from all items but the user's own training "
            f"items. {relevance_note(self.plan.scoring.min_rating, share, has_ratings=True)}",
            *notes,
        ]


def _answer(found: Agreement, title: str) -> str:
    if found.n_pairs == 0:
        return (
            f"No two models clearly differ in MSE, so it is not shown whether MSE tracks {title}."
        )
    claim = {
        "yes": "tracks",
        "partly": "only partly tracks",
        "no": "does not track",
        "not shown": "was not shown to track",
    }
    return (
        f"MSE {claim[found.verdict]} {title}: of {counted(found.n_pairs, 'pair')} of models with "
        f"clearly different MSE, the lower MSE ranks clearly better in {found.n_better} and "
        f"clearly worse in {found.n_worse}."
    )
