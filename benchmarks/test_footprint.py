"""Whole jobs

Each job runs in a fresh process. `FASTREV_RELEASE` names a Python that has release 0.1.0.
"""

import subprocess
import sys

import pytest
from real_data import real_path
from workloads import THREADS, peak_gigabytes, python_of


@pytest.mark.parametrize("model", ["HFT", "CMLE"])
def test_peak_memory_on_the_whole_imdb_sample(report, model):
    peak = peak_gigabytes(
        f"train, validation, test = fr.read({str(real_path('imdb'))!r}).split()\n"
        f"fr.{model}(n_threads={THREADS}).fit(train, validation=validation).predict(test)"
    )
    report(f"Peak memory, read + split + {model} on the whole IMDb sample", f"{peak:.2f} GB")


def test_import(race):
    command = [sys.executable, "-c", "import fastrev"]
    race("Start Python and import fastrev", "fastrev", lambda: subprocess.check_call(command))


def test_main_job(race):
    command = [sys.executable, "-m", "fastrev", "compare", real_path("musical_instruments")]
    work = "fastrev compare, four models, five seeds, musical_instruments"
    race(work, "fastrev", lambda: subprocess.check_output([*command, "--quiet"]), rounds=3)


def test_first_result(race):
    code = "import fastrev as fr; r = fr.synthetic_reviews(1000); fr.HFT().fit(r).predict(r)"
    work = "Start Python, generate 1,000 reviews, fit HFT and predict"
    race(work, "fastrev", lambda: subprocess.check_call([sys.executable, "-c", code]))


@pytest.mark.slow
@pytest.mark.parametrize("who", ["fastrev", "fastrev 0.1.0"])
def test_reproducing_the_first_paper(race, report, who, tmp_path):
    pytest.importorskip("torch")
    command = [python_of(who), "-m", "fastrev", "reproduce", "sachdeva2020", "--seeds", "1"]
    command += [real_path("musical_instruments"), "--out", tmp_path, "--quiet", "--json"]
    work = "fastrev reproduce sachdeva2020, ten models, one split, musical_instruments"
    race(work, who, lambda: subprocess.check_output(command), rounds=1)
    report(f"Fits in that reproduction by {who}", len(list(tmp_path.glob("trials/*.json"))))
