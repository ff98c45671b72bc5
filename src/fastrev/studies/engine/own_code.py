"""A digest of fastrev's own code, compiled kernels included, and of the libraries under it."""

import contextlib
import functools
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path
from typing import NamedTuple

from fastrev.errors import StudyError

# This module's name has a dot for each folder from the package's own down to this file's.
PACKAGE = Path(__file__).parents[__name__.count(".") - 1]
_CODE_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
# Nothing in these folders takes part in a fit.
_SKIPPED_FOLDERS = {"__pycache__", "cli", "report"}
_LIBRARIES = "gensim", "numpy", "scipy", "torch"


class _FileState(NamedTuple):
    size: int
    modified_ns: int


def _code_files() -> dict[str, _FileState]:
    """The state of each file on which a trial's outcome can depend, by its path."""
    files = {}
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = set(subfolders) - _SKIPPED_FOLDERS
        for name in names:
            if name.endswith(_CODE_SUFFIXES):
                path = os.path.join(folder, name)
                status = os.stat(path)
                files[path] = _FileState(status.st_size, status.st_mtime_ns)
    return files


_FILES_AT_IMPORT = _code_files()


@functools.cache
def _digest_of_files() -> str:
    digest = hashlib.sha256()
    for path in sorted(map(Path, _FILES_AT_IMPORT)):
        digest.update(path.relative_to(PACKAGE).as_posix().encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def fastrev_digest() -> str:
    """A digest of fastrev's files, which tells apart two builds that carry one version number."""
    if _code_files() != _FILES_AT_IMPORT:
        raise StudyError(
            "fastrev's files have changed since it was imported, so results could not be traced "
            "to one version of the code. Restart Python."
        )
    return _digest_of_files()


@functools.cache
def library_versions() -> dict[str, str]:
    """The versions of Python and of the installed libraries that do a fit's arithmetic."""
    from importlib import metadata

    versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
