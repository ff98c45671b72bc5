"""Does text help? Each model is fitted twice: with its texts, and with them shuffled among rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev._utils.display import counted
from fastrev.core.registry import model_class
from fastrev.evaluation.names import MSE
from fastrev.evaluation.paired import Difference
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.grid import MINUS, Column
from fastrev.studies.report.notes import listed
from fastrev.studies.report.plots import Dots, Panel, Point
from fastrev.studies.report.score import Score
from fastrev.studies.report.summary import Summary
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table
from fastrev.studies.runs import Runs, intervals_note
from fastrev.studies.scored import cell_of, results_of, titles_of

_DEFAULT_MODELS = "hft", "topicmf", "jmars", "cmle"
_SPLIT = SplitSpec()
_CONFIDENCE = 0.95
_COLUMNS = [
    "Model",
    "Verdict",
    "Test MSE",
    "With texts shuffled",
    "Difference",
    "From",
    "To",
    "% above Bias",
]
_LAYOUT = {
    "Difference": Column("Difference", kind="difference"),
    "From": None,
    "To": None,
    "% above Bias": Column("% above Bias", kind="difference", decimals=2),
}


class _TextTest(NamedTuple):
    """One model's runs with its real texts, and the control with them shuffled."""

    real: Runs
    shuffled: Runs

    @property
    def problem(self) -> str | None:
        """Why the two cannot be compared, if they cannot."""
        return self.real.problem or self.shuffled.problem

    def effect(self, n_models: int) -> Difference:
        """The test MSE with real texts less that with shuffled ones.

        By Bonferroni's correction, the intervals of all `n_models` hold at once.
        """
        level = 1 - (1 - _CONFIDENCE) / n_models
        return self.real.estimate(minus=self.shuffled).interval(level)


def text_verdict(
    plan: Plan, default_models: Sequence[str] = _DEFAULT_MODELS, paper: str | None = None
) -> MakeTables:
    """The verdict on each model that reads text, and the topics of those that report some."""
    add_runs = functools.partial(plan.add_runs, paper=paper)
    models = plan.models(default_models)
    bias = add_runs("bias", models.get("bias", model_class("bias")()), _SPLIT)
    tests = {}
    left_out = []
    for label, model in models.items():
        if model.reads_text:
            tests[label] = _TextTest(
                real=add_runs(label, model, _SPLIT),
                shuffled=add_runs(f"{label}, shuffled", model, _SPLIT._replace(shuffled=True)),
            )
        elif label != "bias":
            left_out.append(model.title() if label == model.name() else label)
    titles = titles_of({label: test.real for label, test in tests.items()})
    return lambda: [
        _verdict_table(plan, tests, bias, titles, left_out),
        *_topic_tables(tests, titles),
    ]


def _verdict(effect: Difference) -> str:
    if effect.low is None:
        return "unknown"
    return {-1: "helps", 0: "no clear effect", 1: "hurts"}[effect.sign]


def _summary(plan: Plan, n_models: int, verdicts: dict[str, str]) -> str:
    """The answer in one sentence. `verdicts` has the title of each model that has results."""
    if not (plan.reviews.has_text or plan.reviews.has_vectors):
        return "No model that reads text was run: there is no text."
    if n_models == 0:
        return "No model that reads text was run."
    if not verdicts:
        return "The fits failed, so nothing is known of whether text helps."
    if set(verdicts.values()) == {"unknown"}:
        return "The test rows of one user cannot show whether text helps."
    helped = [label for label, verdict in verdicts.items() if verdict == "helps"]
    if not helped:
        return f"Text was not shown to help {' or '.join(verdicts)}."
    return f"Text helps {len(helped)} of {counted(len(verdicts), 'model')}: {', '.join(helped)}."


def _clipping_note(all_runs: list[Runs]) -> str:
    firsts = [runs.experiments[0] for runs in all_runs if runs.experiments]
    clipped = [experiment.title for experiment in firsts if experiment.tuner.model.clip]
    if len(clipped) == len(firsts):
        return "Predictions are clipped."
    if not clipped:
        return "Predictions are not clipped."
    return f"Predictions are not clipped, but for {listed(clipped)}."


def _verdict_table(
    plan: Plan,
    tests: dict[str, _TextTest],
    bias: Runs,
    titles: Mapping[str, str],
    left_out: list[str],
) -> Table:
    rows: list[Row] = []
    verdicts = {}
    points = []
    for label, test in tests.items():
        if test.problem:
            rows.append([label, test.problem, None, None, None, None, None, None])
            continue
        effect = test.effect(n_models=len(tests))
        verdict = verdicts[titles[label]] = _verdict(effect)
        errors = [cell_of(test.real, MSE), cell_of(test.shuffled, MSE)]
        gap = Score(effect.mean, low=effect.low, high=effect.high)
        rows.append(
            [label, verdict, *errors, gap, gap.low, gap.high, test.real.percent_above(bias)]
        )
        points.append(Point.of(label, gap))

    of_bias = results_of(plan.data.name, {"bias": bias}, MSE, "bias")
    together = f"hold together at {_CONFIDENCE:.0%}, by Bonferroni's correction."
    twins = "" if plan.data.given else "Twins are kept together. "
    clipping = _clipping_note([bias, *(test.real for test in tests.values())])
    details = [f"{twins}{clipping}", intervals_note([bias])]
    if left_out:
        details.append(f"These read no text, and were left out: {', '.join(left_out)}.")
    return Table(
        name="verdict",
        title="Does text help?",
        columns=_COLUMNS,
        rows=rows,
        notes=[
            *Summary([of_bias], titles).notes(),
            f"The intervals {together} A model that text helps can still be worse than Bias.",
        ],
        plot=Dots(
            title="The effect of review text on test MSE",
            note=f"Below zero, text helps. The bars {together}",
            value_label=f"MSE with own texts {MINUS} MSE with shuffled texts",
            panels={"": Panel(points, level=float(max(of_bias.scores, default=0.0)))},
        ),
        summary=_summary(plan, len(tests), verdicts),
        unit=f"{SQUARED_POINTS}, but percent of Bias's MSE in the last column",
        details=details,
        titles=titles,
        layout=_LAYOUT,
    )


def _topic_tables(tests: dict[str, _TextTest], titles: Mapping[str, str]) -> list[Table]:
    tables = []
    for label, test in tests.items():
        topics = [] if test.real.problem else test.real.outcomes[0].topics
        if not topics:
            continue
        table = Table(
            name="topics",
            title=f"Topics of {titles[label]} on the first split",
            columns=["Topic", "Words"],
            rows=[[number, " ".join(words)] for number, words in enumerate(topics, start=1)],
        )
        tables.append(table)
    return tables
