"""Imports a library that belongs to an optional extra."""

import importlib
from types import ModuleType

from fastrev.errors import MissingExtraError

# What may stop an extra from installing.
_OBSTACLES = {"gensim": " gensim 4.4 installs only on Python 3.13 and older."}


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module, or raise a `MissingExtraError` that says how to install it.

    Parameters
    ----------
    module : str
        The module's full name.
    extra : str
        The extra of fastrev that installs it.
    purpose : str
        What needs it, as the subject of a sentence, such as "A data frame".
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise MissingExtraError(
            f"{purpose} needs {library} ({error}). Install the extra "
            f"fastrev[{extra}]: in fastrev's folder, run pip install '.[{extra}]'."
            + _OBSTACLES.get(extra, "")
        ) from error
