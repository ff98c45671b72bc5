"""The studies and the papers, by the names that `study` and `reproduce` take."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.studies.papers import sachdeva, zhang
from fastrev.studies.papers.published import SACHDEVA_MODELS, ZHANG_MODELS
from fastrev.studies.papers.ranking import mse_and_ranking
from fastrev.studies.papers.verdict import text_verdict
from fastrev.studies.plan import MakeTables, Plan, Study
from fastrev.studies.report.table import Table


class Paper(NamedTuple):
    """A paper's key and short citation, the names of its models, and its own studies by name."""

    key: str
    citation: str
    models: Sequence[str]
    own_studies: Mapping[str, Study]

    @property
    def studies(self) -> list[Study]:
        """The verdict on text for the paper's models, and then its own studies."""
        verdict = functools.partial(text_verdict, default_models=self.models, paper=self.key)
        return [verdict, *self.own_studies.values()]


_SACHDEVA = Paper(
    key=sachdeva.PAPER,
    citation="Sachdeva & McAuley (2020)",
    models=SACHDEVA_MODELS,
    own_studies={
        "sachdeva-table": sachdeva.table_1,
        "k-core": sachdeva.k_core_sweep,
        "coldness": sachdeva.coldness,
        "masking": sachdeva.masking,
        "hit-rate": sachdeva.hit_rate,
    },
)
_ZHANG = Paper(
    key=zhang.PAPER,
    citation="Zhang, Yuan, Han & Wang (2016)",
    models=ZHANG_MODELS,
    own_studies={
        "zhang-table": zhang.table_1,
        "ablations": zhang.ablations,
        "alpha": zhang.alpha_sweep,
    },
)

PAPERS = {paper.key: paper for paper in (_SACHDEVA, _ZHANG)}
STUDIES: dict[str, Study] = {
    "text": text_verdict,
    # Not part of a reproduction, since a network takes long to score the whole catalogue.
    "ranking": mse_and_ranking,
    **_SACHDEVA.own_studies,
    **_ZHANG.own_studies,
}

RECIPE_CHOICES = "default", "paper", "both"
_SIDE_BY_SIDE: dict[Study, Study] = {
    sachdeva.table_1: sachdeva.both_recipes,
    zhang.table_1: zhang.both_recipes,
}


def under_recipe(studies: Sequence[Study], recipe: str) -> list[Study]:
    """The studies to run for one of `RECIPE_CHOICES`."""
    if recipe == "default":
        return list(studies)
    # Beside the defaults' tables, the paper's need names of their own.
    name_ending = "-paper" if recipe == "both" else ""
    by_paper = [functools.partial(_by_paper, study, name_ending) for study in studies]
    if recipe == "paper":
        return [*by_paper]
    side_by_side = [_SIDE_BY_SIDE[study] for study in studies if study in _SIDE_BY_SIDE]
    return [*side_by_side, *studies, *by_paper]


def _by_paper(study: Study, name_ending: str, plan: Plan) -> MakeTables:
    make_tables = study(plan.with_papers_recipes())
    return lambda: [_marked_as_papers(table, name_ending) for table in make_tables()]


def _marked_as_papers(table: Table, name_ending: str) -> Table:
    plot = table.plot
    if plot is not None:
        plot = dataclasses.replace(plot, title=f"Paper's recipe: {plot.title}")
    title = f"Paper's recipe: {table.title}"
    return dataclasses.replace(table, name=table.name + name_ending, title=title, plot=plot)
