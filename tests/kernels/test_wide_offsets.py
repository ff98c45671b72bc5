"""Texts that lie past token 2^31, in an array whose untouched pages cost no memory."""

import dataclasses
import mmap

import numpy as np
import pytest
from quick_models import quick


@pytest.mark.parametrize("name", ["hft", "cmle"])
def test_a_text_past_token_two_to_the_31_trains_as_any_other(name, small):
    train, _, test = small
    shift = 2**31 + 5
    store = train.text_column.store
    pages = mmap.mmap(-1, 4 * (shift + len(store.tokens)), access=mmap.ACCESS_COPY)
    tokens = np.frombuffer(pages, np.int32)
    tokens[shift:] = store.tokens
    far = dataclasses.replace(store, tokens=tokens, offsets=store.offsets + shift)
    moved = dataclasses.replace(
        train, text_column=dataclasses.replace(train.text_column, store=far)
    )
    expected = quick(name).fit(train).predict(test)
    np.testing.assert_array_equal(quick(name).fit(moved).predict(test), expected)
