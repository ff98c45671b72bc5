"""An experiment: one model on one split, with its tuning."""

import dataclasses
import functools
import json
from typing import Any

from fastrev.data.reviews import Reviews
from fastrev.studies.engine.search import Search
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Goal, Outcome, settings_that_matter
from fastrev.studies.engine.tuning import Tuner


@dataclasses.dataclass(eq=False)
class Experiment:
    """One model on one split, with its tuning.

    Attributes
    ----------
    label : str
        The model's name in the report.
    reviews : Reviews
        The table that the split is made from.
    split_spec : SplitSpec
        How it is split.
    tuner : Tuner
        Holds the model, and proposes its settings.
    goal : Goal
        What to measure, and what tuning goes by.
    """

    label: str
    reviews: Reviews
    split_spec: SplitSpec
    tuner: Tuner
    goal: Goal

    @functools.cached_property
    def search(self) -> Search:
        """The trials so far."""
        return Search(self.tuner)

    @property
    def outcome(self) -> Outcome:
        """The best trial's outcome, once the experiment has run."""
        return self.search.best.result

    @property
    def title(self) -> str:
        """The model's proper name, unless it has been given a label of its own."""
        model = self.tuner.model
        return model.title() if self.label == model.name() else self.label

    def record(self, data_name: str) -> dict[str, Any]:
        """The experiment's entry in `Report.runs`."""
        model, outcome = self.search.best
        return {
            "data": data_name,
            "model": self.label,
            "title": self.title,
            "design": self.split_spec._asdict(),
            "settings": json.loads(json.dumps(settings_that_matter(model), default=repr)),
            "trials": self.search.n_trials,
            "at_edge": {} if outcome.failure else self.tuner.edges(model),
            "failures": [tried.result.failure for tried in self.search.failed],
            "outcome": None if outcome.failure else outcome.record(),
        }
