"""All that a fitted Blend predicts from."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Bytes, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import NEEDS_FORMAT, ArrayReader, prefixed, unknown_first
from fastrev.core.training import ITEMS, USERS, Weights
from fastrev.models.blend.features import BIAS_SUM, PAIRS_PER_CALL, Group, PairFeatures
from fastrev.models.blend.joint import JointModel
from fastrev.models.blend.periods import NO_PERIOD, Periods
from fastrev.models.blend.profiles import Profiles
from fastrev.models.blend.review_encoder import ReviewEncoder
from fastrev.models.blend.rows import RatingThresholds
from fastrev.models.blend.stacker import Stacker


@dataclasses.dataclass(eq=False)
class BlendWeights:
    """A fitted Blend. Nothing but `n_threads` changes once it is made.

    Attributes
    ----------
    profiles : list of Profiles
        The users' profiles and the items'.
    joint : JointModel or None
        It is None in weights from a file of formats 1 to 3.
    stacker : Stacker
        Turns a pair's features into a correction of its two biases.
    encoder : ReviewEncoder
        Turns further reviews into vectors.
    thresholds : RatingThresholds
        What counts as a top or a low rating in a fold-in.
    n_fit_rows : int or None
        How many rows the fit shuffled. It is None in weights from a file of format 1.
    row_periods : ndarray or None
        The period of each rating that the model has learned, in the order of `Fitted.rated`. Only
        an update reads it. It is None unless the joint model has periods.
    ranker : Weights or None
        The weights of the Ranker that makes the lists, if one was fitted.
    n_threads : int or None
        The number of threads on which `score` runs.
    """

    profiles: list[Profiles]
    joint: JointModel | None
    stacker: Stacker
    encoder: ReviewEncoder
    thresholds: RatingThresholds
    n_fit_rows: int | None
    row_periods: Bytes | None
    ranker: Weights | None = None
    n_threads: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        # The features hold kernels, which cannot be pickled. They are rebuilt when needed.
        return {name: value for name, value in vars(self).items() if name != "features"}

    @property
    def periods(self) -> Periods | None:
        """The joint model's periods, if the fit had times."""
        return self.joint.periods if self.joint else None

    @functools.cached_property
    def features(self) -> PairFeatures:
        """What computes a pair's features from these profiles."""
        return PairFeatures(self.profiles, self.joint)

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions: the two biases plus the stacker's correction."""
        scores = np.empty(len(users))
        features = self.features
        alone = ThreadPool(1)

        def score_from(start: int) -> None:
            part = slice(start, start + PAIRS_PER_CALL)
            x = features.table(users[part], items[part], alone).values
            scores[part] = x[:, BIAS_SUM] + self.stacker.predict(x, alone)

        with ThreadPool(self.n_threads) as team:
            team.map(score_from, range(0, len(users), PAIRS_PER_CALL))
        return scores

    def terms(self, user: int, item: int) -> dict[str, float]:
        """One pair's score as its two biases and a term for each group of features."""
        with ThreadPool(1) as team:
            table = self.features.table(
                np.array([user], np.int32), np.array([item], np.int32), team
            )
        terms = {
            "user bias": float(self.profiles[USERS].biases[user]),
            "item bias": float(self.profiles[ITEMS].biases[item]),
        }
        # The last contribution is the intercept's, which belongs to no feature.
        groups = [*table.groups, Group.RATINGS]
        contributions = self.stacker.contributions(table.values[0])
        for group, contribution in zip(groups, contributions, strict=True):
            if contribution:
                terms[group.value] = terms.get(group.value, 0.0) + contribution
        return terms

    def copy(self) -> Self:
        """These same weights, since they never change."""
        return self

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""
        if self.ranker is not None and not self.ranker.is_finite():
            return False
        arrays = list(self._shared_entries().values())
        for profiles in self.profiles:
            arrays += profiles.float_arrays()
        if self.joint is not None:
            arrays += self.joint.float_arrays()
        return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")

    def stored(self) -> dict[str, Any]:
        """The entries of the model file. Weights from an earlier format give only its entries."""
        entries = {
            **self._shared_entries(),
            **prefixed("user", self.profiles[USERS].stored()),
            **prefixed("item", self.profiles[ITEMS].stored()),
        }
        if self.n_fit_rows is not None:
            entries["n_fit_rows"] = np.int64(self.n_fit_rows)
            entries["user.text_lengths"] = unknown_first(self.profiles[USERS].text_lengths)
            entries["item.text_lengths"] = unknown_first(self.profiles[ITEMS].text_lengths)
        if self.joint is not None:
            entries[NEEDS_FORMAT] = np.int64(4)
            entries |= prefixed("joint", self.joint.stored())
        if self.row_periods is not None:
            entries["row_periods"] = self.row_periods
        if self.ranker is not None:
            entries |= prefixed("ranker", self.ranker.stored())
        return entries

    def _shared_entries(self) -> dict[str, Any]:
        """The entries that belong to neither the users nor the items."""
        return {
            "marks": np.array(self.thresholds),
            **prefixed("head", self.stacker.stored()),
            **self.encoder.stored(),
        }

    @classmethod
    def restored(cls, stored: ArrayReader, sizes: tuple[int, int], width: int | None) -> Self:
        """Read back all but the Ranker. `width` is that of the text vectors, if it was set."""
        encoder = ReviewEncoder.restored(stored, width)
        width = encoder.width
        n_users, n_items = sizes
        profiles = [
            Profiles.restored(stored.under("user"), n_users, n_others=n_items, width=width),
            Profiles.restored(stored.under("item"), n_items, n_others=n_users, width=width),
        ]
        joint = None
        row_periods = None
        if stored.format >= 4:
            stored.within(NEEDS_FORMAT, np.int64, low=4, below=stored.format + 1)
            joint = JointModel.restored(stored.under("joint"), sizes, width)
            if joint.periods is not None:
                row_periods = stored.within("row_periods", np.uint8, None, below=NO_PERIOD + 1)
        stacker = Stacker.restored(stored.under("head"), PairFeatures(profiles, joint).counts())
        thresholds = stored.array("marks", np.float64, len(RatingThresholds._fields))
        n_fit_rows = None
        if stored.format >= 2:
            n_fit_rows = int(stored.within("n_fit_rows", np.int64, low=1))
        return cls(
            profiles=profiles,
            joint=joint,
            stacker=stacker,
            encoder=encoder,
            thresholds=RatingThresholds(*thresholds),
            n_fit_rows=n_fit_rows,
            row_periods=row_periods,
        )
