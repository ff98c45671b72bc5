"""Everything public says what it is, and a model's docstring agrees with its settings."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest
from quick_models import quick

import fastrev as fr
from fastrev.core.registry import MODELS

PACKAGE = Path(fr.__file__).parent
SOURCES = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")])
each_model = pytest.mark.parametrize("name", list(MODELS))


def undocumented(node):
    for child in node.body:
        if not isinstance(child, ast.ClassDef | ast.FunctionDef) or child.name.startswith("_"):
            continue
        decorators = [ast.unparse(decorator) for decorator in child.decorator_list]
        is_exempt = any(name == "overload" or name.endswith(".setter") for name in decorators)
        if not ast.get_docstring(child) and not is_exempt:
            yield child.name
        if isinstance(child, ast.ClassDef):
            yield from undocumented(child)


def section(documented, title):
    """The entries of one section of a NumPy-style docstring: each name with its type."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^\S[^\n]*\n-+\n|\Z)"
    found = re.search(pattern, inspect.getdoc(documented) or "", re.M | re.S)
    entries = re.findall(r"^(\S[^:\n]*?)(?: : (.*))?\n {4}\S", found[1] if found else "", re.M)
    return {name.strip(" *"): kind for names, kind in entries for name in names.split(",")}


def documented_defaults(kind):
    return {
        setting: ast.literal_eval(text.rpartition(", default ")[2])
        for setting, text in section(kind, "Parameters").items()
    }


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_every_module_and_every_public_name_has_a_docstring(path):
    module = ast.parse(path.read_text("utf-8"))
    assert ast.get_docstring(module)
    assert list(undocumented(module)) == []


@each_model
def test_a_model_documents_each_setting_with_its_true_default(name):
    kind = MODELS[name]
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    assert documented_defaults(kind) == defaults
    assert "Annotated" not in str(inspect.signature(kind))


@each_model
def test_a_model_has_the_attributes_that_it_documents_and_cites_a_source(name, small):
    model = quick(name).fit(small[0])
    attributes = section(type(model), "Attributes")
    assert attributes
    for attribute in attributes:
        assert getattr(model, attribute) is not None
    assert "References\n---" in inspect.getdoc(model)


FUNCTIONS = [getattr(fr, name) for name in fr.__all__ if inspect.isfunction(getattr(fr, name))]
METHODS = {
    method
    for kind in (fr.Reviews, *MODELS.values())
    for name, method in inspect.getmembers(kind, callable)
    if not name.startswith("_")
}


@pytest.mark.parametrize(
    "function",
    FUNCTIONS + sorted(METHODS, key=lambda method: method.__qualname__),
    ids=lambda function: function.__qualname__,
)
def test_a_function_that_users_call_documents_each_argument(function):
    arguments = set(inspect.signature(function).parameters) - {"self"}
    assert set(section(function, "Parameters")) == arguments


@each_model
def test_repr_shows_only_the_changed_settings(name):
    kind = type(quick(name))
    assert repr(kind()) == f"{kind.__name__}()"
    assert repr(kind(clip=False, random_state=7)) == f"{kind.__name__}(clip=False, random_state=7)"


def test_repr_of_a_users_dataclass_shows_only_the_changed_settings_unless_it_has_its_own():
    @dataclasses.dataclass(kw_only=True, eq=False)
    class Mine(fr.MF):
        width: int = 3

    @dataclasses.dataclass(kw_only=True, eq=False)
    class Terse(Mine):
        def __repr__(self):
            return "terse"

    assert repr(Mine(width=4)) == "Mine(width=4)"
    assert repr(Terse(width=4)) == "terse"
