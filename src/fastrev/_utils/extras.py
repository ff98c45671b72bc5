"""Imports a library that belongs to an optional extra."""

import importlib
from types import ModuleType

from fastrev.errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). Install the extra "
            f"fastrev[{extra}]: in fastrev's folder, run pip install '.[{extra}]'."
        ) from error
