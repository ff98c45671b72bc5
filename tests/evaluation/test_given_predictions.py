"""`evaluate` on predictions, and on models that are not fastrev's."""

import collections
import json

import numpy as np
import pandas as pd
import pytest

import fastrev as fr

pytestmark = pytest.mark.filterwarnings("error::fastrev.FastrevWarning")


@pytest.fixture
def frame(small):
    """The test rows, with predictions that are all off by a half, and all within the scale."""
    rows = small[2].to_frame()[["user", "item", "rating"]]
    return rows.assign(prediction=rows["rating"] + np.where(rows["rating"] < 3, 0.5, -0.5))


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


Estimate = collections.namedtuple("Estimate", "uid iid r_ui est")
FORMS = {
    "array": lambda frame: frame["prediction"].to_numpy(),
    "column vector": lambda frame: frame[["prediction"]].to_numpy(np.float32),
    "list": lambda frame: frame["prediction"].tolist(),
    "Series": lambda frame: frame["prediction"],
    "frame of one column": lambda frame: frame[["prediction"]],
    "frame": shuffled,
    "frame without ratings": lambda frame: shuffled(frame).drop(columns="rating"),
    "frame with repeats that agree": lambda frame: pd.concat([frame, frame[:5]]),
    "dict": lambda frame: shuffled(frame).to_dict("list"),
    "Series by pair": lambda frame: frame.groupby(["user", "item"])["prediction"].mean(),
    "Surprise's list": lambda frame: [Estimate(*row) for row in shuffled(frame).to_numpy()],
}


@pytest.mark.parametrize("form", FORMS)
def test_predictions_in_any_form_get_their_errors(form, frame, small):
    result = fr.evaluate(FORMS[form](frame), small[2])
    assert result.values == pytest.approx({"mse": 0.25, "mae": 0.5, "rmse": 0.5})
    assert result.n_unknown_users is result.n_unknown_items is result.n_seen_rows is None
    assert result.notes == ()


def test_a_tensor_may_have_a_gradient(frame, small):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(frame["prediction"].tolist(), requires_grad=True)
    assert fr.evaluate(tensor[:, None], small[2]).mse == pytest.approx(0.25)


def test_a_models_predictions_with_its_training_rows_score_as_the_model_does(small):
    train = small[0][small[0].users != small[2].users[0]]
    model = fr.Bias().fit(train)
    own = fr.evaluate(model, small[2])
    given = fr.evaluate(model.predict(small[2]), small[2], train=fr.read(train.to_frame()))
    assert given.values == own.values
    assert given.intervals == own.intervals
    assert given.n_unknown_users == own.n_unknown_users > 0
    assert given.slices == own.slices
    assert json.loads(json.dumps(given.to_dict()))["mse"] == own.mse


def test_a_plain_object_sees_only_the_pairs_and_may_reorder_its_answer(frame, small):
    class Lookup:
        def predict(self, X):
            assert list(X.columns) == ["user", "item"]
            return shuffled(X.merge(frame, how="left"))["prediction"]

    result = fr.evaluate(Lookup(), small[2])
    assert result.mse == pytest.approx(0.25)
    assert result.model == "Lookup"


def test_a_pipeline_of_scikit_learn_is_scored(small):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    train, _, test = small
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    pipeline.fit(train.to_frame()[["user", "item"]], train.ratings)
    residuals = pipeline.predict(test.to_frame()[["user", "item"]]) - test.ratings
    assert fr.evaluate(pipeline, test).mse == pytest.approx(np.mean(residuals**2))


def test_a_subclass_is_judged_by_its_own_predict(small):
    class Constant(fr.Bias):
        def predict(self, X, *, unknown="warn"):
            return np.full(len(X), 3.0)

    expected = np.mean((small[2].ratings - 3) ** 2)
    assert fr.evaluate(Constant().fit(small[0]), small[2]).mse == pytest.approx(expected)


def test_predictions_are_not_clipped_and_a_note_says_what_that_costs():
    test = fr.Reviews.from_arrays([1, 2, 3, 4], [1, 1, 1, 1], [1, 5, 5, 3])
    result = fr.evaluate([1, 7, 5, 4], test)
    assert result.mse == 1.25
    assert "1 of 4 predictions lie outside" in str(result)
    assert "MSE 0.25." in result._repr_html_()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame["prediction"][1:], "the length is 149"),
        (lambda frame: frame["prediction"].where(frame.index != 6), "NaN.*row 7"),
        (lambda frame: frame.to_numpy()[:, 2:], "shape"),
        (lambda frame: frame[1:], "no prediction for 1 of the 150"),
        (lambda frame: frame.rename(columns={"user": "item", "item": "user"}), "swapped"),
        (lambda frame: pd.concat([frame, frame[:1].assign(prediction=9)]), "9 in row 151"),
        (lambda frame: frame.assign(rating=frame["rating"] / 5), "true rating is not"),
        (lambda frame: frame.rename(columns={"prediction": "a"}).assign(b=1.0), "one at a time"),
        (lambda frame: frame[["rating", "prediction"]], "needs the columns"),
        (lambda frame: "model.fastrev", "fastrev.load"),
        (lambda frame: fr.Bias, "fitted model"),
        (lambda frame: None, "found None"),
    ],
)
def test_predictions_that_do_not_fit_the_rows_are_refused(change, message, frame, small):
    with pytest.raises(fr.DataError, match=message):
        fr.evaluate(change(frame), small[2])


@pytest.mark.parametrize("options", [{"metrics": "mse,ndcg@5"}, {"min_rating": 4}])
def test_predictions_have_no_ranking_metric(options, frame, small):
    with pytest.raises(fr.SettingError, match="whole catalogue"):
        fr.evaluate(frame, small[2], **options)


def test_doubtful_predictions_are_pointed_out(frame, small):
    test = small[2]
    with pytest.warns(fr.DataWarning, match="10 of 150 predictions are of pairs"):
        assert fr.evaluate(frame, test[10:]).mse == pytest.approx(0.25)
    with pytest.warns(fr.DataWarning, match="by position"):
        fr.evaluate(shuffled(frame)["prediction"], test)
    with pytest.warns(fr.DataWarning, match="equals the true rating"):
        fr.evaluate(test.to_frame(), test)


def test_a_wrong_length_is_explained_if_reading_dropped_rows():
    test = fr.Reviews.from_arrays([1, 1, 2], [1, 1, 1], [1, 2, 3])
    with pytest.raises(fr.DataError, match=r"dropped 1 rows \(repeated pair\)"):
        fr.evaluate([1, 2, 3], test)


def test_errors_on_training_rows_are_pointed_out(small):
    train, _, test = small
    leaky = fr.concat([train, test[:7]])
    model = fr.Bias().fit(leaky)
    for scored, options in (model, {}), (model.predict(test), {"train": leaky}):
        with pytest.warns(fr.DataWarning, match="pairs of 7 of the 150"):
            assert fr.evaluate(scored, test, **options).n_seen_rows == 7
    assert fr.evaluate(fr.Bias().fit(train), test).n_seen_rows == 0


def test_one_unknown_id_is_not_counted_in_rows(small):
    with pytest.warns(fr.UnknownIdWarning, match="^This is an unknown user"):
        fr.Bias().fit(small[0]).explain("nobody", small[0].items[0])
