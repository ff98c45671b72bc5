"""`fastrev.study` and `fastrev.reproduce`."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastrev._utils.files import Pathlike, refuse_to_overwrite
from fastrev._utils.settings import IntRange, OneOf
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, SettingError
from fastrev.io.parts import source_files
from fastrev.io.read import read
from fastrev.studies import published, sachdeva, tuning, verdict, zhang
from fastrev.studies.compare import Models, named_models, seed_list
from fastrev.studies.notes import describe
from fastrev.studies.plan import Finish, Plan
from fastrev.studies.ray_cluster import RayCluster
from fastrev.studies.report.report import Report, files_replaced
from fastrev.studies.schedule import Schedule
from fastrev.studies.trials import TrialStore
from fastrev.studies.workers import Codes, Workers, local_workers

Part = Callable[[Plan], Finish]
Data = Reviews | Pathlike | Sequence[Pathlike] | Mapping[str, Reviews]

_SACHDEVA: dict[str, Part] = {
    "sachdeva-table": sachdeva.table,
    "k-core": sachdeva.k_core_sweep,
    "coldness": sachdeva.coldness,
    "masking": sachdeva.masking,
    "hit-rate": sachdeva.hit_rate,
}
_ZHANG: dict[str, Part] = {
    "zhang-table": zhang.table,
    "ablations": zhang.ablations,
    "alpha": zhang.alpha_sweep,
}
STUDIES: dict[str, Part] = {"text": verdict.text_verdict, **_SACHDEVA, **_ZHANG}
PAPERS = {
    "sachdeva2020": ("Sachdeva & McAuley (2020)", published.SACHDEVA_MODELS, _SACHDEVA),
    "zhang2016": ("Zhang, Yuan, Han & Wang (2016)", published.ZHANG_MODELS, _ZHANG),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    models: Models | None = None
    """In place of the study's own. Bias is always added."""
    seeds: int | Iterable[int] = 5
    tune: tuning.Budget = 1
    """Trials for each model on each split, or "grid" for Sachdeva & McAuley's."""
    k_core: int = 0
    min_training_rows: int = 10
    """For Zhang et al.'s protocol."""
    out: Pathlike | None = None
    """A folder for the report, and for the trials from which a second run resumes."""
    workers: int | None = None
    ray: str | None = None
    device: str | None = None
    """For the neural models that are left on the CPU."""
    progress: bool = False
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Keywords of `fastrev.read`, for data given as paths."""


def study(name: str, data: Data, **options: Any) -> Report:
    """Run one of STUDIES on Reviews, on each of some files, or on a dict of named Reviews."""
    names = [part.strip() for part in str(name).split(",")]
    for part in names:
        OneOf(*STUDIES).check("The study", part)
    return _run(f"Study: {', '.join(names)}", [STUDIES[n] for n in names], data, Options(**options))


def reproduce(paper: str, data: Data, **options: Any) -> Report:
    """Every table and figure of one of PAPERS, and the verdict on text for its models."""
    OneOf(*PAPERS).check("The paper", paper)
    title, models, parts = PAPERS[paper]
    text = functools.partial(verdict.text_verdict, usual=models)
    return _run(f"Reproduction of {title}", [text, *parts.values()], data, Options(**options))


def _paths(data: Data) -> list[Any]:
    """The data's paths; none if it is in memory already."""
    in_memory = list(data.values()) if isinstance(data, Mapping) else [data]
    if in_memory and all(isinstance(x, Reviews) for x in in_memory):
        return []
    paths: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise DataError("A study takes Reviews, paths, or a dict of names and Reviews.")
    return paths


def _named_sets(data: Data, paths: list[Any], reading: Mapping[str, Any]) -> Mapping[str, Reviews]:
    if isinstance(data, Reviews):
        return {"synthetic reviews" if data.is_synthetic else "reviews": data}
    if isinstance(data, Mapping):
        return data
    names = [Path(path).name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(os.fspath, paths))
    return {name: read(path, **reading) for name, path in zip(names, paths, strict=True)}


def _spare_inputs(out: Path, paths: list[Any], models: Iterable[Model]) -> None:
    if replaced := files_replaced(out):
        inputs = source_files(paths) + [path for model in models for path in model.input_files()]
        for path in replaced:
            refuse_to_overwrite(path, inputs)


def _run(title: str, parts: list[Part], data: Data, options: Options) -> Report:
    seeds = seed_list(options.seeds)
    tuning.check_budget("tune", options.tune)
    IntRange(1, 1024).check("workers", options.workers, optional=True)
    IntRange(0).check("k_core", options.k_core)
    IntRange(0).check("min_training_rows", options.min_training_rows)
    if options.ray is not None and options.workers:
        raise SettingError("workers is for local processes. A Ray cluster uses all its cores.")
    chosen = None if options.models is None else named_models(options.models, None)
    out = None if options.out is None else Path(options.out).expanduser()
    paths = _paths(data)
    if out:
        _spare_inputs(out, paths, (chosen or {}).values())
    plans: list[Plan] = []
    finishes: list[tuple[Plan, Finish]] = []
    for name, reviews in _named_sets(data, paths, options.reading).items():
        try:
            reviews = reviews.k_core(options.k_core) if options.k_core else reviews
            plan = Plan(
                str(name),
                reviews,
                seeds,
                chosen,
                options.min_training_rows,
                options.tune,
                options.device,
            )
            finishes += [(plan, part(plan)) for part in parts]
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        plans.append(plan)
    cells = [cell for plan in plans for cell in plan.cells]

    def start_workers(n_trials: int, codes: Codes) -> Workers:
        shipped = {plan.reviews.fingerprint: plan.reviews for plan in plans}
        if options.ray is not None:
            return RayCluster(shipped, codes, options.ray)
        largest_fit = max(cell.tuner.model.memory_needed(cell.tuner.size) for cell in cells)
        return local_workers(shipped, codes, options.workers, n_trials, largest_fit)

    Schedule(cells, TrialStore(out and out / "trials")).run(start_workers, options.progress)
    report = Report(
        title,
        [dataclasses.replace(t, data=plan.name) for plan, finish in finishes for t in finish()],
        {
            plan.name: describe(plan.reviews) | {"steps": list(plan.reviews.protocol)}
            for plan in plans
        },
        {"seeds": seeds, "tune": options.tune},
        [record for plan in plans for record in _records(plan)],
    )
    if out:
        report.save(out)
    return report


def _records(plan: Plan) -> list[dict[str, Any]]:
    """Each distinct cell's design, chosen settings and outcome."""
    records = {}
    for cell in plan.cells:
        model, outcome = cell.best
        settings = {k: v for k, v in model.settings().items() if k != "n_threads"}
        records[repr((cell.label, cell.design, settings))] = {
            "data": plan.name,
            "model": cell.label,
            "design": cell.design._asdict(),
            "settings": json.loads(json.dumps(settings, default=repr)),
            "trials": len(cell.tried),
            "at_edge": {} if outcome.failure else cell.tuner.edges(model),
            "failures": [tried.failure for _, tried in cell.tried if tried.failure],
            "outcome": None if outcome.failure else dataclasses.asdict(outcome),
        }
    return list(records.values())
