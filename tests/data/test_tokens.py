"""Cutting text into words, storing it, and choosing a vocabulary."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev.data.text import texts
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's NOT good, don\u2019t buy; no!", "it's not good don't buy no"),
        ("can&#39;t won\u00b4t 'quoted'", "can't won't quoted"),
        ('Fits.<br />Light<BR>and <a href="x.y">cheap</a>', "fits light and cheap"),
        ("&lt;b&gt;bold&lt;/b&gt; R&amp;D pens&notes", "bold r d pens notes"),
        ("I <3 it: 2 < 5 but a <b and c> d", "i 3 it 2 5 but a b and c d"),
        ("[[VIDEOID:4f3a]] nice [[ASIN:B00X Blue Cable]]", "nice blue cable"),
        ("CAFÉ cafe\u0301 Straße ΟΔΟΣ Плохо", "café café strasse οδοσ плохо"),
        ("\uff27ood\U0001f44d\ufe0fstuff Acme\u2122 soft\u00adware", "good stuff acme software"),
        ("बहुत अच्छा 很好ok", "बहुत अच्छा 很 好 ok"),
        ("bad\ud800byte\0here", "bad byte here"),
        ("", ""),
    ],
)
def test_words(text, words):
    assert fr.tokenize(text) == words.split()


SHORT_PIECES = st.text("aB7' .\n", max_size=9)
LONG_WORDS = st.text("aZ", min_size=7, max_size=35)


@given(st.lists(SHORT_PIECES | LONG_WORDS).map("".join))
def test_ascii_matches_a_regular_expression(text):
    assert fr.tokenize(text) == re.findall(r"[a-z0-9]+(?:'[a-z0-9]+)*", text.lower())


@given(st.lists(st.text(st.characters(), max_size=30), max_size=8))
def test_a_column_keeps_any_text_and_tokenises_each_alone(values):
    column = TextColumn.of(values)
    assert list(column.raw()) == values
    store = column.store
    spans = zip(*column.bounds(), strict=True)
    found = [list(store.words[store.tokens[start:stop]]) for start, stop in spans]
    assert found == [fr.tokenize(value) for value in values]


def test_many_distinct_words_keep_distinct_numbers():
    words = [f"{'longprefix' * (n % 3)}{n}" for n in range(30_000)]
    assert fr.tokenize(" ".join(words * 2)) == words * 2


def test_text_too_large_for_memory_reads_back_whole(monkeypatch):
    monkeypatch.setattr(texts, "RAW_BYTES_IN_MEMORY", 100)
    values = [f"très bien {n}" for n in range(20_000)]
    assert list(TextColumn.of(values).raw()) == values


def test_the_vocabulary_ignores_other_rows_even_in_ties():
    column = TextColumn.of(["zebra zebra pear", "pear apple fig fig"]).take([1])
    vocabulary = Vocabulary.of(column, size=2)
    assert list(vocabulary.words) == ["fig", "apple"]
    assert list(vocabulary.counts) == [2, 1]


@given(st.lists(st.sampled_from(["<br>", "<br/>", "<br />", "<br", "<", "a", "'", " ", ">", "="])))
def test_the_kernel_drops_line_breaks_as_cleaning_would(pieces):
    text = "".join(pieces)
    store = TextColumn.of([text]).store
    assert store.words[store.tokens].tolist() == fr.tokenize(text)


PIECES = ["<br>", "<br/>", "<br />", "<br", "<", ">", "/", "&", "amp", ";", "[", "ASIN:", "'", " "]
PIECES += ["A", "=", "É", "Σ", "\u0338", "\u0301", "\u200d", "\u2019", "\u00a0", "中"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1, max_size=4))
def test_cleaning_only_the_words_that_need_it_gives_what_cleaning_all_would(values):
    store = TextColumn.of(values).store
    found = np.split(store.words[store.tokens], store.offsets[2:-1])
    assert [words.tolist() for words in found] == [fr.tokenize(value) for value in values]


def test_a_vocabulary_reads_its_own_store_as_it_reads_any_other():
    values = ["b a c a", "c d a"]
    column = TextColumn.of(values)
    vocabulary = Vocabulary.of(column, 3)
    others = [TextColumn.of([first, *values[::-1]]) for first in ("e d", "e f g h i j k")]
    for read in column, *(other.take([2, 1]) for other in others):
        assert vocabulary.spans(read).gather(np.arange(2), 9).tolist() == [2, 0, 1, 0, 1, -1, 0]
