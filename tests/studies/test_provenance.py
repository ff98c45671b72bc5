"""Every figure of every study equals that of fits made by hand, with the same rows and settings."""

import csv
import dataclasses
import functools
import inspect

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau, t

import fastrev as fr
from fastrev._utils.display import spelled
from fastrev.evaluation.paired import paired_t_test
from fastrev.evaluation.ranking import hit_rate
from fastrev.studies.engine.runner import TrialRunner
from fastrev.studies.papers.catalogue import STUDIES

SEEDS = 0, 1


class WordCounter(fr.FactorModel):
    """Reads the raw text without saying so."""

    def _train(self, training):
        weights = fr.Factors.zeros(training.sizes, 0)
        pleased = ["great" in text for text in training.reviews.texts]
        weights.biases(1)[:] = np.bincount(training.ids[1], pleased) / 10
        yield 1.0, weights


# The settings that the studies vary are already changed, and no label is its model's name.
MODELS = {
    "bias": fr.Bias(item_l2=4),
    "stack": fr.Blend(n_factors=8, n_folds=2),
    "mine": fr.CMLE(epochs=2, n_factors=6, alpha=0.7, variant="random_w"),
    "words": WordCounter(),
}


@functools.cache
def data():
    """It has twins, short reviews, and ids outside its 5-core."""
    frame = fr.synthetic_reviews(900, 40, 110, words_per_review=6).to_frame()
    return fr.read(pd.concat([frame, frame[:60].assign(item=frame["item"][:60] + " in red")]))


def fit(model, seed, parts, **settings):
    train, validation, test = parts
    model = dataclasses.replace(model, random_state=seed, **settings)
    predictions = model.fit(train, validation=validation).predict(test, unknown="ignore")
    return predictions, predictions - test.ratings


def errors(model, splits, **settings):
    misses = [fit(model, seed, parts, **settings)[1] for seed, parts in enumerate(splits)]
    return np.array([np.mean(x**2) for x in misses]), np.mean([np.abs(x).mean() for x in misses])


def squares(model, splits, **settings):
    """Each test row's squared error, by its split and its user."""
    by_seed = {
        seed: pd.Series(fit(model, seed, parts, **settings)[1] ** 2, parts[2].users)
        for seed, parts in enumerate(splits)
    }
    return pd.concat(by_seed)


def by_split(values):
    return values.groupby(level=0).mean()


def interval(ours, theirs, test_to_train, level=0.95):
    """The wider of Nadeau and Bengio's interval and that of a jackknife over users."""
    gaps = ours - theirs.to_numpy()
    means = by_split(gaps)
    n_splits, quantile = len(means), (1 + level) / 2
    of_splits = t.ppf(quantile, n_splits - 1) * np.sqrt(
        (1 / n_splits + test_to_train) * means.var()
    )
    users = gaps.index.get_level_values(1)
    shifts = np.array([by_split(gaps[users != x]).mean() for x in users.unique()]) - means.mean()
    variance = (len(shifts) - 1) * np.mean(shifts**2)
    freedom = np.sum(shifts**2) ** 2 / np.sum(shifts**4) if variance else 2
    of_users = t.ppf(quantile, np.clip(freedom, 2, len(shifts) - 1)) * np.sqrt(variance)
    margin = max(of_splits, of_users)
    return means.mean(), means.mean() - margin, means.mean() + margin


def plain(k, seeds=SEEDS):
    return [data().k_core(k).split(seed, group_twins=False) for seed in seeds]


def verdict():
    splits = [data().split(seed) for seed in SEEDS]
    shuffled = [(train.shuffle_texts(seed), *rest) for seed, (train, *rest) in enumerate(splits)]
    bias, rows = errors(MODELS["bias"], splits)[0].mean(), []
    for name in "stack", "mine":
        real, control = (squares(MODELS[name], x) for x in (splits, shuffled))
        mse, control_mse = by_split(real).mean(), by_split(control).mean()
        effect = interval(real, control, 1 / 8, 0.975)
        rows.append([mse, control_mse, *effect, 100 * (mse / bias - 1)])
    yield "verdict", rows


def ranking():
    """Blend is fitted whole, and asked for its order by rating."""
    measured = []
    by_user = []
    for model in [fr.Popular(), *MODELS.values()]:
        values = []
        ndcg = {}
        for seed in SEEDS:
            train, validation, test = data().split(seed)
            fitted = dataclasses.replace(model, random_state=seed, clip=False)
            fitted.fit(train, validation=validation)
            if "by" in inspect.signature(fitted.recommend).parameters and fitted.predicts_ratings:
                fitted.recommend = functools.partial(fitted.recommend, by="rating")
            result = fr.evaluate(fitted, test, metrics="ndcg@10,recall@10", unknown="ignore")
            values.append([result.mse or np.nan, *result.values.values()])
            ndcg[seed] = pd.Series(result.by_user["ndcg@10"], result.by_user["user"])
        measured.append(values)
        by_user.append(pd.concat(ndcg))
    popular, *others = np.array(measured)
    means = np.mean(others, axis=1)
    yield "ranking-verdict", [[kendalltau(-means[:, 0], means[:, x]).statistic] for x in (1, 2)]
    gaps = [interval(x, by_user[0], 1 / 8) for x in by_user[1:]]
    rows = [[*mean, *gap] for mean, gap in zip(means, gaps, strict=True)]
    yield "ranking", [popular.mean(axis=0)[1:], *rows]


def sachdeva_table():
    for k in 0, 5:
        bias, *others = (squares(model, plain(k), clip=False) for model in MODELS.values())
        rows = [[by_split(x).mean(), *interval(x, bias, 1 / 8)] for x in others]
        yield f"sachdeva-table-{k}-core", [[by_split(bias).mean()], *rows]


def k_core(report):
    rows = np.array(
        [
            [errors(model, plain(k, [0]), clip=False)[0][0] for model in MODELS.values()]
            for k in report["k-core"].to_columns()["k"]
        ]
    )
    yield "k-core", rows
    yield "k-core-relative", 100 * (rows / rows[:, :1] - 1)


def coldness():
    for k in 0, 5:
        frames = []
        for seed, parts in enumerate(plain(k)):
            bias, *others = (fit(m, seed, parts, clip=False)[1] ** 2 for m in MODELS.values())
            counts = pd.Series(parts[0].items).value_counts().reindex(parts[2].items, fill_value=0)
            bands = [int(n).bit_length() for n in counts]
            frames.append(pd.DataFrame(np.transpose(bias - others), bands))
        yield f"coldness-{k}-core", pd.concat(frames).groupby(level=0).mean().to_numpy()


def masking():
    [(train, *rest)], rows = plain(5, [0]), []
    order = np.random.default_rng([0, 2]).permutation(len(train))
    for share in 0, 0.25, 0.5, 0.75, 0.95:
        blanked = train.with_texts(train.text_column.blanked(order[: round(share * len(train))]))
        assert np.mean(blanked.texts == "") == pytest.approx(share, abs=0.001)
        rows.append([errors(m, [(blanked, *rest)], clip=False)[0][0] for m in MODELS.values()])
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [1, 5, 5, 5]
    yield "masking", rows


def hit_rates():
    for k in 0, 5:
        rows = []
        for model in MODELS.values():
            found = []
            for seed, parts in enumerate(plain(k)):
                scores, test = fit(model, seed, parts, clip=False)[0], parts[2]
                found.append(hit_rate(test.user_column.codes, test.ratings, scores, 5, seed))
            rates, n_users = np.transpose(found)
            rate = [100 * np.average(rates, weights=n_users)] if n_users.any() else []
            rows.append([errors(model, plain(k), clip=False)[0].mean(), *rate])
        yield f"hit-rate-{k}-core", rows


def warm_splits():
    long_enough = data()[np.array([len(fr.tokenize(text)) >= 3 for text in data().texts])]
    for seed in SEEDS:
        train, *rest = long_enough.split(seed, fractions=(0.7, 0.1, 0.2), group_twins=False)
        train = train.k_core(3)
        yield (
            train,
            *(x[np.isin(x.users, train.users) & np.isin(x.items, train.items)] for x in rest),
        )


def zhang_rows(models, reference):
    base = squares(reference, warm_splits(), clip=False)
    for model in models:
        own = squares(model, warm_splits(), clip=False)
        gaps = (by_split(own) - by_split(base)).tolist()
        tests = [*interval(own, base, 2 / 7), paired_t_test(gaps)] if any(gaps) else []
        yield [by_split(own).mean(), by_split(own**0.5).mean(), *tests]


def cmle(**settings):
    return dataclasses.replace(MODELS["mine"], **settings)


def zhang_table():
    yield "zhang-table", list(zhang_rows(MODELS.values(), MODELS["mine"]))


def ablations():
    for name, variants in [
        ("review-vectors", ["random_d", "random_w", "lda", "full"]),
        ("projection", ["equivalence", "full"]),
    ]:
        models = [cmle(variant=variant) for variant in variants]
        yield f"ablation-{name}", list(zhang_rows(models, models[-1]))


def alpha():
    models = [cmle(alpha=x) for x in (0, 0.05, 0.1, 0.2, 0.3, 0.5, 1)]
    yield "alpha", list(zhang_rows(models, models[2]))


BY_HAND = {
    "text": verdict,
    "ranking": ranking,
    "sachdeva-table": sachdeva_table,
    "k-core": k_core,
    "coldness": coldness,
    "masking": masking,
    "hit-rate": hit_rates,
    "zhang-table": zhang_table,
    "ablations": ablations,
    "alpha": alpha,
}


def study(name, **options):
    return fr.study(name, data(), models=MODELS, seeds=SEEDS, min_training_rows=3, **options)


@pytest.mark.parametrize("name", STUDIES)
def test_every_figure_is_that_of_its_own_fits_and_has_a_unit(name, tmp_path):
    if name == "ablations":
        pytest.importorskip("gensim")
    report = study(name, workers=1, out=tmp_path)
    expected = dict(k_core(report) if name == "k-core" else BY_HAND[name]())
    assert [table.name for table in report.tables] == list(expected)
    # In a pipe, Windows prints with this encoding.
    assert str(report).encode("cp1252", "replace").decode("cp1252") == str(report)
    for table in report.tables:
        for row, by_hand in zip(table.rows, expected[table.name], strict=True):
            assert [x for x in row if isinstance(x, float)] == pytest.approx(list(by_hand))
        assert f"Unit: {table.unit}." in str(table)
        assert table.unit.replace("'", "&#x27;") in (tmp_path / "report.html").read_text("utf-8")
        assert table.unit in (tmp_path / f"tables/{table.name}.tex").read_text("utf-8")
        with (tmp_path / f"tables/{table.name}.csv").open(encoding="utf-8") as file:
            assert next(csv.DictReader(file))["Unit"] == table.unit
        if not table.name.startswith("hit-rate") and table.name != "ranking-verdict":
            assert (tmp_path / f"figures/{table.name}.png").read_bytes().startswith(b"\x89PNG")
            panels = getattr(table.plot, "panels", {"": table.plot}).values()
            drawn = {point.value for panel in panels for point in panel.points}
            assert drawn <= {cell for row in table.rows for cell in row}
    cells = report.to_frame().query("table == @table.name")
    assert list(cells["column"][: len(table.columns) - 1]) == list(table.columns[1:])
    assert cells["value"].iloc[0] == table.rows[0][1]


def test_workers_get_the_same_rows_and_text_as_this_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrialRunner, "run", None)  # so that no trial can run here
        apart = study("masking", workers=2)
    assert apart["masking"].rows == study("masking", workers=1)["masking"].rows


def test_a_table_names_the_core_that_it_was_measured_on():
    report = fr.study("sachdeva-table,masking", data(), models="mf", seeds=1, k_core=6, workers=1)
    assert all(table.title.endswith(" 6-core") for table in report.tables)


def test_a_percentage_of_nothing_is_no_number():
    constant = fr.Reviews.from_arrays(data().users, data().items, [5] * len(data()))
    rows = fr.study("k-core", constant, models="mf", workers=1)["k-core-relative"].rows
    assert {cell for row in rows for cell in row[1:]} == {"undefined"}


def test_only_a_bias_can_stand_as_the_baseline():
    with pytest.raises(fr.SettingError, match="baseline"):
        fr.compare(data(), {"bias": fr.MF()})


def test_a_study_that_cannot_be_run_is_refused_once_before_any_fit(monkeypatch, tmp_path):
    pytest.importorskip("gensim")
    monkeypatch.setattr(TrialRunner, "run", None)
    sets = {"dense": fr.synthetic_reviews(3000, 60, 60), "sparse": data()}
    with pytest.raises(fr.DataError, match=r"^sparse: Too few.*--min-training-rows.*allows \d"):
        fr.reproduce("zhang2016", sets, workers=1, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_small_figure_never_prints_as_zero():
    rows = [[0.1091, 1.23e-6], [3.2e-7, 1.28e-6], [0.0, 0.0]]
    expected = [["0.1091", "0.00000123"], ["3e-07", "0.00000128"], ["0.0000", "0.00000000"]]
    assert spelled(rows) == expected
