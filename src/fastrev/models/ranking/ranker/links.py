"""Makes, joins and stores `Links`, the sparse lists in which Ranker keeps what it knows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Bools, Float32s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader

_SOURCES_PER_TASK = 256
_MOST_TASKS = 200


def no_links(n_columns: int) -> Links:
    """Links that have no source yet."""
    return Links(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros((0, n_columns), "f"), 0)


def sources_of(links: Links) -> Int32s:
    """The source of each link."""
    return np.repeat(np.arange(links.n_sources, dtype=np.int32), np.diff(links.starts))


def links_of(links: Links, source: int) -> tuple[Int32s, Float32s]:
    """One source's targets and their values."""
    span = slice(links.starts[source], links.starts[source + 1])
    return links.targets[span], links.values[span]


def reduced(operation: np.ufunc, links: Links, values: Float32s) -> Float32s:
    """For each source, the sum or the like of a value for each of its links, or 0 with none."""
    has_links = np.diff(links.starts) > 0
    results = np.zeros(links.n_sources, np.float32)
    results[has_links] = operation.reduceat(values, links.starts[:-1][has_links])
    return results


def grouped(sources: Any, targets: Any, shape: tuple[int, int], weights: Any = None) -> Links:
    """Links with one column, the weights or else ones. Those of a repeated pair are added up."""
    from scipy.sparse import csr_array

    if weights is None:
        weights = np.ones(len(sources), np.float32)
    return from_matrix(csr_array((weights, (sources, targets)), shape=shape))


def from_matrix(matrix: Any) -> Links:
    """A CSR matrix as links from its rows to its columns."""
    return Links(matrix.indptr, matrix.indices, matrix.data[:, None], matrix.shape[1])


def resized(links: Links, n_sources: int, n_targets: int) -> Links:
    """The same links, with further sources that have none."""
    starts = np.pad(links.starts, (0, n_sources - links.n_sources), "edge")
    return Links(starts, links.targets, links.values, n_targets)


def only(links: Links, keep: Bools) -> Links:
    """The links that a mask marks."""
    n_kept_before = np.r_[0, np.cumsum(keep)]
    values = np.compress(keep, links.values, axis=0)
    return Links(n_kept_before[links.starts], links.targets[keep], values, links.n_targets)


def joined(first: Links, second: Links) -> Links:
    """Each source's links in `first`, and then its links in `second`, whose shape may be larger."""
    if not len(first.targets):
        return second
    first = resized(first, second.n_sources, second.n_targets)
    sizes = np.column_stack([np.diff(first.starts), np.diff(second.starts)]).ravel()
    is_second = np.repeat(np.arange(len(sizes)) % 2 == 1, sizes)
    origins = np.empty(len(is_second), np.int64)
    origins[~is_second] = np.arange(len(first.targets))
    origins[is_second] = np.arange(len(first.targets), len(origins))
    targets = np.r_[first.targets, second.targets][origins]
    values = np.concatenate([first.values, second.values]).take(origins, axis=0)
    return Links(first.starts + second.starts, targets, values, second.n_targets)


def renewed(
    old: Links, is_stale: Bools, find: Callable[[Int32s], Links], team: ThreadPool
) -> Links:
    """Replace the links of the sources that a mask marks by those that `find` gives for them."""
    stale = np.flatnonzero(is_stale).astype(np.int32)
    n_tasks = min(1 + len(stale) // _SOURCES_PER_TASK, _MOST_TASKS)
    parts = team.map(find, np.array_split(stale, n_tasks))
    sizes = np.zeros(len(is_stale), np.int64)
    sizes[stale] = np.concatenate([np.diff(part.starts) for part in parts])
    found = Links(
        np.r_[0, np.cumsum(sizes)],
        np.concatenate([part.targets for part in parts]),
        np.concatenate([part.values for part in parts]),
        parts[0].n_targets,
    )
    del parts
    is_kept = np.repeat(~is_stale[: old.n_sources], np.diff(old.starts))
    return joined(only(old, is_kept), found)


def stored_links(links: Links) -> dict[str, Any]:
    """The entries of the model file."""
    return {"starts": links.starts, "targets": links.targets, "values": links.values}


def restored_links(stored: ArrayReader, shape: tuple[int, int], n_columns: int) -> Links:
    """Read back what `stored_links` gave, for this many sources and targets."""
    n_sources, n_targets = shape
    targets = stored.within("targets", np.int32, None, below=n_targets)
    starts = stored.array("starts", np.int64, n_sources + 1)
    covers_the_links = starts[0] == 0 and starts[-1] == len(targets)
    stored.require(covers_the_links and (np.diff(starts) >= 0).all(), "starts")
    values = stored.array("values", np.float32, len(targets), n_columns)
    return Links(starts, targets, values, n_targets)
