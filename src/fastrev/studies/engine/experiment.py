"""An experiment: one model on one split, with its tuning."""

import dataclasses
import functools
import json
from typing import Any

from fastrev.core.recipes import PaperRecipe, with_recipe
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
    by_paper : bool
        Whether the study has put a paper's recipe in place of the model that has this label.
    """

    label: str
    reviews: Reviews
    split_spec: SplitSpec
    tuner: Tuner
    goal: Goal
    by_paper: bool = False

    @functools.cached_property
    def search(self) -> Search:
        """The trials so far."""
        return Search(self.tuner)

    @property
    def outcome(self) -> Outcome:
        """The best trial's outcome, once the experiment has run."""
        return self.search.best.result

    @property
    def full_label(self) -> str:
        """The label, told apart from that of the same model under its defaults."""
        return with_recipe(self.label, by_paper=self.by_paper)

    @property
    def title(self) -> str:
        """The model's proper name, unless it has been given a label of its own."""
        model = self.tuner.model
        named = model.recipe_of if self.by_paper and isinstance(model, PaperRecipe) else model
        title = named.title() if self.label == named.name() else self.label
        return with_recipe(title, by_paper=self.by_paper)

    def record(self, data_name: str) -> dict[str, Any]:
        """The experiment's entry in `Report.runs`."""
        model, outcome = self.search.best
        return {
            "data": data_name,
            "model": self.label,
            "title": self.title,
            "recipe": "paper" if isinstance(model, PaperRecipe) else "default",
            "design": self.split_spec._asdict(),
            "settings": json.loads(json.dumps(settings_that_matter(model), default=repr)),
            "trials": self.search.n_trials,
            "at_edge": {} if outcome.failure else self.tuner.edges(model),
            "failures": [tried.result.failure for tried in self.search.failed],
            "outcome": None if outcome.failure else outcome.record(),
        }
