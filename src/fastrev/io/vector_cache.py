"""Keeps on disk the vectors that one model gave to texts.

A model has a folder of files, each with a batch of vectors and the hashes of their texts. A file
appears whole and never changes, so any number of runs can share the folder without a lock.
"""

import contextlib
import hashlib
import secrets
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.files import replacing
from fastrev.errors import FastrevWarning
from fastrev.io.catalogue.download import cache_folder

Keys = NDArray[np.bytes_]

_KEY_BYTES = 16
_PRIVATE_FOLDER = 0o700
_PRIVATE_FILE = 0o600


def keys_of(texts: Iterable[str]) -> Keys:
    """A hash of each text."""
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    hashes = [hashlib.sha256(text).digest()[:_KEY_BYTES] for text in encoded]
    return np.array(hashes, f"S{_KEY_BYTES}")


class VectorCache:
    """The vectors of one model.

    Parameters
    ----------
    identity : str or None
        Any text that changes whenever the model's vectors could. None keeps and finds nothing.
    """

    def __init__(self, identity: str | None) -> None:
        self._folder: Path | None = None
        if identity is not None:
            name = hashlib.sha256(identity.encode(errors="replace")).digest()[:_KEY_BYTES].hex()
            self._folder = cache_folder() / "vectors" / name

    def find(self, keys: Keys) -> Iterator[tuple[Int64s, Float32s]]:
        """Batches of the vectors that are here, each with its positions among the sorted `keys`."""
        for path in sorted(self._folder.glob("*.npz")) if self._folder else []:
            # An archive has a checksum for each array. Damage raises errors of many kinds, and
            # any of them only means that these texts are encoded again.
            try:
                found = _found_in(path, keys)
            except MemoryError:
                raise
            except Exception:
                with contextlib.suppress(OSError):
                    path.unlink()
                continue
            if found is not None:
                yield found

    def add(self, keys: Keys, vectors: Float32s) -> None:
        """Keep these vectors. If that fails, warn and keep no more, so that the run goes on."""
        if self._folder is None:
            return
        try:
            for folder in self._folder.parent, self._folder:
                folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
            path = self._folder / f"{secrets.token_hex(_KEY_BYTES)}.npz"
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, keys=keys, vectors=vectors)
            path.chmod(_PRIVATE_FILE)
        except OSError as error:
            self._folder = None
            warnings.warn(
                f"The vectors cannot be kept for the next run ({error}). Set FASTREV_CACHE to a "
                "folder that can be written to.",
                FastrevWarning,
                stacklevel=4,
            )


def _found_in(path: Path, keys: Keys) -> tuple[Int64s, Float32s] | None:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        stored_keys = archive["keys"]
        positions = np.searchsorted(keys[:-1], stored_keys)
        is_wanted = keys[positions] == stored_keys
        return (positions[is_wanted], archive["vectors"][is_wanted]) if is_wanted.any() else None
