"""Downloads a named data set from its publisher, once, and keeps it in a cache."""

import difflib
import os
import sys
import time
from pathlib import Path
from typing import Any

from fastrev._utils.files import replacing
from fastrev.errors import DataError
from fastrev.io.catalogue.integrity import (
    CutOffError,
    require_checksum,
    require_right_start,
    require_whole,
)
from fastrev.io.catalogue.published import CATALOGUE, DataSet

_TIMEOUT_SECONDS = 30
_SECONDS_BETWEEN_TRIES = (0.5, 2.0)
# The HTTP statuses of a server that is busy or down for a while.
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)


def looks_like_a_name(path: str) -> bool:
    """Whether this begins like a name in the catalogue, so that a slip in the rest gets a hint."""
    release, slash, _ = path.lower().partition("/")
    if not slash or os.path.isdir(release):
        return False
    return any(name.startswith(f"{release}/") for name in CATALOGUE)


def info(name: str) -> DataSet:
    """Look up a published data set, without downloading it.

    Parameters
    ----------
    name : str
        One of `fastrev.datasets.names()`, in any letter case.

    Returns
    -------
    DataSet
        A named tuple with its `url`, its `citation`, and its `checksum` if one is known.

    Raises
    ------
    DataError
        If there is no such data set. The message suggests the nearest names.
    """
    key = str(name).lower()
    if key in CATALOGUE:
        return CATALOGUE[key]
    nearest = difflib.get_close_matches(key, CATALOGUE, n=3, cutoff=0.4)
    hint = f" The nearest are: {', '.join(nearest)}." if nearest else ""
    raise DataError(f"There is no data set {name!r}.{hint} `fastrev datasets` lists them all.")


def fetch(name: str, *, progress: bool = True) -> Path:
    """Download a published data set unless it is in the cache, and give the path of its file.

    The cache is the folder that the environment variable `FASTREV_CACHE` names, or else the
    system's usual one. A download is kept only if it is complete. After a failure that may be
    temporary it is tried again, three times in all.

    Parameters
    ----------
    name : str
        One of `fastrev.datasets.names()`, in any letter case.
    progress : bool, default True
        Whether a download prints its address, the citation and a progress bar to standard error.

    Returns
    -------
    pathlib.Path
        The file in the cache, as the publisher serves it.

    Raises
    ------
    DataError
        If there is no such data set, or it cannot be downloaded. The message then says where to
        get the file by hand, and where to put it.
    """
    data_set = info(name)
    path = _cache_path(name, data_set)
    cache_note = ""
    if path.exists():
        problem = _problem_of_cached_file(data_set, path)
        if problem is None:
            return path
        cache_note = f" The file there now cannot be used, as {problem}."
    if progress:
        print(f"Downloading {data_set.url}\nPlease cite {data_set.citation}.", file=sys.stderr)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _download_with_retries(data_set, path, progress)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name} could not be downloaded. Get it from {data_set.url} and put it at {path}."
            f"{cache_note} The cause: {error}"
        ) from None
    return path


def cache_folder() -> Path:
    """The folder that `FASTREV_CACHE` names, or else the system's usual cache for fastrev."""
    import pooch

    return Path(os.environ.get("FASTREV_CACHE") or pooch.os_cache("fastrev")).expanduser()


def _cache_path(name: str, data_set: DataSet) -> Path:
    release = name.lower().partition("/")[0]
    file_name = data_set.url.rpartition("/")[2]
    return cache_folder() / release / file_name


def _problem_of_cached_file(data_set: DataSet, path: Path) -> str | None:
    """Why the file in the cache cannot be used, or None if it can."""
    try:
        require_right_start(path, path.suffix)
        if data_set.checksum:
            require_checksum(path, data_set.checksum)
        elif path.suffix == ".csv":
            # An archive needs no such check, because reading it shows whether it is cut off.
            require_whole(path, path.suffix, end_was_marked=True)
    except ValueError as error:
        return str(error)
    return None


def _download_with_retries(data_set: DataSet, path: Path, progress: bool) -> None:
    for seconds in _SECONDS_BETWEEN_TRIES:
        try:
            _download(data_set, path, progress)
            return
        except (OSError, ValueError) as error:
            if not _may_be_temporary(error):
                raise
        time.sleep(seconds)
    _download(data_set, path, progress)


def _may_be_temporary(error: Exception) -> bool:
    """Whether another try could go better. After a refusal, wrong file or full disk it will not."""
    import requests

    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in _TEMPORARY_STATUSES
    return isinstance(error, CutOffError | requests.RequestException)


def _download(data_set: DataSet, path: Path, progress: bool) -> None:
    """Download the file once, and put it at `path` only if it passes the checks."""
    import pooch

    # pooch does not return the response, so a hook keeps it. Redirections come before the last.
    responses: list[Any] = []
    downloader = pooch.HTTPDownloader(
        progressbar=progress,
        timeout=_TIMEOUT_SECONDS,
        hooks={"response": lambda response, **_: responses.append(response)},
    )
    with replacing(path) as draft:
        downloader(data_set.url, str(draft), pooch=None)
        require_right_start(draft, path.suffix)
        if data_set.checksum:
            require_checksum(draft, data_set.checksum)
        else:
            headers = responses[-1].headers
            end_was_marked = "Content-Length" in headers or "Transfer-Encoding" in headers
            require_whole(draft, path.suffix, end_was_marked=end_was_marked)
