"""What a sweep must know of Numba: which functions suit threads, and how to seed their draws."""

import functools
import inspect
import random
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from fastrev._utils.extras import import_extra
from fastrev.errors import SettingError

N_SEEDS = 2**32
"""Numba takes a seed below this."""


def _numba(submodule: str = "") -> ModuleType:
    return import_extra(f"numba{submodule}", "numba", "training.sweep")


def is_switched_off() -> bool:
    """Whether NUMBA_DISABLE_JIT leaves every function uncompiled, as it does for debugging."""
    return bool(_numba().config.DISABLE_JIT)


def _swap_seeds(numpy_seed: int, python_seed: int) -> tuple[int, int]:
    from_numpy = int(np.random.random() * N_SEEDS)  # noqa: NPY002
    from_python = int(random.random() * N_SEEDS)
    np.random.seed(numpy_seed)  # noqa: NPY002
    random.seed(python_seed)
    return from_numpy, from_python


@functools.cache
def seed_swapper() -> Callable[[int, int], tuple[int, int]]:
    """A function that seeds `np.random` and `random` for compiled code on the calling thread.

    It returns a seed drawn from each stream that it replaces, with which that one can carry on.
    Numba keeps these streams apart from NumPy's and Python's, and only compiled code reaches them.
    """
    compiled: Callable[[int, int], tuple[int, int]] = _numba().njit(_swap_seeds)
    return compiled


def _values_named_by(function: Callable[..., Any]) -> Iterator[Any]:
    """The globals and enclosing variables that a function names, and what it names in modules."""
    variables = inspect.getclosurevars(function)
    for value in (*variables.globals.values(), *variables.nonlocals.values()):
        if isinstance(value, ModuleType):
            yield from (vars(value).get(name) for name in function.__code__.co_names)
        else:
            yield value


def _compiled_functions(values: Iterable[Any]) -> set[Any]:
    """The Numba functions among these values, and those that they call."""
    is_jitted = _numba(".extending").is_jitted
    found = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if is_jitted(value) and value not in found:
            found.add(value)
            waiting.extend(_values_named_by(value.py_func))
    return found


def check_kernel(kernel: Any, arguments: tuple[Any, ...]) -> None:
    """Raise a SettingError if threads would gain nothing on this call, or change its result."""
    name = getattr(kernel, "__name__", f"a {type(kernel).__name__}")
    functions = _compiled_functions([kernel, *arguments])
    if not any(function is kernel for function in functions):
        raise SettingError(
            f"training.sweep takes a Numba function first, and {name} is not one. Put "
            "@numba.njit(nogil=True) above the function, and pass its other arguments after it."
        )
    if not kernel.targetoptions.get("nogil") or kernel.targetoptions.get("forceobj"):
        raise SettingError(
            f"{name} holds the GIL, so only one thread could run it at a time. Compile it with "
            "@numba.njit(nogil=True)."
        )
    for function in functions:
        if function.targetoptions.get("parallel"):
            raise SettingError(
                f"{function.__name__} is compiled with parallel=True, but training.sweep already "
                "runs it on threads, and Numba's own can crash them or change the result. Remove "
                "parallel=True."
            )
    if any(isinstance(argument, np.random.Generator) for argument in arguments):
        raise SettingError(
            f"{name} is given a NumPy Generator, from which threads would draw in no fixed order. "
            "Call np.random's functions inside it instead, since they are seeded for each block."
        )
