"""Fetches a named data set from its publisher, once."""

import difflib
import os
import sys
import time
from pathlib import Path
from typing import Any

from fastrev._utils.files import replacing
from fastrev.errors import DataError
from fastrev.io.catalogue.published import CATALOGUE, DataSet
from fastrev.io.catalogue.whole_files import CutOffError, require_right_start, require_whole

_SECONDS_OF_SILENCE = 30
_SECONDS_BETWEEN_TRIES = 0.5, 2.0
_PASSING_STATUSES = 408, 429, 500, 502, 503, 504


def is_named(path: str) -> bool:
    """Whether this begins like a name in the catalogue, so that a slip in the rest gets a hint."""
    release, slash, _ = path.lower().partition("/")
    return (
        bool(slash)
        and not os.path.isdir(release)
        and any(name.startswith(f"{release}/") for name in CATALOGUE)
    )


def info(name: str) -> DataSet:
    """The set's address, citation and checksum."""
    if (found := CATALOGUE.get(str(name).lower())) is None:
        close = difflib.get_close_matches(str(name).lower(), CATALOGUE, 3, 0.4)
        hint = f" The nearest are: {', '.join(close)}." if close else ""
        raise DataError(f"There is no data set {name!r}.{hint} `fastrev datasets` lists them all.")
    return found


def _may_pass(error: Exception) -> bool:
    """Whether another try could go better. A refusal, a wrong file or a full disk will not."""
    import requests

    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _PASSING_STATUSES
    return isinstance(error, CutOffError | requests.RequestException)


def _require_checksum(path: Path, checksum: str) -> None:
    import pooch

    algorithm, _, expected = checksum.rpartition(":")
    if pooch.file_hash(str(path), algorithm or "sha256") != expected:
        raise ValueError("it does not match the published checksum")


def _download_once(source: DataSet, path: Path, progress: bool) -> None:
    import pooch

    responses: list[Any] = []
    download = pooch.HTTPDownloader(
        progressbar=progress,
        timeout=_SECONDS_OF_SILENCE,
        hooks={"response": lambda response, **_: responses.append(response)},
    )
    with replacing(path) as draft:
        download(source.url, str(draft), None)
        require_right_start(draft, path.name)
        if source.checksum:
            _require_checksum(draft, source.checksum)
        else:
            headers = responses[-1].headers
            end_was_marked = "Content-Length" in headers or "Transfer-Encoding" in headers
            require_whole(draft, path.name, end_was_marked)


def _download(source: DataSet, path: Path, progress: bool) -> None:
    for seconds in _SECONDS_BETWEEN_TRIES:
        try:
            return _download_once(source, path, progress)
        except (OSError, ValueError) as error:
            if not _may_pass(error):
                raise
        time.sleep(seconds)
    return _download_once(source, path, progress)


def _cached_problem(source: DataSet, path: Path) -> str | None:
    """Why the file in the cache cannot be used, or None if it can."""
    try:
        require_right_start(path, path.name)
        if source.checksum:
            _require_checksum(path, source.checksum)
        elif path.suffix == ".csv":  # the reader notices when a compressed file is cut off
            require_whole(path, path.name, end_was_marked=True)
    except ValueError as error:
        return str(error)
    return None


def fetch(name: str, *, progress: bool = True) -> Path:
    """The set's file in the cache: FASTREV_CACHE, or the system's usual folder.

    A download is kept only if it is whole, and a failure that may pass is tried three times.
    """
    import pooch

    source = info(name)
    cache = Path(os.environ.get("FASTREV_CACHE") or pooch.os_cache("fastrev")).expanduser()
    path = cache / name.lower().partition("/")[0] / source.url.rpartition("/")[2]
    there = ""
    if path.exists():
        if (problem := _cached_problem(source, path)) is None:
            return path
        there = f" The file there now cannot be used, as {problem}."
    if progress:
        print(f"Downloading {source.url}\nPlease cite {source.citation}.", file=sys.stderr)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _download(source, path, progress)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name} could not be downloaded. Get it from {source.url} and put it at {path}."
            f"{there} The cause: {error}"
        ) from None
    return path
