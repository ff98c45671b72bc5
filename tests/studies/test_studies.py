import csv
import inspect
import json
import shutil
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import rebuilt, run_command
from real_data import real_set
from scipy import stats

import fastrev as fr
from fastrev.evaluation.ranking import hit_rate
from fastrev.studies.engine.runner import TrialRunner
from fastrev.studies.engine.splits import SplitSpec, twins_in_training
from fastrev.studies.papers import published

QUICK = {"hft": fr.HFT(epochs=2), "cmle": fr.CMLE(epochs=2)}


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews(1500, 130, 60, words_per_review=12)


@pytest.fixture
def fits(monkeypatch):
    seen, run = [], TrialRunner.run
    monkeypatch.setattr(TrialRunner, "run", lambda *a: seen.append(a[1]) or run(*a))
    return seen


def results(report):
    return [[list(row) for row in table["rows"]] for table in report["tables"]]


def test_sachdevas_tables_equal_fits_made_by_hand(reviews, fits):
    report = fr.reproduce("sachdeva2020", reviews, models=QUICK, seeds=2, workers=1)
    names = [table.name.split("-0-core")[0].split("-5-core")[0] for table in report.tables]
    assert names[0] == "verdict"
    assert {"sachdeva-table", "k-core", "coldness", "masking", "hit-rate"} < set(names)
    assert len({trial.key for trial in fits}) == len(fits)
    errors, gains = [], []
    for seed in 0, 1:
        train, validation, test = reviews.k_core(5).split(seed, group_twins=False)
        models = fr.Bias(clip=False), fr.HFT(epochs=2, clip=False, random_state=seed)
        bias, hft = (
            (m.fit(train, validation=validation).predict(test) - test.ratings) ** 2 for m in models
        )
        counts = pd.Series(train.items).value_counts()[test.items].to_numpy()
        errors.append(hft.mean())
        gains.extend((bias - hft)[(counts >= 16) & (counts < 32)])
    assert report["sachdeva-table-5-core"].to_frame().set_index("Model")["Test MSE"][
        "hft"
    ] == pytest.approx(np.mean(errors))
    assert next(
        row[1] for row in report["coldness-5-core"].rows if row[0] == "16-31"
    ) == pytest.approx(np.mean(gains), abs=1e-6)
    masked = report["masking"].to_columns()
    assert (len(set(masked["bias"])), len(set(masked["cmle"]))) == (1, 5)


def test_zhangs_tables_and_t_test(reviews):
    pytest.importorskip("gensim")
    report = fr.reproduce(
        "zhang2016",
        reviews,
        models={"mf": fr.MF(), "cmle": fr.CMLE(epochs=5)},
        seeds=3,
        workers=1,
        min_training_rows=5,
    )
    by_model = {
        name: [
            run["outcome"]["mse"]
            for run in report.runs
            if run["model"] == name and run["design"]["min_words"]
        ]
        for name in ("mf", "cmle")
    }
    row = report["zhang-table"].rows[1]
    assert row[-1] == pytest.approx(stats.ttest_rel(*by_model.values()).pvalue)
    assert report["alpha"].rows[2][1] == report["zhang-table"].rows[2][1]
    assert [len(report[f"ablation-{name}"].rows) for name in ("review-vectors", "projection")] == [
        4,
        2,
    ]


def test_a_split_spec_drops_cold_ids_and_blanks_texts(reviews):
    train, *held_out = SplitSpec(fractions=(0.7, 0.1, 0.2), min_training_rows=7).apply(reviews)
    assert pd.Series(train.users).value_counts().min() == 7
    assert all(set(part.users) <= set(train.users) for part in held_out)
    whole, half = SplitSpec().apply(reviews), SplitSpec(masked=0.5).apply(reviews)
    assert np.mean(half[0].texts == "") == 0.5
    np.testing.assert_array_equal(half[0].ratings, whole[0].ratings)
    assert half[2].fingerprint == whole[2].fingerprint


def test_a_plain_split_shows_its_twins():
    beauty = real_set("all_beauty")
    plain, grouped = (SplitSpec(group_twins=x).apply(beauty) for x in (False, True))
    assert twins_in_training(*plain[::2]) > 0.8 * len(plain[2])
    assert twins_in_training(*grouped[::2]) == 0
    assert "%) have a twin" in str(
        fr.study("sachdeva-table", beauty, models="mf", seeds=1, workers=1)
    )


def test_published_figures_stand_beside_ours_and_text_models_are_not_run():
    table = fr.study(
        "sachdeva-table", real_set("instant_video"), models="hft", seeds=1, workers=1
    ).tables[0]
    assert [(row[0], row[-1]) for row in table.rows] == [("bias", 0.9113), ("hft", 0.9019)]
    assert table.rows[1][1] == "not run"
    assert published.sachdeva_figures(real_set("toys"), 5).data_set == "Toys"
    assert published.sachdeva_figures(real_set("musical_instruments"), 5) is None


def test_hit_rate_counts_users_and_splits_ties():
    users, ratings = np.repeat(np.int32([0, 1, 2, 3]), 6), np.tile([1.0, 2, 5, 3, 4, 4], 4)
    ratings[18] = 5  # the last user is left with four lower ratings
    scores = np.r_[ratings[:6], -ratings[:6], np.zeros(6), ratings[:6]]
    assert hit_rate(users, ratings, scores, 5, 0) == (pytest.approx((1 + 0 + 1 / 6) / 3), 3)


def test_useful_text_gets_the_verdict_helps():
    table = fr.study("text", fr.synthetic_reviews(), models="hft", workers=1)["verdict"]
    assert table.rows[0][:2] == ["hft", "helps"]
    assert table.summary == "Text helps 1 of 1 model: HFT."


def test_useless_text_is_called_helpful_no_more_often_than_the_level_allows():
    models = {
        f"cmle {alpha}": fr.CMLE(alpha=alpha, epochs=3, n_factors=8, n_threads=1)
        for alpha in (1, 3)
    }
    verdicts = []
    for seed in range(60):
        useless = fr.synthetic_reviews(400, 30, 30, words_per_review=8, seed=seed).shuffle_texts(99)
        rows = fr.study("text", useless, models=models, workers=1)["verdict"].rows
        assert all(row[4] for row in rows)
        verdicts.append(any(row[1] == "helps" for row in rows))
    assert sum(verdicts) <= stats.binom.ppf(0.95, 60, 0.025)


def test_stored_trials_are_reused_only_for_the_same_data_and_settings(reviews, tmp_path, fits):
    def n_fits(data, model):
        fits.clear()
        fr.study("sachdeva-table", data.k_core(5), models=[model], seeds=1, workers=1, out=tmp_path)
        return len(fits)

    assert [
        n_fits(reviews, fr.MF()),
        n_fits(reviews, fr.MF(n_threads=1)),
        n_fits(reviews, fr.MF(l2=0.3)),
    ] == [2, 0, 1]
    for path in (tmp_path / "trials").iterdir():
        path.write_text("{")
    assert (
        n_fits(reviews, fr.MF())
        == n_fits(rebuilt(reviews, texts=reviews.texts[::-1]), fr.MF())
        == 2
    )


def test_a_diverged_trial_is_shown_and_the_rest_go_on(reviews):
    report = fr.study(
        "hit-rate",
        reviews,
        models={"wild": fr.MF(learning_rate=99, l2=0), "mf": "mf"},
        seeds=1,
        workers=1,
    )
    assert [isinstance(row[1], float) or row[1] for row in report.tables[0].rows] == [
        True,
        "failed",
        True,
    ]
    assert "MF diverged" in str(report)


def test_a_killed_study_leaves_no_worker_and_resumes_to_the_same_result(reviews, tmp_path):
    pd.DataFrame(
        {
            "user": reviews.users,
            "item": reviews.items,
            "rating": reviews.ratings,
            "text": reviews.texts,
        }
    ).to_csv(tmp_path / "r.csv")
    arguments = [
        "study",
        "text",
        "r.csv",
        "--models",
        "cmle",
        "--seeds",
        "2",
        "--tune",
        "7",
        "--json",
    ]
    command = [sys.executable, "-m", "fastrev", *arguments, "--workers", "2"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while (
            len(list(tmp_path.glob("fastrev-results/trials/*.json"))) < 5 and process.poll() is None
        ):
            time.sleep(0.005)
        # On Windows a virtual environment's python.exe is a launcher, whose child is the study.
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(workers) >= 2
    deadline = time.monotonic() + 20
    while alive := [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]:
        assert time.monotonic() < deadline, alive
        time.sleep(0.2)
    resumed = run_command(*arguments, "--workers", 2, cwd=tmp_path)
    fresh = run_command(*arguments, "--workers", 1, "--out", "fresh", cwd=tmp_path)
    assert "Reusing" in resumed.stderr
    assert "left)" in fresh.stderr
    assert results(json.loads(resumed.stdout)) == results(json.loads(fresh.stdout))


def test_names_stay_text_in_every_format(reviews, tmp_path):
    name = "=1+1 <script>alert(1)</script> $\\frac{ 50% _x} \\input{x} \x1b[2J"
    report = fr.study(
        "text,masking",
        {name: reviews},
        models={name: QUICK["hft"]},
        seeds=2,
        workers=1,
        out=tmp_path,
    )
    assert "\x1b" not in str(report)
    tags, parser, page = [], HTMLParser(), (tmp_path / "report.html").read_text("utf-8")
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes).get("src", "data:"))
    )
    parser.feed(page)
    assert all(tag != "script" and source.startswith("data:") for tag, source in tags)
    sections = [
        page.index(f"<h2>{x}") for x in ("Verdict", "Tables", "Figures", "Protocol", "Settings")
    ]
    assert sections == sorted(sections)
    with (tmp_path / "tables/verdict.csv").open(encoding="utf-8") as file:
        assert [cell[:2] for cell in list(csv.reader(file))[1][:2]] == ["'=", "'="]
    assert (tmp_path / "figures/masking.pdf").read_bytes().startswith(b"%PDF")
    assert json.loads((tmp_path / "results.json").read_text("utf-8"))["tables"][0]["data"] == name
    assert "\\input" not in (tmp_path / "tables/verdict.tex").read_text("utf-8")
    if shutil.which("pdflatex"):
        source = r"\documentclass{article}\usepackage{booktabs}"
        source += r"\begin{document}\input{tables/verdict}\end{document}"
        subprocess.run(["pdflatex", "-halt-on-error", source], cwd=tmp_path, check=True, input=b"")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tune": "all"}, "tune"),
        ({"workers": 0}, "workers"),
        ({"ray": "local"}, "HOST:PORT"),
        ({"models": "x"}, "no model"),
    ],
)
def test_bad_options_name_their_cause(reviews, options, cause):
    with pytest.raises(fr.SettingError, match=cause):
        fr.study("text", reviews, **options)


def test_study_and_reproduce_name_the_same_options_but_for_those_of_the_ranking_study():
    _, *of_study = inspect.signature(fr.study).parameters.values()
    _, *of_reproduce = inspect.signature(fr.reproduce).parameters.values()
    assert [x for x in of_study if x.name not in ("metrics", "min_rating")] == of_reproduce
    for option in of_study:
        assert f"{option.name} : " in fr.study.__doc__
    for option in of_reproduce:
        assert f"{option.name} : " in fr.reproduce.__doc__


def test_the_verdict_lists_the_topics_of_a_model_that_gives_its_ids_topics(reviews):
    models = [fr.HFT(epochs=2), fr.TopicMF(epochs=2), fr.JMARS(epochs=2)]
    report = fr.study("text", reviews, models=models, seeds=1, workers=1)
    assert [table.title for table in report.tables[1:]] == ["Topics of HFT on the first split"]


@pytest.mark.parametrize("package", ["studies", "evaluation", "cli"])
def test_no_model_is_imported(package):
    for path in (Path(fr.__file__).parent / package).rglob("*.py"):
        assert "fastrev.models" not in path.read_text("utf-8"), path
