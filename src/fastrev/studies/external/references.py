"""Finds what "module:name" or "path/to/file.py:name" refers to.

This runs the module's code. So it is only for names that a user has typed, and never for a name
in a model file.
"""

import difflib
import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from fastrev.errors import SettingError


def is_reference(entry: object) -> bool:
    """Whether this names something in a module, and not a registered model."""
    return isinstance(entry, str) and (":" in entry or entry.strip().endswith(".py"))


def name_in(reference: str) -> str:
    """The part after the colon. A path on Windows has a colon of its own before it."""
    return reference.rpartition(":")[2].strip()


def imported(reference: str) -> Any:
    """The object that a reference names, or else a SettingError."""
    place = reference.rpartition(":")[0].strip()
    name = name_in(reference)
    is_file = place.endswith(".py")
    is_module = all(part.isidentifier() for part in place.split("."))
    if not (name.isidentifier() and (is_file or is_module)):
        raise SettingError(
            f"{reference!r} names no model. Write module:Class or path/to/file.py:Class, such as "
            "mine:Mine for the class Mine in mine.py."
        )
    module = _module_in_file(Path(place).expanduser()) if is_file else _module_named(place)
    if not hasattr(module, name):
        own_names = [each for each in vars(module) if not each.startswith("_")]
        by_lower_case = {each.lower(): each for each in own_names}
        close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[close[0]]}?" if close else ""
        raise SettingError(f"{getattr(module, '__file__', place)} has no {name!r}.{hint}")
    return getattr(module, name)


def _import_from(folder: str, module_name: str) -> ModuleType:
    """The folder stays on the path, where worker processes and the module's own imports look."""
    if folder not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    return importlib.import_module(module_name)


def _module_named(name: str) -> ModuleType:
    beside = Path(f"{name}.py")
    if beside.is_file():
        return _module_in_file(beside)
    try:
        return _import_from(os.getcwd(), name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # the module is there, and lacks another
            raise
        raise SettingError(
            f"There is no module {name!r} in {os.getcwd()} or among the installed packages. For a "
            "file in another folder, write path/to/file.py:Class."
        ) from None


def _module_in_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SettingError(f"There is no file {path}.")
    if "." in path.stem:
        raise SettingError(f"Python cannot import {path}, as its name has two dots. Rename it.")
    module = _import_from(str(path.absolute().parent), path.stem)
    found = getattr(module, "__file__", None)
    if found is None or not path.samefile(found):
        raise SettingError(
            f"{path} cannot be imported, because another module has the name {path.stem!r} "
            f"({found or 'it is built in'}). Rename the file."
        )
    return module
