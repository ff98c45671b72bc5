"""The tables in which a report says how its runs were made. A run is an entry of `Report.runs`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fastrev.studies.report.names import data_titles
from fastrev.studies.report.notes import as_ratio
from fastrev.studies.report.score import Value
from fastrev.studies.report.table import Table

Record = Mapping[str, Any]

_MAX_SETTING_CHARACTERS = 80


def _places(runs: Sequence[Record]) -> dict[str, str]:
    return data_titles(run["data"] for run in runs)


def failures_table(runs: Sequence[Record]) -> Table:
    """How many of each model's trials failed, and why."""
    places = _places(runs)
    counts: Counter[tuple[str, str, str]] = Counter()
    for run in runs:
        for cause in run["failures"]:
            counts[places[run["data"]], run["title"], cause] += 1
    return Table(
        name="failures",
        title="Failed trials",
        columns=["Data", "Model", "Trials", "Cause"],
        rows=[[data, model, count, cause] for (data, model, cause), count in counts.items()],
    )


def data_table(facts_by_name: Mapping[str, Record], notes: Sequence[str]) -> Table:
    """The size and the fingerprint of each data set."""
    keys = ["rows", "users", "items", "twins", "fingerprint"]
    return Table(
        name="data",
        title="Data",
        columns=["Data", *(key.capitalize() for key in keys)],
        rows=[[name, *(facts[key] for key in keys)] for name, facts in facts_by_name.items()],
        details=notes,
        titles=data_titles(facts_by_name),
    )


def _split_name(spec: Record) -> str:
    ratio = as_ratio(spec["fractions"])
    return {
        "random": f"random, {ratio}",
        "time": f"by time, {ratio}",
        "last": "leave-last-out",
        "k-fold": f"{spec['n_folds']}-fold",
        "given": "given",
    }[spec["kind"]]


def _design(run: Record) -> tuple[Value, ...]:
    spec = run["design"]
    twins = "together" if spec["group_twins"] else "split"
    return (
        run["data"],
        spec["k_core"],
        _split_name(spec),
        "as given" if spec["kind"] == "given" else twins,
        spec["min_words"],
        spec["min_training_rows"],
        f"{spec['masked']:.0%}",
        "shuffled" if spec["shuffled"] else "own",
    )


def splits_table(runs: Sequence[Record]) -> Table:
    """Each distinct way in which a data set was split, and how many runs each model had on it."""
    columns = [
        "Data",
        "k-core",
        "Split",
        "Twins",
        "Fewest words",
        "Fewest training rows",
        "Blanked",
        "Texts",
        "Runs",
    ]
    runs_by_design = defaultdict(set)
    for run in runs:
        runs_by_design[_design(run)].add((run["design"]["seed"], run["design"]["fold"]))
    return Table(
        name="designs",
        title="Designs",
        columns=columns,
        rows=[[*design, len(own)] for design, own in runs_by_design.items()],
        titles=_places(runs),
    )


def _setting_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return str(value)[:_MAX_SETTING_CHARACTERS]


def _settings_text(runs: Sequence[Record]) -> str:
    """One model's settings, each with every value that it had: "l2=0.1 / 0.3, epochs=20"."""
    values_by_name: dict[str, list[str]] = defaultdict(list)
    for run in runs:
        for name, value in run["settings"].items():
            text = _setting_text(value)
            if name != "random_state" and text not in values_by_name[name]:
                values_by_name[name].append(text)
    return ", ".join(f"{name}={' / '.join(values)}" for name, values in values_by_name.items())


def settings_table(runs: Sequence[Record]) -> Table:
    """Each model's chosen settings. Its control with shuffled texts counts as the same model."""
    runs_by_model: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for run in runs:
        label = run["model"].removesuffix(", shuffled")
        runs_by_model[run["data"], label, run["recipe"]].append(run)
    return Table(
        name="settings",
        title="Chosen settings",
        columns=["Data", "Model", "Settings"],
        rows=[
            [data, own[0]["title"], _settings_text(own)]
            for (data, *_), own in runs_by_model.items()
        ],
        titles=_places(runs),
        notes=["Where runs differ, every value is listed. results.json has each run's own."],
    )
