"""Size

The reviews are generated in the shape of Sachdeva & McAuley's largest set, which has 5.7M reviews,
3.1M users, 1.1M items and 60 words a review. They are measured at a tenth of that size and in full.
The plain reader numbers the ids and the words, as fastrev does. The fits have default settings
except for `epochs=3`, which is enough because every array exists by the second epoch.
"""

import array
import gzip
import json
import re

import pytest
from large_file import REVIEWS, write_reviews
from workloads import THREADS, peak_and_output

import fastrev as fr

SHARES = [0.1, pytest.param(1.0, marks=pytest.mark.slow)]
FIT = """
train, validation, test = fr.read({path!r}).split()
model = fr.{model}(epochs=3, n_threads={threads}).fit(train, validation=validation)
print((model.history_[-1].seconds - model.history_[0].seconds) / (len(model.history_) - 1))
"""


@pytest.fixture(scope="module", params=SHARES)
def generated(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("size") / "reviews.json.gz"
    write_reviews(path, request.param)
    yield path, round(request.param * REVIEWS)
    path.unlink()


def plain_read(path):
    """The same columns, with ids and words numbered."""
    find, numbers = re.compile(r"\w+(?:'\w+)*").findall, ({}, {}, {})
    columns, tokens = [], array.array("i")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for line in lines:
            row, words = json.loads(line), numbers[2]
            user = numbers[0].setdefault(row["reviewerID"], len(numbers[0]))
            item = numbers[1].setdefault(row["asin"], len(numbers[1]))
            tokens.extend(
                [words.setdefault(w, len(words)) for w in find(row["reviewText"].lower())]
            )
            columns.append((user, item, row["overall"], row["unixReviewTime"], len(tokens)))
    return len(columns)


@pytest.mark.parametrize("who", ["fastrev", "json.loads and a regular expression"])
def test_read(race, generated, who):
    path, rows = generated
    read = (lambda: len(fr.read(path))) if who == "fastrev" else (lambda: plain_read(path))
    work = f"Read and tokenise gzipped JSON lines, {rows:,} reviews"
    assert race(work, who, read, rounds=3 if rows < REVIEWS else 1) > 0.99 * rows


def test_memory_of_reading(report, generated):
    path, rows = generated
    peak, _ = peak_and_output(f"fr.read({str(path)!r})")
    report(f"Read, {rows:,} reviews", f"{peak:.2f} GB peak")


@pytest.mark.parametrize("model", ["Bias", "MF", "HFT", "CMLE"])
def test_fit(report, generated, model):
    path, rows = generated
    peak, output = peak_and_output(FIT.format(path=str(path), model=model, threads=THREADS))
    size, time = 1e9 * peak / rows, 1e9 * float(output) / rows
    each = f"{size:.0f} bytes a review; {time:.1f} ns a review and epoch"
    report(f"Read + split + {model}, {rows:,} reviews", f"{peak:.2f} GB peak, {each}")
