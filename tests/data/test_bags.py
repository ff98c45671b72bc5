"""Word counts and their weights, against dense arithmetic."""

import numpy as np
import pytest
from plain_spans import spans_of

from fastrev._kernels.text.word_rows import add_by_word, weight_rows
from fastrev.data.text import bags


@pytest.mark.parametrize("to_sum", [False, True])
def test_counts_and_weights_in_many_tasks_match_dense_ones(team, monkeypatch, to_sum):
    monkeypatch.setattr(bags, "_TOKENS_PER_TASK", 40)
    monkeypatch.setattr(bags, "_ENTRIES_PER_TASK", 20)
    rng = np.random.default_rng(0)
    texts = [rng.integers(10, size=length) for length in [0, *rng.integers(15, size=30)]]
    dense = np.array([np.bincount(text, minlength=10)[:9] for text in texts])
    counts = bags.word_counts(spans_of(texts, 9), team)
    np.testing.assert_array_equal(counts.toarray(), dense)
    np.testing.assert_array_equal(bags.sums_by_word(counts, team), dense.sum(axis=0))

    idf = bags.inverse_frequencies(counts, team)
    np.testing.assert_allclose(idf, np.log(32 / (dense > 0).sum(axis=0)), rtol=1e-6)
    expected = dense * idf
    expected /= np.linalg.norm(expected, 1 if to_sum else 2, axis=1, keepdims=True) + 1e-30
    found = bags.weighted(counts, idf, team, to_sum=to_sum)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5)


def test_bad_input_is_refused():
    words, values = np.int32([0, 2]), np.ones(2, np.float32)
    for call in (
        lambda: add_by_word(words, None, np.zeros(2)),
        lambda: add_by_word(words, values[:1], np.zeros(3)),
        lambda: weight_rows(np.int64([0, 3]), words, values, np.ones(3, np.float32), False),
        lambda: weight_rows(np.int64([0, 2]), words, values, np.ones(2, np.float32), False),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
