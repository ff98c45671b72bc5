"""Does text help? Each model is fitted twice: with its texts, and with them shuffled among rows."""

from collections.abc import Sequence

from fastrev.evaluation.paired import Difference, paired_difference
from fastrev.models.baselines import Bias
from fastrev.studies.designs import Design
from fastrev.studies.plan import Finish, Plan, Runs, counted
from fastrev.studies.report.table import SQUARED_POINTS, Table, Value

USUAL_MODELS = "hft", "topicmf", "jmars", "cmle"
LEVEL = 0.95


def judge(differences: Sequence[float], n_models: int) -> tuple[str, Difference]:
    """From each split's MSE with text less that without. The level holds for all models at once."""
    interval = paired_difference(differences, 1 / 8, 1 - (1 - LEVEL) / n_models)
    if interval.low is None or interval.high is None:
        return "needs 2 splits", interval
    return (
        "helps" if interval.high < 0 else "hurts" if interval.low > 0 else "no clear effect",
        interval,
    )


def text_verdict(plan: Plan, usual: Sequence[str] = USUAL_MODELS) -> Finish:
    given = plan.models(usual)
    models = {label: model for label, model in given.items() if model.reads_text}
    bias = plan.runs("bias", given.get("bias", Bias()), Design())
    arms = {
        label: [
            plan.runs(label + ", shuffled" * s, model, Design(shuffled=s)) for s in (False, True)
        ]
        for label, model in models.items()
    }
    others = [label for label in given if label not in models and label != "bias"]

    def row(label: str, real: Runs, shuffled: Runs) -> list[Value]:
        if problem := real.problem or shuffled.problem:
            return [label, problem, *[None] * 6]
        verdict, interval = judge(real.minus(shuffled), len(models))
        return [label, verdict, real.mean(), shuffled.mean(), *interval, real.percent_above(bias)]

    def tables() -> list[Table]:
        rows = [row(label, *pair) for label, pair in arms.items()]
        helped = [str(row[0]) for row in rows if row[1] == "helps"]
        judged = [str(row[0]) for row in rows if row[2] is not None]
        if not (plan.reviews.has_text and models):
            summary = "No model that reads text was run" + ": there is no text." * (
                not plan.reviews.has_text
            )
        elif not judged:
            summary = "The fits failed, so nothing is known of whether text helps."
        elif len(plan.seeds) < 2:
            summary = "One split cannot show whether text helps. Use two or more seeds."
        elif helped:
            summary = (
                f"Text helps {len(helped)} of {counted(len(judged), 'model')}: {', '.join(helped)}."
            )
        else:
            summary = f"Text was not shown to help {' or '.join(judged)}."
        columns = [
            "Model",
            "Verdict",
            "Test MSE",
            "With texts shuffled",
            "Difference",
            "From",
            "To",
            "% above Bias",
        ]
        notes = [
            f"Means over {counted(len(plan.seeds), 'split')}, 80:10:10, with twins kept together "
            "and predictions clipped.",
            f"The intervals hold together at {LEVEL:.0%}, and allow for splits sharing rows. "
            "A model that text helps can still be worse than Bias.",
        ]
        if others:
            notes.append(f"These read no text, and were left out: {', '.join(others)}.")
        unit = f"{SQUARED_POINTS}, but percent of Bias's MSE in the last column"
        title = "Does text help?"
        found = [Table("verdict", title, columns, rows, notes, summary=summary, unit=unit)]
        for label, (real, _) in arms.items():
            if not real.problem and (topics := real.outcomes[0].topics):
                words: list[list[Value]] = [
                    [n, " ".join(topic)] for n, topic in enumerate(topics, 1)
                ]
                found.append(
                    Table(
                        "topics", f"Topics of {label} on the first split", ["Topic", "Words"], words
                    )
                )
        return found

    return tables
