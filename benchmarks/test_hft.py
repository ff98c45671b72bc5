"""HFT

fastrev's time includes tokenising, and the time of McAuley's program includes reading its words.
`FASTREV_HFT_BINARY` names that program, built with `-O3 -fopenmp`. It gets the best of three
penalties on validation rows, and the others run at their defaults. "20x20" is 20 rounds of 20
L-BFGS steps.
"""

import os
import re
import subprocess

import pytest
from workloads import THREADS, cornac_mse_on, cornac_rows, mse_on, real_split, tokenised_afresh

import fastrev as fr

SETS = ["musical_instruments", "imdb_5_core", "beer"]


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


@pytest.mark.parametrize("name", SETS)
def test_mcauley(race, name, tmp_path):
    binary = os.environ.get("FASTREV_HFT_BINARY")
    if not binary:
        pytest.skip("FASTREV_HFT_BINARY does not name McAuley's program")
    parts = real_split(name)
    # The program takes ratings up to 5 and ids without spaces, and marks test rows with 1.
    shrink = max(1, parts[0].ratings.max() / 5)
    votes = tmp_path / "votes"
    with votes.open("w", encoding="utf-8") as out:
        for mark, part in zip((0, 2, 1), parts, strict=True):
            users, items = part.user_column.codes, part.item_column.codes
            for user, item, rating, text in zip(
                users, items, part.ratings, part.texts, strict=True
            ):
                words = fr.tokenize(text) if mark == 0 else []
                print(user, item, rating / shrink, 0, mark, len(words), *words, file=out)

    def fit(l2):
        environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
        command = [os.path.abspath(binary), votes, str(l2), "0.1", "8", "model", "predictions"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    def errors(log):
        """On validation and test rows, at the round that validation rows choose."""
        rounds = re.findall(r"\(train/valid/test\) = [\d.]+/([\d.]+)/([\d.]+)", log)
        return min((float(valid), float(test)) for valid, test in rounds)

    best = min([0, 1, 10], key=lambda l2: errors(fit(l2)))
    race(
        work(name),
        "McAuley's C++",
        lambda: fit(best),
        lambda log: errors(log)[1] * shrink**2,
        rounds=3 if name == SETS[0] else 1,
    )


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
