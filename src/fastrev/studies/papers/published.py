"""Table 1 of each paper, and the sizes by which their data sets are recognised."""

from collections.abc import Sequence
from typing import NamedTuple

from fastrev.data.reviews import Reviews

# Each paper's models, in the order of the figures below.
SACHDEVA_MODELS = (
    "bias",
    "mf",
    "neumf",
    "hft",
    "deepconn",
    "deepconn++",
    "transnets",
    "transnets++",
    "mpcn",
    "narre",
)
ZHANG_MODELS = "globalmean", "itemknn", "pmf", "hft", "topicmf", "jmars", "mf", "cmle"

# How far a data set's counts may lie from a paper's, as shares of them. Sachdeva & McAuley round
# their numbers of users and items.
_ROWS_TOLERANCE = 0.0005
_IDS_TOLERANCE = 0.12


class PublishedFigures(NamedTuple):
    """A paper's errors on one data set, by model. `mae` is empty if the paper gives none."""

    data_set: str
    mse: dict[str, float]
    mae: dict[str, float]


class _Shape(NamedTuple):
    """A data set's size as a paper gives it. With 0 rows, it is never recognised."""

    rows: int
    users: int
    items: int

    def matches(self, reviews: Reviews) -> bool:
        """Whether these are real reviews of that size, with the rows that reading dropped."""
        n_rows_read = len(reviews) + sum(reviews.dropped.values())
        return (
            not reviews.is_synthetic
            and abs(n_rows_read - self.rows) <= _ROWS_TOLERANCE * self.rows
            and abs(reviews.n_users - self.users) <= _IDS_TOLERANCE * self.users
            and abs(reviews.n_items - self.items) <= _IDS_TOLERANCE * self.items
        )


class _SachdevaRow(NamedTuple):
    data_set: str
    k_core: int
    shape: _Shape
    mse: Sequence[float]


class _ZhangRow(NamedTuple):
    data_set: str
    shape: _Shape
    mse: Sequence[float]
    mae: Sequence[float]


_SACHDEVA_TABLE = (
    _SachdevaRow(
        data_set="Clothing",
        k_core=0,
        shape=_Shape(rows=5_748_920, users=3_100_000, items=1_100_000),
        mse=(1.4362, 1.4362, 1.4354, 1.3703, 1.4123, 1.4029, 1.4730, 1.4400, 1.5691, 1.4131),
    ),
    _SachdevaRow(
        data_set="Clothing",
        k_core=5,
        shape=_Shape(rows=278_677, users=39_000, items=23_000),
        mse=(1.0749, 1.0749, 1.0745, 1.0608, 1.1135, 1.0731, 1.1697, 1.0793, 1.1185, 1.0776),
    ),
    _SachdevaRow(
        data_set="Toys",
        k_core=0,
        shape=_Shape(rows=2_252_771, users=1_300_000, items=300_000),
        mse=(1.3763, 1.3762, 1.3776, 1.3199, 1.3815, 1.3216, 1.4610, 1.3650, 1.4817, 1.3325),
    ),
    _SachdevaRow(
        data_set="Toys",
        k_core=5,
        shape=_Shape(rows=167_597, users=19_000, items=12_000),
        mse=(0.7926, 0.7926, 0.7929, 0.7890, 0.8301, 0.7864, 0.9278, 0.7888, 0.8203, 0.7913),
    ),
    _SachdevaRow(
        data_set="Video Games",
        k_core=0,
        shape=_Shape(rows=1_324_753, users=800_000, items=50_000),
        mse=(1.5429, 1.5430, 1.5432, 1.5311, 1.5829, 1.5320, 1.6841, 1.5794, 1.7448, 1.5393),
    ),
    _SachdevaRow(
        data_set="Video Games",
        k_core=5,
        shape=_Shape(rows=231_780, users=24_000, items=10_000),
        mse=(1.0962, 1.0962, 1.0965, 1.0914, 1.1496, 1.0906, 1.3721, 1.1006, 1.1254, 1.0882),
    ),
    _SachdevaRow(
        data_set="Pet",
        k_core=0,
        shape=_Shape(rows=1_235_316, users=700_000, items=100_000),
        mse=(1.5478, 1.5478, 1.5482, 1.5341, 1.5841, 1.5400, 1.5947, 1.5881, 1.7308, 1.5453),
    ),
    _SachdevaRow(
        data_set="Pet",
        k_core=5,
        shape=_Shape(rows=157_836, users=20_000, items=8_500),
        mse=(1.2248, 1.2247, 1.2252, 1.2220, 1.2763, 1.2250, 1.3733, 1.2333, 1.2665, 1.2229),
    ),
    _SachdevaRow(
        data_set="Baby",
        k_core=0,
        shape=_Shape(rows=915_446, users=500_000, items=64_000),
        mse=(1.4324, 1.4323, 1.4328, 1.4221, 1.4602, 1.4242, 1.4689, 1.4733, 1.6209, 1.4320),
    ),
    _SachdevaRow(
        data_set="Baby",
        k_core=5,
        shape=_Shape(rows=160_792, users=19_000, items=7_000),
        mse=(1.1282, 1.1283, 1.1304, 1.1212, 1.1782, 1.1291, 1.2617, 1.1454, 1.1608, 1.1260),
    ),
    _SachdevaRow(
        data_set="Instant Video",
        k_core=0,
        shape=_Shape(rows=583_933, users=400_000, items=24_000),
        mse=(1.0643, 1.0644, 1.0645, 1.0605, 1.0985, 1.0597, 1.0884, 1.1028, 1.1711, 1.0643),
    ),
    _SachdevaRow(
        data_set="Instant Video",
        k_core=5,
        shape=_Shape(rows=37_126, users=5_000, items=1_600),
        mse=(0.9113, 0.9088, 0.9073, 0.9019, 0.9252, 0.8924, 0.9640, 0.9168, 0.9368, 0.8895),
    ),
    _SachdevaRow(
        data_set="BeerAdvocate",
        k_core=0,
        shape=_Shape(rows=1_586_614, users=33_000, items=66_000),
        mse=(0.3709, 0.3688, 0.3667, 0.3605, 0.3808, 0.3705, 0.4333, 0.3805, 0.3715, 0.3648),
    ),
    _SachdevaRow(
        data_set="BeerAdvocate",
        k_core=5,
        shape=_Shape(rows=0, users=15_000, items=22_000),
        mse=(0.3561, 0.3538, 0.3513, 0.3477, 0.3684, 0.3562, 0.4173, 0.3617, 0.3585, 0.3503),
    ),
)

_ZHANG_TABLE = (
    _ZhangRow(
        data_set="Food",
        shape=_Shape(rows=34_431, users=1_635, items=510),
        mse=(1.4566, 0.4585, 1.0389, 0.5432, 0.4956, 0.4961, 0.4271, 0.4081),
        mae=(0.9452, 0.3907, 0.7924, 0.4511, 0.4283, 0.4286, 0.3852, 0.3738),
    ),
    _ZhangRow(
        data_set="Video",
        shape=_Shape(rows=135_765, users=2_674, items=2_791),
        mse=(1.7431, 1.3101, 1.2343, 1.2973, 1.2817, 1.2430, 1.1556, 1.1342),
        mae=(1.0990, 0.8679, 0.8492, 0.8829, 0.8747, 0.8561, 0.8116, 0.7984),
    ),
    _ZhangRow(
        data_set="Beer",
        shape=_Shape(rows=1_343_985, users=8_848, items=11_190),
        mse=(0.4829, 0.4185, 0.3518, 0.3439, 0.3420, 0.3462, 0.3391, 0.3312),
        mae=(0.5313, 0.4725, 0.4540, 0.4403, 0.4386, 0.4427, 0.4363, 0.4311),
    ),
)


def sachdeva_figures(reviews: Reviews, k: int) -> PublishedFigures | None:
    """The published MSEs on the k-core (0 or 5) of these reviews, if the paper used them."""
    rows_by_name = {(row.data_set, row.k_core): row for row in _SACHDEVA_TABLE}
    for recognised in _SACHDEVA_TABLE:
        if recognised.shape.matches(reviews):
            # The 0-core of a file that is already a 5-core is that 5-core.
            row = rows_by_name[recognised.data_set, max(k, recognised.k_core)]
            mse = dict(zip(SACHDEVA_MODELS, row.mse, strict=True))
            return PublishedFigures(row.data_set, mse=mse, mae={})
    return None


def zhang_figures(reviews: Reviews) -> PublishedFigures | None:
    """The published MSEs and MAEs on these reviews, if the paper used them."""
    for row in _ZHANG_TABLE:
        if row.shape.matches(reviews):
            mse = dict(zip(ZHANG_MODELS, row.mse, strict=True))
            mae = dict(zip(ZHANG_MODELS, row.mae, strict=True))
            return PublishedFigures(row.data_set, mse=mse, mae=mae)
    return None
