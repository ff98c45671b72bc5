"""A pair's features, from its user's and its item's profiles.

Most features exist once for each side. For the user's, the "target" is the pair's item, and for
the item's it is the pair's user.
"""

import enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.models.blend import NeighbourFeatures
from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.models.blend.joint import JointModel
from fastrev.models.blend.periods import N_PERIODS, NO_PERIOD, LikelyPeriods, Periods
from fastrev.models.blend.profiles import Profiles, Statistic

PAIRS_PER_CALL = 4096
"""How many pairs to ask for at a time, so that their tables stay in the cache."""
BIAS_SUM = 0
"""The feature that is the sum of the two biases, which the stacker corrects."""
N_MODERATORS = 4
"""So many of the first features also scale every other feature in the linear model."""

_LEADING_DIRECTIONS = 4
# The network alone reads the directions from those up to this one.
_NETWORK_DIRECTIONS = 16
# An id counts as a shared rater by 1 / (its count + this), since a busy one says little.
_RATER_PSEUDO_COUNT = 2
# Added to the divisors of the means over neighbours, to shrink those that rest on little.
_COUNT_SMOOTHING = 1
_RATERS_SMOOTHING = 0.3
_SQUARED_RATERS_SMOOTHING = 0.05
_TEXT_SMOOTHING = 1.0


class Group(enum.Enum):
    """The groups of features. Each value is the name of the group's term in an explanation."""

    RATINGS = "number and spread of their ratings"
    OTHERS = "what the user rates and who rates the item"
    REGRESSIONS = "the user's tastes and the item's appeal"
    RATER_NEIGHBOURS = "similar items and users, by who rated what"
    TEXT_NEIGHBOURS = "similar items and users, by review text"
    TEXT = "what their reviews talk about"
    TIMES = "when the user and the item were active"


# The statistics that are features as they stand.
_PLAIN_STATISTICS = {
    Statistic.BIAS: Group.RATINGS,
    Statistic.TOP_BIAS: Group.RATINGS,
    Statistic.LOW_BIAS: Group.RATINGS,
    Statistic.MEAN: Group.RATINGS,
    Statistic.VARIANCE: Group.RATINGS,
    Statistic.OTHERS_BIAS: Group.OTHERS,
    Statistic.OTHERS_POPULARITY: Group.OTHERS,
    Statistic.PEERS_BIAS: Group.OTHERS,
    Statistic.TEXT_BIAS: Group.TEXT,
}


class FeatureTable(NamedTuple):
    """The features of some pairs.

    Attributes
    ----------
    groups : list of Group
        Each feature's group.
    values : ndarray of shape (n_pairs, n_features)
        The features.
    """

    groups: list[Group]
    values: Float32s


class FeatureCounts(NamedTuple):
    """The network reads all the features, and the other two models the first `shared` ones."""

    total: int
    shared: int


class _Feature(NamedTuple):
    group: Group
    values: NDArray[Any]


class PairFeatures:
    """Computes features from the profiles and the joint model, which formats 1 to 3 lack.

    A saved stacker depends on their order.
    """

    def __init__(self, profiles: list[Profiles], joint: JointModel | None) -> None:
        self._profiles = profiles
        self._joint = joint
        self._neighbours = [
            _neighbour_kernel(profiles[side], profiles[other_side(side)]) for side in SIDES
        ]

    def table(self, users: Int32s, items: Int32s, team: ThreadPool) -> FeatureTable:
        """The features of these pairs, in which any id may be UNKNOWN."""
        features = self._of_both_sides(users, items)
        for side, ids, targets in (USERS, users, items), (ITEMS, items, users):
            features += self._of_profile(side, ids)
            features += self._of_regressions(side, ids, targets)
            features += self._of_neighbours(side, ids, targets, team)
        if self._joint is not None:
            features += self._of_joint_model(self._joint, users, items)
            features += self._of_further_directions(users, items)
        return FeatureTable(
            groups=[feature.group for feature in features],
            values=np.array([feature.values for feature in features], np.float32).T.copy(),
        )

    def counts(self) -> FeatureCounts:
        """The numbers of features, which are lower without text and without times."""
        no_ids = np.zeros(0, np.int32)
        with ThreadPool(1) as team:
            n_features = len(self.table(no_ids, no_ids, team).groups)
        n_further = len(self._of_further_directions(no_ids, no_ids)) if self._joint else 0
        return FeatureCounts(total=n_features, shared=n_features - n_further)

    def _of_both_sides(self, users: Int32s, items: Int32s) -> list[_Feature]:
        """These come first, so they include `BIAS_SUM` and the moderators."""
        of_users = self._profiles[USERS]
        of_items = self._profiles[ITEMS]
        text_similarity = _row_dots(of_users.vectors[users], of_items.vectors[items])
        return [
            _Feature(Group.RATINGS, of_users.biases[users] + of_items.biases[items]),
            _Feature(Group.RATINGS, np.log1p(of_users.counts[users])),
            _Feature(Group.RATINGS, np.log1p(of_items.counts[items])),
            _Feature(Group.RATINGS, of_users.column(Statistic.NOISE)[users]),
            _Feature(Group.RATINGS, of_items.column(Statistic.NOISE)[items]),
            _Feature(Group.TEXT_NEIGHBOURS, text_similarity),
        ]

    def _of_profile(self, side: int, ids: Int32s) -> list[_Feature]:
        """What the ids' own profiles say, whatever the target."""
        own = self._profiles[side]
        features = [
            _Feature(group, own.column(statistic)[ids])
            for statistic, group in _PLAIN_STATISTICS.items()
        ]
        for direction in own.vectors[ids, :_LEADING_DIRECTIONS].T:
            features.append(_Feature(Group.TEXT, direction))
        return features

    def _of_regressions(self, side: int, ids: Int32s, targets: Int32s) -> list[_Feature]:
        """What each id's own regressions predict for its target, beyond the id's bias."""
        own = self._profiles[side]
        other = self._profiles[other_side(side)]
        from_bias = own.column(Statistic.BIAS_SLOPE)[ids] * other.standardised_biases(targets)
        from_popularity = own.column(Statistic.POPULARITY_SLOPE)[ids] * other.popularity(targets)
        from_all = _row_dots(own.coefficients[ids], other.regressors(targets))
        return [
            _Feature(Group.REGRESSIONS, from_bias),
            _Feature(Group.REGRESSIONS, from_popularity),
            _Feature(Group.REGRESSIONS, from_all - own.biases[ids]),
        ]

    def _of_neighbours(
        self, side: int, ids: Int32s, targets: Int32s, team: ThreadPool
    ) -> list[_Feature]:
        """How like the target an id's others are, and their residuals and biases weighted by that.

        s is the similarity by shared raters, and t the similarity by text.
        """
        sums = self._neighbours[side].sums(ids, targets, team)
        count = self._profiles[side].counts[ids] + _COUNT_SMOOTHING
        s_total = sums.s + _RATERS_SMOOTHING
        t_total = sums.t + _TEXT_SMOOTHING
        s_squared_total = sums.s_squared + _SQUARED_RATERS_SMOOTHING
        return [
            _Feature(Group.RATER_NEIGHBOURS, sums.s / count),
            _Feature(Group.RATER_NEIGHBOURS, sums.s_residual / s_total),
            _Feature(Group.RATER_NEIGHBOURS, sums.s_bias / s_total),
            _Feature(Group.TEXT_NEIGHBOURS, sums.t / count),
            _Feature(Group.TEXT_NEIGHBOURS, sums.t_residual / t_total),
            _Feature(Group.TEXT_NEIGHBOURS, sums.t_bias / t_total),
            _Feature(Group.RATER_NEIGHBOURS, sums.s_squared_residual / s_squared_total),
        ]

    def _of_joint_model(self, joint: JointModel, users: Int32s, items: Int32s) -> list[_Feature]:
        """Its terms and their sum, beyond the two biases. The sum comes last."""
        likely = joint.periods.likely(users, items) if joint.periods else None
        terms = joint.terms(self._profiles, users, items, likely.chances if likely else None)
        user_biases = self._profiles[USERS].biases[users]
        item_biases = self._profiles[ITEMS].biases[items]
        features = [
            _Feature(Group.RATINGS, terms.user_level - user_biases),
            _Feature(Group.RATINGS, terms.quality - item_biases),
            _Feature(Group.RATINGS, np.log(joint.user_noise[users])),
            _Feature(Group.REGRESSIONS, joint.slopes(self._profiles, users)),
            _Feature(Group.REGRESSIONS, terms.from_slope),
            _Feature(Group.REGRESSIONS, terms.from_taste),
        ]
        if joint.periods and likely:
            features.append(_Feature(Group.TIMES, terms.user_drift))
            features.append(_Feature(Group.TIMES, terms.item_drift))
            features += _of_periods(joint.periods, likely, items)
        features.append(_Feature(Group.REGRESSIONS, sum(terms) - user_biases - item_biases))
        return features

    def _of_further_directions(self, users: Int32s, items: Int32s) -> list[_Feature]:
        further = slice(_LEADING_DIRECTIONS, _NETWORK_DIRECTIONS)
        return [
            _Feature(Group.TEXT, direction)
            for side, ids in ((USERS, users), (ITEMS, items))
            for direction in self._profiles[side].vectors[ids, further].T
        ]


def _row_dots(a: Float32s, b: Float32s) -> Float32s:
    dots: Float32s = np.einsum("nk,nk->n", a, b)
    return dots


def _of_periods(periods: Periods, likely: LikelyPeriods, items: Int32s) -> list[_Feature]:
    """When the rating was likely given, and how old the item then was."""
    expected = (likely.chances * np.arange(N_PERIODS, dtype=np.float32)).sum(axis=1)
    first = periods.first_of_items(items)
    first = np.where(first == NO_PERIOD, expected, first)
    return [
        _Feature(Group.TIMES, expected),
        _Feature(Group.TIMES, first),
        _Feature(Group.TIMES, np.log1p(np.maximum(expected - first, 0))),
        _Feature(Group.TIMES, np.log(likely.overlap)),
    ]


def _neighbour_kernel(own: Profiles, other: Profiles) -> NeighbourFeatures:
    """The kernel takes the known ids' rows alone, since an unknown id has no neighbours."""
    return NeighbourFeatures(
        starts=own.histories.starts,
        other_ids=own.histories.other_ids,
        residuals=own.histories.residuals,
        rater_starts=other.histories.starts,
        raters=other.histories.other_ids,
        rater_weights=np.reciprocal(own.counts[:-1] + _RATER_PSEUDO_COUNT),
        biases=other.biases[:-1].copy(),
        vectors=other.vectors[:-1],
    )
