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

# The `repr` of a value of these types says all there is to it.
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, PurePath, np.generic)
_FOLDERS_OF_INSTALLED_PACKAGES = {"site-packages", "dist-packages"}
_WRITTEN_BY_DATACLASSES = {"__init__", "__repr__"}
# From Python 3.14 a class keeps its annotations in this function, which leads to its line number.
_ANNOTATIONS = "__annotate_func__"
_PICKLE_PROTOCOL = 4


def _hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner_code(constant)


def _closure_values(function: types.FunctionType) -> list[Any]:
    """The values of the enclosing functions' variables that a function uses."""
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that is not set yet
            values.append(cell.cell_contents)
    return values


def _package(module: str | None) -> str:
    """The top-level package in a module's dotted name."""
    package, _, _ = (module or "").partition(".")
    return package


def _is_generated(kind: type, name: str) -> bool:
    """Whether `dataclass` may have written this member. A class may write its own `__init__`."""
    if not dataclasses.is_dataclass(kind) or name not in _WRITTEN_BY_DATACLASSES:
        return False
    code = getattr(vars(kind)[name], "__code__", None)
    is_written_in_class = code is not None and code.co_qualname.endswith(f"{kind.__name__}.{name}")
    return not is_written_in_class


def _is_a_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_jitted(value: object) -> bool:
    numba = sys.modules.get("numba")
    return numba is not None and numba.extending.is_jitted(value)


def _library_digest(module: str | None, name: str) -> str:
    """A library's member is not followed: its name and the library's version stand for it."""
    version = getattr(sys.modules.get(_package(module)), "__version__", None)
    return _hashed(module, name, str(version))


class _Digester:
    """Digests a value by following its references, as far as the libraries that it uses.

    Parameters
    ----------
    own_packages : set of str
        Packages that count as the user's own code even if they are installed.

    Attributes
    ----------
    users_modules : set of str
        The modules of the code that has been followed so far, but for fastrev's.
    """

    def __init__(self, own_packages: set[str]) -> None:
        self._own_packages = own_packages
        self._digests_by_id: dict[int, str] = {}
        # Keeping a value alive keeps its id from being used again.
        self._visited: list[object] = []
        self.users_modules: set[str] = set()

    def digest(self, value: Any) -> str:
        """A digest that is equal for equal code and data, in any process."""
        if isinstance(value, _PLAIN):
            return _hashed(value)
        if id(value) not in self._digests_by_id:
            self._visited.append(value)
            self._digests_by_id[id(value)] = "a cycle"  # what a reference back to it gets
            self._digests_by_id[id(value)] = self._of_compound(value)
        return self._digests_by_id[id(value)]

    def is_library(self, module: str | None) -> bool:
        """Whether a module is fastrev's, Python's or an installed package's."""
        package = _package(module)
        if package == "fastrev" or package in sys.stdlib_module_names:
            return True
        if not package or package in self._own_packages:
            return False
        if package in sys.modules:
            origin = getattr(sys.modules[package], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(package), "origin", None)
        folders = PurePath(origin or "").parts
        return any(folder in _FOLDERS_OF_INSTALLED_PACKAGES for folder in folders)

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
        if _is_jitted(value):  # options such as fastmath change what it computes
            declared = [] if value._can_compile else value.signatures
            options = sorted(value.targetoptions.items())
            return self.digest([value.py_func, options, str(value.locals), str(declared)])
        # Static and class methods, caches and Numba's ufuncs all keep their function here.
        wrapped = getattr(value, "__wrapped__", None)
        if wrapped is not None:
            return self.digest(wrapped)
        return self._of_object(value)

    def _of_class(self, kind: type) -> str:
        is_at_its_name = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
        # fastrev's own classes are followed, since a user may have replaced their methods.
        is_fastrevs = _package(kind.__module__) == "fastrev"
        if is_at_its_name and not is_fastrevs and self.is_library(kind.__module__):
            return _library_digest(kind.__module__, kind.__qualname__)
        members = [
            (name, member)
            for name, member in sorted(vars(kind).items())
            if callable(member) or not name.startswith("__")
            if name != _ANNOTATIONS and not _is_generated(kind, name)
        ]
        if not is_fastrevs:
            self.users_modules.add(kind.__module__)
        return self.digest([kind.__name__, kind.__bases__, members])

    def _of_function(self, function: types.FunctionType) -> str:
        module = function.__globals__.get("__name__")
        if self.is_library(module):
            # A library's decorator may wrap a function of the user's.
            wrapped = self.digest(getattr(function, "__wrapped__", None))
            return _hashed(_library_digest(module, function.__qualname__), wrapped)

        self.users_modules.add(str(module))
        names_used: set[str] = set()
        values_used: list[Any] = []
        for code in _with_inner_code(function.__code__):
            names_used.update(code.co_names)
            values_used.extend(self._globals_and_imports(code, function.__globals__))
        values_used.extend(_closure_values(function))

        digests = []
        for value in values_used:
            if isinstance(value, types.ModuleType):
                digests.append(self._of_module(value, names_used))
            else:
                digests.append(self.digest(value))
        definition = (function.__code__, function.__defaults__, function.__kwdefaults__)
        return _hashed(self.digest(definition), digests)

    def _globals_and_imports(self, code: types.CodeType, scope: dict[str, Any]) -> Iterator[Any]:
        """The globals that the code reads, and the user's modules that it imports."""
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for position, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
                yield scope[step.argval]
            elif step.opname == "IMPORT_NAME":
                # The two steps before an import load its leading dots and the names that it takes.
                n_dots = steps[position - 2].argval
                from_names = steps[position - 1].argval or ()
                if n_dots or not self.is_library(step.argval):
                    with contextlib.suppress(ImportError):
                        yield __import__(step.argval, scope, fromlist=from_names, level=n_dots)

    def _of_module(self, module: types.ModuleType, names: set[str]) -> str:
        """Only the members with these names count, so the rest of a script is free to change."""
        if self.is_library(module.__name__):
            return _library_digest(module.__name__, "")
        self.users_modules.add(module.__name__)
        digests = []
        for name in sorted(names & vars(module).keys()):
            member = vars(module)[name]
            if isinstance(member, types.ModuleType):
                digests.append(self._of_module(member, names - {name}))
            elif not name.startswith("__"):
                digests.append(self.digest(member))
        return _hashed(digests)

    def _of_object(self, value: Any) -> str:
        """By what a pickle would hold, or by its class alone if it is a lock or the like."""
        try:
            reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
        except Exception:
            return self.digest(type(value))
        if isinstance(reduced, str):
            return self._of_compiled_function(value, name=reduced)
        return self.digest([list(part) if isinstance(part, Iterator) else part for part in reduced])

    def _of_compiled_function(self, function: Any, name: str) -> str:
        """A compiled function pickles as its name alone, so its module's file stands for it."""
        module = getattr(function, "__module__", None)
        path = getattr(sys.modules.get(module or ""), "__file__", None)
        if self.is_library(module) or not path:
            return _library_digest(module, name)
        return _hashed(name, hashlib.sha256(Path(path).read_bytes()).digest())


def digest_of(value: Any) -> str:
    """A digest of a model's class or a setting's value, which changes if its behaviour could."""
    classes = value.__mro__ if isinstance(value, type) else ()
    # A pipeline's class is scikit-learn's, for which its version stands.
    own_packages = {_package(kind.__module__) for kind in classes} - {"sklearn"}
    try:
        return _Digester(own_packages).digest(value)
    except RecursionError:  # too deep to follow, so it must never pass for anything stored
        return secrets.token_hex(8)


def loose_modules(kind: type) -> list[types.ModuleType]:
    """The modules that a class reaches and that are not installed, as in the working folder."""
    digester = _Digester(own_packages=set())
    with contextlib.suppress(RecursionError):
        digester.digest(kind)
    names = sorted(name for name in digester.users_modules if not digester.is_library(name))
    return [sys.modules[name] for name in names if name in sys.modules and name != "__main__"]
