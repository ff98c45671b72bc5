"""The published data sets that fastrev knows by name."""

from collections.abc import Iterator
from typing import NamedTuple

from fastrev.io.catalogue.checksums import CHECKSUMS


class DataSet(NamedTuple):
    """Where a published data set comes from.

    Attributes
    ----------
    url : str
        The address of its file at the publisher.
    citation : str
        The paper to cite when it is used.
    checksum : str or None
        The file's SHA-256 in hexadecimal, or another hash after a prefix such as `md5:`. It is None
        if no checksum is known.
    """

    url: str
    citation: str
    checksum: str | None = None


class _AmazonRelease(NamedTuple):
    """One year's Amazon data, whose sets are named like `amazon2014/baby_5`."""

    name: str
    citation: str
    categories: list[str]
    """Spelled as in the publisher's file names."""
    urls: dict[str, str]
    """For each ending of a set's name, its address, with `{}` in place of the category."""


_SNAP = "https://snap.stanford.edu/data"
_UCSD = "https://mcauleylab.ucsd.edu/public_datasets/data"
_GROUPLENS = "https://files.grouplens.org/datasets/movielens"

_CATEGORIES_OF_EVERY_YEAR = [
    "Automotive",
    "Books",
    "CDs_and_Vinyl",
    "Cell_Phones_and_Accessories",
    "Clothing_Shoes_and_Jewelry",
    "Digital_Music",
    "Electronics",
    "Grocery_and_Gourmet_Food",
    "Home_and_Kitchen",
    "Kindle_Store",
    "Movies_and_TV",
    "Musical_Instruments",
    "Office_Products",
    "Patio_Lawn_and_Garden",
    "Pet_Supplies",
    "Sports_and_Outdoors",
    "Tools_and_Home_Improvement",
    "Toys_and_Games",
    "Video_Games",
]
_CATEGORIES_SINCE_2018 = [
    *_CATEGORIES_OF_EVERY_YEAR,
    "All_Beauty",
    "Appliances",
    "Arts_Crafts_and_Sewing",
    "Gift_Cards",
    "Industrial_and_Scientific",
    "Magazine_Subscriptions",
    "Software",
]
_AMAZON_RELEASES = (
    _AmazonRelease(
        name="amazon2014",
        citation="He & McAuley, WWW 2016",
        categories=[
            *_CATEGORIES_OF_EVERY_YEAR,
            "Amazon_Instant_Video",
            "Apps_for_Android",
            "Baby",
            "Beauty",
            "Health_and_Personal_Care",
        ],
        urls={
            "": _SNAP + "/amazon/productGraph/categoryFiles/reviews_{}.json.gz",
            "_5": _SNAP + "/amazon/productGraph/categoryFiles/reviews_{}_5.json.gz",
            "_ratings": _SNAP + "/amazon/productGraph/categoryFiles/ratings_{}.csv",
        },
    ),
    _AmazonRelease(
        name="amazon2018",
        citation="Ni, Li & McAuley, EMNLP 2019",
        categories=[*_CATEGORIES_SINCE_2018, "AMAZON_FASHION", "Luxury_Beauty", "Prime_Pantry"],
        urls={
            "": _UCSD + "/amazon_v2/categoryFiles/{}.json.gz",
            "_5": _UCSD + "/amazon_v2/categoryFilesSmall/{}_5.json.gz",
            "_ratings": _UCSD + "/amazon_v2/categoryFilesSmall/{}.csv",
        },
    ),
    _AmazonRelease(
        name="amazon2023",
        citation="Hou et al., arXiv:2403.03952",
        categories=[
            *_CATEGORIES_SINCE_2018,
            "Amazon_Fashion",
            "Baby_Products",
            "Beauty_and_Personal_Care",
            "Handmade_Products",
            "Health_and_Household",
            "Health_and_Personal_Care",
            "Subscription_Boxes",
        ],
        urls={
            "": _UCSD + "/amazon_2023/raw/review_categories/{}.jsonl.gz",
            "_ratings": _UCSD + "/amazon_2023/benchmark/0core/rating_only/{}.csv.gz",
        },
    ),
)

_SNAP_CITATION = "McAuley & Leskovec, WWW 2013"
_BEER_CITATION = "McAuley, Leskovec & Jurafsky, ICDM 2012"
_MOVIELENS_CITATION = "Harper & Konstan, ACM TiiS 2015"
_OTHER_SETS = {
    "snap/finefoods": DataSet(f"{_SNAP}/finefoods.txt.gz", _SNAP_CITATION),
    "snap/movies": DataSet(f"{_SNAP}/movies.txt.gz", _SNAP_CITATION),
    "beer/beeradvocate": DataSet(f"{_UCSD}/beer/beeradvocate.json.gz", _BEER_CITATION),
    "beer/ratebeer": DataSet(f"{_UCSD}/beer/ratebeer.json.gz", _BEER_CITATION),
    "movielens/100k": DataSet(f"{_GROUPLENS}/ml-100k.zip", _MOVIELENS_CITATION),
    "movielens/1m": DataSet(f"{_GROUPLENS}/ml-1m.zip", _MOVIELENS_CITATION),
    "movielens/20m": DataSet(f"{_GROUPLENS}/ml-20m.zip", _MOVIELENS_CITATION),
}


def _amazon_sets() -> Iterator[tuple[str, DataSet]]:
    for release in _AMAZON_RELEASES:
        for category in release.categories:
            for ending, url in release.urls.items():
                name = f"{release.name}/{category.lower()}{ending}"
                yield name, DataSet(url.format(category), release.citation)


def _catalogue() -> dict[str, DataSet]:
    """Every data set, with its checksum if one is known, in the order of their names."""
    sets = _OTHER_SETS | dict(_amazon_sets())
    return {name: sets[name]._replace(checksum=CHECKSUMS.get(name)) for name in sorted(sets)}


CATALOGUE = _catalogue()
