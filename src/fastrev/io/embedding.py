"""`fastrev.embed`: gives each review a vector, from a sentence-transformers model."""

import dataclasses
import os
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float32s, Int64s, Strings
from fastrev._utils.files import Pathlike
from fastrev._utils.memory import explaining_a_full_gpu, require_memory
from fastrev._utils.settings import Flag, IntRange
from fastrev.data.reviews import Reviews
from fastrev.data.vectors import NO_VECTOR, VectorColumn
from fastrev.errors import DataError, SettingError
from fastrev.io.sentence_models import checked_name, identity_of, load_model
from fastrev.io.vector_cache import Keys, VectorCache, keys_of

# The vectors are saved after every so many texts, so an interrupted run loses no more.
_TEXTS_PER_STEP = 512


def embed(
    reviews: Reviews,
    model: Pathlike,
    *,
    device: str | None = None,
    batch_size: int = 32,
    cache: bool = True,
    progress: bool = True,
) -> Reviews:
    """Give each review a vector, by encoding its text with a sentence-transformers model.

    Each text is encoded by itself, as it was written, up to the model's longest input. So it is
    safe to embed before splitting. Identical texts are encoded once, and a blank one gets zeros.

    Parameters
    ----------
    reviews : Reviews
        The rows. Take any k-core first, since encoding is slow.
    model : str or path
        A model's name on the Hugging Face Hub, such as `"all-MiniLM-L6-v2"`, which is downloaded
        at its first use. It may also be a folder that holds a model. Code that comes with a model
        is never run.
    device : str or None, default None
        None is the CPU. `"auto"` uses a GPU if there is one, and `"cuda"` or `"mps"` names one.
    batch_size : int, default 32
        How many texts the model takes at once.
    cache : bool, default True
        Whether to keep the vectors on disk, and to reuse those that are there. They go to the
        folder `vectors`, in the one that `FASTREV_CACHE` names or else in the system's usual cache.
        If every text is there, the model is not loaded.
    progress : bool, default True
        Whether to show a progress bar on standard error.

    Returns
    -------
    Reviews
        The same rows with these vectors, in place of any that they had.

    Raises
    ------
    DataError
        If the reviews have no text.
    SettingError
        If the model cannot be loaded.
    MissingExtraError
        If the extra `embeddings` is not installed.
    """
    name = checked_name(model)
    IntRange(1).check("batch_size", batch_size)
    Flag().check("cache", cache)
    Flag().check("progress", progress)
    texts = _texts_of(reviews)
    is_written = np.array([bool(text.strip()) for text in texts], bool)
    if not is_written.any():
        raise DataError(
            "These reviews have no text to embed. Name its column with text=NAME (--text NAME)."
        )
    written = texts[is_written]
    keys, first_rows, positions = np.unique(
        keys_of(written), return_index=True, return_inverse=True
    )

    identity = identity_of(name) if cache else None
    vectors = _Vectors(keys, identity)
    if not vectors.is_known.all():
        encoder = load_model(name, device, progress=progress)
        # Loading may have downloaded the model, or a newer revision of it.
        if cache and (loaded_identity := identity_of(name)) != identity:
            vectors = _Vectors(keys, loaded_identity)
        with explaining_a_full_gpu("Use a smaller batch_size, or leave out the device."):
            vectors.encode_the_rest(written[first_rows], encoder, batch_size, progress)

    rows = np.full(len(reviews), NO_VECTOR)
    rows[is_written] = positions
    column = VectorColumn(vectors.table, rows)
    # A protocol goes into reports, where a path would name the user's folders.
    shown = os.path.basename(os.path.abspath(name)) if os.path.isdir(name) else name
    step = {"step": "embed", "model": shown, "width": column.width}
    return dataclasses.replace(reviews, vector_column=column, protocol=(*reviews.protocol, step))


def _texts_of(reviews: Reviews) -> Strings:
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"embed takes Reviews, not {kind}. Pass it through fastrev.read.")
    # Unlike `reviews.texts`, this leaves no copy of every text with the reviews.
    return reviews.text_column.raw() if reviews.text_column else np.zeros(0, object)


class _Vectors:
    """The vectors of the distinct texts, of which those in the cache are known from the start.

    Attributes
    ----------
    table : ndarray of shape (n_texts, width)
        Its width is 0 until the first vector is known.
    is_known : ndarray of shape (n_texts,)
        Marks the rows of `table` that are filled.
    """

    def __init__(self, keys: Keys, identity: str | None) -> None:
        self.table: Float32s = np.zeros((len(keys), 0), np.float32)
        self.is_known = np.zeros(len(keys), bool)
        self._keys = keys
        self._cache = VectorCache(identity)
        for positions, vectors in self._cache.find(keys):
            self._put(positions, vectors)

    def encode_the_rest(
        self, texts: Strings, encoder: Any, batch_size: int, progress: bool
    ) -> None:
        """Encode the texts that are not known, and add them to the cache."""
        from tqdm import tqdm

        missing = np.flatnonzero(~self.is_known)
        # Texts of like length need little padding, and the longest show a lack of memory at once.
        missing = missing[np.argsort([-len(text) for text in texts[missing]], kind="stable")]
        n_texts = max(_TEXTS_PER_STEP, batch_size)
        with tqdm(
            desc="Embedding",
            total=len(texts),
            initial=len(texts) - len(missing),
            unit=" texts",
            disable=not progress,
        ) as bar:
            for start in range(0, len(missing), n_texts):
                positions = missing[start : start + n_texts]
                vectors = _encoded(texts[positions], encoder, batch_size)
                self._put(positions, vectors)
                self._cache.add(self._keys[positions], vectors)
                bar.update(len(positions))

    def _put(self, positions: Int64s, vectors: Float32s) -> None:
        if not self.is_known.any():
            shape = len(self._keys), vectors.shape[1]
            require_memory(4 * shape[0] * shape[1], "Embedding", "Take a k-core first.")
            self.table = np.zeros(shape, np.float32)
        self.table[positions] = vectors
        self.is_known[positions] = True


def _encoded(texts: Strings, encoder: Any, batch_size: int) -> Float32s:
    # A tokenizer refuses half of a character, which JSON can hold.
    whole = [text.encode(errors="replace").decode() for text in texts]
    vectors = encoder.encode(whole, batch_size=batch_size, show_progress_bar=False)
    if not np.isfinite(vectors).all():
        raise SettingError("The model gave numbers that are not finite. Try another, or the CPU.")
    return np.asarray(vectors, np.float32)


def embed_if_asked(
    reviews: Reviews, encoder: str | None, *, device: str | None = None, progress: bool = True
) -> Reviews:
    """What `--encoder` does to rows that are already cut to their k-core. None leaves them."""
    if encoder is None:
        return reviews
    return embed(reviews, encoder, device=device, progress=progress)
