"""Runs the Python and `fastrev` examples of the README and the docs, and follows their links."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.core.registry import MODELS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL_PACKAGES = {"cornac", "numba", "sentence_transformers", "surprise", "torch"}
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    registered = dict(MODELS)
    request.addfinalizer(lambda: (MODELS.clear(), MODELS.update(registered)))
    if page.name != "tutorial.md":  # it makes its own files
        fr.synthetic_reviews(900, 60, 40, words_per_review=10).to_frame().to_csv("reviews.csv")
        Path("new.csv").write_text("user,item,rating,text\nnewcomer,item7,5,great bass\n")
    names = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            # An example that opens with a file's name, as "# mine.py", is saved under it too.
            if file_name := re.match(r"# (\w+\.py)\n", code):
                Path(file_name[1]).write_text(code, "utf-8")
                importlib.invalidate_caches()
            try:
                exec(code, names)
            except fr.MissingExtraError as error:
                pytest.skip(str(error))
            except ModuleNotFoundError as error:
                if error.name not in OPTIONAL_PACKAGES:
                    raise
                pytest.skip(str(error))
        for command in re.findall(r"(?:^|bin/)fastrev (.*)", code, re.M) * (language == "sh"):
            result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_the_reference_has_an_entry_for_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in PAGES)
    entries = set(re.findall(r"^::: fastrev\.(\w+)$", pages, re.M))
    assert entries == set(fr.__all__) - {"__version__"} | {"neural"}  # which imports PyTorch
    assert set(fr.__all__) <= set(dir(fr))
