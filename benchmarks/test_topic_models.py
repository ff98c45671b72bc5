"""TopicMF and JMARS

tomotopy's LDA samples the same tokens as JMARS, with one topic for each of the 19 states that a
token can have in JMARS with five aspects.
"""

import numpy as np
import pytest
from helpers import training_of
from jmars_workload import jmars_sampler
from real_data import real_path
from workloads import THREADS, mse_on, peak_gigabytes, real_split

import fastrev as fr
from fastrev._utils.threads import ThreadPool

SWEEPS = 10
STATES = 19
SAMPLING = f"JMARS, {SWEEPS} Gibbs sweeps, {STATES} states, 8,000 words, imdb_5_core"


@pytest.mark.parametrize("threads", [THREADS, 1])
@pytest.mark.parametrize("kind", [fr.TopicMF, fr.JMARS])
def test_whole_fit(race, kind, threads):
    train, _, test = real_split("imdb_5_core")
    work = f"{kind.__name__}, whole fit, defaults, imdb_5_core"
    who = "fastrev" if threads == THREADS else "fastrev, one thread"
    race(work, who, lambda: kind(n_threads=threads).fit(train), mse_on(test), rounds=3)


@pytest.mark.parametrize("beside", ["TopicMF", "JMARS"])
def test_hft_for_scale(race, beside):
    train, _, test = real_split("imdb_5_core")
    work = f"{beside}, whole fit, defaults, imdb_5_core"
    race(work, "fastrev's HFT", lambda: fr.HFT(n_threads=THREADS).fit(train), mse_on(test))


@pytest.mark.parametrize("model", ["TopicMF", "JMARS"])
def test_peak_memory(report, model):
    peak = peak_gigabytes(
        f"train = fr.read({str(real_path('imdb'))!r}).k_core(5).split()[0]\n"
        f"fr.{model}(n_threads={THREADS}).fit(train)"
    )
    report(f"Peak memory, read + split + {model} on the IMDb 5-core", f"{peak:.2f} GB")


def test_jmars_sweeps(race, report, benchmark):
    with ThreadPool(THREADS) as team:
        training = training_of(real_split("imdb_5_core")[0], team)
        _, spans = training.words(8000)
        states, parameters = jmars_sampler(training, spans, np.arange(8000) % 8 == 0)

        def sweeps():
            for seed in range(SWEEPS):
                states.sweep(parameters, seed, team)

        race(SAMPLING, "fastrev", sweeps, rounds=3)
    tokens_a_second = states.n_tokens * SWEEPS / benchmark.stats.stats.median
    report("JMARS, tokens a second", f"{tokens_a_second:,.0f}")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # that threads make it unrepeatable
def test_tomotopy_sweeps(race, report, benchmark):
    tomotopy = pytest.importorskip("tomotopy")
    train = real_split("imdb_5_core")[0]
    vocabulary, _ = training_of(train, None).words(8000)
    known = set(vocabulary.words)
    model = tomotopy.LDAModel(k=STATES)
    for text in train.texts:
        model.add_doc([word for word in fr.tokenize(text) if word in known])
    model.optim_interval = 0
    model.train(0, workers=THREADS)
    race(SAMPLING, "tomotopy's LDA", lambda: model.train(SWEEPS, workers=THREADS), rounds=3)
    report(
        "tomotopy, tokens a second",
        f"{model.num_words * SWEEPS / benchmark.stats.stats.median:,.0f}",
    )
