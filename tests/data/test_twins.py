"""Twins stay together, whatever is done with their text and whoever makes the split."""

import numpy as np
import pandas as pd
import pytest
from real_data import real_path
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import fastrev as fr


@pytest.fixture(scope="module")
def frame():
    """Every review stands under three variants of its item."""
    reviews = fr.synthetic_reviews(400, 150, 40).to_frame()
    return pd.concat([reviews.assign(item=reviews["item"] + size) for size in "SML"])


def pairs(parts):
    return [list(zip(part.users, part.items, strict=True)) for part in parts]


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_leaving_out_the_text_changes_neither_the_split_nor_a_rating_model(frame, tmp_path, suffix):
    path = tmp_path / f"reviews.{suffix}"
    write = getattr(frame.reset_index(drop=True), f"to_{suffix}")
    write(path)
    whole = fr.read(path)
    bare = fr.read(path, text=False)
    assert bare.texts is None
    assert bare.n_twins == 800
    assert pairs(bare.k_core(4).split(3)) == pairs(whole.k_core(4).split(3))
    assert pairs(bare.split_by_time()) == pairs(whole.split_by_time())
    assert fr.compare(bare, "mf", 1)["mf"].mse == fr.compare(whole, "mf", 1)["mf"].mse
    assert bare.fingerprint != fr.read(frame.drop(columns="text")).fingerprint


def test_all_beauty_without_its_text():
    whole = fr.read(real_path("all_beauty"))
    bare = fr.read(real_path("all_beauty"), text=False)
    assert fr.compare(bare, "bias")["bias"].mse == fr.compare(whole, "bias")["bias"].mse > 0.5


def test_shuffled_and_blanked_texts_keep_the_twins(frame):
    reviews = fr.read(frame)
    shuffled = reviews.shuffle_texts()
    blanked = reviews.with_texts(reviews.text_column.blanked([0, 5]))
    for changed in (shuffled, blanked):
        np.testing.assert_array_equal(changed.twin_groups, reviews.twin_groups)


def test_twin_folds_test_each_row_once_and_never_beside_a_copy(frame):
    rows = pd.concat([frame, frame[:50].assign(text="the same pair again")])
    folds = list(fr.TwinKFold(4).split(rows[["user", "item", "text"]]))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(rows)))
    for train, test in folds:
        assert len(test) == pytest.approx(len(rows) / 4, rel=0.1)
        assert len(train) + len(test) == len(rows)
        for key in (["user", "text"], ["user", "item"]):
            assert rows.iloc[train].merge(rows.iloc[test], on=key).empty


def test_twin_folds_remove_the_leak_from_scikit_learns_scores(frame):
    def error(columns, cv, **groups):
        scoring = "neg_mean_squared_error"
        scores = cross_val_score(
            fr.Bias(l2=1), frame[columns], frame["rating"], cv=cv, scoring=scoring, **groups
        )
        return -scores.mean()

    honest = error(["user", "item", "text"], fr.TwinKFold())
    leaky = error(["user", "item", "text"], KFold(shuffle=True, random_state=0))
    assert honest > 1.3 * leaky
    by_groups = error(["user", "item"], fr.TwinKFold(), groups=fr.read(frame).twin_groups)
    assert by_groups == pytest.approx(honest, rel=1e-3)
    with pytest.raises(fr.DataError, match="X has no text"):
        GridSearchCV(fr.MF(), {}, cv=fr.TwinKFold()).fit(frame[["user", "item"]], frame["rating"])
