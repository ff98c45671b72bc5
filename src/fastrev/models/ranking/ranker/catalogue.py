"""What Ranker knows of the items from who has them, and when."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.models import linking
from fastrev._kernels.models.tables import VECTOR_WIDTH, Links, Vectors
from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.models.ranking.ranker import links, popularity, sparse, vectors
from fastrev.models.ranking.ranker.rows import AGE, LIKING

# The column of a link to a neighbour that counts the users who have both items, as in tables.h.
SHARED = 0

_N_NEIGHBOURS = 100
# These two bound the work for an item of very many users, and a user of very many items.
_MOST_USERS = 2000
_WINDOW = 100
_NEIGHBOUR_COLUMNS = 4
# The SVD is of the busiest users and items. Other items' spectral vectors are zero.
_SPECTRAL_SHAPE = 100_000, 20_000
# An item's mean liking is shrunk as if it had this many average rows more.
_SHRINKAGE = 3
_PRIOR_WEIGHT = 0.7


class ItemFacts(NamedTuple):
    """The columns of `Catalogue.facts`, each with an entry for every item."""

    n_rows: Any
    fast_trend: Any
    trend: Any
    slow_trend: Any
    mean_liking: Any
    log_age_of_first_row: Any
    log_age_of_last_row: Any
    activity_of_users: Any
    strongest_lead: Any
    """The largest share of the item's users who have one other item, such as an earlier volume."""
    cohesion: Any
    """The sum of the squared cosines with its neighbours."""


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """The items' tables.

    Attributes
    ----------
    neighbours : Links
        From each item to those that share the most users with it, as `linking.neighbours` says.
    spectral : Vectors
        The leading right singular vectors of the matrix of users by items, scaled by its degrees.
    periods : Vectors
        Each item's number of rows in 64 periods that hold equally many, smoothed over time.
    facts : ndarray of shape (n_items, 10)
        The columns of `ItemFacts`.
    popularity_now : ndarray of shape (n_items,)
        Each item's score for an unknown user: the logarithm of its expected share of the next
        rows times its mean liking, over that of an average item.
    n_ranked : int
        The number of items at the last fit or update. The later ones were folded in.
    """

    neighbours: Links
    spectral: Vectors
    periods: Vectors
    facts: Float32s
    popularity_now: Float64s
    n_ranked: int

    @classmethod
    def before_any_row(cls) -> Self:
        """A catalogue for `updated` to fill."""
        facts = np.zeros((0, len(ItemFacts._fields)), np.float32)
        no_vectors = vectors.zero_vectors()
        return cls(
            links.no_links(_NEIGHBOUR_COLUMNS),
            no_vectors,
            no_vectors,
            facts,
            np.zeros(0),
            n_ranked=0,
        )

    def updated(
        self,
        histories: Links,
        is_stale: Bools,
        spectral: Vectors,
        has_times: bool,
        team: ThreadPool,
    ) -> Self:
        """The catalogue of these histories, in which only the stale items get new neighbours."""
        n_items = histories.n_targets
        n_rows = len(histories.targets)
        users = links.sources_of(histories)
        find_neighbours = functools.partial(
            linking.neighbours,
            histories,
            users,
            links.grouped(histories.targets, np.arange(n_rows), (n_items, n_rows)),
            most=_N_NEIGHBOURS,
            most_users=_MOST_USERS,
            window=_WINDOW,
            has_times=has_times,
        )
        neighbours = links.renewed(self.neighbours, is_stale, find_neighbours, team)
        facts = _facts(histories, users, neighbours, has_times)
        counts = [facts.fast_trend, facts.trend, facts.slow_trend, facts.n_rows]
        appeal = popularity.expected_shares(histories, users, counts) * facts.mean_liking
        return type(self)(
            neighbours=neighbours,
            spectral=spectral,
            periods=_periods(histories, team) if has_times else vectors.zero_vectors(),
            facts=np.stack(facts, axis=1, dtype=np.float32),
            popularity_now=np.log(appeal / appeal.mean() + 1e-12),
            n_ranked=n_items,
        )

    def with_new_items_of(self, newer: Self) -> Self:
        """This catalogue with a newer one's further items, and its links from and to them."""
        n_known = len(self.facts)
        found = newer.neighbours
        has_new_end = np.maximum(links.sources_of(found), found.targets) >= n_known
        return type(self)(
            neighbours=links.joined(self.neighbours, links.only(found, has_new_end)),
            spectral=newer.spectral,
            periods=vectors.extended(self.periods, newer.periods),
            facts=np.concatenate([self.facts, newer.facts[n_known:]]),
            popularity_now=np.r_[self.popularity_now, newer.popularity_now[n_known:]],
            n_ranked=self.n_ranked,
        )

    @property
    def columns(self) -> ItemFacts:
        """The facts by name."""
        return ItemFacts(*self.facts.T)

    @functools.cached_property
    def degrees(self) -> Float32s:
        """Each item's number of rows."""
        return np.ascontiguousarray(self.columns.n_rows)

    @functools.cached_property
    def priors(self) -> Float32s:
        """What popularity adds to each item's score in the first stage."""
        priors = np.zeros(len(self.facts), np.float32)
        for counts in self.columns.n_rows, self.columns.trend:
            length = np.sqrt(np.square(counts[: self.n_ranked], dtype=np.float64).sum())
            priors += _PRIOR_WEIGHT * counts / np.float32(length + 1e-9)
        return priors

    @functools.cached_property
    def by_prior(self) -> Int32s:
        """The items that were not folded in, by falling prior."""
        return np.argsort(-self.priors[: self.n_ranked], kind="stable").astype(np.int32)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "facts": self.facts,
            "popularity": self.popularity_now,
            "n_ranked": np.int64(self.n_ranked),
            **prefixed("neighbours", links.stored_links(self.neighbours)),
            **prefixed("spectral", vectors.stored_vectors(self.spectral)),
            **prefixed("periods", vectors.stored_vectors(self.periods)),
        }

    @classmethod
    def restored(cls, stored: ArrayReader, n_items: int, has_times: bool) -> Self:
        """Read back what `stored` gave."""
        shape = n_items, n_items
        return cls(
            neighbours=links.restored_links(stored.under("neighbours"), shape, _NEIGHBOUR_COLUMNS),
            spectral=vectors.restored_vectors(stored.under("spectral"), n_items),
            periods=vectors.restored_vectors(stored.under("periods"), n_items * has_times),
            facts=stored.array("facts", np.float32, n_items, len(ItemFacts._fields)),
            popularity_now=stored.array("popularity", np.float64, n_items),
            n_ranked=int(stored.within("n_ranked", np.int64, low=1, below=n_items + 1)),
        )


def spectral_vectors(histories: Links, rng: np.random.Generator, team: ThreadPool) -> Vectors:
    """The items' singular vectors, after busy users and items have been scaled down."""
    from scipy.sparse import csr_array

    user_degrees = np.diff(histories.starts)
    item_degrees = np.bincount(histories.targets, minlength=histories.n_targets)
    weights = np.repeat((user_degrees + 3.0) ** -0.5, user_degrees)
    weights *= ((item_degrees + 2.0) ** -0.25)[histories.targets]
    matrix = csr_array(
        (weights.astype(np.float32), histories.targets, histories.starts),
        shape=(histories.n_sources, histories.n_targets),
    )
    most_users, most_items = _SPECTRAL_SHAPE
    users = np.sort(np.argsort(-user_degrees, kind="stable")[:most_users])
    items = np.sort(np.argsort(-item_degrees, kind="stable")[:most_items])
    busiest = links.from_matrix(matrix[users][:, items])
    basis = sparse.singular_vectors([busiest], VECTOR_WIDTH, rng, team)

    compact = vectors.computed(len(items), basis.__getitem__, team)
    table = vectors.zero_vectors(histories.n_targets)
    table.codes[items] = compact.codes
    table.scales[items] = compact.scales
    return table


def _periods(histories: Links, team: ThreadPool) -> Vectors:
    periods = np.minimum(histories.values[:, AGE] * VECTOR_WIDTH, VECTOR_WIDTH - 1).astype(np.int32)
    counts = links.grouped(histories.targets, periods, (histories.n_targets, VECTOR_WIDTH))
    distances = np.abs(np.arange(VECTOR_WIDTH)[:, None] - np.arange(VECTOR_WIDTH))
    smoothing = vectors.computed(VECTOR_WIDTH, (0.5**distances).__getitem__, team)
    return vectors.pooled(counts, smoothing, team, onto=vectors.zero_vectors())


def _facts(histories: Links, users: Int32s, neighbours: Links, has_times: bool) -> ItemFacts:
    items = histories.targets.astype(np.intp)
    n_items = histories.n_targets
    degrees = np.bincount(items, minlength=n_items)

    def shrunk_means(values: Any) -> Any:
        sums = np.bincount(items, values, n_items) + _SHRINKAGE * values.mean()
        return sums / (degrees + _SHRINKAGE)

    ages = np.ascontiguousarray(histories.values[:, AGE])
    oldest = np.zeros(n_items, np.float32)
    newest = np.ones(n_items, np.float32)
    trends: list[Any] = [np.zeros(n_items)] * len(popularity.HALF_LIVES)
    if has_times:
        np.maximum.at(oldest, items, ages)
        np.minimum.at(newest, items, ages)
        trends = popularity.trends(items, ages, n_items)

    padded_degrees = (degrees + _SHRINKAGE).astype(np.float32)
    shared = neighbours.values[:, SHARED]
    most_shared = links.reduced(np.maximum, neighbours, shared)
    squares = links.reduced(np.add, neighbours, shared**2 / padded_degrees[neighbours.targets])
    return ItemFacts(
        n_rows=degrees,
        fast_trend=trends[0],
        trend=trends[1],
        slow_trend=trends[2],
        mean_liking=shrunk_means(histories.values[:, LIKING]),
        log_age_of_first_row=np.log(oldest + 0.002),
        log_age_of_last_row=np.log(newest + 0.002),
        activity_of_users=shrunk_means(np.log1p(np.diff(histories.starts))[users]),
        strongest_lead=most_shared / padded_degrees,
        cohesion=squares / padded_degrees,
    )
