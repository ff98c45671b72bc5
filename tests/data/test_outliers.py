"""A rating far off the scale is named, and a long tail is left alone."""

import numpy as np
import pytest
from real_data import FILES, real_set

import fastrev as fr
from fastrev.data.outliers import usual_range

SCALES = {
    "stars": lambda rng, n: rng.choice(5, n, p=[0.03, 0.04, 0.1, 0.23, 0.6]) + 1.0,
    "hundredths": lambda rng, n: np.clip(rng.normal(3.9, 0.5, n), 1, 5).round(2),
    "out of ten": lambda rng, n: rng.integers(1, 11, n).astype(float),
}
VALID = {
    **SCALES,
    "rare ones": lambda rng, n: (rng.random(n) < 0.002).astype(float),
    "nearly all top marks": lambda rng, n: np.r_[0, rng.integers(98, 101, n)].astype(float),
    "one low star": lambda rng, n: np.r_[1, rng.choice([4, 4.5, 5], n)],
    "play counts": lambda rng, n: np.ceil(rng.lognormal(0, 2.5, n)),
    "a power law": lambda rng, n: rng.zipf(2, n).astype(float),
    "two long tails": lambda rng, n: rng.standard_cauchy(n),
}


@pytest.mark.parametrize("name", VALID)
def test_valid_ratings_have_no_outliers(name):
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n_ratings = int(10 ** rng.uniform(0, 4))
        ratings = VALID[name](rng, n_ratings)
        assert usual_range(ratings) is None


@pytest.mark.parametrize("name", FILES)
def test_real_ratings_have_no_outliers(name):
    assert real_set(name).usual_range is None


@pytest.mark.parametrize("name", SCALES)
@pytest.mark.parametrize("strays", [[55], [999], [-99], [55, 55, 999, -999]])
def test_exactly_the_stray_ratings_are_outliers(name, strays):
    ratings = np.r_[strays, SCALES[name](np.random.default_rng(0), 3000)]
    is_outlier = usual_range(ratings).excludes(ratings)
    assert ratings[is_outlier].tolist() == strays


@pytest.fixture
def frame(small):
    """Five-star ratings, with a 55 on what will be line 9 of a CSV file."""
    train, _, _ = small
    frame = train.to_frame()
    frame.loc[7, ["user", "rating"]] = "typist", 55
    return frame


def test_no_model_is_fitted_or_judged_on_an_outlier(frame, small):
    train, _, test = small
    reviews = fr.Reviews.from_arrays(frame["user"], frame["item"], frame["rating"])
    for use in [
        lambda: fr.PMF().fit(reviews),
        lambda: fr.MF().fit(frame[["user", "item"]], frame["rating"]),
        lambda: fr.MF().fit(train, validation=reviews),
        lambda: fr.evaluate(fr.Bias().fit(train), reviews),
        lambda: fr.Bias().fit(train).fold_in(reviews),
        lambda: fr.compare(reviews),
        lambda: fr.study("sachdeva-table", reviews, models="mf"),
    ]:
        with pytest.raises(fr.DataError, match=r"from 1 to 5 \(first: 55, by the user 'typist'"):
            use()
    without_outlier = reviews[reviews.ratings <= 5]
    assert fr.MF().fit(without_outlier).predict(test).max() <= 5


def test_a_file_names_the_line_and_each_remedy_works(frame, tmp_path):
    path = tmp_path / "reviews.csv"
    frame.to_csv(path, index=False)
    with pytest.warns(fr.DataWarning, match="The first is 55, at line 9"):
        assert len(fr.read(path)) == len(frame)
    with pytest.raises(fr.DataError, match="The first is 55, at line 9"):
        fr.read(path, on_bad_rows="error")
    with pytest.warns(fr.DataWarning, match="skipped"):
        skipped = fr.read(path, on_bad_rows="skip")
    assert skipped.ratings.max() == 5
    assert skipped.dropped == {"rating is an outlier": 1}
    assert fr.MF().fit(fr.read(path, allow_outliers=True)).fitted_.scale.high == 55
