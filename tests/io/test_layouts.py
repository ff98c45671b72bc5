"""Each published layout, on invented records and on real samples."""

import json

import pytest
from helpers import rows_of
from real_data import real_path

import fastrev as fr

T = 1_388_534_400  # 2014-01-01
ROW = "A0EXAMPLE1", "0012345678", 4.0, "Stays in tune.", T
NO_TEXT = (*ROW[:3], None, T)


def lines(*records):
    return "\n".join(map(json.dumps, records))


AMAZON = {"reviewerID": ROW[0], "asin": ROW[1], "reviewText": ROW[3], "overall": 4.0}
AMAZON |= {
    "summary": "Four Stars",
    "unixReviewTime": T,
    "reviewTime": "01 1, 2014",
    "helpful": [2, 3],
}
AMAZON_2023 = {"rating": 4.0, "title": "Handy", "text": ROW[3], "asin": "B0VARIANT1", "images": []}
AMAZON_2023 |= {"parent_asin": ROW[1], "user_id": ROW[0], "sort_timestamp": T * 1000}
GOODREADS = {"user_id": ROW[0], "book_id": ROW[1], "rating": 4}
BEER = {"beer/beerId": ROW[1], "review/profileName": ROW[0], "review/overall": "4/20"}
BEER |= {"review/taste": "9/10", "review/time": str(T), "review/text": ROW[3]}
SNAP = "product/productId: 0012345678\nreview/userId: {}\nreview/profileName: Pat\nof Leeds\n"
SNAP += f"review/score: 4.0\nreview/time: {T}\nreview/summary: Good\nreview/text: {{}}\n\n"

CASES = {
    "amazon": (lines(AMAZON), ROW, {}),
    "amazon literal": (repr(AMAZON) + "\n", ROW, {}),
    "amazon 2023": (lines(AMAZON_2023, AMAZON_2023 | {"rating": 0.0}), ROW, {"unrated": 1}),
    "amazon 2014 csv": (f"A0EXAMPLE1,0012345678,4.0,{T}", NO_TEXT, {}),
    "amazon 2018 csv": (f"0012345678,A0EXAMPLE1,4.0,{T}", NO_TEXT, {}),
    "amazon 2023 csv": (
        f"user_id,parent_asin,rating,timestamp\n{ROW[0]},{ROW[1]},4,{T}000",
        NO_TEXT,
        {},
    ),
    "amazon us": (
        "marketplace\tcustomer_id\tproduct_id\tproduct_parent\tstar_rating\treview_body\treview_date\n"
        f'US\t{ROW[0]}\t{ROW[1]}\t9\t4\t"Wow, 12 in.\t2014-01-01',
        (*ROW[:3], '"Wow, 12 in.', T),
        {},
    ),
    "snap": (
        (SNAP.format(ROW[0], "Verdict: très bon") + SNAP.format("unknown", "")).encode("latin-1"),
        (*ROW[:3], "Verdict: très bon", T),
        {"anonymous user": 1},
    ),
    "ratebeer blocks": ("".join(f"{key}: {value}\n" for key, value in BEER.items()), ROW, {}),
    "ratebeer literal": (f"{BEER!r}\n" * 60 + "{}\n", ROW, {"no user": 1, "repeated pair": 59}),
    "goodreads": (
        lines(
            *(
                GOODREADS
                | {
                    "review_text": ROW[3],
                    "date_added": "Tue Dec 31 16:00:00 -0800 2013",
                    "rating": r,
                }
                for r in (4, 0)
            )
        ),
        ROW,
        {"unrated": 1},
    ),
    "goodreads spoilers": (
        lines(
            GOODREADS
            | {"review_sentences": [[0, "Stays in"], [1, "tune."]], "timestamp": "2014-01-01"}
        ),
        ROW,
        {},
    ),
    "goodreads csv": (
        "user_id,book_id,is_read,rating,is_reviewed\n1,2,1,5,0\n1,3,0,0,0",
        ("1", "2", 5, None, None),
        {"unrated": 1},
    ),
    "movielens 100k": (f"196\t242\t3\t{T}", ("196", "242", 3, None, T), {}),
    "movielens 1m": (f"196::242::3::{T}", ("196", "242", 3, None, T), {}),
    "movielens csv": (
        f"userId,movieId,rating,timestamp\n196,242,3.5,{T}",
        ("196", "242", 3.5, None, T),
        {},
    ),
    "recbole": (
        f"user_id:token\tbusiness_id:token\tstars:float\treview:token_seq\ttimestamp:float\n{ROW[0]}\t{ROW[1]}\t4\t{ROW[3]}\t{T}",
        ROW,
        {},
    ),
    "votes": (f"{ROW[0]} {ROW[1]} 4 {T} 3 {ROW[3]}\n", ROW, {}),
    "judge.me": (
        "title,body,rating,review_date,curated,reviewer_name,reviewer_email,product_id,product_handle\n"
        "t,Nice,5,2014-01-01 00:00:00 UTC,ok,Al,a@example.com,,tea\n"
        "t,Buy,5,2014-01-01 00:00:00 UTC,spam,Al,b@example.com,,tea\n"
        "t,Fast,5,2014-01-01 00:00:00 UTC,ok,Al,c@example.com,,judgeme-shop-reviews",
        ("a@example.com", "tea", 5, "Nice", T),
        {"spam": 1, "review of the shop": 1},
    ),
    "yotpo": (
        "Review Creation Date;Review Status;Review Score;Review Content;"
        "Reviewer Email;Product SKU;;\n"
        '2014-01-01T00:00:00.000Z;Published;5;"Nice\ntea";a@example.com;007;;\n'
        "2014-01-01;Pending;1;Bad;b@example.com;007;;\n"
        "2014-01-01;Published;5;Fast;c@example.com;yotpo_site_reviews;;",
        ("a@example.com", "007", 5, "Nice\ntea", T),
        {"not published": 1, "review of the shop": 1},
    ),
    "woocommerce": (
        "comment_post_ID,comment_author_email,comment_date,comment_content,comment_approved,user_id,rating\n"
        "31,a@example.com,2014-01-01 00:00:00,Nice,1,0,5\n"
        "31,b@example.com,2014-01-01 00:00:00,Buy,spam,0,5\n"
        "31,c@example.com,2014-01-01 00:00:00,Thanks,1,0,",
        ("a@example.com", "31", 5, "Nice", T),
        {"not approved": 1, "unrated": 1},
    ),
}


@pytest.mark.filterwarnings("ignore::fastrev.DataWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_layout_is_read_with_no_options(tmp_path, name):
    content, row, dropped = CASES[name]
    (path := tmp_path / "reviews").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    reviews = fr.read(path)
    assert (rows_of(reviews), reviews.dropped) == ([row], dropped)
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
    assert rows_of(reviews)[0][:3] == first
    assert reviews.texts[0]
    assert reviews.times.min() > 9e8
