"""Published layouts whose columns or rows need more than recognising a name.

To support another layout, add an entry to `LAYOUTS`. Column names in it are spelled as
`fastrev.data.columns.simplify` leaves them: in lower case, with no spaces or punctuation.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.data.columns import Choice, candidates, choose_columns, simplify
from fastrev.data.ids import canonical_id


class DropRule(NamedTuple):
    """Leaves out the rows in which a column has one of some values."""

    reason: str
    """The key under which `Reviews.dropped` counts those rows."""
    column: str
    values: tuple[str, ...]
    """In lower case, and with whole numbers written as integers."""
    keep_only: bool = False
    """Reverses the rule, so that the rows with any other value are left out."""

    def drops(self, cell: object) -> bool:
        """Whether a row with this cell in the rule's column is left out."""
        spelling = canonical_id(cell).casefold()
        spelling = spelling.replace(",", ".").removesuffix(".0")  # "0,0" and "0.0" are "0"
        if self.keep_only:
            return spelling not in self.values
        return spelling in self.values


class Layout(NamedTuple):
    """How one publisher or program arranges its reviews."""

    name: str
    signature: tuple[str, ...] = ()
    """A table has this layout if it has all of these columns."""
    columns: Mapping[str, tuple[str, ...]] = {}
    """For some roles, the columns that may hold it, best first. Other roles go by usual names."""
    drop_rules: tuple[DropRule, ...] = ()
    quoted: bool = True
    """False if, in tab-separated text, a quotation mark is an ordinary character."""


# The first layout that fits is taken.
LAYOUTS = (
    Layout(
        name="Amazon 2014 or 2018",
        signature=("reviewerid", "asin", "overall"),
    ),
    Layout(
        name="Amazon 2023",
        signature=("userid", "parentasin", "rating"),
        drop_rules=(DropRule("unrated", column="rating", values=("0",)),),
    ),
    Layout(
        name="Amazon US",
        signature=("marketplace", "customerid", "productparent", "starrating"),
        quoted=False,
    ),
    Layout(
        name="Kaggle Fine Foods",
        signature=("productid", "userid", "helpfulnessnumerator", "score"),
    ),
    Layout(
        name="Yelp",
        signature=("userid", "businessid", "stars"),
    ),
    Layout(
        name="SNAP",
        signature=("productproductid", "reviewuserid"),
        columns={
            "user": ("reviewuserid",),
            "item": ("productproductid",),
            "rating": ("reviewscore",),
        },
        drop_rules=(DropRule("anonymous user", column="reviewuserid", values=("unknown",)),),
    ),
    Layout(
        name="BeerAdvocate or RateBeer",
        signature=("beerbeerid", "reviewoverall"),
        columns={
            "user": ("reviewprofilename", "userprofilename"),
            "item": ("beerbeerid",),
            "rating": ("reviewoverall",),
            "time": ("reviewtimeunix", "reviewtime"),
        },
    ),
    Layout(
        name="Goodreads",
        signature=("userid", "bookid", "rating"),
        columns={
            "text": ("reviewtext", "reviewsentences"),
            "time": ("dateadded", "timestamp"),
        },
        drop_rules=(DropRule("unrated", column="rating", values=("0",)),),
    ),
    Layout(
        name="Judge.me",
        signature=("revieweremail", "rating", "body"),
        columns={
            "user": ("revieweremail",),
            "item": ("productid", "producthandle"),
            "text": ("body",),
        },
        drop_rules=(
            DropRule("spam", column="curated", values=("spam",)),
            DropRule(
                "review of the shop", column="producthandle", values=("judgeme-shop-reviews",)
            ),
        ),
    ),
    Layout(
        name="Yotpo",
        signature=("revieweremail", "reviewscore", "reviewcontent"),
        columns={
            "user": ("revieweremail",),
            "item": ("productid", "productsku"),
            "time": ("reviewcreationdate",),
        },
        drop_rules=(
            DropRule("not published", column="reviewstatus", values=("published",), keep_only=True),
            DropRule("review of the shop", column="productsku", values=("yotpo_site_reviews",)),
            DropRule("review of the shop", column="productid", values=("yotpo_site_reviews",)),
        ),
    ),
    Layout(
        name="WooCommerce",
        signature=("commentauthoremail", "commentpostid"),
        columns={
            "user": ("commentauthoremail",),
            "item": ("commentpostid",),
            "text": ("commentcontent",),
            "time": ("commentdate",),
        },
        drop_rules=(
            DropRule("not approved", column="commentapproved", values=("1",), keep_only=True),
            DropRule("unrated", column="rating", values=("", "0")),
        ),
    ),
)
_BY_NAME = Layout(name="columns by name")
SIGNATURE_NAMES = frozenset(name for layout in LAYOUTS for name in layout.signature)


class ColumnMapping(NamedTuple):
    """How to read one table. Column names here are spelled as in its header."""

    layout: Layout
    columns: dict[str, str]
    """The column of each role that has one."""
    drop_rules: list[DropRule]
    """Those of the layout's rules that apply to this table."""
    left_out_text: str | None
    """The text column, if the caller left it out. It is still needed to find the twins."""


def recognise(header: Sequence[str]) -> Layout:
    """The layout of a table with these columns, or one with no rules if none fits."""
    names = set(map(simplify, header))
    for layout in LAYOUTS:
        if names.issuperset(layout.signature):
            return layout
    return _BY_NAME


def map_columns(
    header: Sequence[str],
    choices: Mapping[str, Choice],
    required: Sequence[str],
    blank_columns: set[str],
) -> ColumnMapping:
    """Decide which column holds what: by the caller's choice, the layout, or else the usual names.

    `blank_columns` are those that look empty, which a layout passes over if it can.
    """
    layout = recognise(header)
    column_of_name = {simplify(column): column for column in header}
    preferred = _preferred_columns(layout, column_of_name, blank_columns)
    choices = {
        role: preferred.get(role) if choice is None else choice for role, choice in choices.items()
    }
    columns = choose_columns(header, choices, required)

    left_out_text = None
    if choices.get("text") is False:
        left_out_text = preferred.get("text") or _likeliest_text_column(header, columns)

    drop_rules = []
    # Pairs to predict are all kept, since even an unrated one can be predicted.
    if "rating" in required:
        drop_rules = [
            rule._replace(column=column_of_name[rule.column])
            for rule in layout.drop_rules
            if rule.column in column_of_name
        ]
    return ColumnMapping(layout, columns, drop_rules, left_out_text)


def _preferred_columns(
    layout: Layout, column_of_name: Mapping[str, str], blank_columns: set[str]
) -> dict[str, str]:
    """For each role that the layout speaks of, its best column among those that the table has."""
    preferred = {}
    for role, names in layout.columns.items():
        present = [column_of_name[name] for name in names if name in column_of_name]
        filled = [column for column in present if column not in blank_columns]
        if filled:
            preferred[role] = filled[0]
        elif present:
            preferred[role] = present[0]
    return preferred


def _likeliest_text_column(header: Sequence[str], columns: Mapping[str, str]) -> str | None:
    unclaimed = [column for column in header if column not in columns.values()]
    matches = candidates(unclaimed, "text")
    return matches[0] if matches else None
