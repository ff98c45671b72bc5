import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev.data.frames import reviews_from, unrated_rows
from fastrev.errors import DataError

PLAIN = fr.synthetic_reviews(400, 25, 25, words_per_review=6)
VECTORS = np.random.default_rng(0).normal(size=(len(PLAIN), 3)).astype(np.float32)
REVIEWS = PLAIN.with_vectors(VECTORS)
VECTOR_OF_TEXT = dict(zip(PLAIN.texts, VECTORS.tolist(), strict=True))

STEPS = {
    "slice": lambda rows, n: rows[n % 3 :: 1 + n % 2],
    "mask": lambda rows, n: rows[np.arange(len(rows)) % 5 != n % 5],
    "positions": lambda rows, n: rows[np.random.default_rng(n).permutation(len(rows))],
    "k_core": lambda rows, n: rows.k_core(n % 3),
    "split": lambda rows, n: rows.split(n)[0],
    "split_by_time": lambda rows, n: rows.split_by_time()[0],
    "leave_last_out": lambda rows, n: rows.leave_last_out()[0],
    "k_fold": lambda rows, n: rows.k_fold(4, n)[n % 4][0],
    "shuffle_texts": lambda rows, n: rows.shuffle_texts(n),
    "concat": lambda rows, n: fr.concat(
        [rows[n:], rows[: n + 1].with_vectors(rows.vectors[: n + 1])]
    ),
    "frame": lambda rows, n: fr.read(rows.to_frame()),
    "pickle": lambda rows, n: pickle.loads(pickle.dumps(rows)),
}


@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9)), min_size=1, max_size=3))
def test_vectors_follow_their_reviews_and_change_no_choice_of_rows(steps):
    assert len(VECTOR_OF_TEXT) == len(PLAIN)
    rows = REVIEWS
    for name, number in steps:
        without = None if name == "concat" else STEPS[name](rows.with_vectors(None), number)
        rows = STEPS[name](rows, number)
        assert rows.vectors.tolist() == [VECTOR_OF_TEXT[text] for text in rows.texts]
        assert without is None or without.fingerprint == rows.with_vectors(None).fingerprint


def test_vectors_are_copied_read_only_and_part_of_the_fingerprint():
    given_vectors = VECTORS.copy()
    reviews = PLAIN.with_vectors(given_vectors)
    given_vectors[7, 1] += 1
    assert np.array_equal(reviews.vectors, VECTORS)
    assert not reviews.vectors.flags.writeable
    assert PLAIN.vectors is None
    assert reviews.fingerprint == PLAIN.with_vectors(VECTORS.tolist()).fingerprint
    others = PLAIN, PLAIN.with_vectors(given_vectors)
    assert reviews.fingerprint not in [other.fingerprint for other in others]


def test_a_repeated_pair_takes_its_vector_along():
    reviews = fr.Reviews.from_arrays(["a", "b", "a"], ["x"] * 3, vectors=[[1, 1], [2, 2], [3, 3]])
    assert reviews.vectors.tolist() == [[2, 2], [3, 3]]


def test_a_frame_that_is_given_to_fit_brings_its_vectors():
    frame = REVIEWS.to_frame()
    assert np.array_equal(reviews_from(frame, frame["rating"]).vectors, VECTORS)
    assert np.array_equal(unrated_rows(frame).vectors, VECTORS)
    assert np.array_equal(fr.Ranker()._training_rows(frame, None).vectors, VECTORS)


def test_vectors_alone_can_be_shuffled():
    reviews = fr.Reviews.from_arrays(PLAIN.users, PLAIN.items, PLAIN.ratings).with_vectors(VECTORS)
    shuffled = reviews.shuffle_texts().vectors
    assert sorted(shuffled.tolist()) == sorted(VECTORS.tolist())
    assert (shuffled == VECTORS).mean() < 0.05


@pytest.mark.parametrize(
    ("vectors", "problem"),
    [
        (VECTORS[1:], "399 vectors for 400 reviews"),
        (VECTORS.T, "3 vectors for 400 reviews"),
        (VECTORS[:, 0], r"shape \(400,\)"),
        ([[1, 2], [3]], "do not make an array"),
        (PLAIN.texts, "array of numbers"),
        (np.where(np.arange(400)[:, None] == 9, np.nan, VECTORS), "1 of 400 .* position 9"),
        (VECTORS.astype(float) * 1e60, "not finite"),
    ],
)
def test_what_is_not_a_vector_for_each_row_is_refused(vectors, problem):
    with pytest.raises(DataError, match=problem):
        PLAIN.with_vectors(vectors)
