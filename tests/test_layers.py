"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import fastrev

PACKAGE = Path(fastrev.__file__).parent
FROM_THE_TOP = [
    "__main__",
    "__init__",
    "cli",
    "studies",
    "datasets",
    "io",
    "evaluation",
    "models",
    "core",
    "data",
    "_kernels",
]
SOURCES = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}


def depth(part):
    """The small shared modules lie below every layer."""
    return FROM_THE_TOP.index(part) if part in FROM_THE_TOP else len(FROM_THE_TOP)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


@pytest.mark.parametrize("library", ["fastrev", "torch"])
def test_nothing_imports_a_layer_above_it_and_only_neural_imports_torch(library):
    for name, path in SOURCES.items():
        for module in (module for module in imported(path) if module[0] == library):
            if library == "torch":
                assert name.startswith("models/neural/")
            else:
                assert depth(module[1]) >= depth(name.split("/")[0].removesuffix(".py")), name
