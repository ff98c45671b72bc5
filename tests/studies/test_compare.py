import json

import numpy as np
import pytest
from helpers import mse, rebuilt, run_command, run_python
from real_data import real_path
from scipy import stats

import fastrev as fr
from fastrev.evaluation.paired import paired_difference


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews(1500, 80, 60)


def test_metrics_count_every_row_and_record_their_source(small):
    train, _, test = small
    test = rebuilt(test, users=["new", *test.users[1:]])
    model = fr.MF(n_factors=4).fit(train)
    metrics, misses = fr.evaluate(model, test), model.predict(test) - test.ratings
    assert (metrics.mse, metrics.mae) == (np.mean(misses**2), np.mean(np.abs(misses)))
    assert metrics.rmse**2 == pytest.approx(metrics.mse)
    assert (metrics.n_rows, metrics.n_unknown_users, metrics.n_unknown_items) == (len(test), 1, 0)
    assert (metrics.fingerprint, metrics.settings["n_factors"]) == (test.fingerprint, 4)


def test_the_interval_is_students_when_splits_share_nothing_and_wider_otherwise():
    differences = [0.1, 0.3, -0.05, 0.2]
    plain = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_difference(differences, 0)[1:] == pytest.approx(plain)
    mean, _, high = paired_difference(differences, 0.25)
    assert high - mean == pytest.approx((plain.high - mean) * 2**0.5)
    assert paired_difference([0.1], 0.1) == (0.1, None, None)


def test_every_figure_can_be_reproduced_by_hand(reviews):
    result = fr.compare(reviews, [fr.MF(n_factors=4)], seeds=[3, 8])
    errors = []
    for seed in 3, 8:
        train, validation, test = reviews.split(seed)
        models = fr.Bias(random_state=seed), fr.MF(n_factors=4, random_state=seed)
        errors.append([mse(model.fit(train, validation=validation), test) for model in models])
    bias, mf = np.mean(errors, axis=0)
    assert (result["bias"].mse, result["mf"].mse) == pytest.approx((bias, mf))
    assert result["mf"].mse_vs_bias.mean == pytest.approx(mf - bias)
    record = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (record["seeds"], record["version"]) == ([3, 8], fr.__version__)
    assert record["data"]["fingerprint"] == reviews.fingerprint
    assert record["models"]["mf"]["settings"]["n_factors"] == 4
    assert record["protocol"]["group_twins"] is True


def test_the_default_models_suit_the_data(reviews):
    assert list(fr.compare(rebuilt(reviews, texts=None), seeds=1).models) == ["bias", "mf"]


def test_reviews_with_vectors_get_a_model_that_reads_them(reviews):
    with_vectors = rebuilt(reviews, texts=None).with_vectors(reviews.ratings[:, None] * [1, 2])
    assert list(fr.compare(with_vectors, seeds=1).models) == ["bias", "mf", "blend"]


def test_the_command_prints_a_table_and_shows_progress():
    done = run_command("compare", "--synthetic", "--seeds", 2, "--models", "MF, hft")
    assert "synthetic reviews" in done.stdout
    assert [line.split()[0] for line in done.stdout.split("\n\n")[1].splitlines()][1:] == [
        "bias",
        "mf",
        "hft",
    ]
    assert "Fit 6 of 6" in done.stderr


@pytest.mark.parametrize(
    ("last_rating", "arguments", "cause"),
    [
        ("nan", [], "not finite"),
        (4, ["--models", "hft"], "needs review text"),
        (4, ["--models", "svd"], "no model 'svd'"),
        (4, ["--seeds", 0], "seeds must be"),
        (4, ["--k-core", 9], "9-core"),
        (4, ["--rating", "[bold]"], "no column '[bold]'"),
    ],
)
def test_the_command_names_the_cause_without_a_traceback(tmp_path, last_rating, arguments, cause):
    # This control character steers a terminal as Escape does, and Windows allows it in a name.
    path = tmp_path / "odd\x9b31m.csv"
    path.write_text(f"user,item,rating\na,x,1\nb,x,2\nc,y,{last_rating}\n")
    done = run_command("compare", path, *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "\x9b" not in done.stderr


def test_importing_loads_nothing_heavy():
    loaded = run_python("import sys, fastrev; print(*sys.modules)").split()
    assert not {"torch", "numba", "scipy", "pyarrow", "pandas", "rich", "gensim"} & set(loaded)


def test_the_main_job_on_real_reviews():
    path = real_path("musical_instruments")
    done = run_command("compare", path, "--models", "bias,mf,hft,cmle", "--seeds", 2, "--json")
    models = json.loads(done.stdout)["models"]
    assert list(models) == ["bias", "mf", "hft", "cmle"]
    assert all(
        0.6 < m["mse"] < 0.85 and m["mae"] < 0.7 and m["fit_seconds"] > 0 for m in models.values()
    )
