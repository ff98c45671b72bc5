"""HFT

fastrev's time includes tokenising, and the time of McAuley's program includes reading its words.
`FASTREV_HFT_BINARY` names that program, built with `-O3 -fopenmp`. It gets the best of three
penalties on validation rows, and the others run at their defaults. "20x20" is 20 rounds of 20
L-BFGS steps.

In the rows of `HFT.from_paper()`, both sides have reviews4rec's settings and ratings in stars.
The error then depends on the random first topics. fastrev's is the mean of five seeds, and the
program has one fixed seed.
"""

import os
import re
import subprocess
import time

import numpy as np
import pytest
from real_data import real_set
from workloads import THREADS, cornac_mse_on, cornac_rows, mse_on, real_split, tokenised_afresh

import fastrev as fr

SETS = ["musical_instruments", "imdb_5_core", "beer"]
RECIPE_SPLITS = [
    *((name, 0) for name in [*SETS, "subscription_boxes"]),
    ("musical_instruments", 1),
    ("musical_instruments", 2),
]
RECIPE_SEEDS = 5


def work(name):
    return f"HFT, whole fit, K=8, 5,000 words, 20x20, {name}"


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("threads", [THREADS, 1])
def test_fastrev(race, name, threads):
    train, validation, test = real_split(name)
    model = fr.HFT(
        n_factors=8,
        vocabulary_size=5000,
        epochs=20,
        lbfgs_iterations=20,
        patience=None,
        n_threads=threads,
    )
    race(
        work(name),
        "fastrev" if threads == THREADS else "fastrev, one thread",
        lambda: model.fit(tokenised_afresh(train), validation=validation),
        mse_on(test),
    )


class Program:
    """McAuley's program on one split. It is given the ratings times `stretch`, plus `shift`."""

    def __init__(self, parts, folder, stretch, shift=0):
        self.binary = os.environ.get("FASTREV_HFT_BINARY")
        if not self.binary:
            pytest.skip("FASTREV_HFT_BINARY does not name McAuley's program")
        self.folder = folder
        self.stretch = stretch
        # It takes ratings up to 5 and ids without spaces, and marks test rows with 1.
        with (folder / "votes").open("w", encoding="utf-8") as out:
            for mark, part in zip((0, 2, 1), parts, strict=True):
                users, items = part.user_column.codes, part.item_column.codes
                ratings = part.ratings * stretch + shift
                for user, item, rating, text in zip(users, items, ratings, part.texts, strict=True):
                    words = fr.tokenize(text) if mark == 0 else []
                    print(user, item, rating, 0, mark, len(words), *words, file=out)

    def fit(self, l2, n_factors):
        environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
        settings = [str(l2), "0.1", str(n_factors)]
        command = [os.path.abspath(self.binary), "votes", *settings, "model", "predictions"]
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True)

    def errors(self, log):
        """On validation and test rows, at the round that validation rows choose."""
        rounds = re.findall(r"Error \(train/valid/test\) = [\d.]+/([\d.]+)/([\d.]+)", log)
        return min([float(error) / self.stretch**2 for error in errors] for errors in rounds)


@pytest.mark.parametrize("name", SETS)
def test_mcauley(race, name, tmp_path):
    parts = real_split(name)
    program = Program(parts, tmp_path, stretch=min(1, 5 / parts[0].ratings.max()))
    best = min([0, 1, 10], key=lambda l2: program.errors(program.fit(l2, n_factors=8)))
    race(
        work(name),
        "McAuley's C++",
        lambda: program.fit(best, n_factors=8),
        lambda log: program.errors(log)[1],
        rounds=3 if name == SETS[0] else 1,
    )


@pytest.mark.parametrize(("name", "split"), RECIPE_SPLITS)
def test_the_recipe_reaches_the_programs_error(race, record, report, name, split, tmp_path):
    train, validation, test = parts = real_set(name).split(seed=split)
    in_stars = (4 / 9, 5 / 9) if name == "imdb_5_core" else (1, 0)
    program = Program(parts, tmp_path, *in_stars)
    job = f"HFT.from_paper(), K=10, no penalty, 20x20, {name}, split {split}"
    log = race(
        job,
        "McAuley's C++",
        lambda: program.fit(l2=0, n_factors=10),
        lambda log: program.errors(log)[1],
        rounds=1,
    )

    seconds = []
    errors = []
    for seed in range(RECIPE_SEEDS):
        model = fr.HFT.from_paper(n_threads=THREADS, random_state=seed)
        started = time.perf_counter()
        model.fit(tokenised_afresh(train), validation=validation)
        seconds.append(time.perf_counter() - started)
        errors.append(mse_on(test)(model))
    record(job, "fastrev", np.median(seconds), np.mean(errors))
    gaps = np.array(errors) / program.errors(log)[1] - 1
    report(
        f"The recipe's MSE against the program's, {name}, split {split}",
        f"{gaps.mean():+.1%} (seeds from {gaps.min():+.1%} to {gaps.max():+.1%})",
    )
    assert abs(gaps.mean()) < 0.03


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # its sampler overflows
def test_cornac(race):
    cornac = pytest.importorskip("cornac")
    train, _, test = real_split(SETS[0])
    rows = cornac_rows(train)
    documents = {item: [] for item in rows.iid_map}
    for item, text in zip(train.items, train.texts, strict=True):
        documents[item].append(text)
    corpus = [" ".join(texts) for texts in documents.values()]
    modality = cornac.data.TextModality(corpus=corpus, ids=list(documents), max_vocab=5000)
    rows.add_modalities(item_text=modality.build(id_map=rows.iid_map))
    model = cornac.models.HFT(k=8, max_iter=20, grad_iter=20, vocab_size=5000, verbose=False)
    race(work(SETS[0]), "Cornac", lambda: model.fit(rows), cornac_mse_on(test), rounds=1)
