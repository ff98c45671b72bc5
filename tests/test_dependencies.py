"""pyproject.toml declares every library that fastrev imports, and no other."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest
from test_layers import IMPORTS, SOURCES

import fastrev as fr
from fastrev._utils.extras import import_extra

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
PROJECT = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
DEVELOPERS_EXTRAS = {"bench", "docs", "lint", "test"}
USERS_EXTRAS = {
    extra: requirements
    for extra, requirements in PROJECT["optional-dependencies"].items()
    if extra not in DEVELOPERS_EXTRAS
}
# Cython supplies `cpython` and `libc` while it compiles.
NOT_LIBRARIES = {"fastrev", "cpython", "libc", *sys.stdlib_module_names}


def module_of(requirement):
    """The name by which a requirement, such as "numpy>=2.0", is imported."""
    name = re.match(r"[\w-]+", requirement)[0]
    return "dateutil" if name == "python-dateutil" else name.replace("-", "_")


def imports_on_request():
    """The extra and the library of each call of `import_extra`."""
    for path in SOURCES:
        if path.suffix != ".py":
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "import_extra":
                module, extra, *_ = [*node.args, *(keyword.value for keyword in node.keywords)]
                library = re.search(r"'(\w+)", ast.unparse(module))[1]
                yield extra.value, library


def test_the_dependencies_are_the_libraries_that_are_imported():
    imported = {module.partition(".")[0] for _, module in IMPORTS} - NOT_LIBRARIES
    # The networks load only after `import_extra`, and only scikit-learn asks for a model's tags.
    optional = {"torch", "sklearn"}
    assert imported - optional == set(map(module_of, PROJECT["dependencies"]))


def test_each_extra_holds_the_libraries_that_are_asked_of_it():
    declared = {
        (extra, module_of(requirement))
        for extra, requirements in USERS_EXTRAS.items()
        for requirement in requirements
    }
    assert set(imports_on_request()) == declared


def test_whatever_a_user_installs_has_a_minimum_version():
    of_extras = [requirement for extra in USERS_EXTRAS.values() for requirement in extra]
    requirements = [*PROJECT["dependencies"], *of_extras]
    assert [requirement for requirement in requirements if ">=" not in requirement] == []


def test_the_remedy_for_a_missing_gensim_names_the_pythons_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(fr.MissingExtraError, match=r"fastrev\[gensim\].* Python 3\.13 and older"):
        import_extra("gensim", "gensim", "LDA")
