"""All the tables from which Ranker's features are read, and how further rows enter them."""

import dataclasses
from typing import Self

import numpy as np

from fastrev._kernels.models.rerank import Scorer
from fastrev._kernels.models.tables import Links, Vectors
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, USERS, Training
from fastrev.data.duplicates import pair_keys
from fastrev.models.ranking.ranker import links, vectors
from fastrev.models.ranking.ranker.catalogue import Catalogue, spectral_vectors
from fastrev.models.ranking.ranker.features import SIGNAL_WEIGHTS
from fastrev.models.ranking.ranker.item_texts import ItemTexts
from fastrev.models.ranking.ranker.rows import DAY, HISTORY_COLUMNS, NO_REVIEW, Rows, quantiles_of
from fastrev.models.ranking.ranker.text import Texts


def bytes_for_signals(n_rows: int, sizes: tuple[int, int]) -> int:
    """About the most memory that making the tables of so many rows takes."""
    return 150 * n_rows + 100 * sizes[USERS] + 5000 * sizes[ITEMS]


@dataclasses.dataclass(frozen=True, eq=False)
class Signals:
    """The users' and the items' tables.

    Attributes
    ----------
    histories : Links
        From each user to their items, earliest first, with each row's liking, age and day.
    user_texts : Vectors
        The sum of the vectors of each user's reviews. It has no rows if the fit had no text.
    catalogue : Catalogue
    item_texts : ItemTexts
    has_times : bool
    """

    histories: Links
    user_texts: Vectors
    catalogue: Catalogue
    item_texts: ItemTexts
    has_times: bool

    @classmethod
    def of(cls, rows: Rows, texts: Texts | None, has_times: bool, training: Training) -> Self:
        """The tables of some of the training rows."""
        empty = cls(
            histories=links.no_links(HISTORY_COLUMNS),
            user_texts=vectors.zero_vectors(),
            catalogue=Catalogue.before_any_row(),
            item_texts=ItemTexts.before_any_row(),
            has_times=has_times,
        )
        return empty.updated(rows, texts, training)

    def updated(
        self, rows: Rows, texts: Texts | None, new: Training, spectral: Vectors | None = None
    ) -> Self:
        """The tables with further rows. The singular vectors are found again, unless given."""
        has_new_row = np.zeros(new.sizes[USERS], bool)
        has_new_row[rows.users] = True
        earlier = Rows.of_histories(self.histories)
        is_replaced = has_new_row[earlier.users]
        is_replaced[is_replaced] = np.isin(
            pair_keys(earlier.users[is_replaced], earlier.items[is_replaced]),
            pair_keys(rows.users, rows.items),
        )
        every = earlier.take(~is_replaced).followed_by(rows).in_order()
        histories = every.as_histories(new.sizes, quantiles_of(every.days))

        is_stale = np.zeros(new.sizes[ITEMS], bool)
        is_stale[every.items[has_new_row[every.users]]] = True
        del earlier, every
        if spectral is None:
            spectral = spectral_vectors(histories, new.rng("spectral"), new.team)
        catalogue = self.catalogue.updated(histories, is_stale, spectral, self.has_times, new.team)
        without_new_text = dataclasses.replace(self, histories=histories, catalogue=catalogue)
        return without_new_text._with_texts(rows, texts, new.team)

    def folded_in(self, rows: Rows, texts: Texts | None, new: Training) -> Self:
        """The tables with rows for new users and items, while those of the known ones stay."""
        of_new_users = rows.in_order()
        of_new_users = of_new_users.take(of_new_users.users >= self.histories.n_sources)
        day_quantiles = quantiles_of(self.histories.values[:, DAY])
        histories = links.joined(
            self.histories, of_new_users.as_histories(new.sizes, day_quantiles)
        )
        if new.sizes[ITEMS] == self.histories.n_targets:
            user_texts = self._user_texts_with(rows, texts, histories.n_sources, new.team)
            user_texts = vectors.extended(self.user_texts, user_texts)
            return dataclasses.replace(self, histories=histories, user_texts=user_texts)

        spectral = vectors.extended(self.catalogue.spectral, vectors.zero_vectors(new.sizes[ITEMS]))
        newer = self.updated(rows, texts, new, spectral)
        return dataclasses.replace(
            self,
            histories=histories,
            user_texts=vectors.extended(self.user_texts, newer.user_texts),
            catalogue=self.catalogue.with_new_items_of(newer.catalogue),
            item_texts=self.item_texts.with_new_items_of(newer.item_texts),
        )

    def scorer(self, network: Float32s | None = None, future_weight: float = 0) -> Scorer:
        """The kernel over these tables. Without a network, it gives only features."""
        keywords = self.item_texts.keywords
        return Scorer(
            histories=self.histories,
            neighbours=self.catalogue.neighbours,
            keywords=links.resized(keywords, self.histories.n_targets, keywords.n_targets),
            postings=self.item_texts.postings,
            spectral=self.catalogue.spectral,
            periods=self.catalogue.periods,
            item_texts=self.item_texts.contents,
            audiences=self.item_texts.audiences,
            user_texts=self.user_texts,
            item_facts=self.catalogue.facts,
            degrees=self.catalogue.degrees,
            priors=self.catalogue.priors,
            by_prior=self.catalogue.by_prior,
            signal_weights=SIGNAL_WEIGHTS,
            network=network,
            future_weight=future_weight,
        )

    def _with_texts(self, rows: Rows, texts: Texts | None, team: ThreadPool) -> Self:
        if texts is None:
            return self
        rows = rows.take(rows.reviews != NO_REVIEW)
        user_texts = self._user_texts_with(rows, texts, self.histories.n_sources, team)
        item_texts = self.item_texts.updated(
            rows, texts, user_texts, self.histories.n_targets, team
        )
        return dataclasses.replace(self, user_texts=user_texts, item_texts=item_texts)

    def _user_texts_with(
        self, rows: Rows, texts: Texts | None, n_users: int, team: ThreadPool
    ) -> Vectors:
        if texts is None:
            return self.user_texts
        reviews = links.grouped(rows.users, rows.reviews, (n_users, texts.spans.n_texts))
        return vectors.pooled(reviews, texts.vectors, team, onto=self.user_texts)
