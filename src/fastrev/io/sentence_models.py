"""Finds and loads the sentence-transformers model that the user named."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastrev._utils.extras import import_extra
from fastrev._utils.memory import explaining_a_full_gpu
from fastrev._utils.terminal import printable
from fastrev.errors import SettingError

_PURPOSE = "Embedding reviews"
# sentence-transformers looks for a name that has no owner under this one.
_USUAL_OWNER = "sentence-transformers"


def checked_name(model: object) -> str:
    """A folder's path or a name on the hub. What can only be a path never goes to the hub."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model).strip():
        raise SettingError(
            "The model must be the name of a sentence-transformers model, such as "
            f"'all-MiniLM-L6-v2', or its folder, not {repr(model)[:60]}. Vectors that you have "
            "made yourself go to with_vectors."
        )
    name: str = os.path.expanduser(model)
    is_a_path = isinstance(model, os.PathLike) or name.startswith((".", "~")) or os.path.isabs(name)
    if (is_a_path or os.path.exists(name)) and not os.path.isdir(name):
        raise SettingError(f"There is no folder {name!r} to load a model from.")
    return name


def identity_of(name: str) -> str | None:
    """What tells this model from every other, found without loading it or asking the hub.

    That is the sizes and times of a folder's files, or the revision that was last downloaded. It is
    None for a model that has not been downloaded.
    """
    if os.path.isdir(name):
        folder = Path(name).resolve()
        files = {path: path.stat() for path in sorted(folder.rglob("*")) if path.is_file()}
        return repr([(str(path), each.st_size, each.st_mtime_ns) for path, each in files.items()])

    hub = import_extra("huggingface_hub", extra="embeddings", purpose=_PURPOSE)
    downloads = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    for repository in [name] if "/" in name else [f"{_USUAL_OWNER}/{name}", name]:
        for file in "modules.json", "config.json":
            try:
                path = hub.try_to_load_from_cache(repository, file, cache_dir=downloads)
            except ValueError:  # No model can have such a name, as loading it will say.
                return None
            if isinstance(path, str):
                return f"{repository}@{Path(path).parent.name}"
    return None


@contextlib.contextmanager
def _bars_of_loading(*, show: bool) -> Iterator[None]:
    """Hide the library's own progress bars for a while, unless they are wanted."""
    logging = import_extra("transformers.utils.logging", extra="embeddings", purpose=_PURPOSE)
    with contextlib.ExitStack() as afterwards:
        if not show and logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            afterwards.callback(logging.enable_progress_bar)
        yield


def load_model(name: str, device: str | None, *, progress: bool) -> Any:
    """The model, downloaded if need be. No code that comes with it is run."""
    library = import_extra("sentence_transformers", extra="embeddings", purpose=_PURPOSE)
    try:
        with _bars_of_loading(show=progress), explaining_a_full_gpu("Leave out the device."):
            return library.SentenceTransformer(
                name,
                device=None if device == "auto" else device or "cpu",
                trust_remote_code=False,
                local_files_only=os.path.isdir(name),
            )
    except MemoryError:
        raise
    except Exception as error:  # The hub, the network, PyTorch and each format have their own.
        cause = printable(" ".join(str(error).split())[:400])
        raise SettingError(
            f"The model {name!r} could not be loaded on the device {device or 'cpu'!r}. Check its "
            "name and the connection, or give its folder. fastrev runs no code that comes with a "
            f"model. The cause: {cause}"
        ) from error
