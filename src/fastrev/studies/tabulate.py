"""`fastrev.tabulate`: comparisons on several data sets as one table of models by data sets."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fastrev.core.training import SIDE_NAMES, SIDES
from fastrev.errors import SettingError
from fastrev.evaluation.names import Metric, MetricNames, named_metrics
from fastrev.studies.arguments import baseline_of
from fastrev.studies.comparison import Comparison
from fastrev.studies.report.files import file_stems
from fastrev.studies.report.grid import Column
from fastrev.studies.report.marks import as_score, decimals_of
from fastrev.studies.report.names import data_titles, model_title
from fastrev.studies.report.notes import by_place
from fastrev.studies.report.report import Report
from fastrev.studies.report.score import Results, Value
from fastrev.studies.report.summary import Summary, better_note, difference_heading, unit_of
from fastrev.studies.report.table import Row, Table
from fastrev.studies.scored import Band, band_titles, coldness_plot, score_of

Comparisons = Mapping[str, Comparison]

_LATEX_LABEL = re.compile(r"[A-Za-z0-9:._/+-]+")


def tabulate(
    comparisons: Comparison | Mapping[str, Comparison],
    *,
    reference: str | None = None,
    metric: MetricNames | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> Report:
    """Make a paper's table of results, with a row for each model and a column for each data set.

    A cell has the mean and the standard deviation over the runs. The best in each column is bold,
    and a mark shows each model that differs significantly from the reference, after Holm's
    correction within the column. Nothing is fitted again.

    Parameters
    ----------
    comparisons : Comparison, or dict of str to Comparison
        One result of `compare`, or several by the names of their data sets. They may differ in
        their models and their protocols.
    reference : str, optional
        The label of the model that the others are tested against. By default, each comparison's.
    metric : str or list of str, optional
        The metrics that stand side by side under each data set. By default, one data set has all
        of its own. Several have the first that they share, and each other one gets its own table.
    caption : str, optional
        The table's caption, as plain text.
    label : str, optional
        The table's LaTeX label, in place of `"tab:comparison"`. It also begins the other labels.

    Returns
    -------
    Report
        Its first table is `"comparison"`. For the first metric it also has `"differences"` from
        the reference, and each data set's `"slices-by-user"` and `"slices-by-item"`, with their
        figures. `save` writes them all.

    Raises
    ------
    SettingError
        If some comparison lacks a metric, none has the reference, or LaTeX would refuse the label.

    Examples
    --------
    ```python
    results = {"Toys": fr.compare(toys, models), "Beer": fr.compare(beer, models)}
    report = fr.tabulate(results, reference="mf", label="tab:main")
    print(report["comparison"])
    report.save("paper")
    ```
    """
    named = _by_name(comparisons)
    _check_wording(caption, label)
    titles = _titles(named)
    reference = None if reference is None else _find_label(reference, named, titles)
    shown, further = _metrics(named, metric)

    def summary_of(metrics: Sequence[Metric]) -> Summary:
        results = [
            _results(name, comparison, each, reference)
            for name, comparison in named.items()
            for each in metrics
        ]
        return Summary(results, titles)

    summary = summary_of(shown)
    tables = [_with_protocols(summary.table("comparison", caption), named, shown)]
    for each in further:
        table = summary_of([each]).table(f"comparison-{each}".replace("@", "-").replace("_", "-"))
        tables.append(_with_protocols(table, named, [each]))
    if differences := summary.differences_table("differences"):
        tables.append(differences)
    for results in summary.results[:: len(shown)]:
        tables += _slices_tables(named[results.data], results, titles)
    return Report(
        title="Comparison",
        tables=tables if label is None else _labelled(tables, label),
        data={name: each.data | {"steps": each.protocol["steps"]} for name, each in named.items()},
        protocol=_protocol_record(named),
        runs=[run | {"data": name} for name, each in named.items() for run in each.records],
    )


def _by_name(comparisons: object) -> Comparisons:
    if isinstance(comparisons, Comparison):
        return {comparisons.name: comparisons}
    named = comparisons if isinstance(comparisons, Mapping) else {}
    if named and all(isinstance(each, Comparison) for each in named.values()):
        return {str(name): each for name, each in named.items()}
    raise SettingError(
        "tabulate takes a result of compare, or a dict of them by the names of their data sets, "
        'such as {"Toys": toys, "Beer": beer}.'
    )


def _check_wording(caption: object, label: object) -> None:
    if caption is not None and not isinstance(caption, str):
        raise SettingError(f"caption must be text, not {caption!r}.")
    if label is not None and not (isinstance(label, str) and _LATEX_LABEL.fullmatch(label)):
        raise SettingError(
            'label must be a LaTeX label such as "tab:results", with only letters, digits and '
            f": . _ / + -, not {label!r}."
        )


def _titles(comparisons: Comparisons) -> dict[str, str]:
    """Each label's proper name. A model that was not run has no record of its own."""
    every = comparisons.values()
    left_out = {label: model_title(label) for each in every for label in each.left_out}
    return left_out | {run["model"]: run["title"] for each in every for run in each.records}


def _find_label(reference: str, comparisons: Comparisons, titles: Mapping[str, str]) -> str:
    """The label of a model that has results somewhere, from its label or its proper name."""
    labels = list(dict.fromkeys(label for each in comparisons.values() for label in each.models))
    if reference in labels:
        return reference
    for label in labels:
        if str(reference).strip().casefold() in (label.casefold(), titles[label].casefold()):
            return label
    raise SettingError(
        f"The reference {reference!r} is none of the models that have results: {', '.join(labels)}."
    )


def _metrics(
    comparisons: Comparisons, names: MetricNames | None
) -> tuple[list[Metric], list[Metric]]:
    """The metrics of the first table, and those that each get a table of their own."""
    scorings = [each.scoring for each in comparisons.values()]
    measured = by_place(
        (name, ", ".join(each.protocol["metrics"])) for name, each in comparisons.items()
    )

    def is_everywhere(metric: Metric) -> bool:
        # Every error follows from the predictions, whichever was asked for.
        return all(
            metric in each.ranking if metric.is_ranking else each.errors for each in scorings
        )

    if names is not None:
        chosen = named_metrics(names)
        for metric in chosen:
            if not is_everywhere(metric):
                raise SettingError(f"{metric} was not measured everywhere. Measured: {measured}.")
        return chosen, []

    main = scorings[0].main
    others = [each for each in scorings[0].metrics if each != main and each.kind != "coverage"]
    shared = list(filter(is_everywhere, [main, *others]))
    if not shared:
        raise SettingError(f"The comparisons share no metric. Measured: {measured}.")
    return (shared, []) if len(comparisons) == 1 else (shared[:1], shared[1:])


def _results(name: str, comparison: Comparison, metric: Metric, reference: str | None) -> Results:
    scores = comparison.scores
    reference = reference or comparison.reference
    if reference in scores and not scores[reference].has(metric):
        reference = baseline_of(metric)  # a top-N model has no error to be tested against
    theirs = scores.get(reference)
    # The records have the models in the caller's order, the failed ones among them.
    labels = dict.fromkeys([*(run["model"] for run in comparison.records), *comparison.left_out])
    cells: dict[str, Value] = {
        label: comparison.left_out.get(label) or score_of(scores[label], metric, theirs)
        for label in labels
    }
    return Results(name, metric, cells, reference, comparison.protocol["runs"])


def _tuning_phrase(budget: int | str) -> str:
    if budget == 1:
        return "none"
    return "Sachdeva & McAuley's grid" if budget == "grid" else f"up to {budget} trials a model"


def _with_protocols(table: Table, comparisons: Comparisons, metrics: Sequence[Metric]) -> Table:
    """The table, with what else a reader needs to know of how its numbers were made."""
    places = data_titles(comparisons)
    protocols = {places[name]: each.protocol for name, each in comparisons.items()}
    notes = list(table.notes)
    if any(metric.is_ranking for metric in metrics):
        least = {name: each["min_rating"] for name, each in protocols.items()}
        relevant = by_place(
            (name, "every test row" if rating is None else f"ratings of {rating:g} or more")
            for name, rating in least.items()
        )
        notes.append(f"Lists are from all items. Relevant: {relevant}.")
    tuning = by_place((name, _tuning_phrase(each["tune"])) for name, each in protocols.items())
    intervals = by_place((name, each["interval"]) for name, each in protocols.items())
    details = [f"Tuning: {tuning}.", f"Intervals and tests: {intervals}."]
    return dataclasses.replace(table, notes=notes, details=details)


def _slices_tables(
    comparison: Comparison, results: Results, titles: Mapping[str, str]
) -> list[Table]:
    """The tables by user and by item, as far as the metric has slices and there is a reference."""
    theirs = comparison.scores.get(results.reference)
    if theirs is None:
        return []
    sides = [side for side in SIDES if theirs.slice_sizes(results.metric, side)]
    return [_slices_table(comparison, results, side, titles) for side in sides]


def _slices_table(
    comparison: Comparison, results: Results, side: int, titles: Mapping[str, str]
) -> Table:
    """A row for each band, with the reference's metric and each other model's difference."""
    metric = results.metric
    reference = results.reference
    theirs = comparison.scores[reference]
    others = {
        label: own
        for label, own in comparison.scores.items()
        if label != reference and own.has(metric)
    }
    bands = []
    rows: list[Row] = []
    for where, size in theirs.slice_sizes(metric, side).items():
        differences = {
            label: as_score(own.slice_estimate(metric, where, minus=theirs))
            for label, own in others.items()
        }
        bands.append(Band(where, size, differences))
        level = as_score(theirs.slice_estimate(metric, where))
        rows.append([bands[-1].name, size, level, *differences.values()])

    decimals = decimals_of(metric, results.scores)
    layout = {reference: Column(metric.title, titles[reference], decimals=decimals)}
    for label in others:
        layout[f"{label} - {reference}"] = Column(
            "Difference", titles[label], "difference", decimals
        )
    noun = SIDE_NAMES[side]
    counted = "Users" if metric.is_ranking else "Test rows"
    title = f"Difference in test {metric.title} from {titles[reference]} by {noun} coldness"
    return Table(
        name=f"slices-by-{noun}",
        title=title,
        columns=[f"{noun.capitalize()}'s training rows", counted, *layout],
        rows=rows,
        notes=[
            better_note(metric),
            f"{counted} are pooled over the runs, and each interval stands alone.",
        ],
        plot=coldness_plot(
            bands,
            side=side,
            title=title,
            value_label=difference_heading(metric, titles[reference]),
            baseline=reference,
            level=theirs.estimate(metric).mean,
        ),
        data=results.data,
        unit=unit_of([metric]),
        titles={**titles, **band_titles(bands)},
        layout=layout,
    )


def _labelled(tables: Sequence[Table], label: str) -> list[Table]:
    """The first table gets the label, and the others begin with it, so two reports can meet."""
    first, *others = tables
    return [
        dataclasses.replace(first, label=label),
        *(
            dataclasses.replace(table, label=f"{label}-{stem}")
            for table, stem in zip(others, file_stems(others), strict=True)
        ),
    ]


def _protocol_record(comparisons: Comparisons) -> dict[str, Any]:
    budgets = [each.protocol["tune"] for each in comparisons.values()]
    return {
        "seeds": list(dict.fromkeys(seed for each in comparisons.values() for seed in each.seeds)),
        "tune": next((budget for budget in budgets if budget != 1), 1),
        "by_data": {name: each.protocol for name, each in comparisons.items()},
    }
