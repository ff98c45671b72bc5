"""Published layouts whose columns or rows need more than recognising a name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.data.columns import Choice, candidates, choose_columns, simplify
from fastrev.data.ids import canonical_id


class Drop(NamedTuple):
    """Leave out rows whose column has one of these values, or, with `unless`, any other."""

    reason: str
    column: str
    values: tuple[str, ...]
    unless: bool = False

    def applies(self, value: object) -> bool:
        spelled = canonical_id(value).casefold().replace(",", ".").removesuffix(".0")
        return (spelled in self.values) != self.unless


class Layout(NamedTuple):
    """Names are spelled as `simplify` leaves them; a role takes the first of its names present."""

    name: str
    marks: str = ""
    """The columns by which the layout is recognised."""
    columns: Mapping[str, str] = {}
    drops: tuple[Drop, ...] = ()
    quoted: bool = True


LAYOUTS = (
    Layout("Amazon 2014 or 2018", "reviewerid asin overall"),
    Layout(
        "Amazon 2023",
        "userid parentasin rating",
        drops=(Drop("unrated", "rating", ("0",)),),
    ),
    Layout("Amazon US", "marketplace customerid productparent starrating", quoted=False),
    Layout("Kaggle Fine Foods", "productid userid helpfulnessnumerator score"),
    Layout("Yelp", "userid businessid stars"),
    Layout(
        "SNAP",
        "productproductid reviewuserid",
        {"user": "reviewuserid", "item": "productproductid", "rating": "reviewscore"},
        (Drop("anonymous user", "reviewuserid", ("unknown",)),),
    ),
    Layout(
        "BeerAdvocate or RateBeer",
        "beerbeerid reviewoverall",
        {
            "user": "reviewprofilename userprofilename",
            "item": "beerbeerid",
            "rating": "reviewoverall",
            "time": "reviewtimeunix reviewtime",
        },
    ),
    Layout(
        "Goodreads",
        "userid bookid rating",
        {"text": "reviewtext reviewsentences", "time": "dateadded timestamp"},
        (Drop("unrated", "rating", ("0",)),),
    ),
    Layout(
        "Judge.me",
        "revieweremail rating body",
        {"user": "revieweremail", "item": "productid producthandle", "text": "body"},
        (
            Drop("spam", "curated", ("spam",)),
            Drop("review of the shop", "producthandle", ("judgeme-shop-reviews",)),
        ),
    ),
    Layout(
        "Yotpo",
        "revieweremail reviewscore reviewcontent",
        {"user": "revieweremail", "item": "productid productsku", "time": "reviewcreationdate"},
        (
            Drop("not published", "reviewstatus", ("published",), unless=True),
            Drop("review of the shop", "productsku", ("yotpo_site_reviews",)),
            Drop("review of the shop", "productid", ("yotpo_site_reviews",)),
        ),
    ),
    Layout(
        "WooCommerce",
        "commentauthoremail commentpostid",
        {
            "user": "commentauthoremail",
            "item": "commentpostid",
            "text": "commentcontent",
            "time": "commentdate",
        },
        (
            Drop("not approved", "commentapproved", ("1",), unless=True),
            Drop("unrated", "rating", ("", "0")),
        ),
    ),
)
BY_NAME = Layout("columns by name")
LAYOUT_NAMES = frozenset(name for layout in LAYOUTS for name in layout.marks.split())


def recognise(header: Sequence[str]) -> Layout:
    names = set(map(simplify, header))
    return next((layout for layout in LAYOUTS if names.issuperset(layout.marks.split())), BY_NAME)


class Plan(NamedTuple):
    layout: Layout
    columns: dict[str, str]
    """The column for each role that has one."""
    drops: list[tuple[Drop, str]]
    """The layout's rules that apply, each with its column."""
    left_out_text: str | None
    """The text column that the caller left out. It is still what shows the twins."""


def plan(
    header: Sequence[str], choices: Mapping[str, Choice], required: Sequence[str], blank: set[str]
) -> Plan:
    """`blank` holds the columns that look empty, which a layout passes over if it can."""
    layout, spelled = recognise(header), {simplify(name): name for name in header}
    preferred = {}
    for role, names in layout.columns.items():
        if present := [spelled[name] for name in names.split() if name in spelled]:
            preferred[role] = min(present, key=blank.__contains__)
    choices = {role: preferred.get(role) if x is None else x for role, x in choices.items()}
    columns = choose_columns(header, choices, required)
    left_out_text = None
    if choices.get("text") is False:
        free = [name for name in header if name not in columns.values()]
        left_out_text = preferred.get("text") or next(iter(candidates(free, "text")), None)
    drops = [(drop, spelled[drop.column]) for drop in layout.drops if drop.column in spelled]
    drops = drops if "rating" in required else []  # an unrated pair can still be predicted
    return Plan(layout, columns, drops, left_out_text)
