"""The studies and the papers, by the names that `study` and `reproduce` take."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.studies.papers import sachdeva, zhang
from fastrev.studies.papers.published import SACHDEVA_MODELS, ZHANG_MODELS
from fastrev.studies.papers.ranking import mse_and_ranking
from fastrev.studies.papers.verdict import text_verdict
from fastrev.studies.plan import Study


class Paper(NamedTuple):
    """A paper's short citation, the names of its models, and its own studies by name."""

    citation: str
    models: Sequence[str]
    own_studies: Mapping[str, Study]

    @property
    def studies(self) -> list[Study]:
        """The verdict on text for the paper's models, and then its own studies."""
        verdict = functools.partial(text_verdict, default_models=self.models)
        return [verdict, *self.own_studies.values()]


_SACHDEVA = Paper(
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
    citation="Zhang, Yuan, Han & Wang (2016)",
    models=ZHANG_MODELS,
    own_studies={
        "zhang-table": zhang.table_1,
        "ablations": zhang.ablations,
        "alpha": zhang.alpha_sweep,
    },
)

PAPERS = {"sachdeva2020": _SACHDEVA, "zhang2016": _ZHANG}
STUDIES: dict[str, Study] = {
    "text": text_verdict,
    # Not part of a reproduction, since a network takes long to score the whole catalogue.
    "ranking": mse_and_ranking,
    **_SACHDEVA.own_studies,
    **_ZHANG.own_studies,
}
