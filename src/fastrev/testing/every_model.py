"""What every model promises, whether or not it has a base class."""

import numpy as np

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.data.reviews import Reviews
from fastrev.data.synthetic import COMPLAINTS, PRAISE, synthetic_reviews
from fastrev.errors import SettingError
from fastrev.studies.engine.tuning import check_search_space
from fastrev.studies.external.adapter import Adapter
from fastrev.testing.case import (
    ROUNDING,
    VECTOR_WIDTH,
    Case,
    Inapplicable,
    mirrored,
    predicted,
    rebuilt,
    require,
    require_equal,
)

# Predictions that ignore the ids correlate with the test rows' ratings by 0, give or take 0.06.
_LEAST_CORRELATION = 0.3
_MOST_ERROR_OVER_THE_MEANS = 1.1
_PATIENT_EPOCHS = 30, 200


def fit_and_predict(case: Case) -> None:
    """It can be fitted, and gives one finite number for each pair that it was trained on."""
    predicted(case.fitted, case.train)


def unknown_ids(case: Case) -> None:
    """It gives a finite number for a user or an item that it has never seen."""
    user = case.train.users[0]
    item = case.train.items[0]
    for pair in ("new user", item), (user, "new item"), ("new user", "new item"):
        try:
            predicted(case.fitted, [(user, item), pair])
        except SettingError as error:  # it says what to do
            raise AssertionError(str(error)) from None
        except Exception as error:
            raise AssertionError(
                f"Asked about {pair}, it failed with {error!r}. Test rows "
                "have unknown ids, so fall back on a number such as the mean rating."
            ) from error


def row_order(case: Case) -> None:
    """A pair's prediction does not depend on its place, or on the pairs that come with it."""
    pairs = np.stack([case.train.users[:100], case.train.items[:100]], axis=1)
    together = predicted(case.fitted, pairs)
    require_equal(
        predicted(case.fitted, pairs),
        together,
        "The same call gave other predictions the second time. Draw no random numbers while "
        "predicting, turn dropout off there, and leave the model as it is.",
        case.tolerance,
    )
    shuffled = np.random.default_rng(0).permutation(len(pairs))
    require_equal(
        predicted(case.fitted, pairs[shuffled]),
        together[shuffled],
        "The same pairs in another order got other predictions. Answer in the order of the rows, "
        "which sorting, grouping and merging can change.",
        ROUNDING,
    )
    for rows in [9, 8, 7, 6, 5, 4, 3], [0], [5, 5, 2]:
        require_equal(
            predicted(case.fitted, pairs[rows]),
            together[rows],
            "A pair's prediction depends on which others are asked with it. Compute means, scales "
            "and the numbering of ids while fitting, and never from the rows to predict.",
            ROUNDING,
        )


def repeatability(case: Case) -> None:
    """Two new models with one seed agree, whatever has been fitted between them."""
    expected = case.expected
    case.new().fit(mirrored(case.reviews))
    require_equal(
        predicted(case.fitted, case.test),
        expected,
        "Fitting one model changed the predictions of another. Keep what is learned on the object, "
        "and not on its class or in a global variable.",
        case.tolerance,
    )
    source = "a `random_state` or `seed` argument" if case.is_plain else "training.rng(purpose)"
    require_equal(
        predicted(case.new().fit(case.train), case.test),
        expected,
        f"Two fits on the same rows gave other predictions. Take all random numbers from {source}, "
        "and keep nothing from a fit on the class or in a global variable.",
        case.tolerance,
    )


def search_space(case: Case) -> None:
    """Each entry names a setting, and has ends or choices that the setting can take."""
    model = case.new()
    try:
        check_search_space(model)
    except SettingError as error:
        raise AssertionError(str(error)) from None
    for name, values in model.search_space.items():
        for value in values:
            changed = case.new(**{name: value})
            try:
                changed.check(case.train)
                if isinstance(changed, Adapter):
                    changed.new_object(seed=0)
            except Exception as error:
                raise AssertionError(
                    f"search_space offers {name}={value!r}, which the model refuses ({error}). "
                    "Offer only values that it takes."
                ) from error


def learning(case: Case) -> None:
    """It finds large biases of users and items, which the texts also reveal."""
    model = case.new()
    if not model.predicts_ratings or isinstance(model, model_class("globalmean")):
        raise Inapplicable("it is not meant to learn biases")
    train, validation, test = _planted_biases(with_vectors=case.is_plain).split()
    problem = _learning_problem(model.fit(train), test)
    # So few rows make few steps an epoch, which is no fault of the model's.
    for epochs in _PATIENT_EPOCHS if model.iterative else ():
        if problem:
            model = case.new(epochs=epochs, patience=None).fit(train, validation=validation)
            problem = _learning_problem(model, test)
    require(not problem, problem)


def _learning_problem(model: Model, test: Reviews) -> str:
    """What is wrong with these predictions of the planted ratings, or the empty string."""
    predictions = predicted(model, test)
    correlation = np.corrcoef(predictions, test.ratings)[0, 1] if np.ptp(predictions) else 0.0
    if correlation < _LEAST_CORRELATION:
        return (
            "It learned nothing from ratings that are a user's bias plus an item's: its "
            f"predictions correlate with them by {correlation:.2f}. See that it learns from the "
            "ratings, and that it looks up the same ids when it predicts as when it is fitted."
        )
    ratio = np.mean((predictions - test.ratings) ** 2) / test.ratings.var()
    if ratio > _MOST_ERROR_OVER_THE_MEANS:
        remedy = (
            "Predict in the ratings' own units, with their mean added back. If the scores only "
            "order the items, set predicts_ratings = False."
            if isinstance(model, Adapter)
            else "Scores must be on the scale of training.ratings, which are standardised."
        )
        return f"Its squared error is {ratio:.1f} times that of the mean rating. {remedy}"
    return ""


def _planted_biases(*, with_vectors: bool) -> Reviews:
    """Dense ratings that are two biases and little else. Texts and vectors follow the ratings."""
    reviews = synthetic_reviews(3000, 60, 60, words_per_review=1)
    rng = np.random.default_rng(0)
    ratings = rng.normal(3, 0.1, len(reviews))
    for ids in reviews.user_column, reviews.item_column:
        ratings += rng.uniform(-0.9, 0.9, len(ids.names))[ids.codes]
    ratings = ratings.clip(1, 5)
    is_praise = rng.uniform(1.5, 4.5, (len(reviews), 12)) < ratings[:, None]
    praise = rng.choice(PRAISE.split(), is_praise.shape)
    complaints = rng.choice(COMPLAINTS.split(), is_praise.shape)
    texts = [" ".join(words) for words in np.where(is_praise, praise, complaints)]
    planted = rebuilt(reviews, ratings=ratings, texts=texts)
    vectors = rng.normal(ratings[:, None] - 3, 0.1, (len(reviews), VECTOR_WIDTH))
    return planted.with_vectors(vectors if with_vectors else None)
