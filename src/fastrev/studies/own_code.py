"""A digest of fastrev's own code, compiled kernels included, and of the libraries under it."""

import contextlib
import functools
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path

from fastrev.errors import StudyError

PACKAGE = Path(__file__).parents[1]
_CODE_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
_NO_PART_OF_A_FIT = {"__pycache__", "cli", "report"}
_LIBRARIES = "gensim", "lightgbm", "numpy", "scipy", "torch"


def _code_files() -> dict[str, tuple[int, int]]:
    """The size and the time of each file on which a trial's outcome can depend."""
    files = {}
    for folder, folders, names in os.walk(PACKAGE):
        folders[:] = set(folders) - _NO_PART_OF_A_FIT
        for name in names:
            if name.endswith(_CODE_SUFFIXES):
                status = os.stat(path := os.path.join(folder, name))
                files[path] = status.st_size, status.st_mtime_ns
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
    """Tells apart two builds that carry one version number."""
    if _code_files() != _FILES_AT_IMPORT:
        raise StudyError(
            "fastrev's files have changed since it was imported, so results could not be traced "
            "to one version of the code. Restart Python."
        )
    return _digest_of_files()


@functools.cache
def library_versions() -> dict[str, str]:
    """Of Python, and of the installed libraries that do a fit's arithmetic."""
    from importlib import metadata

    versions = {"python": "{}.{}".format(*sys.version_info)}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
