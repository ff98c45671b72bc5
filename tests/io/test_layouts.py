"""Each published layout, on invented records and on real samples."""

import json
from typing import NamedTuple

import pytest
from helpers import rows_of
from real_data import real_path

import fastrev as fr

USER = "A0EXAMPLE1"
ITEM = "0012345678"
TEXT = "Stays in tune."
TIME = 1_388_534_400  # 2014-01-01
ROW = (USER, ITEM, 4.0, TEXT, TIME)
NO_TEXT = (USER, ITEM, 4.0, None, TIME)


class Case(NamedTuple):
    """A file, the one row that should be read from it, and the rows that should be dropped."""

    content: str | bytes
    row: tuple
    dropped: dict[str, int]


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


def snap_block(user, text):
    """A review whose profile name runs over two lines."""
    return (
        f"product/productId: {ITEM}\n"
        f"review/userId: {user}\n"
        "review/profileName: Pat\nof Leeds\n"
        "review/score: 4.0\n"
        f"review/time: {TIME}\n"
        "review/summary: Good\n"
        f"review/text: {text}\n\n"
    )


AMAZON = {
    "reviewerID": USER,
    "asin": ITEM,
    "reviewText": TEXT,
    "overall": 4.0,
    "summary": "Four Stars",
    "unixReviewTime": TIME,
    "reviewTime": "01 1, 2014",
    "helpful": [2, 3],
}
AMAZON_2023 = {
    "rating": 4.0,
    "title": "Handy",
    "text": TEXT,
    "asin": "B0VARIANT1",
    "images": [],
    "parent_asin": ITEM,
    "user_id": USER,
    "sort_timestamp": TIME * 1000,
}
GOODREADS = {
    "user_id": USER,
    "book_id": ITEM,
    "rating": 4,
    "review_text": TEXT,
    "date_added": "Tue Dec 31 16:00:00 -0800 2013",
}
GOODREADS_SPOILERS = {
    "user_id": USER,
    "book_id": ITEM,
    "rating": 4,
    "review_sentences": [[0, "Stays in"], [1, "tune."]],
    "timestamp": "2014-01-01",
}
BEER = {
    "beer/beerId": ITEM,
    "review/profileName": USER,
    "review/overall": "4/20",
    "review/taste": "9/10",
    "review/time": str(TIME),
    "review/text": TEXT,
}

CASES = {
    "amazon": Case(json_lines(AMAZON), ROW, {}),
    "amazon literal": Case(repr(AMAZON) + "\n", ROW, {}),
    "amazon 2023": Case(
        json_lines(AMAZON_2023, AMAZON_2023 | {"rating": 0.0}), ROW, {"unrated": 1}
    ),
    "amazon 2014 csv": Case(f"{USER},{ITEM},4.0,{TIME}", NO_TEXT, {}),
    "amazon 2018 csv": Case(f"{ITEM},{USER},4.0,{TIME}", NO_TEXT, {}),
    "amazon 2023 csv": Case(
        f"user_id,parent_asin,rating,timestamp\n{USER},{ITEM},4,{TIME}000",
        NO_TEXT,
        {},
    ),
    "amazon us": Case(
        "marketplace\tcustomer_id\tproduct_id\tproduct_parent\tstar_rating\treview_body\treview_date\n"
        f'US\t{USER}\t{ITEM}\t9\t4\t"Wow, 12 in.\t2014-01-01',
        (USER, ITEM, 4.0, '"Wow, 12 in.', TIME),
        {},
    ),
    "snap": Case(
        (snap_block(USER, "Verdict: très bon") + snap_block("unknown", "")).encode("latin-1"),
        (USER, ITEM, 4.0, "Verdict: très bon", TIME),
        {"anonymous user": 1},
    ),
    "ratebeer blocks": Case("".join(f"{key}: {value}\n" for key, value in BEER.items()), ROW, {}),
    "ratebeer literal": Case(f"{BEER!r}\n" * 60 + "{}\n", ROW, {"no user": 1, "repeated pair": 59}),
    "goodreads": Case(json_lines(GOODREADS, GOODREADS | {"rating": 0}), ROW, {"unrated": 1}),
    "goodreads spoilers": Case(json_lines(GOODREADS_SPOILERS), ROW, {}),
    "goodreads csv": Case(
        "user_id,book_id,is_read,rating,is_reviewed\n1,2,1,5,0\n1,3,0,0,0",
        ("1", "2", 5, None, None),
        {"unrated": 1},
    ),
    "movielens 100k": Case(f"196\t242\t3\t{TIME}", ("196", "242", 3, None, TIME), {}),
    "movielens 1m": Case(f"196::242::3::{TIME}", ("196", "242", 3, None, TIME), {}),
    "movielens csv": Case(
        f"userId,movieId,rating,timestamp\n196,242,3.5,{TIME}",
        ("196", "242", 3.5, None, TIME),
        {},
    ),
    "recbole": Case(
        "user_id:token\tbusiness_id:token\tstars:float\treview:token_seq\ttimestamp:float\n"
        f"{USER}\t{ITEM}\t4\t{TEXT}\t{TIME}",
        ROW,
        {},
    ),
    "votes": Case(f"{USER} {ITEM} 4 {TIME} 3 {TEXT}\n", ROW, {}),
    "judge.me": Case(
        "title,body,rating,review_date,curated,reviewer_name,reviewer_email,product_id,product_handle\n"
        "t,Nice,5,2014-01-01 00:00:00 UTC,ok,Al,a@example.com,,tea\n"
        "t,Buy,5,2014-01-01 00:00:00 UTC,spam,Al,b@example.com,,tea\n"
        "t,Fast,5,2014-01-01 00:00:00 UTC,ok,Al,c@example.com,,judgeme-shop-reviews",
        ("a@example.com", "tea", 5, "Nice", TIME),
        {"spam": 1, "review of the shop": 1},
    ),
    "yotpo": Case(
        "Review Creation Date;Review Status;Review Score;Review Content;"
        "Reviewer Email;Product SKU;;\n"
        '2014-01-01T00:00:00.000Z;Published;5;"Nice\ntea";a@example.com;007;;\n'
        "2014-01-01;Pending;1;Bad;b@example.com;007;;\n"
        "2014-01-01;Published;5;Fast;c@example.com;yotpo_site_reviews;;",
        ("a@example.com", "007", 5, "Nice\ntea", TIME),
        {"not published": 1, "review of the shop": 1},
    ),
    "judge.me, a review of the shop and one without an address": Case(
        "body,rating,curated,reviewer_name,reviewer_email,product_id,product_handle\n"
        "Nice,5,ok,Al,a@example.com,31,tea\n"
        "Fast,5,ok,Al,b@example.com,,\n"
        "Fine,5,ok,Al,,31,tea",
        ("a@example.com", "31", 5, "Nice", None),
        {"review of the shop": 1, "anonymous user": 1},
    ),
    "yotpo, with the shop's replies": Case(
        "Review ID,Review Creation Date,Review Type,Review Status,Review Score,Review Title,"
        "Review Content,Comment Content,Comment Date,Reviewer Display Name,Reviewer Email,"
        "Product ID,Product Handle,Product SKU\n"
        "1,2014-01-01,Product review,Published,5,Yes,Nice,Thank you,2014-02-02,Al,a@example.com,"
        "31,tea,T-1\n"
        "2,2014-01-01,Site review,Published,5,Yes,Fast,,,Al,b@example.com,,,",
        ("a@example.com", "31", 5, "Nice", TIME),
        {"review of the shop": 1},
    ),
    "yotpo template": Case(
        "product_id,product_title,date,review_content,review_score,display_name,email,published\n"
        "31,Tea,2014-01-01,Nice,5,Al,a@example.com,true\n"
        "31,Tea,2014-01-01,Bad,1,Al,b@example.com,FALSE",
        ("a@example.com", "31", 5, "Nice", TIME),
        {"not published": 1},
    ),
    "shopify": Case(
        "product_handle,state,rating,title,author,email,location,body,reply,created_at,replied_at\n"
        "tea,published,5,Yes,Al,a@example.com,,Nice,Thank you,2013-12-31 19:00:00 -0500,"
        "2014-02-02 10:00:00 -0500\n"
        "tea,spam,5,Yes,Al,a@example.com,,Buy,,2015-01-01 00:00:00 UTC,",
        ("a@example.com", "tea", 5, "Nice", TIME),
        {"not published": 1},
    ),
    "loox": Case(
        "id,status,rating,email,img,nickname,full_name,review,date,productId,handle,variant\n"
        "x1,Active,5,a@example.com,,Al,Al B,Nice,2014-01-01T00:00:00.000Z,31,tea,\n"
        "x2,Hidden,1,b@example.com,,Al,Al B,Bad,2014-01-01T00:00:00.000Z,31,tea,",
        ("a@example.com", "31", 5, "Nice", TIME),
        {"not published": 1},
    ),
    "woocommerce": Case(
        "comment_post_ID,comment_author_email,comment_date,comment_content,comment_approved,user_id,rating\n"
        "31,a@example.com,2014-01-01 00:00:00,Nice,1,0,5\n"
        "31,b@example.com,2014-01-01 00:00:00,Buy,spam,0,5\n"
        "31,c@example.com,2014-01-01 00:00:00,Thanks,1,0,",
        ("a@example.com", "31", 5, "Nice", TIME),
        {"not approved": 1, "unrated": 1},
    ),
}


@pytest.mark.filterwarnings("ignore::fastrev.DataWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_layout_is_read_with_no_options(tmp_path, name, parser):
    case = CASES[name]
    path = tmp_path / "reviews"
    path.write_bytes(case.content if isinstance(case.content, bytes) else case.content.encode())
    reviews = fr.read(path)
    assert rows_of(reviews) == [case.row]
    assert reviews.dropped == case.dropped
    if name.startswith("ratebeer"):
        assert reviews.protocol[0]["ratings_out_of"] == 20


@pytest.mark.parametrize(
    ("name", "sizes", "has_text"),
    [
        ("musical_instruments", (10_261, 1_429, 900), True),
        ("beer", (95_107, 3_005, 4_982), True),
        ("subscription_boxes", (15_953, 15_237, 641), True),
        ("imdb", (77_765, 36_210, 1_125), True),
        ("instant_video", (37_126, 5_130, 1_685), False),
        ("toys", (167_597, 19_412, 11_924), False),
    ],
)
def test_real_sets_have_their_published_sizes(name, sizes, has_text):
    reviews = fr.read(real_path(name))
    assert (len(reviews), reviews.n_users, reviews.n_items) == sizes
    assert (reviews.text_column is not None) == has_text


@pytest.mark.filterwarnings("ignore:1,177 of 5,269 rows repeat a pair")
@pytest.mark.parametrize(
    ("name", "n_rows", "first"),
    [
        ("All_Beauty_5.json.gz", 5269, ("A3CIUOJXQ5VDQ2", "B0000530HU", 5)),
        ("amazon_us.tsv", 85, ("20422322", "B00MC4CED8", 5)),
        ("beeradvocate_literal.json", 200, ("stcules", "47986", 1.5)),
        ("fine_foods_kaggle.csv", 300, ("A3SGXH7AUHU8GW", "B001E4KFG0", 5)),
        ("fine_foods_snap.txt", 244, ("A3SGXH7AUHU8GW", "B001E4KFG0", 5)),
        ("hft.votes", 200, ("A00473363TJ8YSZ3YAGG9", "B005ASY23I", 4)),
        ("yelp_review.json", 200, ("ak0TdVmGKo4pwqdJSTLwWw", "buF9druCkbuXLX526sGELQ", 4)),
    ],
)
def test_real_samples_lose_no_row(name, n_rows, first):
    reviews = fr.read(real_path(f"formats/{name}"))
    assert len(reviews) + reviews.dropped.get("repeated pair", 0) == n_rows
    assert (reviews.users[0], reviews.items[0], reviews.ratings[0]) == first
    assert reviews.texts[0]
    assert reviews.times.min() > 9e8
