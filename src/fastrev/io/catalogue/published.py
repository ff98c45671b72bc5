"""The published data sets that fastrev knows by name."""

from collections.abc import Iterator
from typing import NamedTuple

from fastrev.io.catalogue.checksums import CHECKSUMS


class DataSet(NamedTuple):
    url: str
    citation: str
    checksum: str | None = None


_SNAP = "https://snap.stanford.edu/data"
_UCSD = "https://mcauleylab.ucsd.edu/public_datasets/data"
_GROUPLENS = "https://files.grouplens.org/datasets/movielens"

_EVERY_YEAR = """Automotive Books CDs_and_Vinyl Cell_Phones_and_Accessories Digital_Music
    Clothing_Shoes_and_Jewelry Grocery_and_Gourmet_Food Home_and_Kitchen Kindle_Store Movies_and_TV
    Musical_Instruments Office_Products Patio_Lawn_and_Garden Pet_Supplies Sports_and_Outdoors
    Tools_and_Home_Improvement Electronics Toys_and_Games Video_Games"""
_SINCE_2018 = f"""{_EVERY_YEAR} All_Beauty Appliances Arts_Crafts_and_Sewing Gift_Cards Software
    Industrial_and_Scientific Magazine_Subscriptions"""
# For each release: its citation, its categories, and the address of each form of a category.
_AMAZON = {
    "amazon2014": (
        "He & McAuley, WWW 2016",
        f"{_EVERY_YEAR} Amazon_Instant_Video Apps_for_Android Baby Beauty Health_and_Personal_Care",
        f"{_SNAP}/amazon/productGraph/categoryFiles/",
        {"": "reviews_{}.json.gz", "_5": "reviews_{}_5.json.gz", "_ratings": "ratings_{}.csv"},
    ),
    "amazon2018": (
        "Ni, Li & McAuley, EMNLP 2019",
        f"{_SINCE_2018} AMAZON_FASHION Luxury_Beauty Prime_Pantry",
        f"{_UCSD}/amazon_v2/categoryFiles",
        {"": "/{}.json.gz", "_5": "Small/{}_5.json.gz", "_ratings": "Small/{}.csv"},
    ),
    "amazon2023": (
        "Hou et al., arXiv:2403.03952",
        f"""{_SINCE_2018} Amazon_Fashion Baby_Products Beauty_and_Personal_Care Handmade_Products
        Health_and_Household Health_and_Personal_Care Subscription_Boxes""",
        f"{_UCSD}/amazon_2023/",
        {
            "": "raw/review_categories/{}.jsonl.gz",
            "_ratings": "benchmark/0core/rating_only/{}.csv.gz",
        },
    ),
}
_OTHERS = {
    "snap/finefoods": (f"{_SNAP}/finefoods.txt.gz", "McAuley & Leskovec, WWW 2013"),
    "snap/movies": (f"{_SNAP}/movies.txt.gz", "McAuley & Leskovec, WWW 2013"),
    "beer/beeradvocate": (
        f"{_UCSD}/beer/beeradvocate.json.gz",
        "McAuley, Leskovec & Jurafsky, ICDM 2012",
    ),
    "beer/ratebeer": (f"{_UCSD}/beer/ratebeer.json.gz", "McAuley, Leskovec & Jurafsky, ICDM 2012"),
    **{
        f"movielens/{size}": (f"{_GROUPLENS}/ml-{size}.zip", "Harper & Konstan, ACM TiiS 2015")
        for size in ("100k", "1m", "20m")
    },
}


def _entries() -> Iterator[tuple[str, DataSet]]:
    sources = dict(_OTHERS)
    for release, (citation, categories, base, forms) in _AMAZON.items():
        for category in categories.split():
            for form, path in forms.items():
                sources[f"{release}/{category.lower()}{form}"] = (
                    base + path.format(category),
                    citation,
                )
    for name in sorted(sources):
        yield name, DataSet(*sources[name], CHECKSUMS.get(name))


CATALOGUE = dict(_entries())
