"""Tables and figures, made from given numbers: what they say, and that they fit a paper."""

import csv
import json
import pickle
import re
import shutil
import subprocess

import pytest

from fastrev.core.registry import MODELS
from fastrev.evaluation.names import MAE, MSE, Metric
from fastrev.studies.report.figures import draw
from fastrev.studies.report.grid import Column
from fastrev.studies.report.latex import table_latex
from fastrev.studies.report.names import data_titles
from fastrev.studies.report.plots import Curves, Point
from fastrev.studies.report.report import Report
from fastrev.studies.report.score import Score
from fastrev.studies.report.styles import styles_of
from fastrev.studies.report.summary import Results, Summary, judged
from fastrev.studies.report.table import Table

NDCG = Metric.named("ndcg@10")
AWKWARD = ["=my_model 50% & co", "[Bières] λ--β 中ệ", "*$\\input{x}#~^"]


def score(value, reference=1.0, p=0.5):
    gap = value - reference
    ends = {"difference_low": gap - 0.01, "difference_high": gap + 0.01}
    return Score(value, deviation=0.02, difference=gap, p_value=p, **ends)


def summary(data_sets, metrics=(MSE,), labels=("hft", "mine")):
    cells = {"bias": Score(1.0, deviation=0.02)}
    cells |= {label: score(0.9 + n / 5, p=1e-5) for n, label in enumerate(labels)}
    results = [Results(d, m, cells, "bias", "5 splits") for d in data_sets for m in metrics]
    return Summary(results, {name: kind.title() for name, kind in MODELS.items()})


def report_of(*tables):
    return Report("Title", list(tables), data={}, protocol={"tune": 1, "seeds": [0]}, runs=[])


def test_a_mark_needs_holms_corrected_p_value_and_follows_the_metrics_direction():
    cells = {"a": score(0.9, p=0.01), "b": score(1.1, p=0.02), "c": score(0.8, p=0.06)}
    errors = judged(cells | {"d": "failed"}, MSE)
    assert [errors[x].p_holm for x in "abc"] == pytest.approx([0.03, 0.04, 0.06])
    assert [errors[x].significantly for x in "abc"] == ["better", "worse", None]
    assert [errors[x].is_best for x in "abc"] == [False, False, True]
    lists = judged(cells | {"d": score(1.0, p=0.9)}, NDCG)
    assert [lists[x].significantly for x in "abc"] == ["worse", None, None]
    assert [lists[x].is_best for x in "abc"] == [False, True, False]


def test_all_that_print_as_the_best_are_bold_but_one_model_alone_is_not():
    cells = {"a": Score(0.72691), "b": Score(0.72694), "c": Score(0.72696)}
    assert [cell.is_best for cell in judged(cells, MSE).values()] == [True, True, False]
    assert not judged({"a": Score(1.0), "b": "failed"}, MSE)["a"].is_best


def test_readers_get_names_and_marks_while_programs_get_labels_and_numbers(tmp_path):
    table = summary(["toys_5.csv.gz"]).table("summary")
    report = report_of(table)
    report.save(tmp_path)
    assert re.search(r"HFT +• 0\.9000 ± 0\.0200\*\nmine +1\.1000 ± 0\.0200†", str(table))
    assert "<b>0.9000</b> ± 0.0200" in (tmp_path / "report.html").read_text("utf-8")
    latex = (tmp_path / "tables/summary.tex").read_text("utf-8")
    assert r"HFT & \textbf{0.9000}\,$\pm$\,0.0200\rlap{$^{*}$} \\" in latex
    assert "Toys 5" in latex
    assert ".csv" not in latex

    heading = "toys_5.csv.gz MSE"
    assert table.rows[1] == ["hft", 0.9]
    assert table.to_frame()[heading].dtype == float
    assert pickle.loads(pickle.dumps(table)).rows[1][1].deviation == 0.02
    assert report.to_frame().set_index("row")["p_holm"]["hft"] == pytest.approx(2e-5)
    with (tmp_path / "tables/summary.csv").open(encoding="utf-8") as file:
        row = list(csv.DictReader(file))[1]
    assert [row[x] for x in ("Model", heading, f"{heading} deviation")] == ["hft", "0.9", "0.02"]
    [record] = json.loads((tmp_path / "results.json").read_text("utf-8"))["tables"]
    assert record["rows"][1] == ["hft", 0.9]
    assert record["statistics"][1][1]["p_value"] == 1e-5


def test_numbers_have_true_minus_signs_and_shared_decimals_and_no_signed_zero():
    gap = Score(-0.5, low=-1.25, high=-1e-9)
    layout = {"gap": Column("gap", kind="difference"), "p": Column("p", kind="p")}
    table = Table("t", "T", ["x", "mse", "gap", "p"], [["a", 412.3456, gap, 1e-9]], layout=layout)
    row = r"a & 412.35 & $-$0.50 & {[}$-$1.25, 0.00{]} & \textless{}0.001 \\"
    assert row in table_latex(table, "tab:t")


def test_a_file_gets_a_presentable_name_unless_two_would_share_it():
    names = ["reviews_Pet_Supplies_5.json.gz", "my_set v1.2", "a.csv", "a.parquet", ".csv"]
    assert list(data_titles(names).values()) == ["Pet Supplies 5-core", *names[1:]]


def test_a_model_keeps_its_style_in_any_company_and_shares_it_with_none():
    labels = [*MODELS, "mine", "yours"]
    styles = styles_of(labels)
    assert len({style.colour for style in styles.values()}) == len(labels)
    assert styles_of(["mine", "hft"]) == {label: styles[label] for label in ("mine", "hft")}


def curves(points):
    return Curves(title="T", note="", value_label="y", x_label="x", points=points, level=1.0)


def drawn(points):
    return draw(curves(points), {}, styles_of(["hft"])).axes[0]


def test_an_axis_is_numeric_holds_every_bar_and_does_not_magnify_a_tiny_difference():
    axes = drawn([Point("hft", 1 + x * 1e-5, x=x) for x in (0, 0.05, 1)])
    assert list(axes.lines[0].get_xdata()) == [0, 0.05, 1]
    assert axes.get_ylim() == pytest.approx((0.99, 1.01), abs=1e-4)
    low, high = drawn([Point("hft", 1, 0.5, 1.2, x) for x in (0, 1)]).get_ylim()
    assert low < 0.5 < 1.2 < high


def test_a_figure_of_one_point_is_left_out_and_an_earlier_one_removed(tmp_path):
    for labels, n_files in (["hft", "mf"], 3), (["hft"], 0):
        report_of(summary(["Toys"], labels=labels).differences_table("d")).save(tmp_path)
        assert len(list((tmp_path / "figures").iterdir())) == n_files
    one_place = curves([Point("hft", 1, x=5), Point("mf", 2, x=5)])
    assert Table("t", "T", ["k"], [[5]], plot=one_place).figure_caption is None


def compiled(folder, preamble, body):
    source = preamble + r"\begin{document}Text." + body + r"\end{document}"
    (folder / "paper.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"]
    options = {"capture_output": True, "encoding": "latin-1"}
    return subprocess.run(command, cwd=folder, input="", check=False, **options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("page", ["acmart", "article"])
def test_the_latex_compiles_and_fits_the_page(page, tmp_path):
    preamble = {
        # A table that had to be shrunk is an error here.
        "acmart": r"\documentclass[sigconf]{acmart}\title{T}\def\resizebox{\errmessage{Shrunk}}",
        "article": r"\documentclass{article}\usepackage{booktabs,graphicx}",
    }[page]
    six = ["Clothing, Shoes and Jewelry", "Instant Video", "Toys", "Beer", *AWKWARD[:2]]
    twelve = [*list(MODELS)[8:16], *AWKWARD]
    tables = [
        summary(six[:n], metrics, labels).table("summary", title=AWKWARD[1])
        for n in (1, 2, 3, 6)
        for metrics in ([MSE], [MSE, MAE])
        for labels in (["hft"], twelve)
    ]
    gaps = {name: Column("Gain", name, "difference") for name in twelve}
    bands = [[str(n), *[Score(-0.1, low=-0.2, high=0.1)] * len(gaps)] for n in range(14)]
    tables.append(Table("tall", "T", ["Band", *gaps], bands, layout=gaps))
    tables.append(Table("long", "T", ["Topic", "Words"], [[n, "word " * 8] for n in range(100)]))
    report_of(*tables, summary(six[3:], labels=AWKWARD).differences_table("d")).save(tmp_path)
    floats = [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*.tex")]
    body = "".join(rf"\input{{{path}}}\clearpage" for path in floats)
    done = compiled(tmp_path, preamble, body)
    if done.returncode and compiled(tmp_path, preamble, "").returncode:
        pytest.skip(f"This TeX cannot set an empty {page} page.")
    assert done.returncode == 0, done.stdout[-800:]
    assert not re.findall(r"Overfull.*|Float too large.*|multiply.defined", done.stdout)
