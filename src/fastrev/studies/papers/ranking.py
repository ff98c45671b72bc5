"""Does MSE track ranking? Sachdeva & McAuley's question, asked of lists from the whole catalogue.

They rank six of a user's own test items, and find that HR@1 mostly follows MSE. A shop has to rank
every item, so this study measures both.
"""

import itertools
import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

from fastrev.evaluation.names import Metric
from fastrev.evaluation.paired import Difference, paired_difference
from fastrev.evaluation.scoring import relevance_note
from fastrev.studies.arguments import labelled_models
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Outcome
from fastrev.studies.papers.plan import MakeTables, Plan, Runs, means_note
from fastrev.studies.report.notes import counted
from fastrev.studies.report.table import SQUARED_POINTS, Row, Scatter, Table

_DEFAULT_MODELS = "bias", "itemknn", "pmf", "mf", "hft", "cmle", "ranker"
_SPLIT = SplitSpec()
# Clipping would tie the best predictions, and so blur HR@1.
_PROTOCOL = {"clip": False}
_CONFIDENCE = 0.95
_PAPERS_METRIC = "HR@1 of 6"
# With fewer users in a split, HR@1 takes so few values that splits agree by chance.
_MIN_HIT_USERS = 20

BySplit = dict[str, list[float]]
"""For each model's label, its value of one measure on each split."""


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


def _difference(ours: list[float], theirs: list[float], level: float = _CONFIDENCE) -> Difference:
    gaps = [our - their for our, their in zip(ours, theirs, strict=True)]
    return paired_difference(gaps, _SPLIT.test_to_train, level)


def agreement(errors: BySplit, scores: BySplit) -> Agreement:
    """Compare every two models that have errors. Higher scores are better."""
    pairs = [
        (lower, higher)
        for lower, higher in itertools.permutations(errors, 2)
        if _difference(errors[lower], errors[higher]).sign < 0
    ]
    # One pair can decide the verdict, so by Bonferroni's correction all the intervals hold at once.
    level = 1 - (1 - _CONFIDENCE) / max(len(pairs), 1)
    signs = [_difference(scores[lower], scores[higher], level).sign for lower, higher in pairs]
    return Agreement(n_pairs=len(pairs), n_better=signs.count(1), n_worse=signs.count(-1))


def _kendalls_tau(errors: BySplit, scores: BySplit) -> float | None:
    """1 if the means order the models alike, and -1 if in reverse. None if they order nothing."""
    from scipy.stats import kendalltau

    if len(errors) < 2:
        return None
    accuracies = [-statistics.fmean(errors[label]) for label in errors]
    mean_scores = [statistics.fmean(scores[label]) for label in errors]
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
            with_lists=True,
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

    def _by_split(self, measure: Callable[[Outcome], float], labels: list[str]) -> BySplit:
        """A model whose fits did not all succeed is left out."""
        return {
            label: [measure(outcome) for outcome in self.by_label[label].outcomes]
            for label in labels
            if not self.by_label[label].problem
        }

    def _errors(self) -> BySplit:
        return self._by_split(lambda outcome: outcome.mse, self.raters)

    def _scores(self, metric: Metric) -> BySplit:
        return self._by_split(lambda outcome: outcome.ranking[str(metric)], list(self.by_label))

    def _fewest_hit_users(self) -> int:
        n_users = self._by_split(lambda outcome: outcome.hit_users, self.raters)
        return int(min(itertools.chain(*n_users.values()), default=0))

    def _hit_rates(self) -> BySplit:
        """The paper's HR@1 for each rating model, or nothing if it rests on too few users."""
        if self._fewest_hit_users() < _MIN_HIT_USERS:
            return {}
        return self._by_split(lambda outcome: outcome.hit_rate, self.raters)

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
        if label == "popular" or not {label, "popular"} <= scores.keys():
            return None
        return _difference(scores[label], scores["popular"])

    def verdict_table(self) -> Table:
        """For each ranking metric, how often the model with the lower MSE ranks better."""
        errors = self._errors()
        main = self.plan.scoring.main
        scores_by_title = {
            metric.title: self._scores(metric)
            for metric in self.plan.scoring.ranking
            if metric.kind != "coverage" or metric == main
        }
        if self._hit_rates():
            scores_by_title[_PAPERS_METRIC] = self._hit_rates()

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
                "Tau is 1 if the models' means fall in the same order, and -1 if in reverse.",
                self._papers_note(),
            ],
            summary=self._summary(agreement(errors, scores_by_title[main.title])),
            unit="pairs of models, but a correlation in the last column",
        )

    def _summary(self, found: Agreement) -> str:
        labels = list(self._errors())
        if len(labels) < 2:
            return "The question needs the results of two or more rating models."
        if len(self.plan.seeds) < 2:
            return "One split cannot show whether MSE tracks ranking. Use two or more seeds."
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

    def models_table(self) -> Table:
        """Each model's MSE and ranking metrics, and its difference from Popular."""
        scoring = self.plan.scoring
        measures = {"Test MSE": self._errors()}
        if self._hit_rates():
            measures[_PAPERS_METRIC] = self._hit_rates()
        for metric in scoring.ranking:
            measures[metric.title] = self._scores(metric)
        difference_title = f"{scoring.main.title} - Popular"
        columns = ["Model", *measures, difference_title, "95% from", "to"]

        rows: list[Row] = []
        for label, runs in self.by_label.items():
            if runs.problem:
                rows.append([label, runs.problem, *[None] * (len(columns) - 2)])
                continue
            means = [
                statistics.fmean(measure[label]) if label in measure else None
                for measure in measures.values()
            ]
            difference = self._against_popular(label) or [None, None, None]
            rows.append([label, *means, *difference])
        return Table(
            name="ranking",
            title="Rating error beside ranking",
            columns=columns,
            rows=rows,
            notes=[means_note(self.plan, self.by_label.values()), *self._list_notes()],
            plot=Scatter(
                x="Test MSE",
                y=scoring.main.title,
                interval=(difference_title, "95% from", "to"),
                note="A bar is the 95% interval of the difference from Popular.",
            ),
            unit=f"MSE in {SQUARED_POINTS}, and ranking metrics from 0 to 1",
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
