"""Does text help? Each model is fitted twice: with its texts, and with them shuffled among rows."""

from collections.abc import Sequence
from typing import NamedTuple

from fastrev.core.registry import model_class
from fastrev.evaluation.paired import Difference
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.protocol import splits_phrase
from fastrev.studies.report.notes import counted
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table
from fastrev.studies.runs import Runs, intervals_note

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


def text_verdict(plan: Plan, default_models: Sequence[str] = _DEFAULT_MODELS) -> MakeTables:
    """The verdict on each model that reads text, and the topics of those that report some."""
    models = plan.models(default_models)
    bias = plan.add_runs("bias", models.get("bias", model_class("bias")()), _SPLIT)
    tests = {}
    left_out = []
    for label, model in models.items():
        if model.reads_text:
            tests[label] = _TextTest(
                real=plan.add_runs(label, model, _SPLIT),
                shuffled=plan.add_runs(f"{label}, shuffled", model, _SPLIT._replace(shuffled=True)),
            )
        elif label != "bias":
            left_out.append(label)
    return lambda: [_verdict_table(plan, tests, bias, left_out), *_topic_tables(tests)]


def _verdict(effect: Difference) -> str:
    if effect.low is None:
        return "unknown"
    return {-1: "helps", 0: "no clear effect", 1: "hurts"}[effect.sign]


def _summary(plan: Plan, n_models: int, verdicts: dict[str, str]) -> str:
    """The answer in one sentence. `verdicts` has the models whose fits all succeeded."""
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


def _verdict_table(
    plan: Plan, tests: dict[str, _TextTest], bias: Runs, left_out: list[str]
) -> Table:
    rows: list[Row] = []
    verdicts = {}
    for label, test in tests.items():
        if test.problem:
            rows.append([label, test.problem, None, None, None, None, None, None])
            continue
        effect = test.effect(n_models=len(tests))
        verdicts[label] = _verdict(effect)
        errors = [test.real.mean_mse(), test.shuffled.mean_mse()]
        rows.append([label, verdicts[label], *errors, *effect, test.real.percent_above(bias)])

    twins = "" if plan.data.given else "twins kept together and "
    notes = [
        f"Means over {splits_phrase(bias.specs)}, with {twins}predictions clipped.",
        f"{intervals_note([bias])} They are widened to hold together at {_CONFIDENCE:.0%}. "
        "A model that text helps can still be worse than Bias.",
    ]
    if left_out:
        notes.append(f"These read no text, and were left out: {', '.join(left_out)}.")
    return Table(
        name="verdict",
        title="Does text help?",
        columns=_COLUMNS,
        rows=rows,
        notes=notes,
        summary=_summary(plan, len(tests), verdicts),
        unit=f"{SQUARED_POINTS}, but percent of Bias's MSE in the last column",
    )


def _topic_tables(tests: dict[str, _TextTest]) -> list[Table]:
    tables = []
    for label, test in tests.items():
        topics = [] if test.real.problem else test.real.outcomes[0].topics
        if not topics:
            continue
        table = Table(
            name="topics",
            title=f"Topics of {label} on the first split",
            columns=["Topic", "Words"],
            rows=[[number, " ".join(words)] for number, words in enumerate(topics, start=1)],
        )
        tables.append(table)
    return tables
