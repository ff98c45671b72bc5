"""Writes gzipped JSON lines in the shape of Amazon Clothing, the first paper's largest set."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

REVIEWS, USERS, ITEMS = 5_700_000, 3_100_000, 1_100_000
WORDS_A_REVIEW, VOCABULARY, CHUNK = 60, 300_000, 100_000


def owners(n_rows, n_ids, rng):
    """Every id once, and the other rows by log-normal activity."""
    activity = rng.lognormal(0, 1.5, n_ids)
    more = rng.choice(n_ids, n_rows - n_ids, p=activity / activity.sum())
    return rng.permutation(np.r_[np.arange(n_ids), more])


class TextWriter:
    """Draws texts of made-up words, whose frequencies follow Zipf's law."""

    def __init__(self, rng):
        self.rng = rng
        letters = rng.integers(97, 123, (VOCABULARY, 10), np.uint8)
        self.words = pa.array(
            [bytes(row[: 2 + len(str(n)) + n % 2]).decode() for n, row in enumerate(letters)]
        )
        zipf = (np.arange(VOCABULARY) + 3.0) ** -1.2
        self.common = rng.choice(VOCABULARY, 1 << 24, p=zipf / zipf.sum()).astype(np.int32)

    def texts(self, n_texts, mean_length):
        ends = np.cumsum(1 + self.rng.negative_binomial(2, 2 / (mean_length + 1), n_texts))
        tokens = self.words.take(self.common[self.rng.integers(len(self.common), size=ends[-1])])
        return pc.binary_join(
            pa.ListArray.from_arrays(np.r_[0, ends].astype(np.int32), tokens), " "
        )


def write_reviews(path, share):
    rng = np.random.default_rng(0)
    n_rows, n_users, n_items = (round(share * n) for n in (REVIEWS, USERS, ITEMS))
    users, items = owners(n_rows, n_users, rng), np.sort(owners(n_rows, n_items, rng))
    biases = rng.normal(0, 0.5, n_users)[users] + rng.normal(0, 0.5, n_items)[items]
    stars = np.clip(np.rint(4.3 + biases + rng.normal(0, 1, n_rows)), 1, 5).astype(int)
    writer = TextWriter(rng)
    with xopen(path, "wb", compresslevel=1, threads=0) as out:
        for start in range(0, n_rows, CHUNK):
            rows = slice(start, start + CHUNK)
            texts = writer.texts(len(users[rows]), WORDS_A_REVIEW)
            numbers = (
                users[rows] + 10**12,
                items[rows] + 10**8,
                stars[rows],
                items[rows] + 14 * 10**8,
            )
            user, item, rating, time = (pa.array(x).cast(pa.string()) for x in numbers)
            lines = pc.binary_join_element_wise(
                '{"reviewerID": "A', user, '", "asin": "B', item, '", "helpful": [0, 0], ',
                '"reviewText": "', pc.ascii_capitalize(texts), '.", "overall": ', rating,
                '.0, "summary": "Generated", "unixReviewTime": ', time, "}\n", "",
            )  # fmt: skip
            out.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
