"""Imports point down the layers, and never form a circle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import fastrev

PACKAGE = Path(fastrev.__file__).parent
FROM_THE_TOP = {
    "fastrev": [
        "__main__",
        "cli",
        "neural",
        "testing",
        "studies",
        "datasets",
        "io",
        "evaluation",
        "models",
        "core",
        "data",
        "_kernels",
        "_utils",
        "errors",
        "_version",
    ],
    "fastrev._kernels": ["models", "text", "common"],
}


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


# An installed package has only the stubs of its kernels, and a checkout has their sources too.
SOURCES = [path for suffix in ("py", "pyi", "pyx") for path in PACKAGE.rglob(f"*.{suffix}")]
MODULES = set(map(module_name, SOURCES))


def imports_of(path):
    """Every module that a file imports, also inside functions and for type checking."""
    source = path.read_text("utf-8")
    if path.suffix == ".pyx":
        yield from re.findall(r"^\s*from (\S+) c?import", source, re.M)
        return
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


IMPORTS = {(module_name(path), imported) for path in SOURCES for imported in imports_of(path)}


def part_of(package, module):
    """The child of a package in which a module lies, or None."""
    if not module.startswith(f"{package}."):
        return None
    return module.removeprefix(f"{package}.").partition(".")[0]


def imports_between_parts_of(package):
    pairs = {(part_of(package, importer), part_of(package, other)) for importer, other in IMPORTS}
    return {(importer, other) for importer, other in pairs if importer and other}


@pytest.mark.parametrize("package", list(FROM_THE_TOP))
def test_nothing_imports_a_layer_above_it(package):
    layers = FROM_THE_TOP[package]
    pairs = imports_between_parts_of(package)
    assert pairs
    assert [pair for pair in pairs if layers.index(pair[0]) > layers.index(pair[1])] == []


@pytest.mark.parametrize("package", sorted({name.rpartition(".")[0] for name in MODULES} - {""}))
def test_the_files_and_folders_of_a_package_form_no_circle(package):
    order = graphlib.TopologicalSorter()
    for importer, imported in imports_between_parts_of(package):
        if importer != imported:
            order.add(importer, imported)
    order.prepare()  # raises a CycleError that names the circle


def test_no_module_imports_a_name_from_a_package_that_holds_it():
    assert [pair for pair in IMPORTS if pair[0].startswith(f"{pair[1]}.")] == []


@pytest.mark.parametrize(
    ("library", "allowed_in"),
    [("torch", "fastrev.models.neural."), ("fastrev.models", "fastrev.models.")],
)
def test_only_neural_models_import_torch_and_nothing_else_knows_a_model(library, allowed_in):
    importers = {importer for importer, other in IMPORTS if f"{other}.".startswith(f"{library}.")}
    assert importers
    assert {name for name in importers if not f"{name}.".startswith(allowed_in)} <= {
        "fastrev",
        "fastrev.neural",
    }
