"""A digest of a model's class as it stands in memory, with all of the user's code that it reaches.

Source files would not do. A notebook has none, and a file may have changed since its import.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import secrets
import sys
import types
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, PurePath, np.generic)
_INSTALLED = {"site-packages", "dist-packages"}
_WRITTEN_BY_DATACLASSES = {"__init__", "__repr__"}


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner_code(constant)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_a_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


class _Walk:
    """Follows references from one value. A library stands for itself by its name and version."""

    def __init__(self, own_packages: set[str]) -> None:
        self._own_packages = own_packages
        self._seen: dict[int, tuple[object, str]] = {}

    def _is_library(self, module: str | None) -> bool:
        package = _package(module)
        if package == "fastrev" or package in sys.stdlib_module_names:
            return True
        if not package or package in self._own_packages:
            return False
        if package in sys.modules:
            origin = getattr(sys.modules[package], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(package), "origin", None)
        return not _INSTALLED.isdisjoint(PurePath(origin or "").parts)

    def _from_library(self, module: str | None, name: str) -> str:
        version = getattr(sys.modules.get(_package(module)), "__version__", None)
        return _hashed(module, name, str(version))

    def digest(self, value: Any) -> str:
        """Equal for equal code and data, in any process."""
        if isinstance(value, _PLAIN):
            return _hashed(value)
        if id(value) not in self._seen:
            # Keeping the value keeps its id from being used again.
            self._seen[id(value)] = value, "a cycle"
            self._seen[id(value)] = value, self._of_compound(value)
        return self._seen[id(value)][1]

    def _of_compound(self, value: Any) -> str:
        if type(value) in (tuple, list):
            return _hashed(*map(self.digest, value))
        if isinstance(value, set | frozenset):
            return _hashed(*sorted(map(self.digest, value)))
        if type(value) in (dict, types.MappingProxyType):
            return self.digest(list(value.items()))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return _hashed(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        if _is_a_tensor(value):
            return self.digest(value.detach().cpu().double().numpy())  # its pickle has an address
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, types.FunctionType):
            return self._of_function(value)
        if isinstance(value, types.CodeType):
            return _hashed(value.co_code, value.co_names, self.digest(value.co_consts))
        if isinstance(value, types.ModuleType):
            return self._of_module(value, set(vars(value)))
        if isinstance(value, property):
            return self.digest([value.fget, value.fset])
        if isinstance(value, functools.cached_property):
            return self.digest(value.func)
        if isinstance(value, functools.partialmethod):
            return self.digest([value.func, value.args, value.keywords])
        if isinstance(value, types.MethodType):
            return self.digest([value.__func__, value.__self__])
        # Static and class methods, caches and Numba's functions all keep their function here.
        if (wrapped := getattr(value, "__wrapped__", None)) is not None:
            return self.digest(wrapped)
        return self._of_object(value)

    def _of_class(self, kind: type) -> str:
        is_at_its_name = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
        is_fastrevs = _package(kind.__module__) == "fastrev"  # whose methods can be replaced
        if is_at_its_name and not is_fastrevs and self._is_library(kind.__module__):
            return self._from_library(kind.__module__, kind.__qualname__)
        generated = _WRITTEN_BY_DATACLASSES if dataclasses.is_dataclass(kind) else set()
        members = [
            (name, member)
            for name, member in sorted(vars(kind).items())
            if name not in generated and (callable(member) or not name.startswith("__"))
        ]
        return self.digest([kind.__name__, kind.__bases__, members])

    def _of_function(self, function: types.FunctionType) -> str:
        module = function.__globals__.get("__name__")
        if self._is_library(module):
            wrapped = self.digest(getattr(function, "__wrapped__", None))
            return _hashed(self._from_library(module, function.__qualname__), wrapped)
        codes = list(_with_inner_code(function.__code__))
        names = {name for code in codes for name in code.co_names}
        reached = [value for code in codes for value in self._reached(code, function.__globals__)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that is not set yet
                reached.append(cell.cell_contents)
        digests = [
            self._of_module(x, names) if isinstance(x, types.ModuleType) else self.digest(x)
            for x in reached
        ]
        own = function.__code__, function.__defaults__, function.__kwdefaults__
        return _hashed(self.digest(own), digests)

    def _reached(self, code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
        """The globals that the code reads, and the user's modules that it imports."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
                yield scope[step.argval]
            elif step.opname == "IMPORT_NAME":
                level, names = steps[at - 2].argval, steps[at - 1].argval
                if level or not self._is_library(step.argval):
                    with contextlib.suppress(ImportError):
                        yield __import__(step.argval, scope, None, names or (), level)

    def _of_module(self, module: types.ModuleType, names: set[str]) -> str:
        """Only the members with these names, so that the rest of a script is free to change."""
        if self._is_library(module.__name__):
            return self._from_library(module.__name__, "")
        found = []
        for name in sorted(names & vars(module).keys()):
            member = vars(module)[name]
            if isinstance(member, types.ModuleType):
                found.append(self._of_module(member, names - {name}))
            elif not name.startswith("__"):
                found.append(self.digest(member))
        return _hashed(found)

    def _of_object(self, value: Any) -> str:
        """By what a pickle would hold, or by its class alone if it is a lock or the like."""
        try:
            parts = value.__reduce_ex__(4)
        except Exception:
            return self.digest(type(value))
        if not isinstance(parts, str):
            return self.digest([list(x) if isinstance(x, Iterator) else x for x in parts])
        # A compiled function, which pickles as its name.
        module = getattr(value, "__module__", None)
        path = getattr(sys.modules.get(module or ""), "__file__", None)
        if self._is_library(module) or not path:
            return self._from_library(module, parts)
        return _hashed(parts, hashlib.sha256(Path(path).read_bytes()).digest())


def digest_of(value: Any) -> str:
    """Of a model's class or a setting's value. It changes whenever what that does could change."""
    kinds = value.__mro__ if isinstance(value, type) else ()
    try:
        return _Walk({_package(kind.__module__) for kind in kinds}).digest(value)
    except RecursionError:  # too deep to follow, so it must never pass for anything stored
        return secrets.token_hex(8)
