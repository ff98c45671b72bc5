"""The Ranker that a Blend carries."""

import copy
from pathlib import Path

import numpy as np
import pytest
from helpers import rebuilt

import fastrev as fr
from fastrev.models.ranking.ranker.weights import RankerWeights

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")


@pytest.fixture(scope="module")
def blend(small):
    return fr.Blend().fit(small[0])


def lists_of(model, **options):
    recommended = model.recommend([*model.user_ids_, "stranger"], **options)
    similar = model.similar_items(model.item_ids_, **options)
    return recommended.to_columns(), similar.to_columns()


def test_the_lists_and_reasons_are_a_rankers_at_every_stage(blend, small, tmp_path):
    train, validation, test = small
    newcomers = rebuilt(validation, users=validation.users + "'s friend")
    blend = copy.copy(blend)
    ranker = fr.Ranker().fit(train)
    for change in (
        lambda model: model,
        lambda model: model.fold_in(newcomers),
        lambda model: model.update(test),
    ):
        change(blend).save(tmp_path / "model")
        assert lists_of(blend) == lists_of(change(ranker)) == lists_of(fr.load(tmp_path / "model"))

    user = train.users[0]
    [item] = blend.recommend(user, 1)[0]
    explanation = blend.explain(user, item)
    assert explanation.reason == ranker.explain(user, item).reason != ""
    assert sum(explanation.terms.values()) == pytest.approx(blend.predict([(user, item)])[0])


def test_without_a_ranker_it_predicts_the_same_and_orders_by_rating(blend, small, tmp_path):
    blend.for_ratings_only().fit(small[0]).save(tmp_path / "model")
    plain = fr.load(tmp_path / "model").set_params(ranker=True)  # which waits for the next fit
    np.testing.assert_array_equal(plain.predict(small[2]), blend.predict(small[2]))
    assert lists_of(plain) == lists_of(blend, by="rating") != lists_of(blend)
    assert plain.orders_by_rating
    assert not blend.orders_by_rating


def test_without_text_its_ranker_reads_none(small):
    blank = rebuilt(small[0], texts=None, times=small[0].times)
    assert lists_of(fr.Blend(use_text=False).fit(small[0])) == lists_of(fr.Ranker().fit(blank))


def test_comparing_and_tuning_by_rating_error_fit_no_ranker(small, monkeypatch):
    monkeypatch.delattr(RankerWeights, "learn")
    assert fr.compare(small[0], ["blend"], seeds=1, tune=2, progress=False)["blend"].mse > 0


def test_a_file_of_format_1_learns_a_ranker_from_its_own_pairs():
    blend = fr.load(Path(__file__).parent / "format_1" / "blend.fastrev")
    ratings = blend._implied_ratings()
    assert set(ratings) == {1, 2, 3, 4, 5}
    assert ratings.mean() == pytest.approx(blend.mean_)

    users, items = blend.fitted_.rated
    rows = fr.Reviews.from_arrays(blend.user_ids_[users], blend.item_ids_[items], ratings)
    ranker = fr.Ranker().fit(rows)
    assert blend.recommend("stranger", 3)[0] == ranker.recommend("stranger", 3)[0]
    assert blend.explain("user1", blend.recommend("user1")[0][0]).reason.startswith("Because")
