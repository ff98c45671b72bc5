"""What every paper's recipe promises. Each one's arithmetic is tested beside a plain reference."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from test_docstrings import documented_defaults

import fastrev as fr
from fastrev.core.recipes import RECIPES
from fastrev.errors import MissingExtraError

# One file for each recipe, with its predictions for the pairs of format 1. Never write them again.
FIXTURES = Path(__file__).parent / "recipe_files"
PAIRS = json.loads((FIXTURES.parent / "format_1" / "predictions.json").read_text())["pairs"]
# At the paper's sizes and rate, a network takes many seconds to learn the planted biases.
SMALL = {
    "word_vectors": "random",
    "word_vector_size": 8,
    "n_filters": 8,
    "n_reviews": 5,
    "batch_size": 256,
    "learning_rate": 0.01,
}
pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")


@pytest.fixture(params=list(RECIPES))
def recipe(request):
    kind = RECIPES[request.param]
    try:
        return kind.recipe_of.from_paper(kind.paper)
    except MissingExtraError as error:
        pytest.skip(str(error))


def test_it_passes_the_shipped_checks(recipe):
    if isinstance(recipe, fr.TorchModel):
        recipe.set_params(**{name: SMALL[name] for name in SMALL.keys() & recipe.get_params()})
    fr.testing.check_model(recipe)


def test_it_is_its_model_with_nothing_closed_to_tuning(recipe):
    assert isinstance(recipe, getattr(fr, recipe.recipe_of.__name__))
    assert recipe.unchanged_settings() == set(recipe.get_params())
    assert not recipe.clip or isinstance(recipe, fr.MPCN)


def test_its_repr_and_its_pickle_make_it_again(recipe):
    recipe.set_params(random_state=3)
    for copy in eval(f"fr.{recipe!r}"), pickle.loads(pickle.dumps(recipe)):
        assert type(copy) is type(recipe)
        assert copy.settings() == recipe.settings()


def test_it_documents_each_setting_with_its_true_default(recipe):
    defaults = {field.name: field.default for field in dataclasses.fields(recipe)}
    assert documented_defaults(type(recipe)) == defaults


def test_its_file_opens_whole(recipe):
    model = fr.load(FIXTURES / f"{recipe.name()}.fastrev")
    expected = json.loads((FIXTURES / f"{recipe.name()}.json").read_text())
    assert type(model) is type(recipe)
    np.testing.assert_allclose(model.predict(PAIRS), expected, atol=1e-4)
