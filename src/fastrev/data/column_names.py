"""Which role a column's name suggests: user, item, rating, text or time.

A name is tried as a whole first. Failing that it is cut into words, so that `reviews.rating`,
`date_reviews` and `submission_time` need no entry of their own.
"""

import functools
import re
from collections.abc import Sequence

# For each role, its usual names as `simplify` spells them. An earlier group wins over a later one.
_USUAL_NAMES = {
    "user": [
        {"userid", "reviewerid", "customerid", "uid"},
        {"authorid"},
        {"user", "users", "reviewer", "customer"},
        {"email", "useremail", "revieweremail", "customeremail"},
        {"username", "reviewername", "customername"},
        {"author"},
    ],
    "item": [
        {"parentasin"},
        {"itemid", "asin", "productid", "businessid", "movieid", "bookid", "iid"},
        {"item", "items", "product", "movie", "book", "sku", "productsku"},
        {"itemname", "productname"},
    ],
    "rating": [
        {
            "rating",
            "ratings",
            "overall",
            "stars",
            "star",
            "starrating",
            "score",
            "reviewscore",
            "reviewrating",
        },
    ],
    "text": [
        {"text", "texts", "reviewtext", "reviewbody", "reviewcontent"},
        {"review", "body", "content", "comment"},
    ],
    "time": [
        {"unixreviewtime", "timestamp", "sorttimestamp"},
        {"time", "times", "date", "datetime", "reviewdate", "reviewtime", "createdat"},
    ],
}
ROLES = tuple(_USUAL_NAMES)
KNOWN_NAMES = frozenset(
    name for groups in _USUAL_NAMES.values() for group in groups for name in group
)


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PEOPLE = _word_set(
    "user reviewer customer author member rater critic profile client buyer shopper visitor "
    "consumer reader player guest person account cust usr"
)
_THINGS = _word_set("item product movie film book business asin isbn sku")
# How a name says which of a person's or a thing's properties it holds, most telling first.
_IDENTIFIERS = _word_set("id uuid guid key code no number idx index")
_ADDRESSES = _word_set("email mail")
_LABELS = _word_set("name username profilename nickname title")
_OTHER_PROPERTIES = _word_set("handle slug address display")
# An id of one of these is not an item's.
_RECORDS = _word_set("review rating comment row record order transaction session event unnamed")

_RATINGS = _word_set("rating score star overall")
_TEXTS = _word_set("text body content comment review feedback opinion message")
_TIMES = _word_set("time date timestamp datetime ts at on created submitted posted")
# Words that a name may have beside those, and still be about the review itself.
_OF_THE_REVIEW = _word_set(
    "review rating rated reviewed comment submission creation post added written given "
    "unix epoch utc gmt ms sec second full value of the my"
)
_SUMMARIES = _word_set("avg average mean median count num number n total max min sum id")

_RECBOLE_TYPE = re.compile(r":(?:token|float)(?:_seq)?\s*$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_JOINED_ID = re.compile(r"(?P<noun>[a-z]{4,})id")
_PLURAL = re.compile(r"(?<=..[^s])s$")
_PUNCTUATION = re.compile(r"[\W_]+")
LONGEST_NAME = 200


@functools.lru_cache(maxsize=1024, typed=True)
def simplify(name: object) -> str:
    """A column's name without case, spaces, punctuation or a RecBole type such as `:token`."""
    without_type = _RECBOLE_TYPE.sub("", str(name))
    return _PUNCTUATION.sub("", without_type).casefold()


@functools.lru_cache(maxsize=1024)
def words_of(name: object) -> tuple[str, ...]:
    """The words of a name in snake_case, camelCase or the like, in lower case and singular."""
    text = _RECBOLE_TYPE.sub("", str(name)[:LONGEST_NAME])
    words = [word.casefold() for word in _WORD.findall(text)]
    joined_id = _JOINED_ID.fullmatch(words[-1]) if words else None
    if joined_id and joined_id["noun"] in _PEOPLE | _THINGS | _RECORDS:
        words[-1:] = [joined_id["noun"], "id"]
    return tuple(_PLURAL.sub("", word) for word in words if word != "e")  # as in e-mail


def usual_rank(name: object, role: str) -> int | None:
    """The group of the role's usual names that holds this one, from 0, or None if none does."""
    simple = simplify(name)
    return next((rank for rank, names in enumerate(_USUAL_NAMES[role]) if simple in names), None)


@functools.lru_cache(maxsize=1024)
def suggests(name: object, role: str) -> bool:
    """Whether the words of a name suit the role, be it a usual name or not."""
    words = set(words_of(name))
    if role in ("user", "item"):
        nouns = _PEOPLE if role == "user" else _THINGS
        properties = _IDENTIFIERS | _ADDRESSES | _LABELS | _OTHER_PROPERTIES
        is_a_user_by_itself = role == "user" and words & {"email", "username", "profilename"}
        is_named = bool(words & nouns or is_a_user_by_itself)
        return is_named and words <= nouns | properties | {"review"}
    if role == "rating":
        # Any other word may say what was rated, as in "Book-Rating", unless it marks a summary.
        if "rating" in words and not words & (_SUMMARIES | _TIMES):
            return True
        return bool(words & _RATINGS) and words <= _RATINGS | _OF_THE_REVIEW | _PEOPLE
    heads = _TEXTS if role == "text" else _TIMES
    return bool(words & heads) and words <= heads | _OF_THE_REVIEW | {"user", "customer"}


def precision(name: object) -> int:
    """How surely a column of this name tells people or things apart. An id is highest."""
    words = set(words_of(name))
    if words & (_IDENTIFIERS | {"uid", "iid", "asin", "isbn"}) or simplify(name).endswith("id"):
        return 3
    if words & _ADDRESSES:
        return 2
    return 0 if words & _LABELS else 1


def ids_of_things(header: Sequence[str]) -> list[str]:
    """The columns such as `recipe_id`, which hold the id of neither a person nor a record."""
    found = []
    for column in header:
        *nouns, last = words_of(column) or ("",)
        if last == "id" and nouns and nouns[-1] not in _PEOPLE | _RECORDS:
            found.append(column)
    return found
