"""Published layouts whose columns or rows need more than recognising a name.

To support another layout, add an entry to `LAYOUTS`. Column names in it are spelled as
`fastrev.data.column_names.simplify` leaves them: in lower case, with no spaces or punctuation.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastrev.data.column_names import simplify
from fastrev.data.id_spellings import canonical_id

UNRATED = "unrated"
NOT_PUBLISHED = "not published"
_OF_THE_SHOP = "review of the shop"
_ANONYMOUS = "anonymous user"


class DropRule(NamedTuple):
    """Leaves out the rows in which a column has one of some values."""

    reason: str
    """The key under which `Reviews.dropped` counts those rows."""
    column: str
    values: tuple[str, ...]
    """In lower case, and with whole numbers written as integers. True is 1."""
    keep_only: bool = False
    """Reverses the rule, so that the rows with any other value are left out."""

    def drops(self, cell: object) -> bool:
        """Whether a row with this cell in the rule's column is left out."""
        spelling = canonical_id(cell).casefold()
        spelling = canonical_id(spelling.replace(",", "."))  # "0,0" is "0"
        return (spelling in self.values) != self.keep_only


class Layout(NamedTuple):
    """How one publisher or program arranges its reviews."""

    name: str
    signatures: tuple[str, ...] = ()
    """A table has this layout if it has all the columns that any one of these lists.

    Where a layout has rules, each list needs a column that other tables would not have.
    """
    columns: Mapping[str, tuple[str, ...]] = {}
    """For some roles, the columns that may hold it, best first. Other roles go by usual names.

    A row with nothing in the first of the item's columns takes its item from the second.
    """
    drop_rules: tuple[DropRule, ...] = ()
    blank_means: Mapping[str, str] = {}
    """For the user or the item, why a row may have none. Such a row is dropped, but not broken."""
    quoted: bool = True
    """False if, in tab-separated text, a quotation mark is an ordinary character."""


_ZERO_IS_UNRATED = DropRule(UNRATED, column="rating", values=("0",))
_BLANKS_OF_A_SHOP = {"item": _OF_THE_SHOP, "user": _ANONYMOUS}

# The first layout that fits is taken.
LAYOUTS = (
    Layout(
        name="Amazon 2014 or 2018",
        signatures=("reviewerid asin overall",),
    ),
    Layout(
        name="Amazon 2023",
        signatures=("userid parentasin rating",),
        drop_rules=(_ZERO_IS_UNRATED,),
    ),
    Layout(
        name="Amazon US",
        signatures=("marketplace customerid productparent starrating",),
        quoted=False,
    ),
    Layout(
        name="Kaggle Fine Foods",
        signatures=("productid userid helpfulnessnumerator score",),
    ),
    Layout(
        name="Yelp",
        signatures=("userid businessid stars",),
    ),
    Layout(
        name="SNAP",
        signatures=("productproductid reviewuserid",),
        columns={
            "user": ("reviewuserid",),
            "item": ("productproductid",),
            "rating": ("reviewscore",),
        },
        drop_rules=(DropRule(_ANONYMOUS, column="reviewuserid", values=("unknown",)),),
    ),
    Layout(
        name="BeerAdvocate or RateBeer",
        signatures=("beerbeerid reviewoverall",),
        columns={
            "user": ("reviewprofilename", "userprofilename"),
            "item": ("beerbeerid",),
            "rating": ("reviewoverall",),
            "time": ("reviewtimeunix", "reviewtime"),
        },
    ),
    Layout(
        name="Goodreads",
        signatures=(
            "userid bookid rating dateadded",
            "userid bookid rating isread",
            "userid bookid rating nvotes",
            "userid bookid rating reviewsentences",
        ),
        columns={
            "text": ("reviewtext", "reviewsentences"),
            "time": ("dateadded", "timestamp"),
        },
        drop_rules=(_ZERO_IS_UNRATED,),
    ),
    Layout(
        name="Book-Crossing",
        signatures=("userid isbn bookrating",),
        columns={"item": ("isbn",), "rating": ("bookrating",)},
        drop_rules=(DropRule(UNRATED, column="bookrating", values=("0",)),),
    ),
    Layout(
        name="Judge.me",
        signatures=(
            "rating body curated",
            "rating body pictureurls",
            "rating body revieweremail producthandle",
        ),
        columns={
            "user": ("revieweremail", "reviewername"),
            "item": ("productid", "producthandle"),
            "text": ("body",),
        },
        drop_rules=(
            DropRule("spam", column="curated", values=("spam",)),
            DropRule(_OF_THE_SHOP, column="producthandle", values=("judgeme-shop-reviews",)),
        ),
        blank_means=_BLANKS_OF_A_SHOP,
    ),
    Layout(
        name="Yotpo",
        signatures=(
            "reviewscore reviewcontent revieweremail",
            "reviewscore reviewcontent reviewerdisplayname",
            "reviewscore reviewcontent displayname",
        ),
        columns={
            "user": ("revieweremail", "email", "useremail", "reviewerdisplayname", "displayname"),
            "item": ("productid", "productsku", "producthandle"),
            "time": ("reviewcreationdate", "date"),
        },
        drop_rules=(
            DropRule(NOT_PUBLISHED, column="reviewstatus", values=("published",), keep_only=True),
            DropRule(NOT_PUBLISHED, column="published", values=("false", "0")),
            DropRule(_OF_THE_SHOP, column="reviewtype", values=("site review", "site_review")),
            DropRule(_OF_THE_SHOP, column="productsku", values=("yotpo_site_reviews",)),
            DropRule(_OF_THE_SHOP, column="productid", values=("yotpo_site_reviews",)),
        ),
        blank_means=_BLANKS_OF_A_SHOP,
    ),
    Layout(
        name="WooCommerce",
        signatures=("commentauthoremail commentpostid", "commentauthor commentpostid"),
        columns={
            "user": ("commentauthoremail", "commentauthor"),
            "item": ("commentpostid",),
            "text": ("commentcontent",),
            "time": ("commentdate", "commentdategmt"),
        },
        drop_rules=(
            DropRule("not approved", column="commentapproved", values=("1",), keep_only=True),
            DropRule(UNRATED, column="rating", values=("", "0")),
        ),
        blank_means={"user": _ANONYMOUS},
    ),
    Layout(
        name="WooCommerce REST API",
        signatures=("reviewer revieweremail review status productid datecreated",),
        columns={
            "user": ("revieweremail", "reviewer"),
            "time": ("datecreatedgmt", "datecreated"),
        },
        drop_rules=(
            DropRule("not approved", column="status", values=("approved",), keep_only=True),
            DropRule(UNRATED, column="rating", values=("", "0")),
        ),
        blank_means={"user": _ANONYMOUS},
    ),
    Layout(
        name="Shopify Product Reviews",
        signatures=("producthandle state rating author body",),
        columns={"user": ("email", "author"), "item": ("producthandle",)},
        drop_rules=(
            DropRule(NOT_PUBLISHED, column="state", values=("published", ""), keep_only=True),
        ),
        blank_means={"user": _ANONYMOUS},
    ),
    Layout(
        name="Loox",
        signatures=("rating nickname review handle", "rating nickname fullname review productid"),
        columns={"user": ("email", "fullname", "nickname"), "item": ("productid", "handle")},
        drop_rules=(
            DropRule(
                NOT_PUBLISHED, column="status", values=("active", "published", ""), keep_only=True
            ),
        ),
        blank_means=_BLANKS_OF_A_SHOP,
    ),
)

_REFUSED = ("spam", "trash", "rejected", "unpublished", "disapproved", "unapproved", "not approved")
BY_NAME = Layout(
    name="columns by name",
    drop_rules=tuple(
        DropRule(NOT_PUBLISHED, column=column, values=_REFUSED)
        for column in ("status", "state", "reviewstatus", "moderationstatus")
    ),
)
"""The layout of any other table."""

SIGNATURE_NAMES = frozenset(
    name for layout in LAYOUTS for signature in layout.signatures for name in signature.split()
)


def recognise(header: Sequence[str]) -> Layout:
    """The layout of a table with these columns."""
    names = set(map(simplify, header))
    for layout in LAYOUTS:
        if any(names.issuperset(signature.split()) for signature in layout.signatures):
            return layout
    return BY_NAME
