"""Prints the accuracy tables of docs/recommending.md.

FASTREV_DATA=FOLDER PYTHONPATH=tests python benchmarks/top_n_race.py race|ablation|update [SET ...]
"""

import argparse
import copy
import dataclasses
import time
from unittest import mock

import numpy as np
from real_data import real_set
from top_n_peers import BY_TIME, GRIDS, SEEDS, ndcg, parts_of, tuned, wanted_items

import fastrev as fr
from fastrev.models.ranking.ranker import weights
from fastrev.models.ranking.ranker.examples import Examples

SETS = {
    "musical_instruments": "Musical Instruments",
    "imdb_5_core": "IMDb 5-core",
    "beer": "Beer",
    "instant_video": "Instant Video",
    "toys": "Toys",
}


def on_test_rows(model, name, split):
    return ndcg(model, wanted_items(name, split, parts_of(name, split)[2]))


def ranker_ndcg(name, splits, change=lambda train: train, **settings):
    """One figure for each split."""
    fits = ((fr.Ranker(**settings).fit(change(parts_of(name, s)[0])), s) for s in splits)
    return np.array([on_test_rows(model, name, split) for model, split in fits])


def print_row(*cells):
    print("|", " | ".join(x if isinstance(x, str) else f"{x:.4f}" for x in cells), "|", flush=True)


def race(name):
    """Popular, ALS, EASE and Ranker, then Ranker's lead over the better of ALS and EASE."""
    for splits in [SEEDS] + [[BY_TIME]] * (real_set(name).times is not None):
        peers = {
            peer: np.array([tuned(peer, name, split)[1].test for split in splits]) for peer in GRIDS
        }
        ours = ranker_ndcg(name, splits)
        rival = max(peers["als"], peers["ease"], key=np.mean)
        leads = ours / rival - 1
        cells = [peers[peer].mean() for peer in ("popular", "als", "ease")]
        cells += [ours.mean(), f"{ours.mean() / rival.mean() - 1:+.1%}"]
        if splits is SEEDS:
            print_row(SETS[name], *cells, f"{leads.min():+.0%} to {leads.max():+.0%}")
        else:
            print_row(f"{SETS[name]}, by time", *cells, *ranker_ndcg(name, splits, future_weight=1))


def ablation(name):
    """Ranker on the same rows without text, with it shuffled, and so on."""
    reviews = real_set(name)

    def without(**columns):
        return lambda train: dataclasses.replace(train, **columns)

    def unrated(train):
        return dataclasses.replace(train, ratings=np.ones(len(train)), has_ratings=False)

    changes = [
        reviews.has_text and without(text_column=None),
        reviews.has_text and fr.Reviews.shuffle_texts,
        reviews.times is not None and without(time_column=None),
        unrated,
    ]
    cells = [ranker_ndcg(name, SEEDS, change).mean() if change else "" for change in changes]
    # With no examples, the network only passes on the first stage's score.
    with mock.patch.object(weights, "make_examples", return_value=Examples.with_room_for(0)):
        cells.append(ranker_ndcg(name, SEEDS).mean())
    print_row(SETS[name], *cells)


def timed(work, rows):
    started = time.process_time()
    return work(rows), time.process_time() - started


def update(name):
    """Fit on the first 80% of the rows by time, update with the next 10%, and test on the rest."""
    reviews = real_set(name)
    if reviews.times is None:
        return
    train, new, test = parts_of(name, BY_TIME)
    both = _joined(train, new)
    test = test[test.ratings >= (7 if name.startswith("imdb") else 4)]
    ease = fr.EASE(n_threads=1, **tuned("ease", name, BY_TIME)[0])
    rankers = [fr.Ranker(n_threads=1, random_state=seed) for seed in range(3)]
    for models in [fr.Popular()], [ease], rankers:
        figures = []
        for model in models:
            stale = copy.copy(model).fit(train)
            updated, update_seconds = timed(copy.copy(stale).update, new)
            refitted, fit_seconds = timed(copy.copy(model).fit, both)
            scores = [
                fr.evaluate(each, test, metrics=["ndcg@10"], unknown="ignore")["ndcg@10"]
                for each in (stale, updated, refitted)
            ]
            figures.append([*scores, update_seconds / fit_seconds])
        before, after, refit, share_of_time = np.mean(figures, axis=0)
        gain = f"{(after - before) / (refit - before):.0%}" if refit > before else ""
        print_row(
            SETS[name], type(model).__name__, before, after, refit, gain, f"{share_of_time:.0%}"
        )


def _joined(*parts):
    columns = ["users", "items", "ratings", "times"] + ["texts"] * parts[0].has_text
    return fr.Reviews.from_arrays(
        **{column: np.concatenate([getattr(part, column) for part in parts]) for column in columns}
    )


if __name__ == "__main__":
    tables = {"race": race, "ablation": ablation, "update": update}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("sets", nargs="*", default=SETS)
    arguments = parser.parse_args()
    for each in arguments.sets:
        tables[arguments.table](each)
