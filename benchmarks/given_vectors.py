"""Prints the table of docs/vectors.md: what all-MiniLM-L6-v2 adds to Blend and to Ranker.

FASTREV_DATA=FOLDER PYTHONPATH=tests python benchmarks/given_vectors.py
"""

import dataclasses

import numpy as np
from helpers import mse
from real_data import real_set
from scipy import stats

import fastrev as fr

N_SPLITS = 5
MOST_WORDS = 70


def short_imdb():
    """A dense core with the start of each review, which takes minutes to embed and not an hour."""
    frame = real_set("imdb").k_core(17).to_frame()
    frame["text"] = [" ".join(text.split()[:MOST_WORDS]) for text in frame["text"]]
    return fr.read(frame)


def without_text(train):
    return dataclasses.replace(train, text_column=None, original_digests=train.twin_keys())


INPUTS = {
    "Neither": lambda train: without_text(train).with_vectors(None),
    "Vectors": without_text,
    "Text": lambda train: train.with_vectors(None),
    "Both": lambda train: train,
    "Text, shuffled vectors": lambda train: train.with_vectors(train.shuffle_texts().vectors),
}


def blend_mse(train, test):
    return mse(fr.Blend(ranker=False).fit(train), test)


def ranker_ndcg(train, test):
    model = fr.Ranker().fit(train)
    return fr.evaluate(model, test, metrics=["ndcg@10"], unknown="ignore")["ndcg@10"]


def print_rows(name, reviews):
    splits = [reviews.split(seed) for seed in range(N_SPLITS)]
    for label, score in ("Blend's MSE", blend_mse), ("Ranker's NDCG@10", ranker_ndcg):
        scores = {
            column: np.array([score(change(train), test) for train, _, test in splits])
            for column, change in INPUTS.items()
        }
        means = " | ".join(f"{each.mean():.4f}" for each in scores.values())
        differences = scores["Both"] - scores["Text"]
        change = f"{differences.mean():+.4f} ± {stats.sem(differences):.4f}"
        print(f"| {name} | {label} | {means} | {change} |", flush=True)


if __name__ == "__main__":
    print(f"| Data | Measure | {' | '.join(INPUTS)} | Both less text |")
    sets = {"Musical Instruments": real_set("musical_instruments"), "IMDb 17-core": short_imdb()}
    for name, reviews in sets.items():
        print_rows(name, fr.embed(reviews, "all-MiniLM-L6-v2"))
