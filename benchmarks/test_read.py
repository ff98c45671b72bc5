"""Reading

The ratings are generated, with a user for every 10 rows, an item for every 40, and log-normal
activity. String ids have the lengths of Amazon's. pandas reads a file with its default engine and
with Arrow's, and the faster of the two is shown. It then factorises both ids and drops repeated
pairs from the codes. For a frame it does only those last two steps, on a pandas frame of the same
rows. `predict` is MF's, with default settings, and includes the arithmetic. pandas only finds each
id in an index that it has used before.
"""

import functools
import gzip
import timeit

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from workloads import THREADS

import fastrev as fr

IDS = ["string", "integer"]
SUFFIXES = {"CSV": ".csv", "gzipped CSV": ".csv.gz", "Parquet": ".parquet"}

pytestmark = pytest.mark.parametrize(
    ("n_rows", "ids"),
    [(100_000, ids) for ids in IDS]
    + [pytest.param(5_000_000, ids, marks=pytest.mark.slow) for ids in IDS],
    scope="module",
)


@functools.lru_cache(maxsize=1)
def ratings(n_rows, ids):
    rng = np.random.default_rng(0)
    columns = {}
    for role, rows_each, digits in (("user", 10, 13), ("item", 40, 9)):
        activity = rng.lognormal(0, 1, n_rows // rows_each)
        codes = rng.choice(len(activity), n_rows, p=activity / activity.sum())
        if ids == "string":
            numbers = rng.choice(16**digits, len(activity), replace=False)
            codes = pa.array([f"A{number:0{digits}X}" for number in numbers]).take(codes)
        columns[role] = codes
    columns["rating"] = rng.integers(1, 6, n_rows).astype(float)
    return pa.table(columns)


def numbered_by_pandas(frame):
    users, _ = pd.factorize(frame["user"])
    items, _ = pd.factorize(frame["item"])
    rows = pd.DataFrame({"user": users, "item": items, "rating": frame["rating"]}, copy=False)
    return rows.drop_duplicates(["user", "item"], keep="last")


def race_in_turns(record, work, n_rows, ours, *theirs):
    """The contestants take turns, so that a slow spell of the machine falls on all alike."""
    runs = [ours, *theirs]
    results = [run() for run in runs]
    n_rounds = 15 if n_rows <= 100_000 else 3
    seconds = [[timeit.timeit(run, number=1) for run in runs] for _ in range(n_rounds)]
    our_seconds, *their_seconds = np.median(seconds, axis=0)
    record(work, "fastrev", our_seconds)
    record(work, "pandas", min(their_seconds))
    return results


@pytest.mark.parametrize("kind", SUFFIXES)
def test_files(record, tmp_path, n_rows, ids, kind):
    table = ratings(n_rows, ids)
    path = tmp_path / f"ratings{SUFFIXES[kind]}"
    if kind == "Parquet":
        table.to_pandas().to_parquet(path)
        readers = [pd.read_parquet]
    else:
        with gzip.open(path, "wb", 3) if "gzip" in kind else path.open("wb") as file:
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(quoting_style="none"))
        readers = [pd.read_csv, functools.partial(pd.read_csv, engine="pyarrow")]
    peers = [lambda read=read: numbered_by_pandas(read(path)) for read in readers]
    work = f"Read {kind}, {n_rows:,} rows, {ids} ids"
    results = race_in_turns(record, work, n_rows, lambda: fr.read(path), *peers)
    assert len(set(map(len, results))) == 1
    path.unlink()


@pytest.mark.parametrize("library", ["pandas", "Polars", "Arrow"])
def test_frames(record, n_rows, ids, library):
    table = ratings(n_rows, ids)
    in_pandas = table.to_pandas()
    frame = in_pandas if library == "pandas" else table
    if library == "Polars":
        frame = pytest.importorskip("polars").from_arrow(table)
    work = f"Read a frame of {library}, {n_rows:,} rows, {ids} ids"
    ours, theirs = race_in_turns(
        record, work, n_rows, lambda: fr.read(frame), lambda: numbered_by_pandas(in_pandas)
    )
    assert np.array_equal(ours.ratings, theirs["rating"])


def test_predict(record, n_rows, ids):
    frame = ratings(n_rows, ids).to_pandas()
    model = fr.MF(epochs=1, n_threads=THREADS).fit(fr.read(frame))
    pairs = frame[["user", "item"]]
    users = pd.Index(model.user_ids_).astype(pairs["user"].dtype)
    items = pd.Index(model.item_ids_).astype(pairs["item"].dtype)

    def look_up():
        return users.get_indexer(pairs["user"]), items.get_indexer(pairs["item"])

    work = f"Predict a frame of {n_rows:,} pairs, {ids} ids"
    _, rows = race_in_turns(record, work, n_rows, lambda: model.predict(pairs), look_up)
    assert np.array_equal(rows, model.locate(pairs))
